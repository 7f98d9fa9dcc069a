"""A team's Jira, GitHub and model, with the real poller and jobs stepped by hand.

world.pull("PAY-1", {"app.py": "..."})
world.move("PAY-1")       # polls, and works until nothing is due
world.said("PAY-1")       # the bot's comments, as a reader sees them
"""

import os
import re
from datetime import UTC, datetime, timedelta

import pytest
from fakeredis import FakeRedis, FakeServer

from council_bot.reports import wiki, words
from council_bot.reports.text import marker_of
from integrations.storage.entries import queue_name
from integrations.storage.ledger import RedisLedger
from tests.support.github import GitHubStandIn
from tests.support.jira import JiraStandIn
from workers.poller import open_poller
from workers.pool import perform
from workers.wiring import Wiring

SHOP = "acme/shop"


def merged(base, changes):
    return base | {
        key: merged(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in changes.items()
    }


def tells(shown, text):
    """Whether a text that the bot stored or made is shown, in whatever markup and wrapping."""
    shown, text = (re.sub(r"[\W_]", "", each) for each in (shown, text))
    return bool(text) and text in shown


def lines_with(text, *facts):
    """The lines that name all of these, such as a path and a setting."""
    return [line for line in text.splitlines() if all(fact in line for fact in facts)]


class Team:
    """What a test sets and sees, whether the service is stepped by hand or really runs."""

    @property
    def wiring(self):
        return Wiring(os.environ)

    def configure(self, **sections):
        """Laid over the config so far."""
        self._config = merged(self._config, sections)
        self._configure(**self._config)

    def without_jira(self, *repositories):
        del self._config["projects"]
        for name in ("JIRA_URL", "JIRA_EMAIL", "JIRA_API_TOKEN"):
            del os.environ[name]  # the fixture that set it restores the environment
        self.configure(repositories=list(repositories))

    def said(self, key):
        return [wiki.plain(c.body) for c in self.jira.comments(key) if marker_of(c.body)]

    def runs(self, kind="review"):
        """Newest first."""
        archive = self.wiring.archive
        return [archive.load(row.id) for row in archive.summaries() if row.kind == kind]

    def verdict_in(self, said):
        """The latest verdict. That comment must begin with its decision, and give its reason."""
        verdict = words.verdict_of(self.runs()[0])
        assert said.startswith(words.DECISIONS[verdict.decision]), said
        assert tells(said, words.reason(verdict)), said
        return verdict


class World(Team):
    def __init__(self, jira, github, model, configure, monkeypatch):
        self.jira, self.github, self.model = jira, github, model
        self.with_model = True
        self.warnings = []
        self._configure = configure
        self._ahead = timedelta()
        self._server = FakeServer()
        self._paused = []
        self._config = {
            "projects": {"PAY": {"repositories": [SHOP], "groups": ["leads"]}},
            "forges": [github.settings().model_dump(exclude_none=True)],
            "sandbox": "none",
        }
        jira.clock = self.now
        jira.add_project("PAY")
        jira.add_user("lead", groups=["leads"])
        github.token = "token-of-the-test-forge"
        github.add_repository(SHOP, {"README.md": "# shop\n"})
        variables = {
            "JIRA_URL": jira.url,
            "JIRA_EMAIL": jira.email,
            "JIRA_API_TOKEN": jira.token,
            "GITHUB_TOKEN": github.token,
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("workers.wiring.now", self.now)
        monkeypatch.setattr("integrations.fakes.forge.now", self.now)
        monkeypatch.setattr(Wiring, "ledger", lambda wiring, url: self.ledger)
        self.configure()

    def now(self):
        return datetime.now(UTC) + self._ahead

    @property
    def ledger(self):
        return RedisLedger(FakeRedis(server=self._server), 60, 30)

    def pull(self, key, files, description="", repository=SHOP, link=True, **more):
        """A ticket in progress, assigned to "author", with a pull request."""
        if key not in {issue.key for issue in self.jira.issues.values()}:
            self.jira.add_ticket(key, "Refund an order", description, assignee="author")
        self.github.push(repository, f"{key}-work", files)
        pull = self.github.open_pull(repository, f"{key}-work", f"{key} Refunds", **more)
        pull.updated_at = self.now()
        if link:
            self.jira.link_pull(key, pull.url)
        return pull

    def poll(self):
        open_poller(self.wiring, self.ledger, self.now, self.warnings.append).poll()

    def step(self, lane=None):
        """Run the oldest queued request as a worker would. False if there is none."""
        ledger, wiring = self.ledger, self.wiring
        ledger.sweep(self.now())
        while self._paused:  # as if the pause that the ledger adds between tries had passed
            ledger.wake(self._paused.pop())
        queued = [entry.request for entry in ledger.open_requests() if entry.state == "queued"]
        request = next((r for r in queued if lane in (None, r.lane)), None)
        if request is None:
            return False
        claim = ledger.claim(request.id, request.format, queue_name(request.lane, request.project))
        if claim is None:  # another thread was first
            return True
        services = wiring.services(lambda message, run_id=None: None, with_model=self.with_model)
        try:
            later = perform(wiring, services, "", claim.request, claim.lease)
        except Killed:
            claim.lease.release()  # as if it had lapsed
            self._paused.append(request.id)
        else:
            ledger.settle(claim, later)
            self._paused += [request.id] if later and not later.until else []
        return True

    def wait(self, seconds):
        self._ahead += timedelta(seconds=seconds)

    def settle(self, after=0):
        """Let that many seconds pass, poll, and work until nothing is due."""
        self.wait(after)
        self.poll()
        for _ in range(100):
            if not self.step():
                return
        pytest.fail("the queue never empties")

    def move(self, key, status="In Review"):
        self.jira.move(key, status)
        self.settle()

    def command(self, key, text, author="author"):
        self.jira.comment(key, author, text)
        self.settle()

    def push(self, pull, files, **more):
        """A person pushes, and the branch then rests."""
        head = self.github.push(pull.repository, pull.branch, files, **more)
        self.settle()
        self.settle(after=121)
        return head

    def status(self, pull):
        status = self.github.statuses(pull.repository, pull.head).get("council")
        return status and status.state


class Killed(BaseException):
    """Raised inside a job, it ends the job with no outcome, as the death of its worker would."""


@pytest.fixture
def world(tmp_path, monkeypatch, model, configure, loaded_rules, caplog):
    with JiraStandIn() as jira, GitHubStandIn(tmp_path / "github") as github:
        jira.token = "token-of-the-test-jira"
        world = World(jira, github, model, configure, monkeypatch)
        world.poll()
        yield world
    bugs = [record.exc_text for record in caplog.get_records("call") if record.exc_info]
    assert not bugs, bugs[0]
