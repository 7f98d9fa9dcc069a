"""A Bug ticket's fix is traced back to the review that let its fault through."""

import os

import pytest

from council_bot.insights.digest import as_wiki, compose
from tests.support.model import approve, error, use
from tests.support.pages import signed_in
from tests.support.reviews import REFUND, division, finds
from tests.support.world import SHOP
from workers.poller import score_if_due
from workers.wiring import Wiring

FIXED = REFUND.replace("orders) / count", "orders) / max(count, 1)")
HOUR = 3601


def merge(world, pull, method="squash"):
    """A rebase leaves a new commit that has no number in its message."""
    if method == "rebase":
        text = world.github.read(SHOP, pull.head, "refund.py")
        world.github.push(SHOP, "main", {"CHANGES.md": pull.title}, message="Note it")
        world.github.push(SHOP, "main", {"refund.py": text}, message="Work on refunds")
        pull.merged = True
    else:
        assert world.github._merge(pull, squash=method == "squash")


def mend(world, method="squash", kind="Bug"):
    world.model.script = approve
    fix = world.pull("PAY-2", {"refund.py": FIXED})
    world.jira.edit("PAY-2", issuetype={"name": kind})
    world.move("PAY-2")
    merge(world, fix, method)
    world.model.asked.clear()


def rules(caught):
    return lambda asked: use("judge", caught=caught, finding=None, explanation="It is <b>so</b>.")


def score(world, after=HOUR):
    world.settle(after)
    services = world.wiring.services(lambda message, run_id=None: None, with_model=True)
    score_if_due(world.wiring, services, world.ledger)
    bugs = world.wiring.scores.bugs()
    return [(b.ticket, b.pull.number, "flagged" if b.finding else "missed") for b in bugs]


@pytest.fixture
def flagged(world, pull):
    world.model.script = finds(division())
    world.move("PAY-1")
    return pull


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_a_flagged_bug_is_recorded_once_however_it_was_merged(world, flagged, method):
    merge(world, flagged, method)
    mend(world, method)
    world.model.script, said = rules(True), world.said("PAY-2")
    assert score(world) == [("PAY-2", 1, "flagged")]
    assert score(world) == [("PAY-2", 1, "flagged")]
    [asked] = world.model.asked
    assert "max(count, 1)" in asked.shared and "divides by zero" in asked.role_text
    assert world.said("PAY-2") == said
    assert world.runs("consult")[0].usage.cost_usd > 0


def test_a_finding_on_the_same_line_about_something_else_is_a_miss(world, pull):
    world.model.script = finds(division(content="This sums floats, which loses cents."))
    world.move("PAY-1")
    began = world.now()
    merge(world, pull)
    mend(world)
    world.model.script = rules(False)
    assert score(world) == [("PAY-2", 1, "missed")]

    bugs = world.wiring.scores.bugs()
    text = as_wiki(compose([], began, world.now(), world.wiring.config, bugs=bugs))
    assert "Missed: 1." in text and "anyway: 0." in text and "PAY-2" in text
    pages = signed_in(Wiring(os.environ))
    assert pages.get(f"/runs/{world.runs('consult')[0].id}").status_code == 200


def test_a_review_without_findings_needs_no_judge(world, approved):
    merge(world, approved)
    mend(world)
    assert (score(world), world.model.asked) == ([("PAY-2", 1, "missed")], [])


def test_a_dismissed_finding_was_flagged_too(world, flagged):
    finding = world.runs()[0].verdict.findings[0]
    world.command("PAY-1", f"/jira:dismiss {finding.id} never empty", "lead")
    merge(world, flagged)
    mend(world)
    world.model.script = rules(True)
    assert score(world) == [("PAY-2", 1, "flagged")]


def test_the_judge_waits_for_the_daily_cap_and_for_the_model(world, flagged):
    merge(world, flagged)
    mend(world)
    world.configure(limits={"usd_per_day": 0.01})
    assert (score(world), world.model.asked) == ([], [])
    world.configure(limits={"usd_per_day": 100})
    world.model.script = lambda asked: error(401)
    assert score(world) == []
    world.model.script = rules(True)
    assert score(world, after=60) == []  # one pass an hour
    assert score(world) == [("PAY-2", 1, "flagged")]


@pytest.mark.parametrize("case", ["no bug", "never reviewed", "pushed later", "incomplete"])
def test_what_the_council_could_not_have_caught_is_not_counted(world, case):
    first = REFUND.partition("\n\n\n")[0] + "\n" if case == "pushed later" else REFUND
    pull = world.pull("PAY-1", {"refund.py": first})
    if case == "incomplete":
        world.model.script = lambda asked: error(400)
    if case != "never reviewed":
        world.move("PAY-1")
    if case == "pushed later":
        world.github.push(SHOP, pull.branch, {"refund.py": REFUND})
    merge(world, pull)
    mend(world, kind="Task" if case == "no bug" else "Bug")
    assert score(world) == []
