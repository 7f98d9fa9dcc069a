"""`council-bot iterate`."""

from dataclasses import replace
from pathlib import Path

from council_bot.council.history import History
from council_bot.council.run import Run
from council_bot.errors import ConfigError, HeadMoved, Refused
from council_bot.fixing.tasks import for_finding
from council_bot.flows.fix_round import MAX_ROUNDS
from council_bot.flows.guard import Guard
from council_bot.flows.iterate import Iteration
from council_bot.flows.local_fix import fix_in_place
from council_bot.flows.review import review
from council_bot.flows.services import Services
from council_bot.flows.subject import Subject
from council_bot.flows.ticket_publish import publish_ticket
from council_bot.reports import fixing
from council_bot.reports.layout import alone
from council_bot.reports.outcome import TicketOutcome
from integrations.git.local import copy_of, local_checkout
from workers.cli.options import Format
from workers.cli.order import Order, stored_run
from workers.cli.output import exit_code, show_outcome, show_plain
from workers.cli.session import run_async, services_for, targeted
from workers.wiring import Wiring


def run_iterate(wiring: Wiring, order: Order, form: Format, resume: str | None) -> int:
    """Here `order.post` is off in a dry run, which does all but write."""
    marker = None
    if resume:
        run = stored_run(wiring.archive, resume, "iterate")
        stored = Order.model_validate(run.options)
        target = stored.target or run.ticket or run.target
        order = stored.model_copy(update={"target": target, "post": order.post})
        marker = run.occasion if order.post and stored.post else None
    if order.kind == "path":
        return run_async(wiring, order, _in_place(wiring, services_for(wiring, order), order, form))
    work, linked = targeted(wiring, order)
    if not linked.ready:
        raise ConfigError(linked.why_none(work.the_ticket.key))
    with replace(work, marker=marker or work.marker).holding(*linked.found) as work:
        return run_async(wiring, order, _on_the_forge(Iteration(work, linked), form))


async def _on_the_forge(iteration: Iteration, form: Format) -> int:
    try:
        reviewed = await iteration.run()
    except HeadMoved as error:
        raise HeadMoved(fixing.after_a_move(error, iteration.rounds())) from None
    rounds = iteration.rounds()
    try:
        if iteration.work.ticket:
            preface = fixing.on_the_ticket(rounds, iteration.stops)
            await publish_ticket(iteration.work, reviewed, preface)
    finally:
        _show(reviewed.outcome, rounds, iteration.stops, form)
    if reviewed.refusals:
        raise Refused(" ".join(reviewed.refusals))
    return exit_code(reviewed.outcome)


async def _in_place(wiring: Wiring, services: Services, order: Order, form: Format) -> int:
    """The work tree is edited, and nothing is committed."""
    path = Path(order.target or ".").absolute()
    options = order.model_copy(update={"target": str(path)}).model_dump(mode="json")
    rounds: list[Run] = []
    earlier = None
    while True:
        local = local_checkout(path, changed_only=order.changed_only, diff_base=order.diff_base)
        subject = Subject(services, local.checkout, wiring.config.council, order.flags)
        run = services.new_run(target=str(path), options=options)
        await review(subject, run, Guard(), History(local.checkout.change, subject.source, earlier))
        services.finish(run, Guard())
        assert run.verdict
        failed = {fix.finding for each in rounds for fix in each.fixes if fix.state != "applied"}
        concerns = [f for f in run.verdict.findings if f.type == "concern" and f.id not in failed]
        progress = any(finding.cause == "fixed" for finding in run.verdict.dropped)
        settled = rounds and (run.verdict.decision == "approved" or not progress)
        if not concerns or settled or len(rounds) == MAX_ROUNDS:
            break
        fixes = services.new_run(kind="iterate", target=str(path), head=run.head, options=options)
        tasks = [for_finding(finding, subject.source) for finding in concerns]
        with copy_of(local) as copy:
            trees = (local.tree, copy)
            await fix_in_place(subject, fixes, tasks, trees, wiring.sandbox(), write=order.post)
        services.finish(fixes, Guard())
        rounds.append(fixes)
        if not any(fix.state == "applied" for fix in fixes.fixes):
            break
        earlier = run
    _show(alone(run), rounds, [], form)
    return exit_code(alone(run))


def _show(outcome: TicketOutcome, rounds: list[Run], stops: list[str], form: Format) -> None:
    if form == "text":
        show_plain(fixing.on_the_terminal(rounds, stops))
    else:
        for run in outcome.runs:
            own = [each for each in rounds if each.target == run.target]
            run.fixes = [fix for each in own for fix in each.fixes]
            run.notes += [line for each in own for line in (fixing.headline(each), *each.notes)]
    show_outcome(outcome, form)
