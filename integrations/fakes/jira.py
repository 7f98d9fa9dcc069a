"""The demo's Jira Cloud: REST version 2, the calls by which it plays users, and a page."""

import re
import secrets
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from html import escape
from itertools import count
from typing import Any, ClassVar

from council_bot.domain.ticket import Status
from council_bot.ports import Clock
from integrations.fakes.server import (
    Answer,
    Call,
    DemoServer,
    Handler,
    Json,
    block,
    paragraph,
    web_page,
)

STATUSES = (
    Status("10000", "To Do"),
    Status("3", "In Progress"),
    Status("10001", "In Review"),
    Status("10002", "Done", done=True),
)
_NAMED = {status.name: status for status in STATUSES}
GITHUB_APP = "oAuth-com.github.integration.production"


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.answer = Answer(status, {"errorMessages": [message], "errors": {}})


@dataclass
class Comment:
    id: str
    author: str  # a user's name
    body: str
    created: datetime
    updated: datetime


@dataclass(frozen=True)
class Change:
    id: str
    author: str
    at: datetime
    field: str
    to_id: str | None


@dataclass
class Issue:
    id: str
    key: str
    status: Status
    updated: datetime
    fields: dict[str, Any]  # summary, description, assignee (a name), labels and custom fields
    comments: list[Comment] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    pulls: dict[str, list[str]] = field(default_factory=dict)  # by application type


class DemoJira(DemoServer):
    """Users are known by their names, and every REST call acts as `bot`.

    A list is one page. Every project has the `STATUSES`, and a transition to each.
    """

    comment_type: ClassVar[type[Comment]] = Comment

    def __init__(self) -> None:
        super().__init__()
        self.bot = "council-bot"
        self.email = "council-bot@example.com"
        self.token = secrets.token_hex(12)
        self.clock: Clock = lambda: datetime.now(UTC)
        self.issues: dict[str, Issue] = {}  # by key, oldest first
        self.issues_by_id: dict[str, Issue] = {}
        self._ids = map(str, count(10001))
        self.page("/browse/([^/]+)", self._ticket_page)
        for request, handler in self._handlers().items():
            method, path = request.split()
            path = path if path.startswith("/") else f"/rest/api/2/{path}"
            self.route(method, path.replace("*", "([^/]+)"), partial(_answer, handler))

    def add_ticket(self, key: str, summary: str, description: str = "", **more: Any) -> Issue:
        fields = {"summary": summary, "description": description, "labels": [], **more}
        with self.lock:
            issue = Issue(next(self._ids), key, _NAMED["In Progress"], self.clock(), fields)
            self.issues[key] = self.issues_by_id[issue.id] = issue
        return issue

    def move(self, key: str, status: str, author: str) -> None:
        with self.lock:
            issue = self.issues[key]
            issue.status, issue.updated = _NAMED[status], self.clock()
            change = Change(next(self._ids), author, issue.updated, "status", issue.status.id)
            issue.changes.append(change)

    def comment(self, key: str, author: str, body: str, **more: Any) -> Comment:
        with self.lock:
            issue = self.issues[key]
            now = issue.updated = self.clock()
            comment = self.comment_type(next(self._ids), author, body, now, now, **more)
            issue.comments.append(comment)
            return comment

    def edit_comment(self, key: str, comment: Comment, body: str) -> None:
        with self.lock:
            comment.body = body
            # Jira's times end at the millisecond, and an edit must still show in them.
            comment.updated = max(self.clock(), comment.created + timedelta(milliseconds=1))
            self.issues[key].updated = comment.updated

    def link_pull(self, key: str, url: str, application: str = GITHUB_APP) -> None:
        """Show it in the development panel. As in Jira, the ticket does not count as updated."""
        with self.lock:
            self.issues[key].pulls.setdefault(application, []).append(url)

    def comments(self, key: str) -> list[Comment]:
        with self.lock:
            return list(self.issues[key].comments)

    def labels(self, key: str) -> list[str]:
        return list(self.issues[key].fields["labels"])

    def status(self, key: str) -> str:
        return self.issues[key].status.name

    def admit(self, call: Call) -> Answer | None:
        login = b64encode(f"{self.email}:{self.token}".encode()).decode()
        if call.headers.get("Authorization") != f"Basic {login}":
            return Refusal(401, "Client must be authenticated.").answer
        return None

    def _handlers(self) -> dict[str, Handler]:
        statuses = list(map(self._show_status, STATUSES))
        transitions = [{"id": status["id"], "to": status} for status in statuses]
        return {
            "GET serverInfo": self._server_info,
            "GET myself": lambda call: Answer(200, self._show_user(self.bot)),
            "GET user/groups": lambda call: Answer(200, []),
            "GET project/*/statuses": lambda call, key: Answer(200, [{"statuses": statuses}]),
            "GET search/jql": self._search,
            "GET issue/*": lambda call, key: Answer(200, self._show(call, self._find(key))),
            "PUT issue/*": self._relabel,
            "GET issue/*/changelog": self._changelog,
            "GET issue/*/comment": self._list_comments,
            "POST issue/*/comment": self._add_comment,
            "PUT issue/*/comment/*": self._change_comment,
            "DELETE issue/*/comment/*": self._delete_comment,
            "GET issue/*/transitions": lambda call, key: Answer(200, {"transitions": transitions}),
            "POST issue/*/transitions": self._transition,
            "GET issue/*/remotelink": lambda call, key: Answer(200, []),
            "GET /rest/dev-status/latest/issue/summary": self._development_summary,
            "GET /rest/dev-status/latest/issue/detail": self._development_detail,
        }

    def _find(self, key_or_id: str) -> Issue:
        issue = self.issues_by_id.get(key_or_id) or self.issues.get(key_or_id.upper())
        if issue is None:
            raise Refusal(404, "Issue does not exist or you do not have permission to see it.")
        return issue

    def _server_info(self, call: Call) -> Answer:
        about = {"baseUrl": self.url, "deploymentType": "Cloud"}
        return Answer(200, about | {"serverTime": self._time(self.clock())})

    def _search(self, call: Call) -> Answer:
        """Of the query it reads only the status and the time. No ticket is a bug."""
        jql = call.query["jql"]
        found = [] if "issuetype" in jql else list(self.issues.values())
        if status := re.search(r"status = (\w+)", jql):
            found = [issue for issue in found if issue.status.id == status[1]]
        if minutes := re.search(r'updated >= "-(\d+)m"', jql):
            start = self.clock() - timedelta(minutes=int(minutes[1]))
            found = [issue for issue in found if issue.updated >= start]
        return _page("issues", (self._show(call, issue) for issue in found))

    def _relabel(self, call: Call, key: str) -> Answer:
        issue = self._find(key)
        labels = set(issue.fields["labels"])
        for step in call.json()["update"]["labels"]:
            labels = labels | {step["add"]} if "add" in step else labels - {step["remove"]}
        if labels != set(issue.fields["labels"]):
            issue.fields["labels"], issue.updated = sorted(labels), self.clock()
        return Answer(204)

    def _changelog(self, call: Call, key: str) -> Answer:
        return _page("values", map(self._show_change, self._find(key).changes))

    def _list_comments(self, call: Call, key: str) -> Answer:
        return _page("comments", map(self._show_comment, self._find(key).comments))

    def _add_comment(self, call: Call, key: str) -> Answer:
        comment = self.comment(self._find(key).key, self.bot, call.json()["body"])
        return Answer(201, self._show_comment(comment))

    def _change_comment(self, call: Call, key: str, comment_id: str) -> Answer:
        comment = self._comment(key, comment_id)
        self.edit_comment(self._find(key).key, comment, call.json()["body"])
        return Answer(200, self._show_comment(comment))

    def _delete_comment(self, call: Call, key: str, comment_id: str) -> Answer:
        self._find(key).comments.remove(self._comment(key, comment_id))
        return Answer(204)

    def _comment(self, key: str, comment_id: str) -> Comment:
        for comment in self._find(key).comments:
            if comment.id == comment_id:
                return comment
        raise Refusal(404, f"Can not find a comment for the id: {comment_id}.")

    def _transition(self, call: Call, key: str) -> Answer:
        names = {status.id: status.name for status in STATUSES}
        self.move(self._find(key).key, names[call.json()["transition"]["id"]], self.bot)
        return Answer(204)

    def _development_summary(self, call: Call) -> Answer:
        pulls = self._find(call.query["issueId"]).pulls
        types = {name: {"count": len(urls), "name": name} for name, urls in pulls.items()}
        summary = {"overall": {"count": sum(map(len, pulls.values()))}, "byInstanceType": types}
        return Answer(200, {"errors": [], "summary": {"pullrequest": summary}})

    def _development_detail(self, call: Call) -> Answer:
        pulls, application = self._find(call.query["issueId"]).pulls, call.query["applicationType"]
        found: list[Json] = [{"url": url, "status": "OPEN"} for url in pulls.get(application, [])]
        return Answer(200, {"errors": [], "detail": [{"pullRequests": found}] if found else []})

    def _time(self, moment: datetime) -> str:
        return f"{moment:%Y-%m-%dT%H:%M:%S}.{moment.microsecond // 1000:03}{moment:%z}"

    def _show_user(self, name: str) -> Json:
        return {"accountId": name, "displayName": name}

    def _show_status(self, status: Status) -> Json:
        category = {"key": "done" if status.done else "indeterminate"}
        return {"id": status.id, "name": status.name, "statusCategory": category}

    def _show_comment(self, comment: Comment) -> Json:
        return {
            "id": comment.id,
            "author": self._show_user(comment.author),
            "body": comment.body,
            "created": self._time(comment.created),
            "updated": self._time(comment.updated),
        }

    def _show_change(self, change: Change) -> Json:
        made = {"author": self._show_user(change.author), "created": self._time(change.at)}
        return {"id": change.id, **made, "items": [{"field": change.field, "to": change.to_id}]}

    def _show(self, call: Call, issue: Issue) -> Json:
        """Without its comments and changes, which the bot then asks for."""
        assignee, project = issue.fields.get("assignee"), issue.key.rpartition("-")[0]
        fields = issue.fields | {
            "assignee": assignee and self._show_user(assignee),
            "project": {"key": project, "name": project.title()},
            "status": self._show_status(issue.status),
        }
        return {"id": issue.id, "key": issue.key, "fields": fields}

    def _ticket_page(self, call: Call, key: str) -> Answer:
        if not (issue := self.issues.get(key.upper())):
            return web_page("Jira", "There is no such ticket", status=404)
        pulls = [url for urls in issue.pulls.values() for url in urls]
        return web_page(
            "Jira",
            f"{issue.key} {issue.fields['summary']}",
            paragraph(f"Status: {issue.status.name}"),
            *(f'<p><a href="{escape(url)}">{escape(url)}</a></p>' for url in pulls),
            block("Description", issue.fields.get("description") or ""),
            *(block(f"Comment by {each.author}", each.body) for each in issue.comments),
        )


def _page(name: str, items: Iterable[Json]) -> Answer:
    listed = list(items)
    return Answer(200, {"total": len(listed), name: listed})


def _answer(handler: Handler, call: Call, *groups: str) -> Answer:
    try:
        return handler(call, *groups)
    except Refusal as refusal:
        return refusal.answer
    except (KeyError, TypeError, ValueError) as error:
        return Refusal(400, f"Invalid request: {error}").answer
