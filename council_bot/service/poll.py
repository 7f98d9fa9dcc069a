"""Polls Jira and the forges. Every event has an id, so seeing it twice adds nothing.

Cursors are in Jira's time. A request is dated by the bot's clock, as the jobs go by that.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from council_bot.config.operator import Config
from council_bot.domain.record import SubjectRecord
from council_bot.domain.request import (
    IN_USE,
    LAST_LOST,
    LOOK_FOR_LOST,
    CommandGiven,
    CriteriaEdited,
    FoundInReview,
    Health,
    StatusChanged,
    Trigger,
)
from council_bot.domain.ticket import Activity, Status, Ticket, TicketComment, resolve_status
from council_bot.errors import ConfigError, CouncilError, LoginFailed, TooLarge, Unreadable
from council_bot.migrations import upgrade_cursors
from council_bot.ports import Tracker
from council_bot.reports.text import marker_of
from council_bot.service.commands import NAMES
from council_bot.service.job import target_of
from council_bot.service.polling.context import PollContext, Reading, noting
from council_bot.service.polling.forges import ForgePoller
from council_bot.service.polling.watches import Watches
from council_bot.service.recovery import FOUND_EMPTY, LOOK_BACK, find_lost_on_tickets, has_written
from council_bot.tickets.commands import Command, parse_command
from council_bot.work.ticket import digest, text_digest, was_edited

JIRA_OVERLAP = timedelta(minutes=5)  # Cloud's search can lag by minutes
LEAST_PAUSE = timedelta(seconds=2)  # between two reads of Jira within one poll
FIRST_START = "first start"
STARTED, POLLED = "jira-time:started:", "jira-time:polled:"  # with a project's key, its cursors


def review_statuses(config: Config, tracker: Tracker) -> dict[str, Status]:
    """Each project's trigger status. An unknown name is an error that lists the real ones."""
    found = {}
    for key, project in config.projects.items():
        statuses = tracker.statuses(key)
        found[key] = resolve_status(project.review_status, statuses, key)
        for name in filter(None, project.transitions.model_dump().values()):
            resolve_status(name, statuses, key)
    return found


@dataclass(frozen=True)
class _JiraRead:
    starts: dict[str, datetime]  # by project
    until: datetime  # by Jira's clock
    ended: datetime  # by the bot's


@dataclass
class Poller(PollContext):
    def __post_init__(self) -> None:
        self._has_polled = False
        self._statuses: dict[str, Status] = {}
        self._forges = ForgePoller(self, self._read_jira_meanwhile)
        self._last_read: _JiraRead | None = None  # in this poll, unless it failed
        self._woken = False

    def poll(self) -> None:
        """A cursor moves only past what was read, so the next poll makes up for a failed one."""
        now = self.clock()
        self.ledger.upgrade(self.archive.documents)
        self._notice_an_empty_ledger()
        errors: list[CouncilError] = []
        watches = None  # unless Jira is read
        self._last_read, self._woken = None, False
        if self.tracker:
            with noting(errors):
                watches = self._poll_jira(self.tracker)
        polled = self._forges.poll(watches, errors)
        if self._woken:  # the event may have been on a forge
            self.ledger.wake_poller()
        succeeded = watches is not None if self.tracker else polled > 0 or not errors
        for text in dict.fromkeys(map(str, errors)):
            self.warn(text)
        refused = [error for error in errors if isinstance(error, LoginFailed)]
        health = Health(
            polled_at=now if succeeded else self.ledger.health().polled_at,
            error=self.mask(str((refused or errors)[0])) if errors else None,
            login_refused=bool(refused),
            poll_seconds=self.config.service.poll_seconds,
            daily_cap_usd=self.config.limits.usd_per_day,
        )
        self.ledger.report_health(health)

    def _notice_an_empty_ledger(self) -> None:
        is_new = not self.ledger.recall(IN_USE)
        if is_new:  # the records outlive it where the archive is not in Redis
            self.records.change_all(SubjectRecord.forget_requests)
        if is_new and self._has_polled:
            self.warn(FOUND_EMPTY)
            self.ledger.remember(LOOK_FOR_LOST, "emptied")
            self.ledger.remember(LAST_LOST, "all")
            for key in self.config.projects:  # a poll that was under way may have set it again
                self.ledger.remember(STARTED + key, None)
        self.ledger.remember(IN_USE, "yes")
        self._has_polled = True

    def _look_for_lost(self, tracker: Tracker, jira: Reading) -> None:
        if why := self.ledger.recall(LOOK_FOR_LOST):
            recent = tracker.activity(list(self.config.projects), jira.now - LOOK_BACK, jira.now)
            if why == FIRST_START and has_written(recent):
                self.warn(FOUND_EMPTY)
                self.ledger.remember(LAST_LOST, "all")
            find_lost_on_tickets(self, recent)
            self.ledger.remember(LOOK_FOR_LOST, None)

    def _poll_jira(self, tracker: Tracker) -> Watches:
        tracker.whoami()
        jira = self._read_clock(tracker)
        if not self._statuses:
            upgrade_cursors(self.ledger, self.config.projects, jira.ahead)
            self._post_shadow_reviews()
            self._statuses = review_statuses(self.config, tracker)
        started = (self._cursor(STARTED + key, jira) for key in self._statuses)
        if not (any(started) or self.ledger.recall(LOOK_FOR_LOST)):
            self.ledger.remember(LOOK_FOR_LOST, FIRST_START)
        starts = {key: self._start(tracker, key, jira) for key in self._statuses}
        since = min(self._cursor(POLLED + key, jira) or start for key, start in starts.items())
        self._read_activity(tracker, starts, since, jira)
        for key, start in starts.items():
            self.remember_time(STARTED + key, start)
            self.remember_time(POLLED + key, jira.now)
        self._look_for_lost(tracker, jira)
        return Watches(self, jira, since)

    def _read_activity(
        self, tracker: Tracker, starts: dict[str, datetime], since: datetime, jira: Reading
    ) -> None:
        for activity in tracker.activity(list(starts), since - JIRA_OVERLAP, jira.now):
            if start := starts.get(activity.ticket.project):
                self._read(activity, start, jira)
        self._last_read = _JiraRead(starts, jira.now, self.clock())

    def _read_jira_meanwhile(self) -> None:
        """Tickets do not wait for a long read of the forges. This moves no cursor."""
        last = self._last_read
        if not (self.tracker and last) or (pause := self.clock() - last.ended) < LEAST_PAUSE:
            return
        if self.ledger.poller_woken():
            self._woken = True
        elif pause.total_seconds() < self.config.service.poll_seconds:
            return
        self._last_read = None
        with suppress(CouncilError):  # the next poll reads the same, and reports the error
            jira = self._read_clock(self.tracker)
            self._read_activity(self.tracker, last.starts, last.until, jira)

    def _read_clock(self, tracker: Tracker) -> Reading:
        before = self.clock()
        now = tracker.time() or before
        # Jira read its clock at some point of the request, so only what lies outside that is a gap.
        return Reading(now, now - min(max(now, before), self.clock()))

    def _cursor(self, key: str, jira: Reading) -> datetime | None:
        """In Jira's time, and never in its future."""
        stored = self.recall_time(key)
        return stored and min(stored, jira.now)

    def _post_shadow_reviews(self) -> None:
        """Ask for the verdicts of tickets that have left shadow mode since their review."""
        live = {key for key, project in self.config.projects.items() if not project.shadow}
        for record in self.records.watched():
            if not (ticket := record.watched) or record.left_review or ticket.project not in live:
                continue
            latest = (next(self.archive.for_pull(ref), None) for ref in record.pulls)
            with suppress(ConfigError, Unreadable):  # such a ticket must not stop the polling
                unposted = [run.id for run in latest if run and run.shadow]
                if unposted and not any(self.settings_of(ref).shadow for ref in record.pulls):
                    name = f"live-{digest(ticket.id, unposted)}"
                    self.request(name, ticket, FoundInReview(), lane="reviews")

    def _start(self, tracker: Tracker, project: str, jira: Reading) -> datetime:
        """A first start replays nothing, and reviews what is in review now."""
        if start := self._cursor(STARTED + project, jira):
            return start
        now = self.clock()
        for ticket in tracker.in_status(project, self._statuses[project]):
            self._review(ticket, f"found-{ticket.id}", FoundInReview(), now)
        self.remember_time(STARTED + project, jira.now)
        return jira.now

    def _read(self, activity: Activity, start: datetime, jira: Reading) -> None:
        ticket, status = activity.ticket, self._statuses[activity.ticket.project]
        entries = [c for c in activity.status_changes if c.to_id == status.id and c.at >= start]
        left = ticket.status.id != status.id
        self.records.update(ticket.id, left_review=left)
        record = self.records.get(ticket.id)
        if entries and not left:
            entry = entries[-1]
            self.records.update(ticket.id, entered_review=True)
            moved = StatusChanged(by_bot_account=entry.mine)
            self._review(ticket, f"status-{entry.id}", moved, jira.ours(entry.at))
        elif not (left or record.entered_review):
            # A ticket that was created in the status has no status change.
            self._review(ticket, f"found-{ticket.id}", FoundInReview(), self.clock())
        if not left and record.heads and was_edited(ticket, record):
            name = f"criteria-{digest(ticket.id, record.revision, text_digest(ticket))}"
            self._review(ticket, name, CriteriaEdited(), self.clock())
        for comment in activity.comments:
            if comment.created >= start and (command := self._command_in(comment, ticket)):
                given, at = _given(command, comment), jira.ours(comment.created)
                name = f"comment-{comment.id}"
                self.request(name, target_of(ticket), given, command.action, at=at)

    def _review(self, ticket: Ticket, name: str, trigger: Trigger, at: datetime) -> None:
        self.request(name, target_of(ticket), trigger, lane="reviews", at=at)

    def _command_in(self, comment: TicketComment, ticket: Ticket) -> Command | None:
        if comment.edited or comment.author.kind != "person" or marker_of(comment.body):
            return None
        try:
            return parse_command(comment.body, NAMES, self.mask)
        except TooLarge as error:
            if not self.ledger.recall(key := f"unread:{comment.id}"):  # polls overlap
                self.warn(f"Comment {comment.id} on {ticket.key} was not read. {error}")
                self.ledger.remember(key, "told")
            return None


def _given(command: Command, comment: TicketComment) -> CommandGiven:
    arguments = [command.word] if command.action == "unknown" else command.arguments
    if comment.restricted and command.action == "dismiss" and len(arguments) > 1:
        arguments = [arguments[0], "(the reason is in a restricted comment)"]
    return CommandGiven(author=comment.author, arguments=arguments, restricted=comment.restricted)
