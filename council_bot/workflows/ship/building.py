"""Builds a ticket in one repository after another. Nothing is pushed until all are built."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from council_bot.context.guard import with_retries
from council_bot.context.run_context import RunContext
from council_bot.domain.run import Run
from council_bot.domain.shipment import Part, Shipment, Waiting
from council_bot.errors import ConfigError
from council_bot.workflows.linked import LinkedPulls
from council_bot.workflows.ship.answers import collect_answers
from council_bot.workflows.ship.builder import Builder, draft_on
from council_bot.workflows.ship.opening import open_pulls
from council_bot.workflows.ship.plan_approval import replies_to_plan
from council_bot.workflows.ship.preflight import (
    NEEDS_A_MODEL,
    BaseCommit,
    load_base,
    preflight,
    repository_for,
    why_closed,
)
from council_bot.workflows.ship.runs import requirements_digest


def bases_for(context: RunContext, linked: LinkedPulls, named: Sequence[str]) -> list[BaseCommit]:
    """The preflight for each repository. There is no base if there is a pull request."""
    bases, problems = {}, []
    names: Sequence[str | None] = named if named and not linked.ready else [None]
    for name in names:
        try:
            if base := preflight(context, linked, name):
                bases[base.repo.url.lower()] = base
                _try_signing(context, base)
        except ConfigError as error:
            problems += str(error).splitlines()
    if problems:
        raise ConfigError("\n".join(dict.fromkeys(problems)))
    return list(bases.values())


def _try_signing(context: RunContext, base: BaseCommit) -> None:
    """So that a key that does not work is found before the build is paid for."""
    services, settings = context.services, context.services.config.commits
    if settings.sign and not context.shadow:
        services.git.commit(base.remote, base.commit, {}, "Try the key", services.clock(), settings)


@dataclass
class Build:
    context: RunContext
    run: Run
    shipment: Shipment
    report: Callable[[], Awaitable[None]]  # saves the run too

    def begin(self, bases: Sequence[BaseCommit]) -> None:
        self.shipment.upcoming = {base.repo.url: base.branch for base in bases}
        self.shipment.ticket_digest = requirements_digest(self.context.the_ticket)
        self._start_next_repository()

    def skip(self, linked: LinkedPulls, named: Sequence[str]) -> None:
        """The ticket has a pull request. Say which words of the command therefore do less."""
        forges, self.shipment.phase = self.context.services.forges, "ci"
        places = [forges.repository_of(pull.ref) for pull in linked.ready]
        known = {name.lower() for repo in places for name in (repo.name, repo.url)}
        known |= {pull.url.lower() for pull in linked.ready}
        because = "The ticket has a pull request already, so"
        if not self.context.ticket:
            because = "Without a ticket there is nothing to build, so"
        if unused := [name for name in named if name.lower() not in known]:
            self.shipment.note(f"{because} nothing is built in {' or '.join(unused)}.")
        if self.context.instruction:
            self.shipment.note(
                f"{because} the instruction only steers fixes. "
                "To have it carried out, write it after /jira:iterate."
            )

    async def advance(self, named: Sequence[str]) -> None:
        context, shipment = self.context, self.shipment
        if why := why_closed(context):  # the level may be newer than the preflight
            raise ConfigError(why)
        self._require_same_repositories(named)
        if shipment.phase == "plan" and not shipment.parts:
            # An edit may be part of the answer to a question.
            shipment.ticket_digest = requirements_digest(context.the_ticket)
        if shipment.questions and not collect_answers(context, shipment):
            raise Waiting("an answer")
        if shipment.plan_shown:
            replies_to_plan(context, shipment)  # so that waiting needs no copy of the repository
        if context.services.model is None:
            raise ConfigError(NEEDS_A_MODEL)
        while all(part.repository != shipment.repository for part in shipment.parts):
            await self._build_part()
            if shipment.upcoming:
                self._start_next_repository()
            await self.report()
        await with_retries(lambda: open_pulls(context, self.run))

    def _require_same_repositories(self, named: Sequence[str]) -> None:
        begun = self.shipment.repositories
        wanted = {repository_for(self.context, name).url.lower() for name in named or begun}
        if wanted != {url.lower() for url in begun}:
            raise ConfigError(
                f"The build so far is in {' and '.join(begun)}. To continue it, do not name "
                f"{' and '.join(named)}. To start again, edit the ticket's description."
            )

    def _start_next_repository(self) -> None:
        run, shipment = self.run, self.shipment
        url, branch = next(iter(shipment.upcoming.items()))
        run.base = load_base(self.context, repository_for(self.context, url), branch).commit
        run.edits, run.checks = {}, []
        shipment.begin_repository(url)

    async def _build_part(self) -> None:
        context, run, shipment = self.context, self.run, self.shipment
        repo = repository_for(context, shipment.repository)
        base = load_base(context, repo, shipment.base_branch, run.base)
        with draft_on(context, base, run.edits) as draft:
            await Builder(context, run, shipment, base, draft, self.report).build()
            diff = draft.diff()
        assert shipment.repository
        shipment.parts.append(
            Part(
                repository=shipment.repository,
                base_branch=base.branch,
                base=base.commit,
                edits=run.edits,
                diff=diff,
                plan=shipment.plan,
                account=shipment.account,
                risks=shipment.risks[sum(len(part.risks) for part in shipment.parts) :],
                checks=run.checks,
                branch=shipment.branch,
                commit=run.commit,
            )
        )
        run.diff = "\n".join(part.diff for part in shipment.parts)
        if len(shipment.repositories) > 1:
            shipment.note(f"Built the part in {repo.name}.")
