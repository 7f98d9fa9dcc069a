"""A member's words keep their id when it rates them anew, so one id can outgrow its dismissal."""

import pytest

from tests.support.model import approve, refuted, report, stands, verify
from tests.support.reviewing import CODE, SECURITY, cast
from tests.support.reviews import FILES, REFUND, division, finds, standing

MORE = {"more.py": "MORE = 1\n"}
ELSEWHERE = "count = len(orders)"


def refuting(script=approve):
    def refute(asked):
        if asked.role == "verifier":
            return verify(*(refuted(name, "refund.py", ELSEWHERE) for name in asked.ids))
        return script(asked)

    return refute


def dismiss_a_warning(world, **more):
    world.model.script = finds(division(**more))
    world.move("PAY-1")
    name = standing(world)[0].id
    world.command("PAY-1", f"/jira:dismiss {name} There is always an order.")
    return name


@pytest.fixture
def returned(world, pull):
    """The id of a dismissed warning that now stands as a veto."""
    name = dismiss_a_warning(world)
    world.model.script = finds(division(severity="critical"))
    world.push(pull, MORE)
    assert ([finding.id for finding in standing(world)], world.status(pull)) == ([name], "failure")
    return name


def test_it_can_be_dismissed_again(world, pull, returned):
    world.command("PAY-1", f"/jira:dismiss {returned} Not mine to waive.")
    assert world.status(pull) == "failure"
    world.command("PAY-1", f"/jira:dismiss {returned} We accept the crash.", "lead")
    assert world.status(pull) == "success"
    world.command("PAY-1", "/jira:council fresh")
    assert world.status(pull) == "success"


def test_it_is_not_also_listed_as_dismissed(world, returned):
    assert world.runs()[0].verdict.dropped == []


def test_its_resolved_thread_says_that_it_is_open(pull, returned):
    first, reply = pull.inline
    assert first.resolved and f"/jira:dismiss {returned}" in reply.body


def test_the_old_dismissal_does_not_lift_the_stricter_review(world, pull, returned):
    world.model.script = refuting()
    world.command("PAY-1", "/jira:review", "visitor")
    assert (standing(world), world.status(pull)) == ([], "failure")


def test_a_milder_repeat_does_not_hide_a_refuted_security_veto(world, pull):
    dismiss_a_warning(world, category="injection")
    world.model.script = finds(division(severity="critical", category="injection"))
    world.push(pull, MORE)
    world.model.script = refuting(finds(division(category="injection")))
    world.command("PAY-1", "/jira:council fresh")
    assert world.status(pull) == "failure"


def test_a_question_with_the_id_of_a_refuted_security_veto_needs_a_lead(world, pull):
    world.model.script = refuting(finds(division(severity="critical", category="injection")))
    world.move("PAY-1")
    reason_for_the_vote = division(content="Slow.", confidence=0.3)
    world.model.script = finds(division(type="question"), reason_for_the_vote)
    world.command("PAY-1", "/jira:council fresh")
    [question] = standing(world)
    world.command("PAY-1", f"/jira:dismiss {question.id} It is only a question.")
    assert world.status(pull) == "failure"
    world.command("PAY-1", f"/jira:dismiss {question.id} The input is ours.", "lead")
    assert world.status(pull) == "success"


def test_a_dismissed_claim_stays_dismissed_when_it_is_split_from_a_graver_one(world, pull):
    name = dismiss_a_warning(world)
    graver = division(severity="critical", content="An empty list divides by zero and crashes.")
    world.model.script = cast(
        {
            CODE: report([division()]),
            SECURITY: report([graver]),
            "verifier": lambda asked: verify(*(stands(each, unshown=[2]) for each in asked.ids)),
        }
    )
    world.command("PAY-1", "/jira:council fresh")
    assert [finding.content for finding in standing(world)] == [graver["content"]]
    assert [finding.id for finding in world.runs()[0].verdict.dropped] == [name]


@pytest.mark.parametrize("seen_at_once", [True, False])
def test_a_fix_that_a_member_overlooks_counts_and_so_does_its_revert(world, pull, seen_at_once):
    overlooking = world.model.script = finds(division())
    world.move("PAY-1")
    name = standing(world)[0].id
    world.model.script = refuting(overlooking) if seen_at_once else overlooking
    world.push(pull, {"refund.py": REFUND.replace("/ count", "/ (count or 1)")})
    if not seen_at_once:
        world.model.script = refuting(overlooking)
        world.command("PAY-1", "/jira:council fresh")
    assert [finding.id for finding in world.runs()[0].fixed] == [name]
    world.model.script = approve
    world.push(pull, FILES)
    assert [finding.id for finding in standing(world)] == [name]
