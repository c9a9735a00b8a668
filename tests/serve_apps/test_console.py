"""The console of a real server, in a real browser. These come first, while its store is empty."""

import re
import shutil

import pytest
from commandline import autotune_json
from console import (
    HOSTILE,
    choose,
    dismissing_password_prompts,
    expect,
    follow,
    import_files,
    offered,
    open_tab,
    settle,
    shown,
    sign_in,
    wait_for_address,
)
from live_server import TOKENS, until

from autotune.core.job import Job
from autotune.core.run import Run
from autotune.fleet.placement import Offer
from autotune.fleet.task_queue import Task, TaskQueue
from autotune.learning.learn import last_evaluation, learn
from autotune.store.store import Store


def test_with_an_empty_store_no_tab_is_blank_and_one_click_starts_a_demo(page, server):
    texts = {
        "Sessions": "No sessions yet",
        "Approvals": "No move is waiting",
        "Results": "Nothing is recorded for gemm",
        "Serving": "Nothing is recorded for gemm",
        "Dispatch": "Nothing is recorded for gemm",
        "Compare": "Nothing is recorded for gemm",
        "Fleet": "No tasks yet",
        "Evaluation": "No held-out scores yet",
        "Model explorer": "No other job is recorded",
        "Audit": "The audit log is empty",
        "Machine": "named tokens",
        "Playground": "System 1's pick",
        "Sweeps": "No sweeps yet",
    }
    expect(page.get_by_label("Signed in as")).to_have_value("bob")
    expect(page.get_by_text("No sweeps yet")).to_be_visible()
    for name, text in texts.items():
        tab = follow(page, tab=name)
        expect(tab.get_by_text(text)).to_be_visible()
        assert tab.locator(".at-notice.at-bad").count() == 0

    page.get_by_role("button", name="Run the demo sweep").dblclick()
    expect(page.get_by_role("tab", name="Sessions")).to_have_attribute("aria-selected", "true")
    tab.get_by_role("button", name="Cancel session").click()
    (demo,) = server.get("/v1/sessions")
    assert (demo["workload"], demo["approved_by"]) == ("gemm", "bob")
    server.session_when(demo["id"], "cancelled")


def test_predict_start_a_session_approve_a_move_and_find_it_in_the_audit_log(page, server):
    tab = open_tab(page, "Playground")
    choose(page, "Workload", "valley")
    expect(tab).to_contain_text("sh valley.sh")
    choose(page, "Inputs", "centre=2000")
    expect(tab).to_contain_text("at most 1000")
    choose(page, "Inputs", "centre=300")
    expect(tab.get_by_text("300 plain")).to_be_visible()
    settle(page)
    tab.locator("select[data-knob=x]").select_option("4")
    expect(tab.locator("table").last).to_contain_text("x=3")

    tab = open_tab(page, "Sessions")
    expect(tab.locator(".token")).to_contain_text("cost")
    tab.get_by_label("Most configurations").fill("0")
    tab.get_by_role("button", name="Start session").click()
    expect(tab).to_contain_text("“Most configurations” must be at least 1.")
    tab.get_by_label("Most configurations").fill("3")
    tab.get_by_role("button", name="Start session").click()
    expect(tab).to_contain_text("Waiting for approval")
    expect(tab.locator(".js-plotly-plot")).to_contain_text("best so far")

    expect(page.get_by_role("tab", name="Approvals (1)")).to_be_visible()
    tab = open_tab(page, "Approvals")
    pending = server.get("/v1/approvals")[0]
    tab.get_by_label("Note for the audit log").fill(HOSTILE)
    tab.get_by_role("button", name="Approve", exact=True).dblclick()
    expect(tab).to_contain_text("You approved")

    row = open_tab(page, "Audit").get_by_role("row").filter(has_text=HOSTILE)
    for text in ("bob", "console", "approved", pending["id"]):
        expect(row).to_contain_text(text)

    tab = open_tab(page, "Sessions")
    expect(tab).to_contain_text("2 of at most 3")
    tab.get_by_role("button", name="Cancel session").click()
    expect(tab).to_contain_text("Cancelled by bob")
    assert server.get("/v1/approvals") == []
    assert pending["config"] in server.ran(300)


def test_upload_runs_see_their_frontier_and_download_them(page, tmp_path):
    rows = [
        f"{batch},{HOSTILE}{gpus},{batch * 2 / gpus},{64 / batch + gpus}"
        for batch in (8, 16, 32)
        for gpus in (1, 2)
    ]
    upload = tmp_path / "chat.csv"
    upload.write_text("\n".join(["batch,layout,seconds,joules", *rows]))
    tab = open_tab(page, "Results")
    import_files(tab, [upload])
    expect(tab).to_contain_text("Imported 6 new runs of chat")
    expect(tab.get_by_role("cell", name=f"{HOSTILE}2").first).to_be_visible()
    expect(tab.locator(".at-wide .js-plotly-plot")).to_contain_text("<img src=x")
    with page.expect_download() as download:
        tab.get_by_role("link", name="Download CSV").click()
    assert download.value.path().read_text().count(HOSTILE) == 6

    tab = open_tab(page, "Serving")
    expect(tab).to_contain_text("For the least joules")
    limit = tab.get_by_label("Limit on it")
    limit.fill("20,000 ms")
    expect(tab.locator(".js-plotly-plot").first).to_contain_text("limit: 20 s")
    expect(tab.locator(".at-card").first).to_contain_text("batch=16")

    # The limit is in the address, and belongs to its metric.
    wait_for_address(page, limit="20,000 ms")
    page.reload()
    expect(tab.locator(".at-card").first).to_contain_text("seconds <= 20")
    choose(page, "Against", "joules")
    expect(limit).to_have_value("")
    choose(page, "Against", "seconds")
    expect(limit).to_have_value("20,000 ms")


def test_the_fleet_shows_a_task_that_was_submitted(page, server, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_HOME", str(server.home))
    task = autotune_json("submit", "valley", "-i", "centre=400")
    tab = open_tab(page, "Fleet")
    expect(tab.get_by_role("row").filter(has_text="valley centre=400")).to_contain_text("done")
    expect(tab).to_contain_text(f"Why task {task['id']} went to {task['machine']}")
    assert task["config"] in server.ran(400)


def test_the_fleet_says_why_a_machine_lost(page, server):
    offers = [Offer("node-1", "small", 0.0), Offer("node-2", HOSTILE, 0.0, reason="it has no GPU")]
    placement = [offer.to_json() for offer in offers]
    task = Task("valley", "valley", {}, state="done", machine="small", placement=placement)
    TaskQueue(Store(server.home)).save(task)
    (tab := open_tab(page, "Fleet")).get_by_role("button", name="Refresh").click()
    row = tab.get_by_role("row").filter(has_text=HOSTILE)
    expect(row).to_contain_text("it has no GPU")
    assert server.get("/v1/fleet")["tasks"][-1]["id"] == task.id


@pytest.fixture(scope="module")
def blur(page, server):
    """Chooses a recorded workload that gains from every further thread."""
    Store(server.home).add_all(
        Run(
            Job("blur", {"size": size}, "rack"),
            {"threads": n, "tile": tile},
            metrics={"seconds": size / n + tile},
        )
        for size in range(100, 900, 100)
        for n in (1, 2, 4)
        for tile in (1, 2)
    )
    open_tab(page, "Playground")
    # It is offered without a reload.
    until(lambda: "blur" in offered(page, "Workload"))
    choose(page, "Workload", "blur")
    expect(page.get_by_label("Machine", exact=True)).to_have_value("rack")
    expect(page.get_by_label("Inputs", exact=True)).to_have_value("size=400")
    return {"workload": "blur", "inputs": {"size": 400}}


def test_what_is_learned_shows_without_a_restart(page, server, blur):
    learn(Store(server.home))
    tab = open_tab(page, "Evaluation")
    expect(tab).to_contain_text("Speed of its picks")
    held_out = last_evaluation(Store(server.home))["held_out_jobs"]
    expect(tab).to_contain_text(f"On {held_out} held-out job")
    expect(tab.locator(".js-plotly-plot").first).to_contain_text("Reliability")
    tab = open_tab(page, "Model explorer")
    expect(tab.locator("table").first.locator("tbody tr")).to_have_count(8)
    expect(tab).to_contain_text("blur (size=200) on rack")
    expect(tab.locator(".at-card").first).to_contain_text("it is the best of the 6 measured for this job")


def test_a_question_is_answered_in_the_playground_and_by_the_api(page, server, blur, trained_home):
    shutil.copytree(trained_home / "questions", server.home / "questions", dirs_exist_ok=True)
    question = "would more threads speed this up?"
    answer = server.post("/v1/ask", **blur, question=question, config={"threads": 1})
    assert (answer["answer"], answer["kind"], answer["source"]) == ("yes", "change_helps", "measured")

    tab = open_tab(page, "Playground")
    threads, box = tab.locator("select[data-knob=threads]"), tab.get_by_label("Question")
    expect(threads).to_have_value("1")
    settle(page)
    box.press("Enter")
    expect(tab).to_contain_text("“Question” is empty.")
    box.fill(question)
    tab.get_by_role("button", name="Ask").click()
    expect(tab.locator(".at-lines")).to_have_text(answer["explanation"])

    threads.select_option("4")
    expect(tab.locator(".at-lines")).to_have_count(0)
    tab.get_by_role("button", name="Predict again").click()
    settle(page)
    box.fill(question := "how long does this take?")
    box.press("Enter")
    expected = server.post("/v1/ask", **blur, question=question, config={"threads": 4})
    expect(tab.locator(".at-lines")).to_have_text(expected["explanation"])
    expect(threads).to_have_value("4")


def test_the_dispatch_table_is_a_map_with_a_download(page, server, blur):
    tab = open_tab(page, "Dispatch")
    expect(tab.locator(".js-plotly-plot .scatterlayer .point")).to_have_count(8)
    expect(tab.get_by_role("row").filter(has_text="the fallback")).to_contain_text("threads=4 tile=1")
    with page.expect_download() as download:
        tab.get_by_role("link", name="Download .py").click()
    exec(download.value.path().read_text(), names := {})
    assert names["lookup"]({"size": 250}) == {"threads": 4, "tile": 1}
    assert download.value.suggested_filename.removesuffix(".py").isidentifier()


def test_a_link_and_a_reload_keep_the_job_and_the_tab(page, server, blur):
    open_tab(page, "Results")
    choose(page, "Inputs", "size=700")
    page.wait_for_url(f"{server.url}/ui/?tab=Results&workload=blur&inputs=size%3D700&machine=rack")
    page.goto(page.url.replace("/ui/", "/"))
    tab = page.get_by_role("tabpanel").filter(visible=True)
    expect(tab).to_contain_text("Best for blur (size=700) on rack")
    expect(page.get_by_label("Inputs", exact=True)).to_have_value("size=700")

    choose(page, "Machine", "laptop")
    expect(tab).to_contain_text("It ran on another machine")
    expect(tab.get_by_role("link", name="rack")).to_have_attribute(
        "href", re.compile("size%3D700&machine=rack")
    )


def test_a_session_with_two_objectives_ends_with_a_command_for_each_point(page, server):
    tab = open_tab(page, "Sessions")
    choose(page, "Workload", "valley")
    expect(tab.locator(".token")).to_contain_text("cost")
    expect(page.get_by_label("Inputs", exact=True)).to_have_value(re.compile("centre"))
    choose(page, "Inputs", "centre=9")
    settle(page)
    tab.get_by_label("Minimise").click()
    tab.get_by_role("option", name="size").click()
    tab.get_by_label("Minimise").blur()
    tab.get_by_label("Most configurations").fill("8")
    tab.get_by_label("Approve the whole session").check()
    tab.get_by_role("button", name="Start session").click()
    for name in ("Sessions", "Results"):
        card = open_tab(page, name).locator(".at-card").first
        expect(card).to_contain_text("A confirmed frontier of 4 points")
        expect(card).to_contain_text("stopped: every configuration is measured")
        expect(tab.locator(".js-plotly-plot").first).to_contain_text("frontier")
        commands = card.locator(".at-copyable code").all_text_contents()
        assert commands == [f"cd {server.home}/plugins && sh valley.sh {x} 1 9 plain" for x in (4, 3, 2, 1)]

    page.context.grant_permissions(["clipboard-read"])
    card.get_by_role("button", name="Copy").nth(1).press("Enter")
    assert page.evaluate("navigator.clipboard.readText()") == commands[1]


def test_an_inactive_knob_is_disabled_and_not_sent(page, server):
    knobs = """solver = ["cg", "sor"]\nomega = { low = 1.0, high = 2.0, when = "solver == 'sor'" }"""
    (server.home / "plugins" / "solve.toml").write_text(
        f'run = "echo {{solver}} {{omega}}"\n[knobs]\n{knobs}'
    )
    tab = open_tab(page, "Playground")
    choose(page, "Workload", "solve")
    solver, omega = (tab.locator(f"[data-knob={name}]") for name in ("solver", "omega"))
    expect(omega).to_be_disabled()
    solver.select_option("sor")
    omega.fill("7")
    omega.press("Enter")
    expect(tab.locator(".at-notice.at-bad")).to_contain_text("omega")
    solver.select_option("cg")
    expect(omega).to_be_disabled()
    expect(tab.locator(".at-notice.at-bad")).to_have_count(0)


def test_machines_are_imported_with_options_compared_and_deleted(page, tmp_path):
    tab = open_tab(page, "Results")
    for machine, times in (("new", (10, 20, 40)), ("old", (90, 45, 140))):
        rows = [
            f"{batch},{time},{joules}"
            for batch, time, joules in zip((8, 16, 32), times, (9, 5, 1), strict=True)
        ]
        (upload := tmp_path / "bench.csv").write_text("\n".join(["batch,time,joules", *rows]))
        import_files(tab, [upload], machine=machine, unit="ms")
        expect(tab).to_contain_text(f"Best for bench on {machine}")
    expect(tab.locator(".at-card").first).to_contain_text("45 ms")
    import_files(tab, [upload], minimize="time", maximize="joules")
    expect(tab).to_contain_text("give “Metric to minimise” or “Metric to maximise”, not both")
    tab.locator("form").evaluate("form => form.reset()")

    open_tab(page, "Compare")
    expect(tab.get_by_role("row").nth(1)).to_have_text("old45 msits best20 ms2.00x slower than its best")
    expect(tab.get_by_role("row").nth(2)).to_have_text("new90 ms2.00x slower than its best10 msits best")

    open_tab(page, "Serving")
    expect(tab).to_contain_text("bench on old")
    tab.get_by_label("Limit on it").fill("0.1")
    expect(tab.locator(".at-card")).to_contain_text("batch=16")
    choose(page, "Machine", "new")
    expect(tab.locator(".at-card")).to_contain_text("bench on new")
    expect(tab.locator(".at-card")).to_contain_text("seconds <= 0.1")
    tab.get_by_label("Limit on it").fill("soon")
    expect(tab).to_contain_text("must be a number")
    expect(tab.locator(".at-card, .js-plotly-plot").filter(visible=True)).to_have_count(0)

    page.once("dialog", lambda dialog: dialog.accept())
    open_tab(page, "Results").get_by_role("button", name="Delete imported runs").click()
    expect(tab).to_contain_text("Deleted 3 imported runs of bench on new")
    expect(tab).to_contain_text("It ran on another machine: old")


def test_a_manifest_is_imported_with_its_traces(page, tmp_path):
    traces = [tmp_path / f"{seconds}.csv" for seconds in (10, 50)]
    for path in traces:
        path.write_text(f"relative_time_s,power_total_W\n0,100\n{path.stem},100\n")
    rows = [f"m,1,{path.stem},traces/{path.name}" for path in traces]
    manifest = tmp_path / "power.csv"
    manifest.write_text("\n".join(["model_label,num_gpus,max_num_seqs,trace_file", *rows]))
    import_files(tab := open_tab(page, "Results"), [manifest])
    expect(tab).to_contain_text("Import it again, with them under “Files that they refer to”")
    import_files(tab, [manifest], traces)
    expect(tab).to_contain_text("Imported 2 new runs of power")
    expect(tab.locator(".at-card").first).to_contain_text("1,000 J")
    plot = open_tab(page, "Serving").locator(".at-wide .js-plotly-plot")
    expect(plot).to_contain_text("2 of 2 traces")
    assert plot.evaluate("plot => plot.layout.xaxis.range[1] === plot.layout.xaxis2.range[1]")


def test_a_revoked_token_signs_the_page_out_and_works_once_it_is_given_again(page, server):
    kept = server.tokens.read_text()
    try:
        with dismissing_password_prompts(page):
            server.tokens.write_text(f'alice = "{TOKENS["alice"]}"\n')
            expect(page.get_by_role("alert")).to_contain_text("You are signed out")
        expect(page.get_by_label("Signed in as")).to_be_hidden()
    finally:
        server.tokens.write_text(kept)
        until(lambda: server.client("bob").get("/v1/sessions").is_success)
    address = page.url
    sign_in(page, server, "bob")
    page.goto(address)
    expect(page.get_by_label("Signed in as")).to_have_value("bob")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(shown(page)).to_contain_text("2 of 2 traces")
