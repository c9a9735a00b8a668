from urllib.parse import urlsplit

import pytest
from browser import browser_page
from live_server import LiveServer


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One for all these tests, since it takes a while to start. test_stopping.py, the last, stops it."""
    live = LiveServer(tmp_path_factory.mktemp("server"))
    try:
        live.start()
        yield live
    finally:
        if live.process and live.process.poll() is None:
            live.stop()


@pytest.fixture(scope="module")
def page(server):
    """It ends with its module, since Playwright keeps an event loop running in this thread."""
    from console import sign_in

    with browser_page() as opened:
        sign_in(opened, server, "bob")
        opened.goto(server.url)
        opened.get_by_label("Signed in as").wait_for()
        opened.locator(".at-groups").wait_for()
        yield opened
    # The browser logs each refusal, and some tests provoke one.
    assert [error for error in opened.errors if "Failed to load resource" not in error] == []
    requested = [urlsplit(url) for url in opened.urls if not url.startswith(("data:", "blob:"))]
    assert {(url.hostname, url.port) for url in requested} == {("127.0.0.1", server.port)}
