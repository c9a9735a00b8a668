"""System 2: for a measured configuration, the next single change, or stop."""

from dataclasses import dataclass

import numpy as np

from autotune.core.decision import Decision
from autotune.core.run import Run
from autotune.core.values import INACTIVE, Config, changed_knobs, format_metric, format_value, is_number
from autotune.models.calibration import log_odds
from autotune.models.moves import BEST_MOVE, PROGRESS, least_gain, reachable, repeat_noise, right_options
from autotune.models.step_model import FEATURES, TELEMETRY, StepModel
from autotune.search.beliefs import Beliefs
from autotune.search.estimates import estimate_at
from autotune.search.neighbourhood import Neighbourhood, neighbourhood
from autotune.search.prediction import Prediction
from autotune.search.system1 import UNFAMILIAR_DISCOUNT

_PROGRESS_SHARE = 0.7
_EAGERNESS = 0.02
# On held-out jobs the step model's full correction improves the confidence, but worsens the choice.
_WEIGHT_IN_THE_CHOICE = 0.2


@dataclass(frozen=True)
class Options:
    """The moves that are still open from one configuration, and lastly staying there."""

    around: Neighbourhood
    # Where each option is in the neighbourhood.
    rows: list[int]
    prediction: Prediction
    # What the step model reads, with a row for each option.
    features: np.ndarray

    @property
    def configs(self) -> list[Config]:
        return [self.around.configs[row] for row in self.rows]

    def feature(self, name: str) -> np.ndarray:
        return self.features[:, FEATURES.index(name)]


def describe_change(start: Config, move: Config) -> str:
    changes = (
        f"{name} from {format_value(start.get(name, INACTIVE))} to {format_value(move.get(name, INACTIVE))}"
        for name in changed_knobs(start, move)
    )
    return "changing " + " and ".join(changes)


def _direction(start: Config, move: Config) -> int:
    pairs = [(start.get(name, INACTIVE), move.get(name, INACTIVE)) for name in changed_knobs(start, move)]
    return sum(int(np.sign(new - old)) for old, new in pairs if is_number(old) and is_number(new))


def _noises(beliefs: Beliefs, codes: np.ndarray, start: Run | None) -> np.ndarray:
    """How much each configuration's repeats vary; the first of `codes` is the start."""
    if (ensemble := beliefs.ensemble) is None:
        return np.full(len(codes), repeat_noise(start))
    noises = ensemble.noise(ensemble.look_up(codes))
    if start is not None and "noise" in start.telemetry:
        noises[0] = repeat_noise(start)
    return noises


def weigh_options(beliefs: Beliefs, start: Config, refused: frozenset[int] = frozenset()) -> Options:
    """Describes each move from `start`, and staying. `refused` holds identities that must not be offered."""
    around = neighbourhood(beliefs, start)
    run = beliefs.run_of(start)
    prediction = beliefs.predict(around.codes)
    least = least_gain(_noises(beliefs, around.codes, run))
    samples = beliefs.sample(around.codes, prediction)
    scores = np.where(prediction.valid > 0, prediction.mean, -np.inf)
    # A move that was measured, and failed or was slower, is not offered again.
    closed = (prediction.valid == 0) | (prediction.measured & prediction.measured[0] & (scores <= scores[0]))
    closed |= ~prediction.measured & np.isin(
        beliefs.ids_of(around.configs), np.array(list(refused), dtype=np.uint64)
    )
    samples[:, 1:][:, closed[1:]] = -np.inf
    moves = [row for row in around.moves if not closed[row]]
    rows = [*moves, 0]

    best = reachable(samples, around.links, least)
    chances = right_options(samples, best, least[0], moves, 0).mean(axis=0)
    floored = np.maximum(samples[:, :1], prediction.warp.inverse(prediction.mean[0]) - 3)
    gains = np.clip(samples[:, rows] - floored, -3, 3)
    directions = np.array([_direction(start, around.configs[row]) for row in rows])
    rivals = np.array(
        [np.delete(np.r_[chances[:, PROGRESS], 0], option).max() for option in range(len(rows))]
    )
    telemetry = run.telemetry if run else {}
    columns = {
        "best_move": log_odds(chances[:, BEST_MOVE]),
        "progress": log_odds(chances[:, PROGRESS]),
        "best_rival": rivals,
        "chance_of_gain": (gains > least[0]).mean(axis=0),
        "gain": np.tanh(2 * np.median(gains, axis=0)),
        "gain_spread": np.tanh(3 * prediction.std[rows]),
        "reachable_gain": np.tanh(np.clip(best[:, rows] - floored, -3, 3).mean(axis=0)),
        "failure_risk": 1 - prediction.valid[rows],
        **_by_history(beliefs, around.codes[rows], least[0]),
        "runs": np.log1p(len(beliefs.runs)) / 3,
        "stays": np.array(rows) == 0,
        "steps_up": directions > 0,
        "steps_down": directions < 0,
        "measured": prediction.measured[rows],
        **{name: np.clip(telemetry.get(name, 0.0), 0, 1) for name in TELEMETRY},
        "has_telemetry": any(name in telemetry for name in TELEMETRY),
    }
    features = np.array([np.broadcast_to(columns[name], len(rows)) for name in FEATURES], dtype=float).T
    return Options(around, rows, prediction, features)


def _by_history(beliefs: Beliefs, codes: np.ndarray, least: float) -> dict[str, np.ndarray | float]:
    """System 1's view of each option; the last of `codes` is the start."""
    if (ensemble := beliefs.ensemble) is None:
        return dict.fromkeys(("history_gain", "history_speed", "history_agrees", "has_history"), 0.0)
    speeds = ensemble.speeds(ensemble.look_up(codes))
    gains = np.log((speeds + 1e-3) / (speeds[-1] + 1e-3))
    return {
        "history_gain": np.tanh(2 * gains @ ensemble.weights),
        "history_speed": speeds @ ensemble.weights,
        "history_agrees": (gains > least) @ ensemble.weights,
        "has_history": 1.0,
    }


def shares(model: StepModel, features: np.ndarray) -> np.ndarray:
    """Probabilities that sum to 1: the chosen option's is that of being a best move, and is the largest.

    The others divide what is left. Progress counts most in the choice, since a harmless move wastes a run.
    """
    right = model.probabilities(features)
    ranked = model.probabilities(features, _WEIGHT_IN_THE_CHOICE)
    utilities = _PROGRESS_SHARE * ranked[:, PROGRESS] + (1 - _PROGRESS_SHARE) * ranked[:, BEST_MOVE]
    # Among moves that are equally sure, the one that gains more at once.
    utilities += _EAGERNESS * (1 + features[:, FEATURES.index("gain")])
    utilities /= utilities.sum()
    top = int(np.argmax(utilities))
    if len(utilities) > 1 and right[top, BEST_MOVE] > utilities[top]:
        utilities *= (1 - right[top, BEST_MOVE]) / (1 - utilities[top])
        utilities[top] = right[top, BEST_MOVE]
    return utilities


def _telemetry_notes(run: Run) -> list[str]:
    readings = run.telemetry
    notes = []
    on_device = readings.get("device_busy", 0) > 0
    if on_device and readings["device_busy"] < 0.5:
        notes.append(f"the device was busy for only {readings['device_busy']:.0%} of the time")
    if not on_device and readings.get("cpu_use", 1) < 0.5:
        notes.append(f"it used only {readings['cpu_use']:.0%} of the cores that it was given")
    if readings.get("communication_share", 0) > 0.25:
        notes.append(f"communication took {readings['communication_share']:.0%} of the time")
    if readings.get("noise", 0) > 0.1:
        notes.append(f"its repeats vary by {readings['noise']:.0%}, so a smaller gain would not count")
    return notes


def _has_evidence(beliefs: Beliefs, start: Config, move: Config) -> bool:
    """Whether history, or runs that differ in a knob that the move changes, say anything of it."""
    if beliefs.ensemble is not None:
        return True
    codes = beliefs.observed.codes
    varied = (codes != codes[:1]).any(axis=0)
    before, after = beliefs.encoding.codes([start, move])
    changed = before != after
    # To stay is right only if no knob has anything to give.
    return bool(varied[changed].any() if changed.any() else varied.all())


def _named_value(metric: str, value: float) -> str:
    """A time shows its unit. Any other figure would be a bare number without its metric's name."""
    return ("" if metric == "seconds" else f"{metric} ") + format_metric(metric, value)


def _grounds(beliefs: Beliefs, start: Config, options: Options, chosen: int) -> list[str]:
    run = beliefs.run_of(start)
    row = options.rows[chosen]
    prediction = options.prediction
    if len(options.rows) == 1:
        reasons = ["no single change is left: each was slower, failed or is not allowed"]
    elif row == 0:
        chance = options.feature("chance_of_gain").max()
        reasons = [
            f"no single change is likely to gain more than 5% (the likeliest has a {chance:.0%} chance)"
        ]
    else:
        move = options.configs[chosen]
        change = describe_change(start, move)
        value = estimate_at(beliefs, move, prediction, row).value
        if prediction.measured[row] and value is not None:
            reasons = [f"{change} was measured, and gave {_named_value(beliefs.metric.name, value)}"]
        elif value is None or not _has_evidence(beliefs, start, move):
            reasons = [f"{change} is untried, and nothing speaks for it or against it"]
        else:
            chance = options.feature("chance_of_gain")[chosen]
            reasons = [
                f"{change} is expected to give {_named_value(beliefs.metric.name, value)}, "
                f"with a {chance:.0%} chance of gaining more than 5%"
            ]
    if run is None:
        return [*reasons, "this configuration has not been measured, so its own result is a prediction too"]
    if not beliefs.objective.accepts(run):
        broken = " and ".join(beliefs.objective.broken_limits(run))
        unfinished = f"failed ({run.status})" if run.failed else "was stopped before its end"
        reasons.append(f"this configuration {f'breaks {broken}' if run.ok else unfinished}")
    return [*reasons, *_telemetry_notes(run)]


def decide(beliefs: Beliefs, start: Config, options: Options) -> Decision:
    unfamiliar = beliefs.unfamiliarities(start)
    probabilities = shares(beliefs.learned.step_model, options.features)
    order = np.argsort(-probabilities, kind="stable").tolist()
    configs = options.configs
    row = options.rows[order[0]]
    # What rests on the prior alone is a guess, and is stated as no likelier than any other option.
    has_evidence = _has_evidence(beliefs, start, configs[order[0]])
    weight = (UNFAMILIAR_DISCOUNT if unfamiliar else 1.0) if has_evidence else 0.0
    probabilities = weight * probabilities + (1 - weight) / len(probabilities)
    estimate = estimate_at(beliefs, configs[order[0]], options.prediction, row)
    return Decision(
        dict(configs[order[0]]),
        float(probabilities[order[0]]),
        not unfamiliar,
        [*_grounds(beliefs, start, options, order[0]), *unfamiliar],
        stop=row == 0,
        options=[{"config": dict(configs[i]), "probability": float(probabilities[i])} for i in order],
        expected=estimate.expected(beliefs.metric.name) if has_evidence or estimate.measured else None,
        failure_risk=estimate.failure_risk,
    )
