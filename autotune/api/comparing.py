"""Makes the sides of `autotune compare` from commands, specs or a git revision, and compares them."""

import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from autotune.core.errors import AutotuneError, InputError, naming
from autotune.core.limits import MOST_SPEC_BYTES
from autotune.files.text import read_text
from autotune.jobs.checkouts import Repository
from autotune.jobs.jobs import RunnableJob, job_on
from autotune.jobs.resources import objection
from autotune.measure.machine import usable_machine
from autotune.runners.local import LocalRunner
from autotune.runners.sides import SIDE, Side, SidesRunner
from autotune.runners.time_limit import TimeLimit
from autotune.runners.watcher import Watcher
from autotune.session.comparing import Compared, compare_sides
from autotune.stats.objective import MetricNames
from autotune.store.store import Store
from autotune.workloads.catalog import load_file
from autotune.workloads.spec import read_spec_table
from autotune.workloads.templates import as_plain_text
from autotune.workloads.workload import Workload

_OWN_FOLDERS = ("build_dir", "trial_dir")
_REGISTERS = re.compile(r"^\s*@(autotune\.)?register\(", re.MULTILINE)
_SHORT_COMMIT = 8
# A space needs a knob, so a job without any gets one that nothing reads.
_NO_KNOBS = {SIDE: [0]}


@dataclass(frozen=True)
class CompareRequest:
    # Commands, or spec files. The first is the base, unless `revision` is.
    targets: Sequence[str]
    revision: str | None = None
    # For commands: keys of a spec, such as `build` and `metrics`.
    spec_keys: Mapping[str, Any] = field(default_factory=dict)
    # For specs.
    config: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Any] = field(default_factory=dict)
    minimize: MetricNames = None
    maximize: MetricNames = None
    seconds: float | None = None
    # The slowdown beyond which it fails, as a share.
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.revision is not None and len(self.targets) != 1:
            raise InputError(
                "--base takes one command or spec, in quotes: compare --base main './bench data'"
            )
        if self.revision is None and len(self.targets) < 2:
            raise InputError(
                "give two or more commands, each in quotes: compare 'old-tool data' 'new-tool data'; "
                "or one with --base REVISION"
            )
        if not all(target.strip() for target in self.targets):
            raise InputError("a command is empty")


def _spec_file(target: str) -> Path | None:
    """None for a command. A Python file is a spec only if it registers a function."""
    path = Path(target.rsplit(":", 1)[0] if ".py:" in target else target).expanduser()
    if path.suffix == ".toml" and (" " not in target or path.is_file()):
        return path
    is_python = path.suffix == ".py" and " " not in target and path.is_file()
    return path if is_python and _REGISTERS.search(read_text(path, MOST_SPEC_BYTES)) else None


def run_comparison(request: CompareRequest, watcher: Watcher) -> Compared:
    limit = TimeLimit(request.seconds)
    _check_options(request)
    with ExitStack() as stack:
        advice = ""
        if request.revision is None:
            workloads = [(target, _workload(target, Path.cwd(), request)) for target in request.targets]
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="autotune-compare-")))
            workloads, advice = _revision_and_working_tree(request, folder.resolve(), watcher)
        jobs: list[RunnableJob] = []
        sides = []
        for name, workload in workloads:
            with naming(name):
                job = _job(workload, request)
                config = job.space.complete(request.config)
            if jobs:
                job = replace(job, objective=jobs[0].objective)
            jobs.append(job)
            sides.append(Side(name, stack.enter_context(LocalRunner(job)), config))
        try:
            return compare_sides(jobs[0], SidesRunner(sides), watcher, limit, request.tolerance)
        except InputError:
            raise
        except AutotuneError as error:
            raise AutotuneError(f"{error}\n{advice}".strip()) from None


def _check_options(request: CompareRequest) -> None:
    are_specs = {_spec_file(target) is not None for target in request.targets}
    if len(are_specs) > 1:
        raise InputError("compare commands with commands, or specs with specs")
    if are_specs == {True} and request.spec_keys:
        raise InputError(f"with a spec, put `{min(request.spec_keys)}` in the spec file")
    if are_specs == {False} and (request.config or request.inputs):
        raise InputError("--set and --input are for a spec; a command is run as it is written")


def _workload(target: str, folder: Path, request: CompareRequest) -> Workload:
    """That of a command, which runs in `folder`; or of a spec, whose path starts from there."""
    if _spec_file(target):
        return _spec_workload(folder / Path(target).expanduser())
    table = {"name": "compare", "run": target, "shell": True, "knobs": _NO_KNOBS, **request.spec_keys}
    for key in table.keys() & {"run", "build", "prepare"}:
        table[key] = as_plain_text(table[key], but=_OWN_FOLDERS)
    return Workload.from_table(table, folder, "the command line")


def _spec_workload(path: Path) -> Workload:
    """A spec that is only compared needs no knobs."""
    if path.suffix == ".toml" and path.is_file():
        with naming(path):
            table = read_spec_table(path)
        if "knobs" not in table:
            return Workload.from_table(table | {"knobs": _NO_KNOBS}, path.resolve().parent, str(path))
    return load_file(str(path))


def _job(workload: Workload, request: CompareRequest) -> RunnableJob:
    machine = usable_machine()
    inputs = workload.resolve_inputs(request.inputs)
    # With a label, the store is not even read.
    job = job_on(workload, inputs, machine, Store(), label=machine.name, nodes=1)
    reason = objection(job)
    if reason:
        raise InputError(f"this machine cannot run it: {reason}")
    objective = workload.objective.changed(request.minimize, request.maximize, ())
    workload.check_objective(objective)
    return replace(job, objective=objective)


def _revision_and_working_tree(
    request: CompareRequest, folder: Path, watcher: Watcher
) -> tuple[list[tuple[str, Workload]], str]:
    """Each side's name and workload; and what to tell the user if the base then fails."""
    assert request.revision is not None
    [target] = request.targets
    here = Path.cwd().resolve()
    repository = Repository.around(here)
    commit = repository.commit(request.revision)
    spec_file = _spec_file(target)
    texts = [target, *(str(request.spec_keys.get(key, "")) for key in ("build", "prepare", "stdin"))]
    runs_in = here
    if spec_file:
        texts = [read_text(spec_file, MOST_SPEC_BYTES)]
        suffix = target[target.rindex(":") :] if ".py:" in target else ""
        spec_file = spec_file.resolve()
        if not spec_file.is_relative_to(repository.root):
            raise InputError(f"{target} is outside the repository, so it is the same in every revision")
        runs_in = spec_file.parent
        target = f"./{spec_file.name}{suffix}"
    text = " ".join(texts)
    repository.refuse_own_paths(text)

    # The two names are of one length, since a path's length can move a program's data.
    copies = [folder / "old", folder / "new"]
    repository.copy_commit(commit, copies[0])
    repository.copy_working_tree(copies[1])
    missing = []
    for path in repository.named_in(text, runs_in):
        relative = path.relative_to(repository.root)
        lent = [repository.lend(path, copy) for copy in copies]
        if any(lent):
            watcher.note(f"git does not track {relative}, so both sides get a copy of it")
        elif not (copies[0] / relative).exists():
            missing.append(str(relative))

    workloads = []
    short = commit[:_SHORT_COMMIT]
    names = [
        short if commit.startswith(request.revision) else f"{request.revision} ({short})",
        "the working tree",
    ]
    for name, copy in zip(names, copies, strict=True):
        own = copy / runs_in.relative_to(repository.root)
        own.mkdir(parents=True, exist_ok=True)
        if spec_file and not (own / spec_file.name).exists():
            watcher.note(f"{name} has no {spec_file.name}, so it gets a copy of yours")
            shutil.copy(spec_file, own)
        with naming(name):
            workloads.append((name, _workload(target, own, request)))
    advice = ""
    if missing:
        advice = f"Each side runs in a fresh copy, and the base's began without {', '.join(missing)}."
        advice += "" if spec_file or "build" in request.spec_keys else " If that is built, give --build."
    return workloads, advice
