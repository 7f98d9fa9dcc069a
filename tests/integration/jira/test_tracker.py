from datetime import UTC, datetime, timedelta

import pytest
import requests

from council_bot.domain.ticket import Links, Status, resolve_status
from council_bot.errors import ConfigError, NotFound, Refused, Unavailable
from integrations.fakes.jira import STATUSES
from integrations.fakes.server import Answer
from integrations.jira.tracker import PANEL_ERRORS, PANEL_REFUSED
from tests.support.jira import Transition
from tests.support.openapi import assert_conforms

TO_DO, IN_PROGRESS, IN_REVIEW, DONE = STATUSES
PULL = "https://forge.example/shop/api/pull/1"


def test_a_job_asks_only_for_what_it_needs_and_once(site, connect):
    site.add_field("Acceptance Criteria")
    site.comment("PAY-1", "author", "Hello")
    tracker = connect(site, criteria_field="acceptance criteria")
    assert site.log == []
    for _ in range(2):
        tracker.comments(tracker.ticket("PAY-1"))
    asked = [call.path.rpartition("/")[2] for call, _ in site.log]
    assert asked == ["field", "serverInfo", "PAY-1", "comment", "myself", "PAY-1", "comment"]


def test_a_ticket_is_read_by_key_or_id(site, connect):
    site.add_user("author", groups=["developers"])
    tracker = connect(site)
    ticket = tracker.ticket("PAY-1")
    assert (ticket.project, ticket.summary, ticket.description) == ("PAY", "Refunds", "Text")
    assert (ticket.status, ticket.labels, ticket.service_desk) == (IN_PROGRESS, ("api",), False)
    assert ticket.url == f"{site.url}/browse/PAY-1"
    assert tracker.ticket(ticket.id) == ticket
    assert tracker.groups(ticket.assignee) == {"developers"}


@pytest.mark.parametrize("key", ["PAY-9", "", "..", "PAY-1/comment", "PAY-1?x"])
def test_a_missing_or_malformed_key_is_not_found(cloud, connect, key):
    with pytest.raises(NotFound, match="key"):
        connect(cloud).ticket(key)


def test_projects_statuses_and_permissions_are_listed(site, connect):
    for number in range(110):
        site.add_project(f"P{number}")
    site.denied_permissions.add("ADD_COMMENTS")
    tracker = connect(site)
    assert len(tracker.projects()) == 111
    assert tracker.statuses("PAY") == list(STATUSES)
    assert tracker.missing_permissions("PAY") == ["Add comments"]


@pytest.mark.parametrize(
    ("value", "text"),
    [("* a", "* a"), (None, ""), ([{"name": "a", "checked": True}, "b"], "* a\n* b")],
)
def test_the_criteria_field_is_read_as_text(cloud, connect, value, text):
    field = cloud.add_field("Criteria")
    cloud.edit("PAY-1", **{field: value})
    assert connect(cloud, criteria_field=field).ticket("PAY-1").criteria_field == text


@pytest.mark.parametrize(("name", "cause"), [("Nope", "no field"), ("Twice", "several fields")])
def test_a_criteria_field_that_is_not_one_field_names_the_setting(cloud, connect, name, cause):
    cloud.add_field("Twice")
    cloud.add_field("Twice")
    with pytest.raises(ConfigError, match=rf"{cause}.*jira\.criteria_field"):
        connect(cloud, criteria_field=name).ticket("PAY-1")


def test_j8_the_panel_is_asked_by_its_own_names(site, connect):
    site.link_pull("PAY-1", PULL)
    site.link_pull("PAY-1", PULL, application="GitHub")
    site.link_remote("PAY-1", PULL + "2")
    tracker = connect(site)
    assert tracker.links(tracker.ticket("PAY-1")) == Links((PULL,), (PULL + "2",))


def test_j8_a_failed_look_up_is_told_apart_from_no_link(cloud, connect):
    tracker = connect(cloud)
    ticket = tracker.ticket("PAY-1")
    assert tracker.links(ticket) == Links()
    cloud.link_pull("PAY-1", PULL + "2", application="github")
    cloud.link_pull("PAY-1", PULL)
    links = tracker.links(ticket)
    assert links.development == (PULL,)
    assert "development panel" in links.failures[0]
    assert links.failures[0] not in (PANEL_ERRORS, PANEL_REFUSED)


def test_a_closed_panel_leaves_the_web_links_but_a_rate_limit_is_waited_for(cloud, connect):
    cloud.link_remote("PAY-1", PULL)
    tracker = connect(cloud)
    ticket = tracker.ticket("PAY-1")
    cloud.intercept = lambda call, handle: Answer(401) if "dev-status" in call.path else handle()
    links = tracker.links(ticket)
    assert (links.remote, len(links.failures)) == ((PULL,), 1)
    cloud.intercept = lambda call, handle: Answer(429)
    with pytest.raises(Unavailable):
        tracker.links(ticket)


def test_j9_calls_keep_the_gateways_path_and_links_go_to_the_site(start, connect):
    site = start(prefix="/ex/jira/abc")
    tracker = connect(site, browse_url="https://site.example/")
    ticket = tracker.ticket("PAY-1")
    tracker.edit_comment(ticket, tracker.add_comment(ticket, "Working"), "Verdict")
    assert [comment.body for comment in site.comments("PAY-1")] == ["Verdict"]
    assert all(call.path.startswith("/ex/jira/abc/rest/") for call, _ in site.log)
    assert ticket.url == "https://site.example/browse/PAY-1"
    assert connect(site).ticket("PAY-1").url == "https://jira.invalid/browse/PAY-1"


def test_j12_service_desk_comments_are_internal_after_edits_too(site, connect):
    site.add_project("HELP", service_desk=True)
    site.add_ticket("HELP-1", "Broken")
    tracker = connect(site)
    ticket = tracker.ticket("HELP-1")
    comment_id = tracker.add_comment(ticket, "Working")
    assert site.comments("HELP-1")[0].internal
    tracker.edit_comment(ticket, comment_id, "Verdict")
    assert site.comments("HELP-1")[0].internal


def test_deleting_twice_is_harmless_and_editing_what_is_gone_is_not_found(cloud, connect):
    tracker = connect(cloud)
    ticket = tracker.ticket("PAY-1")
    comment_id = tracker.add_comment(ticket, "Working")
    tracker.delete_comment(ticket, comment_id)
    tracker.delete_comment(ticket, comment_id)
    with pytest.raises(NotFound):
        tracker.edit_comment(ticket, comment_id, "Verdict")


def test_an_overlong_comment_is_refused_with_jiras_reason(cloud, connect):
    tracker = connect(cloud)
    tracker.add_comment(tracker.ticket("PAY-1"), "x" * 32_767)
    with pytest.raises(Refused, match="32,767"):
        tracker.add_comment(tracker.ticket("PAY-1"), "x" * 32_768)


def test_j13_a_transition_is_chosen_by_where_it_leads(site, connect):
    site.projects["PAY"].transitions = [
        Transition("5", "In Progress", DONE, required_field="Resolution"),
        Transition("7", "Reject", IN_PROGRESS, required_field="Reason"),
        Transition("11", "Rework", IN_PROGRESS),
    ]
    tracker = connect(site)
    stale = tracker.ticket("PAY-1")
    site.move("PAY-1", "In Review")
    tracker.transition(stale, IN_PROGRESS)
    tracker.transition(stale, IN_PROGRESS)
    assert [call.json() for call, _ in site.log if call.body] == [{"transition": {"id": "11"}}]
    with pytest.raises(Refused, match=r'"In Progress".*"To Do".*Transition issues'):
        tracker.transition(stale, TO_DO)
    with pytest.raises(Refused, match="without Resolution"):
        tracker.transition(stale, DONE)
    assert site.status("PAY-1") == "In Progress"


def test_j14_a_translated_status_is_resolved_to_its_id(cloud, connect):
    cloud.add_project("NL", statuses=[Status("10307", "Gereed", "Done")])
    assert resolve_status("Done", connect(cloud).statuses("NL"), "NL").id == "10307"


def test_j15_labels_change_one_by_one_and_a_spaced_one_is_refused(site, connect):
    tracker = connect(site)
    ticket = tracker.ticket("PAY-1")
    site.edit("PAY-1", labels=["api", "old", "added-meanwhile"])
    tracker.relabel(ticket, add=["new"], remove=["old", "absent", "new"])
    with pytest.raises(Refused, match="contains spaces"):
        tracker.relabel(ticket, add=["needs work"], remove=["new"])
    assert site.labels("PAY-1") == ["added-meanwhile", "api", "new"]


def test_a_person_can_drive_the_stand_in_over_rest(cloud):
    issue, login = f"{cloud.url}/rest/api/2/issue/PAY-1", (cloud.email, cloud.token)
    requests.post(f"{issue}/transitions", json={"transition": {"id": "31"}}, auth=login)
    requests.post(f"{issue}/comment", json={"body": "/jira:help"}, auth=login)
    assert (cloud.status("PAY-1"), cloud.comments("PAY-1")[0].body) == ("In Review", "/jira:help")
    assert requests.post(f"{issue}/comment", data="{", auth=login).status_code == 400
    assert requests.get(f"{cloud.url}/rest/api/2/search", auth=login).status_code == 410


def test_calls_and_answers_keep_to_atlassians_specification(cloud, connect):
    cloud.projects["PAY"].service_desk = True
    cloud.projects["PAY"].transitions.append(Transition("9", "Close", DONE, "Resolution"))
    cloud.link_remote("PAY-1", PULL)
    for number in range(45):
        cloud.edit("PAY-1", **{cloud.add_field(f"Field {number}"): "x"})
        cloud.comment("PAY-1", "author", "Note", role="Developers")
    tracker, now = connect(cloud, criteria_field="Field 1"), datetime.now(UTC)
    ticket = tracker.ticket("PAY-1")
    tracker.groups(ticket.assignee)
    tracker.statuses("PAY")
    tracker.missing_permissions("PAY")
    tracker.links(ticket)
    tracker.transition(ticket, IN_REVIEW)
    tracker.relabel(ticket, ["a"], ["b"])
    comment_id = tracker.add_comment(ticket, "Working")
    tracker.edit_comment(ticket, comment_id, "Verdict")
    tracker.delete_comment(ticket, comment_id)
    tracker.activity(["PAY"], now - timedelta(minutes=10), now)
    # The file lacks the private panel, and types the list of web links as one link.
    known = ["/rest/dev-status/", "remotelink: answer .* is not of type 'object'"]
    assert_conforms(cloud.log, "jira-cloud", ignore=known)
    with pytest.raises(AssertionError, match="no such operation"):
        assert_conforms(cloud.log, "jira-cloud")


def test_the_permissions_for_the_panel_and_for_groups_are_tried(site, connect):
    tracker = connect(site)
    assert (tracker.link_problems("PAY"), tracker.group_problem("PAY")) == ([], None)
    site.intercept = lambda call, handle: Answer(401) if "dev-status" in call.path else handle()
    assert tracker.link_problems("PAY")[0] == PANEL_REFUSED
    site.denied_permissions = {"USER_PICKER"}
    assert "Browse users and groups" in tracker.group_problem("PAY")
    with pytest.raises(Refused, match="Browse users and groups"):
        tracker.groups(tracker.whoami())


def test_everyone_who_has_been_the_assignee_is_known(site, connect):
    site.edit("PAY-1", assignee="mara")
    for number in range(120):
        site.edit("PAY-1", summary=str(number))
    site.edit("PAY-1", assignee=None)
    tracker = connect(site)
    found = {(each.id, each.name) for each in tracker.assignees(tracker.ticket("PAY-1"))}
    assert found == {(site.user(name).id, name) for name in ("author", "mara")}
