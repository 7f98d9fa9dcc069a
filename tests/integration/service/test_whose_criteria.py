"""Criteria hold a pull request only if it is the work of an unfinished ticket."""

import pytest

from tests.integration.service.test_criteria_rulings import criteria, mail_is_unmet, ruling
from tests.integration.service.test_pull_commands import say
from tests.support.reviews import FILES
from tests.support.world import SHOP, lines_with

MORE = {"more.py": "A = 1\n"}


@pytest.fixture(autouse=True)
def ticket(world):
    world.jira.add_ticket("PAY-1", "Refunds", criteria("A mail is sent"), assignee="author")
    world.model.script = ruling(mail_is_unmet)


@pytest.fixture
def status_of(world, council_bot):
    """Opens a pull request, and reviews it by its address."""

    def status_of(branch, title, body="", message="Work", files=FILES):
        world.github.push(SHOP, branch, files, message)
        pull = world.github.open_pull(SHOP, branch, title, body)
        council_bot("review", pull.url, "--post")
        return world.status(pull)

    return status_of


@pytest.mark.parametrize(
    "pull",
    [
        ("PAY-1-refunds", "Refunds"),
        ("refunds", "Refunds (PAY-1)"),
        ("refunds", "Refunds", "Closes PAY-1."),
        ("revert-2-revert-1-PAY-1-refunds", 'Revert "Revert "PAY-1 Refunds""'),
        ("PAY-1-rollback", 'Revert "PAY-7 Vouchers"', "", 'Revert "PAY-7 Vouchers"'),
        ("refunds", "PAY-1 Refunds", "", "PAY-1 The first step (#7)"),
    ],
)
def test_the_tickets_work_is_held(status_of, pull):
    assert status_of(*pull) == "failure"


@pytest.mark.parametrize(
    "pull",
    [
        ("revert-1-PAY-1-refunds", "Roll back"),
        ("undo", 'Revert "PAY-1 Refunds"'),
        ("PAY-1-undo", "Undo", "", 'Revert "PAY-1 Refunds"'),
        ("develop", "Release with PAY-1", "", "PAY-1 Refunds (#7)"),
        ("release/1.2", "Release 1.2", "Includes PAY-1"),
    ],
)
def test_a_revert_a_release_and_a_mention_are_not_held_and_say_why(world, status_of, pull):
    assert status_of(*pull) == "success"
    assert any(lines_with(note, "PAY-1", "not apply") for note in world.runs()[0].notes)
    assert not any("A mail is sent" in asked.text for asked in world.model.asked)


def test_a_revert_is_known_by_its_change_alone(world, status_of):
    world.github.push(SHOP, "main", FILES, "PAY-1 Refunds")
    world.github.push(SHOP, "main", MORE, "Other work")
    assert status_of("PAY-1-zurueck", "Zurück", files={"refund.py": None}) == "success"
    assert status_of("PAY-1-weiter", "Weiter", files={"more.py": None}) == "failure"


def test_a_finished_ticket_holds_nothing(world, status_of):
    world.jira.move("PAY-1", "Done")
    assert status_of("PAY-1-typo", "Fix a typo") == "success"


def test_a_ticket_that_the_bots_approval_closed_holds_until_the_merge(world, status_of):
    world.configure(projects={"PAY": {"transitions": {"approved": "Done"}}})
    world.jira.move("PAY-1", "Done")
    assert status_of("PAY-1-refunds", "Refunds") == "failure"


def test_a_mention_is_the_work_of_a_ticket_in_review_that_has_no_other(world, status_of):
    world.jira.move("PAY-1", "In Review")
    assert status_of("refunds", "Refunds", "For PAY-1") == "failure"
    own = world.pull("PAY-1", MORE, link=False)
    world.settle()
    assert [run.pull.ref.number for run in world.runs()[:2] if run.verdict.criteria] == [own.number]


def test_without_jira_the_report_says_that_the_criteria_were_not_checked(
    world, status_of, monkeypatch
):
    monkeypatch.delenv("JIRA_URL")
    status_of("PAY-1-refunds", "Refunds")
    assert any(lines_with(note, "PAY-1", "JIRA_URL") for note in world.runs()[0].notes)


def test_a_writer_dismisses_a_criterion_for_one_pull_request_only(world):
    first = world.pull("PAY-1", FILES)
    world.github.push(SHOP, "PAY-1-mail", MORE)
    second = world.github.open_pull(SHOP, "PAY-1-mail", "PAY-1 Part 2")
    world.jira.link_pull("PAY-1", second.url)
    world.move("PAY-1")
    (mail,) = world.runs()[0].verdict.criteria
    say(world, first, f"/jira:dismiss {mail.id} Part 2 sends it")
    assert (world.status(first), world.status(second)) == ("success", "failure")
    assert mail.state == "unmet" and lines_with("\n".join(world.said("PAY-1")), mail.text, mail.id)
