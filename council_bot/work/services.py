"""The adapters that the workflows are given."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol
from uuid import uuid4

from council_bot.archive import Archive, Records
from council_bot.change.repository import Masker
from council_bot.config.load import with_checks
from council_bot.config.operator import Config, RepositorySettings
from council_bot.domain.model_call import Usage
from council_bot.domain.pull_request import PullRequest
from council_bot.domain.run import UNDER_WAY, Run
from council_bot.errors import Damaged, Unavailable
from council_bot.llm.budget import Budget
from council_bot.llm.conversation import Conversations, Journal
from council_bot.ports import (
    Analyzer,
    Clock,
    Git,
    Model,
    Progress,
    SpendTracker,
    StateStore,
    Syntax,
    Tracker,
)
from council_bot.work.copies import Sandbox
from council_bot.work.forges import Forges, Repo
from council_bot.work.guard import Guard


class Connections(Protocol):
    """Opens the adapters that only some work needs. A local review needs no Jira, for example."""

    @property
    def git(self) -> Git: ...
    def forges(self) -> Forges: ...
    def tracker(self) -> Tracker: ...
    def sandbox(self, config: Config | None = None) -> Sandbox: ...
    def state_store(self) -> StateStore: ...


@dataclass(frozen=True)
class Services:
    config: Config
    model: Model | None  # None with --no-model
    masker: Masker
    analyzers: Sequence[Analyzer]
    syntax: Syntax
    archive: Archive
    spending: SpendTracker
    clock: Clock
    progress: Progress
    connections: Connections
    ledger: StateStore | None = None  # a job's own, whose leases end with its claim
    why_not_run: str | None = None  # a cause, beyond the config, for which no reviewer runs code
    whole_config: Config | None = None  # the operator's, where `config` is one repository's
    request_id: str | None = None  # a job's own

    def with_settings(self, settings: RepositorySettings) -> "Services":
        """With that repository's checks and sandbox, and the connections that are open already."""
        whole = self.whole_config or self.config
        scoped = replace(self, config=with_checks(whole, settings), whole_config=whole)
        shared = vars(self).keys() & {"forges", "tracker", "state", "records"}
        vars(scoped).update({name: vars(self)[name] for name in shared})
        return scoped

    def in_repository(self, repo: Repo) -> "Services":
        return self.with_settings(self.forges.settings(self.config, repo))

    def for_pull(self, pull: PullRequest | None) -> "Services":
        if not (pull and self.config.repositories):
            return self
        return self.in_repository(self.forges.repository_of(pull.ref))

    @property
    def git(self) -> Git:
        return self.connections.git

    @cached_property
    def forges(self) -> Forges:
        return self.connections.forges()

    @cached_property
    def tracker(self) -> Tracker:
        return self.connections.tracker()

    @cached_property
    def sandbox(self) -> Sandbox:
        return self.connections.sandbox(self.config)

    @cached_property
    def state(self) -> StateStore:
        return self.ledger or self.connections.state_store()

    @cached_property
    def records(self) -> Records:
        self.state.upgrade(self.archive.documents)
        return Records(self.archive.documents, self.clock)

    def new_run(self, **fields: Any) -> Run:
        return Run(id=uuid4().hex[:10], created_at=self.clock(), **fields)

    def sound_run(self, run_id: str | None) -> Run | None:
        """A stored run that other work builds on. A damaged one counts as missing."""
        try:
            return self.archive.load(run_id) if run_id else None
        except Damaged:
            self.progress(f"The stored run {run_id} is damaged, so the bot goes on without it.")
            return None

    def save(self, run: Run, guard: Guard) -> None:
        guard.check_leases()
        if run.state in UNDER_WAY:
            run.request_id = self.request_id
        if run.state != "waiting":
            run.waiting_cause = run.next_try_at = None
        self.archive.save(run)

    def add_lost_calls(self, run: Run) -> None:
        """A killed worker could not save the calls that it had begun, but it had booked them."""
        with suppress(Unavailable):
            lost = round(self.spending.spent_on(run.id) - run.usage.cost_usd, 6)
            if lost > 0:
                run.usage += Usage(cost_usd=lost, interrupted_calls=1)

    def conversations(
        self, run: Run, guard: Guard, withhold: Callable[[str], str] = str, build: str | None = None
    ) -> Conversations:
        """`build` names a ticket, all of whose building is under one cap."""

        def save(run: Run) -> None:
            # Calls in flight are worth more than one checkpoint: the next carries this one too.
            with suppress(Unavailable):
                self.save(run, guard)

        def clean(field: str, text: str) -> str:
            masked = self.masker.mask(text)
            return masked if field == "quote" else withhold(masked)

        assert self.model
        self.add_lost_calls(run)
        limits = self.config.limits
        account = f"{build}:build" if build else run.id
        caps = (limits.usd_per_build if build else limits.usd_per_run, limits.usd_per_day)
        # A worker that wakes from a freeze must not pay for what its successor is asking.
        prices, still_ours = self.config.prices, guard.check_leases
        budget = Budget(
            self.model, self.spending, self.clock, prices, account, caps, still_ours, run.id
        )
        journal = Journal(run, save, self.clock, lambda text: self.progress(text, run.id), clean)
        return Conversations(budget, journal, limits.context_tokens)
