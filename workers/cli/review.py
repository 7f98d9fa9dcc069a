"""`council-bot review`."""

from pathlib import Path

from council_bot.council.run import Run
from council_bot.errors import ConfigError, Refused
from council_bot.flows.assignment import Assignment
from council_bot.flows.linked import Linked
from council_bot.flows.review.change import review_in_place
from council_bot.flows.review.estimate import estimate
from council_bot.flows.review.publish_ticket import publish_ticket
from council_bot.flows.review.subject import Subject
from council_bot.flows.review.ticket import prepare, publish_pulls, review_pulls
from council_bot.ports import Analyzer
from council_bot.reports.layout import alone
from council_bot.reports.preview import preview
from integrations.git.local import local_checkout
from workers.cli.options import Format
from workers.cli.order import Order, stored_run
from workers.cli.output import exit_code, show_json, show_outcome, show_plain
from workers.cli.session import run_async, services_for, targeted
from workers.wiring import Wiring, read_file


def run_review(wiring: Wiring, order: Order, form: Format, resume: str | None) -> int:
    resumed = stored_run(wiring.archive, resume, "review") if resume else None
    if resumed:
        order = order.resuming(resumed)
    return (_review_path if order.kind == "path" else _review_remote)(wiring, order, form, resumed)


def _review_path(wiring: Wiring, order: Order, form: Format, resumed: Run | None) -> int:
    if order.post:
        raise ConfigError("A path has nowhere to be posted. Give a pull request or an issue key.")
    path = Path(order.target or ".").absolute()
    order = order.model_copy(update={"target": str(path)})
    wiring.start_loading()
    local = local_checkout(path, changed_only=order.changed_only, diff_base=order.diff_base)
    services = services_for(wiring, order, _sarif_files(order, local.root))
    subject = Subject(services, local.checkout, wiring.config.council, order.flags)
    if order.dry_run:
        return _show_plans([subject], form)
    run = resumed or services.new_run(target=str(path))
    run.options = order.model_dump(mode="json")
    run_async(wiring, order, review_in_place(subject, run))
    if order.auto_fix or order.fix_dry_run:
        from workers.cli.auto_fix import fix_work_tree

        run_async(wiring, order, fix_work_tree(wiring, order, subject, run, local))
    outcome = alone(run)
    show_outcome(outcome, form)
    return exit_code(outcome)


def _review_remote(wiring: Wiring, order: Order, form: Format, resumed: Run | None) -> int:
    work, linked = targeted(wiring, order, _sarif_files(order, None))
    if not linked.ready:
        raise ConfigError(linked.why_none(work.the_ticket.key))
    if order.dry_run:
        prepared = prepare(work, linked)
        if failed := prepared.outcome.runs:
            raise ConfigError(failed[0].error)
        return _show_plans(list(prepared.subjects.values()), form)
    with work.holding(*(pull.ref.key for pull in linked.ready)) as work:
        return run_async(wiring, order, _review_and_post(work, order, linked, form))


async def _review_and_post(work: Assignment, order: Order, linked: Linked, form: Format) -> int:
    reviewed = prepare(work, linked)
    await review_pulls(work, reviewed)
    try:
        await publish_pulls(work, reviewed)
        if work.ticket:
            await publish_ticket(work, reviewed)
        if order.auto_fix or order.fix_dry_run:
            from workers.cli.auto_fix import fix_pulls

            await fix_pulls(work, order, reviewed)
    finally:
        show_outcome(reviewed.outcome, form)  # it was paid for, whether or not it could be posted
    if reviewed.refusals:
        raise Refused(" ".join(reviewed.refusals))
    return exit_code(reviewed.outcome)


def _sarif_files(order: Order, root: Path | None) -> list[Analyzer]:
    if not order.sarif:
        return []
    from integrations.analyzers.sarif import SarifFile
    from integrations.analyzers.sarif_log import MAX_BYTES

    return [
        SarifFile(read_file(path, MAX_BYTES, "The SARIF file"), str(path), root)
        for path in order.sarif
    ]


def _show_plans(subjects: list[Subject], form: Format) -> int:
    estimates = [estimate(subject) for subject in subjects]
    if form in ("json", "sarif"):
        documents = [each.document() for each in estimates]
        show_json(documents[0] if len(documents) == 1 else {"schema": 1, "pulls": documents})
    else:
        show_plain("\n\n".join(map(preview, estimates)))
    return 0
