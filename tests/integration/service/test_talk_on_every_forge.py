"""One conversation with the bot, from the poll to the answer, on the other forges' stand-ins."""

import os

import pytest

from council_bot.reports.text import marker_of
from integrations.forges.registry import open_forge, secret_variables
from tests.support.forges import STAND_INS
from tests.support.model import use
from tests.support.reviews import FILES, finds, overdraft
from tests.support.world import SHOP


@pytest.fixture(params=["gitlab", "bitbucket", "bitbucket-dc"])
def server(request, world, tmp_path, monkeypatch):
    with STAND_INS[request.param](tmp_path / "forge") as server:
        server.token = "token-of-the-other-forge"
        monkeypatch.setenv(secret_variables(server.settings())[0], server.token)
        world.configure(forges=[server.settings().model_dump(exclude_none=True)])
        server.add_repository(SHOP, {"README.md": "# shop\n"})
        server.push(SHOP, "refunds", FILES)
        yield server


def test_a_question_a_dismissal_and_a_rule(world, server):
    pull = server.open_pull(SHOP, "refunds", "Refunds")
    lead = "{mara}" if server.kind == "bitbucket" else "mara"
    entry = {"match": SHOP, "review": "all", "leads": [lead]}
    world.model.script = finds(overdraft())
    world.without_jira(entry | {"council": {"default_preset": "quick"}})
    world.settle()
    forge = open_forge(server.settings(), os.environ)

    def say(person, text, thread=None):
        """Returns the one new answer in that place."""
        place = pull.inline if thread else pull.comments
        before = len(place)
        if thread:
            server.reply(pull, person, thread, text)
        else:
            server.comment(pull, person, text)
        world.settle(after=200)
        [answer] = [c.body for c in place[before:] if "answer-" in (marker_of(c.body) or "")]
        return answer

    finding = pull.inline[0]
    world.model.script = lambda asked: use("answer", text="Nothing checks it at refund.py:2.")
    assert "Nothing checks it" in say("author", f"{forge.mentions()[0]} why?", finding)
    assert "Nothing checks it" in say("author", "/jira:ask Is the balance checked?")
    denial = say("author", "/jira:dismiss The caller checks.", finding)
    assert "mara" in denial and not world.runs()[0].dismissals
    assert "**Approved.**" in say("mara", "/jira:dismiss The caller checks.", finding)
    assert "Remembered." in say("author", "/jira:remember `save()` checks the balance.")
    assert world.runs()[0].dismissals[0].who == "mara" and not world.warnings
