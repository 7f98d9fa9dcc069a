"""`council-bot ship`."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from council_bot.domain.run import UNDER_WAY, Run
from council_bot.domain.shipment import FOR_A_REPLY
from council_bot.errors import Busy, ConfigError
from council_bot.reports import terminal
from council_bot.ship.preflight import preflight
from council_bot.ship.report import status_line
from council_bot.ship.runs import start_or_resume
from council_bot.ship.workflow import ShipWorkflow
from council_bot.work.command_words import ship_words
from council_bot.work.context import RunContext
from council_bot.work.requirements import requirement_of
from council_bot.work.subject import LinkedPulls, find_pulls
from workers.cli.output import exit_code, progress, show_plain
from workers.cli.session import TICKET_KEY, Session

WAITS_FOR_PEOPLE = (*FOR_A_REPLY, "a person's approval")  # too long to wait in a terminal


def run_ship(session: Session, chosen: Sequence[str], words: Sequence[str]) -> int:
    """`chosen` are the repositories to build in. The words may name more."""
    options, resumed = session.options, session.resumed
    if not TICKET_KEY.fullmatch(options.target or ""):
        raise ConfigError("Name the ticket to ship by its key, such as PAY-12.")
    context, linked = session.open_target(session.services(), " ".join([*chosen, *words]))
    named, instruction = ship_words(context, words)
    context = replace(context, instruction=context.services.masker.mask(instruction))
    repositories = [*chosen, *named]
    last = context.last_shipment()
    unfinished = last if last and last.state != "done" else None
    if resumed and not (unfinished and unfinished.id == resumed.id):
        raise ConfigError(f"Run {resumed.id} has ended. Ship {resumed.ticket} without --resume.")
    if options.dry_run:
        show_plain(_dry_run_text(context, linked, repositories))
        return 0
    if unfinished and unfinished.comment_key:
        context = replace(context, comment_key=unfinished.comment_key)
    return _report(session.run(_ship(context, repositories)))


async def _ship(context: RunContext, repositories: Sequence[str]) -> ShipWorkflow:
    shown = None

    def show_status(run: Run) -> None:
        """Only a change, and not the last one, with which the report begins."""
        nonlocal shown
        awaited = run.shipment and run.shipment.waiting_for
        goes_on = run.state == "running" or awaited not in (None, *WAITS_FOR_PEOPLE)
        if goes_on and status_line(run) != shown:
            progress(shown := status_line(run))

    while True:
        with context.with_leases(f"ticket {context.the_ticket.id}") as held:
            workflow = ShipWorkflow(
                held,
                start_or_resume(held),
                lambda: find_pulls(context),
                repositories=repositories,
                on_status=show_status,
            )
            await workflow.advance()
        if workflow.shipment.waiting_for in (None, *WAITS_FOR_PEOPLE):
            return workflow
        try:
            await asyncio.sleep(context.services.config.service.poll_seconds)
        except asyncio.CancelledError:
            await _stop_waiting(context, workflow)
            raise


async def _stop_waiting(context: RunContext, workflow: ShipWorkflow) -> None:
    """No lease is held during a wait, so another request may have taken the run over."""
    with suppress(Busy), context.with_leases(f"ticket {context.the_ticket.id}") as held:
        run = held.last_shipment()
        if run and run.comment_key == held.comment_key and run.state in UNDER_WAY:
            await replace(workflow, context=held, run=run).stop()


def _report(workflow: ShipWorkflow) -> int:
    """Shows what the ticket's comment says, and returns the exit code."""
    run = workflow.run
    show_plain(terminal.plain(workflow.comment()))
    if run.state != "done":
        progress(f"To continue: council-bot ship --resume {run.id}")
    if run.state == "waiting":
        return 1
    by_verdict = exit_code(workflow.result.outcome) if workflow.result else 0
    return by_verdict or (0 if run.state == "done" else 2)


def _dry_run_text(context: RunContext, linked: LinkedPulls, repositories: Sequence[str]) -> str:
    bases, project = preflight(context, linked, repositories), context.project
    pulls = ", ".join(pull.ref.label for pull in linked.ready)
    builds = [f"Build it in {b.repo.name} from {b.branch}, and open a pull request." for b in bases]
    asks = bases and project.ship.approve_plan
    steps = [
        *([f"Follow this instruction: {context.instruction}"] if context.instruction else []),
        *(["Write a plan, and wait for a yes on the ticket."] if asks else []),
        *(builds or [f"Continue with {pulls}."]),
        "Wait for CI, have the council review it, and fix what it finds.",
        f"Move the ticket to {project.review_status}.",
        "Merge it once it is approved." if project.ship.merge else "Leave the merge to a person.",
    ]
    opening = f"Dry run: the setup checks passed. Shipping {context.the_ticket.key} would:"
    return "\n".join([opening, *(f"- {step}" for step in steps), *requirement_of(context).unread])
