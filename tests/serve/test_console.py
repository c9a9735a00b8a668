"""The console of a real server, in a real browser. These come first, while its store is empty."""

import shutil

import pytest
from browser import browser_page
from live_server import TOKENS

from autotune.core.job import Job
from autotune.core.run import Run
from autotune.fleet.placement import Offer
from autotune.fleet.task_queue import Task, TaskQueue
from autotune.learning.learn import learn
from autotune.store.store import Store

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "<img src=x onerror=alert(1)>{{7*7}}${7*7}"


@pytest.fixture(scope="module")
def page(server):
    with browser_page(http_credentials={"username": "", "password": TOKENS["bob"]}) as opened:
        opened.goto(server.url)
        expect(opened.get_by_label("Signed in as")).to_have_value("bob")
        yield opened
    assert opened.errors == []
    assert all(url.startswith((server.url, "data:", "blob:")) for url in opened.urls)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel").filter(visible=True)


def choose(page, label, value):
    box = page.get_by_label(label, exact=True)
    box.fill(value)
    box.press("Enter")


def test_with_an_empty_store_no_tab_is_blank_and_one_click_starts_a_demo(page, server):
    texts = {
        "Sessions": "No sessions yet",
        "Approvals": "No move is waiting",
        "Results": "Nothing is recorded for gemm",
        "Serving": "no trade-off to show",
        "Fleet": "No tasks yet",
        "Evaluation": "No held-out scores yet",
        "Model explorer": "No other job is recorded",
        "Audit": "The audit log is empty",
        "Machine": "named tokens",
        "Playground": "System 1's pick",
    }
    for name, text in texts.items():
        tab = open_tab(page, name)
        expect(tab.get_by_text(text)).to_be_visible()
        assert tab.locator(".at-notice.at-bad").count() == 0

    tab.get_by_role("button", name="Run the demo sweep").click()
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
    tab.locator("select[data-knob=x]").select_option("4")
    expect(tab.locator("table").last).to_contain_text("x=3")

    tab = open_tab(page, "Sessions")
    tab.get_by_label("Most configurations").fill("3")
    tab.get_by_role("button", name="Start session").click()
    expect(tab).to_contain_text("Waiting on the Approvals tab")
    expect(tab.locator(".js-plotly-plot")).to_contain_text("best so far")

    tab = open_tab(page, "Approvals (1)")
    pending = server.get("/v1/approvals")[0]
    tab.get_by_label("Note for the audit log").fill(HOSTILE)
    tab.get_by_role("button", name="Approve", exact=True).click()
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
    tab.locator("input[type=file]").set_input_files(upload)
    tab.get_by_role("button", name="Import").click()
    expect(tab).to_contain_text("Imported 6 new runs of chat")
    expect(tab.get_by_role("cell", name=f"{HOSTILE}2").first).to_be_visible()
    expect(tab.locator(".js-plotly-plot").first).to_contain_text("<img src=x")
    with page.expect_download() as download:
        tab.get_by_role("link", name="Download CSV").click()
    assert download.value.path().read_text().count(HOSTILE) == 6

    tab = open_tab(page, "Serving")
    expect(tab).to_contain_text("For the least joules")
    tab.get_by_label("Limit on it").fill("20")
    expect(tab.locator(".js-plotly-plot").first).to_contain_text("limit: 20 s")
    expect(tab.locator(".at-card").first).to_contain_text("batch=16")


def test_the_fleet_says_why_a_machine_lost(page, server):
    offers = [Offer("node-1", "small", 0.0), Offer("node-2", HOSTILE, 0.0, reason="it has no GPU")]
    placement = [offer.to_json() for offer in offers]
    task = Task("valley", "valley", {}, state="done", machine="small", placement=placement)
    TaskQueue(Store(server.home)).save(task)
    row = open_tab(page, "Fleet").get_by_role("row").filter(has_text=HOSTILE)
    expect(row).to_contain_text("it has no GPU")
    assert [listed["id"] for listed in server.get("/v1/fleet")["tasks"]] == [task.id]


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
    choose(page, "Workload", "blur")
    expect(page.get_by_label("Machine", exact=True)).to_have_value("rack")
    expect(page.get_by_label("Inputs", exact=True)).to_have_value("size=400")
    return {"workload": "blur", "inputs": {"size": 400}}


def test_what_is_learned_shows_without_a_restart(page, server, blur):
    learn(Store(server.home))
    tab = open_tab(page, "Evaluation")
    expect(tab).to_contain_text("Speed of its picks")
    expect(tab.locator(".js-plotly-plot").first).to_contain_text("Reliability")
    tab = open_tab(page, "Model explorer")
    expect(tab.locator("table").first.locator("tbody tr")).to_have_count(8)
    expect(tab).to_contain_text("blur (size=200) on rack")


def test_a_question_is_answered_in_the_playground_and_by_the_api(page, server, blur, trained_home):
    shutil.copytree(trained_home / "questions", server.home / "questions", dirs_exist_ok=True)
    question = "would more threads speed this up?"
    answer = server.post("/v1/ask", **blur, question=question, config={"threads": 1})
    assert (answer["answer"], answer["kind"], answer["source"]) == ("yes", "change_helps", "measured")

    tab = open_tab(page, "Playground")
    expect(tab.locator("select[data-knob=threads]")).to_have_value("1")
    tab.get_by_label("Question").fill(question)
    expect(page.locator("body.at-busy")).to_have_count(0)
    tab.get_by_role("button", name="Ask").click()
    expect(tab.locator(".at-lines")).to_have_text(answer["explanation"])
