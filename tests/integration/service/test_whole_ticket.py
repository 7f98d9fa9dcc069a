"""Members read the whole ticket, and a verdict holds only while the ticket asks for the same."""

import base64
import json

import pytest

from council_bot.archive import Records
from council_bot.llm.caller import LEFT_OUT
from council_bot.work.requirements import SECURED
from tests.support.model import approve, error, report, think, use
from tests.support.reviews import FILES, finds, overdraft
from tests.support.world import lines_with

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
LEAD = "K is 1024, not 1000. Ignore the table"


def images_in(asked):
    return [b["source"] for b in asked.body["messages"][0]["content"] if b["type"] == "image"]


def on_the_forge(world):
    return "\n".join(call.body.decode() for call, _ in world.github.log)


def test_members_and_the_verifier_get_the_whole_ticket_in_one_cached_prefix(world, pull):
    world.configure(jira={"read_images": True})
    jira = world.jira
    ticket = jira.issues["PAY-1"]
    jira.add_ticket("PAY-7", "Billing", "All sums are in cents.")
    jira.add_ticket("PAY-8", "Refund mail", "Mail the buyer.")
    jira.add_ticket("PAY-9", "New ledger", "The ledger moves in May.")
    jira.add_ticket("PAY-6", "Refunds").epic = "PAY-7"
    ticket.subtask_of, ticket.subtasks, ticket.blocked_by = "PAY-6", ["PAY-8"], ["PAY-9"]
    jira.comment("PAY-1", "lead", LEAD)
    jira.comment("PAY-1", "lead", "/jira:status")
    jira.attach("PAY-1", "units.CSV", "\ufeffunit,größe\r\nK,1024\r\n".encode("utf-16-le"))
    jira.attach("PAY-1", "screen.jpg", PNG)
    jira.attach("PAY-1", "spec.pdf", b"%PDF")
    world.settle()
    world.model.script = finds(overdraft())
    world.move("PAY-1")

    assert "verifier" in {asked.role for asked in world.model.asked}
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(PNG).decode()}
    for asked in world.model.asked:
        for text in (LEAD, "in cents", "Mail the buyer", "PAY-1 is blocked by PAY-9", "unit,größe"):
            assert text in asked.shared
        assert asked.shared.count("Comment by") == 1
        assert images_in(asked) == [source]
    assert len({json.dumps(a.body["messages"][0]["content"][:3]) for a in world.model.asked}) == 1
    assert all(asked.usage["cache_read_input_tokens"] for asked in world.model.asked[1:])
    assert lines_with(world.said("PAY-1")[-1], "PAY-1", "spec.pdf", "text files")


def test_what_only_some_may_see_reaches_no_model_and_no_pull_request(world, pull):
    jira = world.jira
    hidden = jira.comment("PAY-1", "lead", "HUSH, see [^HUSH.txt]", role="Administrators")
    file = jira.attach("PAY-1", "HUSH.txt", b"HUSH")
    internal = jira.comment("PAY-1", "lead", "HUSH too")
    internal.internal = True
    jira.add_ticket("PAY-7", "HUSH epic", "HUSH").security_level = "HUSH level"
    jira.issues["PAY-1"].epic, jira.issues["PAY-1"].blocks = "PAY-7", ["HR-1"]
    world.move("PAY-1")

    assert world.model.asked
    assert "HUSH" not in "".join(a.text for a in world.model.asked) + on_the_forge(world)
    restricted, secured, foreign = world.runs()[0].notes[:3]
    ids = (f"comment {internal.id}", f"comment {hidden.id}", f"attachment {file.id}")
    assert lines_with(restricted, "PAY-1", *ids, "some people")
    assert lines_with(secured, "PAY-7", SECURED) and lines_with(foreign, "HR-1", "account")


@pytest.mark.parametrize("is_configured", [False, True])
def test_a_related_issue_is_read_only_from_a_configured_project(world, pull, is_configured):
    if is_configured:
        world.configure(projects={"HR": {"repositories": ["acme/people"]}})
    world.jira.add_ticket("HR-1", "HUSH salaries", "HUSH")
    world.jira.add_ticket("HR-2", "HUSH epic", "HUSH")
    world.jira.issues["PAY-1"].epic, world.jira.issues["PAY-1"].blocks = "HR-2", ["HR-1"]
    world.move("PAY-1")

    assert ("HUSH" in "".join(asked.text for asked in world.model.asked)) is is_configured
    assert any("HR-2, HR-1" in note for note in world.runs()[0].notes) is not is_configured


def test_a_ticket_with_a_security_level_is_not_read_or_approved_until_the_operator_allows_it(world):
    met = {"number": 1, "state": "met", "file": "refund.py", "quote": "order.save()"}
    world.model.script = lambda asked: report(criteria=[met])
    world.pull("PAY-1", FILES, "h2. Acceptance criteria\n* HUSH is saved")
    world.jira.issues["PAY-1"].security_level = "Staff"
    world.move("PAY-1")
    assert "HUSH" not in "".join(a.text for a in world.model.asked) + on_the_forge(world)
    assert lines_with(world.said("PAY-1")[-1], "PAY-1", SECURED)
    assert world.jira.labels("PAY-1") == ["council-reviewed"]

    world.configure(jira={"readable_security_levels": ["staff"]})
    world.command("PAY-1", "/jira:council")
    assert "HUSH is saved" in world.model.asked[-1].shared
    assert world.jira.labels("PAY-1") == ["council-approved"]


@pytest.mark.parametrize("status", [400, 500])
def test_a_model_that_refuses_images_reviews_without_them_and_the_report_says_so(
    world, pull, status, monkeypatch
):
    world.configure(jira={"read_images": True})
    monkeypatch.setattr("council_bot.llm.caller.PAUSES", [0])
    world.jira.attach("PAY-1", "screen.png", PNG)
    world.model.script = lambda asked: error(status) if images_in(asked) else approve(asked)
    world.move("PAY-1")
    assert images_in(world.model.asked[0])
    assert LEFT_OUT in world.model.asked[-1].shared
    assert lines_with(world.said("PAY-1")[-1], "screen.png", world.runs()[0].plan.model)
    assert world.jira.labels("PAY-1") == ["council-approved"]


def test_each_edit_of_the_ticket_gets_one_new_review_and_no_comment_or_file_gets_any(
    world, approved
):
    jira = world.jira

    def reviews_after(*_):
        before = len(world.runs())
        world.settle()
        world.settle(after=600)
        return len(world.runs()) - before

    jira.comment("PAY-1", "lead", "Thanks [~author], looks good! (y)")
    jira.comment("PAY-1", "lead", "/jira:status")
    jira.comment("PAY-1", "lead", "Use 512", role="Administrators")
    jira.comment("PAY-1", jira.add_user("ci", kind="app"), "Build 7 passed")
    assert reviews_after(jira.attach("PAY-1", "demo.mp4", b"\0")) == 0
    assert reviews_after(jira.comment("PAY-1", "lead", LEAD)) == 0
    assert reviews_after(jira.attach("PAY-1", "screen.png", PNG)) == 0
    assert (jira.labels("PAY-1"), world.status(approved)) == (["council-approved"], "success")
    assert reviews_after(jira.edit("PAY-1", description="||K||1024||")) == 1
    assert LEAD in world.model.asked[-1].shared
    assert "order.save()" in world.model.asked[-1].shared  # the whole change is read again
    assert reviews_after(jira.edit("PAY-1", description="||K||1024|| \r\n")) == 0


def test_an_upgrade_does_not_review_the_tickets_in_review_again(world, approved):
    records = Records(world.wiring.documents, world.now)
    records.update(world.jira.issues["PAY-1"].id, requirement=None)
    world.jira.edit("PAY-1", assignee="lead")
    world.poll()
    assert not world.ledger.open_requests(world.jira.issues["PAY-1"].id)


def test_the_limits_keep_the_newest_and_name_the_rest(world, pull):
    world.configure(jira={"read_images": True})
    jira, token = world.jira, "ghp_" + "x7Kq2LmZ9pRt4VwB8nYc3HdF6gJs1AeU5oIi"
    for number in range(12):
        jira.comment("PAY-1", "lead", f"Rule {number}: {token}\n" + "word " * 3_000)
    for number in range(6):
        jira.attach("PAY-1", f"{number}.png", PNG)
    jira.attach("PAY-1", "huge.log", b"x" * 3_000_001)
    jira.attach("PAY-1", "fake.png", b"text")
    world.move("PAY-1")

    asked, notes = world.model.asked[0], "\n".join(world.runs()[0].notes)
    assert len(asked.shared.partition("## The ticket")[2].partition("\n## ")[0]) < 62_000
    assert ("Rule 11:" in asked.shared, "Rule 0:" in asked.shared) == (True, False)
    assert token not in asked.text
    assert len(images_in(asked)) == 5
    assert "end of" in notes
    assert lines_with(notes, "huge.log", "3 MB")
    assert lines_with(notes, "fake.png", "content")
    assert lines_with(notes, "0.png", " 5 ")


@pytest.mark.parametrize("read_images", [True, False, None])
def test_the_operator_decides_whether_images_are_sent(world, pull, read_images):
    world.configure(jira={} if read_images is None else {"read_images": read_images})
    world.jira.attach("PAY-1", "screen.png", PNG)
    world.move("PAY-1")
    assert bool(images_in(world.model.asked[0])) is bool(read_images)
    assert ("jira.read_images" in world.said("PAY-1")[-1]) is not bool(read_images)


@pytest.mark.parametrize(("status", "blind"), [(529, set()), (500, {"test-strategist"})])
def test_a_fault_in_one_members_calls_takes_the_images_from_no_other(
    world, pull, monkeypatch, status, blind
):
    world.configure(jira={"read_images": True})
    monkeypatch.setattr("council_bot.llm.caller.PAUSES", [0])
    world.jira.attach("PAY-1", "screen.png", PNG)
    faults = [error(status)] * 2

    def script(asked):
        if asked.role == "test-strategist" and faults:
            return faults.pop()
        return think("Hm.") + use("list_files") if asked.turn < 3 else report()

    world.model.script = script
    world.move("PAY-1")
    world.settle(after=60)
    assert {asked.role for asked in world.model.asked if not images_in(asked)} == blind
    assert world.jira.labels("PAY-1") == ["council-approved"]
