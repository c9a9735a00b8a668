import compileall
import os
from pathlib import Path

import hypothesis
import pytest

# The same examples in every run, however long the machine takes to make them.
hypothesis.settings.register_profile(
    "steady",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("steady")

# Sweeps take turns on the cores, so a test with long trials holds up any other that has trials. Each of the
# two processes therefore begins with a lane of folders and files, in this order. Any other file goes to the
# first process that is free.
_LANES = {
    # Tests that run few trials or none. Then the server's, which share a trained classifier with `questions`.
    "computing": [
        *("core", "space", "stats", "store", "formats", "models", "search", "learning", "tables", "adapters"),
        *("kernels", "session/test_noise.py", "questions", "serve_apps"),
    ],
    # Tests with long trials. Then those that hold every core against a time limit.
    "timing": [
        *("test_recipes.py", "test_manual.py", "apps", "measure/server", "session/test_with_a_proxy.py"),
        *("session/test_faults.py", "session/test_many_inputs.py", "cluster"),
    ],
}


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, each of the tests' hundreds of processes would compile the package."""
    compileall.compile_dir(Path(__file__).parents[1] / "autotune", quiet=2)


def _place(item):
    """Gives a test's group, and its rank within the group."""
    for lane, parts in _LANES.items():
        for rank, part in enumerate(parts):
            if item.path.is_relative_to(Path(__file__).parent / part):
                return lane, rank
    return item.path.stem, 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    places = {item: _place(item) for item in items}
    items.sort(key=places.get)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(places[item][0]))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has an empty store of its own."""
    folder = tmp_path / "home"
    monkeypatch.setenv("AUTOTUNE_HOME", str(folder))
    monkeypatch.delenv("AUTOTUNE_MACHINE", raising=False)
    return folder


@pytest.fixture(scope="session")
def data():
    """The folder of public recorded measurements."""
    folder = Path(os.environ.get("AUTOTUNE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no recorded measurements at {folder}; set AUTOTUNE_DATA")
    return folder


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory):
    """A home that holds the classifier, which is trained once for all tests."""
    from autotune.core.errors import AutotuneError
    from autotune.questions import encoder, intents

    try:
        folder = encoder.local_folder(encoder.chosen_model())
    except AutotuneError as error:
        pytest.skip(str(error))
    if folder is None:
        pytest.skip(
            "the text encoder is not downloaded; run: "
            "python -c 'from autotune.questions.encoder import download; download()'"
        )
    home = tmp_path_factory.mktemp("trained")
    intents.classifier(home)
    return home
