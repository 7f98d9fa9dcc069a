from datetime import timedelta

import pytest

from council_bot.domain.ticket import Status
from council_bot.errors import ConfigError
from council_bot.service.poll import review_statuses
from integrations.fakes.jira import STATUSES
from integrations.fakes.server import Answer
from tests.support.faults import answering, writes
from tests.support.jira import JiraStandIn, Transition
from tests.support.reviews import FILES, finds, headlines, overdraft
from tests.support.world import SHOP

REFUSED = Answer(400, {"errorMessages": ["Field 'labels' cannot be set."], "errors": {}})


def test_a_first_start_reviews_what_is_in_review_and_replays_no_command(world):
    world.jira.add_project("OPS")
    for key in ("OPS-1", "OPS-2"):
        world.pull(key, FILES)
        world.jira.comment(key, "author", "/jira:help")
    world.jira.move("OPS-1", "In Review")
    world.configure(projects={"OPS": {"repositories": [SHOP]}})
    world.settle(after=5)
    world.settle(after=30)
    assert (headlines(world, "OPS-1"), world.said("OPS-2")) == (["Approved"], [])


def test_a_ticket_created_in_review_is_reviewed(world):
    world.jira.add_ticket("PAY-1", "Refund an order", status="In Review")
    world.pull("PAY-1", FILES)
    world.settle()
    assert headlines(world) == ["Approved"]


def test_what_happened_during_days_of_downtime_is_caught_up_on(world, approved):
    world.pull("PAY-2", FILES)
    world.jira.move("PAY-2", "In Review")
    world.jira.comment("PAY-1", "author", "/jira:help")
    head = world.github.push(SHOP, approved.branch, {"more.py": "MORE = 1\n"})
    world.settle(after=timedelta(days=3).total_seconds())
    world.settle(after=121)
    assert headlines(world, "PAY-2") == ["Approved"]
    assert headlines(world) == ["Approved", "Commands"]
    assert head[:7] in world.said("PAY-1")[0]


def test_two_pollers_that_see_the_same_events_queue_each_once(world, pull):
    world.jira.move("PAY-1", "In Review")
    world.jira.comment("PAY-1", "author", "/jira:help")
    pending = [world.poll]

    def second_poller_overtakes(call, handle):
        answer = handle()
        if "search" in call.path and pending:
            pending.pop()()
        return answer

    world.jira.intercept = second_poller_overtakes
    world.poll()
    assert not pending
    assert sorted(e.request.action for e in world.ledger.open_requests()) == ["council", "help"]


def test_j1_an_expired_token_is_unhealthy_and_loses_no_event(world, pull):
    token, world.jira.token = world.jira.token, "another"
    world.move("PAY-1")
    world.settle(after=3600)
    assert world.ledger.health().login_refused
    assert "JIRA_API_TOKEN" in world.warnings[-1]
    world.jira.token = token
    world.settle()
    assert world.ledger.health().error is None
    assert headlines(world) == ["Approved"]


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Istanbul"])
@pytest.mark.parametrize("data_center", [False, True])
def test_j2_j3_one_review_whatever_the_zone_and_however_often_the_ticket_is_touched(
    world, monkeypatch, zone, data_center
):
    with JiraStandIn(time_zone=zone, data_center=data_center, clock=world.now) as jira:
        jira.token, world.jira = world.jira.token, jira
        monkeypatch.setenv("JIRA_URL", jira.url)
        monkeypatch.setenv("JIRA_EMAIL", jira.email or "")
        world.pull("PAY-1", FILES)
        world.settle(after=60)
        world.move("PAY-1")
        before = len(writes(jira, world.github))
        for touch in range(3):
            jira.edit("PAY-1", "automation", assignee=f"person {touch}")
            world.settle(after=900)
        assert headlines(world) == ["Approved"]
        assert (len(world.runs()), len(writes(jira, world.github))) == (1, before)


def test_j5_the_last_of_120_comments_is_a_command_that_runs_once(world, pull):
    for number in range(119):
        world.jira.comment("PAY-1", "author", f"Note {number}")
    world.command("PAY-1", "/jira:review")
    world.settle(after=30)
    assert headlines(world) == ["Approved"]
    assert [asked.role for asked in world.model.asked] == ["generalist"]


def test_j6_an_entry_into_review_is_seen_behind_45_edits(world, approved):
    world.jira.issues["PAY-1"].comments.clear()
    world.jira.move("PAY-1", "In Progress")
    world.jira.move("PAY-1", "In Review")
    for number in range(45):
        world.jira.edit("PAY-1", summary=f"Edit {number}")
    world.settle()
    world.settle(after=30)
    assert headlines(world) == ["Approved"]


def test_j12_every_comment_on_a_service_desk_is_internal_and_customers_command_nothing(world):
    world.jira.add_project("HELP", service_desk=True)
    world.jira.add_user("customer", kind="customer")
    world.configure(projects={"HELP": {"repositories": [SHOP]}})
    world.poll()
    world.pull("HELP-1", FILES)
    world.move("HELP-1")
    world.command("HELP-1", "/jira:help", "customer")
    world.command("HELP-1", "/jira:council no-such-preset")
    verdict, refusal = world.said("HELP-1")
    assert world.verdict_in(verdict).decision == "approved" and "no-such-preset" in refusal
    ours = [c for c in world.jira.comments("HELP-1") if c.author == world.jira.bot]
    assert [comment.internal for comment in ours] == [True, True]


@pytest.mark.parametrize("offered", [True, False])
def test_j13_the_transition_is_picked_by_where_it_leads_or_its_lack_is_told(world, pull, offered):
    rework = Transition("11", "Rework", Status("3", "In Progress"))
    world.jira.projects["PAY"].transitions = [rework] if offered else []
    world.configure(projects={"PAY": {"transitions": {"changes_requested": "In Progress"}}})
    world.model.script = finds(overdraft())
    world.move("PAY-1")
    assert headlines(world) == ["Changes requested"]
    assert world.jira.status("PAY-1") == ("In Progress" if offered else "In Review")
    assert ("In Progress" in world.said("PAY-1")[0]) is not offered


def test_j14_a_translated_status_is_found_and_an_unknown_one_lists_the_real_ones(world):
    world.jira.add_project("PAY", statuses=[*STATUSES[:3], Status("10307", "Gereed", "Done")])
    world.configure(projects={"PAY": {"transitions": {"approved": "Done"}}})
    world.pull("PAY-1", FILES)
    world.move("PAY-1")
    assert world.jira.status("PAY-1") == "Gereed"
    world.configure(projects={"PAY": {"review_status": "Nakijken"}})
    with pytest.raises(ConfigError, match=r"Nakijken.*Gereed"):
        review_statuses(world.wiring.config, world.wiring.tracker())


def test_j15_a_refused_label_is_a_note_and_a_spaced_one_a_config_error(world, pull):
    with answering(world.jira, REFUSED, lambda c: c.method == "PUT" and "comment" not in c.path):
        world.move("PAY-1")
        world.settle(after=30)
    assert (headlines(world), len(world.runs())) == (["Approved"], 1)
    assert REFUSED.data["errorMessages"][0] in world.said("PAY-1")[0]
    world.configure(council={"jira": {"labels": {"reviewed": "needs work"}}})
    with pytest.raises(ConfigError, match="reviewed"):
        world.poll()


def test_r9_our_own_comments_bots_and_edits_trigger_nothing(world, vetoed):
    world.command("PAY-1", "/jira:help")
    before = (len(world.model.asked), len(writes(world.jira, world.github)))
    world.jira.comment("PAY-1", world.jira.add_user("automation", kind="app"), "/jira:review")
    world.jira.edit_comment("PAY-1", world.jira.comment("PAY-1", "author", "Hm"), "/jira:review")
    for _ in range(10):
        world.settle(after=30)
    assert (len(world.model.asked), len(writes(world.jira, world.github))) == before


def test_a_ticket_that_could_not_be_reviewed_is_not_told_so_again_at_its_next_edit(world):
    many = "h2. Acceptance criteria\n" + "".join(f"* Rule {n}\n" for n in range(201))
    world.pull("PAY-1", FILES, many)
    world.move("PAY-1")
    world.settle(after=3600)
    world.jira.edit("PAY-1", summary="Refund orders")
    world.settle(after=30)
    [said] = world.said("PAY-1")
    assert "201" in said.splitlines()[0] and not world.model.asked


def test_each_project_has_its_own_status_repositories_preset_and_people(world, pull):
    world.jira.add_project("OPS", statuses=[*STATUSES, Status("7", "Checking")])
    world.github.add_repository("acme/ops", {"README.md": "# ops\n"})
    ops = {"review_status": "Checking", "repositories": ["acme/ops"], "preset": "single"}
    world.configure(projects={"OPS": ops})
    world.poll()
    world.pull("OPS-1", FILES, repository="acme/ops")
    world.jira.link_pull("OPS-1", pull.url)
    world.move("OPS-1")
    assert world.said("OPS-1") == []
    world.move("OPS-1", "Checking")
    world.move("PAY-1")
    world.command("OPS-1", "/jira:dismiss F-123456 by design", "lead")
    assert [(run.ticket, run.plan.preset) for run in world.runs()] == [
        ("PAY-1", "standard"),
        ("OPS-1", "single"),
    ]
    assert headlines(world, "OPS-1") == ["Approved", "Not allowed"]


@pytest.mark.parametrize("where", ["project", "repository"])
def test_leaving_shadow_mode_posts_each_verdict_once_and_at_no_cost(world, pull, where):
    def set_shadow(shadow):
        if where == "project":
            world.configure(projects={"PAY": {"shadow": shadow}})
        else:
            world.configure(repositories=[{"match": pull.repository, "shadow": shadow}])

    set_shadow(True)
    world.move("PAY-1")
    world.settle(after=60)
    assert writes(world.jira, world.github) == []
    calls = len(world.model.asked)
    set_shadow(False)
    world.settle(after=60)
    assert (world.status(pull), headlines(world, "PAY-1")) == ("success", ["Approved"])
    written = writes(world.jira, world.github)
    world.settle(after=60)
    assert (writes(world.jira, world.github), len(world.model.asked)) == (written, calls)


def test_shadow_mode_reviews_and_archives_and_writes_nothing(world, pull):
    world.configure(projects={"PAY": {"shadow": True, "transitions": {"approved": "Done"}}})
    world.move("PAY-1")
    world.push(pull, {"more.py": "MORE = 1\n"})
    for command in ("help", "status", "cancel", "council", "council nonsense", "dismiss F-1 no"):
        world.command("PAY-1", f"/jira:{command}")
    assert [(run.shadow, run.verdict.decision) for run in world.runs()] == [(True, "approved")] * 2
    assert writes(world.jira, world.github) == []


def moved_during_a_slow_forge_read(world, seconds, webhook=False):
    """Polls three new pull requests. Returns the tickets in the queue at the last one."""
    for number in (1, 2, 3):
        world.pull(f"PAY-{number}", FILES)
    world.wait(60)
    slow, queued = [], []

    def reading(call, handle):
        if call.path.endswith("/reviews"):
            if not slow:
                world.jira.move("PAY-1", "In Review")
                world.wait(seconds)
                if webhook:
                    world.ledger.wake_poller()
            slow.append(call)
            queued[:] = [each.request.ticket_key for each in world.ledger.open_requests()]
        return handle()

    world.github.intercept = reading
    world.poll()
    world.github.intercept = lambda call, handle: handle()
    assert len(slow) == 3
    return [key for key in queued if key.startswith("PAY")]


@pytest.mark.parametrize(
    ("seconds", "webhook", "queued"), [(31, False, ["PAY-1"]), (3, True, ["PAY-1"]), (3, False, [])]
)
def test_a_ticket_does_not_wait_for_a_long_read_of_the_forge(world, seconds, webhook, queued):
    assert moved_during_a_slow_forge_read(world, seconds, webhook) == queued
    assert world.ledger.poller_woken() == webhook
    world.settle()
    assert (headlines(world), len(world.runs())) == (["Approved"], 1)


def test_the_forge_is_read_to_the_end_when_jira_fails_meanwhile(world):
    failing_from = world.now() + timedelta(seconds=90)
    world.jira.intercept = lambda call, handle: REFUSED if world.now() > failing_from else handle()
    assert moved_during_a_slow_forge_read(world, 60) == []
    world.jira.intercept = lambda call, handle: handle()
    world.settle()
    assert headlines(world) == ["Approved"]
