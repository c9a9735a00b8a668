"""Answers a free-text question about a job from its runs and predictions. Runs nothing."""

import re
import shlex
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from autotune.core.errors import InputError
from autotune.core.values import Config, digest_of, format_config, format_value
from autotune.jobs.jobs import OpenJob
from autotune.jobs.names import find_workload
from autotune.measure.machine import this_machine
from autotune.questions import comparisons, estimates
from autotune.questions.changes import Unclear, applied
from autotune.questions.facts import JobFacts
from autotune.questions.intents import classifier
from autotune.questions.metrics import Metrics
from autotune.questions.names import Names
from autotune.questions.reading import GAINS, LOSSES, Reader, Reading
from autotune.questions.reply import UNCLEAR, Reply, Source, Unanswered
from autotune.questions.text import bare_words
from autotune.stats.objective import Objective
from autotune.store.store import Store
from autotune.workloads.workload import Workload

MOST_CHARACTERS = 1000
MOST_OPTIONS = 32
# A reading that is less likely than this is shown but not acted on.
_LEAST_UNDERSTANDING = 0.3
_MOST_CONFIDENCE = 0.99
_JOBS_KEPT = 16
_MOST_COMMANDS = 3

_REPLIES: dict[str, Callable[[Reading, Config, JobFacts], Reply]] = {
    "better": comparisons.better,
    "differs": comparisons.differs,
    "ratio": comparisons.ratio,
    "choice": comparisons.choice,
    "best": estimates.best,
    "next": estimates.next_move,
    "near": estimates.near,
    "fails": estimates.fails,
    "estimate": estimates.estimate,
    "familiar": estimates.familiar,
}
_EITHER_WAY = re.compile(r"\b({0}) or ({0})\b".format("|".join(sorted(GAINS | LOSSES))))
_OFF_TOPIC = (
    "that is not a question about tuning this job. Ask whether a change helps, which value is best, "
    "what to change next, how long it takes or whether it fails"
)


@dataclass(frozen=True)
class Answer:
    answer: Any
    kind: str
    # The probability that the answer is right; 0 when none could be given.
    confidence: float
    source: Source | None
    # All of the below, as prose.
    explanation: str
    understood: str
    evidence: str
    # The configuration that a choice stands for.
    config: Config | None = None
    # What would measure it, where the answer is in doubt.
    command: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class _Subject:
    """What is worked out once for a job, and kept until its workload gains runs."""

    def __init__(self, job: OpenJob) -> None:
        self.lock = threading.Lock()
        self._job = job
        self._runs = job.runs()
        self._evidence: dict[Objective, JobFacts] = {}
        recorded = [name for run in self._runs[-100:] for name in run.metrics]
        metrics = Metrics(job.objective, [*recorded, *(job.workload.spec.metrics if job.workload else ())])
        names = Names(job.space, job.workload.spec.aliases if job.workload else None)
        has_gpu = job.machine is None or job.machine.gpus > 0
        self.reader = Reader(job.job, names, metrics, classifier(job.store.home), has_gpu=has_gpu)

    def evidence(self, objective: Objective) -> JobFacts:
        if objective not in self._evidence:
            self._evidence[objective] = JobFacts(self._job, self._runs, objective)
        return self._evidence[objective]


_subjects: OrderedDict[str, _Subject] = OrderedDict()
_subjects_lock = threading.Lock()


def _subject_of(job: OpenJob) -> _Subject:
    aliases = job.workload.spec.aliases if job.workload else None
    state = [str(job.store.home), job.store.revision(job.job.workload), job.job.key, job.fingerprint, aliases]
    key = digest_of([*state, job.objective.to_json(), repr(job.space), job.space.grid_size])
    with _subjects_lock:
        _subjects[key] = subject = _subjects.pop(key, None) or _Subject(job)
        if len(_subjects) > _JOBS_KEPT:
            _subjects.popitem(last=False)
    return subject


def ask(
    job: OpenJob, question: str, config: Mapping[str, Any] | None = None, options: Sequence[str] = ()
) -> Answer:
    """`config` is what the question starts from; knobs that it leaves out keep their default."""
    options = [format_value(option).strip() for option in options]
    _check(question, options)
    if not options and (either := _EITHER_WAY.search(question.lower())):
        options = list(either.groups())
    start = job.space.complete(config or {})
    subject = _subject_of(job)
    with subject.lock:
        reading, understanding = subject.reader.read(question, options)
        evidence = subject.evidence(reading.objective or job.objective)
        reply = _reply(reading, start, evidence)
    if understanding < _LEAST_UNDERSTANDING and reply.answer != UNCLEAR:
        reply = Reply(UNCLEAR, 0.0, reply.understood, "that may not be what you meant; ask in other words")
    if options and not reading.options:
        reply = replace(reply, answer=_as_option(reply, reading, options))
    command = _command(job, reply.to_measure, evidence) if reply.to_measure else None
    shown = f"{reply.source}: {reply.evidence}" if reply.source else reply.evidence
    parts = [
        f"Understood as: {reply.understood}" if reply.understood else "",
        f"{shown[0].upper()}{shown[1:]}.",
        f"To measure it: {command}" if command else "",
    ]
    confidence = round(min(understanding * reply.certainty, _MOST_CONFIDENCE), 3)
    explanation = " ".join(filter(None, parts))
    return Answer(
        reply.answer,
        reading.kind,
        confidence,
        reply.source,
        explanation,
        reply.understood,
        shown,
        reply.config,
        command,
    )


def _check(question: str, options: Sequence[str]) -> None:
    if not question.strip():
        raise InputError('the question is empty; ask, say, "would more threads help?"')
    if max(map(len, [question, *options])) > MOST_CHARACTERS:
        raise InputError(f"a question or option may have at most {MOST_CHARACTERS:,} characters")
    if len(options) > MOST_OPTIONS or len(options) == 1:
        raise InputError(f"give 2 to {MOST_OPTIONS} options to choose from, not {len(options)}")


def _reply(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    if reading.ask == "unknown" or reading.problem:
        return Reply(UNCLEAR, 0.0, "", reading.problem or _OFF_TOPIC)
    try:
        return _REPLIES[reading.ask](reading, applied(reading.start, start, evidence.job.space), evidence)
    except Unanswered as refused:
        return refused.reply
    except Unclear as unclear:
        return Reply(UNCLEAR, 0.0, "", str(unclear), to_measure=unclear.to_measure)


def _as_option(reply: Reply, reading: Reading, options: Sequence[str]) -> Any:
    """The option that says what a verdict says: "slower" for no to "is it faster?"."""
    meanings = {"yes": {"yes", "true"}, "no": {"no", "false"}, UNCLEAR: {"unclear", "maybe"}}
    if reading.ask == "better":
        gain, loss = ("no", "yes") if reading.reverse != reading.negated else ("yes", "no")
        meanings[gain] |= GAINS
        meanings[loss] |= LOSSES
        meanings[UNCLEAR] |= {"same", "difference"} if reply.source else set()
    wanted = meanings.get(str(reply.answer), set())
    fitting = (
        o for o in options if wanted & set(bare_words(o)) and (reply.answer != "no" or "difference" not in o)
    )
    return next(fitting, reply.answer)


def _command(job: OpenJob, configs: Sequence[Config], evidence: JobFacts) -> str:
    """A command that measures these configurations; an empty one stands for a whole search."""
    where = [word for item in job.job.inputs.items() for word in ("--input", format_config(dict([item])))]
    if job.job.machine != this_machine().name:
        where += ["--machine", job.job.machine]
    if job.workload is None:
        # Nothing says how to run a workload that is known only from imported runs.
        return shlex.join(["autotune", "import", "NEW_RUNS_FILE", "--workload", job.job.workload, *where])
    target = _target(job.workload, job.store)
    if len(configs) > _MOST_COMMANDS or not all(configs):
        return shlex.join(["autotune", "sweep", target, *where])
    commands = []
    for config in configs:
        changed = [{name: value} for name, value in config.items() if value != job.space.defaults[name]]
        words = [word for setting in changed for word in ("--set", format_config(setting))]
        words += ["--budget", "1", "--no-confirm", *["--fresh"] * evidence.is_measured(config)]
        commands.append(shlex.join(["autotune", "tune", target, *where, *words]))
    return "; ".join(commands)


def _target(workload: Workload, store: Store) -> str:
    """The workload's name if that leads back to it, and else its file."""
    source = workload.source or {}
    with suppress(InputError):
        if "file" not in source or find_workload(workload.name, store, trusted=False).source == source:
            return workload.name
    return f"{source['file']}:{source['name']}" if "name" in source else str(source["file"])
