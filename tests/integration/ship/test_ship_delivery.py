from dataclasses import replace

import pytest

from council_bot.domain.pull_request import Opinion
from council_bot.fix.report import headline
from council_bot.ship.report import status_line, wait_timed_out
from integrations.fakes.server import Answer
from integrations.forges.github import GitHub
from integrations.jira.tracker import JiraTracker
from tests.support.building import BRANCH, KEY, RIGHT, WRONG, write
from tests.support.faults import answering
from tests.support.model import say
from tests.support.reviews import FILES, finds, overdraft, while_reviewing
from tests.support.world import SHOP, lines_with, tells


def is_merge(call):
    return call.path.endswith("/merge")


@pytest.fixture
def awaiting_approval(shop):
    shop.set(merge=True)
    shop.ship()
    assert shop.state == "a person's approval"
    return shop.pull


@pytest.mark.parametrize("state", [None, "pending"])
def test_no_ci_result_is_not_a_pass_and_the_wait_holds_no_worker(shop, world, state):
    shop.ci = lambda sha: state
    pull = shop.open_pull()
    shop.github.set_status(SHOP, pull.head, "council", "success")
    shop.ship()
    assert shop.state == "CI"
    assert [entry.state for entry in world.ledger.open_requests()] == ["waiting"]
    assert not world.model.asked
    shop.github.set_status(SHOP, pull.head, "ci", "success")
    shop.later()
    assert shop.state == "done"
    assert len(world.said(KEY)) == 1


def test_the_wait_for_ci_ends_and_no_ci_spares_it(shop, world):
    shop.ci = lambda sha: None
    shop.open_pull()
    shop.set(wait_hours=2)
    shop.ship()
    shop.later(3600)
    assert shop.state == "CI"
    said = shop.later(3700)
    assert shop.stopped_at("ci") == wait_timed_out("CI", 2, "PAY")
    assert "projects.PAY.ship.no_ci" in said
    assert not world.ledger.open_requests()
    shop.set(no_ci=[SHOP])
    shop.ship()
    assert [event for event in shop.noted(SHOP) if f"{SHOP}#1" not in event], (
        "it names the repository"
    )
    assert shop.run.state == "done"


def test_red_ci_is_mended_where_the_checks_reproduce_it_and_then_needs_a_person(shop):
    states = ["failure"]
    shop.ci = lambda sha: states.pop() if states else "success"
    pull = shop.open_pull({"shop.py": WRONG})
    shop.crew.turns["fix"] = [write("shop.py", RIGHT)]
    shop.set(merge=True)
    said = shop.ship()
    [fix] = shop.world.runs("iterate")
    failed, pushed = shop.noted(fix.head[:7])
    _, passed = shop.noted(pull.head[:7])  # so its own push is not told as someone else's
    assert pushed.startswith(headline(fix)) and fix.patch.commit == pull.head
    assert said.index(failed) < said.index(headline(fix)) < said.index(passed)
    assert (shop.read("shop.py"), pull.merged) == (RIGHT, False)
    shop.github.approve(pull, "lead")
    shop.later()
    assert pull.merged


def test_red_ci_that_the_checks_do_not_reproduce_is_told_even_under_no_ci(shop, world):
    shop.ci = lambda sha: "failure"
    shop.open_pull()
    shop.set(no_ci=[SHOP])
    said = shop.ship()
    assert lines_with(shop.stopped_at("ci"), "acme/shop#1", "(ci)")
    [fix] = world.runs("iterate")[0].patch.fixes
    assert (fix.kind, fix.state) == ("ci", "skipped") and tells(said, fix.why)
    assert (world.model.asked, shop.jira.status(KEY)) == ([], "In Progress")


def test_a_push_during_the_wait_for_ci_starts_it_again(shop, world):
    shop.ci = lambda sha: "pending"
    pull = shop.open_pull()
    first = pull.head
    shop.ship()
    second = shop.github.push(SHOP, pull.branch, {"more.py": "x = 1\n"})
    shop.github.set_status(SHOP, first, "ci", "success")
    assert f"Someone pushed {second[:7]}" in shop.later()
    assert (shop.run.state, world.runs()) == ("waiting", [])


@pytest.mark.parametrize(
    ("script", "why"),
    [
        (finds(overdraft(), member="generalist"), "still asks for changes"),
        (lambda asked: say("Hm."), "review is incomplete"),
    ],
)
def test_a_review_that_does_not_pass_is_not_called_done(shop, script, why):
    pull = shop.open_pull(FILES)
    shop.crew.otherwise = script
    shop.set(merge=True)
    assert why in shop.ship()
    assert (shop.run.state, shop.jira.status(KEY), pull.merged) == ("failed", "In Progress", False)


def test_merging_is_off_by_default(shop):
    pull = shop.open_pull()
    shop.github.approve(pull, "lead")
    shop.ship()
    assert shop.merged_into is None
    assert not pull.merged


def test_a_persons_own_pull_request_merges_without_an_approval(shop):
    pull = shop.open_pull()
    shop.set(merge=True)
    shop.ship()
    assert shop.noted("acme/shop#1", pull.head[:7], "main")
    assert shop.merged_into == "main"
    assert (pull.merged, shop.github.read(SHOP, "main", "shop.py")) == (True, RIGHT)


def test_a_persons_objection_holds_any_merge(shop):
    pull = shop.open_pull()
    shop.github.review(pull, "lead", "CHANGES_REQUESTED")
    shop.set(merge=True)
    shop.ship()
    assert shop.state == "a person's approval"
    assert not pull.merged


@pytest.mark.parametrize("merger", ["the bot", "a person"])
def test_the_ticket_moves_on_once_it_is_merged(shop, world, awaiting_approval, merger):
    world.configure(projects={"PAY": {"transitions": {"merged": "Done"}}})
    shop.later()
    assert shop.jira.status(KEY) == "In Review"
    if merger == "the bot":
        shop.github.approve(awaiting_approval, "lead")
    else:
        awaiting_approval.state, awaiting_approval.merged = "closed", True
    shop.later()
    assert (shop.jira.status(KEY), shop.run.state) == ("Done", "done")


def test_an_approval_of_an_older_commit_does_not_count(shop, world, awaiting_approval):
    pull = awaiting_approval
    shop.github.approve(pull, "lead")
    shop.ci = lambda sha: "pending"
    head = shop.github.push(SHOP, BRANCH, {"more.py": "x = 1\n"})
    shop.later(1)
    assert shop.state == "CI"
    assert shop.jira.labels(KEY) == []
    shop.github.set_status(SHOP, head, "ci", "success")
    shop.later()
    assert shop.state == "a person's approval"
    assert "Approved" in shop.later()
    assert not pull.merged
    shop.github.approve(pull, "lead")
    shop.later()
    assert pull.merged and shop.noted(head[:7], "main")
    assert (len(world.said(KEY)), len(world.runs())) == (1, 2)


def test_an_approval_that_names_no_commit_counts_only_if_given_after_the_push(
    shop, awaiting_approval, monkeypatch
):
    opinions = [Opinion("lead", True, None)]
    monkeypatch.setattr(GitHub, "opinions", lambda forge, pull: opinions)
    shop.github.push(SHOP, BRANCH, {"more.py": "x = 1\n"})
    shop.later()
    assert shop.state == "a person's approval"
    opinions.append(Opinion("second-lead", True, None))
    shop.later()
    assert shop.merged_into == "main"


def test_a_push_at_the_moment_of_the_merge_is_not_merged(shop):
    pull, pushes = shop.open_pull(), [{"late.py": "x = 1\n"}]

    def push_first(call):
        if is_merge(call) and pushes:
            shop.ci = lambda sha: "pending"
            shop.github.push(SHOP, pull.branch, pushes.pop())
        return False

    shop.set(merge=True)
    with answering(shop.github, None, push_first):
        shop.ship()
    assert "waiting for CI" in shop.later()
    assert not pull.merged


@pytest.mark.parametrize(("status", "tries"), [(405, 1), (503, 5)])
def test_a_merge_that_the_forge_turns_down_ends_in_a_message(shop, world, status, tries):
    shop.open_pull()
    shop.set(merge=True)
    merges = []

    def is_counted(call):
        merges.append(is_merge(call))
        return merges[-1]

    with answering(shop.github, Answer(status, {"message": "Not mergeable"}), is_counted):
        shop.ship()
        for _ in range(6):
            shop.later()
    assert "acme/shop#1" in shop.stopped_at("merge") and shop.run.shipment.merge_tries == tries
    assert sum(merges) == tries
    assert not world.ledger.open_requests()
    shop.ship()
    assert shop.merged_into == "main"


def test_a_ticket_that_moved_on_is_not_pulled_back_by_the_merge(shop, awaiting_approval):
    shop.jira.move(KEY, "Done")
    shop.github.approve(awaiting_approval, "lead")
    shop.later()
    assert shop.merged_into == "main"
    assert shop.jira.status(KEY) == "Done"


@pytest.mark.parametrize(
    ("change", "told", "state"),
    [
        ("merged", "was merged at", "done"),
        ("draft", "is a draft now", "failed"),
        ("closed", "was closed without a merge", "failed"),
    ],
)
def test_what_a_person_does_to_the_pull_request_ends_the_wait(
    shop, awaiting_approval, change, told, state
):
    setattr(awaiting_approval, change, True)
    assert told in shop.later()
    assert shop.run.state == state


def test_after_its_pull_request_was_closed_a_new_command_builds_afresh(shop, awaiting_approval):
    awaiting_approval.closed = True
    shop.later()
    assert "Opened acme/shop#2" in shop.ship()


def test_a_cancel_ends_the_wait_at_once(shop, world, awaiting_approval):
    world.command(KEY, "/jira:cancel")
    assert (shop.run.state, shop.run.shipment.phase) == ("cancelled", "merge")
    assert tells(world.said(KEY)[0], status_line(shop.run))
    shop.github.approve(awaiting_approval, "lead")
    shop.later()
    assert (awaiting_approval.merged, world.ledger.open_requests()) == (False, [])


@pytest.mark.parametrize("lagging", ["change", "status"])
def test_a_poll_that_sees_half_of_the_bots_own_move_starts_no_review(
    shop, world, monkeypatch, lagging
):
    pull, activity = shop.open_pull(), JiraTracker.activity
    before = world.wiring.tracker().ticket(KEY)
    shop.ship()
    half = {"status_changes": []} if lagging == "change" else {"ticket": before}
    with monkeypatch.context() as patch:
        patch.setattr(
            JiraTracker, "activity", lambda *a: [replace(e, **half) for e in activity(*a)]
        )
        shop.later(1)
    shop.later(1)
    assert (len(world.said(KEY)), len(world.runs()), len(pull.reviews)) == (1, 1, 1)
    head = world.push(pull, {"more.py": "x = 1\n"})
    assert world.runs()[0].head == head


def test_shadow_mode_reviews_and_neither_moves_nor_merges(shop, world):
    pull = shop.open_pull()
    world.configure(projects={"PAY": {"shadow": True, "ship": {"merge": True}}})
    assert (shop.ship(), shop.jira.status(KEY)) == ("", "In Progress")
    assert (pull.merged, pull.reviews, len(world.runs())) == (False, [], 1)


def test_a_new_target_ends_the_verdict_that_the_merge_was_waiting_on(shop, world):
    shop.github.push(SHOP, "release", FILES)
    shop.github.push(SHOP, f"{KEY}-work", {"first.py": "x = 1\n"}, start="release")
    pull = shop.open_pull(base="release")
    shop.github.review(pull, "lead", "CHANGES_REQUESTED")
    shop.set(merge=True)
    shop.ship()
    assert shop.state == "a person's approval"
    shop.github.retarget(pull, "main")
    shop.github.set_status(SHOP, pull.head, "ci", "pending")
    shop.later(1)
    assert shop.run.shipment.new_targets == {"acme/shop#1": "main"}
    assert shop.noted("acme/shop#1", "main")
    assert (shop.jira.labels(KEY), world.status(pull)) == ([], "pending")
    shop.github.set_status(SHOP, pull.head, "ci", "success")
    shop.github.approve(pull, "lead")
    shop.crew.otherwise = lambda asked: say("Hm.")
    assert world.verdict_in(shop.later()).decision == "incomplete"
    assert shop.stopped_at("review") and shop.run.shipment.held
    assert not pull.merged


def test_a_target_that_changes_during_the_review_is_not_merged_into(shop, world):
    shop.github.push(SHOP, "release", FILES)
    pull = shop.open_pull()
    shop.set(merge=True)
    while_reviewing(world, lambda: shop.github.retarget(pull, "release"))
    shop.ship()
    assert shop.state == "the branch to rest"
    assert (pull.merged, pull.reviews) == (False, [])


@pytest.mark.parametrize("conclusion", [None, "failure"])
def test_a_check_that_the_token_cannot_read_holds_the_merge(shop, conclusion):
    shop.set(merge=True)
    shop.github.unreadable.add("checks")
    pull = shop.open_pull()
    shop.github.set_status(SHOP, pull.head, "council", "pending")
    shop.github.check_runs[pull.head] = {"other app": conclusion}
    shop.ship()
    shop.later()
    assert (pull.merged, shop.run.shipment.waiting_for) == (False, "CI")
    shop.github.check_runs[pull.head] = {"other app": "success"}
    shop.later()
    assert pull.merged
