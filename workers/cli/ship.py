"""`council-bot ship`."""

import asyncio
from dataclasses import replace

from council_bot.errors import ConfigError
from council_bot.flows.assignment import Assignment
from council_bot.flows.linked import Linked, find_pulls
from council_bot.flows.ship import Shipping, last_shipment, take_up
from council_bot.flows.ship_preflight import preflight
from council_bot.reports import shipping, wiki
from workers.cli.order import Order, stored_run
from workers.cli.output import exit_code, progress, show_outcome, show_plain
from workers.cli.session import run_async, targeted
from workers.wiring import Wiring

FOR_PEOPLE = ("an answer", "a person's approval")  # too long a wait to keep a terminal for


def run_ship(wiring: Wiring, order: Order, repository: str | None, resume: str | None) -> int:
    if resume:
        order = order.model_copy(
            update={"target": stored_run(wiring.archive, resume, "ship").ticket}
        )
    if not order.target or order.kind != "ticket":
        raise ConfigError("Name the ticket to ship by its key, such as PAY-12.")
    work, linked = targeted(wiring, order)
    if order.dry_run:
        show_plain(_intentions(work, linked, repository))
        return 0
    last = last_shipment(work)
    if last and last.occasion and last.state != "done":
        work = replace(work, marker=last.occasion)
    return run_async(wiring, order, _ship(work, repository))


async def _ship(work: Assignment, repository: str | None) -> int:
    while True:
        with work.holding(f"ticket {work.the_ticket.id}") as held:
            visit = Shipping(held, take_up(held), lambda: find_pulls(work), repository=repository)
            await visit.visit()
        if visit.shipment.waiting_for in (None, *FOR_PEOPLE):
            break
        await asyncio.sleep(work.services.config.service.poll_seconds)
    run = visit.run
    show_plain(wiki.plain(shipping.progress_comment(run)))
    if visit.reviewed:
        show_outcome(visit.reviewed.outcome, "text")
    if run.state != "done":
        progress(f"To go on: council-bot ship --resume {run.id}")
        return 1 if run.state == "waiting" else 2
    return exit_code(visit.reviewed.outcome) if visit.reviewed else 0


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
