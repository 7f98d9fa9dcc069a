"""Jira Cloud and Data Center as a `Tracker`."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property, partial
from json import dumps
from typing import Any, TypeVar
from urllib.parse import quote

from council_bot.config.operator import JiraSettings
from council_bot.domain.ticket import (
    Activity,
    Attachment,
    Links,
    Person,
    Status,
    StatusChange,
    Ticket,
    TicketComment,
)
from council_bot.errors import ConfigError, CouncilError, NotFound, Refused, Unavailable
from integrations.jira import payloads
from integrations.jira.api import PAGE_SIZE, Api, RateLimited
from integrations.jira.payloads import Comment, DevelopmentSummary, History, Issue, Page

PANEL = "/rest/dev-status/latest/issue"
PANEL_ERRORS = (
    "Jira's development panel could not reach a code host. Check that integration in Jira."
)
PANEL_REFUSED = (
    "Jira does not let the bot read the development panel. Grant its account View development "
    "tools, and use a token without scopes. Until then, the bot finds pull requests by the "
    "ticket's key and its links."
)
FIELDS = (
    *("summary", "description", "status", "project", "assignee", "labels"),
    *("security", "attachment", "parent", "subtasks", "issuelinks"),
)
EPIC_LINK = "com.pyxis.greenhopper.jira:gh-epic-link"
PERMISSIONS = {
    "BROWSE_PROJECTS": "Browse projects",
    "ADD_COMMENTS": "Add comments",
    "EDIT_OWN_COMMENTS": "Edit own comments",
    "DELETE_OWN_COMMENTS": "Delete own comments",
    "EDIT_ISSUES": "Edit issues",
    "TRANSITION_ISSUES": "Transition issues",
}
GROUPS_REFUSED = (
    "Jira does not let the bot see who is in a group. Grant its account the global permission "
    "Browse users and groups. A scoped token also needs read:jira-user."
)
INTERNAL = {"key": payloads.PUBLIC_COMMENT, "value": {"internal": True}}

Event = TypeVar("Event", bound=payloads.Event)


class JiraTracker:
    def __init__(self, url: str, email: str | None, token: str, settings: JiraSettings) -> None:
        self._api = Api(url, email, token)
        self._settings = settings

    def whoami(self) -> Person:
        self._me = self._api.read(payloads.User, self._api.client.myself).person()
        return self._me

    def time(self) -> datetime | None:
        self._server = self._api.get(payloads.ServerInfo, "serverInfo")
        return self._server.server_time

    def projects(self) -> dict[str, str]:
        found: Iterable[payloads.Project]
        if self._is_cloud:
            found = self._api.pages(Page[payloads.Project], "project/search")
        else:
            found = self._api.get(list[payloads.Project], "project")
        return {project.key: project.name for project in found}

    def statuses(self, project: str) -> list[Status]:
        types = self._api.get(list[payloads.IssueType], f"project/{_checked(project)}/statuses")
        return list({s.id: s.status() for each in types for s in each.statuses}.values())

    def missing_permissions(self, project: str) -> list[str]:
        held = self._held(project, PERMISSIONS)
        return [name for key, name in PERMISSIONS.items() if key not in held]

    def link_problems(self, project: str) -> list[str]:
        with suppress(Refused):  # a site without Jira Software does not know this permission
            if "VIEW_DEV_TOOLS" not in self._held(project, ["VIEW_DEV_TOOLS"]):
                return [PANEL_REFUSED]
        # A token's scopes can refuse what the account may do, so one ticket is really tried.
        path = "search/jql" if self._is_cloud else "search"
        query = {"jql": f"project = {dumps(project)}", "fields": self._fields()}
        found = self._api.get(Page[Issue], path, maxResults=1, **query).items
        return [text for issue in found for text in self._links(issue.id).failures]

    def group_problem(self, project: str) -> str | None:
        if "USER_PICKER" not in self._held(project, ["USER_PICKER"]):
            return GROUPS_REFUSED
        try:
            self.groups(self._me)
        except Refused as error:
            return str(error)
        return None

    def _held(self, project: str, keys: Iterable[str]) -> set[str]:
        ask = partial(self._api.client.my_permissions, project, permissions=",".join(keys))
        answer = self._api.read(payloads.Permissions, ask).permissions
        return {key for key, permission in answer.items() if permission.have_permission}

    def activity(self, projects: Collection[str], since: datetime, now: datetime) -> list[Activity]:
        if not projects:
            return []
        jql = _updated(projects, since, now)
        since = since.replace(microsecond=since.microsecond // 1000 * 1000)  # as Jira's times are
        found = []
        for issue in self._search(jql, fields=self._fields("comment"), expand="changelog"):
            with suppress(NotFound):  # deleted since the search
                found.append(self._activity(issue, since))
        return found

    def in_status(self, project: str, status: Status) -> list[Ticket]:
        jql = f"project = {dumps(project)} AND status = {_checked(status.id)}"
        return [self._ticket(issue) for issue in self._search(jql, fields=self._fields())]

    def bugs(self, projects: Collection[str], since: datetime, now: datetime) -> list[Ticket]:
        jql = f"{_updated(projects, since, now)} AND issuetype = Bug"
        return [self._ticket(issue) for issue in self._search(jql, fields=self._fields())]

    def ticket(self, key_or_id: str) -> Ticket:
        return self._ticket(self._issue(key_or_id))

    def links(self, ticket: Ticket) -> Links:
        return self._links(ticket.id)

    def _links(self, issue_id: str) -> Links:
        """If one source of links fails, the others are still read."""
        failures: list[str] = []
        pulls, remote, refused = [], [], False
        summary = DevelopmentSummary()
        with _noting("Jira's development panel", failures):
            try:
                summary = self._api.get(DevelopmentSummary, f"{PANEL}/summary", issueId=issue_id)
            except Refused:
                refused = True
                failures.append(PANEL_REFUSED)
        if summary.errors:
            failures.append(PANEL_ERRORS)
        # The applications' names differ by site, and a wrong one just gets an empty list.
        for name in summary.applications:
            with _noting("Jira's development panel", failures):
                query = {"issueId": issue_id, "applicationType": name, "dataType": "pullrequest"}
                found = self._api.get(payloads.DevelopmentDetail, f"{PANEL}/detail", **query)
                pulls += [pull.url for each in found.detail for pull in each.pull_requests]
                if found.errors:
                    failures.append(PANEL_ERRORS)
        with _noting("The ticket's web links", failures):
            remote = self._api.get(list[payloads.RemoteLink], f"issue/{issue_id}/remotelink")
        return Links(
            development=tuple(dict.fromkeys(pulls)),
            remote=tuple(dict.fromkeys(link.url for link in remote if link.url)),
            failures=tuple(dict.fromkeys(failures)),
            only_panel_refused=refused and len(failures) == 1,
        )

    def groups(self, person: Person) -> set[str]:
        if not person.id:
            return set()
        try:
            if self._is_cloud:
                groups = self._api.get(list[payloads.Named], "user/groups", accountId=person.id)
            else:
                groups = self._api.get(payloads.User, "user", key=person.id, expand="groups").groups
        except NotFound:
            raise
        except Refused:
            self.whoami()  # raises if it is the login that failed
            raise Refused(GROUPS_REFUSED) from None
        return {group.name for group in groups}

    def assignees(self, ticket: Ticket) -> set[Person]:
        past = {person for each in self._all_histories(ticket.id) for person in each.assignees}
        return past | ({ticket.assignee} if ticket.assignee else set())

    def comments(self, ticket: Ticket) -> list[TicketComment]:
        return [each.comment(self._me) for each in _oldest_first(self._all_comments(ticket.id))]

    def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        # Never the address in Jira's answer: the token goes to JIRA_URL alone.
        number = _checked(attachment.id)
        if self._is_cloud:
            return self._api.download(f"attachment/content/{number}?redirect=false", max_bytes)
        # Jira goes by the id, and its server refuses some characters in a path even when encoded.
        name = quote(re.sub(r"[^\w.-]|^\.+", "_", attachment.name))
        return self._api.download(f"/secure/attachment/{number}/{name}", max_bytes)

    def add_comment(self, ticket: Ticket, body: str) -> str:
        path = f"issue/{ticket.id}/comment"
        return self._api.write(payloads.Created, "POST", path, _comment(ticket, body)).id

    def edit_comment(
        self, ticket: Ticket, comment_id: str, body: str, *, notify: bool = False
    ) -> None:
        path = f"issue/{ticket.id}/comment/{_checked(comment_id)}"
        self._edit(path, _comment(ticket, body), notify=notify)

    def delete_comment(self, ticket: Ticket, comment_id: str) -> None:
        with suppress(NotFound):
            self._api.write(object, "DELETE", f"issue/{ticket.id}/comment/{_checked(comment_id)}")

    def relabel(self, ticket: Ticket, add: Collection[str], remove: Collection[str]) -> None:
        steps = [{"remove": label} for label in remove if label not in add]
        steps += [{"add": label} for label in add]
        if steps:
            self._edit(f"issue/{ticket.id}", {"update": {"labels": steps}}, notify=False)

    def _edit(self, path: str, data: Any, *, notify: bool) -> None:
        if not notify:
            with suppress(Refused):  # Jira may let only an admin edit in silence
                self._api.write(object, "PUT", f"{path}?notifyUsers=false", data)
                return
        self._api.write(object, "PUT", path, data)

    def transition(self, ticket: Ticket, target: Status) -> None:
        current = self.ticket(ticket.id).status
        if current.id == target.id:
            return
        ask = partial(self._api.client.transitions, ticket.id, expand="transitions.fields")
        offered = self._api.read(list[payloads.Transition], ask)
        leading = [each for each in offered if each.to.id == target.id]
        stays = f'{ticket.key} cannot move from "{current.name}" to "{target.name}"'
        if not leading:
            raise Refused(
                f"{stays}: the bot's account is offered no such transition. Add one to the "
                "workflow, grant Transition issues, or change the status in the config."
            )
        chosen = min(leading, key=lambda each: len(each.needs))
        try:
            move = {"transition": {"id": chosen.id}}
            self._api.write(object, "POST", f"issue/{ticket.id}/transitions", move)
        except Refused as error:
            # It is tried all the same, as a required field may have its value already.
            if not chosen.needs:
                raise
            raise Refused(f"{stays} without {', '.join(chosen.needs)}. Move it by hand.") from error

    @cached_property
    def _me(self) -> Person:
        return self.whoami()

    @cached_property
    def _server(self) -> payloads.ServerInfo:
        return self._api.get(payloads.ServerInfo, "serverInfo")

    @property
    def _is_cloud(self) -> bool:
        return self._server.deployment_type == "Cloud"

    @property
    def _site(self) -> str:
        if self._settings.browse_url:
            return self._settings.browse_url
        return self._server.base_url if "/ex/jira/" in self._api.url else self._api.url

    @cached_property
    def _all_fields(self) -> list[payloads.FieldInfo]:
        return self._api.read(list[payloads.FieldInfo], self._api.client.fields)

    @cached_property
    def _epic_field(self) -> str | None:
        """Data Center keeps an issue's epic in a custom field. On Cloud it is the parent."""
        fields = [] if self._is_cloud else self._all_fields
        return next((field.id for field in fields if field.kind == EPIC_LINK), None)

    @cached_property
    def _criteria_field(self) -> str | None:
        if not (name := self._settings.criteria_field):
            return None
        wanted = name.strip().casefold()
        ids = [f.id for f in self._all_fields if wanted in (f.id, f.name.casefold())]
        if not ids:
            raise ConfigError(
                f'Jira has no field "{name}". Set jira.criteria_field to the name or id of one, '
                "or leave it out to read criteria from the description."
            )
        if len(ids) > 1:
            raise ConfigError(
                f'Jira has several fields named "{name}". '
                f"Set jira.criteria_field to the id of one: {', '.join(ids)}."
            )
        return ids[0]

    def _fields(self, *more: str) -> str:
        return ",".join(filter(None, (*FIELDS, self._criteria_field, self._epic_field, *more)))

    def _issue(self, key_or_id: str, **query: str) -> Issue:
        return self._api.get(Issue, f"issue/{_checked(key_or_id)}", fields=self._fields(), **query)

    def _ticket(self, issue: Issue) -> Ticket:
        fields = issue.fields
        return Ticket(
            id=issue.id,
            key=issue.key,
            url=f"{self._site.rstrip('/')}/browse/{issue.key}",
            project=fields.project.key,
            summary=fields.summary,
            description=fields.description or "",
            status=fields.status.status(),
            assignee=fields.assignee.person() if fields.assignee else None,
            labels=tuple(fields.labels or ()),
            service_desk=fields.project.project_type_key == "service_desk",
            criteria_field=fields.text(self._criteria_field) if self._criteria_field else "",
            security_level=fields.security.name if fields.security else None,
            attachments=tuple(file.attachment() for file in _oldest_first(fields.attachment or ())),
            related=fields.related(issue.key, self._epic_field),
        )

    def _search(self, condition: str, **query: str) -> Iterable[Issue]:
        # Ordered by what no edit changes, so that no ticket moves between pages.
        query["jql"] = f"{condition} ORDER BY created ASC, key ASC"
        if self._is_cloud:
            issues = self._cloud_search(query)
        else:
            issues = self._api.pages(Page[Issue], "search", **query)
        return {issue.id: issue for issue in issues}.values()

    def _cloud_search(self, query: dict[str, str]) -> Iterator[Issue]:
        tokens: list[str | None] = [None]
        for _ in self._api.page_numbers():
            where = {"maxResults": PAGE_SIZE, "nextPageToken": tokens[-1]}
            page = self._api.get(Page[Issue], "search/jql", **where, **query)
            yield from page.items
            if not page.next_page_token:
                return
            if page.next_page_token in tokens:
                raise Unavailable("Jira's search gave the same page twice. Try again later.")
            tokens.append(page.next_page_token)

    def _activity(self, issue: Issue, since: datetime) -> Activity:
        ticket, embedded = self._ticket(issue), issue.fields.comment
        if ticket.service_desk and not self._is_cloud:
            embedded = None  # there, a search does not say which comments are internal
        found = embedded.items if embedded and embedded.whole else self._all_comments(issue.id)
        comments = tuple(each.comment(self._me) for each in _oldest_first(found))
        log = issue.changelog
        histories = log.items if log and log.whole else self._all_histories(issue.id)
        changes = (
            StatusChange(each.id, each.new_status, each.created, each.person.id == self._me.id)
            for each in _oldest_first(histories)
            if each.new_status and each.created >= since
        )
        recent = tuple(each for each in comments if each.created >= since)
        return Activity(ticket, tuple(changes), recent, comments)

    def _all_comments(self, issue_id: str) -> Iterable[Comment]:
        return self._api.pages(Page[Comment], f"issue/{issue_id}/comment", expand="properties")

    def _all_histories(self, issue_id: str) -> Iterable[History]:
        if self._is_cloud:
            return self._api.pages(Page[History], f"issue/{issue_id}/changelog")
        # Data Center has no such path, and gives the whole changelog with the issue.
        changelog = self._issue(issue_id, expand="changelog").changelog
        return changelog.items if changelog else ()


@contextmanager
def _noting(source: str, failures: list[str]) -> Iterator[None]:
    try:
        yield
    except RateLimited:
        raise  # waiting gets the whole list, where going on would review a part of it
    except CouncilError as error:
        failures.append(f"{source} could not be read. {error}")


def _oldest_first(events: Iterable[Event]) -> list[Event]:
    unique = {event.id: event for event in events}
    return sorted(unique.values(), key=lambda event: (event.created, len(event.id), event.id))


def _comment(ticket: Ticket, body: str) -> dict[str, Any]:
    # On a service desk, a comment without this is shown to the customer.
    return {"body": body, "properties": [INTERNAL]} if ticket.service_desk else {"body": body}


def _updated(projects: Collection[str], since: datetime, now: datetime) -> str:
    # Relative, as Jira would read a date in the account's time zone. It counts whole minutes.
    minutes = max(0, math.ceil((now - since).total_seconds() / 60)) + 1
    return f'project in ({", ".join(map(dumps, sorted(projects)))}) AND updated >= "-{minutes}m"'


def _checked(key: str) -> str:
    """Safe to put in a path or a query."""
    if not re.fullmatch(r"[\w-]{1,255}", key):
        raise NotFound(f"{key[:40]!r} is not a Jira key. Use a key like PAY or PAY-12.")
    return key
