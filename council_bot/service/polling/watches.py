"""Follows the pull requests of tickets: while a ticket is in review, and then until they close."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from council_bot.domain.pull_request import PullRef, PullRequest
from council_bot.domain.record import SubjectRecord
from council_bot.domain.request import PullsClosed
from council_bot.errors import ConfigError, NotFound
from council_bot.service.polling.context import PollContext, Reading
from council_bot.service.polling.limit import counting
from council_bot.stored import recalled
from council_bot.tickets.markup import owner_of
from council_bot.work.ticket import digest

CLOSED_CHECK = timedelta(hours=6)  # how often to ask whether the pull requests are still open
MERGED_CHECK = timedelta(minutes=10)  # the same, where a merge moves the ticket
CURSORS = "jira-time:repositories-polled"


@dataclass
class Watches:
    """The watched tickets during one poll. Repositories go by their URL, in lower case."""

    context: PollContext
    jira: Reading
    last_poll: datetime  # of Jira, in its time

    def __post_init__(self) -> None:
        self.urls: dict[str, str] = {}  # as they are spelled
        self._by_name: dict[tuple[str, str], list[SubjectRecord]] = defaultdict(list)
        self._awaited: list[SubjectRecord] = []
        for record in self.context.records.watched():
            if record.watched and record.watched.project in self.context.config.projects:
                self._add(record, record.watched.key)
        stored = recalled(self.context.ledger, CURSORS, json.loads) or {}
        self._cursors = {key: stored.get(key) or self.last_poll.isoformat() for key in self.urls}
        self.save()

    def since(self, url: str) -> datetime:
        """When the repository was last read, by the bot's clock."""
        return self.jira.ours(min(datetime.fromisoformat(self._cursors[url]), self.jira.now))

    def note_read(self, url: str) -> None:
        self._cursors[url] = self.jira.now.isoformat()

    def save(self) -> None:
        self.context.ledger.remember(CURSORS, json.dumps(self._cursors))

    def following(self, url: str, pull: PullRequest) -> list[SubjectRecord]:
        """The records of the tickets that follow the pull request."""
        names = (pull.ref.key, *owner_of(pull, self.context.config.projects).keys)
        found = {r.id: r for name in names for r in self._by_name.get((url, name), ())}
        return list(found.values())

    def end_finished(self) -> None:
        """Once none of a ticket's pull requests is open, look for a merge, and stop watching it."""
        jira = self.jira
        for record in self._awaited:
            refs, checked = record.pulls, record.open_checked
            pause = MERGED_CHECK if self._moves_on_merge(record) else CLOSED_CHECK
            if refs and checked and abs(jira.now - checked) < pause:
                continue
            self.context.records.update(record.id, open_checked=jira.now)
            if refs and (not checked or any(map(self._is_open, refs))):
                continue
            if record.watched and self._moves_on_merge(record):
                name, at = f"merged-{digest(record.id, refs, record.heads)}", jira.ours(jira.now)
                self.context.request(name, record.watched, PullsClosed(), "merged", at=at)
            if record.left_review:
                self.context.records.update(record.id, watched=None)

    def _moves_on_merge(self, record: SubjectRecord) -> bool:
        project = record.watched and self.context.config.projects[record.watched.project]
        return bool(record.pulls and project and project.transitions.merged)

    def _is_open(self, ref: PullRef) -> bool:
        try:
            forge = self.context.forges.of(ref)
            with counting(self.context, forge):
                return forge.pull(ref).state == "open"
        except (NotFound, ConfigError):
            return False

    def _add(self, record: SubjectRecord, ticket_key: str) -> None:
        urls: Iterable[str] = record.repositories
        names = {ticket_key, *record.heads}
        if record.left_review or self._moves_on_merge(record):
            self._awaited.append(record)
        if record.left_review:  # no new pull request counts
            urls, names = {r.repository_url for r in record.pulls}, {r.key for r in record.pulls}
        for url in urls:
            self.urls[url.lower()] = url
            for name in names:
                self._by_name[url.lower(), name].append(record)
