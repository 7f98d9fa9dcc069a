"""The demo's own stand-ins, without what `tests/support` adds, serve the real adapters."""

from datetime import UTC, datetime, timedelta

from council_bot.config.operator import JiraSettings
from council_bot.domain.pull_request import InlineComment
from integrations.fakes.github import DemoGitHub
from integrations.fakes.jira import STATUSES, DemoJira
from integrations.forges.registry import open_forge
from integrations.jira.tracker import JiraTracker

SHOP = "acme/shop"


def test_the_demos_jira_takes_a_ticket_through_a_review():
    with DemoJira() as jira:
        tracker = JiraTracker(jira.url, jira.email, jira.token, JiraSettings())
        jira.add_ticket("DEMO-1", "Refunds", "Text", assignee="developer")
        jira.link_pull("DEMO-1", "https://forge.invalid/pull/1")
        jira.move("DEMO-1", "In Review", "developer")
        jira.comment("DEMO-1", "developer", "/jira:review")
        now = datetime.now(UTC)
        span = (["DEMO"], now - timedelta(minutes=1), now)

        [activity] = tracker.activity(*span)
        ticket, in_review = activity.ticket, STATUSES[2]
        assert [change.to_id for change in activity.status_changes] == [in_review.id]
        assert [comment.body for comment in activity.comments] == ["/jira:review"]
        assert (ticket.project, tracker.statuses("DEMO")) == ("DEMO", list(STATUSES))
        assert tracker.in_status("DEMO", in_review) == [ticket]
        assert tracker.in_status("DEMO", STATUSES[0]) == tracker.bugs(*span) == []
        assert tracker.links(ticket).development == ("https://forge.invalid/pull/1",)
        assert {person.name for person in tracker.assignees(ticket)} == {"developer"}

        tracker.delete_comment(ticket, tracker.add_comment(ticket, "Gone"))
        tracker.edit_comment(ticket, tracker.add_comment(ticket, "Reviewing"), "Approved")
        tracker.relabel(ticket, ["approved"], [])
        tracker.transition(ticket, STATUSES[3])
        assert [comment.body for comment in jira.comments("DEMO-1")[1:]] == ["Approved"]
        assert (jira.labels("DEMO-1"), jira.status("DEMO-1")) == (["approved"], "Done")


def test_the_demos_github_takes_a_pull_request_through_a_review(tmp_path):
    with DemoGitHub(tmp_path) as github:
        forge = open_forge(github.settings(), {"GITHUB_TOKEN": github.token})
        github.add_repository(SHOP, {"app.py": "one\n"})
        github.set_status(SHOP, github.push(SHOP, "work", {"app.py": "two\n"}), "ci", "success")
        pull = forge.open_pull(SHOP, "work", "main", "Refunds", "Text")

        assert forge.repository(SHOP).can_push and not forge.is_protected(SHOP, "work")
        assert (forge.rights(SHOP, "developer"), forge.queued_branches(SHOP)) == ("write", [])
        assert forge.ci(pull).state == "passed"
        assert [author.name for author in forge.commit_authors(pull)] == ["Author"]

        forge.submit_review(pull, "comment", "Verdict", [InlineComment("app.py", 1, "Finding")])
        finding = next(each for each in forge.comments(pull) if each.kind == "inline")
        forge.reply(pull, finding, "Fixed")
        assert forge.resolve(pull, finding)
        said = {each.body: each.resolved for each in forge.comments(pull)}
        assert said == {"Verdict": False, "Finding": True, "Fixed": True}
