"""Where state lives."""

import os
from contextlib import suppress
from pathlib import Path


def home_folder() -> Path:
    """Gives the home, and makes a missing one for its owner alone. One that exists keeps its permissions."""
    if chosen := os.environ.get("AUTOTUNE_HOME"):
        home = Path(chosen).expanduser().absolute()
    else:
        import platformdirs

        home = platformdirs.user_data_path("autotune")
    make_private(home)
    return home


def make_private(home: Path) -> None:
    # A reader needs no home, and a writer will say why it cannot write.
    with suppress(OSError):
        home.mkdir(mode=0o700, parents=True)
