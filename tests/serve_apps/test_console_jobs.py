"""The console shows the job that was chosen, says what is only estimated, and keeps what was entered."""

import re

import pytest
from commandline import autotune_json
from console import choose, expect, follow, offered, open_tab, query_of, settle, wait_for_address
from live_server import until

from autotune.core.curve import Curve, Load
from autotune.core.job import Job
from autotune.core.proxy import Agreement
from autotune.core.run import Run
from autotune.facility.audit import SERVER, Actor
from autotune.facility.facility import Facility
from autotune.facility.state import Event
from autotune.stats.objective import Objective
from autotune.stats.points import Point
from autotune.stats.verdict import SearchSummary, Verdict
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store
from autotune.store.sweep_record import Sweep
from autotune.store.sweeps import Sweeps

_PACK = """
repeats = 1
run = "sh pack.sh {file} {level} {mode}"
inputs.file = { path = true }
[knobs]
level = [1, 2]
mode = [1, 2]
[metrics]
cost = { regex = 'cost (\\d+)' }
bytes = { regex = 'bytes (\\d+)' }
[objective]
minimize = "cost"
"""


@pytest.fixture(scope="module")
def packed(server, tmp_path_factory):
    """Two sweeps of a file, from the command line: one for the least cost, then one for a frontier."""
    folder = tmp_path_factory.mktemp("pack")
    (folder / "pack.toml").write_text(_PACK)
    (folder / "pack.sh").write_text("echo cost $((120 / $2 / $3)) bytes $((100000 * $2 + $3))")
    (folder / "big.log").write_text("text")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOTUNE_HOME", str(server.home))
        sweep = ["sweep", "pack.toml", "-i", "file=big.log", "--runner", "local"]
        objectives = [], ["--minimize", "cost", "--minimize", "bytes"]
        return [autotune_json(*sweep, *objective, cwd=folder)["id"] for objective in objectives]


def test_sweeps_are_listed_have_addresses_and_stand_side_by_side(page, packed):
    first, second = packed
    tab = open_tab(page, "Sweeps")
    tab.get_by_label("Find sweeps").fill("big.log")
    expect(tab.locator("tbody tr")).to_have_count(2)
    expect(tab.locator("tbody tr").last).to_contain_text("4.00x")
    tab.get_by_role("link", name=first).click()
    wait_for_address(page, sweep=first, workload="pack")
    page.reload()
    for text in ("4.00x better in cost", f"This job has a later sweep: {second}", "sh pack.sh"):
        expect(tab.locator(".at-card")).to_contain_text(text)
    expect(tab.locator(".js-plotly-plot").first).to_contain_text("What each change gives")

    tab.get_by_role("link", name="Compare with another").click()
    tab.get_by_role("row").filter(has_text=second).get_by_role("link", name="Compare with this").click()
    expect(tab).to_contain_text("the objective: least cost, then least cost and least bytes")
    expect(tab.locator(".at-side-by-side .at-card")).to_have_count(2)
    wait_for_address(page, sweep=first, compare=second)
    page.go_back()
    expect(tab).to_contain_text("Choose a sweep to compare with")
    expect(follow(page, tab="Sweeps", sweep="nope")).to_contain_text("there is no sweep 'nope'")


def test_a_sweep_shows_its_curve_and_its_proxy_even_when_its_spec_is_gone(page, server):
    job = Job("gone", {"model": "big"}, "rack")
    objective = Objective("per_second", True, ("p99_ms <= 20",))
    loads = tuple(Load(level, {"per_second": 90.0 * level, "p99_ms": 3.0 * level}) for level in (1, 4, 16))
    verdict = Verdict(
        job,
        objective,
        "no_difference",
        [Point(Run(job, {"clients": 4}, metrics=loads[1].metrics))],
        search=SearchSummary({"ok": 1}, proxy=Agreement({"model": "small"}, 12, 4, 0.9, 0.95, 0.05)),
        curves={"best": Curve("clients", loads, 4, objective.key)},
    )
    asked = ("gone", "rack", [job.inputs], [1.0], objective, objective.key)
    Sweeps(Store(server.home)).save(Sweep("0a1b2c3d", *asked, finished=True, verdict=verdict))
    tab = follow(page, tab="Sweeps", sweep="0a1b2c3d")
    expect(tab.locator(".at-card")).to_contain_text(str(verdict.search.proxy))
    expect(tab.locator(".at-card")).to_contain_text("its answer may no longer hold")
    expect(tab.locator(".js-plotly-plot").first).to_contain_text("limit: 20 ms")


def test_a_swept_file_can_be_read_in_every_view_but_not_run(page, server, packed):
    tab = follow(page, tab="Results", workload="pack", inputs="file=big.log")
    expect(tab.locator(".at-card").first).to_contain_text("frontier")
    expect(page.get_by_role("tab")).to_have_text(["Results", "Serving"])
    expect(open_tab(page, "Playground")).to_contain_text("for the least cost and least bytes")
    expect(open_tab(page, "Sessions")).to_contain_text("autotune sweep pack -i file=")
    expect(tab.locator(".token")).to_have_text([re.compile("cost"), re.compile("bytes")])

    job = {"workload": "pack", "inputs": {"file": "big.log"}}
    assert server.post("/v1/predict", **job)["config"] == {"level": 2, "mode": 2}
    assert server.api.post("/v1/sessions", json=job).status_code == 400
    assert server.api.post("/v1/predict", json=job | {"inputs": {"file": "other.log"}}).status_code == 400


@pytest.fixture(scope="module")
def recorded(page, server):
    """Jobs whose names begin alike. Only `size=2048` ran tile=4, which would be the best anywhere."""
    tiles = {(): (1, 2), (("size", 2048),): (1, 2, 4), (("size", 512),): (1, 2)}
    Store(server.home).add_all(
        Run(
            Job(name, dict(inputs), "rack"),
            {"tile": tile},
            metrics={"seconds": 1 / tile, "joules": 1e5 * tile},
        )
        for name in ("mat", "ds1/mat")
        for inputs, ran in tiles.items()
        for tile in ran
    )
    until(lambda: "ds1/mat" in offered(page, "Workload"))


def test_dispatch_says_why_a_frontier_has_no_table(page, server):
    store = Store(server.home)
    store.add_all(
        Run(Job("both", {"n": n}, "rack"), {"tile": tile}, metrics={"seconds": n / tile, "joules": tile})
        for n in (1, 2)
        for tile in (1, 2)
    )
    store.save_workload(WorkloadRecord("both", Objective.of([Objective(), Objective("joules")])))
    tab = follow(page, tab="Dispatch", workload="both")
    expect(tab).to_contain_text("needs one objective")
    expect(tab).to_contain_text("autotune table both takes another objective")


def test_what_is_typed_or_linked_is_the_job_that_is_shown_and_downloaded(page, recorded):
    tab = follow(page, tab="Results", workload="ds1/mat", inputs="size=512")
    choose(page, "Workload", "mat")
    expect(tab).to_contain_text("Best for mat (size=2048)")
    choose(page, "Inputs", "size=204")
    expect(tab).to_contain_text("Nothing is recorded for mat (size=204)")

    follow(page, tab="Results", workload="mat", inputs="", machine="rack")
    expect(tab).to_contain_text("Best for mat on rack")
    with page.expect_download() as download:
        tab.get_by_role("link", name="Download CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 3


def test_an_estimate_is_not_shown_as_a_record_nor_ignorance_as_a_chance(page, server, recorded):
    tab = follow(page, tab="Model explorer", workload="mat", inputs="size=2048", machine="rack")
    row = tab.get_by_role("row").filter(has_text=re.compile(r"^mat \(size=512\)"))
    expect(row).to_contain_text("not run there")
    expect(row).to_contain_text("tile=2")
    expect(open_tab(page, "Playground").locator(".at-card").first).to_contain_text("250 mstime, as measured")

    (server.home / "plugins" / "novel.toml").write_text('run = "echo {kind}"\nknobs.kind = ["fp32", "fp64"]')
    follow(page, tab="Playground", workload="novel")
    expect(tab.get_by_role("row").filter(has_text="kind=fp64")).to_contain_text("unknown")
    assert not re.search(r"\d%", " ".join(tab.locator("dd, td").all_text_contents()))


def test_a_form_keeps_what_was_entered_and_its_session_does_what_it_said(page, server):
    tab = follow(page, tab="Playground", workload="valley", inputs="centre=600")
    expect(tab).to_contain_text("600 plain")
    settle(page)
    tab.locator("select[data-knob=x]").select_option("3")
    choose(page, "Inputs", "centre=601")
    expect(tab).to_contain_text("601 plain")
    expect(tab.locator("select[data-knob=x]")).to_have_value("3")

    open_tab(page, "Sessions")
    expect(tab).to_contain_text(re.compile("This job has no session yet|No sessions yet"))
    tab.get_by_label("Limits").fill("seconds")
    tab.get_by_role("button", name="Start session").click()
    expect(tab).to_contain_text("compares nothing")
    tab.get_by_label("Limits").fill("cost <= 20,000,000")
    tab.get_by_label("Most configurations").fill("4")
    tab.get_by_label("Approve the whole session").check()
    tab.get_by_text("Earlier runs, and many inputs").click()
    tab.get_by_label("Many inputs").fill("centre=601\ncentre=602 weight=2")
    tab.get_by_label("One setting for all").check()
    before = len(server.get("/v1/sessions"))
    tab.get_by_role("button", name="Start session").dblclick(delay=150)
    expect(tab.locator(".at-card")).to_contain_text("valley (2 inputs)")
    (session,) = server.get("/v1/sessions")[before:]
    wait_for_address(page, session=session["id"])

    # The pick follows what the session measures.
    open_tab(page, "Playground")
    session = server.session_when(session["id"], "done")
    assert (session["scope"], session["objective"]["limits"]) == ("one_config", ["cost <= 20000000"])
    expect(tab.locator(".at-card").first).to_contain_text("cost, as measured")

    follow(page, tab="Sessions", session=session["id"])
    choose(page, "Inputs", "centre=603")
    expect(tab).to_contain_text("This job has no session yet")
    until(lambda: "session" not in query_of(page))


def test_the_audit_log_can_be_searched_and_paged(page, server):
    facility = Facility(server.home)
    facility.record(Event.LEARNED, Actor("erin", "cli"), summary="the one to find")
    for number in range(110):
        facility.record(Event.LEARNED, SERVER, summary=f"filler {number}")
    tab = open_tab(page, "Audit")
    expect(tab).to_contain_text("filler 109")
    expect(tab).not_to_contain_text("the one to find")
    tab.get_by_role("link", name="Older").click()
    expect(tab).to_contain_text("the one to find")
    tab.get_by_label("Find entries").fill("ERIN")
    expect(tab.locator("tbody tr")).to_have_count(1)
    wait_for_address(page, containing="ERIN", before=None)
    assert [entry["by"] for entry in server.get("/v1/audit", containing="erin find")] == ["erin"]


def test_on_a_phone_nothing_is_off_screen_or_squeezed(page, packed):
    """It comes last, since it leaves the page narrow."""

    def wait_until_shown(selector, condition):
        # Looked up and measured in one step, since the view may be drawn again at any time.
        page.wait_for_function(
            f"""() => {{
              const shown = [...document.querySelectorAll("{selector}")].find((each) => each.offsetParent);
              const box = shown?.getBoundingClientRect();
              return box && {condition};
            }}"""
        )

    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(page.url.partition("?")[0] + f"?sweep={packed[1]}")
    wait_until_shown(".at-copyable button", "box.right <= 375 && document.documentElement.scrollWidth <= 375")
    expect(open_tab(page, "Playground")).to_contain_text("Runners-up differ in")
    wait_until_shown("td .at-chip", "box.height < 30")
