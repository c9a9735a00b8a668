"""The plots, and the report that holds them."""

from pathlib import Path

import pytest
from browser import browser_page
from commandline import autotune, autotune_json

from autotune.core.job import Job
from autotune.core.objective import Objective
from autotune.core.run import Run, Status
from autotune.formats.importing import import_file
from autotune.jobs.jobs import open_job
from autotune.reports import plots
from autotune.reports.tradeoff import TradeOff
from autotune.store.store import Store

HOSTILE = '</script><a href="x">a</a><img src=x onerror=alert(1)>'


def run(seconds, job=None, **config):
    return Run(
        job or Job("w"),
        config,
        Status.OK if seconds else Status.CRASHED,
        {"seconds": seconds} if seconds else {},
    )


def test_the_curve_follows_the_best_run_within_the_limits():
    runs = [run(5, x=1), run(None, x=2), run(1, x=9), run(3, x=4), run(4, x=5)]
    _, best, failed = plots.progress(runs, Objective(limits=("x < 9",))).data
    assert list(zip(best.x, best.y, strict=True)) == [(1, 5), (4, 3), (5, 3)]
    assert failed.x == (2,)


def test_a_heat_map_cell_holds_the_best_over_the_other_knobs():
    runs = [
        run(4, x=10, y="a", z=1),
        run(2, x=10, y="a", z=2),
        run(3, x=2, y="a", z=1),
        run(None, x=2, y="b", z=1),
    ]
    layout = plots.heat_map(runs, Objective(), "x", "y").layout
    assert layout.xaxis.ticktext == ("2", "10")
    assert {(cell.x, cell.y): cell.text for cell in layout.annotations} == {
        (0, 0): "3 s",
        (1, 0): "2 s",
        (0, 1): "failed",
    }


def test_a_long_power_trace_is_thinned_without_losing_its_peak():
    trace = tuple((time, 900.0 if time == 7_777 else 100.0) for time in range(20_000))
    drawn = plots.power_traces([Run(Job("w"), {"x": 1}, power_trace=trace)]).data[0]
    assert max(drawn.y) == 900 and len(drawn.y) <= 1_000


def test_the_frontier_marks_the_least_energy_under_the_latency_limit(data):
    import_file(data / "llm-serving" / "lm-arena-chat.json", Store())
    runs = open_job("lm-arena-chat", {"model_id": "meta-llama/Llama-3.1-70B-Instruct"}, "H100").runs()
    stated = Objective("energy_per_token_joules", limits=("median_itl_ms <= 50",))
    *_, chosen, limit = TradeOff.suggested(runs, stated).plot(runs).data
    assert chosen.y[0] == pytest.approx(0.479, abs=0.001)
    assert limit.x == (50, 50)


def test_the_report_draws_offline_and_keeps_text_as_text(tmp_path):
    Store().add_all(
        run(tile * speed + len(flags), Job(HOSTILE, {"n": 1}, machine), tile=tile, flags=flags)
        for machine, speed in (("fast", 1), (HOSTILE, 2))
        for tile in (8, 16, 32)
        for flags in ("-O2", HOSTILE)
    )
    path = Path(autotune_json("report", HOSTILE, "--machine", "fast", cwd=tmp_path)["path"])
    assert path.parent == tmp_path
    with browser_page() as page:
        page.goto(path.as_uri())
        titles = page.locator(".gtitle").all_text_contents()
        assert {"Best so far", "Knob importance", "Best time on each machine"} <= set(titles)
        assert HOSTILE in page.locator("h1").text_content()
        assert page.locator("img, a[href=x], .main-svg a").count() == 0
        assert (page.urls, page.errors) == ([path.as_uri()], [])


def test_a_job_with_no_runs_gets_no_report(tmp_path):
    assert "nothing is recorded" in autotune("report", "gemm", status=1, cwd=tmp_path).stderr
    assert not list(tmp_path.glob("*.html"))
