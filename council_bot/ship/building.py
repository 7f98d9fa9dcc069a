"""Builds a ticket in one repository after another. Nothing is pushed until all are built."""

import re
import unicodedata
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from council_bot.commits import Description, template_in, type_of
from council_bot.domain.pull_request import PullRequest
from council_bot.domain.run import Run
from council_bot.domain.shipment import Part, Shipment, Waiting
from council_bot.errors import ConfigError, CouncilError
from council_bot.fix.commit import Committer
from council_bot.reports.text import marker_of
from council_bot.ship import preflight, report
from council_bot.ship.builder import Builder, draft_on
from council_bot.ship.preflight import BaseCommit, load_base, repository_for, why_closed
from council_bot.ship.questions import collect_answers, replies_to_plan
from council_bot.ship.runs import requirements_digest
from council_bot.work.context import RunContext
from council_bot.work.guard import with_retries
from council_bot.work.place import comment_once
from council_bot.work.subject import LinkedPulls

BRANCH_PREFIX = "council-bot/"
BRANCH_NAMES = 5
SUMMARY_WORDS = 6


@dataclass
class Build:
    """The part of a ship run that ends with open pull requests."""

    context: RunContext
    run: Run
    shipment: Shipment
    report: Callable[[], Awaitable[None]]  # saves the run too

    def begin(self, bases: Sequence[BaseCommit]) -> None:
        """Start in the first of these repositories."""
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
        """Build what is left, and open the pull requests. Raises `Waiting` for a person's reply."""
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
            raise ConfigError(preflight.NEEDS_A_MODEL)
        while all(part.repository != shipment.repository for part in shipment.parts):
            await self._build_part()
            if shipment.upcoming:
                self._start_next_repository()
            await self.report()
        await with_retries(self._open_pulls)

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
        run.patch.edits, run.patch.checks, run.patch.refused = {}, [], []
        shipment.begin_repository(url)

    async def _build_part(self) -> None:
        context, run, shipment = self.context, self.run, self.shipment
        repo = repository_for(context, shipment.repository)
        base = load_base(context, repo, shipment.base_branch, run.base)
        builder = Builder(context, run, base, self.report)
        await builder.build()
        shipment.parts.append(
            Part(
                repository=shipment.repository or repo.url,
                base_branch=base.branch,
                base=base.commit,
                edits=run.patch.edits,
                diff=builder.draft.diff(),
                plan=shipment.plan,
                account=shipment.account,
                risks=shipment.risks[sum(len(part.risks) for part in shipment.parts) :],
                checks=run.patch.checks,
                branch=shipment.branch,
                commit=run.patch.commit,
            )
        )
        run.patch.diff = "\n".join(part.diff for part in shipment.parts)
        if len(shipment.repositories) > 1:
            shipment.note(f"Built the part in {repo.name}.")

    def _open_pulls(self) -> None:
        """Does nothing in shadow mode."""
        context, run, shipment = self.context, self.run, self.shipment
        if not context.guard.writes:
            return
        shipment.built_with = list(shipment.instructions)
        for part in shipment.parts:
            if part.pull is None:
                part.pull = pull = self._open(part)
                shipment.note(f"Opened {pull.ref.label} at {pull.head[:7]}.")
                context.services.save(run, context.guard)
        pulls = shipment.pulls
        for pull in pulls if len(pulls) > 1 else ():
            comment_once(context, pull, f"parts-{run.id}", report.links(run, pull))
        run.pull, run.head, shipment.phase = pulls[0], pulls[0].head, "ci"
        context.services.save(run, context.guard)

    def _open(self, part: Part) -> PullRequest:
        context, run = self.context, self.run
        services, ticket = context.services, context.the_ticket
        repo = repository_for(context, part.repository)
        base = load_base(context, repo, part.base_branch, part.base)
        committer = Committer(context, run, base.council, base.files)
        branch = (part.commit and part.branch) or self._push(part, base, committer)
        services.state.remember(_built_key(part.repository, branch), run.id)
        forge, name = base.repo
        kind = next((each.kind for each in services.config.forges if each.url == forge.url), "")
        paths = {edit.path for edits in part.edits.values() for edit in edits.values()}
        what = Description(ticket.summary, type=type_of(part.account.title, "feat"))
        title = committer.pull_title(what, paths)
        body = report.description(run, part, forge.dialect, template_in(base.files, kind))
        pull = context.guard.write(forge.open_pull, name, branch, base.branch, title, body)
        assert pull
        return pull

    def _push(self, part: Part, base: BaseCommit, committer: Committer) -> str:
        """Push the part to the first name that holds no other work, and return that name."""
        context, run, shipment = self.context, self.run, self.shipment
        git, first = context.services.git, _branch_name(context)
        changes = draft_on(context, base, part.edits).changes
        for branch in (first, *(f"{first}-take-{number}" for number in range(2, BRANCH_NAMES + 1))):
            tip = git.tip(base.remote, branch)
            commit = tip and committer.own_commit(base.remote, base.commit, tip)
            if tip is None:
                account = part.account
                left_out = [f"Not done: {item}" for item in account.not_done]
                title = account.title or context.the_ticket.summary
                body = [*filter(None, [account.on_tests]), *account.built, *left_out]
                commit = committer.commit(
                    base.remote, base.commit, changes, Description(title, body)
                )
                context.guard.write(git.push, base.remote, commit, branch, None)
            if commit:
                if branch != first:
                    shipment.note(f"The branch {first} holds other work, so this is on {branch}.")
                part.branch, part.commit = branch, commit
                first_part = shipment.parts[0]
                shipment.branch, run.patch.commit = first_part.branch, first_part.commit
                context.services.save(run, context.guard)
                return branch
        raise CouncilError(f"The branch {first} and all its -take-N names are in use. Delete one.")


def was_built(context: RunContext, pull: PullRequest) -> bool:
    """Whether ship opened it. A description can be edited, so the bot keeps a record too."""
    key = _built_key(context.services.forges.repository_of(pull.ref).url, pull.head_branch)
    return (
        pull.head_branch.startswith(BRANCH_PREFIX)
        or marker_of(pull.body) == report.MARKER
        or bool(context.services.state.recall(key))
    )


def _built_key(repository: str, branch: str) -> str:
    return f"built:{repository.lower()} {branch}"


def _branch_name(context: RunContext) -> str:
    ticket = context.the_ticket
    summary = unicodedata.normalize("NFKD", context.services.masker.mask(ticket.summary))
    # Without numbers, as "PAY 7" in a summary would become another ticket's key.
    words = re.findall("[a-z]+", summary.encode("ascii", "ignore").decode().lower())
    slug = "-".join(words[:SUMMARY_WORDS])[:60].rstrip("-") or "work"
    return context.project.ship.branch.format(key=ticket.key, summary=slug)
