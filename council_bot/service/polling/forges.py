"""Polls the forges. One request for a repository finds its pushes, pull requests and comments."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from council_bot.config.operator import RepositorySettings
from council_bot.domain.pull_request import PullComment, PullRef, PullRequest, PullUpdate
from council_bot.domain.request import LAST_LOST, PullCommented, PullTarget
from council_bot.domain.ticket import Person
from council_bot.errors import CouncilError, NotFound, Refused, TooLarge
from council_bot.ports import Forge
from council_bot.reports.text import marker_of
from council_bot.service.commands import COMMANDS, NAMES
from council_bot.service.polling.changes import compare
from council_bot.service.polling.context import FORGE_OVERLAP, PollContext, noting
from council_bot.service.polling.limit import counting, due
from council_bot.service.polling.pulls import BEGINNING, PullPoller, cursor_of
from council_bot.service.polling.queues import QueuePoller
from council_bot.service.polling.watches import Watches
from council_bot.service.recovery import LOOK_BACK, find_lost_on_pull
from council_bot.tickets.commands import Asked, read_comment
from council_bot.tickets.markup import owner_of
from council_bot.work.forges import Repo
from council_bot.work.place import own_marker
from council_bot.work.ticket import digest

MAX_TEXT_CHARS = 4_000  # of a comment, in its request
_NO_LOSS = "none known"


@dataclass
class _Followed:
    """A repository, and why it is read: for its tickets, for all its pull requests, or both."""

    repo: Repo
    watches: Watches | None = None
    settings: RepositorySettings | None = None
    # For each of these two, the moment before which no comment counts, by the bot's clock.
    watches_started: datetime = BEGINNING
    settings_started: datetime = BEGINNING


class ForgePoller:
    def __init__(self, context: PollContext, meanwhile: Callable[[], None]) -> None:
        """`meanwhile` is called before each pull request, as hundreds of them take minutes."""
        self.context, self._meanwhile = context, meanwhile
        self._pulls, self._queues = PullPoller(context), QueuePoller(context)
        self._ahead: dict[str, timedelta] = defaultdict(timedelta)  # of the bot's clock, by forge

    def poll(self, watches: Watches | None, errors: list[CouncilError]) -> int:
        """Returns how many repositories were read."""
        followed, polled = self._followed(watches, errors), 0
        for repo in due(self.context, [each.repo for each in followed.values()]):
            with noting(errors):
                with counting(self.context, repo.forge):
                    self._poll_repository(followed[repo.url.lower()])
                polled += 1
        if watches:
            watches.save()
            with noting(errors):
                watches.end_finished()
        return polled

    def _followed(
        self, watches: Watches | None, errors: list[CouncilError]
    ) -> dict[str, _Followed]:
        found, started = {}, self._started("tickets")
        for key, url in watches.urls.items() if watches else ():
            with noting(errors):
                repo = self.context.forges.repository(url)
                found[key] = _Followed(repo, watches, watches_started=started)
        for repo, settings in self._pulls.repositories(errors):
            each = found.setdefault(repo.url.lower(), _Followed(repo))
            each.settings, each.settings_started = settings, self._started(cursor_of(settings))
        return found

    def _started(self, scope: str) -> datetime:
        """When the bot began to read these comments, by its own clock. No older one counts."""
        key, now = f"comments-started:{scope}", self.context.clock()
        start = min(self.context.recall_time(key) or now, now)
        self.context.remember_time(key, start)
        return start

    def _poll_repository(self, followed: _Followed) -> None:
        repo, watches, settings = followed.repo, followed.watches, followed.settings
        context, key = self.context, repo.url.lower()
        updates, since = self._updates(followed)
        read_at = repo.forge.time() or context.clock()
        ahead = self._ahead[repo.forge.url]
        for update in updates:
            self._meanwhile()
            pull, starts = update.pull, []
            tickets = watches.following(key, pull) if watches else []
            if watches and tickets:
                watched_since = self._watched_since(repo, watches)
                starts.append(max(watched_since, followed.watches_started + ahead))
                for record in tickets if pull.updated_at >= watched_since else ():
                    compare(context, record, pull)
            if settings:
                starts.append(max(self._pulls.since(settings), followed.settings_started + ahead))
                if settings.review == "all" or not (tickets or self._has_work(pull)):
                    compare(context, context.records.get(pull.ref.key), pull)
            if starts and since == BEGINNING and pull.updated_at < min(starts) - FORGE_OVERLAP:
                _note_read(context, update, [])
            elif starts:
                try:
                    _poll_comments(context, repo.forge, update, min(starts))
                except (NotFound, TooLarge) as error:  # another try would end the same way
                    context.warn(f"The comments on {pull.ref.label} were not read. {error}")
                    _note_read(context, update, [])
        if watches:
            watches.note_read(key)
        if settings:
            context.remember_time(cursor_of(settings), read_at)
        self._queues.poll(repo)
        self._look_for_lost(repo, updates if since == BEGINNING else None)

    def _has_work(self, pull: PullRequest) -> bool:
        """Whether work is waiting for a ticket that it names, which will then follow it."""
        keys = owner_of(pull, self.context.config.projects).keys
        requests = (each.request for each in (self.context.ledger.open_requests() if keys else ()))
        return any(each.ticket_key in keys and COMMANDS[each.action].work for each in requests)

    def _look_for_lost(self, repo: Repo, all_open: list[PullUpdate] | None) -> None:
        """Once for a ledger that is new or was emptied, and again after a damaged request."""
        context, key = self.context, f"looked-for-lost:{repo.url.lower()}"
        loss = context.ledger.recall(LAST_LOST) or _NO_LOSS
        if context.ledger.recall(key) == loss:
            return
        since = context.clock() + self._ahead[repo.forge.url] - LOOK_BACK
        updates = repo.forge.pull_updates(repo.name, since) if all_open is None else all_open
        pulls = [update.pull for update in updates if update.pull.updated_at >= since]
        if loss == _NO_LOSS:  # a true first start, whose archive is empty, then reads nothing
            pulls = [pull for pull in pulls if context.archive.summaries_of_pulls([pull.ref.key])]
        for pull in pulls:
            with suppress(NotFound, TooLarge):  # the bot takes no commands there either
                find_lost_on_pull(context, pull.ref, repo.forge.comments(pull))
        context.ledger.remember(key, loss)

    def _updates(self, followed: _Followed) -> tuple[list[PullUpdate], datetime]:
        """A forge dates them by its own clock, which shows only in its answer."""
        forge, name = followed.repo
        assumed = self._since(followed)
        updates = forge.pull_updates(name, assumed)
        theirs = forge.time()
        self._ahead[forge.url] = theirs - self.context.clock() if theirs else timedelta()
        if (since := self._since(followed)) < assumed - FORGE_OVERLAP / 4:
            updates = forge.pull_updates(name, since)
        return updates, since

    def _since(self, followed: _Followed) -> datetime:
        """From when to read, in the forge's time."""
        repo, watches, settings = followed.repo, followed.watches, followed.settings
        moments = [self._watched_since(repo, watches)] if watches else []
        return min([*moments, self._pulls.since(settings)] if settings else moments)

    def _watched_since(self, repo: Repo, watches: Watches) -> datetime:
        return watches.since(repo.url.lower()) + self._ahead[repo.forge.url] - FORGE_OVERLAP


def _poll_comments(context: PollContext, forge: Forge, update: PullUpdate, since: datetime) -> None:
    """`since` is in the forge's time. An unchanged pull request costs no request."""
    ref = update.pull.ref
    last = context.records.get(ref.key)
    if update.stamp and update.stamp == last.comments_stamp:
        return
    comments, start = forge.comments(update.pull), since.replace(microsecond=0)
    our_threads = {c.thread for c in comments if c.thread and own_marker(c)}
    recent = {f"{c.kind} {c.id}": c for c in comments if c.created_at and c.created_at >= start}
    for name, comment in recent.items():
        if name in last.comments_read or comment.edited or comment.bot or marker_of(comment.body):
            continue
        names, in_thread = forge.mentions(), comment.thread in our_threads
        try:
            if asked := read_comment(comment.body, NAMES, names, context.mask, in_thread=in_thread):
                _request(context, ref, comment, asked)
        except TooLarge as error:
            context.warn(f"Comment {comment.id} on {ref.label} was not read. {error}")
    try:
        if context.may_set_status(ref):
            forge.keep_blocked(update.pull, comments)
    except Refused as error:  # another try would end the same way
        context.warn(f"{ref.label} could not be blocked again. {error}")
    _note_read(context, update, list(recent))


def _note_read(context: PollContext, update: PullUpdate, comments: list[str]) -> None:
    context.records.update(update.pull.ref.key, comments_stamp=update.stamp, comments_read=comments)


def _request(context: PollContext, ref: PullRef, comment: PullComment, asked: Asked) -> None:
    command = asked.command
    trigger = PullCommented(
        author=Person(id=comment.author_id or comment.author, name=comment.author),
        arguments=[command.word] if command.action == "unknown" else command.arguments,
        comment_id=comment.id,
        comment_kind=comment.kind,
        thread=comment.thread,
        path=comment.path,
        line=comment.line,
        text=context.mask(comment.body)[:MAX_TEXT_CHARS],
        mention=asked.mention,
    )
    name = f"said-{digest(ref.key, comment.kind, comment.id)}"
    context.request(name, PullTarget(ref=ref), trigger, command.action)
