"""What a session runs next, and when it ends: `sweep`, `tune` and `plan`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from autotune.core.decision import Decision
from autotune.core.errors import unknown_name
from autotune.core.run import Run
from autotune.core.values import Config, changed_knobs
from autotune.models.encoding import identities
from autotune.models.moves import repeat_noise
from autotune.models.quantities import NEAR_BEST
from autotune.models.threads import one_blas_thread
from autotune.search.beliefs import Beliefs
from autotune.search.estimates import estimate_at
from autotune.search.stopping import reason_to_stop
from autotune.search.system2 import describe_change
from autotune.search.tuner import Tuner

# System 1's pick is accepted without a second run from this confidence up.
SURE = 0.85
# The gain that one more run must be expected to bring; less when there is cause to doubt a single pick.
_WORTH_A_RUN = 0.015
_WORTH_A_SECOND_LOOK = 0.006
# With history, each run that gains little multiplies it: the history that promised more was too hopeful.
_AFTER_A_MISS = 2.0
# A run is doubted if its repeats vary more than is usual, which is taken to lie between these.
_DOUBTED_NOISE = (0.1, 0.25)
_STOP_CHECK_EVERY = 0.05
_MOST_PROMISING = "it is the most promising of those not yet tried"
_NONE_FOUND = "no untried configuration was found; there may be more"
_SAMPLE_AGAIN = "another sample of it is worth more than a new configuration"


class Policy(Protocol):
    """A search strategy. The session runs what `next` gives, and passes the run to `tuner.observe`."""

    # Empty until it has finished.
    stop_reason: str

    def next(self) -> Decision | None:
        """None when it has finished, or must first hear how an outstanding run went."""


def _trial(beliefs: Beliefs, config: Config, reason: str) -> Decision:
    """The decision to run `config`.

    Its confidence is the probability that it works, and is within 5% of the best run so far or better.
    """
    prediction = beliefs.predict(beliefs.encoding.codes([config]))
    unfamiliar = beliefs.unfamiliarities()
    chance = (
        prediction.probability_above(beliefs.scores.max() - NEAR_BEST)[0]
        if beliefs.best
        else prediction.valid[0] / 2
    )
    estimate = estimate_at(beliefs, config, prediction, 0)
    return Decision(
        dict(config),
        float(chance),
        not unfamiliar,
        [reason, *unfamiliar],
        expected=estimate.expected(beliefs.metric.name),
        failure_risk=estimate.failure_risk,
    )


class _Sweep:
    def __init__(self, tuner: Tuner, early_stop: bool, by_cost: bool) -> None:
        self._by_cost = by_cost
        self._tuner = tuner
        self._beliefs = tuner.beliefs
        self.stop_reason = ""
        self._next_check = 0 if early_stop else math.inf

    @one_blas_thread()
    def next(self) -> Decision | None:
        self.stop_reason = ""
        if (count := len(self._beliefs.runs)) >= self._next_check:
            if reason := reason_to_stop(self._beliefs):
                self.stop_reason = reason
                return None
            self._next_check = count * (1 + _STOP_CHECK_EVERY)
        noisy = self._beliefs.observed.noisy
        config = self._tuner.next_config(repeats=noisy, when_all_tried=False, by_cost=self._by_cost)
        if config is None:
            listed = self._beliefs.space.listed is not None
            self.stop_reason = "every configuration has been tried" if listed else _NONE_FOUND
            return None
        if (run := self._beliefs.run_of(config)) is not None:
            return _trial(
                self._beliefs, config, _SAMPLE_AGAIN if run.ok else "its failure may have been chance"
            )
        if self._beliefs.ensemble is not None and len(self._beliefs.runs) < 2:
            pick = self._tuner.predict()
            if not changed_knobs(pick.config, config):
                return pick
        return _trial(self._beliefs, config, _MOST_PROMISING)


class _Steps:
    """Runs a first configuration, then System 2's moves from the best so far. A slower move is dropped."""

    def __init__(self, tuner: Tuner, first: Decision) -> None:
        self._tuner = tuner
        self._beliefs = tuner.beliefs
        self.stop_reason = ""
        self._first = first
        self._current = self._last = first.config
        self._worth = _WORTH_A_RUN
        self._visited = {self._identity(first.config)}

    def _identity(self, config: Config) -> int:
        return int(self._beliefs.ids_of([config])[0])

    def _score(self, config: Config) -> float:
        row = self._beliefs.observed.rows_of(self._beliefs.ids_of([config]))[0]
        return float(self._beliefs.scores[row]) if row >= 0 else -math.inf

    @one_blas_thread()
    def next(self) -> Decision | None:
        self.stop_reason = ""
        if self._tuner.pending:
            return None
        move: Decision | None = self._first
        while move is not None and self._is_settled(move.config):
            gained = self._score(self._last) > self._score(self._current) + NEAR_BEST
            if self._beliefs.ensemble and self._last is not self._current and not gained:
                self._worth *= _AFTER_A_MISS
            if self._score(self._last) > self._score(self._current):
                self._current = self._last
            if (move := self._step()) is not None:
                self._last = move.config
                self._visited.add(self._identity(move.config))
        if move is not None:
            self._tuner.reserve(move.config)
        return move

    def _is_settled(self, config: Config) -> bool:
        return self._beliefs.run_of(config) is not None or self._identity(config) in self._tuner.skipped

    def _step(self) -> Decision | None:
        decision = self._tuner.decide(self._current)
        single = None if decision.stop or self._identity(decision.config) in self._visited else decision
        move = self._shortcut(single) or single or self._jump() or self._long_shot(decision)
        if move is None:
            self.stop_reason = decision.reasons[0] if decision.stop else "every promising change was tried"
        return move

    def _best_candidate(self, configs: Sequence[Config], codes: np.ndarray) -> tuple[Config, float] | None:
        """The one that is expected to gain most, and that gain, if it is worth a run."""
        if not configs:
            return None
        prediction = self._beliefs.predict(codes)
        score = self._score(self._current)
        gains = prediction.expected_improvement(
            max(score, float(prediction.warp.inverse(prediction.mean).min()) - 1)
        )
        closed = np.array([*self._visited, *self._tuner.skipped], dtype=np.uint64)
        gains[np.isin(identities(codes), closed)] = 0
        row = int(np.argmax(gains))
        return (configs[row], float(gains[row])) if gains[row] > self._worth else None

    def _shortcut(self, single: Decision | None) -> Decision | None:
        """History may know a far better configuration; a walk there would waste runs, or stall."""
        beliefs = self._beliefs
        if beliefs.ensemble is None:
            return None
        candidate = self._best_candidate(beliefs.candidates.configs, beliefs.candidates.pool.codes)
        if candidate is None:
            return None
        if single is not None:
            by_step = self._best_candidate([single.config], beliefs.encoding.codes([single.config]))
            if by_step is not None and candidate[1] < by_step[1] + NEAR_BEST:
                return None
        return _trial(
            beliefs, candidate[0], f"history suggests {describe_change(self._current, candidate[0])}"
        )

    def _long_shot(self, decision: Decision) -> Decision | None:
        """Stopping can be the likeliest option while a move is still worth its run."""
        moves = [option["config"] for option in decision.options]
        if (candidate := self._best_candidate(moves, self._beliefs.encoding.codes(moves))) is None:
            return None
        return _trial(
            self._beliefs, candidate[0], f"{describe_change(self._current, candidate[0])} may still gain"
        )

    def _jump(self) -> Decision | None:
        """With no history to take shortcuts from, the way off a plateau is the one that a sweep takes."""
        beliefs = self._beliefs
        if beliefs.ensemble is not None or not self._best_candidate(
            beliefs.candidates.configs, beliefs.candidates.pool.codes
        ):
            return None
        config = self._tuner.next_config(repeats=False)
        return None if config is None else _trial(beliefs, config, _MOST_PROMISING)


class _Plan(_Steps):
    """System 1 picks and the job runs once; System 2 steps in only if there is cause."""

    def __init__(self, tuner: Tuner) -> None:
        super().__init__(tuner, tuner.predict())
        if self._beliefs.ensemble is not None:
            self._worth = _WORTH_A_SECOND_LOOK

    def _cause(self, run: Run | None) -> str:
        pick = self._first
        beliefs = self._beliefs
        if run is None or not beliefs.objective.accepts(run):
            return "the pick gave no valid result"
        if not pick.familiar or beliefs.unfamiliarities(pick.config):
            return "the job is unfamiliar"
        if pick.confidence < SURE:
            return "the pick was unsure"
        value = beliefs.metric.of(run)
        expected = pick.expected
        if expected and (value < expected["low"] if beliefs.metric.maximize else value > expected["high"]):
            return "the pick did worse than predicted"
        if beliefs.ensemble is not None:
            usual = beliefs.ensemble.noise(beliefs.ensemble.look_up(beliefs.encoding.codes([pick.config])))
            if repeat_noise(run) > np.clip(usual[0], *_DOUBTED_NOISE):
                return "the pick's repeats varied widely"
        return ""

    def _step(self) -> Decision | None:
        if not (cause := self._cause(self._beliefs.run_of(self._first.config))):
            self.stop_reason = "the pick was confident and familiar, and ran as predicted"
            return None
        move = self._jump() or super()._step()
        return move and replace(move, reasons=[*move.reasons, f"System 2 stepped in because {cause}"])


def _tune(tuner: Tuner, start: Config | None) -> Policy:
    familiar = not tuner.beliefs.unfamiliarities()
    first = Decision(tuner.space.complete(start or {}), 1.0, familiar, ["it is where tuning starts"])
    return _Steps(tuner, first)


def make_policy(
    mode: str, tuner: Tuner, *, start: Config | None = None, early_stop: bool = True, by_cost: bool = False
) -> Policy:
    """`start` is where `tune` begins (by default, at the default). The others are for `sweep`.

    `by_cost` is for a search that is limited in time, and not in runs.
    """
    match mode:
        case "sweep":
            return _Sweep(tuner, early_stop, by_cost)
        case "plan":
            return _Plan(tuner)
        case "tune":
            return _tune(tuner, start)
    raise unknown_name("mode", mode, ("sweep", "plan", "tune"))
