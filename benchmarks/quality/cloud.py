"""An unseen EC2 instance type for HPCG, and an unseen language model under a latency limit."""

from dataclasses import replace

import numpy as np

from autotune.formats.reading import read_file
from autotune.learning.replay import drive, held_out_tuner
from autotune.learning.replay_spaces import RecordedSpace, read_spaces

from .common import best_percent, data_file, percent, show, store_of
from .laptop import session

_LATENCY_LIMITS = (30, 50, 100)
_RUNS = 4


def unseen_instance() -> None:
    spaces, ours, at_random = read_spaces([data_file("aws-hpcg/runs.csv")]), [], []
    for held in spaces:
        with store_of(other for other in spaces if other is not held) as store:
            ours.append(percent(held, held_out_tuner(held, store).predict().config))
        at_random.append(np.mean(list(held.percents.values())))
    show(f"first pick on {len(spaces)} instance types", f"{np.mean(ours):.1f}, {ours.count(0)} failing")
    show("a random pick", f"{np.mean(at_random):.1f}")


def _under_limits(space: RecordedSpace) -> list[RecordedSpace]:
    """Only the limits that some configuration meets."""
    objectives = (replace(space.objective, limits=(f"median_itl_ms <= {ms}",)) for ms in _LATENCY_LIMITS)
    return [replace(space, objective=each) for each in objectives if any(map(each.accepts, space.runs))]


def _unseen_model(name: str) -> None:
    """The model is held out on every GPU type. A search that finds nothing within the limit scores 0."""
    path = data_file(f"llm-serving/{name}.json")
    spaces, workloads = read_spaces([path]), read_file(path).workloads
    swept, planned = [], []
    for model in dict.fromkeys(space.job.inputs["model_id"] for space in spaces):
        held_out = [space for space in spaces if space.job.inputs["model_id"] == model]
        with store_of((space for space in spaces if space not in held_out), workloads) as store:
            for limited in (each for space in held_out for each in _under_limits(space)):
                swept.append(best_percent(limited, drive(held_out_tuner(limited, store), limited, _RUNS)))
                planned.append(session("plan", limited, store))
    percents, runs = zip(*planned, strict=True)
    broken = swept.count(0)
    print(f"  {name}: {len(swept)} searches")
    show(f"  sweep, {_RUNS} runs", f"{np.mean(swept):.1f}; {broken} end over the limit")
    show(
        "  plan",
        f"{np.mean(percents):.1f} in {np.mean(runs):.2f} runs; {percents.count(0)} end over the limit",
    )


def unseen_models() -> None:
    for name in ("lm-arena-chat", "gpqa"):
        _unseen_model(name)
