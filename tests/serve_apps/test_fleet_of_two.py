"""A real server on a real cluster of two machines."""

from browser import browser_page
from clusters import Cluster
from commandline import autotune_json
from console import expect, shown
from live_server import TOKENS, LiveServer


def test_the_fleet_shows_both_machines_and_where_a_task_went(tmp_path, monkeypatch):
    server = LiveServer(tmp_path)
    monkeypatch.setenv("AUTOTUNE_HOME", str(server.home))
    with Cluster("--machine", "big", "--cpus", 1) as cluster:
        cluster.join("--machine", "small", "--cpus", 1)
        server.start("--address", cluster.address)
        try:
            session_id = server.start_session(2, machine="small", budget=1)
            assert server.session_when(session_id, "done")["machine"] == "small"
            task = autotune_json("submit", "valley", "-i", "centre=2", "--address", cluster.address)
            with browser_page(http_credentials={"username": "", "password": TOKENS["bob"]}) as page:
                page.goto(f"{server.url}/ui/?tab=Fleet")
                expect(shown(page)).to_contain_text(f"Why task {task['id']} went to {task['machine']}")
                machines, _, offers = shown(page).locator("tbody").all()
                assert sorted(machines.locator("td:first-child").all_text_contents()) == ["big", "small"]
                expect(offers.locator("tr").first).to_contain_text("chosen")
                expect(offers.locator("tr").last).to_contain_text("it would finish")
        finally:
            server.stop()
