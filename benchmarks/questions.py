"""Scores `ask` on model-labelled wordings: python -m benchmarks.questions [validation|test|fresh]

Each wording is asked from a few random starting configurations of random jobs. Set AUTOTUNE_QUESTION_MODEL
to score another encoder.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from autotune.core.evidence import by_config
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Config, format_config
from autotune.files.home import home_folder
from autotune.formats.reading import read_file
from autotune.formats.recorded import Recorded
from autotune.jobs.jobs import OpenJob, open_job
from autotune.questions.answer import Answer, ask
from autotune.questions.intents import classifier
from autotune.store.store import Store

from .questions_truth import KINDS, Check, DoesNotApply, Table, kind_of

# Each workload's (validation, test) size. No test size is in the history of a validation run.
SIZES = {
    "gemm": (1536, 2048),
    "fft": (112, 192),
    "stencil": (128, 160),
    "spmv": (400_000, 800_000),
    "nbody": (3072, 4096),
    "montecarlo": (4_000_000, 8_000_000),
    "mltrain": (2048, 4096),
    "server": (2000, 4000),
    "llm_train": (8, 24),
    "cnn_train": (128, 384),
}
GPUS = ("A6000", "A4000")
CONFIDENT = 0.85
_MOST_DRAWS = 2000

Subjects = list[tuple[OpenJob, Table]]


@dataclass(frozen=True)
class Wording:
    section: str
    question: str
    meaning: str
    options: list[str]


@dataclass(frozen=True)
class Outcome:
    wording: Wording
    job: Job
    start: Config
    answer: Answer
    right: bool
    seconds: float


def read_wordings(name: str) -> Iterator[Wording]:
    section = ""
    for line in (Path(__file__).parent / "wordings" / f"{name}.txt").read_text().splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line and not line.startswith("#"):
            question, meaning, *options = line.split(" | ")
            yield Wording(section, question, meaning, options[0].split("; ") if options else [])


def subjects(recorded: Recorded, history: list[Run], asked: list[Job], home: Path) -> Subjects:
    """The asked jobs in a store that holds only `history`, each with its true table."""
    store = Store(home)
    for record in recorded.workloads:
        store.save_workload(record)
    for machine in recorded.machines:
        store.save_machine(machine)
    store.add_all(history)
    found = []
    for job in asked:
        opened = open_job(job.workload, job.inputs, job.machine, store=store)
        runs = by_config(run for run in recorded.runs if run.job == job)
        found.append((opened, Table(runs, opened.objective)))
    return found


def unseen(known: Subjects, home: Path) -> Subjects:
    """The same spaces under names that have no runs."""
    return [
        (
            OpenJob(
                Job("unseen", job.job.inputs, job.job.machine),
                job.space,
                job.objective,
                "",
                Store(home),
                None,
                job.machine,
            ),
            Table(list(table.runs.values()), job.objective, familiar=False),
        )
        for job, table in known
    ]


def settings(data: Path, scratch: Path, *, test: bool) -> Iterator[tuple[str, str, Subjects]]:
    """(title, section of the wordings, jobs)."""
    laptop = read_file(data / "laptop" / "measurements.jsonl")
    machine = laptop.runs[0].job.machine
    jobs = [
        [Job(f"ds1/{name}", {"size": pair[at]}, machine) for name, pair in SIZES.items()] for at in (0, 1)
    ]
    runs = [run for run in laptop.runs if test or run.job not in jobs[1]]
    asked = jobs[test]
    held_out = subjects(laptop, [run for run in runs if run.job not in asked], asked, scratch / "held-out")
    yield "laptop, size held out", "laptop", held_out
    yield "laptop, size measured", "laptop", subjects(laptop, runs, asked, scratch / "measured")
    yield "a workload never seen", "unseen", unseen(held_out, scratch / "held-out")
    kernel = read_file(data / "gpu-kernels" / "convolution" / f"{GPUS[test]}.json.gz", workload="convolution")
    yield (
        "convolution, measured",
        "convolution",
        subjects(kernel, kernel.runs, [kernel.runs[0].job], scratch / "gpu"),
    )
    serving = read_file(data / "llm-serving" / "lm-arena-chat.json", workload="chat")
    asked = list(dict.fromkeys(run.job for run in serving.runs))[test::2]
    yield "LLM serving, measured", "serving", subjects(serving, serving.runs, asked, scratch / "serving")


def draw(wording: Wording, jobs: Subjects, rng: random.Random) -> tuple[OpenJob, Config, Check]:
    for _ in range(_MOST_DRAWS):
        job, table = rng.choice(jobs)
        start = rng.choice(list(table.runs.values())).config
        try:
            if start in job.space:
                return job, start, table.check(wording.meaning, start)
        except DoesNotApply:
            continue
    raise SystemExit(f"no recorded job fits {wording.meaning!r}")


def score(wordings: list[Wording], jobs: Subjects, draws: int) -> Iterator[Outcome]:
    for wording in wordings:
        rng = random.Random(wording.question)
        for _ in range(draws):
            job, start, check = draw(wording, jobs, rng)
            began = time.perf_counter()
            answer = ask(job, wording.question, start, wording.options)
            seconds = time.perf_counter() - began
            yield Outcome(wording, job.job, start, answer, check(answer.answer, answer.config), seconds)


def report(title: str, outcomes: list[Outcome]) -> None:
    count = len(outcomes)
    sure = [outcome for outcome in outcomes if outcome.answer.confidence >= CONFIDENT]
    sure_and_wrong = sum(not outcome.right for outcome in sure)
    times = sorted(outcome.seconds for outcome in outcomes)
    print(
        f"{title}: {len({o.wording.question for o in outcomes})} wordings, {count} answers, "
        f"{sum(o.right for o in outcomes) / count:.1%} right; {len(sure) / count:.0%} confident, "
        f"{sure_and_wrong / count:.1%} confident and wrong; "
        f"median {statistics.median(times) * 1e3:.0f} ms, "
        f"95th percentile {times[int(count * 0.95)] * 1e3:.0f} ms"
    )
    by_kind = {kind: [o.right for o in outcomes if kind_of(o.wording.meaning) == kind] for kind in KINDS}
    print(
        "   ", ", ".join(f"{kind} {sum(rights)}/{len(rights)}" for kind, rights in by_kind.items() if rights)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wordings", nargs="?", choices=["validation", "test", "fresh"], default="validation")
    parser.add_argument("--draws", type=int, default=3, help="starting points for each wording")
    parser.add_argument("--only", default="", help="score only the settings whose title has this text")
    parser.add_argument("--mistakes", action="store_true", help="list the wrong answers; validation only")
    arguments = parser.parse_args()
    test = arguments.wordings != "validation"
    if test and arguments.mistakes:
        parser.error("mistakes on these wordings are not listed, so that nothing is fitted to them")
    data = Path(os.environ.get("AUTOTUNE_DATA", "../shared/data"))
    wordings = list(read_wordings(arguments.wordings))
    began = time.process_time()
    encoder = classifier(home_folder()).encoder
    size = (encoder.folder / "model.safetensors").stat().st_size
    print(f"an encoder of {size / 1e6:.0f} MB, ready after {time.process_time() - began:.0f} s of CPU")
    with tempfile.TemporaryDirectory() as scratch:
        for title, section, jobs in settings(data, Path(scratch), test=test):
            asked = [wording for wording in wordings if wording.section == section]
            if arguments.only not in title or not asked:
                continue
            outcomes = list(score(asked, jobs, arguments.draws))
            report(title, outcomes)
            for outcome in outcomes if arguments.mistakes else ():
                if not outcome.right:
                    print(
                        f"  ! {outcome.wording.question} [{outcome.wording.meaning}] {outcome.job.workload} "
                        f"{format_config(outcome.start)}\n      {outcome.answer.answer} "
                        f"({outcome.answer.confidence:.2f}) {outcome.answer.explanation}"
                    )


if __name__ == "__main__":
    main()
