"""A ticket has one ship run at a time, which each new request for it carries on."""

from council_bot.council.run import Run
from council_bot.fixing.shipment import Shipment
from council_bot.flows.assignment import Assignment
from council_bot.flows.ticket_state import digest
from council_bot.tickets.ticket import Ticket

UNDER_WAY = ("running", "waiting")


def last_shipment(work: Assignment) -> Run | None:
    run_id = work.services.memory.recall(_key(work))
    return work.services.archive.load(run_id) if run_id else None


def wish_of(ticket: Ticket) -> str:
    return digest(ticket.summary, ticket.description, ticket.criteria_field)


def take_up(work: Assignment) -> Run:
    """The ticket's unfinished run, so that its work is kept, or else a new one."""
    run = last_shipment(work)
    if run and run.occasion == work.marker and run.state in UNDER_WAY:
        return run
    if run is None or run.state == "done" or _shipment(run).closed or _is_outdated(work, run):
        run = _new_run(work, run)
    _shipment(run).carry_on(work.marker)
    run.occasion, run.options = work.marker, work.options or {}
    run.state, run.error, run.finished_at = "running", None, None
    work.services.save(run, work.guard)
    work.services.memory.remember(_key(work), run.id)
    return run


def _new_run(work: Assignment, last: Run | None) -> Run:
    shipment = Shipment(markers=list(_shipment(last).markers) if last else [])
    if last and last.state != "done" and _is_outdated(work, last):
        shipment.note("The ticket was edited since the last run, so the build starts afresh.")
    if last and last.state in UNDER_WAY:
        last.state = "superseded"
        work.services.save(last, work.guard)
    return work.new_run(kind="ship", target=work.the_ticket.key, shipment=shipment)


def _is_outdated(work: Assignment, run: Run) -> bool:
    shipment = _shipment(run)
    return shipment.building and shipment.ticket_digest != wish_of(work.the_ticket)


def _shipment(run: Run) -> Shipment:
    assert run.shipment
    return run.shipment


def _key(work: Assignment) -> str:
    return f"ship:{work.the_ticket.id}"
