"""`review --auto-fix` and `--fix-dry-run`: the mechanical replacements of a finished review."""

from functools import partial

from council_bot.council.run import Run
from council_bot.fixing.tasks import mechanical
from council_bot.flows.assignment import Assignment
from council_bot.flows.guard import Guard
from council_bot.flows.iterate.local import Workplace, fix_in_place
from council_bot.flows.iterate.round import fix_round
from council_bot.flows.review.subject import Subject
from council_bot.flows.review.ticket import Reviewed
from council_bot.reports import fixing
from integrations.git.local import LocalCheckout, copy_of
from workers.cli.order import Order
from workers.cli.output import progress
from workers.wiring import Wiring


async def fix_work_tree(
    wiring: Wiring, order: Order, subject: Subject, run: Run, local: LocalCheckout
) -> None:
    assert run.verdict
    tasks, skipped = mechanical(run.verdict.findings, subject.source, subject.council.auto_fix)
    run.fixes, run.edits, run.checks, run.diff = [], {}, [], ""
    if tasks:
        write = not order.fix_dry_run
        place = Workplace(subject, local.tree, partial(copy_of, local))
        await fix_in_place(place, run, tasks, wiring.sandbox() if write else None, write=write)
        run.notes += fixing.checks(run)
        if any(fix.state == "applied" for fix in run.fixes):
            run.notes.append("The verdict and its line numbers are from before the fixes.")
    run.fixes += skipped
    subject.services.save(run, Guard())
    _show_diff(run)


async def fix_pulls(work: Assignment, order: Order, reviewed: Reviewed) -> None:
    """Only with --post is anything pushed."""
    if order.fix_dry_run:
        work = work.under(Guard(leases=work.guard.leases))
    for run in reviewed.outcome.runs:
        if not (run.verdict and run.pull):
            continue
        subject = reviewed.subjects[run.pull.ref.key]
        tasks, run.fixes = mechanical(
            run.verdict.findings, subject.source, subject.council.auto_fix
        )
        if tasks:
            fixes = await fix_round(work, subject, tasks, lambda head: None)
            run.fixes = [*fixes.fixes, *run.fixes]
            run.notes += [fixing.headline(fixes), *fixes.notes, *fixing.checks(fixes)]
            if fixes.diff and not (order.post or order.fix_dry_run):
                run.notes.append("Add --post to push the fix.")
            _show_diff(fixes)


def _show_diff(run: Run) -> None:
    if run.diff:
        progress(run.diff)
