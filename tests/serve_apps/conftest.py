import pytest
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
