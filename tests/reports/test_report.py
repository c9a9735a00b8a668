"""The plots, and the report that holds them."""

from pathlib import Path

import pytest
from browser import browser_page
from commandline import autotune, autotune_json
from live_server import install_valley

from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.formats.exporting import export_runs
from autotune.formats.importing import import_file
from autotune.jobs.jobs import open_job
from autotune.reports import plots
from autotune.reports.card import verdict_parts
from autotune.reports.labels import figures, times
from autotune.reports.report import default_path
from autotune.reports.results import Results
from autotune.reports.tradeoff import TradeOff
from autotune.stats.objective import Objective
from autotune.stats.pairs import Speedup
from autotune.stats.points import Point
from autotune.stats.verdict import Verdict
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
        for title in ("Best so far", "Best time on each machine"):
            assert any(text.startswith(title) for text in titles)
        assert "How each machine's best does on the others" in page.content()
        assert HOSTILE in page.locator("h1").text_content()
        assert page.locator("img, a[href=x], .main-svg a").count() == 0
        assert (page.urls, page.errors) == ([path.as_uri()], [])


def test_figures_that_would_read_the_same_get_more_digits():
    texts = figures("seconds", [0.12341, 0.12349, 0.5])
    assert texts == {0.12341: "123.4 ms", 0.12349: "123.5 ms", 0.5: "500 ms"}
    assert figures("cpu_seconds", [0.03835]) == {0.03835: "38.4 ms"}


def test_no_two_jobs_share_a_reports_name():
    jobs = [
        Job("w", {"n": 1}, "a"),
        Job("w", {"n": 1}, "b"),
        Job("w", {"m": 1}, "a"),
        Job("w/", {"n": 1}, "a"),
    ]
    assert len(set(map(default_path, jobs))) == 4


def test_tables_and_plots_say_that_a_knob_was_inactive():
    job = Job("w", {}, "rack")
    Store().add_all([run(3, job, solver="cg"), *(run(2, job, solver="sor", omega=w) for w in (1.5, 1.9))])
    results = Results(open_job("w", machine="rack"))
    assert results.heat_map("omega", "solver").layout.xaxis.ticktext == ("1.5", "1.9", "inactive")
    assert results.table().count("inactive") == 1


def test_a_download_has_the_numbers_as_they_were_written(tmp_path):
    (tmp_path / "runs.csv").write_text("x,time_ms\n1,580.3\n2,0.123456789012345678\n")
    import_file(tmp_path / "runs.csv", store := Store())
    export_runs(store.runs("runs"), tmp_path / "out.csv")
    assert ",0.5803," in (text := (tmp_path / "out.csv").read_text()) and ",0.0001234567890123456" in text


def test_a_job_with_no_runs_gets_no_report(tmp_path):
    assert "nothing is recorded" in autotune("report", "gemm", status=1, cwd=tmp_path).stderr
    assert not list(tmp_path.glob("*.html"))


def test_a_sweep_over_many_inputs_says_for_each_why_it_stopped(tmp_path):
    install_valley(tmp_path)
    spec = tmp_path / "plugins" / "valley.toml"
    autotune("sweep", spec, "-i", "centre=1", "-i", "centre=4", "--budget", "4", "--runner", "local")
    swept, other = (Results(open_job(spec, {"centre": centre})).verdict.search for centre in (4, 2))
    assert swept.stop_reason == "the budget of 4 is used up"
    assert not other.stop_reason


def test_figures_have_their_units_and_small_ratios_their_digits():
    assert figures("energy_per_token_joules", [0.03835]) == {0.03835: "0.03835 J"}
    assert figures("median_itl_ms", [12.5]) == {12.5: "12.5 ms"}
    assert figures("score", [12.5]) == figures("per_second", [12.5]) == {12.5: "12.5"}
    assert [times(ratio) for ratio in (1.0, 1.003, 2.5)] == ["1.00x", "1.003x", "2.50x"]


def test_a_gain_that_is_not_the_ratio_of_its_two_figures_says_what_it_is():
    def card(gain):
        best, default = Point(run(0.0107, x=2)), Point(run(0.0407, x=1))
        speedup = Speedup(gain, 3, 6)
        return verdict_parts(
            Verdict(Job("w"), Objective(), "better", [best], baseline=default, speedup=speedup)
        )

    assert "The two medians give 3.80x" in card(5.3)
    assert "two medians" not in card(3.81)
