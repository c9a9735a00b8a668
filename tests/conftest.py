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

# Tests that share a costly fixture, or that hold every core against a time limit, stay in one process.
_TOGETHER = {"serve_apps": "served", "questions": "served", "cluster": "timed", "test_faults.py": "timed"}


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, each of the tests' hundreds of processes would compile the package."""
    compileall.compile_dir(Path(__file__).parents[1] / "autotune", quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        group = _TOGETHER.get(item.path.name) or _TOGETHER.get(item.path.parent.name, item.path.stem)
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(group))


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
