"""A stack is merged from the bottom, and each pull request earns its merge on its new target."""

from unittest.mock import Mock

import pytest

from council_bot.work.guard import Guard
from integrations.fakes.server import Answer
from tests.support.building import BRANCH, KEY
from tests.support.faults import answering
from tests.support.model import say
from tests.support.stacks import merge_by_hand, part
from tests.support.world import SHOP, Killed, lines_with, tells

LINES = "".join(f"line_{number} = 1\n" for number in range(20))


@pytest.fixture(autouse=True)
def merging(shop):
    shop.set(merge=True, merge_method="merge")


def two(shop, first=None, second=None):
    return part(shop, "first", files=first), part(shop, "second", "first", files=second)


def reviewed(world, pull):
    """The targets that the council read it against, oldest first."""
    runs = reversed(world.runs())
    return [run.pull.base_branch for run in runs if run.pull.url == pull.url and run.exchanges]


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_a_stack_is_merged_in_order_and_reviewed_again_on_the_way(shop, world, method):
    shop.set(merge_method=method)
    first, second = two(shop)
    third = part(shop, "third", "second")
    heads = [pull.head for pull in (first, second, third)]

    said = shop.ship()
    assert shop.state == "CI" and "Approved" not in said
    assert (first.merged, second.merged, second.base, third.base) == (True, False, "main", "second")
    assert (world.status(second), shop.jira.labels(KEY)) == ("pending", [])
    assert "APPROVED" not in [review.state for review in second.reviews]
    assert "Merged" in third.comments[0].body and "Waiting" in third.comments[0].body

    shop.later()
    shop.later()
    assert shop.merged_into == "main"
    assert [reviewed(world, pull) for pull in (first, second, third)] == [
        ["main"],
        ["first", "main"],
        ["second", "main"],
    ]
    assert all(shop.github.read(SHOP, "main", f"{n}.py") for n in ("first", "second", "third"))
    assert [shop.github.hosted(SHOP).tips[p.branch] for p in (first, second, third)] == heads
    assert first.comments[0].body.count("Merged") == 2
    assert (len(world.said(KEY)), shop.jira.labels(KEY)) == (1, ["council-approved"])


def test_a_stack_that_github_manages_is_merged_one_by_one_too(shop, world):
    first, second = two(shop)
    shop.github.stacks.append([first, second])
    shop.ship()
    assert (first.merged, second.merged, world.status(second)) == (True, False, "pending")
    shop.later()
    assert (second.merged, reviewed(world, second)) == (True, ["first", "main"])


def test_ci_that_starts_again_on_the_new_target_is_waited_for(shop):
    _, second = two(shop)
    shop.ship()
    shop.world.ledger.wake(shop.run.comment_key)
    shop.later(1)
    shop.github.set_status(SHOP, second.head, "ci", "pending")
    shop.later()
    assert shop.state == "CI"
    assert not second.merged
    shop.github.set_status(SHOP, second.head, "ci", "success")
    shop.later()
    assert shop.merged_into == "main"


def test_a_child_that_does_not_earn_its_approval_again_stays_open(shop):
    first, second = two(shop)
    shop.ship()
    shop.crew.otherwise = lambda asked: say("Hm.")
    said = shop.later()
    assert shop.world.verdict_in(said).decision == "incomplete" and shop.stopped_at("review")
    assert shop.noted("acme/shop#1", first.head[:7], "main")
    assert (first.merged, second.merged) == (True, False)
    assert "Incomplete" in first.comments[0].body


@pytest.mark.parametrize(
    ("child", "told"),
    [
        (LINES.replace("line_3 = 1", "line_3 = 3"), "conflicts with main in lines.py"),
        (LINES, "would lose its edits to lines.py"),
        (LINES + "last = 1\n", "would lose its edits to lines.py"),
    ],
    ids=["edits the parent's line", "takes the file back", "takes one line back"],
)
def test_after_a_squash_a_person_is_told_how_to_rebase(shop, world, child, told):
    shop.set(merge_method="squash")
    shop.github.push(SHOP, "main", {"lines.py": LINES})
    edited = {"lines.py": LINES.replace("line_3 = 1", "line_3 = 2")}
    first, second = two(shop, edited, {"lines.py": child})
    head = second.head
    shop.ship()
    said = shop.later()
    assert f"acme/shop#2 {told}" in said and "acme/shop#1 was squashed" in said
    assert f"git rebase --onto origin/main {first.head[:7]} second" in said
    assert (second.merged, second.head, world.status(second)) == (False, head, "error")

    shop.github.push(SHOP, "second", {"lines.py": child}, force=True)
    shop.ship()
    shop.later()
    assert shop.merged_into == "main"
    assert shop.github.read(SHOP, "main", "lines.py") == child


def test_nothing_is_merged_before_a_person_approves_the_bots_part(shop):
    first = part(shop, "first")
    second = part(shop, BRANCH, "first", files={f"{BRANCH}.py": "x = 1\n"})
    shop.ship()
    assert shop.state == "a person's approval"
    assert not first.merged
    shop.github.approve(second, "lead")
    shop.later()
    shop.github.push(SHOP, BRANCH, {"more.py": "x = 1\n"})
    shop.later()
    shop.later()
    assert shop.state == "a person's approval"
    assert (first.merged, second.merged) == (True, False)


def test_what_is_not_in_the_stack_is_merged_with_its_last_part(shop):
    alone = part(shop, "alone")
    first, second = two(shop)
    shop.ship()
    assert (first.merged, alone.merged) == (True, False)
    shop.later()
    assert (second.merged, alone.merged) == (True, True)


@pytest.mark.parametrize("merges", [True, False])
def test_the_child_of_a_parent_that_a_person_merged_moves_only_if_the_bot_may_merge(shop, merges):
    shop.set(merge=merges)
    first, second = two(shop)
    merge_by_hand(shop, first)
    shop.ship()
    assert (second.merged, second.base) == ((True, "main") if merges else (False, "first"))


def test_a_refused_change_of_target_stops_the_stack(shop):
    _, second = two(shop)
    refusal = Answer(403, {"message": "Not yours"})
    with answering(shop.github, refusal, lambda c: c.method == "PATCH" and "/pulls/2" in c.path):
        shop.ship()
    assert lines_with(shop.stopped_at("ci"), "acme/shop#2", "main") and "Not yours" in shop.said
    assert (second.merged, second.base) == (False, "first")


def test_a_circle_is_refused(shop):
    first, second = two(shop)
    shop.github.push(SHOP, "first", {"more.py": "x = 1\n"})
    shop.github.retarget(first, "second")
    shop.ship()
    assert "own branch" in shop.stopped_at("merge")
    assert (first.merged, second.merged) == (False, False)


def test_a_worker_that_dies_after_each_step_still_merges_the_stack_once(shop, world, monkeypatch):
    first, second = two(shop)
    write, deaths = Guard.write, []

    def write_and_die(guard, action, *arguments, **options):
        result = write(guard, action, *arguments, **options)
        step = (action.__name__, first.merged, second.base, second.merged)
        if first.merged and step not in deaths:
            deaths.append(step)
            raise Killed
        return result

    monkeypatch.setattr("council_bot.service.dispatch.MOST_CRASHES", 100)
    monkeypatch.setattr(Guard, "write", write_and_die)
    shop.ship()
    for _ in range(30):
        if "it is merged into main." in shop.later():
            break
    assert (shop.run.shipment.merged, second.base) == (True, "main")
    assert {step[0] for step in deaths} >= {"merge", "set_status", "submit_review", "retarget"}
    assert reviewed(world, second) == ["first", "main"]
    assert sum("part (#" in message for message in shop.github.commits(SHOP, "main")) == 2
    assert "Merged" in first.comments[0].body


def test_in_a_terminal_a_merged_parent_is_known_without_a_link(shop, council_bot, monkeypatch):
    shop.world.configure(service={"poll_seconds": 0.5})
    monkeypatch.setattr(shop.jira, "link_pull", lambda key, url: None)
    first, second = two(shop)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("council_bot.ship.merging.retarget", Mock(side_effect=Killed))
        council_bot("ship", KEY)
    assert (first.merged, second.base) == (True, "first")
    result = council_bot("ship", "--resume", shop.run.id)
    assert (result.code, shop.merged_into) == (0, "main") and tells(result.out, shop.next_step)
    assert shop.github.read(SHOP, "main", "second.py")


@pytest.mark.parametrize("takes_back", [True, False])
def test_an_edit_that_is_taken_back_is_noticed_with_no_review_before_the_squash(shop, takes_back):
    shop.set(merge_method="squash")
    shop.github.push(SHOP, "main", {"lines.py": LINES})
    _, second = two(shop, {"lines.py": LINES.replace("line_3 = 1", "line_3 = 2")})
    shop.ship()
    shop.github.push(SHOP, "second", {"lines.py" if takes_back else "more.py": LINES})
    said = shop.later() + shop.later()
    assert bool(lines_with(said, "acme/shop#2", "lose", "lines.py")) == takes_back, said
    assert second.merged != takes_back
