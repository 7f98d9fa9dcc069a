import base64
import multiprocessing
import os
import secrets
import signal
import subprocess
import threading

import pytest

from council_bot.domain.pull_request import Remote, RemoteRef
from council_bot.errors import LoginFailed, NotFound, Refused, Unavailable
from integrations.fakes.server import Answer
from integrations.git import cache as cache_module
from integrations.git import network
from integrations.git.clones import Clones
from tests.support.server import StandIn

FORK = multiprocessing.get_context("fork")


class GitServer(StandIn):
    def __init__(self, repo):
        super().__init__()
        self.repo = repo
        self.token = secrets.token_hex(12)
        self.encoded = base64.b64encode(f"bot:{self.token}".encode()).decode()
        self.remote = Remote(f"{self.url}/.git", f"Basic {self.encoded}")
        for method in ("GET", "POST"):
            self.route(method, ".*", self.serve, locked=False)

    def admit(self, call):
        if call.headers["Authorization"] != self.remote.authorization:
            return Answer(401, headers={"WWW-Authenticate": "Basic"})
        return None

    def serve(self, call):
        environ = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.repo.path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": call.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": call.method,
            "PATH_INFO": call.path,
            "QUERY_STRING": f"service={call.query.get('service')}",
            "CONTENT_TYPE": call.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": call.headers.get("Content-Encoding", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=call.body, env=environ)
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return Answer(headers=headers, chunks=[body])


@pytest.fixture
def server(repo):
    with GitServer(repo) as server:
        yield server


def test_the_token_is_neither_on_disk_nor_on_a_command_line(clones, repo, server, cache, started):
    assert clones.tip(server.remote, "feature") == repo.head
    clones.push(server.remote, repo.head, "copy", None)
    assert repo.git("rev-parse", "copy") == repo.head
    seen = b"".join(file.read_bytes() for file in cache.rglob("*") if file.is_file())
    assert server.encoded.encode() not in seen + repr([each.args for each in started]).encode()


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (301, Refused),
        (401, LoginFailed),
        (403, Refused),
        (404, NotFound),
        (429, Unavailable),
        (503, Unavailable),
        (None, Unavailable),
    ],
)
def test_each_fault_has_its_name_and_shows_no_token(clones, repo, server, status, error):
    clones.tip(server.remote, "feature")
    headers = {"Content-Type": "text/plain", "Location": f"{server.url}/moved"}
    echo = [f"{server.token} {server.encoded}".encode()]
    server.intercept = lambda call, handle: status and Answer(status, None, headers, echo)
    for attempt in (
        lambda: clones.tip(server.remote, "main"),
        lambda: clones.push(server.remote, repo.head, "copy", None),
    ):
        with pytest.raises(error) as caught:
            attempt()
        assert caught.type is error
        assert server.token not in str(caught.value)
        assert server.encoded not in str(caught.value)


def test_the_users_proxy_is_used(cache, server):
    with StandIn() as proxy:
        clones = Clones(cache, {"PATH": os.environ["PATH"], "HTTP_PROXY": proxy.url})
        with pytest.raises(NotFound):
            clones.tip(server.remote, "main")
    assert proxy.log and not server.log


@pytest.fixture
def stall(server):
    """The next download stops midway, until the test ends."""
    reached, release = threading.Event(), threading.Event()

    def halves(body):
        yield body[: len(body) // 2]
        reached.set()
        release.wait(60)

    def intercept(call, handle):
        answer = handle()
        if b"command=fetch" in call.body and not reached.is_set():
            return Answer(headers=answer.headers, chunks=halves(answer.chunks[0]))
        return answer

    server.intercept = intercept
    yield reached
    release.set()


def test_a_fetch_that_hangs_is_ended(clones, server, stall, monkeypatch):
    monkeypatch.setattr(network, "SECONDS", 0.3)
    with pytest.raises(Unavailable, match="took over"):
        clones.tip(server.remote, "main")


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_killed_or_frozen_midway_blocks_nobody(
    clones, repo, server, stall, monkeypatch, fate
):
    monkeypatch.setattr(cache_module, "FIRST_FETCH_PATIENCE", 0.1)
    worker = FORK.Process(target=clones.tip, args=(server.remote, "feature"))
    worker.start()
    try:
        assert stall.wait(30)
        os.kill(worker.pid, fate)
        assert clones.files(server.remote, repo.head).read("app.py") == b"one\n2\nthree\n"
    finally:
        worker.kill()
        worker.join()


def review(cache, remote, number, head):
    clones = Clones(cache, {"PATH": os.environ["PATH"]})
    refs = (RemoteRef(remote, f"refs/heads/{name}") for name in ("main", f"pr{number}"))
    return list(clones.checkout(*refs, head).change.by_path)


def test_16_processes_fetch_into_one_new_clone_at_once(cache, repo):
    jobs = []
    for number in range(16):
        repo.branch(f"pr{number}", "main")
        jobs.append((cache, repo.remote, number, repo.commit({f"{number}.py": "x\n"})))
    with FORK.Pool(16) as pool:
        assert pool.starmap(review, jobs * 2, 1) == [[f"{n}.py"] for n in range(16)] * 2
