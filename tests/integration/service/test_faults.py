from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from council_bot.domain.verdict import Reason, Why
from council_bot.errors import LeaseLost
from council_bot.ports import Reservation
from council_bot.reports.words import DECISIONS
from council_bot.retry import QUICK_FAULTS
from council_bot.service.dispatch import FAILED_ALWAYS, FAULTS_UNTIL_TOLD
from council_bot.work.guard import Guard
from integrations.fakes.server import Answer
from integrations.storage.entries import queue_name
from tests.support.faults import answering, is_write
from tests.support.model import approve, error, out_of_tokens, say, use
from tests.support.reviews import GUARDED, finds, headlines, overdraft, standing
from tests.support.world import Killed

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    """Every passing fault goes straight back to the queue, whose clock the test moves."""

    def give_up(retry, error, attempt):
        raise error

    monkeypatch.setattr("council_bot.retry.Retry._pause", give_up)


def answered(world):
    return Counter(asked.role for asked in world.model.asked if asked.delivered)


def wait_out(world, retries):
    for _ in range(retries):
        world.settle(after=31)


@pytest.mark.parametrize("service", ["jira", "github"])
@pytest.mark.parametrize("status", [429, 503])
def test_an_outage_while_publishing_loses_nothing_and_repeats_no_call(world, pull, service, status):
    with answering(
        getattr(world, service), Answer(status, headers={"Retry-After": "20"}), is_write
    ):
        world.move("PAY-1")
        wait_out(world, FAULTS_UNTIL_TOLD + 1)
        assert headlines(world) == (["Delayed"] if service == "github" else [])
    wait_out(world, 1)
    assert (headlines(world), len(pull.reviews), world.status(pull)) == (["Approved"], 1, "success")
    assert set(answered(world).values()) == {1}


def test_a_push_during_an_outage_of_the_forge_is_seen_after_it(world, approved):
    with answering(world.github, Answer(503, headers={"Retry-After": "20"})):
        world.github.push(approved.repository, approved.branch, {"refund.py": GUARDED})
        world.settle(after=3600)
        world.settle(after=3600)
        assert world.ledger.health().error
    world.settle()
    world.settle(after=121)
    assert world.runs()[0].head == approved.head


@pytest.mark.parametrize(
    ("service", "end"), [("jira", "Approved"), ("github", "Given up after a day")]
)
def test_no_outage_lasts_so_long_that_a_request_ends_unheard_of(
    world, pull, monkeypatch, service, end
):
    monkeypatch.setattr("council_bot.service.dispatch.MOST_FAULTS", 2)
    world.jira.move("PAY-1", "In Review")
    world.poll()
    with answering(getattr(world, service), Answer(503, headers={"Retry-After": "20"})):
        wait_out(world, 5)
    wait_out(world, 1)
    assert headlines(world) == [end]


def test_a_wrong_forge_token_is_told_at_once_and_the_review_follows_its_repair(world, pull):
    token, world.github.token = world.github.token, "another"
    world.move("PAY-1")
    wait_out(world, 2)
    [said] = world.said("PAY-1")
    assert "GITHUB_TOKEN" in said
    world.github.token = token
    wait_out(world, 1)
    assert headlines(world) == ["Approved"]


def test_an_outage_of_the_model_is_waited_out_with_one_notice(world, pull):
    world.model.script = lambda a: error(529) if a.role == "test-strategist" else approve(a)
    world.move("PAY-1")
    wait_out(world, FAULTS_UNTIL_TOLD + 1)
    assert (headlines(world), pull.reviews) == (["Delayed"], [])
    world.model.script = approve
    wait_out(world, 1)
    assert (headlines(world), len(world.runs())) == (["Approved"], 1)
    assert list(answered(world).values()) == [1, 1, 1, 1]


def test_the_approval_goes_when_the_review_of_a_push_is_delayed(world, approved, monkeypatch):
    monkeypatch.setattr("council_bot.service.dispatch.FAULTS_UNTIL_TOLD", 1)
    world.model.script = lambda asked: error(529)
    world.push(approved, {"refund.py": GUARDED})
    wait_out(world, 1)
    assert (headlines(world), world.jira.labels("PAY-1")) == (["Delayed"], [])
    assert [review.state for review in approved.reviews] == ["DISMISSED", "COMMENTED"]


def test_a_review_waits_through_hours_of_outage_and_keeps_the_cause_and_its_next_try(world, pull):
    world.model.script = lambda asked: error(529)
    world.move("PAY-1")
    wait_out(world, QUICK_FAULTS)
    world.settle(after=3 * 3600)
    [run] = world.runs()
    assert (headlines(world), run.state) == (["Delayed"], "waiting")
    assert "HTTP 529" in run.waiting_cause
    assert (run.next_try_at - world.now()).total_seconds() == pytest.approx(300, abs=5)
    world.model.script = approve
    world.settle(after=301)
    [run] = world.runs()
    assert (headlines(world), run.waiting_cause, run.next_try_at) == (["Approved"], None, None)


def test_a_reply_between_two_outages_makes_the_pause_short_again(world, pull):
    world.model.script = lambda asked: error(529)
    world.move("PAY-1")
    wait_out(world, QUICK_FAULTS)
    world.model.script = lambda a: error(529) if a.role == "test-strategist" else approve(a)
    world.settle(after=301)
    [run] = world.runs()
    assert (run.next_try_at - world.now()).total_seconds() < 5


def test_a_review_waits_as_long_as_the_model_asks(world, pull):
    world.model.script = lambda asked: error(429, retry_after=900)
    world.move("PAY-1")
    [run] = world.runs()
    assert (run.next_try_at - world.now()).total_seconds() == pytest.approx(900, abs=5)


def test_an_outage_of_the_model_that_lasts_ends_as_incomplete(world, pull, monkeypatch):
    monkeypatch.setattr("council_bot.service.dispatch.MOST_FAULTS", QUICK_FAULTS)
    world.model.script = lambda asked: error(529)
    world.command("PAY-1", "/jira:review")
    wait_out(world, QUICK_FAULTS)
    assert (headlines(world), world.status(pull)) == ([DECISIONS["incomplete"]], "error")


@pytest.mark.parametrize("reply", [error(401), Answer(200), out_of_tokens(), say("Looks fine!")])
def test_r12_a_model_that_gives_nothing_usable_is_its_own_outcome(world, pull, reply):
    world.configure(projects={"PAY": {"preset": "quick", "transitions": {"approved": "Done"}}})
    world.model.script = lambda asked: reply
    world.move("PAY-1")
    wait_out(world, QUICK_FAULTS)
    assert (headlines(world), world.status(pull)) == ([DECISIONS["incomplete"]], "error")
    assert (world.jira.status("PAY-1"), world.jira.labels("PAY-1")) == ("In Review", [])
    assert pull.reviews == []


def test_r12_a_silent_security_auditor_holds_back_approval_and_is_alone_asked_again(world, pull):
    world.model.script = lambda a: error(400) if a.role == "security-auditor" else approve(a)
    world.move("PAY-1")
    cause = world.verdict_in(world.said("PAY-1")[0]).cause
    assert cause == Reason.of(Why.SILENT_VETO_HOLDER, member="security-auditor")
    world.model.script = approve
    world.command("PAY-1", "/jira:council")
    assert headlines(world) == ["Approved"]
    assert list(answered(world).values()) == [1, 1, 1, 1]


def test_work_over_the_daily_cap_is_put_off_until_the_next_day(world, pull):
    world.configure(limits={"usd_per_day": 1})
    spending, today = world.wiring.spending, world.now().date()
    spending.reserve(Reservation("others", today, 1), 1, 1)
    world.move("PAY-1")
    assert (headlines(world), world.model.asked) == (["Put off"], [])
    world.settle(after=DAY)
    assert (headlines(world), len(world.runs())) == (["Approved"], 1)


def test_a_long_outage_does_not_turn_the_daily_cap_into_a_failure(world, pull):
    world.configure(limits={"usd_per_day": 0})
    with answering(world.github, Answer(503, headers={"Retry-After": "20"})):
        world.move("PAY-1")
        wait_out(world, QUICK_FAULTS)
    world.settle(after=301)
    assert headlines(world) == ["Put off"]


def test_r10_a_model_that_keeps_asking_for_tools_stops_at_the_cap_with_one_notice(world, pull):
    world.configure(limits={"usd_per_run": 1})
    costly = replace(use("read_file", path="refund.py"), output_tokens=8_000)
    world.model.script = lambda asked: costly
    world.jira.move("PAY-1", "In Review")
    for _ in range(20):
        world.poll()
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(world.step, [None] * 4))
    world.settle()
    [run] = world.runs()
    assert 0.3 < run.usage.cost_usd <= 1
    assert (headlines(world), pull.reviews) == ([DECISIONS["incomplete"]], [])
    assert "usd_per_run" in world.said("PAY-1")[0]


@pytest.fixture
def dying(monkeypatch):
    """The worker dies before the first try of each write, and again after the write is stored."""
    write, deaths = Guard.write, []

    def write_or_die(guard, action, *arguments, **options):
        name = (action.__name__, repr(arguments))
        if (name, "before") not in deaths:
            deaths.append((name, "before"))
            raise Killed
        result = write(guard, action, *arguments, **options)
        if (name, "after") not in deaths:
            deaths.append((name, "after"))
            raise Killed
        return result

    monkeypatch.setattr(Guard, "write", write_or_die)
    monkeypatch.setattr("council_bot.service.dispatch.MOST_CRASHES", 100)
    return deaths


def test_f11_a_job_killed_before_and_after_each_write_doubles_nothing(world, pull, dying):
    world.configure(projects={"PAY": {"transitions": {"approved": "Done"}}})
    world.model.script = finds(overdraft())
    world.jira.move("PAY-1", "In Review")
    world.command("PAY-1", "/jira:help")
    assert sorted(headlines(world)) == ["Changes requested", "Commands"]
    assert (len(pull.reviews), world.status(pull)) == (1, "failure")
    world.command("PAY-1", "/jira:council")
    world.model.script = finds(fixed=[standing(world)[0].id])
    world.push(pull, {"refund.py": GUARDED})

    assert sorted(headlines(world)) == ["Approved", "Commands"]
    assert (len(pull.reviews), len(pull.comments), len(world.runs())) == (2, 1, 2)
    assert [comment.resolved for comment in pull.inline] == [True]
    assert (world.status(pull), world.jira.status("PAY-1")) == ("success", "Done")
    assert world.jira.labels("PAY-1") == ["council-approved"]
    prompts = [asked.text for asked in world.model.asked]
    assert len(prompts) == len(set(prompts))
    assert {action for (action, _), _ in dying} == {
        *("set_status", "submit_review", "add_comment", "edit_comment"),
        *("keep_approval", "delete_comment", "resolve", "relabel", "transition"),
    }


def test_a_dismissal_killed_at_each_write_is_recorded_once(world, vetoed, dying):
    world.command("PAY-1", f"/jira:dismiss {standing(world)[0].id} by design", "lead")
    assert headlines(world) == ["Approved"]
    assert (len(world.runs()[0].dismissals), len(vetoed.reviews)) == (1, 2)


def test_a_job_that_kills_every_worker_ends_with_a_notice_and_a_final_status(
    world, pull, monkeypatch
):
    def die(*arguments):
        raise Killed

    monkeypatch.setattr("council_bot.review.pull.review_change", die)
    monkeypatch.setattr("council_bot.service.dispatch.MOST_CRASHES", 2)
    world.move("PAY-1")
    [said] = world.said("PAY-1")
    assert FAILED_ALWAYS in said and world.status(pull) == "error"


def test_a_verdict_that_a_frozen_worker_withdrew_late_is_put_back(world, approved):
    world.github.push(approved.repository, "release", {"notes.md": "More.\n"})
    world.github.retarget(approved, "release")
    world.poll()
    [request] = [entry.request for entry in world.ledger.open_requests()]
    frozen = world.ledger.claim(request.id, request.format, queue_name("commands", "PAY"))
    frozen.lease.release()
    world.settle()
    world.settle(after=121)
    assert headlines(world) == ["Approved"]

    late = next(call for call, _ in world.jira.log if b"A new review follows" in call.body)
    world.jira.handle(late)
    assert not world.ledger.settle(frozen, None)
    world.settle()

    assert headlines(world) == ["Approved"]


def test_a_late_copy_of_an_earlier_requests_comment_is_deleted(world, approved):
    late = next(call for call, _ in world.jira.log if call.method == "POST")
    world.jira.handle(late)
    world.command("PAY-1", "/jira:help")
    assert headlines(world) == ["Approved", "Commands"]


def test_a_worker_that_lost_its_lease_begins_no_further_call(world, pull):
    def lapse(asked):
        for key in world.ledger.client.keys("council:lease:*"):
            world.ledger.client.delete(key)
        return approve(asked)

    world.model.script = lapse
    world.jira.move("PAY-1", "In Review")
    world.poll()
    with pytest.raises(LeaseLost):
        world.step()
    assert len(world.model.asked) == 1
