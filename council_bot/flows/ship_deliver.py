"""From an open pull request to done: CI, the council, fixes, the ticket's move, the merge."""

from collections.abc import Callable
from dataclasses import dataclass, field

from council_bot.errors import ConfigError, CouncilError, Refused
from council_bot.fixing.shipment import Shipment, Waiting
from council_bot.fixing.tasks import RED_CI, Task
from council_bot.flows.assignment import Assignment
from council_bot.flows.iterate import Iteration
from council_bot.flows.linked import Linked
from council_bot.flows.pull_review import check_out
from council_bot.flows.review_job import own_move_key
from council_bot.flows.subject import Subject
from council_bot.flows.ticket_publish import in_review, move
from council_bot.flows.ticket_review import Reviewed
from council_bot.pulls import CiResult, PullRequest
from council_bot.reports import fixing

BRANCH_PREFIX = "council-bot/"


@dataclass
class Delivery:
    """The caller holds the leases of `linked`'s pull requests."""

    work: Assignment
    shipment: Shipment
    linked: Linked
    on_heads: Callable[[Linked], None]
    iteration: Iteration = field(init=False)

    def __post_init__(self) -> None:
        self.iteration = Iteration(self.work, self.linked, on_heads=self.on_heads)

    async def until_reviewed(self) -> Reviewed:
        """Each fix goes through CI before the council sees it."""
        try:
            while True:
                self.notice_heads()
                self.shipment.phase = "ci"
                if await self._mend_ci():
                    continue
                self.shipment.phase = "review"
                reviewed = await self.iteration.review()
                fresh = [r for r in reviewed.outcome.runs if r.id not in reviewed.outcome.reused]
                self.shipment.costs |= {run.id: run.usage.cost_usd for run in fresh}
                approved = reviewed.outcome.decision in ("approved", "incomplete")
                if approved or not await self.iteration.fix(reviewed):
                    return reviewed
        finally:
            self._note_rounds()

    def notice_heads(self) -> bool:
        """True if one has moved since the last look. That starts the wait afresh."""
        shipment, pulls = self.shipment, self.linked.ready
        heads = {pull.ref.key: pull.head for pull in pulls}
        if heads == shipment.heads:
            return False
        self._note_rounds()
        own = {run.commit for run in self.iteration.rounds()}
        for pull in pulls:
            if shipment.heads.get(pull.ref.key, pull.head) != pull.head and pull.head not in own:
                shipment.note(f"Someone pushed {pull.head[:7]}, so CI and the review start again.")
        shipment.heads, shipment.waiting_for = heads, None
        shipment.early_approvers = [name for pull in pulls for name in self._undated(pull)]
        return True

    async def move_to_review(self) -> None:
        work, status = self.work, self.work.project.review_status
        if not work.guard.writes or in_review(work, afresh=True):
            return
        key = own_move_key(work.the_ticket.id)
        work.services.memory.remember(key, "")
        try:
            await move(work.at_heads(self.linked.ready), status)
            self.shipment.note(f"Moved the ticket to {status}.")
        except (ConfigError, Refused) as error:
            work.services.memory.remember(key, None)
            self.shipment.note(f"The ticket could not be moved to {status}. {error}")
        self.on_heads(self.linked)

    def lacks_approval(self) -> bool:
        """A person's objection holds any merge. Code that the bot wrote needs an approval too."""
        shipment, pulls = self.shipment, self.linked.ready
        standing = [name for pull in pulls for name in self._undated(pull)]
        shipment.early_approvers = [name for name in shipment.early_approvers if name in standing]
        for pull in pulls:
            opinions = self.work.services.forges.of(pull.ref).opinions(pull)
            approved = any(
                opinion.commit == pull.head
                or not (
                    opinion.commit or f"{pull.ref.key} {opinion.author}" in shipment.early_approvers
                )
                for opinion in opinions
            )
            if not all(o.approves for o in opinions) or (self._bot_wrote(pull) and not approved):
                return True
        return False

    def merge(self) -> None:
        work = self.work
        for pull in self.linked.ready:
            forge = work.services.forges.of(pull.ref)
            work.at_heads([pull]).guard.write(forge.merge, pull, work.project.ship.merge_method)
            self.shipment.note(f"Merged {pull.ref.label} at {pull.head[:7]}.")

    async def _mend_ci(self) -> bool:
        """True if a fix was pushed. Returns at all only if that, or if CI has passed."""
        results = [(pull, self._ci(pull)) for pull in self.linked.ready]
        for pull, result in results:
            if result.state == "failed":
                await self._mend(pull, ", ".join(result.failed))
                return True
        if any(result.state != "passed" for _, result in results):
            raise Waiting("CI")
        return False

    def _ci(self, pull: PullRequest) -> CiResult:
        services = self.work.services
        forge, git = services.forges.of(pull.ref), services.git
        check_out(self.work, pull)
        remote = forge.remote(pull.ref.repository)
        tip = git.tip(remote, pull.base_branch)
        if tip and (paths := git.conflicts(remote, tip, pull.head)):
            raise CouncilError(
                f"{pull.ref.label} conflicts with {pull.base_branch} in {', '.join(paths[:5])}. "
                f"Merge {pull.base_branch} into its branch."
            )
        result = forge.ci(pull)
        without_ci = self.work.project.ship.no_ci
        if result.state == "none" and services.forges.listed(
            without_ci, forge.url, pull.ref.repository
        ):
            return CiResult("passed")
        if result.state == "passed":
            self.shipment.note(f"CI passed on {pull.ref.label} at {pull.head[:7]}.")
        return result

    async def _mend(self, pull: PullRequest, failed: str) -> None:
        work = self.work
        subject = Subject(work.services, check_out(work, pull), work.council, work.flags, pull)
        run = await self.iteration.round(subject, [Task(RED_CI, f"CI failed: {failed}")])
        if not (run and run.commit):
            why = " ".join(
                [
                    *self.iteration.stops,
                    *([fix.why for fix in run.fixes] + run.notes if run else []),
                ]
            )
            raise CouncilError(
                f"CI failed on {pull.ref.label} at {pull.head[:7]} ({failed}), and the bot could "
                f"not mend it. {why}"
            )

    def _note_rounds(self) -> None:
        for run in self.iteration.rounds():
            self.shipment.costs[run.id] = run.usage.cost_usd
            self.shipment.note(" ".join([fixing.headline(run), *fixing.details(run)]))
        for stop in self.iteration.stops:
            self.shipment.note(stop)

    def _undated(self, pull: PullRequest) -> list[str]:
        if not self.work.project.ship.merge:
            return []
        opinions = self.work.services.forges.of(pull.ref).opinions(pull)
        return [f"{pull.ref.key} {o.author}" for o in opinions if o.approves and o.commit is None]

    def _bot_wrote(self, pull: PullRequest) -> bool:
        fixed = any(run.commit for run in self.work.runs_of(pull.ref, "iterate"))
        return fixed or pull.head_branch.startswith(BRANCH_PREFIX)
