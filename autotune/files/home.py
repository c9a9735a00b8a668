"""Where state lives."""

import os
from pathlib import Path


def home_folder() -> Path:
    if chosen := os.environ.get("AUTOTUNE_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("autotune")
