"""A real server for a test, and ways to upset it."""

import os
import signal
import time
from pathlib import Path

import pytest

from tests.support.needs import program


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def server_pid(url):
    from integrations.storage.connection import connect

    with connect(url) as client:
        return client.info("server")["process_id"]


def crash_server(url):
    """Kill the server behind `redis_url`. It comes back by itself, with all its data."""
    os.kill(server_pid(url), signal.SIGKILL)


@pytest.fixture
def server_on_path(monkeypatch):
    folder = Path(program("valkey-server", "redis-server", package="valkey-server")).parent
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{folder}")


@pytest.fixture
def redis_url(server_on_path, tmp_path_factory):
    """An empty server of this test's own."""
    from workers.private_server import private_server

    with private_server(tmp_path_factory.mktemp("valkey")) as url:
        yield url
