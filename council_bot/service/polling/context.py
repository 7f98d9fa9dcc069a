"""What all parts of the poller work with.

The clocks of Jira and the forges may be minutes or hours from the bot's own.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from council_bot.archive import Archive, Records
from council_bot.config.operator import Config, RepositorySettings
from council_bot.domain.pull_request import PullRef
from council_bot.domain.request import Lane, Request, Target, Trigger
from council_bot.errors import CouncilError
from council_bot.ports import Clock, Ledger, Tracker
from council_bot.stored import recalled
from council_bot.work.forges import Forges

FORGE_OVERLAP = timedelta(minutes=2)  # how far each poll of a forge reaches into the last one


@dataclass(frozen=True)
class Reading:
    """Jira's time, and how far it is from the bot's."""

    now: datetime  # by Jira's clock
    ahead: timedelta  # of the bot's

    def ours(self, moment: datetime) -> datetime:
        """Convert a time from Jira's clock to the bot's."""
        return moment - self.ahead


@contextmanager
def noting(errors: list[CouncilError]) -> Iterator[None]:
    """An error in the block is added to the list, and stops nothing else."""
    try:
        yield
    except CouncilError as error:
        errors.append(error)


@dataclass
class PollContext:
    config: Config
    tracker: Tracker | None  # None if the config has no Jira project
    forges: Forges
    ledger: Ledger
    clock: Clock
    warn: Callable[[str], None]
    mask: Callable[[str], str]  # for all text that goes into the ledger
    archive: Archive

    @cached_property
    def records(self) -> Records:
        return Records(self.archive.documents, self.clock)

    def request(
        self,
        name: str,
        target: Target,
        trigger: Trigger,
        action: str = "council",
        lane: Lane = "commands",
        at: datetime | None = None,
    ) -> None:
        """Record a request, unless the ledger knows its name already."""
        at = at or self.clock()
        self.ledger.record(
            Request(
                id=name, action=action, lane=lane, target=target, trigger=trigger, created_at=at
            )
        )

    def recall_time(self, key: str) -> datetime | None:
        return recalled(self.ledger, key, datetime.fromisoformat)

    def remember_time(self, key: str, moment: datetime) -> None:
        self.ledger.remember(key, moment.isoformat())

    def settings_of(self, ref: PullRef) -> RepositorySettings:
        return self.forges.settings(self.config, self.forges.repository_of(ref))

    def may_set_status(self, ref: PullRef) -> bool:
        settings, projects = self.settings_of(ref), self.config.projects.values()
        for_tickets = any(not p.shadow and self.forges.allows(p, ref) for p in projects)
        return not settings.shadow and (settings.review == "all" or for_tickets)
