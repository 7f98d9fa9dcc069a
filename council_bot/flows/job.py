"""A request in a worker's hands, and what the service remembers of its ticket."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pydantic import BaseModel

from council_bot.council.plan import Flags
from council_bot.flows.assignment import Assignment
from council_bot.flows.linked import Linked, find_pulls
from council_bot.flows.request import Lane, Later, Request, Watch
from council_bot.flows.ticket_publish import in_review, say
from council_bot.ports import Ledger
from council_bot.pulls import PullRef
from council_bot.reports import wiki
from council_bot.stored import decode


class TicketState(BaseModel):
    format: int = 1
    marker: str  # of the comment that holds the current verdict, which a push rewrites
    marked_at: datetime
    preset: str | None = None
    pulls: list[PullRef] = []
    heads: dict[str, str] = {}  # by pull request key, as its latest review began


def state_key(ticket_id: str) -> str:
    return f"ticket:{ticket_id}"


def cancel_key(request_id: str) -> str:
    return f"cancel:{request_id}"


@dataclass
class Job:
    work: Assignment
    ledger: Ledger
    request: Request

    @property
    def now(self) -> datetime:
        return self.work.services.clock()

    @property
    def ticket_lease(self) -> str:
        return f"ticket {self.request.ticket_id}"

    def later(self, seconds: float, waiting_for: str, lane: Lane | None = None) -> Later:
        update = {"waiting_for": waiting_for, "lane": lane or self.request.lane}
        until = self.now + timedelta(seconds=seconds) if seconds > 0 else None
        return Later(self.request.model_copy(update=update), until)

    async def tell(self, title: str, text: str = "") -> None:
        """Say something other than a verdict. `text` is plain, and stays text."""
        work = self.work.under(self.work.guard.for_last_words())
        await say(work, f"*{title}* {wiki.inline(work.services.masker.mask(text)[:5_000])}".strip())

    def state(self) -> TicketState | None:
        stored = self.ledger.recall(state_key(self.request.ticket_id))
        return decode(TicketState, stored, "A ticket's state") if stored else None

    def continue_comment(self, state: TicketState) -> None:
        """Rewrite the comment that the ticket has, with the preset that it was made with."""
        self.work = replace(self.work, marker=state.marker, flags=Flags(preset=state.preset))

    def find_pulls(self) -> Linked:
        state, forges = self.state(), self.work.services.forges
        seen = self.request.arguments[:1] if self.request.action == "push" else []
        hints = [*(state.pulls if state else ()), *filter(None, map(forges.locate, seen))]
        return find_pulls(self.work, hints)

    def take_over(self, linked: Linked) -> None:
        """From now on this job's comment holds the verdict, and its pull requests are watched."""
        work, before = self.work, self.state()
        state = TicketState(
            marker=work.marker,
            marked_at=before.marked_at if before and before.marker == work.marker else self.now,
            preset=work.flags.preset,
            pulls=[pull.ref for pull in linked.found.values()],
            heads={pull.ref.key: pull.head for pull in linked.ready},
        )
        work.guard.check_leases()
        self.ledger.remember(state_key(self.request.ticket_id), state.model_dump_json())
        self.watch(state)

    def watch(self, state: TicketState) -> None:
        work, ticket = self.work, self.work.the_ticket
        if not in_review(work, afresh=True):
            self.ledger.unwatch(ticket.id)
            return
        named = {repo.url for repo in work.services.forges.named(work.project)}
        repositories = named | {f"{ref.forge}/{ref.repository}" for ref in state.pulls}
        self.ledger.watch(
            Watch(
                ticket_id=ticket.id,
                ticket_key=ticket.key,
                project=ticket.project,
                repositories=sorted(repositories),
                heads=state.heads,
            )
        )
