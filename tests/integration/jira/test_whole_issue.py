"""Attachments, related issues and who may see what, on Cloud and on Data Center."""

from datetime import timedelta

import pytest

from council_bot.domain.ticket import Relation
from council_bot.errors import Refused, TooLarge
from integrations.fakes.server import Answer
from tests.support.server import StandIn


def test_a_ticket_names_its_epic_sub_tasks_links_and_security_level(site, connect):
    issue = site.issues["PAY-1"]
    issue.epic, issue.subtasks, issue.blocks, issue.blocked_by = "E-1", ["S-1"], ["A-1"], ["B-1"]
    issue.security_level = "Staff"
    ticket = connect(site).ticket("PAY-1")
    assert ticket.security_level == "Staff"
    assert ticket.related == (
        Relation("E-1", "parent", is_parent=True),
        Relation("S-1", "sub-task"),
        Relation("A-1", "PAY-1 blocks A-1"),
        Relation("B-1", "PAY-1 is blocked by B-1"),
    )


def test_an_internal_comment_is_restricted_in_a_poll_and_in_a_job(site, connect):
    site.add_project("HELP", service_desk=True)
    site.add_ticket("HELP-1", "Refund")
    site.comment("HELP-1", "agent", "Public")
    site.comment("HELP-1", "agent", "Internal").internal = True
    tracker, now = connect(site), site.clock()
    (activity,) = tracker.activity(["HELP"], now - timedelta(minutes=1), now)
    for comments in (activity.comments, tracker.comments(activity.ticket)):
        assert [comment.restricted for comment in comments] == [False, True]


@pytest.mark.parametrize("name", ["notes.txt", "../a b?#%;é.txt", "..", "page.html"])
def test_an_attachment_comes_from_the_configured_address_up_to_a_limit(site, connect, name):
    site.attach("PAY-1", name, b"12345")
    tracker = connect(site)
    (file,) = tracker.ticket("PAY-1").attachments
    assert (file.name, file.size, tracker.download(file, 5)) == (name, 5, b"12345")
    with pytest.raises(TooLarge):
        tracker.download(file, 4)


def test_a_redirect_is_not_followed_and_a_login_page_is_no_attachment(site, connect):
    site.attach("PAY-1", "notes.txt", b"12345")
    tracker = connect(site)
    (file,) = tracker.ticket("PAY-1").attachments
    with StandIn() as elsewhere:
        for answer, why in [
            (Answer(302, headers={"Location": elsewhere.url}), "does not follow"),
            (Answer(headers={"Content-Type": "text/html"}, chunks=[b"Log in"]), "login page"),
            (Answer(403), "403"),
        ]:
            site.intercept = lambda call, handle, answer=answer: answer
            with pytest.raises(Refused, match=why):
                tracker.download(file, 100)
        assert elsewhere.log == []
