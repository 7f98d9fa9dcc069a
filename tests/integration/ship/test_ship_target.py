"""A ticket is called merged only when all of it is on the target branch."""

import pytest

from tests.support.reviews import while_reviewing
from tests.support.stacks import merge_by_hand, part
from tests.support.world import SHOP, lines_with


@pytest.fixture(autouse=True)
def merging(shop):
    shop.set(merge=True)


def test_a_pull_request_on_another_tickets_branch_is_refused(shop):
    part(shop, "first", key="PAY-2")
    pull = part(shop, "second", "first")
    shop.ship()
    assert lines_with(shop.stopped_at("merge"), "acme/shop#2", "first", "acme/shop#1", "main")
    assert not pull.merged


@pytest.mark.parametrize("has_its_own_pull", [False, True])
def test_a_lasting_branch_is_a_target_and_is_named(shop, has_its_own_pull):
    shop.github.push(SHOP, "develop", {"next.py": "x = 1\n"})
    if has_its_own_pull:
        shop.github.protect(SHOP, "develop")
        shop.github.open_pull(SHOP, "develop", "Release")
    pull = part(shop, "first", "develop")
    shop.ship()
    assert shop.merged_into == "develop"
    assert pull.merged


def test_no_half_is_merged_while_the_other_is_a_draft(shop):
    ready, draft = part(shop, "first"), part(shop, "second", draft=True)
    shop.ship()
    assert lines_with(shop.stopped_at("merge"), "acme/shop#2", "draft")
    assert (shop.run.state, ready.merged) == ("failed", False)
    draft.draft = False
    shop.ship()
    assert shop.merged_into == "main"
    assert (ready.merged, draft.merged) == (True, True)


@pytest.mark.parametrize("draft", [False, True])
def test_a_part_that_is_opened_during_the_review_holds_the_merge(shop, world, draft):
    first = part(shop, "first")
    while_reviewing(world, lambda: part(shop, "second", draft=draft) and None)
    shop.ship()
    assert shop.state == ("failed" if draft else "the branch to rest")
    assert not shop.run.shipment.merged
    assert not first.merged


def test_a_half_that_a_person_merged_is_not_called_the_ticket(shop):
    shop.ci = lambda sha: "pending"
    first, _ = part(shop, "first"), part(shop, "second", draft=True)
    shop.ship()
    merge_by_hand(shop, first)
    shop.later()
    assert lines_with(shop.stopped_at("merge"), "acme/shop#2", "draft")
    assert not shop.run.shipment.merged


@pytest.mark.parametrize(
    ("order", "told"), [(1, "has not reached main"), (-1, "it is merged into main.")]
)
def test_a_stack_that_people_merged_counts_only_if_all_of_it_arrived(shop, order, told):
    shop.ci = lambda sha: "pending"
    pulls = [part(shop, "first"), part(shop, "second", "first")]
    shop.ship()
    merge_by_hand(shop, *pulls[::order])
    assert told in shop.later()
    assert shop.run.shipment.merged == bool(shop.github.read(SHOP, "main", "second.py"))
