"""GitHub's merge queue: the status of its commits, and ship's way through it."""

import pytest

from council_bot.review.statuses import queue_key
from council_bot.ship.report import status_line, wait_timed_out
from integrations.fakes.server import Answer
from tests.support.building import KEY
from tests.support.faults import answering
from tests.support.stacks import part
from tests.support.world import SHOP, lines_with, tells


@pytest.fixture
def queue(shop):
    return shop.github.queues.setdefault((SHOP, "main"), [])


def reviewed(world, key):
    pull = world.pull(key, {f"{key[-1]}.py": "x = 1\n"})
    world.move(key)
    assert world.status(pull) == "success"
    return pull


def states(world, queue):
    found = (world.github.statuses(SHOP, world.github.queue_commit(pull)) for pull in queue)
    return [each["council"].state if each else None for each in found]


def test_ship_enqueues_once_and_is_done_when_the_queue_has_merged(shop, queue):
    pull = shop.open_pull()
    shop.set(merge=True)
    shop.ship()
    assert shop.state == "the merge queue"
    shop.later()
    assert shop.state == "the merge queue"
    assert (queue, pull.merged, shop.run.shipment.merged) == ([pull], False, False)
    shop.github.advance_queue(SHOP)
    said = shop.later()
    assert (pull.merged, shop.run.state, shop.run.shipment.merged) == (True, "done", True), said
    assert not [call for call, _ in shop.github.log if call.path.endswith("/merge")]


def test_what_left_the_queue_is_enqueued_again_only_by_a_new_command(shop, queue):
    pull = shop.open_pull()
    shop.set(merge=True)
    shop.ship()
    queue.clear()
    shop.later()
    assert lines_with(shop.stopped_at("merge"), "acme/shop#1", "main")
    assert shop.run.shipment.merge_tries == 0, "the forge has refused nothing"
    assert queue == []
    shop.ship()
    assert queue == [pull]


def test_the_wait_for_the_queue_ends(shop, queue):
    shop.open_pull()
    shop.set(merge=True, wait_hours=1)
    shop.ship()
    shop.later(2000)
    shop.later(2000)
    assert shop.stopped_at("merge") == wait_timed_out("the merge queue", 1, "PAY")
    assert "1 h" in shop.said
    assert queue == []


def cancel(shop):
    """Returns what the ticket is told of the queue."""
    before = shop.run.shipment.log
    shop.world.command(KEY, "/jira:cancel")
    assert shop.run.state == "cancelled"
    assert tells("".join(shop.world.said(KEY)), status_line(shop.run))
    return "\n".join(event for event in shop.noted() if event not in before)


@pytest.mark.parametrize("asked_again", [False, True])
def test_a_cancel_takes_the_pull_request_out_of_the_queue(shop, queue, asked_again):
    other, pull = reviewed(shop.world, "PAY-2"), shop.open_pull()
    queue.append(other)
    shop.set(merge=True)
    shop.ship()
    if asked_again:
        shop.ship()
    assert "acme/shop#2" in cancel(shop)
    assert shop.run.shipment.dequeued == ["acme/shop#2"]
    assert queue == [other]
    shop.ship()
    assert queue == [other, pull]


def test_a_persons_objection_takes_it_out_of_the_queue_until_they_approve(shop, queue):
    pull = shop.open_pull()
    shop.set(merge=True)
    shop.ship()
    shop.github.review(pull, "lead", "CHANGES_REQUESTED")
    shop.later()
    assert shop.state == "a person's approval"
    assert queue == []
    shop.github.approve(pull, "lead")
    shop.later()
    _, left, back = shop.noted("acme/shop#1")[-3:]
    assert (pull.head[:7] in left, pull.head[:7] in back) == (False, True)
    assert queue == [pull]


def test_a_cancel_that_comes_after_the_merge_says_so(shop, queue):
    shop.open_pull()
    shop.set(merge=True)
    shop.ship()
    shop.later()
    shop.github.advance_queue(SHOP)
    assert "acme/shop#1 was merged" in cancel(shop)


def test_a_cancel_says_if_the_pull_request_stays_in_the_queue(shop, queue):
    pull = shop.open_pull()
    shop.set(merge=True)
    shop.ship()
    with answering(shop.github, Answer(403), lambda call: b"dequeue" in call.body):
        warning = cancel(shop)
    assert "acme/shop#1" in warning and "403" in warning
    assert shop.run.shipment.dequeued == []
    assert queue == [pull]


def test_a_cancel_leaves_what_a_person_enqueued_before_the_review(shop, queue):
    shop.ci = lambda sha: "pending"
    queue.append(pull := shop.open_pull())
    shop.set(merge=True)
    shop.ship()
    cancel(shop)
    assert queue == [pull]


def test_a_group_passes_only_if_each_of_its_pull_requests_earned_a_pass(world, queue):
    first, last = reviewed(world, "PAY-2"), reviewed(world, "PAY-3")
    unread = world.pull("PAY-4", {"other.py": "y = 1\n"})
    world.github.set_status(SHOP, unread.head, "council", "success")  # by hand
    queue += [first, unread, last]
    world.settle(after=1200)
    assert states(world, queue) == ["success", "pending", "pending"]
    world.github.log.clear()
    world.poll()
    assert not [call for call, _ in world.github.log if "/statuses/" in call.path]

    world.github.set_status(SHOP, unread.head, "council", "failure")
    world.poll()
    assert states(world, queue) == ["success", "failure", "pending"]
    queue.remove(unread)
    world.poll()
    world.github.advance_queue(SHOP)
    assert (first.merged, unread.merged, last.merged) == (True, False, True)


@pytest.mark.parametrize("change", ["head", "target"])
def test_a_pass_holds_only_for_the_reviewed_head_and_target(world, queue, change):
    pull, github = reviewed(world, "PAY-2"), world.github
    if change == "head":
        github.set_status(SHOP, github.push(SHOP, pull.branch, {"b": "1\n"}), "council", "success")
    else:
        github.push(SHOP, "release", {"b": "1\n"})
        github.retarget(pull, "release")
    github.queues[SHOP, pull.base] = [pull]
    world.poll()
    assert states(world, [pull]) == ["pending"]


def test_nothing_is_set_in_shadow_mode(world, queue):
    queue.append(reviewed(world, "PAY-2"))
    world.configure(projects={"PAY": {"shadow": True}})
    world.poll()
    assert world.ledger.recall(queue_key(SHOP))
    assert states(world, queue) == [None]


def test_a_stack_goes_through_the_queue_in_order(shop, queue):
    shop.set(merge=True)
    first, second = part(shop, "first"), part(shop, "second", "first")
    shop.ship()
    assert queue == [first]
    for _ in range(6):
        shop.later()
        shop.github.advance_queue(SHOP)
    assert (first.merged, second.merged, second.base) == (True, True, "main")
    shop.later()
    assert shop.merged_into == "main"


def test_asking_again_restores_a_lost_status_without_a_model(world):
    pull = reviewed(world, "PAY-2")
    asked = len(world.model.asked)
    world.github.hosted(SHOP).statuses.clear()
    world.command("PAY-2", "/jira:council")
    assert (world.status(pull), len(world.model.asked)) == ("success", asked)
