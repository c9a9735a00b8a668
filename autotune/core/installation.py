"""What the light install leaves out, and what to tell a user who needs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from autotune.core.errors import AutotuneError

_LEFT_OUT = {
    "ray": "Ray",
    "torch": "PyTorch",
    "gradio": "Gradio",
    "plotly": "Plotly",
    "fastapi": "FastAPI",
    "starlette": "Starlette",
}


class MissingPackage(AutotuneError, ImportError):
    """Also an ImportError, for programs that try an import and do without."""


def _missing(package: str, user: str) -> MissingPackage:
    # Plotly is all that reports lack. The others need each other.
    remedy = "`pip install plotly`" if package == "plotly" else "`pip install .` in autotune's source folder"
    return MissingPackage(f"{user} needs {_LEFT_OUT[package]}, which is not installed. Run {remedy}")


def is_installed(package: str) -> bool:
    return find_spec(package) is not None


def require(package: str, user: str) -> None:
    if not is_installed(package):
        raise _missing(package, user)


@contextmanager
def naming_missing_packages(user: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := (error.name or "").partition(".")[0]) not in _LEFT_OUT:
            raise
        raise _missing(package, user) from None
