"""HPC-DS1's laptop measurements: System 1, the dual process, System 2 and the guard, on held-out sizes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np

from autotune.core.run import Run
from autotune.core.values import Config
from autotune.formats.reading import read_file
from autotune.learning.examples import KnownJob
from autotune.learning.learn import learn
from autotune.learning.replay import drive, held_out_tuner, random_search
from autotune.learning.replay_spaces import RecordedSpace, read_spaces
from autotune.models.calibration import auroc, calibration_error
from autotune.models.quantities import NEAR_BEST
from autotune.search.policies import make_policy
from autotune.store.store import Store

from .common import best_percent, data_file, geometric_mean, percent, show, store_of

TEST_SIZES = {
    **{"gemm": 2048, "fft": 192, "stencil": 160, "spmv": 800_000, "nbody": 4096},
    **{"montecarlo": 8_000_000, "mltrain": 4096, "server": 4000, "llm_train": 24, "cnn_train": 384},
}
_FILE = "laptop/measurements.jsonl"
_FOLDS = 9
_read_once = cache(read_file)


@cache
def laptop_spaces() -> list[RecordedSpace]:
    return sorted(read_spaces([data_file(_FILE)]), key=lambda one: (one.job.workload, one.job.inputs["size"]))


def test_spaces() -> list[RecordedSpace]:
    sizes = {f"ds1/{name}": size for name, size in TEST_SIZES.items()}
    return [one for one in laptop_spaces() if one.job.inputs["size"] == sizes[one.job.workload]]


def folds() -> list[list[RecordedSpace]]:
    """Each holds out one size of every workload."""
    by_workload: dict[str, list[RecordedSpace]] = {}
    for one in laptop_spaces():
        by_workload.setdefault(one.job.workload, []).append(one)
    return [[sizes[fold] for sizes in by_workload.values() if fold < len(sizes)] for fold in range(_FOLDS)]


@contextmanager
def store_without(held_out: Sequence[RecordedSpace]) -> Iterator[Store]:
    file = _read_once(data_file(_FILE))
    with store_of(
        (one for one in laptop_spaces() if one not in held_out), file.workloads, file.machines
    ) as store:
        yield store


def session(
    mode: str, recorded: RecordedSpace, store: Store, start: Config | None = None
) -> tuple[float, int]:
    """The percent of the best that it ends with, and its runs."""
    tuner = held_out_tuner(recorded, store)
    policy = make_policy(mode, tuner, start=start)
    while move := policy.next():
        tuner.observe(recorded.run_of(move.config))  # type: ignore[arg-type]
    return best_percent(recorded, (run.config for run in tuner.runs)), len(tuner.runs)


def single_changes(recorded: RecordedSpace, store: Store, start: Run) -> tuple[float, int]:
    """Follows `decide` from the best run so far until it stops."""
    tuner = held_out_tuner(recorded, store)
    tuner.observe(best := start)
    while not (move := tuner.decide(best.config)).stop:
        run = recorded.run_of(move.config)
        assert run is not None
        tuner.observe(run)
        best = recorded.objective.ranked([best, run])[0]
    return percent(recorded, best.config), len(tuner.runs)


def in_runs(sessions: Sequence[tuple[float, int]]) -> str:
    percents, runs = zip(*sessions, strict=True)
    return f"{geometric_mean(percents):.1f} in {np.mean(runs):.2f} runs"


def _valid_runs(recorded: RecordedSpace) -> list[Run]:
    return list(filter(recorded.objective.accepts, recorded.runs))


def cross_validated() -> None:
    # With and without `learn`: (percent, confidence) of each pick, and each plan's session.
    picks: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    plans: dict[bool, list[tuple[float, int]]] = {False: [], True: []}
    for held_out in folds():
        with store_without(held_out) as store:
            for learned in picks:
                if learned:
                    learn(store)
                for recorded in held_out:
                    pick = held_out_tuner(recorded, store).predict()
                    picks[learned].append((percent(recorded, pick.config), pick.confidence))
                    plans[learned].append(session("plan", recorded, store))
    for learned in picks:
        percents, confidences = zip(*picks[learned], strict=True)
        right = [each >= 100 * (1 - NEAR_BEST) for each in percents]
        print(f"  cross-validated, {len(right)} jobs, {'after' if learned else 'before'} learn")
        show("  System 1", f"{geometric_mean(percents):.1f}, {percents.count(0)} failing picks")
        show("  AUROC of its confidence", f"{auroc(confidences, right):.2f}")
        show("  its calibration error", f"{calibration_error(confidences, right):.3f}")
        show("  dual process", in_runs(plans[learned]))


def steps(held_out: Sequence[RecordedSpace], store: Store, every: int = 1) -> None:
    verdicts, confidences, failing, flagged, sessions, walks = [], [], 0, 0, [], []
    for recorded in held_out:
        truth = KnownJob(recorded.runs, recorded.objective)
        for run in _valid_runs(recorded)[::every]:
            tuner = held_out_tuner(recorded, store)
            tuner.observe(run)
            move = tuner.decide(run.config)
            verdicts.append(truth.verdicts(run.config, move.config))
            confidences.append(move.confidence)
            failing += not percent(recorded, move.config)
            flagged += not move.familiar
            sessions.append(session("tune", recorded, store, run.config))
            found, runs = single_changes(recorded, store, run)
            walks.append((min(found / truth.reachable_speed(run.config), 100), runs))
    right, progress = np.transpose(verdicts).tolist()
    show(f"  System 2, best moves in {len(right)} states", f"{np.mean(right):.1%}, {failing} failing")
    show("  best moves that are also a clear gain, or a stop", f"{np.mean(progress):.1%}")
    show("  its calibration error", f"{calibration_error(confidences, right):.3f}")
    show("  `tune` from those states", in_runs(sessions))
    show("  `decide` alone, of the best within reach", in_runs(walks))
    show("  states that the guard flags", f"{flagged / len(right):.1%}")


def test_sizes() -> None:
    held_out = test_spaces()
    with store_without(held_out) as store:
        for learned in (False, True):
            if learned:
                learn(store)
            print(f"  test sizes, {'after learn' if learned else 'before learn (no step model)'}")
            picks = [percent(one, held_out_tuner(one, store).predict().config) for one in held_out]
            show("  System 1", f"{geometric_mean(picks):.1f}")
            show("  dual process", in_runs([session("plan", one, store) for one in held_out]))
            steps(held_out, store)
    with store_of(()) as store:
        print("  test sizes, with no history (no System 1), from every fifth state")
        steps(held_out, store, every=5)


def unseen_workloads(seeds: int) -> None:
    """The other nine workloads are in the store."""
    spaces, ours, at_random, flagged = laptop_spaces(), [], [], []
    for workload in dict.fromkeys(one.job.workload for one in spaces):
        held_out = [one for one in spaces if one.job.workload == workload]
        with store_without(held_out) as store:
            for recorded in held_out:
                flagged.append(not held_out_tuner(recorded, store).predict().familiar)
                for seed in range(seeds):
                    ours.append(
                        recorded.curve(drive(held_out_tuner(recorded, store, seed), recorded, 10), 10)
                    )
                    at_random.append(recorded.curve(random_search(recorded, 10, seed), 10))
    print("  a workload never seen, after 5 and 10 runs")
    for label, curves in (("autotune", ours), ("random", at_random)):
        show(
            f"  {label}",
            ", ".join(f"{geometric_mean([c[runs - 1] for c in curves]):.1f}" for runs in (5, 10)),
        )
    show("  jobs that the guard flags", f"{np.mean(flagged):.0%}")
