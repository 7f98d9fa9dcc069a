import errno
from datetime import timedelta

import pytest

from council_bot.errors import Unavailable
from council_bot.reports.message import notice
from council_bot.reports.text import is_unfinished
from council_bot.service import job
from council_bot.service.recovery import FOUND_EMPTY
from council_bot.service.review import PUSHES_TO_STOP
from council_bot.work.services import Services
from integrations.storage.entries import ENTRY
from integrations.storage.ledger import MEMORY
from tests.support.model import approve, hang
from tests.support.reviewing import command_process
from tests.support.reviews import GUARDED, finds, headlines, standing
from tests.support.stored import spoil
from tests.support.world import Killed, lines_with
from workers.poller import open_poller


def received(world):
    world.jira.comment("PAY-1", "author", "/jira:council fresh")
    world.poll()
    world.step("commands")
    assert world.said("PAY-1")[-1].startswith("Received.")


def test_an_empty_redis_is_reported_and_a_lost_command_is_ended(world, approved):
    received(world)
    world.ledger.client.flushall()
    world.settle(after=5)
    assert world.warnings == [FOUND_EMPTY]
    verdict, lost = world.said("PAY-1")
    assert lost.startswith("Interrupted.") and "again" in lost
    assert verdict.startswith("Approved")


@pytest.mark.parametrize(("after", "opening"), [(0, "Approved"), (3600, "Interrupted.")])
def test_a_damaged_command_is_run_or_reported(world, approved, after, opening):
    received(world)
    (entry,) = world.ledger.open_requests()
    world._ahead += timedelta(seconds=after)
    world.poll()
    world.ledger.client.hset(ENTRY + entry.request.id, "document", "{")
    assert world.ledger.open_requests() == []
    world.settle()
    assert world.said("PAY-1")[-1].startswith(opening)


def test_the_service_goes_on_when_all_that_it_remembers_is_damaged(world, approved):
    world.poll()
    for key in world.ledger.client.keys(MEMORY + "*"):
        world.ledger.client.set(key, b"\xff{")
    world.settle()
    world.command("PAY-1", "/jira:council")
    assert world.said("PAY-1")[-1].startswith("Approved")


def test_a_damaged_run_does_not_block_its_pull_request(world, approved):
    for run in world.runs():
        spoil(world.wiring.archive, run.id)
    world.command("PAY-1", "/jira:council")
    assert world.said("PAY-1")[-1].startswith("Approved")


def test_a_thread_is_resolved_when_an_unpublished_run_saw_the_fix(world, vetoed, council_bot):
    world.model.script = finds(fixed=[standing(world)[0].id])
    world.github.push(vetoed.repository, vetoed.branch, {"refund.py": GUARDED})
    assert council_bot("review", vetoed.url).code == 0
    assert not vetoed.inline[0].resolved
    world.model.script = finds()
    world.push(vetoed, {"more.py": "MORE = 1\n"})
    assert vetoed.inline[0].resolved


def test_a_dry_run_quotes_no_cost_for_a_run_that_would_be_reused(world, pull, council_bot):
    run_id = council_bot("review", pull.url, "--format", "json").json["id"]
    [cost] = lines_with(council_bot("review", pull.url, "--dry-run").out, run_id)
    assert "$" not in cost
    assert "Cost: about $" in council_bot("review", pull.url, "--dry-run", "--fresh").out


def test_a_running_poller_notices_once_that_redis_was_emptied(world):
    poller = open_poller(world.wiring, world.ledger, world.now, world.warnings.append)
    poller.poll()
    assert world.warnings == []
    world.ledger.client.flushall()
    poller.poll()
    poller.poll()
    assert world.warnings == [FOUND_EMPTY]


def test_a_full_disk_is_a_passing_fault_of_a_job(world, pull, monkeypatch):
    def no_room(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("integrations.git.cache.Clone.keep", no_room)
    with pytest.raises(Unavailable, match=r"disk .* is full"):
        world.move("PAY-1")
    assert world.said("PAY-1") == []


def test_sigterm_ends_the_run_and_its_status(world, pull):
    def stop(asked):
        if asked.role == "code-reviewer":
            process.terminate()
        return hang()

    world.model.script = stop
    with command_process("review", pull.url, "--post") as process:
        assert "Stopped by SIGTERM" in process.communicate()[1]
    assert (world.runs()[0].state, world.status(pull)) == ("cancelled", "error")


def test_a_lost_command_is_known_by_its_marker_and_not_by_its_words(world, approved, monkeypatch):
    monkeypatch.setattr(
        job, "notice", lambda title, text: notice(title.replace("Received", "On it"))
    )
    world.jira.comment("PAY-1", "author", "/jira:council fresh")
    world.poll()
    world.step("commands")
    world.ledger.client.flushall()
    world.settle(after=5)
    assert headlines(world) == ["Approved", "Interrupted"]
    assert not any(is_unfinished(comment.body) for comment in world.jira.comments("PAY-1"))


def test_a_lost_command_that_waited_for_the_pushes_to_stop_is_ended(world, approved):
    def push_once(asked):
        world.model.script = approve
        world.github.push(approved.repository, approved.branch, {"refund.py": GUARDED})
        return approve(asked)

    world.model.script = push_once
    world.jira.comment("PAY-1", "author", "/jira:review fresh")
    world.settle()
    assert PUSHES_TO_STOP in [entry.request.waiting_for for entry in world.ledger.open_requests()]
    assert is_unfinished(world.jira.comments("PAY-1")[-1].body)
    world.ledger.client.flushall()
    world.settle(after=5)
    assert headlines(world)[1] == "Interrupted"


def test_a_lost_commands_calls_are_in_the_cost_of_the_run_that_is_taken_over(
    world, approved, monkeypatch
):
    save = Services.save

    def save_or_die(services, run, guard):
        if run.exchanges:
            raise Killed
        save(services, run, guard)

    received(world)
    with monkeypatch.context() as patch:
        patch.setattr(Services, "save", save_or_die)
        world.step()
    world.ledger.client.flushall()
    world.settle(after=5)
    run = world.runs()[0]
    assert run.state == "done" and not run.exchanges
    assert 0 < run.usage.cost_usd == pytest.approx(world.wiring.spending.spent_on(run.id), abs=1e-5)
