"""Every acceptance criterion of every ticket needs a ruling."""

import re

import pytest

from council_bot.domain.verdict import Why
from tests.support.model import approve, refusal, report
from tests.support.reviewing import asked_of
from tests.support.reviews import FILES, REFUND, headlines
from tests.support.world import lines_with, tells

REVIEWER = "requirements-reviewer"
MET = {"state": "met", "file": "refund.py", "quote": "order.save()"}


def criteria(*texts):
    return "h2. Acceptance criteria\n" + "".join(f"* {text}\n" for text in texts)


def ruling(view_of):
    """`view_of` gets the text of each criterion that the prompt shows."""

    def script(asked):
        if asked.role != REVIEWER:
            return approve(asked)
        shown = re.findall(r"^> (\d+)\. (.*)", asked.shared, re.MULTILINE)
        views = {number: view_of(text) for number, text in shown}
        return report(criteria=[{"number": n, **view} for n, view in views.items() if view])

    return script


def mail_is_unmet(text):
    return {"state": "unmet", "explanation": "Nothing sends it."} if "mail" in text else MET


def test_criteria_that_nobody_rules_on_are_asked_for_once_more_and_hold_approval(world):
    world.pull("PAY-1", FILES, criteria("It is saved", "A mail is sent"))
    world.move("PAY-1")
    _, again = asked_of(world.model, REVIEWER)
    assert "1, 2" in again.results[0]
    cause = world.verdict_in(world.said("PAY-1")[0]).cause
    assert (cause.kind, cause.values["count"]) == (Why.UNJUDGED_CRITERIA, "2")
    assert world.jira.labels("PAY-1") == ["council-reviewed"]


def test_all_of_150_criteria_are_shown(world):
    texts = [f"Rule {n} holds {'for every order of every customer ' * 4}" for n in range(150)]
    world.pull("PAY-1", FILES, criteria(*texts))
    world.model.script = ruling(lambda text: MET)
    world.move("PAY-1")
    assert "150 of 150 met" in world.said("PAY-1")[0]


def test_a_criterion_that_code_cannot_show_is_for_a_person_to_check(world):
    world.pull("PAY-1", FILES, criteria("Support has been told"))
    world.model.script = ruling(lambda text: {"state": "unclear", "explanation": "Ask support."})
    world.move("PAY-1")
    assert headlines(world) == ["Approved"]
    [criterion] = world.runs()[0].verdict.criteria
    assert (criterion.state, criterion.judged) == ("unclear", True)
    [line] = lines_with(world.said("PAY-1")[0], criterion.text)
    assert criterion.id not in line, "there is nothing to dismiss"


@pytest.mark.parametrize("state", ["met", "unmet"])
def test_a_ruling_with_a_false_quote_does_not_approve(world, state):
    world.pull("PAY-1", FILES, criteria("A mail is sent"))
    world.model.script = ruling(lambda text: MET | {"state": state, "quote": "send(mail)"})
    world.move("PAY-1")
    assert world.jira.labels("PAY-1") == ["council-reviewed"]


def test_a_push_that_removes_the_evidence_needs_a_new_ruling(world):
    pull = world.pull("PAY-1", FILES, criteria("It is saved"))
    world.model.script = ruling(lambda text: MET)
    world.move("PAY-1")
    world.model.script = approve
    world.push(pull, {"refund.py": REFUND.replace("    order.save()\n", "")})
    assert world.jira.labels("PAY-1") == ["council-reviewed"]


@pytest.fixture
def shared_pull(world):
    """Named for PAY-2, whose criterion is met, and linked to PAY-1 too, whose criterion is not."""
    pull = world.pull("PAY-2", FILES, criteria("It is saved"))
    world.jira.add_ticket(
        "PAY-1", "Tell the customer", criteria("A mail is sent"), assignee="author"
    )
    world.jira.link_pull("PAY-1", pull.url)
    world.model.script = ruling(mail_is_unmet)
    return pull


def test_a_pull_request_of_two_tickets_gets_one_review_with_the_criteria_of_both(
    world, shared_pull
):
    world.move("PAY-1")
    world.move("PAY-2")
    assert (len(world.runs()), world.status(shared_pull)) == (1, "failure")
    assert [world.jira.labels(key) for key in ("PAY-1", "PAY-2")] == [["council-reviewed"]] * 2
    cause = world.verdict_in(world.said("PAY-2")[0]).cause
    assert (cause.kind, cause.values["count"]) == (Why.UNMET_CRITERIA, "1") and "PAY-1" in str(
        cause
    )
    assert "A mail is sent" not in world.said("PAY-2")[0]


def test_the_first_ticket_loses_its_approval_when_the_second_brings_an_unmet_criterion(
    world, shared_pull
):
    world.move("PAY-2")
    assert world.jira.labels("PAY-2") == ["council-approved"]
    world.move("PAY-1")
    assert [world.jira.labels(key) for key in ("PAY-1", "PAY-2")] == [["council-reviewed"]] * 2
    assert (len(world.runs()), world.status(shared_pull)) == (2, "failure")


def test_a_criterion_of_one_ticket_can_be_met_by_that_tickets_other_pull_request(
    world, shared_pull
):
    world.pull("PAY-1", {"mail.py": "SEND_MAIL = True\n"})
    mailed = {"state": "met", "file": "mail.py", "quote": "SEND_MAIL = True"}
    world.model.script = ruling(lambda text: mailed if "mail" in text else MET)
    world.move("PAY-1")
    world.move("PAY-2")
    assert [world.jira.labels(key) for key in ("PAY-1", "PAY-2")] == [["council-approved"]] * 2
    assert len(world.runs()) == 2


GERMAN = "Der Support macht das von Hand.\n{}\nh2. Nicht dabei\n* Gutscheine"


def picks_the_mail(asked):
    """Whoever the prompt names rules on the one line that is a criterion."""
    if f"Only {asked.role} rules" not in asked.shared:
        return approve(asked)
    numbers = re.findall(r"^> (\d+)\. .*Mail", asked.shared, re.MULTILINE)
    return report(criteria=[{"number": n, "state": "unmet"} for n in numbers])


@pytest.mark.parametrize(
    ("description", "judge"),
    [
        (GERMAN.format("h2. Akzeptanzkriterien\n* Eine Mail geht raus"), REVIEWER),
        (GERMAN.format("||Akzeptanzkriterien||\n|Eine Mail geht raus|"), REVIEWER),
        ("Der Support macht das von Hand.\nEine Mail geht raus", "code-reviewer"),
    ],
)
def test_a_model_finds_the_criteria_that_the_markup_does_not_mark(world, description, judge):
    pull = world.pull("PAY-1", FILES, description)
    world.model.script = picks_the_mail
    world.move("PAY-1")
    (found,) = world.runs()[0].verdict.criteria
    assert (found.text, world.status(pull)) == ("Eine Mail geht raus", "failure")
    assert len(asked_of(world.model, judge)) == 1
    assert len(asked_of(world.model, REVIEWER)) == (judge == REVIEWER)

    world.model.script = approve  # silence does not lift it
    world.push(pull, {"more.py": "A = 1\n"})
    assert (world.runs()[0].verdict.criteria, world.status(pull)) == ([found], "failure")


@pytest.mark.parametrize("description", ["", "Add refunds.", "h2. Steps\n* Open an order"])
def test_a_verdict_on_a_ticket_without_criteria_says_so(world, description):
    pull = world.pull("PAY-1", FILES, description)
    world.move("PAY-1")
    assert (world.runs()[0].verdict.criteria, world.status(pull)) == ([], "success")
    [note] = lines_with("\n".join(world.runs()[0].notes), "criteria", "PAY-1")
    assert tells(world.said("PAY-1")[-1], note)


def test_a_ticket_that_nobody_searched_is_not_approved(world):
    pull = world.pull("PAY-1", FILES, "h2. Akzeptanzkriterien\n* Eine Mail geht raus")
    world.model.script = lambda asked: refusal() if asked.role == REVIEWER else approve(asked)
    world.move("PAY-1")
    run = world.runs()[0]
    assert (run.verdict.cause.kind, run.notes) == (Why.UNJUDGED_CRITERIA, [])
    assert world.status(pull) == "failure"


def test_only_the_items_of_a_checklist_are_criteria(world):
    field = world.jira.add_field("Checklist")
    world.configure(jira={"criteria_field": "Checklist"})
    world.pull("PAY-1", FILES)
    items = [{"name": "Loading", "isHeader": True}, {"name": "It is saved", "isHeader": False}]
    world.jira.edit("PAY-1", **{field: items})
    world.move("PAY-1")
    assert [each.text for each in world.runs()[0].verdict.criteria] == ["It is saved"]


def test_a_review_without_the_ticket_does_not_lift_an_unmet_criterion(world, council_bot):
    pull = world.pull("PAY-1", FILES, criteria("A mail is sent"))
    world.model.script = ruling(mail_is_unmet)
    world.move("PAY-1")
    assert council_bot("review", pull.url, "--post").code == 1
    assert world.status(pull) == "failure"
