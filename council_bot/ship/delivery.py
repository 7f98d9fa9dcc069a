"""Shipping an open pull request: wait for CI, review it, fix it, and move the ticket."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from council_bot.council.material import clipped, quoted
from council_bot.domain.pull_request import CiResult, PullRequest
from council_bot.domain.shipment import Shipment, Waiting
from council_bot.domain.ticket import Requirement
from council_bot.errors import ConfigError, CouncilError, Refused
from council_bot.fix import report as fixing
from council_bot.fix.loop import FixLoop
from council_bot.fix.pull_requests import Iteration
from council_bot.fix.round import inputs_for
from council_bot.fix.tasks import RED_CI, Task, is_settled
from council_bot.review.publishing import ReviewResult
from council_bot.review.siblings import update_sibling_lists
from council_bot.review.statuses import retargeted, withdraw_approval, withdraw_verdicts
from council_bot.ship import merging
from council_bot.ship import report as shipping
from council_bot.ship.building import was_built
from council_bot.ship.runs import record_requirement
from council_bot.work.requirements import requirement_of
from council_bot.work.subject import LinkedPulls
from council_bot.work.ticket import digest, in_review, move, unlabel

NEW_LINES_BYTES = 12_000
UPDATE = """\
The ticket has changed since this change was built. Compare the change with the whole ticket as \
it is now. Edit the code, and the tests that the change brought, until it does what is now asked \
of this repository. If it does so already, change nothing. In `not_done`, list all that the \
ticket asks of this repository and that the change still does not do."""


@dataclass(kw_only=True)
class Delivery(Iteration):
    """The fix loop as ship runs it: each commit passes CI before the council sees it."""

    shipment: Shipment
    report: Callable[[], Awaitable[None]]

    async def run(self) -> ReviewResult:
        try:
            await self._update_own_pulls()
            result = await FixLoop.run(self)
            self._note_what_is_left(result)
            return result
        finally:
            self._note_rounds()

    async def review(self) -> ReviewResult:
        await self.track_heads()
        self.shipment.phase = "ci"
        while await self._fix_ci():
            await self.track_heads()
        self.shipment.phase = "review"
        if not self.shipment.handed_over:  # or else the comment has this verdict already
            await self.report()
        result = await super().review()
        fresh = [run for run in result.outcome.runs if run.id not in result.outcome.reused]
        for run in fresh:
            self.shipment.book(run.id, run.usage)
        return result

    async def fix(self, result: ReviewResult) -> bool:
        if result.outcome.overridden:  # a fix would replace the commit that a lead has passed
            return False
        return not is_settled(result.outcome.decision) and await FixLoop.fix(self, result)

    async def merge(self, now: LinkedPulls) -> bool:
        """Merge the approved pull requests whose turn it is. False if some of a stack are left."""
        keys = {pull.ref.key for pull in merging.next_to_merge(self.context, now)}
        merging.merge(self.context, self.shipment, self.linked.ready, keys)
        for pull in [pull for pull in self.linked.ready if pull.ref.key in keys]:
            self.linked.found[pull.ref.key] = pull.model_copy(update={"state": "merged"})
            self.shipment.merged_pulls.append(pull.ref.key)
        if not self.linked.ready:
            await update_sibling_lists(self.context, self.linked)
            return True
        self.shipment.phase = "ci"
        await self.track_heads()
        return False

    async def track_heads(self) -> None:
        """After a new commit or target branch, withdraw the last verdict and restart the wait."""
        await self._retarget_children()
        await self._track_targets()
        context, shipment, pulls = self.context, self.shipment, self.linked.ready
        heads = {pull.ref.key: pull.head for pull in pulls}
        if heads == shipment.heads:
            return
        self._note_rounds()
        own = {run.patch.commit for run in self.rounds()}
        for pull in pulls:
            if shipment.heads.get(pull.ref.key, pull.head) != pull.head and pull.head not in own:
                shipment.note(f"Someone pushed {pull.head[:7]}, so CI and the review start again.")
                await unlabel(context)
                withdraw_approval(context, pull)
        if shipment.heads:
            await update_sibling_lists(context, self.linked)
        self._start_waiting_anew()
        shipment.heads = heads

    def _start_waiting_anew(self) -> None:
        shipment, pulls = self.shipment, self.linked.ready
        shipment.early_approvers = merging.undated_approvers(self.context, shipment, pulls)
        shipment.waiting_for, shipment.handed_over = None, False

    async def _retarget_children(self) -> None:
        """It goes by the forge alone, so it does not matter who merged a parent, or when."""
        context, linked = self.context, self.linked
        for pull in linked.ready if context.project.ship.merge and context.guard.writes else ():
            if parents := merging.merged_parents(context, linked, pull):
                self.shipment.note(shipping.merged(parents[0]))
                base = parents[-1].base_branch
                linked.found[pull.ref.key] = await merging.retarget(context, pull, base)
                self.on_heads(linked)

    async def _track_targets(self) -> None:
        context, shipment = self.context, self.shipment
        for pull in retargeted(context, self.linked.ready):
            handled = shipment.new_targets.get(pull.ref.label) == pull.base_branch
            if handled and shipment.waiting_for == "CI":
                continue  # an earlier `advance` handled it, and its wait continues
            await withdraw_verdicts(context, [pull])
            shipment.new_targets[pull.ref.label] = pull.base_branch
            shipment.note(shipping.retargeted(pull))
            self._start_waiting_anew()

    async def move_to_review(self) -> None:
        """Once for each verdict, so that a ticket that has moved on is not pulled back."""
        context = self.context
        due = context.ticket and context.guard.writes and not self.shipment.handed_over
        if due and not in_review(context, afresh=True):
            await self._move(context.project.review_status)
            self.on_heads(self.linked)
        self.shipment.handed_over = True

    async def _move(self, status: str) -> None:
        records = self.context.services.records
        before = records.get(self.context.the_ticket.id)
        # The poller must not start a review for this move, or for the new status.
        records.update(before.id, own_move="", entered_review=True)
        try:
            await move(self.context.pinned_to(self.linked.ready), status)
            self.shipment.note(f"Moved the ticket to {status}.")
        except (ConfigError, Refused) as error:
            records.update(
                before.id, own_move=before.own_move, entered_review=before.entered_review
            )
            self.shipment.note(f"The ticket could not be moved to {status}.\n{error}")

    async def _update_own_pulls(self) -> None:
        """Once for each command. While a job waits, anyone's comment could otherwise push code."""
        context, linked, shipment = self.context, self.linked, self.shipment
        asked = shipment.may_update or not context.queued
        if asked and context.ticket and shipment.built_for not in ("", linked.requirement):
            own = [pull for pull in linked.ready if was_built(context, pull)]
            if own and (requirement := requirement_of(context)).text:
                shipment.note("The ticket has changed since the build.")
                await self.report()
                for pull in own:
                    await self._update(pull, _task(shipment, requirement, pull, linked.ready))
                    self._record_not_done(pull)
                record_requirement(shipment, requirement)
        shipment.may_update = False

    async def _update(self, pull: PullRequest, task: Task) -> None:
        context = self.context
        rounds = context.own_rounds(pull.ref)
        pushed = (run for run in rounds if run.patch.commit and task.id in run.exchanges)
        if any(run.state == "done" or run.patch.commit == pull.head for run in pushed):
            return  # an earlier worker has pushed it
        if await self.round(inputs_for(context, pull), [task]):
            withdraw_approval(context, pull)
            return
        run = context.own_rounds(pull.ref)[0]
        answered = task.id in run.exchanges and run.exchanges[task.id].answer is not None
        if not (answered and all(fix.state == "skipped" for fix in run.patch.fixes)):
            raise CouncilError(
                f"The ticket has changed, and {pull.ref.label} could not be updated."
            )

    def _record_not_done(self, pull: PullRequest) -> None:
        """The fixer's list replaces the Builder's, which was written for the ticket as it was."""
        fixes = [fix for run in self.context.own_rounds(pull.ref)[:1] for fix in run.patch.fixes]
        for part in self.shipment.parts:
            for fix in fixes if part.pull and part.pull.ref.key == pull.ref.key else ():
                if fix.kind == "requirement" and fix.not_done is not None:
                    part.account.not_done = fix.not_done

    async def _fix_ci(self) -> bool:
        """True if a fix was pushed, and False if CI has passed. Otherwise it raises."""
        results = [(pull, self._ci(pull)) for pull in self.linked.ready]
        if self._ci_may_start_again():
            raise Waiting("CI")
        for pull, result in results:
            if result.state == "failed":
                await self._fix_failure(pull, ", ".join(result.failed))
                return True
        if any(result.state != "passed" for _, result in results):
            raise Waiting("CI")
        return False

    def _ci_may_start_again(self) -> bool:
        """A new target keeps the commit's old CI results, so CI gets one poll to replace them."""
        context, shipment, services = self.context, self.shipment, self.context.services
        reviews = (context.latest_review(p.ref) for p in retargeted(context, self.linked.ready))
        if not any(merging.former_parent(self.linked, run) for run in reviews):
            return False
        if shipment.waiting_for != "CI" or shipment.waiting_since is None:
            return True
        waited = (services.clock() - shipment.waiting_since).total_seconds()
        return waited < services.config.service.poll_seconds

    def _ci(self, pull: PullRequest) -> CiResult:
        context, forges = self.context, self.context.services.forges
        merging.require_no_conflict(context, self.linked, pull)
        forge = forges.of(pull.ref)
        result = forge.ci(pull)
        at = f"{pull.ref.label} at {pull.head[:7]}"
        no_ci = forges.listed(context.project.ship.no_ci, forge.url, pull.ref.repository)
        if result.state == "none" and no_ci:
            self.shipment.note(f"The bot did not wait for CI, as {pull.ref.repository} has none.")
            return CiResult("passed")
        if result.state == "none" and not context.ticket:  # no `no_ci`, and no merge either
            self.shipment.note(f"No CI had reported on {at}, so the bot did not wait for it.")
            return CiResult("passed")
        if result.state == "none":
            setting = f"projects.{self.context.the_ticket.project}.ship.no_ci"
            self.shipment.note(
                f"Began to wait for CI on {at}.\nIf the repository has none, list it in {setting}."
            )
        elif result.state == "pending":
            self.shipment.note(f"Began to wait for CI on {at}.")
        else:
            which = f": {', '.join(result.failed)}" if result.failed else ""
            self.shipment.note(f"CI {result.state} on {at}{which}.")
        return result

    async def _fix_failure(self, pull: PullRequest, failed: str) -> None:
        await self.report()
        inputs = inputs_for(self.context, pull)
        if not await self.round(inputs, [Task(RED_CI, f"CI failed: {failed}", kind="ci")]):
            raise CouncilError(
                f"CI failed on {pull.ref.label} ({failed}), and the bot could not fix it."
            )

    def _note_rounds(self) -> None:
        for run in self.rounds():
            self.shipment.book(run.id, run.usage)
            self.shipment.note("\n".join([fixing.headline(run), *fixing.details(run)]))
        for stop in self.stops:
            self.shipment.note(stop)


def _task(
    shipment: Shipment, requirement: Requirement, pull: PullRequest, pulls: Sequence[PullRequest]
) -> Task:
    known, text = set(shipment.built_lines), UPDATE
    if others := [each.ref.label for each in pulls if each.ref.key != pull.ref.key]:
        text += (
            f"\nThis change is {pull.ref.label}. The rest of the ticket is in {', '.join(others)}. "
            "Leave out what belongs there."
        )
    if shipment.built_with:
        given = quoted("\n".join(shipment.built_with))
        text += f"\nThe build followed these instructions. Keep to them where you can.\n{given}"
    new = [line for line in requirement.text.splitlines() if digest(line) not in known]
    if known and new:
        lines = clipped(quoted("\n".join(new)), NEW_LINES_BYTES)
        text += f"\nThese lines of the ticket are new. Others may have been removed.\n{lines}"
    return Task(f"ticket-{requirement.digest[:6]}", "The ticket changed", text, kind="requirement")
