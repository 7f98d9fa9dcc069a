"""What the service stores is enough for the trends to tell what really happened."""

from council_bot.insights.trends import trend
from tests.support.model import approve, cut, error
from tests.support.reviews import standing


def figures(world):
    return trend(world.wiring.archive.summaries(), world.now(), 7).whole


def test_a_dismissal_does_not_rewrite_the_decision(world, vetoed):
    world.command("PAY-1", f"/jira:dismiss {standing(world)[0].id} by design", "lead")
    assert world.jira.labels("PAY-1") == ["council-approved"]
    assert figures(world).decisions == {"changes_requested": 1}


def test_an_override_is_no_approval(world, vetoed):
    world.command("PAY-1", "/jira:override the release is tonight", "lead")
    assert (figures(world).decisions, figures(world).overridden) == ({"changes_requested": 1}, 1)


def test_a_retry_keeps_the_incomplete_review_and_counts_only_the_work(world, pull):
    world.model.script = lambda asked: error(400)
    world.move("PAY-1")
    world.model.script = approve
    world.settle(after=240)
    world.command("PAY-1", "/jira:council")
    assert len(world.runs()) == 1
    assert figures(world).decisions == {"incomplete": 1, "approved": 1}
    assert figures(world).seconds == [world.runs()[0].usage.seconds]
    assert figures(world).median_seconds < 240


def test_a_cost_with_an_interrupted_call_says_at_most(world, pull, council_bot):
    replies = [cut()]
    world.model.script = lambda asked: replies.pop() if replies else approve(asked)
    world.move("PAY-1")
    assert world.runs()[0].cost_is_bound and "at most \\$" in pull.comments[0].body
    assert "at most $" in " ".join(council_bot("history").out.split())
    assert figures(world).bound == {"live"}
