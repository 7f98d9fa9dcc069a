import threading

import pytest

from tests.support.model import hang
from tests.support.reviews import (
    GUARDED,
    REFUND,
    division,
    finds,
    headlines,
    overdraft,
    standing,
)
from tests.support.valkey import eventually
from tests.support.world import lines_with


@pytest.mark.parametrize(
    ("command", "preset"),
    [("/jira:council", "standard"), ("JIRA:Council Quick", "quick"), ("/jira:review", "single")],
)
def test_a_command_is_acknowledged_by_the_comment_that_later_holds_its_result(
    world, pull, command, preset
):
    world.jira.comment("PAY-1", "passer-by", command)
    world.poll()
    world.step("commands")
    assert (headlines(world), world.model.asked) == (["Received"], [])
    acknowledgement = world.jira.comments("PAY-1")[-1].id
    world.settle()
    assert headlines(world) == ["Approved"]
    assert world.jira.comments("PAY-1")[-1].id == acknowledgement
    assert world.runs()[0].plan.preset == preset


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("/jira:help", "/jira:dismiss ID reason — The bot dismisses a finding"),
        ("/jira:status", "Not reviewed yet"),
        ("/jira:cancel", "Nothing to cancel"),
        ("/jira:counsel", 'Did you mean "council"?'),
        ("/jira:council securty", 'Did you mean "security"?'),
        ("/jira:council quick full", "at most one preset"),
        ("/jira:dismiss F-123456", "id and a reason"),
        ("/jira:dismiss F-123456 by design", 'There is no open finding "F-123456"'),
    ],
)
def test_help_and_bad_input_get_one_answer_and_no_review(world, pull, command, answer):
    world.command("PAY-1", command)
    [said] = world.said("PAY-1")
    assert answer in said
    assert (world.model.asked, world.runs(), pull.reviews) == ([], [], [])


def test_status_shows_what_is_waited_for_and_the_latest_verdict(world, vetoed):
    reviewed = vetoed.head
    world.github.push(vetoed.repository, vetoed.branch, {"refund.py": GUARDED})
    world.settle()
    world.command("PAY-1", "/jira:status")
    for fact in ("waiting for the pushes to stop", "Changes requested", reviewed[:7]):
        assert fact in world.said("PAY-1")[-1]


@pytest.mark.parametrize("command", ["iterate", "ship", "dismiss F-123456 by design"])
def test_someone_who_may_not_give_a_command_is_told_so_once(world, pull, command):
    for _ in range(2):
        world.command("PAY-1", f"/jira:{command}", "passer-by")
    assert headlines(world) == ["Not allowed"]
    assert lines_with(world.said("PAY-1")[0], "passer-by", "assignee", "leads")


def test_commands_past_the_hourly_limit_get_one_notice_and_hold_up_nobody_else(world, pull):
    world.configure(limits={"commands_per_hour": 2})
    for _ in range(5):
        world.command("PAY-1", "/jira:status")
    world.command("PAY-1", "/jira:help", "lead")
    first, second, _, last = headlines(world)
    assert [first, second, last] == ["Status", "Status", "Commands"]
    assert lines_with(world.said("PAY-1")[2], "author", "2", "limits.commands_per_hour")


def test_a_complete_run_is_reused_until_fresh_or_other_settings_are_asked_for(world, vetoed):
    calls = len(world.model.asked)
    world.command("PAY-1", "/jira:council")
    assert headlines(world) == ["Changes requested"]
    assert (len(world.model.asked), len(vetoed.reviews)) == (calls, 1)
    world.command("PAY-1", "/jira:council Fresh")
    assert len(world.runs()) == 2
    assert len(world.model.asked) >= calls + 4
    world.configure(council={"instructions": [{"text": "Money is never a float."}]})
    world.command("PAY-1", "/jira:council")
    assert "Money is never a float." in world.model.asked[-1].text
    assert (len(world.runs()), len(vetoed.comments), len(vetoed.inline)) == (3, 1, 1)


def test_a_veto_is_dismissed_only_by_a_second_person_and_with_no_model_call(world, vetoed):
    world.jira.add_user("author", groups=["leads"])
    calls, command = len(world.model.asked), f"/jira:dismiss {standing(world)[0].id} by design"
    for _ in range(2):
        world.command("PAY-1", command)
    assert headlines(world) == ["Changes requested", "Not allowed"]
    world.command("PAY-1", command, "lead")
    assert headlines(world) == ["Not allowed", "Approved"]
    assert lines_with(vetoed.comments[0].body, "lead", "by design")
    assert [(d.who, d.reason) for d in world.runs()[0].dismissals] == [("lead", "by design")]
    assert (world.jira.labels("PAY-1"), world.status(vetoed)) == (["council-approved"], "success")
    assert (vetoed.reviews[-1].state, vetoed.inline[0].resolved) == ("APPROVED", True)
    assert len(world.model.asked) == calls


def test_a_dismissal_holds_when_the_concern_comes_back_moved_and_reworded(world, pull):
    world.model.script = finds(division())
    world.move("PAY-1")
    name = standing(world)[0].id
    world.command("PAY-1", f"/jira:dismiss {name.lower()} never empty")
    reworded = "With no orders in the list, the count is zero and this divides by it."
    world.model.script = finds(division(content=reworded))
    world.push(pull, {"refund.py": "import math\n\n\n" + REFUND + "\n\nPI = math.pi\n"})
    world.command("PAY-1", "/jira:council fresh")
    assert (standing(world), len(pull.inline)) == ([], 1)
    assert f"**Dismissed**\n\n- {name}" in pull.comments[0].body
    world.command("PAY-1", "/jira:dismiss F-123456 gone")
    assert lines_with(world.said("PAY-1")[-1], "F-123456", "/jira:council")


def test_a_dismissal_given_after_a_push_counts_in_the_next_review(world, vetoed):
    name = standing(world)[0].id
    world.github.push(vetoed.repository, vetoed.branch, {"more.py": "MORE = 1\n"})
    world.command("PAY-1", f"/jira:dismiss {name} by design", "lead")
    assert world.status(vetoed) == "pending"
    world.settle(after=121)
    assert headlines(world) == ["Approved", "Dismissed"]


def test_cancel_stops_a_review_whose_model_would_never_answer(world, pull):
    world.model.script = lambda asked: hang()
    world.jira.move("PAY-1", "In Review")
    world.poll()
    reviewing = threading.Thread(target=world.step, args=["reviews"])
    reviewing.start()
    eventually(lambda: world.model.asked)
    world.command("PAY-1", "/jira:cancel", "passer-by")
    assert reviewing.is_alive()
    world.command("PAY-1", "/jira:cancel")
    eventually(lambda: not reviewing.is_alive())
    assert headlines(world)[0] == "Not allowed"
    assert "author" in "".join(world.said("PAY-1")[1:]), "it names who cancelled"
    assert (world.runs()[0].state, world.status(pull), pull.reviews) == ("cancelled", "error", [])
    assert all(asked.ended.wait(30) for asked in world.model.asked)


def test_a_review_cancelled_in_the_queue_does_not_come_back_with_the_next_edit(world, pull):
    world.jira.move("PAY-1", "In Review")
    world.jira.comment("PAY-1", "author", "/jira:cancel")
    world.poll()
    world.step("commands")
    world.settle(after=3600)
    world.jira.edit("PAY-1", summary="Refund orders")
    world.settle(after=30)
    assert world.model.asked == []


def test_cancelling_a_review_that_waits_leaves_no_status_pending(world, pull):
    world.model.script = finds(overdraft())
    world.configure(limits={"usd_per_day": 0})
    world.move("PAY-1")
    assert world.status(pull) == "pending"
    world.command("PAY-1", "/jira:cancel")
    assert (headlines(world)[0], world.status(pull)) == ("Cancelled", "error")
    assert world.ledger.open_requests() == []


def test_a_cancel_passes_the_hourly_limit_while_something_runs(world, pull):
    world.configure(limits={"commands_per_hour": 1})
    world.jira.comment("PAY-1", "author", "/jira:council")
    world.jira.comment("PAY-1", "author", "/jira:cancel")
    world.poll()
    while world.step("commands"):
        pass
    world.settle()
    assert world.said("PAY-1")[0].startswith("Cancelled.")
    assert not world.model.asked


def test_a_second_id_is_not_taken_for_a_dismissals_reason(world, vetoed):
    [finding] = world.runs()[0].verdict.findings
    world.command("PAY-1", f"/jira:dismiss {finding.id} F-547570 both by design", "lead")
    assert "one finding" in world.said("PAY-1")[-1]
    assert not world.runs()[0].dismissals
