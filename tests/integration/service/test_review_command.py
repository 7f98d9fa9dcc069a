"""`council-bot review` of a pull request or a ticket, with no service running."""

import pytest

from tests.support.faults import writes
from tests.support.model import approve, error
from tests.support.reviews import finds, headlines, overdraft

TARGETS = ["{url}", "acme/shop:1", "pay-1"]


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_is_written_without_post_and_posting_twice_doubles_nothing_on_the_pull_request(
    world, pull, council_bot, target
):
    world.model.script = finds(overdraft())
    command = ("review", target.format(url=pull.url))
    result = council_bot(*command, "--format", "json")
    assert (result.code, result.json["decision"]) == (1, "changes_requested")
    assert writes(world.jira, world.github) == []
    calls = len(world.model.asked)

    assert council_bot(*command, "--post").code == 1
    assert headlines(world) == (["Changes requested"] if target == "pay-1" else [])
    assert council_bot(*command, "--post").code == 1
    assert (len(pull.reviews), len(pull.inline), len(pull.comments)) == (1, 1, 1)
    assert (world.status(pull), len(world.model.asked)) == ("failure", calls)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("post", [[], ["--post"]])
def test_resume_asks_only_those_who_gave_no_answer(world, pull, council_bot, target, post):
    world.model.script = lambda a: approve(a) if a.role == "code-reviewer" else error(401)
    broken = council_bot("review", target.format(url=pull.url), "--preset", "quick")
    assert broken.code == 2
    world.model.script, calls = approve, len(world.model.asked)
    assert council_bot("review", "--resume", world.runs()[0].id, *post).code == 0
    assert [asked.role for asked in world.model.asked[calls:]] == ["test-strategist"]
    assert (len(world.runs()), world.status(pull)) == (1, "success" if post else None)


def test_f6_a_review_that_cannot_be_posted_is_still_printed(world, pull, council_bot):
    world.github.read_only, world.model.script = True, finds(overdraft())
    result = council_bot("review", pull.url, "--post")
    assert result.code == 2
    assert "overdraws" in result.out
    assert "acme/shop#1" in result.err and "403" in result.err


@pytest.mark.parametrize(
    ("target", "why"),
    [("PAY-2", "No pull request was found"), ("PAY-9", "404"), ("acme/shop:9", "404")],
)
def test_a_target_with_nothing_to_review_is_an_error(world, council_bot, target, why):
    world.jira.add_ticket("PAY-2", "Refund an order")
    result = council_bot("review", target)
    assert result.code == 2
    assert why in result.err
