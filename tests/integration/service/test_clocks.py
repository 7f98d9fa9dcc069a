"""The bot, Jira and the forge each have a clock, and any of them may be wrong."""

from datetime import timedelta

import pytest

from council_bot.reports.text import marker_of
from council_bot.work.subject import LinkedPulls
from tests.support.reviews import FILES, headlines
from tests.support.world import SHOP
from workers.poller import open_poller

HOURS = 3 * 3600
MORE = {"more.py": "MORE = 1\n"}


def set_clocks(world, monkeypatch, jira, forge):
    """So many seconds ahead of the bot's."""
    world.jira.clock = lambda: world.now() + timedelta(seconds=jira)
    monkeypatch.setattr(
        "integrations.fakes.forge.now", lambda: world.now() + timedelta(seconds=forge)
    )


def start_afresh(world):
    for name in ("started", "polled"):
        world.ledger.remember(f"jira-time:{name}:PAY", None)


@pytest.fixture(params=[(-400, -400), (400, 400), (-HOURS, HOURS), (HOURS, -HOURS)], ids=str)
def skewed(request, world, monkeypatch):
    set_clocks(world, monkeypatch, *request.param)
    start_afresh(world)


def test_no_command_or_push_is_lost_and_none_is_replayed(world, skewed):
    pull = world.pull("PAY-1", FILES)
    world.jira.comment("PAY-1", "author", "/jira:status")
    world.settle(after=5)
    world.move("PAY-1")
    world.settle(after=900)
    world.command("PAY-1", "/jira:help")
    assert headlines(world) == ["Approved", "Commands"]
    world.github.push(SHOP, pull.branch, MORE)
    world.settle(after=30)
    assert (world.jira.labels("PAY-1"), world.status(pull)) == (["council-approved"], "pending")
    world.jira.comment("PAY-1", "author", "/jira:cancel")
    world.settle(after=1)
    assert headlines(world)[0] == "Cancelled"


def test_the_wait_for_a_pull_request_keeps_its_length(world, skewed):
    world.jira.add_ticket("PAY-1", "Refund an order")
    world.poll()
    world.move("PAY-1")
    world.settle(after=550)
    assert world.said("PAY-1") == []
    world.settle(after=60)
    [said] = world.said("PAY-1")
    assert LinkedPulls().why_none("PAY-1") in said


def test_a_ticket_that_enters_review_again_is_reviewed_again(world, skewed):
    world.pull("PAY-1", FILES)
    world.poll()
    markers = set()
    for status in ("In Review", "In Progress", "In Review"):
        world.move("PAY-1", status)
        world.settle(after=5)
        markers |= {marker_of(comment.body) for comment in world.jira.comments("PAY-1")}
    assert (headlines(world), len(markers)) == (["Approved"], 2)


@pytest.mark.parametrize("ahead", [-HOURS, HOURS])
def test_cursors_that_an_earlier_release_kept_by_the_bots_clock_lose_nothing(
    world, monkeypatch, ahead
):
    set_clocks(world, monkeypatch, ahead, ahead)
    start_afresh(world)
    for name in ("started", "polled"):
        world.ledger.remember(f"{name}:PAY", (world.now() - timedelta(seconds=5)).isoformat())
    world.pull("PAY-1", FILES)
    world.jira.comment("PAY-1", "author", "/jira:help")
    world.settle(after=1800)
    assert headlines(world) == ["Commands"]


def test_a_push_while_the_bots_clock_is_corrected_is_seen(world, monkeypatch, approved):
    world.github.push(SHOP, approved.branch, MORE)
    world.jira.comment("PAY-1", "author", "/jira:help")
    set_clocks(world, monkeypatch, -HOURS, -HOURS)
    world.settle(after=HOURS)  # only the bot's clock moves
    assert (world.status(approved), headlines(world)) == ("pending", ["Approved", "Commands"])


def test_a_run_can_be_cancelled_after_the_bots_clock_was_set_back(world, monkeypatch, approved):
    world.github.push(SHOP, approved.branch, MORE)
    world.settle()
    set_clocks(world, monkeypatch, HOURS, HOURS)
    world.settle(after=-HOURS)
    world.command("PAY-1", "/jira:cancel")
    assert headlines(world)[0] == "Cancelled"


def test_an_idle_poll_asks_jira_three_times_and_each_repository_once(world, approved):
    world.settle(after=5)
    poller = open_poller(world.wiring, world.ledger, world.now, world.warnings.append)
    poller.poll()
    jira, forge = len(world.jira.log), len(world.github.log)
    poller.poll()
    assert (len(world.jira.log) - jira, len(world.github.log) - forge) == (3, 1)
