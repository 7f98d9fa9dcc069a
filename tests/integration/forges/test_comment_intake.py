"""Comments become requests, and people have rights, on every forge. Gitea is real."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from fakeredis import FakeRedis

from council_bot.config.operator import Config
from council_bot.domain.pull_request import InlineComment
from council_bot.errors import Refused
from council_bot.service.poll import Poller
from council_bot.work.forges import Forges
from integrations.fakes.server import Answer
from integrations.storage.ledger import RedisLedger
from tests.support.faults import answering
from tests.support.stored import redis_archive


class Intake:
    def __init__(self, scene, monkeypatch):
        self.scene, self.warnings, self._ahead = scene, [], timedelta()
        self.ledger = RedisLedger(FakeRedis(), 60, 30)
        self.archive = redis_archive(FakeRedis())
        self.config = Config(repositories=[{"match": scene.name, "review": "all"}])
        monkeypatch.setattr("integrations.fakes.forge.now", self.now)

    def now(self):
        return datetime.now(UTC) + self._ahead

    def wait(self, seconds):
        if self.scene.kind == "gitea":
            time.sleep(seconds)
        else:
            self._ahead += timedelta(seconds=seconds)

    def poll(self):
        """With a new poller, as after a restart. Returns all that comments have asked for."""
        forges = Forges([self.scene.connect()])
        mask = lambda text: text.replace("hunter2", "***")  # noqa: E731
        Poller(
            self.config,
            None,
            forges,
            self.ledger,
            self.now,
            self.warnings.append,
            mask,
            self.archive,
        ).poll()
        requests = [entry.request for entry in self.ledger.open_requests()]
        return [request for request in requests if request.trigger.kind == "pull_comment"]


@pytest.fixture
def intake(scene, monkeypatch):
    return Intake(scene, monkeypatch)


def test_each_new_command_is_queued_once_and_can_be_answered_where_it_was_given(scene, intake):
    server, theirs, forge = scene.server, scene.theirs, scene.forge
    finding = InlineComment("app.py", 10, scene.stamped("A finding.\n\n/jira:cancel"))
    forge.submit_review(scene.pull, "comment", scene.stamped("/jira:cancel"), [finding])
    server.comment(theirs, "lead", "/jira:ship")
    intake.wait(2.1)
    assert intake.poll() == []

    edited, late = (server.comment(theirs, "lead", "Hm") for _ in range(2))
    server.comment(theirs, "lead", "> /jira:ship\n\n```\n/jira:ship\n```")
    intake.wait(2.1)
    server.edit(theirs, edited, "/jira:ship")
    server.comment(theirs, server.login, "/jira:status")  # a person who shares the account
    server.reply(theirs, "lead", theirs.inline[0], f"But {forge.mentions()[-1]} why hunter2?")
    assert len(intake.poll()) == 2
    server.edit(theirs, late, "/jira:ship")
    server.comment(theirs, "author", "/jira:help")  # within the same second, or minute

    for _ in range(2):
        asked = {request.action: request.trigger for request in intake.poll()}
        assert (sorted(asked), len(intake.poll())) == (["ask", "help", "status"], 3)
    question = asked["ask"]
    assert (question.author.name, question.arguments) == ("lead", ["But", "why", "***?"])
    assert question.mention and "hunter2" not in question.text
    assert forge.rights(scene.name, question.author.id) == "write"
    assert scene.pull.is_by(asked["help"].author.id) and not scene.pull.is_by(question.author.id)

    forge.reply(scene.pull, question.comment, "Because.")
    forge.reply(scene.pull, asked["help"].comment, "These.")
    assert scene.comment("Because.").thread == scene.comment(finding.body).thread
    assert scene.comment("These.").kind == "conversation"
    assert not intake.warnings


@pytest.mark.parametrize("scene", ["github", "gitea"], indirect=True)
def test_the_body_of_a_review_may_hold_a_command(scene, intake):
    intake.poll()
    scene.server.review(scene.theirs, "lead", "COMMENTED", "Nearly.\n\n/jira:iterate")
    [request] = intake.poll()
    assert (request.action, request.trigger.comment_kind) == ("iterate", "review")


@pytest.mark.parametrize("scene", ["github"], indirect=True)
def test_a_comment_in_a_review_counts_from_when_the_review_is_submitted(scene, intake):
    intake.poll()
    draft = scene.server.comment_inline(scene.theirs, "lead", "app.py", 10, "/jira:help")
    draft.created_at -= timedelta(hours=1)
    review = scene.server.review(scene.theirs, "lead", "COMMENTED")
    draft.review, draft.edited_at = review.id, review.created_at
    assert [request.action for request in intake.poll()] == ["help"]


@pytest.mark.parametrize(
    ("scene", "bot"),
    [("github", "renovate[bot]"), ("gitlab", "project_7_bot_a1")],
    indirect=["scene"],
)
def test_another_bot_asks_for_nothing(scene, intake, bot):
    intake.poll()
    scene.server.comment(scene.theirs, bot, "/jira:review")
    assert intake.poll() == []


@pytest.mark.parametrize("scene", ["github", "gitlab", "bitbucket", "bitbucket-dc"], indirect=True)
def test_a_command_outlasts_an_outage_and_a_quiet_pull_request_costs_one_request(scene, intake):
    intake.poll()
    intake.wait(600)
    scene.server.comment(scene.theirs, "lead", "/jira:help")
    reads_comments = lambda call: call.path.endswith(("comments", "discussions", "activities"))  # noqa: E731
    with answering(scene.server, Answer(503, {}), reads_comments):
        intake.wait(600)
        assert intake.poll() == []
    intake.wait(600)
    assert len(intake.poll()) == 1
    scene.server.log.clear()
    intake.poll()
    # A new poller also looks for a merge queue, once.
    assert len([call for call, _ in scene.server.log if "queue" not in call.path]) == 1


def test_rights_tell_admins_writers_and_strangers_apart(scene):
    scene.server.admins, scene.server.outsiders = {"author"}, {"root"}  # as they are on Gitea
    spelled = "{{{}}}" if scene.kind == "bitbucket" else "{}"
    found = [scene.forge.rights(scene.name, spelled.format(n)) for n in ("author", "lead", "root")]
    assert found == ["admin", "write", "read"]


@pytest.mark.parametrize("scene", ["gitea"], indirect=True)
def test_gitea_tells_a_reader_from_a_writer_with_an_admins_token_and_without(scene):
    path = f"/repos/{scene.name}/collaborators/lead"
    scene.server.api("PUT", path, {"permission": "read"})
    as_admin = scene.connect(scene.server.tokens["author"])
    for forge in (scene.forge, as_admin):
        found = [forge.rights(scene.name, name) for name in ("author", "bot", "lead", "nobody")]
        assert found == ["admin", "write", "read", "read"]


@pytest.mark.parametrize("scene", ["bitbucket"], indirect=True)
def test_on_bitbucket_a_nickname_is_no_identity_and_rights_need_an_admins_token(scene, intake):
    intake.poll()
    scene.server.nicknames["stranger"] = "lead"
    scene.server.comment(scene.theirs, "stranger", "@{7:council-bot} review")
    [request] = intake.poll()
    assert (request.action, request.author.id) == ("review", "{stranger}")
    scene.server.admin_token = False
    with pytest.raises(Refused, match="admin access"):
        scene.forge.rights(scene.name, request.author.id)
