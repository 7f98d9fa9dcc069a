"""The target branch is part of what was reviewed."""

import pytest

from council_bot.archive import Records
from integrations.storage.migrations import LEDGER_LAYOUT_KEY
from tests.support.faults import writes
from tests.support.model import hang
from tests.support.reviews import FILES, division, finds, headlines, standing, while_reviewing
from tests.support.world import SHOP, lines_with


@pytest.fixture
def pull(world):
    """It targets `release`. Against `main` it also brings `unseen.py`."""
    world.github.push(SHOP, "release", {"unseen.py": "UNSEEN = 1\n"})
    world.github.push(SHOP, "PAY-1-work", {"first.py": "FIRST = 1\n"}, start="release")
    return world.pull("PAY-1", FILES, base="release")


def shown(world, pull):
    approves = any(review.state == "APPROVED" for review in pull.reviews)
    return world.jira.labels("PAY-1"), world.status(pull), approves


GREEN, WITHDRAWN = (["council-approved"], "success", True), ([], "pending", False)


def reviewed_files(world):
    return {file.path for file in world.runs()[0].verdict.files}


def records(world):
    return Records(world.wiring.documents, world.now)


def forget_targets(world):
    """As the release before stored the ticket."""
    [record] = records(world).watched()
    state = record.model_dump_json(include={"marker", "marked_at", "pulls", "heads"})
    world.ledger.remember(f"ticket:{record.id}", state)
    records(world).update(record.id, heads={}, bases={})
    world.ledger.client.delete(LEDGER_LAYOUT_KEY)


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_new_target_withdraws_the_verdict_at_once_and_is_reviewed(world, approved, upgraded):
    if upgraded:
        forget_targets(world)
    world.github.retarget(approved, "main")
    world.settle()
    assert shown(world, approved) == WITHDRAWN
    assert lines_with(world.said("PAY-1")[0], "acme/shop#1", "release", "main")
    world.settle(after=121)
    assert (shown(world, approved), headlines(world)) == (GREEN, ["Approved"])
    assert "unseen.py" in reviewed_files(world)
    world.settle(after=121)
    assert (len(world.runs()), world.ledger.open_requests()) == (2, [])


def test_a_ticket_stored_without_targets_is_not_reviewed_again(world, approved):
    forget_targets(world)
    before = (len(world.model.asked), len(writes(world.jira, world.github)))
    world.settle()
    world.settle(after=121)
    assert (len(world.model.asked), len(writes(world.jira, world.github))) == before
    assert [list(watch.bases.values()) for watch in records(world).watched()] == [["release"]]


def test_a_target_that_is_changed_back_brings_the_verdict_back(world, approved):
    world.github.retarget(approved, "main")
    world.settle()
    world.github.retarget(approved, "release")
    world.settle(after=121)
    assert (shown(world, approved), len(world.runs())) == (GREEN, 1)


@pytest.mark.parametrize("then", [hang, lambda: None])
def test_nothing_is_published_for_a_target_that_changed_during_the_review(world, pull, then):
    world.configure(service={"poll_seconds": 1})
    while_reviewing(world, lambda: world.github.retarget(pull, "main") or then())
    world.move("PAY-1")
    assert (shown(world, pull), pull.reviews, pull.comments) == (([], "error", False), [], [])
    world.settle()
    world.settle(after=121)
    assert (shown(world, pull), len(pull.reviews)) == (GREEN, 1)
    assert "unseen.py" in reviewed_files(world)


def test_an_earlier_approval_goes_as_soon_as_a_review_sees_the_new_target(world, approved):
    while_reviewing(world, lambda: world.github.retarget(approved, "main"))
    world.command("PAY-1", "/jira:council fresh")
    assert world.jira.labels("PAY-1") == []
    assert approved.reviews[-1].state != "APPROVED"


def test_a_dismissal_does_not_publish_the_verdict_for_the_old_target(world, pull):
    world.model.script = finds(division())
    world.move("PAY-1")
    name = standing(world)[0].id
    world.github.retarget(pull, "main")
    world.command("PAY-1", f"/jira:dismiss {name} there is always an order", "lead")
    assert shown(world, pull) == WITHDRAWN
    assert lines_with(world.said("PAY-1")[-1], "next review", name)


def test_a_verdict_that_is_reused_for_a_new_target_stands_for_that_target(world, pull):
    world.model.script = finds(division())
    world.move("PAY-1")
    world.github.push(SHOP, "release-2", {"other.py": "OTHER = 1\n"}, start="release")
    world.github.retarget(pull, "release-2")
    world.settle()
    world.settle(after=121)
    world.command("PAY-1", f"/jira:dismiss {standing(world)[0].id} there is always one", "lead")
    assert (shown(world, pull), world.runs()[0].pull.base_branch) == (GREEN, "release-2")


def test_a_ticket_that_comes_back_with_a_new_target_loses_its_approval_first(world, approved):
    world.move("PAY-1", "In Progress")
    world.github.retarget(approved, "main")
    world.configure(limits={"usd_per_day": 0})
    world.move("PAY-1")
    assert shown(world, approved) == WITHDRAWN


def test_a_cancelled_review_of_a_new_target_leaves_no_status_pending(world, approved):
    world.github.retarget(approved, "main")
    world.settle()
    world.command("PAY-1", "/jira:cancel")
    assert shown(world, approved) == ([], "error", False)
