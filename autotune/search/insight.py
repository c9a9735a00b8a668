"""What the models have made of a job, for people to look at."""

from typing import Any

import numpy as np

from autotune.core.values import Config
from autotune.models.posterior_fitter import PosteriorFitter
from autotune.models.step_model import FEATURES
from autotune.search.beliefs import Beliefs
from autotune.search.system2 import weigh_options

_LEAST_RUNS = 3
_PROBES = 200


def importance(beliefs: Beliefs) -> dict[str, float]:
    """How much a model of the job's own runs changes its mind when one knob is drawn again."""
    values, names = beliefs.observed.values[beliefs.metric], beliefs.encoding.names
    worked = values[~np.isnan(values)]
    if len(worked) < min(_LEAST_RUNS, max(len(beliefs.candidates.configs), 2)) or np.ptp(worked) == 0:
        return {}
    fitter = PosteriorFitter(beliefs.candidates.pool, beliefs.metric, None, None)
    model = fitter.fit(beliefs.observed.data(beliefs.metric))
    rng, pool = np.random.default_rng(0), beliefs.candidates.pool.codes
    probes, others = (pool[rng.integers(len(pool), size=_PROBES)] for _ in range(2))
    before, effects = model.predict(probes)[0], {}
    for column, name in enumerate(names):
        redrawn = np.where(np.arange(len(names)) == column, others, probes)
        # Nothing is known about a knob that the runs never varied.
        varied = np.ptp(beliefs.observed.codes[~np.isnan(values), column]) > 0
        effects[name] = float(np.mean((model.predict(redrawn)[0] - before) ** 2) * varied)
    total = sum(effects.values())
    return (
        {name: effects[name] / total for name in sorted(effects, key=lambda n: -effects[n])} if total else {}
    )


def explain(beliefs: Beliefs, config: Config) -> dict[str, Any]:
    members, jobs, step_model = [], [], None
    if (ensemble := beliefs.ensemble) is not None:
        configs, recorded = beliefs.candidates.configs, ensemble.look_up(beliefs.encoding.codes([config]))
        # In a space too large to list, the members speak of the nearest configuration that they score.
        nearest = np.argmin((ensemble.pool.codes != recorded.codes).sum(axis=1))
        members = [
            {"pick": dict(configs[row]), "relative_speed": float(speed)}
            for row, speed in zip(ensemble.members.argmax(axis=0), ensemble.members[nearest], strict=True)
        ]
        bests, speeds = ensemble.on_pool.speeds.argmax(axis=0), ensemble.speeds(recorded)[0]
        jobs = [
            {
                **ensemble.sources[index].job.to_json(),
                "runs": len(ensemble.sources[index].runs),
                "weight": float(ensemble.weights[index]),
                "best": dict(configs[bests[index]]),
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
