"""How a console tab's first draw grows with ten times the stored runs. Needs playwright and Chromium."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import psutil

from autotune.bundled.serve_apps.console.navigation import GROUPS

from .store_scale import ASKED, LAYOUTS, command_cost, write_table

TABS = [view for views in GROUPS.values() for view in views]
_JOB = {"workload": ASKED.workload, "inputs": "size=50", "machine": ASKED.machine}
_DRAWN = "[role=tabpanel] :is(.at-card, .at-empty, .at-table, .at-hint):not(form, form *)"
_PATIENCE_MS = 300_000
# Follows a link within the page. It reaches also the views that are not offered for this job.
_FOLLOW = """(tab) => {
  const link = document.body.appendChild(document.createElement("a"));
  link.setAttribute("href", `?${new URLSearchParams({ tab })}`);
  link.click();
  link.remove();
}"""


@contextlib.contextmanager
def server(home: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "autotune", "serve", "--json", "--port", "0"]
    options: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, env={**os.environ, "AUTOTUNE_HOME": str(home)}, **options) as process:
        try:
            assert process.stdout is not None
            yield json.loads("".join(process.stdout.readline() for _ in range(3)))["url"]
        finally:
            process.terminate()


def _clocks() -> np.ndarray:
    """Wall time, and the processor time of the server and the browser, which a busy machine upsets less."""
    used = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            used += sum(process.cpu_times()[:4])
    return np.array([time.perf_counter(), used])


def cost_of_draw(page: Any, action: Callable[[], object]) -> np.ndarray:
    # The last tab's plots may still be drawing.
    page.wait_for_timeout(1500)
    before = _clocks()
    action()
    page.locator(_DRAWN).filter(visible=True).first.wait_for()
    page.locator("body:not(.at-busy)").wait_for()
    return _clocks() - before


def first_draws(home: Path, browser: Any) -> list[np.ndarray]:
    """On a new server, so that nothing is remembered: the first tab by a link, and the rest by a click."""
    with server(home) as url, browser.new_page(viewport={"width": 1400, "height": 900}) as page:
        page.set_default_timeout(_PATIENCE_MS)
        link = f"{url}/ui/?{urlencode({'tab': TABS[0], **_JOB})}"

        def follow(tab: str) -> None:
            page.evaluate(_FOLLOW, tab)
            page.wait_for_function("(tab) => new URL(location).searchParams.get('tab') === tab", arg=tab)

        actions = [partial(page.goto, link), *(partial(follow, tab) for tab in TABS[1:])]
        return [cost_of_draw(page, action) for action in actions]


def filled_store(folder: Path, rows: int, layout: str) -> Path:
    if not (home := folder / f"{layout}-{rows}".replace(" ", "-")).exists():
        write_table(table := folder / "runs.csv", rows, layout)
        command_cost(home, ["import", str(table)], 1)
    return home


def main() -> None:
    from playwright.sync_api import sync_playwright

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="the smaller store's runs")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stores", type=Path, help="a folder that keeps the stores for the next time")
    options = parser.parse_args()
    with sync_playwright() as driver, tempfile.TemporaryDirectory() as scratch:
        quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for layout in LAYOUTS:
            sizes = options.rows, options.rows * 10
            homes = [filled_store(options.stores or Path(scratch), rows, layout) for rows in sizes]
            rounds = [[first_draws(home, browser) for home in homes] for _ in range(options.repeats)]
            print(f"{layout:18}{'wall s: small, large, ratio':>28}{'processor s: the same':>28}")
            for tab, small, large in zip(TABS, *np.median(rounds, axis=0), strict=True):
                cells = (f"{a:12.2f}{b:8.2f}{b / a:8.2f}" for a, b in zip(small, large, strict=True))
                print(f"  {tab:16}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
