"""Where the bot speaks, and who may command it there: a ticket or a pull request.

A place has one comment of the bot's for each marker, so every write is safe to repeat. A worker
that was frozen in the middle of a write can have left a copy, which the next write removes.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeVar

from council_bot.domain.pull_request import PullComment, PullRequest
from council_bot.domain.ticket import Person, TicketComment
from council_bot.errors import Refused
from council_bot.reports.message import Message, as_markdown, as_wiki
from council_bot.reports.pull import split_list, with_list
from council_bot.reports.text import is_unfinished, marker_of, stamp_markdown, stamp_wiki
from council_bot.reports.wiki import is_verdict
from council_bot.work.context import RunContext
from council_bot.work.guard import with_retries
from council_bot.work.permissions import Right, require_on_pull, require_on_ticket
from council_bot.work.ticket import digest

# The markers of what the bot writes on a pull request, or how they begin.
SUMMARY, REVIEW, FINDING, ANSWER = "summary", "review-", "finding-", "answer-"
REPLACED = "A newer comment has the verdict."
When = Literal["always", "if new", "if there"]
_Part = TypeVar("_Part")


def own_marker(comment: PullComment) -> str | None:
    """Anyone can type a marker, and a person may share the account, so both must hold."""
    return marker_of(comment.body) if comment.mine else None


def summary_in(comments: Sequence[PullComment]) -> PullComment | None:
    return next((comment for comment in comments if own_marker(comment) == SUMMARY), None)


@dataclass(frozen=True)
class Thread:
    comments: Sequence[PullComment]

    @property
    def first(self) -> PullComment:
        return self.comments[0]

    @property
    def finding_id(self) -> str | None:
        marker = own_marker(self.first) or ""
        return marker.removeprefix(FINDING) if marker.startswith(FINDING) else None

    @property
    def resolved(self) -> bool:
        return any(comment.resolved for comment in self.comments)

    @property
    def by_people(self) -> list[PullComment]:
        return [c for c in self.comments if not own_marker(c) and (c.mine or not c.bot)]

    def said_by(self, counts: Callable[[str], bool]) -> list[PullComment]:
        """The comments of those people whose login counts."""
        return [c for c in self.by_people if counts(c.author_id or c.author)]


def threads_in(comments: Sequence[PullComment]) -> list[Thread]:
    """Where a forge groups by line, each of our findings on one line starts a thread of its own."""
    threads: list[list[PullComment]] = []
    latest: dict[str, list[PullComment]] = {}
    for comment in (comment for comment in comments if comment.kind == "inline"):
        key = comment.thread or comment.id
        if key not in latest or Thread([comment]).finding_id:
            latest[key] = []
            threads.append(latest[key])
        latest[key].append(comment)
    return [Thread(thread) for thread in threads]


def _is_due(body: str, there: TicketComment | PullComment | None, when: When) -> bool:
    if there is None:
        return when != "if there"
    return when != "if new" and there.body != body


@dataclass(frozen=True)
class TicketPlace:
    """The context's ticket. It has one verdict, in the newest answer that brought one."""

    context: RunContext

    @property
    def url(self) -> str:
        return self.context.the_ticket.url

    def require(self, person: Person, right: Right, what: str) -> None:
        """Raise `Denied` unless the person may do `what` here, such as "dismiss a finding"."""
        require_on_ticket(self.context, person, right, what)

    async def upsert(
        self, marker: str, message: Message, when: When = "always", *, unfinished: bool = False
    ) -> None:
        """Add the comment or edit it. An `unfinished` one promises a later result."""
        if self.context.guard.writes:
            body = stamp_wiki(as_wiki(message), marker, unfinished=unfinished)
            await with_retries(lambda: self._put(marker, body, when))

    def _put(self, marker: str, body: str, when: When) -> None:
        ticket, tracker = self.context.the_ticket, self.context.services.tracker
        ours = [c for c in tracker.comments(ticket) if c.mine and marker_of(c.body)]
        first = {marker_of(comment.body): comment for comment in reversed(ours)}
        # An unfinished one is left to its own work, which has more to tell there.
        finished = (comment for comment in ours if not is_unfinished(comment.body))
        verdicts = [c for c in finished if is_verdict(body) and is_verdict(c.body)]
        there = first.get(marker) or next(reversed(verdicts), None)
        if _is_due(body, there, when):
            self._write(there, body)
        for comment in ours:
            is_extra = comment in verdicts or comment is not first[marker_of(comment.body)]
            if is_extra and comment is not there:
                with suppress(Refused):
                    self._delete(comment)

    def _write(self, comment: TicketComment | None, body: str) -> None:
        """An edit notifies only where the comment had promised a result, and now has news."""
        context, tracker = self.context, self.context.services.tracker
        if comment is None:
            context.guard.write(tracker.add_comment, context.the_ticket, body)
            return
        news = is_unfinished(comment.body) and not comment.body.startswith(body.partition("\n")[0])
        context.guard.write(tracker.edit_comment, context.the_ticket, comment.id, body, notify=news)

    def _delete(self, comment: TicketComment) -> None:
        context, delete = self.context, self.context.services.tracker.delete_comment
        try:
            context.guard.write(delete, context.the_ticket, comment.id)
        except Refused:
            if is_verdict(comment.body):
                self._write(comment, stamp_wiki(REPLACED, f"replaced-{comment.id}"))


@dataclass(frozen=True)
class PullPlace:
    """A pull request, with the same methods as `TicketPlace`."""

    context: RunContext
    pull: PullRequest
    reply_to: PullComment | None = None  # a new comment goes into the thread of this one
    comments: Sequence[PullComment] | None = None  # where the caller has just read them

    @property
    def url(self) -> str:
        return self.pull.url

    def require(self, person: Person, right: Right, what: str) -> None:
        require_on_pull(self.context, self.pull, person, right, what)

    async def upsert(
        self, marker: str, message: Message, when: When = "always", *, unfinished: bool = False
    ) -> None:
        """A refusal, as in a locked conversation, is logged and does not stop the work."""
        if not self.context.guard.writes:
            return
        services = self.context.services
        try:
            text = as_markdown(message, services.forges.of(self.pull.ref).dialect)
            await with_retries(lambda: self.put(marker, text, when, unfinished=unfinished))
        except Refused as error:
            services.progress(f"A comment on {self.pull.ref.label} could not be posted. {error}")

    def put(
        self, marker: str, markdown: str, when: When = "always", *, unfinished: bool = False
    ) -> None:
        """One try, with text that is fitted already, for a step that is repeated as a whole."""
        if not self.context.guard.writes:
            return
        pull, write = self.pull, self.context.guard.write
        forge = self.context.services.forges.of(pull.ref)
        body = stamp_markdown(markdown, marker, forge.dialect, unfinished=unfinished)
        comments = forge.comments(pull) if self.comments is None else self.comments
        ours = [comment for comment in comments if own_marker(comment) == marker]
        if _is_due(body, ours[0] if ours else None, when):
            if ours:
                write(forge.edit_comment, pull, ours[0], body)
            elif self.reply_to:
                write(forge.reply, pull, self.reply_to, body)
            else:
                write(forge.add_comment, pull, body)
        for copy in ours[1:]:
            with suppress(Refused):
                write(forge.delete_comment, pull, copy)

    def revise_summary(self, posted: str, part: _Part, put_in: Callable[[str, _Part], str]) -> None:
        """Rewrite one part of the summary, if there is one. The record's `posted` is its digest."""
        services, key = self.context.services, self.pull.ref.key
        if getattr(services.records.get(key), posted) == digest(part):
            return
        services.records.update(key, **{posted: None})
        comments = services.forges.of(self.pull.ref).comments(self.pull)
        if summary := summary_in(comments):
            text = with_list(*split_list(summary.body))
            if (new := put_in(text, part)) != text:
                PullPlace(self.context, self.pull, comments=comments).put(SUMMARY, new)
        services.records.update(key, **{posted: digest(part)})


def comment_once(context: RunContext, pull: PullRequest, marker: str, markdown: str) -> None:
    """It is never changed. Publishing the verdict reports a token that may not write."""
    with suppress(Refused):
        PullPlace(context, pull).put(marker, markdown, "if new")
