"""Every figure of docs/search-quality.md: python -m benchmarks.search_quality [PART...]"""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

from .quality import cloud, costs, kernels, laptop, plot, systems


def _gpu(options: argparse.Namespace) -> None:
    curves = kernels.gpu_kernels(options.seeds, run_peers=not options.cached_peers)
    if options.plot:
        plot.draw(curves, options.plot)


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    "systems": lambda options: systems.real_systems(options.seeds),
    "systems-untrained": lambda options: systems.without_the_chooser(options.seeds),
    "systems-noisy": lambda options: systems.noisy_systems(options.seeds),
    "gpu": _gpu,
    "generated": lambda options: kernels.generated_kernels(options.seeds),
    "laptop-folds": lambda _: laptop.cross_validated(),
    "laptop-tests": lambda _: laptop.test_sizes(),
    "laptop-unseen": lambda options: laptop.unseen_workloads(options.seeds),
    "hpcg": lambda _: cloud.unseen_instance(),
    "llm": lambda _: cloud.unseen_models(),
    "costs": lambda _: costs.costs(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--plot", type=Path, help="draw the gpu part's curves in this PNG file")
    parser.add_argument(
        "--cached-peers", action="store_true", help="show only the peers' searches that are cached"
    )
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    logging.getLogger("autotune").setLevel(logging.ERROR)
    for part in options.parts or PARTS:
        print(part, flush=True)
        PARTS[part](options)


if __name__ == "__main__":
    main()
