import pytest

from council_bot.domain.verdict import Why
from council_bot.reports.words import DECISIONS
from council_bot.review.publishing import RETRACTED
from council_bot.work.place import REPLACED
from integrations.fakes.server import Answer
from tests.support.faults import answering, writes
from tests.support.model import concern
from tests.support.reviews import FILES, division, finds, headlines, overdraft, standing
from tests.support.world import SHOP, lines_with


def test_a_request_for_changes_says_each_thing_once(world, pull):
    world.configure(council={"scoring": "highest-concern"})
    world.model.script = finds(overdraft(), division(), member="security-auditor")
    world.move("PAY-1")
    [said], [summary] = world.said("PAY-1"), pull.comments
    verdict = world.verdict_in(said)
    assert (verdict.decision, verdict.cause.kind) == ("changes_requested", Why.VETO)
    assert verdict.cause.values["members"] == "security-auditor"
    for fact in (pull.head[:7], "score", "confidence", "refund.py:2", "/jira:iterate"):
        assert fact in said and fact in summary.body
    places = [said, summary.body, pull.inline[0].body, pull.reviews[0].body]
    assert [place.count(overdraft()["content"][:30]) for place in places] == [1, 1, 1, 0]
    assert "holding back" not in said + summary.body
    assert [(r.state, r.commit) for r in pull.reviews] == [("CHANGES_REQUESTED", pull.head)]


def jira_writes(world, action):
    """Each as its method, and whether it notifies people."""
    before = len(writes(world.jira))
    action()
    return [(c.method, "notifyUsers" not in c.query) for c in writes(world.jira)[before:]]


def test_a_command_s_answer_becomes_the_one_verdict(world, vetoed):
    written = jira_writes(world, lambda: world.command("PAY-1", "/jira:council fresh"))
    assert written == [("POST", True), ("PUT", True), ("DELETE", True)]
    assert [c.author for c in world.jira.comments("PAY-1")] == ["author", world.jira.bot]
    assert (headlines(world), len(vetoed.reviews)) == (["Changes requested"], 1)


def test_a_second_move_to_review_edits_the_verdict_in_silence(world, vetoed):
    world.move("PAY-1", "In Progress")
    assert jira_writes(world, lambda: world.move("PAY-1")) == [("PUT", False)]
    assert headlines(world) == ["Changes requested"]


def test_an_old_verdict_that_may_not_be_deleted_is_emptied(world, vetoed):
    with answering(world.jira, Answer(403), lambda call: call.method == "DELETE"):
        world.command("PAY-1", f"/jira:dismiss {standing(world)[0].id} by design", "lead")
    assert headlines(world) == [REPLACED.rstrip("."), "Approved"]


def test_a_jira_that_refuses_silent_edits_still_gets_them(world, pull):
    with answering(world.jira, Answer(403), lambda call: "notifyUsers" in call.query):
        world.move("PAY-1")
    assert world.jira.labels("PAY-1") == ["council-approved"]


@pytest.mark.parametrize("output", ["both", "summary"])
def test_the_same_decision_gets_another_review_only_for_a_new_concern(world, pull, output):
    world.configure(council={"output": {"mode": output}})
    world.model.script = finds(overdraft())
    world.move("PAY-1")
    world.push(pull, {"more.py": "MORE = 1\n"})
    assert len(pull.reviews) == 1
    world.model.script = finds(concern("more.py", 1, "MORE = 2", "Nothing reads this constant."))
    world.push(pull, {"more.py": "MORE = 2\n"})
    assert [review.commit == pull.head for review in pull.reviews] == [False, True]


def test_all_that_holds_back_approval_is_told_where_nothing_worse_was_decided(world, pull):
    world.model.script = finds(overdraft(confidence=0.7), member="security-auditor")
    world.github.push(pull.repository, pull.branch, {"orders.db": "\0"})
    world.move("PAY-1")
    [said] = world.said("PAY-1")
    verdict = world.verdict_in(said)
    assert (verdict.decision, verdict.cause.kind) == ("reviewed", Why.CRITICAL_CONCERN)
    [hold] = [each for each in verdict.hold_reasons if each.kind is Why.UNREADABLE_FILES]
    assert hold.values["count"] == "1" and f"\n- {hold}" in said


def test_f1_a_finding_outside_the_hunks_goes_in_the_summary(world):
    text = "".join(f"RATE_{number} = {number}\n" for number in range(1, 121))
    world.github.push(SHOP, "main", {"rates.py": text})
    pull = world.pull("PAY-1", {"rates.py": text.replace("RATE_10 = 10", "RATE_10 = -1")})
    world.model.script = finds(
        concern("rates.py", 10, "RATE_10 = -1", "A negative rate pays the buyer."),
        concern("rates.py", 108, "RATE_108 = 108", "This one should have followed."),
    )
    world.move("PAY-1")
    assert [comment.line for comment in pull.inline] == [10]
    assert "This one should have followed." in pull.comments[0].body


def test_f4_a_review_that_is_stored_and_then_answered_with_502_is_not_posted_again(world, pull):
    def stores_and_fails(call, handle):
        answer = handle()
        return Answer(502) if call.method == "POST" and call.path.endswith("/reviews") else answer

    world.github.intercept, world.model.script = stores_and_fails, finds(overdraft())
    world.move("PAY-1")
    assert (len(pull.reviews), len(pull.inline), len(pull.comments)) == (1, 1, 1)
    assert headlines(world) == ["Changes requested"]


def test_f5_a_token_that_may_not_ask_who_it_is_still_edits_its_summary(world, pull):
    with answering(world.github, world.github.forbidden, lambda call: call.path.endswith("/user")):
        world.move("PAY-1")
        world.push(pull, {"more.py": "MORE = 1\n"})
    [summary] = pull.comments
    assert pull.head[:7] in summary.body


def test_with_no_known_login_the_verdict_stays_on_the_ticket_with_the_remedy(world, pull):
    def asks_who(call):
        return call.path.endswith("/user") or b"viewer" in call.body

    with answering(world.github, world.github.forbidden, asks_who):
        world.move("PAY-1")
    assert (pull.comments, pull.reviews, world.status(pull)) == ([], [], None)
    assert headlines(world) == ["Approved"] and "login" in world.said("PAY-1")[0]


def test_f6_a_token_that_cannot_write_leaves_the_verdict_on_the_ticket_with_why(world, pull):
    world.github.read_only, world.model.script = True, finds(overdraft())
    world.move("PAY-1")
    assert headlines(world) == ["Changes requested"]
    assert lines_with(world.said("PAY-1")[0], "acme/shop#1", "403")
    assert world.ledger.open_requests() == []


def test_f7_on_the_bots_own_pull_request_the_status_carries_the_verdict(world):
    pull = world.pull("PAY-1", FILES, author=world.github.login)
    world.model.script = finds(overdraft())
    world.move("PAY-1")
    assert ([r.state for r in pull.reviews], world.status(pull)) == (["COMMENTED"], "failure")


def test_f12_what_landed_on_the_base_branch_meanwhile_is_not_reviewed(world, pull):
    world.github.push(SHOP, "main", {"unrelated.py": "UNRELATED = 1\n"})
    world.move("PAY-1")
    assert [file.path for file in world.runs()[0].verdict.files] == ["refund.py"]


def test_f12_with_no_merge_base_the_review_stops(world, pull):
    world.github.hosted(SHOP).git.commit("main", None, {"other.py": "OTHER = 1\n"}, "Start over")
    world.move("PAY-1")
    assert headlines(world) == [DECISIONS["incomplete"]]
    assert (world.model.asked, world.status(pull)) == ([], "error")


def test_a_broken_config_stops_its_own_repository_alone_and_the_ticket_says_why(world, pull):
    world.github.add_repository("acme/app", {".jira/council-config.yaml": "council: {votng: {}}"})
    world.configure(projects={"PAY": {"repositories": [SHOP, "acme/app"]}})
    broken = world.pull("PAY-1", FILES, repository="acme/app")
    world.move("PAY-1")
    assert headlines(world) == [DECISIONS["incomplete"]]
    for fact in (".jira/council-config.yaml", "votng", "voting"):
        assert fact in world.said("PAY-1")[0]
    assert (world.status(pull), world.status(broken)) == ("success", "error")


def test_rules_and_config_come_from_the_base_branch_and_not_from_the_pull_request(world):
    world.github.push(SHOP, "main", {"AGENTS.md": "Money is never a float.\n"})
    world.pull("PAY-1", FILES | {".jira/council-config.yaml": "council: {exclude: ['*.py']}\n"})
    world.move("PAY-1")
    assert "Money is never a float." in world.model.asked[0].shared
    assert {file.state for file in world.runs()[0].verdict.files} == {"reviewed"}


def write_again(world, path):
    """As a worker would that froze just before this write, and woke after another had made it."""
    call = next(c for c, _ in world.github.log if c.method == "POST" and c.path.endswith(path))
    assert world.github.handle(call).status < 300


def test_what_a_frozen_worker_wrote_late_is_taken_back(world, vetoed):
    write_again(world, "/reviews")
    write_again(world, "/issues/1/comments")
    assert (len(vetoed.reviews), len(vetoed.inline), len(vetoed.comments)) == (2, 2, 2)

    world.command("PAY-1", "/jira:council")

    assert [review.body == RETRACTED for review in vetoed.reviews] == [True, False]
    assert (len(vetoed.inline), len(vetoed.comments)) == (1, 1)


def test_a_late_copy_that_someone_has_answered_is_kept(world, vetoed):
    write_again(world, "/reviews")
    world.github.reply(vetoed, "author", vetoed.inline[-1], "Is it?")
    world.command("PAY-1", "/jira:council")
    assert len(vetoed.inline) == 3


def test_a_late_approval_of_an_old_commit_does_not_stay_the_last_word(world, approved):
    world.model.script = finds(overdraft())
    head = world.push(approved, {"refund.py": FILES["refund.py"] + "\n"})
    world.command("PAY-1", "/jira:council fresh")
    write_again(world, "/reviews")

    world.command("PAY-1", "/jira:council")

    standing = [review for review in approved.reviews if review.body != RETRACTED]
    assert (standing[-1].state, standing[-1].commit) == ("CHANGES_REQUESTED", head)
    assert len({review.body for review in standing}) == len(standing)
