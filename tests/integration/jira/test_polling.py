from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from council_bot.errors import LoginFailed, Refused, Unavailable
from integrations.fakes.jira import STATUSES

IN_REVIEW = STATUSES[2]
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def poll(tracker):
    now = datetime.now(UTC)
    return tracker.activity(["PAY"], now - timedelta(minutes=10), now)


def at(site, minutes):
    site.clock = lambda: NOON + timedelta(minutes=minutes)
    return site.clock()


def test_j1_an_expired_token_is_no_empty_search(site, connect):
    tracker = connect(site)
    poll(tracker)
    site.token = "renewed"
    site.move("PAY-1", "In Review")
    for call in (lambda: poll(tracker), tracker.whoami):
        with pytest.raises(LoginFailed, match="JIRA_API_TOKEN"):
            call()
    assert [answer.status for _, answer in site.log[-2:]] == [200, 401]
    assert poll(connect(site))[0].status_changes


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Istanbul", "Pacific/Kiritimati"])
def test_j2_a_move_is_seen_whatever_the_profiles_zone(start, connect, zone):
    site = start(time_zone=zone)
    moved = at(site, 1)
    site.move("PAY-1", "In Review")
    [activity] = connect(site).activity(["PAY"], NOON, at(site, 2))
    assert [(c.to_id, c.at, c.mine) for c in activity.status_changes] == [
        (IN_REVIEW.id, moved, False)
    ]


def test_j3_later_touches_hide_no_move_and_add_none(start, connect):
    site = start(time_zone="Europe/Istanbul")
    tracker = connect(site)
    at(site, 1)
    site.move("PAY-1", "In Review")
    seen = []
    for minutes in (15, 30, 45):
        now = at(site, minutes)
        site.edit("PAY-1", summary=f"Touched at {minutes}")
        [activity] = tracker.activity(["PAY"], now - timedelta(minutes=15), now)
        seen.append(len(activity.status_changes))
    assert seen == [1, 0, 0]


def test_j4_every_page_is_read(site, connect):
    for number in range(2, 117):
        site.add_ticket(f"PAY-{number}", "Work", status="In Review")
    tracker = connect(site)
    assert [t.key for t in tracker.in_status("PAY", IN_REVIEW)] == [
        f"PAY-{n}" for n in range(2, 117)
    ]
    assert len(poll(tracker)) == 116


def test_j4_a_repeated_token_is_an_error(cloud, connect):
    def repeat(call, handle):
        answer = handle()
        return replace(answer, data=answer.data | {"nextPageToken": "1"})

    cloud.intercept = repeat
    with pytest.raises(Unavailable, match="same page"):
        poll(connect(cloud))


def test_a_ticket_that_leaves_between_pages_hides_no_other(site, connect):
    for number in range(2, 103):
        site.add_ticket(f"PAY-{number}", "Work", status="In Review")

    def leave(call, handle):
        answer = handle()
        if "jql" in call.query:
            site.move("PAY-2", "Done")
        return answer

    site.intercept = leave
    assert len(connect(site).in_status("PAY", IN_REVIEW)) == 101


def test_j5_a_command_after_119_comments_is_seen_once(site, connect):
    bodies = [f"Note {number}" for number in range(119)] + ["/jira:iterate"]
    for body in bodies:
        site.comment("PAY-1", "author", body)
    tracker = connect(site)
    [activity] = poll(tracker)
    assert [comment.body for comment in activity.comments] == bodies
    assert tracker.comments(activity.ticket) == list(activity.comments)


@pytest.mark.parametrize("edits", [45, 250])
def test_j6_j7_a_move_under_many_edits_is_seen_once(site, connect, edits):
    site.move("PAY-1", "In Review")
    for number in range(edits):
        site.edit("PAY-1", summary=f"Edit {number}")
    [activity] = poll(connect(site))
    assert [change.to_id for change in activity.status_changes] == [IN_REVIEW.id]
    assert all(answer.status == 200 for _, answer in site.log)


def test_a_poll_is_one_request_however_many_tickets_there_are(site, connect):
    now = site.clock
    at(site, 0)
    for number in range(2, 5001):
        site.add_ticket(f"PAY-{number}", "Old")
    site.clock = now
    for number in range(1, 51):
        site.comment(f"PAY-{number}", "author", "New")
    tracker = connect(site)
    poll(tracker)
    site.log.clear()
    assert len(poll(tracker)) == 50
    assert len(site.log) == 1


def test_a_ticket_deleted_during_a_poll_is_passed_over(cloud, connect):
    cloud.add_ticket("PAY-2", "Stays")
    for _ in range(21):
        cloud.comment("PAY-1", "author", "Note")
    del cloud.issues_by_id[cloud.issues["PAY-1"].id]
    assert [activity.ticket.key for activity in poll(connect(cloud))] == ["PAY-2"]


def test_comments_tell_who_wrote_them_and_how(cloud, connect):
    cloud.comment("PAY-1", cloud.add_user("customer", kind="customer"), "a")
    cloud.comment("PAY-1", cloud.add_user("automation", kind="app"), "b", role="Developers")
    cloud.edit_comment("PAY-1", cloud.comment("PAY-1", cloud.bot, "c"), "d")
    [activity] = poll(connect(cloud))
    assert [(c.author.kind, c.mine, c.edited, c.restricted) for c in activity.comments] == [
        ("customer", False, False, False),
        ("app", False, False, True),
        ("person", True, True, False),
    ]


def test_an_unknown_project_is_named(site, connect):
    with pytest.raises(Refused, match="'NOPE' does not exist"):
        connect(site).in_status("NOPE", IN_REVIEW)
