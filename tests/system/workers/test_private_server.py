import json
import logging
import resource
import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from council_bot.errors import CouncilError
from integrations.storage.connection import connect
from tests.support.processes import alive, forked
from tests.support.valkey import crash_server, eventually, server_pid
from workers.private_server import private_server, running_private_server

pytestmark = pytest.mark.usefixtures("server_on_path")


@pytest.fixture(params=["a b%20?#é", "long " * 30], ids=["odd", "long"])
def state(request, tmp_path_factory):
    return tmp_path_factory.mktemp("s") / request.param


def test_data_outlives_a_crash_and_a_stop(state):
    assert running_private_server(state) is None
    with private_server(state) as url:
        assert running_private_server(state) == url
        assert (state / "server").stat().st_mode & 0o777 == 0o700
        assert connect(url).config_get("port") == {"port": "0"}
        connect(url).set("key", "value")
        crash_server(url)
        restarted = server_pid(url)
    eventually(lambda: not alive(restarted))
    assert running_private_server(state) is None
    with private_server(state) as url:
        assert connect(url).get("key") == b"value"


def test_a_server_left_by_a_killed_owner_is_adopted_and_kept_running(state):
    def own():
        with private_server(state):
            signal.pause()

    with forked(own):
        orphan = server_pid(eventually(lambda: running_private_server(state)))
    with private_server(state) as url:
        assert server_pid(url) == orphan
        crash_server(url)
        assert server_pid(url) != orphan


def test_a_second_owner_is_refused_and_does_no_harm(tmp_path):
    with private_server(tmp_path) as url, ExitStack() as second:
        with pytest.raises(CouncilError, match="Another `council-bot up`"):
            second.enter_context(private_server(tmp_path))
        assert connect(url).ping()


def test_damaged_data_points_to_the_log(tmp_path):
    with private_server(tmp_path) as url:
        connect(url).set("key", "value")
    for log in tmp_path.rglob("*.aof"):
        log.write_text("rubbish\n")
    with pytest.raises(CouncilError, match=r"server\.log"), private_server(tmp_path):
        pass


def test_without_the_program_it_says_how_to_install_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CouncilError, match="brew install valkey"), private_server(tmp_path):
        pass


def test_a_server_that_found_no_room_comes_back_with_its_data(tmp_path):
    with private_server(tmp_path) as url:
        connect(url).set("key", "value")
        first = server_pid(url)
        resource.prlimit(first, resource.RLIMIT_FSIZE, (1, 1))
        connect(url).set("later", "value")  # the server exits, and the client asks its successor
        assert server_pid(url) != first
        assert connect(url).mget("key", "later") == [b"value", b"value"]


def test_the_log_says_that_the_server_found_no_room(tmp_path, monkeypatch):
    log = tmp_path / "service.log"
    with closing(logging.FileHandler(log)) as handler:
        monkeypatch.setattr(logging.getLogger("workers.private_server"), "handlers", [handler])
        with private_server(tmp_path) as url:
            resource.prlimit(server_pid(url), resource.RLIMIT_FSIZE, (1, 1))
            connect(url).set("key", "value")
            eventually(lambda: "is full. Free some space" in log.read_text())


def test_a_restart_is_logged_as_json_like_every_other_line(world, tmp_path):
    log = tmp_path / "service.log"
    world.configure(service={"workers": 1})
    command = [sys.executable, "-m", "workers.cli", "up", "--port=0", "--no-model"]
    with log.open("w") as file, subprocess.Popen(command, stderr=file) as service:
        try:
            eventually(lambda: "Starting" in log.read_text(), 60)
            crash_server(running_private_server(world.wiring.state_dir))
            eventually(lambda: "is restarted" in log.read_text())
        finally:
            service.terminate()
    [line] = [line for line in log.read_text().splitlines() if "is restarted" in line]
    assert json.loads(line)["level"] == "warning"
