"""Every figure of docs/search-quality.md: python -m benchmarks.search_quality [PART...]"""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .quality import ablation, cloud, costs, history, kernels, laptop, plot, proxies, stops, systems

Curves = dict[str, np.ndarray]


def _with_peers(part: Callable[..., Curves | None]) -> Callable[[argparse.Namespace], Curves | None]:
    return lambda options: part(options.seeds, run_peers=not options.cached_peers)


PARTS: dict[str, Callable[[argparse.Namespace], Curves | None]] = {
    "systems": _with_peers(systems.real_systems),
    "systems-noisy": lambda options: systems.noisy_systems(options.seeds),
    "systems-timed": _with_peers(systems.timed_systems),
    "systems-history": _with_peers(systems.systems_with_history),
    "by-input": lambda options: history.after_a_sweep("by-input", options.pairs),
    "by-release": lambda options: history.after_a_sweep("by-release", options.pairs),
    "by-machine": lambda options: history.on_another_machine(options.seeds),
    "proxy": lambda options: proxies.with_a_proxy(options.pairs),
    "trade-offs": _with_peers(systems.trade_offs),
    "conditional": _with_peers(systems.conditional_systems),
    "early-stop": lambda options: stops.early_stops(options.seeds),
    "gpu": _with_peers(kernels.gpu_kernels),
    "generated": lambda options: kernels.generated_kernels(options.seeds),
    "laptop-folds": lambda _: laptop.cross_validated(),
    "laptop-tests": lambda _: laptop.test_sizes(),
    "laptop-unseen": lambda options: laptop.unseen_workloads(options.seeds),
    "hpcg": lambda _: cloud.unseen_instance(),
    "llm": lambda _: cloud.unseen_models(),
    "costs": lambda _: costs.costs(),
    "many-inputs": lambda _: costs.many_inputs(),
    "ablation": lambda options: ablation.ablation(options.seeds),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--pairs", type=int, default=24, help="of a job and its history or proxy, for each table"
    )
    parser.add_argument("--plot", type=Path, help="draw the systems and gpu parts' curves in this PNG file")
    parser.add_argument(
        "--cached-peers", action="store_true", help="run no peer; the gpu part shows those that are cached"
    )
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    logging.getLogger("autotune").setLevel(logging.ERROR)
    curves = {}
    for part in options.parts or PARTS:
        print(part, flush=True)
        if found := PARTS[part](options):
            curves[part] = found
    if options.plot and curves:
        plot.draw(curves, options.plot)


if __name__ == "__main__":
    main()
