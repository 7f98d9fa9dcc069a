"""The demo's Jira with all that the tests need: Data Center, and quirks that trip up clients."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from mimetypes import guess_type
from typing import Literal
from zoneinfo import ZoneInfo

from council_bot.domain.ticket import Status
from integrations.fakes import jira
from integrations.fakes.jira import STATUSES, Refusal
from integrations.fakes.server import Answer
from tests.support.server import StandIn

# A gateway's answers link to another host than the one that was asked.
SITE = "https://jira.invalid"
EPIC_FIELD = "customfield_10000"  # on Data Center
INTERNAL = {"key": "sd.public.comment", "value": {"internal": True}}
BLOCKS = {"name": "Blocks", "inward": "is blocked by", "outward": "blocks"}
MAX_COMMENT_CHARS = 32_767
PAGE_SIZE = 100
# How much of an issue's past a search result holds.
EMBEDDED_COMMENTS = 20
EMBEDDED_CHANGES = 40
LOGIN_FAILED = {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"}
_NEEDED_FOR = {"VIEW_DEV_TOOLS": "/rest/dev-status/", "USER_PICKER": "/rest/api/2/user"}
_CLAUSE = re.compile(r"(project|status|issuetype) (?:=|in) (.+)|updated >= (.+)", re.IGNORECASE)
Kind = Literal["person", "customer", "app"]


@dataclass(frozen=True)
class User:
    id: str
    name: str
    groups: tuple[str, ...]
    kind: Kind


@dataclass(frozen=True)
class File:
    id: str
    author: str
    name: str
    media_type: str
    content: bytes
    created: datetime


@dataclass(frozen=True)
class Transition:
    id: str
    name: str
    to: Status
    required_field: str | None = None


@dataclass
class Project:
    key: str
    service_desk: bool
    statuses: list[Status]
    transitions: list[Transition]  # each is on offer from every other status

    def status(self, name):
        return {status.name: status for status in self.statuses}[name]


@dataclass
class Comment(jira.Comment):
    internal: bool = False
    role: str | None = None  # set, only that role may see it


@dataclass(frozen=True)
class Change(jira.Change):
    to_text: str | None
    from_id: str | None = None
    from_text: str | None = None


@dataclass(kw_only=True)
class Issue(jira.Issue):
    project: Project
    comments: list[Comment] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    remote_links: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    security_level: str | None = None
    epic: str | None = None  # this and the fields below hold keys
    subtask_of: str | None = None
    subtasks: list[str] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)
    blocked_by: list[str] = field(default_factory=list)


class JiraStandIn(StandIn, jira.DemoJira):
    """A user who was never added joins on first mention. A new `token` expires the old one."""

    comment_type = Comment

    def __init__(self, *, data_center=False, prefix="", time_zone=None, clock=None):
        self.data_center, self._prefix = data_center, prefix
        super().__init__()
        self.url += prefix
        self.email = None if data_center else self.email
        self.clock = clock or self.clock
        self.projects = {}
        self.users = {}
        self.custom_fields = {}  # names by id
        self.denied_permissions = set()  # by their keys in /mypermissions
        self._zone = ZoneInfo(time_zone) if time_zone else UTC
        self.add_user(self.bot)

    def add_project(self, key, service_desk=False, statuses=STATUSES):
        project = Project(key, service_desk, list(statuses), [])
        for number, status in enumerate(project.statuses, 1):
            project.transitions.append(Transition(f"{number}1", f"Move to {status.name}", status))
        with self.lock:
            self.projects[key] = project
        return project

    def add_ticket(
        self, key, summary, description="", status="In Progress", assignee=None, labels=()
    ):
        with self.lock:
            project_key = key.rpartition("-")[0]
            project = self.projects.get(project_key) or self.add_project(project_key)
            fields = {
                "summary": summary,
                "description": description or None,
                "assignee": assignee,
                "labels": list(labels),
            }
            issue = Issue(
                next(self._ids), key, project.status(status), self.clock(), fields, project=project
            )
            self.issues[key] = self.issues_by_id[issue.id] = issue
        return issue

    def move(self, key, status, author="author"):
        with self.lock:
            issue = self.issues[key]
            issue.status = issue.project.status(status)
            self._record(issue, author, "status", issue.status.id, status)

    def add_user(self, name, groups=(), kind="person"):
        """Returns the name. `users[name].id` is the account's id."""
        with self.lock:
            known = self.users.get(name)
            user_id = known.id if known else f"user{next(self._ids)}"
            self.users[name] = User(user_id, name, tuple(groups), kind)
        return name

    def add_field(self, name):
        """Returns the custom field's id, which `edit` takes as a keyword."""
        with self.lock:
            field_id = f"customfield_{next(self._ids)}"
            self.custom_fields[field_id] = name
        return field_id

    def edit(self, key, author="author", **fields):
        """Set summary, description, assignee, labels or a custom field."""
        with self.lock:
            issue = self.issues[key]
            for name, value in fields.items():
                old, issue.fields[name] = issue.fields.get(name), value
                if name == "assignee":
                    to_id, from_id = (each and self.user(each).id for each in (value, old))
                    self._record(issue, author, name, to_id, value, from_id, old)
                else:
                    self._record(issue, author, name, None, str(value))

    def attach(self, key, name, content, author="author"):
        with self.lock:
            issue, media_type = self.issues[key], guess_type(name)[0] or "application/octet-stream"
            issue.files.append(
                File(next(self._ids), author, name, media_type, content, self.clock())
            )
            self._record(issue, author, "Attachment", None, name)
            return issue.files[-1]

    def link_remote(self, key, url):
        with self.lock:
            issue = self.issues[key]
            issue.remote_links.append(url)
            self._record(issue, "author", "RemoteIssueLink", None, url)

    def user(self, name):
        return self.users.get(name) or self.users[self.add_user(name)]

    def route(self, method, pattern, handler, **options):
        super().route(method, re.escape(self._prefix) + pattern, handler, **options)

    def admit(self, call):
        if self.email:
            signed_in = super().admit(call) is None
        else:
            signed_in = call.headers.get("Authorization") == f"Bearer {self.token}"
        if signed_in:
            denied = (_NEEDED_FOR.get(key) for key in self.denied_permissions)
            if any(path and path in call.path for path in denied):
                return Refusal(403, "You do not have the permission for this.").answer
            return None
        # Where anonymous callers are let in, a bad token is not refused: it just sees nothing.
        if call.path.endswith(("/search", "/search/jql")):
            return Answer(200, {"issues": [], "isLast": True}, LOGIN_FAILED)
        if call.path.endswith("/serverInfo"):
            return replace(self._server_info(call), headers=LOGIN_FAILED)
        return replace(Refusal(401, "Client must be authenticated.").answer, headers=LOGIN_FAILED)

    def _record(self, issue, author, name, *values):
        issue.updated = self.clock()
        issue.changes.append(Change(next(self._ids), author, issue.updated, name, *values))

    def _handlers(self):
        handlers = super()._handlers() | {
            "GET mypermissions": self._permissions,
            "GET field": self._fields,
            "GET project": self._all_projects,
            "GET project/*/statuses": self._statuses,
            "GET issue/*/transitions": self._transitions,
            "GET issue/*/remotelink": self._remote_links,
        }
        if not self.data_center:
            removed = Refusal(410, "The requested API has been removed.").answer
            return handlers | {
                "GET search": lambda call: removed,
                "GET attachment/content/*": self._attachment,
                "GET project/search": self._project_page,
                "GET user/groups": lambda call: Answer(200, self._groups(call.query["accountId"])),
            }
        del handlers["GET search/jql"], handlers["GET user/groups"]
        return handlers | {
            "GET search": self._search_by_offset,
            "GET user": self._user_with_groups,
            "GET /secure/attachment/*/*": self._attachment,
        }

    def _page(self, call, name, items, show):
        start, size = _window(call)
        shown = [show(item) for item in items[start : start + size]]
        return Answer(200, {"startAt": start, "maxResults": size, "total": len(items), name: shown})

    def _server_info(self, call):
        kind, version = ("Server", [9, 12, 0]) if self.data_center else ("Cloud", [1001, 0])
        about = {"baseUrl": SITE, "deploymentType": kind, "versionNumbers": version}
        return Answer(200, super()._server_info(call).data | about)

    def _permissions(self, call):
        self._project(call.query["projectKey"])
        permissions = {
            key: {"key": key, "havePermission": key not in self.denied_permissions}
            for key in call.query["permissions"].split(",")
        }
        return Answer(200, {"permissions": permissions})

    def _fields(self, call):
        names = {"summary": "Summary", "description": "Description"} | self.custom_fields
        fields = [{"id": field_id, "name": name} for field_id, name in names.items()]
        if self.data_center:
            schema = {"type": "any", "custom": "com.pyxis.greenhopper.jira:gh-epic-link"}
            fields.append({"id": EPIC_FIELD, "name": "Epic Link", "schema": schema})
        return Answer(200, fields)

    def _all_projects(self, call):
        return Answer(200, [self._show_project(project) for project in self.projects.values()])

    def _project(self, key):
        if key not in self.projects:
            raise Refusal(404, f"No project could be found with key '{key}'.")
        return self.projects[key]

    def _statuses(self, call, key):
        statuses = [self._show_status(status) for status in self._project(key).statuses]
        shared = {"self": SITE, "subtask": False, "statuses": statuses}
        types = [{"id": "1", "name": "Story"}, {"id": "2", "name": "Bug"}]
        return Answer(200, [issue_type | shared for issue_type in types])

    def _account(self, user_id):
        for user in self.users.values():
            if user.id == user_id:
                return user
        raise Refusal(404, "The user does not exist.")

    def _groups(self, user_id):
        return [{"name": group} for group in self._account(user_id).groups]

    def _user_with_groups(self, call):
        user = self._account(call.query["key"])
        items = self._groups(user.id) if call.query.get("expand") == "groups" else []
        groups = {"size": len(user.groups), "items": items}
        return Answer(200, self._show_user(user.name) | {"groups": groups})

    def _project_page(self, call):
        return self._page(call, "values", list(self.projects.values()), self._show_project)

    def _search(self, call):
        after, size = int(call.query.get("nextPageToken", 0)), _window(call)[1]
        left = [issue for issue in self._matching(call) if int(issue.id) > after]
        found = {"issues": [self._show(call, issue) for issue in left[:size]]}
        if len(left) > size:
            found["nextPageToken"] = left[size - 1].id
        return Answer(200, found | {"isLast": len(left) <= size})

    def _search_by_offset(self, call):
        return self._page(call, "issues", self._matching(call), partial(self._show, call))

    def _matching(self, call):
        """Oldest first, whatever the query's order. Of JQL it knows a few fields, and AND."""
        condition = re.split("ORDER BY", call.query["jql"], flags=re.IGNORECASE)[0].strip()
        tests = list(map(self._test, re.split(" AND ", condition, flags=re.IGNORECASE)))
        return [issue for issue in self.issues.values() if all(test(issue) for test in tests)]

    def _test(self, clause):
        match = _CLAUSE.fullmatch(clause)
        if not match:
            raise ValueError(f"Error in the JQL Query: cannot read '{clause}'.")
        if match[3]:
            start = self._moment(match[3].strip('"'))
            return lambda issue: issue.updated >= start
        values = {value.strip(' "') for value in match[2].strip("()").split(",")}
        if match[1].lower() == "status":
            return lambda issue: issue.status.id in values or issue.status.name in values
        if match[1].lower() == "issuetype":
            return lambda issue: issue.fields.get("issuetype", {}).get("name") in values
        if unknown := values - self.projects.keys():
            raise ValueError(f"The value '{min(unknown)}' does not exist for the field 'project'.")
        return lambda issue: issue.project.key in values

    def _moment(self, text):
        if re.fullmatch(r"-\d+m", text):
            return self.clock() + timedelta(minutes=int(text.removesuffix("m")))
        # Jira reads a date in the searching account's own time zone.
        return datetime.strptime(text, "%Y-%m-%d %H:%M").replace(tzinfo=self._zone)

    def _relabel(self, call, key):
        for label in (step.get("add", "") for step in call.json()["update"]["labels"]):
            if " " in label:
                reason = f"The label '{label}' contains spaces which is invalid."
                return Answer(400, {"errorMessages": [], "errors": {"labels": reason}})
        issue = self._find(key)
        before, answer = issue.fields["labels"], super()._relabel(call, key)
        if issue.fields["labels"] != before:
            self._record(issue, self.bot, "labels", None, str(issue.fields["labels"]))
        return answer

    def _changelog(self, call, key):
        if self.data_center:
            raise Refusal(404, "No such resource.")
        return self._page(call, "values", self._find(key).changes, self._show_change)

    def _transitions(self, call, key):
        issue = self._find(key)
        offered = [each for each in issue.project.transitions if each.to != issue.status]
        return Answer(200, {"transitions": [self._show_transition(each) for each in offered]})

    def _transition(self, call, key):
        issue, wanted = self._find(key), str(call.json()["transition"]["id"])
        for each in (each for each in issue.project.transitions if each.id == wanted):
            if each.required_field:
                raise Refusal(400, f"{each.required_field} is required.")
            if each.to != issue.status:
                self.move(issue.key, each.to.name, self.bot)
                return Answer(204)
        raise Refusal(400, f"Transition id '{wanted}' is not valid for this issue.")

    def _list_comments(self, call, key):
        step = -1 if call.query.get("orderBy") == "-created" else 1
        show = partial(self._show_comment, expand=call.query.get("expand", ""))
        return self._page(call, "comments", self._find(key).comments[::step], show)

    def _add_comment(self, call, key):
        issue = self._find(key)
        _check_body(call)
        return self._marked(call, super()._add_comment(call, key), issue.comments[-1])

    def _change_comment(self, call, key, comment_id):
        comment = self._comment(key, comment_id)
        _check_body(call)
        return self._marked(call, super()._change_comment(call, key, comment_id), comment)

    def _marked(self, call, answer, comment):
        comment.internal = INTERNAL in call.json().get("properties", [])
        return replace(answer, data=self._show_comment(comment))

    def _comment(self, key, comment_id):
        if (comment := super()._comment(key, comment_id)).author != self.bot:
            raise Refusal(400, "You do not have the permission to edit this comment.")
        return comment

    def _attachment(self, call, file_id, name=""):
        if not (self.data_center or call.query.get("redirect") == "false"):
            return Answer(303, headers={"Location": f"{self.url}/media/{file_id}"})
        for file in (file for issue in self.issues.values() for file in issue.files):
            if file.id == file_id:
                headers = {"Content-Type": file.media_type, "Content-Disposition": "attachment"}
                return Answer(200, headers=headers, chunks=[file.content])
        raise Refusal(404, "The attachment does not exist.")

    def _remote_links(self, call, key):
        links = self._find(key).remote_links
        return Answer(200, [{"object": {"url": url, "title": url}} for url in links])

    def _development_detail(self, call):
        if call.query["applicationType"] == "github":  # the real name is GitHub
            raise Refusal(500, "Internal server error")
        return super()._development_detail(call)

    def _time(self, moment):
        return super()._time(moment.astimezone(self._zone))

    def _show_user(self, name):
        user = self.user(name)
        shown = {"displayName": name, "active": True, "timeZone": str(self._zone)}
        if self.data_center:
            return shown | {"key": user.id, "name": name}
        kind = "atlassian" if user.kind == "person" else user.kind
        return shown | {"accountId": user.id, "accountType": kind}

    def _show_status(self, status):
        name = {"untranslatedName": status.untranslated_name} if status.untranslated_name else {}
        return super()._show_status(status) | name

    def _show_transition(self, transition):
        fields = {}
        if name := transition.required_field:
            about = {"key": name, "name": name, "operations": ["set"], "schema": {"type": "string"}}
            fields[name] = about | {"required": True, "hasDefaultValue": False}
        to = self._show_status(transition.to)
        return {"id": transition.id, "name": transition.name, "to": to, "fields": fields}

    def _show_project(self, project):
        kind = "service_desk" if project.service_desk else "software"
        return {"key": project.key, "name": project.key.title(), "projectTypeKey": kind}

    def _show_change(self, change):
        item = {"field": change.field, "toString": change.to_text, "to": change.to_id}
        item |= {"fromString": change.from_text, "from": change.from_id}
        known = {name: value for name, value in item.items() if value is not None}
        return super()._show_change(change) | {"items": [known]}

    def _show_comment(self, comment, expand=""):
        shown = super()._show_comment(comment) | {"self": f"{SITE}/rest/api/2/comment/{comment.id}"}
        if not self.data_center:
            shown["jsdPublic"] = not comment.internal
        if "properties" in expand:
            shown["properties"] = [INTERNAL] if comment.internal else []
        if comment.role:
            shown["visibility"] = {"type": "role", "value": comment.role}
        return shown

    def _show_file(self, file):
        return {
            "id": file.id,
            "filename": file.name,
            "author": self._show_user(file.author),
            "created": self._time(file.created),
            "size": len(file.content),
            "mimeType": file.media_type,
            "content": f"{SITE}/secure/attachment/{file.id}",
        }

    def _show_relations(self, issue):
        links = [{"type": BLOCKS, "outwardIssue": {"key": key}} for key in issue.blocks]
        links += [{"type": BLOCKS, "inwardIssue": {"key": key}} for key in issue.blocked_by]
        subtasks = [{"key": key} for key in issue.subtasks]
        shown = {"issuelinks": links, "subtasks": subtasks}
        if self.data_center:
            shown[EPIC_FIELD] = issue.epic
        if parent := issue.subtask_of or (not self.data_center and issue.epic):
            shown["parent"] = {"key": parent}
        return shown

    def _show(self, call, issue):
        """It embeds only the oldest comments and the newest changes, and fewer in a search."""
        shown = super()._show(call, issue) | {"self": f"{SITE}/rest/api/2/issue/{issue.id}"}
        searched = call.path.endswith(("/search", "/search/jql"))
        fields = dict.fromkeys(self.custom_fields) | shown["fields"] | self._show_relations(issue)
        fields["project"] = self._show_project(issue.project)
        fields["updated"] = self._time(issue.updated)
        fields["security"] = issue.security_level and {"id": "1", "name": issue.security_level}
        fields["attachment"] = [self._show_file(file) for file in issue.files]
        most = len(issue.changes) + len(issue.comments) if self.data_center else PAGE_SIZE
        names = call.query.get("fields", "" if searched else "*all").split(",")
        if {"comment", "*all"} & {*names}:
            size = EMBEDDED_COMMENTS if searched else most
            fields["comment"] = _embedded("comments", map(self._show_comment, issue.comments), size)
        if "changelog" in call.query.get("expand", ""):
            changes = map(self._show_change, issue.changes[::-1])
            size = EMBEDDED_CHANGES if searched else most
            shown["changelog"] = _embedded("histories", changes, size)
        return shown | {"fields": {n: fields[n] for n in fields if "*all" in names or n in names}}


def _embedded(name, items, size):
    shown = list(items)[:size]  # the least that Jira may tell: `total` hides the cut
    return {"startAt": 0, "maxResults": size, "total": len(shown), name: shown}


def _window(call):
    """The start and size of the page that was asked for."""
    size = min(int(call.query.get("maxResults", 50)), PAGE_SIZE)
    return int(call.query.get("startAt", 0)), size


def _check_body(call):
    body = call.json()["body"]
    if not isinstance(body, str) or not body.strip():
        raise Refusal(400, "Comment body can not be empty!")
    if len(body.encode("utf-16-le", "surrogatepass")) // 2 > MAX_COMMENT_CHARS:  # as Java counts
        raise Refusal(400, "The entered text is too long. It exceeds 32,767 characters.")
