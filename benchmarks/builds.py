"""What building several configurations at once saves: python -m benchmarks.builds"""

import os
import statistics
import tempfile
import time
from unittest import mock

from autotune.api.sessions import run_session
from autotune.bundled import ROOT
from autotune.runners import scheduler
from autotune.session.request import Request

_SPEC, _BUDGET, _ROUNDS = ROOT / "configs" / "examples" / "gcc-flags.toml", 21, 3


def seconds(at_once: int, seed: int) -> float:
    with (
        tempfile.TemporaryDirectory() as home,
        mock.patch.dict(os.environ, AUTOTUNE_HOME=home),
        mock.patch.object(scheduler, "_MOST_BUILT_AT_ONCE", at_once),
    ):
        began = time.perf_counter()
        run_session(Request(_SPEC, budget=_BUDGET, seed=seed, confirm=False, early_stop=False))
        return time.perf_counter() - began


def main() -> None:
    ratios = [seconds(scheduler._MOST_BUILT_AT_ONCE, seed) / seconds(1, seed) for seed in range(_ROUNDS)]
    shown = ", ".join(f"{ratio:.2f}" for ratio in ratios)
    print(f"search time with builds at once, to one at a time: {statistics.median(ratios):.2f} ({shown})")


if __name__ == "__main__":
    main()
