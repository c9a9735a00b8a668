"""Draws the headline figure."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

_TITLES = {
    "systems": "22 databases, compilers, encoders and servers",
    "gpu": "Two GPU kernels, each on six GPUs",
}
# Colours that people with colour blindness can tell apart.
_LINES = {
    "autotune, the other machines as history": ("autotune, five other GPUs as history", "#0072b2", "-"),
    "autotune, no history": ("autotune, no history", "#009e73", "-"),
    "autotune": ("autotune, no history", "#009e73", "-"),
    "Optuna GP": ("Optuna GP", "#d55e00", "--"),
    "Kernel Tuner": ("Kernel Tuner, best of four strategies", "#cc79a7", "--"),
    "Optuna TPE": ("Optuna TPE", "#e69f00", "--"),
    "random": ("random", "#777777", ":"),
}


def draw(parts: Mapping[str, Mapping[str, np.ndarray]], path: Path) -> None:
    """A panel for each part, from its searchers' curves by seed."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5 * len(parts), 4.2), layout="constrained")
    for axes, (part, curves) in zip(
        figure.subplots(1, len(parts), squeeze=False)[0], parts.items(), strict=True
    ):
        means = {label: by_seed.mean(axis=0) for label, by_seed in curves.items()}
        if strategies := [curve for label, curve in means.items() if label.startswith("Kernel Tuner")]:
            means["Kernel Tuner"] = np.max(strategies, axis=0)
        runs = len(means["random"])
        for key, (label, colour, style) in _LINES.items():
            if key in means:
                width = 2.6 if style == "-" else 1.6
                axes.plot(range(1, runs + 1), means[key], style, color=colour, label=label, linewidth=width)
        axes.set(
            xscale="log", xlim=(1, runs), ylim=(40, 100), xlabel="runs", ylabel="percent of the best speed"
        )
        ticks = [tick for tick in (1, 3, 10, 25, 50, 100) if tick <= runs]
        axes.set_xticks(ticks, labels=list(map(str, ticks)))
        axes.set_title(_TITLES[part], loc="left")
        axes.spines[["top", "right"]].set_visible(False)
        axes.minorticks_off()
        axes.grid(alpha=0.25)
        axes.legend(loc="lower right", frameon=False, fontsize="small")
    figure.savefig(path, dpi=130)
