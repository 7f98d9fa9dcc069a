"""Stuck work shows in /healthz, in /metrics, in the alerts, and on the pages in Chromium."""

import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest
import uvicorn
from playwright.sync_api import sync_playwright
from redis.backoff import ExponentialBackoff

from council_bot.domain.request import Health
from council_bot.insights.health import HEADLINES
from council_bot.ports import Reservation
from council_bot.reports.standing import CHANGED
from integrations.storage.connection import connect
from integrations.storage.entries import queue_name, report_idle
from integrations.storage.ledger import RedisLedger
from tests.integration.web.test_browser import OFFLINE
from tests.support.alerts import alert_names, assert_firing, samples
from tests.support.model import approve, error
from tests.support.needs import ROOT, program
from tests.support.reviews import FILES
from tests.support.stuck import kill_mid_review, no_pauses
from tests.support.valkey import eventually
from tests.support.world import World
from workers.private_server import private_server
from workers.web.access import pages_token, sign_in_link
from workers.web.app import create_app
from workers.wiring import Wiring, now

__all__ = ["no_pauses"]


@pytest.fixture(scope="module")
def browse():
    """Calls a function with a page. Playwright needs a thread apart from the jobs' event loop."""
    path = program("chromium", "chromium-browser", "google-chrome", package="chromium")

    def start():
        playwright = sync_playwright().start()
        return playwright, playwright.chromium.launch(executable_path=path, args=OFFLINE).new_page()

    with ThreadPoolExecutor(1) as thread:
        playwright, page = thread.submit(start).result()
        yield lambda action: thread.submit(action, page).result()
        thread.submit(playwright.stop).result()


class Operator:
    """Looks at the pages of a `web` that has REDIS_URL, and no config."""

    def __init__(self, browse, client):
        self.browse, self.client = browse, client

    def health(self):
        answer = self.client.get("/healthz")
        return answer.status_code, answer.text.strip()

    def metrics(self):
        return self.client.get("/metrics").raise_for_status().text

    def gauge(self, name, *labels):
        found = {(s.name, *s.labels.values()): s.value for s in samples(self.metrics())}
        return found[f"council_{name}", *labels]

    def read(self, path, selector=".problem"):
        self.browse(lambda page: page.goto(str(self.client.base_url.join(path))))
        return " ".join(self.browse(lambda page: page.locator(selector).all_inner_texts()))


def moments(text):
    return re.findall(r"\d+ \w+ \d{4}, \d\d:\d\d", text)


@pytest.fixture
def operator(browse, redis_url):
    wiring = Wiring({"REDIS_URL": redis_url, "COUNCIL_STATE_DIR": os.environ["COUNCIL_STATE_DIR"]})
    server = uvicorn.Server(uvicorn.Config(create_app(wiring, redis_url), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with httpx2.Client(base_url=address, trust_env=False, timeout=30) as client:
            browse(lambda page: page.goto(sign_in_link(address, pages_token(wiring))))
            yield Operator(browse, client)
        server.should_exit = True
        thread.join()


@pytest.fixture
def service(request, redis_url, monkeypatch):
    """A world on a real server. Its jobs are stepped by hand, and one idle worker reports."""
    monkeypatch.setenv("REDIS_URL", redis_url)
    monkeypatch.setattr(World, "ledger", RedisLedger(connect(redis_url), 60, 30))
    monkeypatch.setattr("integrations.storage.entries.SILENT_SECONDS", 3600)
    world = request.getfixturevalue("world")
    world.configure(service={"poll_seconds": 3600})
    world.pull_request = world.pull("PAY-1", FILES)
    world.poll()
    report_idle(world.ledger.client, queue_name("reviews", "PAY"), "stepped")
    return world


def test_a_refused_model_login_is_unhealthy_until_a_call_succeeds(service, operator):
    service.model.script = lambda asked: error(401, message="The key has expired.")
    for key in ("PAY-2", "PAY-3"):
        service.pull(key, FILES)
        service.jira.move(key, "In Review")
    service.move("PAY-1")
    assert operator.health() == (503, HEADLINES["model_login"])
    for path in ("/", "/tickets/PAY-2", "/trends"):
        assert "HTTP 401: The key has expired" in operator.read(path)
    assert operator.gauge("healthy") == 0
    assert_firing(operator.metrics(), "CouncilModelLoginRefused")

    service.model.script = lambda asked: error(402)
    service.command("PAY-1", "/jira:council")
    assert "spend limit" in operator.read("/")
    assert_firing(operator.metrics(), "CouncilModelRefusesCalls")

    service.model.script = approve
    service.command("PAY-1", "/jira:council")
    assert (operator.health(), operator.read("/")) == ((200, "ok"), "")
    assert_firing(operator.metrics())


def test_stopped_workers_are_a_warning(service, operator, monkeypatch):
    service.configure(service={"workers": 2, "fix_workers": 1})
    command = [sys.executable, "-m", "workers.cli", "work", "--no-model"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as work:
        try:
            expected = {"commands": 1, "reviews": 2 + 1, "fixes": 1}
            eventually(lambda: expected == {n: operator.gauge("workers", n) for n in expected}, 60)
            assert operator.health() == (200, "ok")
        finally:
            work.terminate()
    monkeypatch.setattr("integrations.storage.entries.SILENT_SECONDS", 0)
    service.jira.move("PAY-1", "In Review")
    service.poll()
    assert operator.health() == (200, f"Warning: {HEADLINES['workers']}")
    banner = operator.read("/")
    assert "1 request" in banner and "PAY-1" in banner
    assert operator.gauge("workers", "reviews") == 0
    assert_firing(operator.metrics(), "CouncilNoWorkers")

    monkeypatch.setattr("workers.web.monitoring.now", lambda: now() + timedelta(hours=2))
    assert operator.gauge("oldest_request_age_seconds", "queued") == pytest.approx(7200, abs=120)
    assert_firing(operator.metrics(), "CouncilNoWorkers", "CouncilQueueSlow")

    [entry] = service.ledger.open_requests()
    claim = service.ledger.claim(entry.request.id, 2, queue_name("reviews", "PAY"))
    assert operator.gauge("workers", "reviews") == 1  # a busy one counts through its claim
    assert_firing(operator.metrics(), "CouncilRequestStuck")
    claim.lease.release()
    assert operator.gauge("workers", "reviews") == 0


def test_the_daily_cap_shows_while_the_spending_is_still_below_it(service, operator):
    service.configure(limits={"usd_per_day": 7})
    service.wiring.spending.reserve(Reservation("others", now().date(), 6.99), 7, 7)
    service.move("PAY-1")
    assert operator.health() == (200, f"Warning: {HEADLINES['daily_cap']}")
    assert (operator.gauge("spent_today_usd"), operator.gauge("daily_cap_usd")) == (6.99, 7)
    assert operator.gauge("problem", "daily_cap") == 1
    banner, tomorrow = operator.read("/"), now() + timedelta(days=1)
    assert re.findall(r"\$[\d.]+\d", banner) == ["$6.99", "$7.00"]
    new_day, _asked_at, _next_try = moments(banner)
    assert new_day == f"{tomorrow.day} {tomorrow:%b %Y}, 00:00" and f"{new_day} UTC" in banner
    assert_firing(operator.metrics(), "CouncilDailyCapReached")


def test_a_killed_review_says_interrupted_and_links_its_successor(service, operator):
    service.jira.move("PAY-1", "In Review")
    kill_mid_review(service)
    service.push(service.pull_request, {"notes.md": "More.\n"})
    new, killed = service.runs()
    assert "Interrupted" in operator.read(f"/runs/{killed.id}", ".verdict h2")
    operator.browse(lambda page: page.locator(".notice").get_by_role("link", name=new.id).click())
    assert "Approved" in operator.browse(lambda page: page.inner_text(".verdict h2"))


def test_a_run_whose_worker_is_gone_waits(service, operator):
    service.jira.move("PAY-1", "In Review")
    kill_mid_review(service)
    [run] = service.runs()
    assert "Waiting" in operator.read(f"/runs/{run.id}", ".verdict h2")
    assert operator.gauge("requests", "reviews", "running") == 0
    assert run.id in operator.read("/?state=waiting", "main")
    assert run.id not in operator.read("/?state=running", "main")

    service.ledger.sweep(now())
    assert service.ledger.claim(run.request_id, 2, queue_name("reviews", "PAY"))
    assert "Running" in operator.read(f"/runs/{run.id}", ".verdict h2")
    assert operator.gauge("requests", "reviews", "running") == 1


def test_a_ticket_is_not_approved_while_a_push_waits_for_its_review(service, operator):
    service.jira.move("PAY-1", "In Review")
    service.poll()
    shown = operator.read("/tickets/PAY-1", ".empty")
    assert "PAY-1" in shown and "queue" in shown
    service.settle()
    pull = service.pull_request
    paths = ["/tickets/PAY-1", f"/pulls/{pull.url.partition('://')[2].replace('/pull/', '/')}"]
    service.github.push(pull.repository, pull.branch, {"notes.md": "More.\n"})
    service.settle()
    for path in paths:
        shown = operator.read(path, ".verdict")
        assert CHANGED.why in shown and "Approved" not in shown and "merge" not in shown
    service.settle(after=121)
    assert all("Approved" in operator.read(path, ".verdict h2") for path in paths)


def test_an_overloaded_model_shows_the_cause_and_the_next_try(service, operator, no_pauses):
    service.model.script = lambda asked: error(529, message="Overloaded")
    service.move("PAY-1")
    [run] = service.runs()
    banner, verdict = operator.read("/"), operator.read(f"/runs/{run.id}", ".verdict")
    assert "HTTP 529: Overloaded" in banner and "HTTP 529: Overloaded" in verdict
    _asked_at, next_try = moments(banner)
    assert moments(verdict) == [next_try]
    assert operator.health() == (200, f"Warning: {HEADLINES['outage']}")
    assert_firing(operator.metrics(), "CouncilWorkDelayed")

    service.model.script = approve
    service.settle(after=60)
    assert operator.health() == (200, "ok")


def test_metrics_say_at_once_that_redis_is_down(server_on_path, tmp_path, visit, monkeypatch):
    pauses = []
    with private_server(tmp_path) as url:
        monkeypatch.setattr("workers.web.site.RunIndex.keep_warm", lambda index, stopped: None)
        client = visit(REDIS_URL=url)
        assert "council_healthy 1" in client.get("/metrics").text
    monkeypatch.setattr(ExponentialBackoff, "compute", lambda *_: pauses.append(1) or 0)
    answer = client.get("/metrics")
    assert answer.status_code == 200 and "council_healthy 0" in answer.text
    assert client.get("/healthz").status_code == 503 and not pauses
    assert "Cannot reach Redis" in client.get("/").text
    assert_firing(answer.text, "CouncilStoreUnreachable")


@pytest.mark.parametrize(
    ("minutes", "refused", "alerts"),
    [(10, False, []), (20, False, ["CouncilPollingStalled"]), (0, True, ["CouncilLoginRefused"])],
)
def test_the_poller_is_judged_by_its_own_interval(ledger, visit, minutes, refused, alerts):
    polled = now() - timedelta(minutes=minutes)
    ledger.report_health(Health(polled_at=polled, login_refused=refused, poll_seconds=300))
    report_idle(ledger.client, queue_name("reviews", "PAY"), "idle")
    assert_firing(visit().get("/metrics").text, *alerts)


def test_no_metrics_at_all_is_an_alert():
    assert_firing("", "CouncilMetricsMissing")


def test_each_alert_is_tested_here_and_named_in_the_manual():
    for path in (Path(__file__), ROOT / "docs" / "operations.md"):
        assert set(re.findall(r"Council[A-Z]\w+", path.read_text())) == alert_names()
