"""One workload's journals and parts: reading them while others write, sealing and compacting.

A file is deleted only after its runs are on disk in another, and readers drop repeated ids. So a crash
at any point, or two processes tidying at once, can repeat a run on disk but never lose one.
"""

import fcntl
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from autotune.core.errors import shorten
from autotune.core.run import Run
from autotune.core.secrets import Masker
from autotune.core.values import Config
from autotune.store import journal, parts
from autotune.store.files import StoreError, replacing, warn_once, writing
from autotune.store.records import JobCount
from autotune.store.upgrades.runs import upgraded

T = TypeVar("T")

# This many parts of a like size are merged into one, so that a run is rewritten only a few times.
_PARTS_MERGED = 8
_LARGE_PART_ROWS = parts.MOST_ROWS // 2
_ABANDONED_DRAFT_SECONDS = 86_400
# An NFS client may go on listing a file for a moment after another host has deleted it.
_STALE_LISTING_TRIES = 40
_STALE_LISTING_PAUSE = 0.05


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def _names(self, *suffixes: str) -> list[str]:
        try:
            names = os.listdir(self.path)  # noqa: PTH208 - making Paths would slow `revision`
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise StoreError(f"cannot read {self.path}: {error.strerror}") from error
        return sorted(name for name in names if name.endswith(suffixes or (journal.SUFFIX, parts.SUFFIX)))

    def _read_all(
        self,
        keys: Collection[str] | None,
        from_part: Callable[[parts.Part], T],
        from_runs: Callable[[list[Run]], T],
    ) -> list[T]:
        """Reads the files that may hold these jobs, until a second listing shows the same files."""
        found: dict[str, T | None] = {}
        names = self._names()
        tries = 0
        while True:
            wanted = [name for name in names if parts.may_hold(name, keys)]
            for name in wanted:
                if name not in found:
                    with self._unless_vanished(name):
                        found[name] = self._read(name, keys, from_part, from_runs)
            before = names
            names = self._names()
            if names != before:
                continue
            missing = [name for name in wanted if name not in found]
            if not missing or tries == _STALE_LISTING_TRIES:
                break
            tries += 1
            time.sleep(_STALE_LISTING_PAUSE)
        if missing:
            raise StoreError(f"cannot read {self.path / missing[0]}: it is listed but cannot be opened")
        return [content for name in wanted if (content := found[name]) is not None]

    @contextmanager
    def _unless_vanished(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not journal.has_vanished(error):
                raise StoreError(f"cannot read {self.path / name}: {error.strerror}") from error

    def _read(
        self,
        name: str,
        keys: Collection[str] | None,
        from_part: Callable[[parts.Part], T],
        from_runs: Callable[[list[Run]], T],
    ) -> T | None:
        if name.endswith(parts.SUFFIX):
            return self._read_part(name, from_part)
        runs = journal.read_journal(self.path / name).runs
        return from_runs([run for run in runs if keys is None or run.job.key in keys])

    def _read_part(self, name: str, read: Callable[[parts.Part], T]) -> T | None:
        try:
            with parts.open_part(self.path / name) as part:
                return read(part)
        except parts.DamagedPartError as error:
            warn_once(
                f"{self.path / name} is damaged ({shorten(str(error), 80)}), so its runs are left out. "
                "Restore it from a backup, or delete it."
            )
            return None

    def runs(self, keys: Collection[str] | None) -> list[Run]:
        return _oldest_first(self._read_all(keys, lambda part: part.runs(keys), list))

    def results(self, keys: Collection[str] | None) -> list[Run]:
        configs: dict[str, Config] = {}
        return _oldest_first(self._read_all(keys, lambda part: part.results(keys, configs), list))

    def jobs(self) -> list[JobCount]:
        total: dict[str, JobCount] = {}
        for counts in self._read_all(None, lambda part: part.jobs, _count_jobs):
            both = counts.keys() & total.keys()
            total |= counts | {
                key: JobCount(total[key].job, total[key].runs + counts[key].runs) for key in both
            }
        return [total[key] for key in sorted(total)]

    def unknown(self, runs: Iterable[Run], *, ignore_journals: bool = False) -> list[Run]:
        """Those of `runs` whose id is not stored."""
        distinct = {run.id: run for run in runs}
        keys = {run.job.key for run in distinct.values()}
        files = self._read_all(
            keys,
            lambda part: part.ids(keys),
            lambda held: [] if ignore_journals else [run.id for run in held],
        )
        known = set().union(*files)
        return [run for run in distinct.values() if run.id not in known]

    def revision(self) -> str:
        marks = []
        for name in self._names():
            marks.append(name)
            if name.endswith(journal.SUFFIX):
                with suppress(OSError):
                    marks.append(str((self.path / name).stat().st_size))
        return " ".join(marks)

    def stage(self, runs: Iterable[Run], staged: ExitStack) -> list[str]:
        """Writes parts, which appear under the names returned if `staged` closes without an error."""
        ordered = sorted(map(Masker().run, runs), key=lambda run: run.job.key)
        names = []
        for start in range(0, len(ordered), parts.MOST_ROWS):
            chunk = ordered[start : start + parts.MOST_ROWS]
            names.append(parts.part_name(chunk))
            parts.write_part(staged.enter_context(replacing(self.path / names[-1])), chunk)
        return names

    def remove(self, keys: Collection[str], unwanted: Callable[[Run], bool]) -> int:
        """Rewrites the parts that hold unwanted runs of these jobs. Returns how many were removed."""
        removed: set[str] = set()
        with writing(self.path), _turn_to_tidy(self.path, wait=True):
            for name in self._names(parts.SUFFIX):
                runs = self._whole_part(name) if parts.may_hold(name, keys) else None
                ids = {run.id for run in runs or () if run.job.key in keys and unwanted(run)}
                if runs and ids:
                    self._replace([name], [run for run in runs if run.id not in ids])
                    removed |= ids
        return len(removed)

    def _whole_part(self, name: str) -> list[Run] | None:
        with self._unless_vanished(name):
            return self._read_part(name, lambda part: part.runs(None))
        return None

    def _replace(self, names: Iterable[str], runs: Iterable[Run]) -> None:
        with ExitStack() as staged:
            written = self.stage(runs, staged)
        for name in set(names).difference(written):
            (self.path / name).unlink(missing_ok=True)

    def finished_journals(self) -> list[Path]:
        return list(filter(journal.is_finished, (self.path / name for name in self._names(journal.SUFFIX))))

    def tidy(self) -> None:
        """Seals this process's journal and finished ones, and merges small parts. A failure loses nothing."""
        try:
            own = journal.own_journal(self.path)
            if not own.exists() and not self.finished_journals() and not self._parts_to_merge(()):
                return
            with _turn_to_tidy(self.path) as ours:
                if ours:
                    self._seal(dict.fromkeys([*self.finished_journals(), own]))
                    self._compact()
                    self._delete_abandoned_drafts()
        except (StoreError, OSError) as error:
            warn_once(f"the runs in {self.path} are kept, but could not be sealed to Parquet: {error}")

    def _seal(self, paths: Iterable[Path]) -> None:
        closed = {}
        for path in paths:
            with suppress(FileNotFoundError):
                taken = journal.close(path)
                closed[taken] = journal.read_journal(taken)
        if not closed:
            return
        with ExitStack() as staged:
            runs = (run for content in closed.values() for run in content.runs)
            self.stage(self.unknown(runs, ignore_journals=True), staged)
        for path, content in closed.items():
            with suppress(FileNotFoundError):
                if content.damaged:
                    path.rename(path.with_suffix(".damaged"))
                else:
                    path.unlink()

    def _parts_to_merge(self, unreadable: Collection[str]) -> list[str]:
        tiers = defaultdict(list)
        for name in self._names(parts.SUFFIX):
            if 0 < (rows := parts.row_count(name)) < _LARGE_PART_ROWS and name not in unreadable:
                # Below 256 rows, then up to eight times as many in each tier.
                tiers[max(rows.bit_length() // 3, 2)].append(name)
        return next((names[:_PARTS_MERGED] for names in tiers.values() if len(names) >= _PARTS_MERGED), [])

    def _compact(self) -> None:
        unreadable: set[str] = set()
        while names := self._parts_to_merge(unreadable):
            held = {name: runs for name in names if (runs := self._whole_part(name)) is not None}
            unreadable.update(set(names) - held.keys())
            self._replace(held, {run.id: run for runs in held.values() for run in runs}.values())

    def _delete_abandoned_drafts(self) -> None:
        for name in self._names(".tmp"):
            with suppress(FileNotFoundError):
                if time.time() - (self.path / name).stat().st_mtime > _ABANDONED_DRAFT_SECONDS:
                    (self.path / name).unlink()


def _oldest_first(files: list[list[Run]]) -> list[Run]:
    distinct = {run.id: run for runs in files for run in runs}.values()
    # A run may have been stored by a writer that did not know a secret.
    masked = map(Masker().run, map(upgraded, distinct))
    return sorted(masked, key=lambda run: run.timestamp)


def _count_jobs(runs: list[Run]) -> dict[str, JobCount]:
    groups = defaultdict(list)
    for run in {run.id: run for run in runs}.values():
        groups[run.job.key].append(run)
    return {key: JobCount(group[0].job, len(group)) for key, group in groups.items()}


@contextmanager
def _turn_to_tidy(folder: Path, *, wait: bool = False) -> Iterator[bool]:
    """Takes the folder's lock, and gives False if another process has it.

    The lock only saves work, so a file system without locks is fine.
    """
    with (folder / ".lock").open("a") as lock:
        ours = True
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            ours = not isinstance(error, BlockingIOError)
        try:
            yield ours
        finally:
            # A child that was forked meanwhile would otherwise keep the lock.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_UN)
