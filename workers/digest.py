"""Sends the digest when it is due. The ledger keeps how far each destination has been told."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from council_bot.config.operator import Digest
from council_bot.domain.pull_request import PullRef
from council_bot.errors import Busy, ConfigError, CouncilError, CutShort, NotFound
from council_bot.insights.digest import LOOK_BACK, DigestReport, as_wiki, compose
from council_bot.ports import Lease, StateStore
from council_bot.reports.text import marker_of, stamp_wiki
from integrations.slack import VARIABLE, SlackHook
from workers.wiring import Wiring

log = logging.getLogger(__name__)

RETRY_PAUSE = timedelta(minutes=1)
CHAT = "chat"
CHAT_TRIED = "digest:chat:tried"  # the end of the last digest that may have reached the chat


def open_digest(wiring: Wiring, now: datetime) -> "Digester | None":
    """None where no digest is asked for. A mistake in its settings is an error now."""
    settings, hook = wiring.config.digest, wiring.environ.get(VARIABLE)
    if not (settings or hook):
        return None
    settings = settings or Digest()
    try:
        fault = None if due_after(settings, now) else "Its day never comes"
    except CronSimError as error:
        fault = str(error)
    if fault:
        raise ConfigError(
            f'digest.cron "{settings.cron}": {fault}. Write minute, hour, day, month and weekday, '
            'like "0 9 * * mon-fri". In a range that ends on Sunday, write 7 for Sunday.'
        )
    if not (settings.issue or hook):
        raise ConfigError(f"The digest has nowhere to go. Set digest.issue or {VARIABLE}.")
    return Digester(wiring, settings, SlackHook(hook) if hook else None)


class Digester:
    def __init__(self, wiring: Wiring, settings: Digest, hook: SlackHook | None) -> None:
        self._wiring = wiring
        self._settings = settings
        self._destinations = {"Jira": settings.issue, CHAT: hook}
        self._retry_at: dict[str, datetime] = {}
        self._open_pulls: dict[datetime, Callable[[PullRef], bool | None]] = {}

    def send_if_due(self, memory: StateStore, now: datetime) -> None:
        with suppress(Busy), memory.lease("the digest") as lease:
            for name, destination in self._destinations.items():
                if not destination or now < self._retry_at.get(name, now):
                    continue
                try:
                    self._catch_up(name, memory, lease, now)
                except CouncilError as error:
                    self._retry_at[name] = now + RETRY_PAUSE
                    log.warning("The digest did not reach %s, and is tried again. %s", name, error)

    def _catch_up(self, name: str, memory: StateStore, lease: Lease, now: datetime) -> None:
        """A first start sends nothing. Times that were missed make one digest together."""
        key = f"digest:{name}"
        stored = memory.recall(key)
        start = end = datetime.fromisoformat(stored) if stored else now
        if name == CHAT and (tried := memory.recall(CHAT_TRIED)) and tried != stored:
            log.warning("The last digest may not have reached the chat. It is not sent again.")
            start = end = datetime.fromisoformat(tried)
        while (due := due_after(self._settings, end)) and due <= now:
            end = due
        if end <= start:
            lease.check()
        elif isinstance(destination := self._destinations[name], SlackHook):
            _to_chat(destination, self._compose(start, end), end, memory, lease)
        else:
            _to_jira(self._wiring, str(destination), self._compose(start, end), start, lease)
        memory.remember(key, end.isoformat())  # unchanged too, or `retention` would forget it

    def _compose(self, start: datetime, end: datetime) -> DigestReport:
        """The forge is asked once for each digest, however often sending it fails."""
        wiring, zone = self._wiring, ZoneInfo(self._settings.timezone)
        if end not in self._open_pulls:
            self._open_pulls = {end: cache(partial(_is_open, wiring))}
        runs = wiring.archive.since(min(start, end - LOOK_BACK))
        period = start.astimezone(zone), end.astimezone(zone)
        return compose(runs, *period, wiring.config, self._open_pulls[end], wiring.scores.bugs())


def _is_open(wiring: Wiring, ref: PullRef) -> bool | None:
    try:
        return wiring.forges().of(ref).pull(ref).state == "open"
    except CouncilError as error:
        log.warning("The digest cannot tell whether %s is still open. %s", ref.label, error)
        return None


def _to_chat(
    hook: SlackHook, bulletin: DigestReport, end: datetime, memory: StateStore, lease: Lease
) -> None:
    """A chat cannot be asked what it got, so only a message that surely failed is sent again."""
    lease.check()
    memory.remember(CHAT_TRIED, end.isoformat())
    try:
        lease.check()
        hook.send(bulletin)
    except CutShort as error:
        log.warning("The digest may not have reached the chat, and is not sent again. %s", error)
    except CouncilError:
        memory.remember(CHAT_TRIED, None)
        raise


def due_after(settings: Digest, moment: datetime) -> datetime | None:
    """The next time of the crontab line. None if it never comes."""
    due = next(CronSim(settings.cron, moment.astimezone(ZoneInfo(settings.timezone))), None)
    return due and due.astimezone(UTC)


def _to_jira(
    wiring: Wiring, key: str, bulletin: DigestReport, start: datetime, lease: Lease
) -> None:
    """The marker names the start, so that a try after a crash finds its own comment."""
    tracker, projects = wiring.tracker(), wiring.config.projects
    try:
        ticket = tracker.ticket(key.strip())
    except NotFound as error:
        raise ConfigError(f"Check digest.issue: {error}") from None
    concerned = [projects[ticket.project]] if ticket.project in projects else projects.values()
    if concerned and all(project.shadow for project in concerned):
        log.info("The digest is not posted on %s, because of shadow mode", ticket.key)
        return
    marker, text = f"digest-{start.timestamp():.0f}", as_wiki(bulletin)
    posted = next((c for c in tracker.comments(ticket) if marker_of(c.body) == marker), None)
    lease.check()
    if posted:
        tracker.edit_comment(ticket, posted.id, stamp_wiki(text, marker))
    else:
        tracker.add_comment(ticket, stamp_wiki(text, marker))
