"""The ship workflow. It advances a ticket as far as it can, and reports on the ticket."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from council_bot.domain.run import UNDER_WAY, Run, RunState
from council_bot.domain.shipment import FOR_A_REPLY, Account, Awaited, Shipment, Waiting
from council_bot.errors import Cancelled, ConfigError, CouncilError, HeadMoved, Interrupted, Refused
from council_bot.reports.layout import verdict_comment
from council_bot.reports.outline import Outline
from council_bot.review.publishing import ReviewResult, publish_ticket, update_steps
from council_bot.review.siblings import update_sibling_lists
from council_bot.ship import merging, report
from council_bot.ship.building import Build
from council_bot.ship.delivery import Delivery
from council_bot.ship.preflight import preflight
from council_bot.work.context import RunContext
from council_bot.work.place import TicketPlace
from council_bot.work.requirements import requirement_of
from council_bot.work.running import start, stop
from council_bot.work.subject import LinkedPulls, Subject

_NOT_PASSED = {
    "changes_requested": "The council still asks for changes, which the bot could not make.",
    "incomplete": "The council's review is incomplete.",
}


@dataclass
class ShipWorkflow:
    """The caller holds the ticket's lease."""

    context: RunContext
    run: Run
    find: Callable[[], LinkedPulls]
    on_heads: Callable[[LinkedPulls], None] = lambda linked: None
    repositories: Sequence[str] = ()  # as the command named them
    result: ReviewResult | None = None
    on_report: Callable[[], Awaitable[None]] | None = None  # to answer on a pull request too
    on_status: Callable[[Run], None] | None = None  # in place of a line of progress each time

    @property
    def shipment(self) -> Shipment:
        return self.run.the_shipment

    async def advance(self) -> None:
        """Leaves the run done, failed, cancelled, or waiting for something."""
        try:
            self.context.guard.check()
            await self._run_phases()
        except Waiting as waiting:
            await self._wait(waiting.awaited)
        except HeadMoved:
            self.result = None
            await self._wait("the branch to rest")
        except Cancelled as error:
            await self._end("cancelled", str(error))
        except asyncio.CancelledError:
            if not self.context.queued:  # a job goes on in another worker
                await self.stop()
            raise
        except Interrupted:
            raise
        except CouncilError as error:
            await self._end("failed", self.context.services.masker.mask(str(error)))
        else:
            await self._end("done")

    async def stop(self) -> None:
        """End the run because its command was stopped, even if the ticket cannot be told."""
        stop(self.context, self.run, "cancelled")  # first, because a kill often follows the signal
        with suppress(CouncilError):
            await self._end("cancelled", "The command was stopped in its terminal.")

    def comment(self) -> Outline:
        """What the ticket is told: the progress, and the verdict once there is one."""
        run, result = self.run, self.result
        if result is None:
            return report.progress_comment(run)
        url = self.context.services.config.web.public_url
        return verdict_comment(result.outcome, url, report.progress(run), run)

    async def _run_phases(self) -> None:
        shipment = self.shipment
        shipment.instruct(self.context.services.masker.mask(self.context.instruction))
        build = Build(self.context, self.run, shipment, self._progress)
        if shipment.building and not self.run.patch.commit and self.find().ready:
            shipment.phase, shipment.questions = "preflight", []
            shipment.parts, shipment.plan_shown, shipment.account = [], False, Account()
            shipment.note("Someone has opened a pull request, so the Builder's work is not used.")
        if shipment.phase == "preflight":
            self._preflight(build)
        if shipment.building:
            await build.advance(self.repositories)
        if shipment.building:  # shadow mode opens no pull request
            return
        linked = self._linked()
        if not linked.ready:
            await self._handle_no_ready_pull(linked)
            await update_sibling_lists(self.context, linked)
            return
        with Subject.leased(self.context, linked) as subject:
            await self._deliver(subject.context, linked)

    def _preflight(self, build: Build) -> None:
        linked = self.find()
        if not (self.context.ticket or linked.ready):
            raise ConfigError("This pull request is not open and ready for review.")
        if bases := preflight(self.context, linked, self.repositories):
            build.begin(bases)
            if linked.only_panel_refused:
                self.run.notes = list(dict.fromkeys([*self.run.notes, *linked.notes]))
        else:
            build.skip(linked, self.repositories)
            self.shipment.unread = list(requirement_of(self.context).unread)
        self._save()

    async def _deliver(self, context: RunContext, linked: LinkedPulls) -> None:
        shipment, progress = self.shipment, self._progress
        delivery = Delivery(context, linked, self.on_heads, shipment=shipment, report=progress)
        await delivery.track_heads()
        awaits_approval = shipment.waiting_for == "a person's approval"
        if awaits_approval and merging.lacks_approval(context, shipment, linked.ready):
            raise Waiting("a person's approval")
        self.result = result = await delivery.run()
        decision = result.outcome.decision
        if decision not in _NOT_PASSED:
            await delivery.move_to_review()
        if context.services.model is None:
            shipment.note("Without a model, the bot cannot approve a change or build a ticket.")
        if any(run.passed_by for run in result.outcome.runs):
            shipment.note(
                "An override is not the council's approval, so the bot does not merge. "
                "A person can."
            )
        result.outcome.total_usd = report.cost(self.run)
        result.outcome.total_is_bound = self.run.cost_is_bound
        self.run.posted_at = context.services.clock()
        await publish_ticket(context, result, report.progress(self.run), self.run)
        if decision in _NOT_PASSED:
            raise CouncilError(_NOT_PASSED[decision])
        if decision == "approved" and context.project.ship.merge and context.guard.writes:
            await self._merge(delivery)

    async def _merge(self, delivery: Delivery) -> None:
        context, approved = delivery.context, delivery.linked
        self.shipment.phase = "merge"
        linked = self._linked()  # the review took time, in which the ticket may have grown
        merging.require_complete_merge(context, linked)
        if {pull.ref.key for pull in linked.ready} - {pull.ref.key for pull in approved.ready}:
            raise HeadMoved("The ticket has a pull request that was not reviewed.")
        self._save()  # whoever continues must know a merged parent, to retarget its child
        if not await delivery.merge(linked):
            self.result = None  # the rest of the stack has a new target, and no verdict yet
            raise Waiting("CI")
        await self._note_merged(linked)

    async def _note_merged(self, linked: LinkedPulls) -> None:
        self.shipment.merged = True
        self.shipment.base_branch = " and ".join(merging.targets(linked))
        try:
            if status := await merging.move_merged_ticket(self.context, linked):
                self.shipment.note(f"Moved the ticket to {status}.")
        except (ConfigError, Refused) as error:
            self.shipment.note(f"The ticket is merged, but it was not moved.\n{error}")

    def _linked(self) -> LinkedPulls:
        """A search may not find a pull request that was opened a moment ago."""
        linked = self.find()
        for own in self.shipment.pulls or filter(None, [self.run.pull]):
            linked.matched_in.pop(own.ref, None)
            if own.ref.key not in linked.found:
                linked.add(self.context.services.forges.of(own.ref).pull(own.ref))
        merging.recall_merged(self.context, self.shipment, linked)
        return linked

    async def _handle_no_ready_pull(self, linked: LinkedPulls) -> None:
        shipment = self.shipment
        pulls = [p for key, p in linked.found.items() if key in (shipment.heads or linked.found)]
        if not pulls:
            raise ConfigError(linked.why_none(self.run.target))
        for pull in pulls:
            if pull.state == "open":
                raise ConfigError(f"{pull.ref.label} is a draft now. Mark it as ready.")
            if pull.state != "merged":
                shipment.closed = True
                raise ConfigError(f"{pull.ref.label} was closed without a merge.")
            shipment.note(report.merged(pull))
        shipment.phase = "merge"
        merging.require_complete_merge(self.context, linked)
        await self._note_merged(linked)

    async def _progress(self) -> None:
        """Mark the run as running, save it, and update the ticket's comment."""
        self.shipment.waiting_for, self.run.posted_at = None, self.context.services.clock()
        start(self.context, self.run)
        await self._report()

    async def _wait(self, awaited: Awaited) -> None:
        shipment, context = self.shipment, self.context
        now, hours = context.services.clock(), context.project.ship.wait_hours
        if awaited == "an answer" and not context.guard.writes:
            return await self._end("failed", "In shadow mode nobody sees the Builder's questions.")
        if shipment.waiting_for != awaited or shipment.waiting_since is None:
            shipment.waiting_for, shipment.waiting_since = awaited, now
        shipment.deadline = shipment.waiting_since + timedelta(hours=hours)
        if now > shipment.deadline:
            why = report.wait_timed_out(awaited, hours, self.run.project)
            return await self._end("failed", why)
        self.run.state = "waiting"
        if awaited in FOR_A_REPLY:
            self._save()  # before anyone can see the question
        if self.result or awaited != "a person's approval":  # or else the verdict stays up
            await self._report()
        return self._save()

    async def _end(self, state: RunState, error: str | None = None) -> None:
        """The comment first: a worker that dies in between then comes back to write it."""
        if state != "done":
            merging.leave_queues(self.context, self.shipment)
        self.shipment.waiting_for = None
        decision = self.result.outcome.decision if self.result else "approved"
        self.shipment.held = decision != "approved" and state != "cancelled"
        self.run.end(state, self.context.services.clock(), error)
        await self._report()
        self._save()

    def _save(self) -> None:
        self.context.services.save(self.run, self.context.guard)

    async def _report(self) -> None:
        context = self.context
        self.run.posted_at = context.services.clock()
        if self.on_status:
            self.on_status(self.run)
        else:
            context.services.progress(report.status_line(self.run), self.run.id)
        if context.ticket:
            unfinished = self.run.state in UNDER_WAY
            place = TicketPlace(context.for_final_notice())
            await place.upsert(context.ticket_comment, self.comment(), unfinished=unfinished)
        if self.on_report:
            await self.on_report()
        await update_steps(context.for_final_notice(), self._reviews(), self.run)

    def _reviews(self) -> list[Run]:
        """Those that the summaries of its pull requests show."""
        context, shipment = self.context, self.shipment
        if self.result:
            return self.result.outcome.runs
        if shipment.heads or shipment.merged_pulls:
            refs = [r for r in shipment.seen if r.key in (*shipment.heads, *shipment.merged_pulls)]
        elif context.ticket:
            record = context.services.records.get(context.ticket.id)
            refs = [ref for ref in record.pulls if ref.key in record.heads]
        else:
            refs = list(filter(None, [context.services.forges.locate(self.run.target)]))
        return list(filter(None, map(context.latest_review, refs)))
