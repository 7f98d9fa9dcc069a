"""Ship: take a ticket as far as it can go now, and say on the ticket where it stands."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from council_bot.council.run import Run, RunState
from council_bot.errors import Cancelled, CouncilError, HeadMoved, Interrupted
from council_bot.fixing.draft import Draft
from council_bot.fixing.shipment import Awaited, Shipment, Waiting
from council_bot.flows.assignment import Assignment
from council_bot.flows.guard import persistently
from council_bot.flows.job import digest
from council_bot.flows.linked import Linked
from council_bot.flows.permissions import is_entitled
from council_bot.flows.ship_build import NEXT, Builder
from council_bot.flows.ship_deliver import Delivery
from council_bot.flows.ship_open import open_pull
from council_bot.flows.ship_preflight import base_of, preflight
from council_bot.flows.ticket_publish import publish_ticket, say
from council_bot.flows.ticket_review import Reviewed
from council_bot.reports import shipping
from council_bot.reports.marker import marker_of
from council_bot.reports.ticket import verdict_comment
from council_bot.tickets.commands import parse_command

BUILDING = (*NEXT, "pull")


def last_shipment(work: Assignment) -> Run | None:
    run_id = work.services.memory.recall(f"ship:{work.the_ticket.id}")
    return work.services.archive.load(run_id) if run_id else None


def take_up(work: Assignment) -> Run:
    """The ticket's unfinished run, so that its work is kept, or else a new one."""
    ticket, run = work.the_ticket, last_shipment(work)
    asked = digest(ticket.summary, ticket.description, ticket.criteria_field)
    last = run.shipment if run else None
    if run and last and run.occasion == work.marker and run.state in ("running", "waiting"):
        return run
    markers = [*(last.markers if last else ()), work.marker]
    outdated = last and last.phase in BUILDING and last.ticket_digest != asked
    if run is None or last is None or run.state == "done" or outdated:
        if run and run.state in ("running", "waiting"):
            run.state = "superseded"
            work.services.save(run, work.guard)
        shipment = Shipment(markers=markers, ticket_digest=asked)
        run = work.new_run(kind="ship", target=ticket.key, shipment=shipment)
    else:
        last.markers, last.tries, last.mends, last.waiting_for = markers, 0, 0, None
    run.occasion, run.options = work.marker, work.options or {}
    run.state, run.error, run.finished_at = "running", None, None
    work.services.save(run, work.guard)
    work.services.memory.remember(f"ship:{ticket.id}", run.id)
    return run


@dataclass
class Shipping:
    """One visit. The caller holds the ticket's lease."""

    work: Assignment
    run: Run
    find: Callable[[], Linked]
    on_heads: Callable[[Linked], None] = lambda linked: None
    repository: str | None = None  # as the command named it
    reviewed: Reviewed | None = None

    @property
    def shipment(self) -> Shipment:
        assert self.run.shipment
        return self.run.shipment

    async def visit(self) -> None:
        """Leaves the run done, failed, cancelled, or waiting for something."""
        try:
            self.work.guard.check()
            await self._advance()
        except Waiting as waiting:
            await self._wait(waiting.awaited)
        except HeadMoved:
            self.reviewed = None
            await self._wait("the branch to rest")
        except Cancelled as error:
            await self._end("cancelled", str(error))
        except CouncilError as error:
            if isinstance(error, Interrupted):
                raise
            await self._end("failed", self.work.services.masker.mask(str(error)))
        else:
            await self._end("done")

    async def _advance(self) -> None:
        shipment = self.shipment
        if shipment.phase == "preflight":
            self._preflight()
        if shipment.phase in BUILDING and not self.run.commit and self.find().ready:
            shipment.phase, shipment.questions = "ci", []
            shipment.note("Someone has opened a pull request, so the Builder's work is set aside.")
        if shipment.questions and not self._answered():
            raise Waiting("an answer")
        if shipment.phase in BUILDING and not await self._build():
            return
        linked = self._linked()
        if not linked.ready:
            if not linked.merged:
                raise CouncilError(linked.why_none(self.run.target))
            for pull in linked.merged:
                shipment.note(f"Merged {pull.ref.label} at {pull.head[:7]}.")
            return
        with self.work.holding(*(pull.ref.key for pull in linked.ready)) as work:
            await self._deliver(Delivery(work, shipment, linked, self.on_heads))

    def _preflight(self) -> None:
        base, shipment = preflight(self.work, self.find(), self.repository), self.shipment
        shipment.phase = "plan" if base else "ci"
        if base:
            shipment.repository, shipment.base_branch = base.repo.url, base.branch
            self.run.base = base.commit
        self.work.services.save(self.run, self.work.guard)

    async def _build(self) -> bool:
        """False where nothing may be written, so that no pull request follows."""
        work, run, shipment = self.work, self.run, self.shipment
        services = work.services
        if services.model is None:
            raise CouncilError(
                "Building needs a model. Set ANTHROPIC_API_KEY, and drop --no-model."
            )
        repo = services.forges.repository(shipment.repository or "")
        base = base_of(work, repo, shipment.base_branch, run.base)
        shipment.waiting_for, run.state = None, "running"
        with services.git.scratch(repo.forge.remote(repo.name), base.commit) as tree:
            skipped = base.council.auto_fix.skip_patterns
            draft = Draft(base.files, tree, services.masker, skipped, building=True)
            draft.replay(run.edits.values())
            builder = Builder(work, run, shipment, base, draft, self._report)
            await work.guard.watching(builder.build(), services.config.service.poll_seconds)
            pull = await persistently(lambda: open_pull(work, run, base, draft))
        if pull:
            run.pull, run.head, shipment.pull_url, shipment.phase = pull, pull.head, pull.url, "ci"
            shipment.note(f"Opened {pull.ref.label} at {pull.head[:7]}.")
            services.save(run, work.guard)
        return pull is not None

    async def _deliver(self, delivery: Delivery) -> None:
        shipment = self.shipment
        moved = delivery.notice_heads()
        if (
            shipment.waiting_for == "a person's approval"
            and not moved
            and delivery.lacks_approval()
        ):
            raise Waiting("a person's approval")
        if shipment.waiting_for is None:
            await self._report()
        self.reviewed = reviewed = await delivery.until_reviewed()
        decision = reviewed.outcome.decision
        if decision in ("approved", "reviewed"):
            await delivery.move_to_review()
        if self.work.services.model is None:
            shipment.note("Approval, and building a ticket from nothing, need a model.")
        await publish_ticket(delivery.work, reviewed, *shipping.around_a_verdict(self.run))
        if decision == "approved" and self.work.project.ship.merge and self.work.guard.writes:
            shipment.phase = "merge"
            if delivery.lacks_approval():
                raise Waiting("a person's approval")
            delivery.merge()

    def _linked(self) -> Linked:
        """A search may not find a pull request that was opened a moment ago."""
        linked, own = self.find(), self.run.pull
        if own and own.ref.key not in linked.found:
            linked.add(self.work.services.forges.of(own.ref).pull(own.ref))
        return linked

    def _answered(self) -> bool:
        work, shipment = self.work, self.shipment
        replies = [
            f"{comment.author.name} answered: {comment.body}"
            for comment in work.services.tracker.comments(work.the_ticket)
            if comment.id not in shipment.comments_seen
            and not (comment.restricted or marker_of(comment.body) or parse_command(comment.body))
            and is_entitled(work, comment.author)
        ]
        if replies:
            said = "\n".join(["The Builder asked:", *shipment.questions, *replies])
            shipment.answers.append(work.services.masker.mask(said))
            shipment.questions, shipment.comments_seen = [], []
            work.services.save(self.run, work.guard)
        return bool(replies)

    async def _wait(self, awaited: Awaited) -> None:
        shipment, services = self.shipment, self.work.services
        if shipment.waiting_for != awaited or shipment.waiting_since is None:
            shipment.waiting_for, shipment.waiting_since = awaited, services.clock()
        hours = self.work.project.ship.wait_hours
        if services.clock() - shipment.waiting_since > timedelta(hours=hours):
            return await self._end(
                "failed", shipping.waited_in_vain(awaited, hours, self.run.project)
            )
        self.run.state = "waiting"
        if awaited == "an answer":
            services.save(self.run, self.work.guard)  # before anyone can see the question
        if self.reviewed or awaited != "a person's approval":
            await self._report()
        return services.save(self.run, self.work.guard)

    async def _end(self, state: RunState, error: str | None = None) -> None:
        """The comment first: a worker that dies in between then comes back to write it."""
        run, services = self.run, self.work.services
        self.shipment.waiting_for = None
        run.state, run.error, run.finished_at = state, error, services.clock()
        await self._report()
        services.save(run, self.work.guard)

    async def _report(self) -> None:
        work, run = self.work, self.run
        work.services.progress(shipping.standing(run), run.id)
        if self.reviewed:
            public_url = work.services.config.web.public_url
            text = verdict_comment(
                self.reviewed.outcome, public_url, *shipping.around_a_verdict(run)
            )
        else:
            text = shipping.progress_comment(run)
        await say(work.under(work.guard.for_last_words()), text)
