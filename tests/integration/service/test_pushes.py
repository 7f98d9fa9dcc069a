import pytest

from tests.support.faults import writes
from tests.support.model import concern, hang, report
from tests.support.reviews import (
    FILES,
    GUARDED,
    REFUND,
    division,
    finds,
    headlines,
    overdraft,
    standing,
    while_reviewing,
)
from tests.support.world import SHOP, lines_with

MORE = {"more.py": "MORE = 1\n"}
ABOVE = "".join(f"LIMIT_{number} = {number}\n" for number in range(5))


def test_a_push_only_holds_the_status_and_is_reviewed_when_the_branch_rests(world, approved):
    world.jira.log.clear()
    world.github.push(SHOP, approved.branch, MORE)
    world.settle()
    assert (world.status(approved), writes(world.jira)) == ("pending", [])
    world.settle(after=100)
    head = world.github.push(SHOP, approved.branch, {"more.py": "MORE = 2\n"})
    world.settle()
    world.settle(after=100)
    assert len(world.runs()) == 1
    world.settle(after=21)
    assert (headlines(world), world.jira.labels("PAY-1")) == (["Approved"], ["council-approved"])
    assert (len(world.runs()), world.runs()[0].head, len(approved.reviews)) == (2, head, 1)
    assert [call.query for call in writes(world.jira)] == [{"notifyUsers": "false"}]
    assert head[:7] in world.said("PAY-1")[0] and world.status(approved) == "success"


def test_an_approval_that_the_forge_reset_after_a_push_is_given_again(world, approved):
    approved.reviews[0].state = "DISMISSED"
    head = world.push(approved, MORE)
    assert [(review.state, review.commit) for review in approved.reviews[1:]] == [
        ("APPROVED", head)
    ]


@pytest.mark.parametrize("ticket", [True, False])
def test_the_approval_goes_when_the_review_of_a_push_is_put_off(world, pull, ticket):
    if not ticket:
        world.without_jira({"match": SHOP, "review": "all"})
    world.move("PAY-1")
    world.configure(limits={"usd_per_day": 0})
    world.push(pull, MORE)
    assert [review.state for review in pull.reviews] == ["DISMISSED", "COMMENTED"]
    assert (world.jira.labels("PAY-1"), world.status(pull)) == ([], "pending")
    assert "Approved" not in headlines(world)


def test_a_push_that_is_taken_back_brings_the_verdict_back(world, approved):
    reviewed, calls = approved.head, len(world.model.asked)
    world.github.push(SHOP, approved.branch, MORE)
    world.settle()
    world.github.hosted(SHOP).git.point(f"refs/heads/{approved.branch}", reviewed)
    world.github.hosted(SHOP).git.point("refs/pull/1/head", reviewed)
    approved.head = reviewed
    world.settle(after=121)
    assert (headlines(world), world.jira.labels("PAY-1")) == (["Approved"], ["council-approved"])
    assert (approved.reviews[-1].state, len(world.model.asked)) == ("APPROVED", calls)


def test_a_new_target_clears_a_label_that_the_repository_named(world):
    config = "council: {jira: {labels: {approved: good-to-go}}}\n"
    world.github.push(SHOP, "main", {".jira/council-config.yaml": config})
    pull = world.pull("PAY-1", FILES)
    world.move("PAY-1")
    assert world.jira.labels("PAY-1") == ["good-to-go"]
    world.github.push(SHOP, "release", MORE)
    world.github.retarget(pull, "release")
    world.settle()
    assert world.jira.labels("PAY-1") == []


def test_a_ticket_that_comes_back_with_new_commits_loses_its_label_before_the_review(
    world, approved
):
    world.move("PAY-1", "In Progress")
    world.github.push(SHOP, approved.branch, MORE)
    world.configure(limits={"usd_per_day": 0})
    world.move("PAY-1")
    assert (headlines(world), world.jira.labels("PAY-1")) == (["Approved", "Put off"], [])


def test_a_ticket_that_leaves_review_during_the_quiet_time_still_gets_its_review(world, approved):
    world.github.push(SHOP, approved.branch, MORE)
    world.settle()
    world.move("PAY-1", "In Progress")
    world.settle(after=121)
    assert (headlines(world), world.status(approved)) == (["Approved"], "success")
    assert world.runs()[0].head == approved.head


def test_a_push_supersedes_a_running_review(world, pull):
    world.configure(service={"poll_seconds": 1})
    old = pull.head
    while_reviewing(world, lambda: world.github.push(SHOP, pull.branch, MORE) and hang())
    world.move("PAY-1")
    assert (world.runs()[0].state, pull.reviews) == ("superseded", [])
    assert world.github.statuses(SHOP, old)["council"].state == "error"
    world.settle()
    world.settle(after=121)
    assert (headlines(world), len(world.runs())) == (["Approved"], 2)
    assert [review.commit for review in pull.reviews] == [pull.head]


def test_r4_a_verdict_on_a_commit_that_is_no_longer_the_head_is_kept_and_not_published(world, pull):
    world.configure(projects={"PAY": {"transitions": {"approved": "Done"}}})
    old, world.model.script = pull.head, finds(division(severity="info"))
    while_reviewing(world, lambda: world.github.push(SHOP, pull.branch, MORE) and None)
    world.move("PAY-1")
    [run] = world.runs()
    assert (run.head, run.verdict.decision) == (old, "approved")
    assert (pull.reviews, world.jira.labels("PAY-1")) == ([], [])
    assert (world.jira.status("PAY-1"), headlines(world)) == ("In Review", [])
    assert world.github.statuses(SHOP, old)["council"].state == "error"
    world.model.script = finds()
    world.settle(after=121)
    assert [finding.id for finding in standing(world)] == [run.verdict.findings[0].id]
    assert (world.jira.status("PAY-1"), pull.reviews[0].commit) == ("Done", pull.head)


def test_r1_three_pushes_full_of_nits_leave_one_short_summary_on_each_side(world):
    def lines(version):
        return {"rates.py": "".join(f"RATE_{n} = {version}{n}\n" for n in range(10))}

    texts = [
        "Numbered names hide their meaning.",
        "Percent or basis points?",
        "A comment should cite the tariff.",
        "Sort alphabetically.",
        "Decimal suits money better.",
        "Zero would make a safer default.",
        "Document its upper bound.",
        "Belongs in configuration.",
        "Nobody imports it.",
    ]

    def nits(asked):
        own = [0, 1, 2, *range(3 + len(asked.role) % 2 * 3, 6 + len(asked.role) % 2 * 3)]
        found = [concern("rates.py", n + 1, f"RATE_{n} =", texts[n], "info") for n in own]
        return report(found) if not asked.ids else report()

    world.model.script = nits
    pull = world.pull("PAY-1", lines(1))
    world.move("PAY-1")
    for version in (2, 3):
        world.push(pull, lines(version))
    [said], [summary] = world.said("PAY-1"), pull.comments
    assert len(standing(world)) == 9
    assert "7 nits" in said
    assert "4 nits" in summary.body
    assert pull.inline == []


def test_r5_late_minor_findings_on_untouched_lines_do_not_block_a_fix(world, vetoed):
    name = standing(world)[0].id
    world.model.script = finds(division(severity="info"), fixed=[name])
    world.push(vetoed, {"refund.py": GUARDED})
    assert headlines(world) == ["Approved"]
    assert f"**Fixed**\n\n- {name}" in vetoed.comments[0].body
    assert [(c.line, c.resolved) for c in vetoed.inline] == [(2, True)]


def test_r13_silence_resolves_nothing_and_the_report_reads_fixed_still_open_new(world, pull):
    world.model.script = finds(overdraft(), division(severity="critical"))
    world.move("PAY-1")
    ids = {finding.line_start: finding.id for finding in standing(world)}
    new = concern("more.py", 1, "MORE = 1", "Nothing reads this constant.")
    world.model.script = finds(new, fixed=[ids[2]])
    world.push(pull, {"refund.py": GUARDED, **MORE})
    said = pull.comments[0].body
    assert headlines(world) == ["Changes requested"]
    order = ["Fixed", ids[2], "Still open", "refund.py:10", "New", "more.py:1"]
    assert sorted(order, key=said.rindex) == order
    resolved = {(comment.path, comment.line): comment.resolved for comment in pull.inline}
    assert resolved == {("refund.py", 2): True, ("refund.py", 9): False, ("more.py", 1): False}


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"refund.py": ABOVE + REFUND}, "refund.py:7"),
        ({"refund.py": None, "money.py": REFUND}, "money.py:2"),
        ({"refund.py": None, "money.py": "RATE = 1\n" + REFUND}, "money.py:3"),
    ],
)
def test_a_finding_keeps_its_id_when_it_is_moved_renamed_and_reworded(world, vetoed, files, place):
    name = standing(world)[0].id
    reworded = "The balance goes negative when the refund is larger than the order covers."
    world.model.script = finds(overdraft(content=reworded, file=place.partition(":")[0]))
    world.push(vetoed, files)
    assert [(finding.id, finding.place) for finding in standing(world)] == [(name, place)]
    assert (headlines(world), len(vetoed.inline)) == (["Changes requested"], 1)


def test_a_rebase_moves_findings_and_other_peoples_work_is_not_reviewed(world):
    gap = "".join(f"STEP_{number} = {number}\n" for number in range(20))
    world.github.push(SHOP, "main", {"refund.py": gap})
    pull = world.pull("PAY-1", {"refund.py": gap + REFUND})
    world.model.script = finds(overdraft())
    world.move("PAY-1")
    name, calls = standing(world)[0].id, len(world.model.asked)
    world.github.push(SHOP, "main", {"refund.py": ABOVE + gap, **MORE})
    world.push(pull, {"refund.py": ABOVE + gap + REFUND}, force=True)
    assert [(finding.id, finding.place) for finding in standing(world)] == [(name, "refund.py:27")]
    assert (headlines(world), len(world.model.asked)) == (["Changes requested"], calls)


@pytest.mark.parametrize(
    "words",
    [
        "By design: there is always an order.",
        "Good catch, that wasn't intentional. Will fix.",
        "This isn't a false positive",
    ],
)
def test_no_wording_in_a_resolved_thread_dismisses_a_concern(world, pull, words):
    world.model.script = finds(division())
    world.move("PAY-1")
    name = standing(world)[0].id
    world.github.reply(pull, "author", pull.inline[0], words)
    pull.inline[0].resolved = True
    world.push(pull, {"refund.py": ABOVE + REFUND})
    assert ([finding.id for finding in standing(world)], world.runs()[0].dismissals) == ([name], [])


def test_r7_a_dismissal_holds_for_the_concern_in_any_wording(world, pull):
    world.model.script = finds(division())
    world.move("PAY-1")
    world.command("PAY-1", f"/jira:dismiss {standing(world)[0].id} There is always an order.")
    world.model.script = finds(division(content="This divides by zero when there are no orders."))
    world.push(pull, {"refund.py": ABOVE + REFUND})
    assert (standing(world), len(pull.inline)) == ([], 1)
    assert lines_with(pull.comments[0].body, "author", "There is always an order.")


def test_r7_a_resolved_thread_whose_fault_remains_gets_one_reply_with_the_code(world, vetoed):
    vetoed.inline[0].resolved = True
    world.push(vetoed, {"refund.py": ABOVE + REFUND})
    world.push(vetoed, MORE)
    _, reply = vetoed.inline
    assert "Still open" in reply.body
    assert "order.balance -= amount" in reply.body
    assert f"`/jira:dismiss {standing(world)[0].id} your reason`" in reply.body


def test_no_wording_in_an_open_thread_is_taken_as_a_claim_of_a_fix(world, vetoed):
    world.github.reply(vetoed, "author", vetoed.inline[0], "I will get this fixed tomorrow.")
    world.push(vetoed, {"refund.py": ABOVE + REFUND})
    assert [comment.author for comment in vetoed.inline] == [world.github.login, "author"]
