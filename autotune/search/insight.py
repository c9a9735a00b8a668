"""What the models have made of a job, for people to look at."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autotune.core.run import Run
from autotune.core.values import Config
from autotune.models.encoding import INACTIVE_CODE
from autotune.models.step_model import FEATURES
from autotune.search.beliefs import Beliefs
from autotune.search.importance import held_out_importance
from autotune.search.system2 import weigh_options


def importance(beliefs: Beliefs) -> dict[str, float]:
    """Each knob's estimated share of the variation, largest first. It has only those that hold up."""
    values = beliefs.observed.values[beliefs.metric]
    worked = ~np.isnan(values)
    codes = beliefs.observed.codes[worked]
    names = beliefs.encoding.names
    is_optional = np.array([name in beliefs.encoding.optional for name in names], dtype=bool)
    shares = held_out_importance(codes, is_optional & (codes == INACTIVE_CODE), values[worked])
    return {names[column]: share for column, share in shares.items()}


def _best_that_ran(beliefs: Beliefs, runs: Sequence[Run]) -> Config | None:
    return next((dict(run.config) for run in beliefs.objective.ranked(runs)), None)


def explain(beliefs: Beliefs, config: Config) -> dict[str, Any]:
    members = []
    jobs = []
    step_model = None
    if (ensemble := beliefs.ensemble) is not None:
        configs = beliefs.candidates.configs
        recorded = ensemble.look_up(beliefs.encoding.codes([config]))
        # In a space too large to list, the members speak of the nearest configuration that they score.
        nearest = np.argmin((ensemble.pool.codes != recorded.codes).sum(axis=1))
        members = [
            {"pick": dict(configs[row]), "relative_speed": float(speed)}
            for row, speed in zip(ensemble.members.argmax(axis=0), ensemble.members[nearest], strict=True)
        ]
        speeds = ensemble.speeds(recorded)[0]
        jobs = [
            {
                **ensemble.sources[index].job.to_json(),
                "runs": len(ensemble.sources[index].runs),
                "weight": float(ensemble.weights[index]),
                "best": _best_that_ran(beliefs, ensemble.sources[index].runs),
                "measured": bool(recorded.rows[0][index] >= 0),
                "relative_speed": float(speeds[index]),
            }
            for index in np.argsort(-ensemble.weights, kind="stable")
        ]
    if (network := beliefs.learned.step_model).layers:
        options = weigh_options(beliefs, config)
        outputs = network.activations(options.features)
        names = [*(f"hidden {depth}" for depth in range(1, len(outputs))), "correction"]
        layers = [
            {"name": name, "activations": output.tolist()}
            for name, output in zip(["input", *names], [options.features, *outputs], strict=True)
        ]
        step_model = {"options": list(map(dict, options.configs)), "inputs": list(FEATURES), "layers": layers}
    return {"config": config, "members": members, "jobs": jobs, "step_model": step_model}
