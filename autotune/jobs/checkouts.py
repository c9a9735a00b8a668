"""Copies of a git revision and of the working tree, to build and run apart. The checkout is only read."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from autotune.core.errors import InputError

_SUBMODULE = "160000"
# What a build makes. Lent to both sides, it would compare the working tree's code with itself.
_BUILT = {".a", ".class", ".dll", ".dylib", ".jar", ".o", ".pyc", ".so", ".wasm", ".whl"}
_SCRIPTS = {".js", ".mjs", ".py", ".rb", ".sh"}
_WORD = re.compile(r"""[^\s"'=,:<>|;&()\[\]{}$`]+""")
_QUOTED = re.compile(r"'([^'\n]*)'" + r'|"([^"\n]*)"')


def _git(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    # A hook sets these for its own repository.
    inherited = {name: text for name, text in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env={**inherited, **(env or {})},
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise InputError("--base needs git, which is not on the PATH") from None
    if done.returncode:
        raise InputError(f"--base: {os.fsdecode(done.stderr).strip().removeprefix('fatal: ')}")
    return os.fsdecode(done.stdout)


def _listed(folder: Path, *options: str) -> list[str]:
    return list(filter(None, _git(folder, "ls-files", "-z", *options).split("\0")))


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        return cls(Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve())

    def commit(self, revision: str) -> str:
        try:
            return _git(
                self.root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
            ).strip()
        except InputError:
            raise InputError(
                f"--base: this repository has no revision {revision!r}. A shallow clone, as in CI, may need "
                "`git fetch` first, and the name origin/BRANCH"
            ) from None

    def copy_commit(self, commit: str, target: Path) -> None:
        """Copies the commit's files, with those of its submodules that are checked out."""
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            own_index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
            _git(self.root, "-c", "core.splitIndex=false", "read-tree", commit, env=own_index)
            _git(self.root, "checkout-index", "--all", f"--prefix={target}/", env=own_index)
        for entry in filter(None, _git(self.root, "ls-tree", "-r", "-z", commit).split("\0")):
            about, _, name = entry.partition("\t")
            mode, _, submodule_commit = about.split()
            if mode == _SUBMODULE and (self.root / name / ".git").exists():
                Repository(self.root / name).copy_commit(submodule_commit, target / name)

    def copy_working_tree(self, target: Path) -> None:
        """Copies all that git does not ignore. Tracked files are made the newest, so that all are built."""
        target.mkdir(parents=True, exist_ok=True)
        for name in _listed(self.root, "--others", "--exclude-standard"):
            self._copy(name, target, is_new=False)
        for name in dict.fromkeys(_listed(self.root, "--cached")):
            self._copy(name, target, is_new=True)

    def _copy(self, name: str, target: Path, *, is_new: bool) -> None:
        source = self.root / name
        copy = target / name
        if source.is_dir() and not source.is_symlink():
            if (source / ".git").exists():
                Repository(source).copy_working_tree(copy)
        elif source.is_symlink() or source.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy, follow_symlinks=False)
            if not is_new:
                os.utime(copy, (0, 0), follow_symlinks=False)

    def named_in(self, text: str, folder: Path) -> Iterator[Path]:
        """The files and folders of the checkout that a command names, if it runs in `folder`."""
        for word in _words(text):
            path = Path(os.path.normpath(folder / word))
            if os.path.lexists(path) and path.is_relative_to(self.root) and not folder.is_relative_to(path):
                yield path

    def refuse_own_paths(self, text: str) -> None:
        """Refuses an absolute path to the checkout's code, which both sides would then run."""
        for word in _words(text):
            path = Path(word)
            if not (path.is_absolute() and os.path.lexists(path) and path.is_relative_to(self.root)):
                continue
            name = str(path.relative_to(self.root))
            is_tracked = bool(_listed(self.root, "--cached", "--", f":(literal){name}"))
            is_an_environment = any((parent / "pyvenv.cfg").exists() for parent in path.parents)
            if (is_tracked or _holds_code(path, or_scripts=True)) and not is_an_environment:
                raise InputError(
                    f"{word} is in your checkout, so both sides would use the same. Write it as a relative "
                    f"path: {os.path.relpath(path)}"
                )

    def lend(self, path: Path, target: Path) -> bool:
        """Copies data that git does not track into a copy that lacks it. False if nothing was copied."""
        name = str(path.relative_to(self.root))
        if os.path.lexists(target / name) or _listed(self.root, "--cached", "--", f":(literal){name}"):
            return False
        # A script that git does not ignore is the user's own, such as a new benchmark.
        is_ignored = not _listed(self.root, "--others", "--exclude-standard", "--", f":(literal){name}")
        if _holds_code(path, or_scripts=is_ignored):
            return False
        for file in _files_of(path):
            (target / file.relative_to(self.root)).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copy(file, target / file.relative_to(self.root))
            os.utime(copy, (0, 0))
        return True


def _holds_code(path: Path, *, or_scripts: bool) -> bool:
    """Whether it holds a program or a library that a build could have made."""
    for file in _files_of(path):
        if file.suffix in _BUILT or (or_scripts and file.suffix in _SCRIPTS):
            return True
        if os.access(file, os.X_OK):
            with file.open("rb") as opened:
                if or_scripts or opened.read(2) != b"#!":
                    return True
    return False


def _files_of(path: Path) -> Iterator[Path]:
    return filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])


def _words(text: str) -> list[str]:
    """All that could be a path in a command or a spec."""
    quoted = [single or double for single, double in _QUOTED.findall(text)]
    return list(dict.fromkeys(filter(None, [*_WORD.findall(text), *quoted])))
