"""`council-bot ship`."""

import asyncio
from dataclasses import replace

from council_bot.errors import ConfigError
from council_bot.flows.assignment import Assignment
from council_bot.flows.linked import Linked, find_pulls
from council_bot.flows.ship.preflight import preflight
from council_bot.flows.ship.runs import last_shipment, take_up
from council_bot.flows.ship.visit import Visit
from council_bot.reports import wiki
from workers.cli.order import TICKET_KEY, Order, stored_run
from workers.cli.output import exit_code, progress, show_plain
from workers.cli.session import run_async, targeted
from workers.wiring import Wiring

FOR_PEOPLE = ("an answer", "a person's approval")  # too long a wait to keep a terminal for


def run_ship(wiring: Wiring, order: Order, repository: str | None, resume: str | None) -> int:
    resumed = stored_run(wiring.archive, resume, "ship") if resume else None
    if resumed:
        if order.target and order.target.upper() != resumed.ticket:
            raise ConfigError(f"Run {resumed.id} is about {resumed.ticket}. Leave the key out.")
        order = order.resuming(resumed)
    if not TICKET_KEY.fullmatch(order.target or ""):
        raise ConfigError("Name the ticket to ship by its key, such as PAY-12.")
    work, linked = targeted(wiring, order)
    last = last_shipment(work)
    unfinished = last if last and last.state != "done" else None
    if resumed and not (unfinished and unfinished.id == resumed.id):
        raise ConfigError(f"Run {resumed.id} is over. Ship {resumed.ticket} without --resume.")
    if order.dry_run:
        show_plain(_intentions(work, linked, repository))
        return 0
    if unfinished and unfinished.occasion:
        work = replace(work, marker=unfinished.occasion)
    return _tell(run_async(wiring, order, _ship(work, repository)))


async def _ship(work: Assignment, repository: str | None) -> Visit:
    while True:
        with work.holding(f"ticket {work.the_ticket.id}") as held:
            visit = Visit(held, take_up(held), lambda: find_pulls(work), repository=repository)
            await visit.make()
        if visit.shipment.waiting_for in (None, *FOR_PEOPLE):
            return visit
        await asyncio.sleep(work.services.config.service.poll_seconds)


def _tell(visit: Visit) -> int:
    """Shows what the ticket's comment says, and returns the exit code."""
    run = visit.run
    show_plain(wiki.plain(visit.comment()))
    if run.state != "done":
        progress(f"To go on: council-bot ship --resume {run.id}")
    if run.state == "waiting":
        return 1
    by_verdict = exit_code(visit.reviewed.outcome) if visit.reviewed else 0
    return by_verdict or (0 if run.state == "done" else 2)


def _intentions(work: Assignment, linked: Linked, repository: str | None) -> str:
    base, project = preflight(work, linked, repository), work.project
    pulls = ", ".join(pull.ref.label for pull in linked.ready)
    steps = [
        f"Build it in {base.repo.name} from {base.branch}, and open a pull request."
        if base
        else f"Take up {pulls}.",
        "Wait for CI, have the council review it, and fix what it finds.",
        f"Move the ticket to {project.review_status}.",
        "Merge it once it is approved." if project.ship.merge else "Leave the merge to a person.",
    ]
    opening = f"Dry run: the preflight passed. Shipping {work.the_ticket.key} would:"
    return "\n".join([opening, *(f"- {step}" for step in steps)])
