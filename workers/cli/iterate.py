"""`council-bot iterate`, and the mechanical fixes of `review --auto-fix`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from council_bot.domain.run import Patch, Run
from council_bot.errors import ConfigError, Refused
from council_bot.fix import report
from council_bot.fix.loop import FixLoop
from council_bot.fix.pull_requests import Iteration
from council_bot.fix.round import fix_round
from council_bot.fix.tasks import mechanical
from council_bot.fix.work_tree import LocalIteration, LocalTarget, fix_in_place
from council_bot.reports.words import TicketOutcome, verdict_of
from council_bot.review.publishing import ReviewResult
from council_bot.work.command_words import IterateWords, iterate_words
from council_bot.work.context import RunContext
from council_bot.work.guard import Guard
from council_bot.work.review_input import ReviewInput
from council_bot.work.subject import Subject
from integrations.git.local import LocalCheckout, local_checkout
from workers.cli import Format
from workers.cli.output import exit_code, progress, show_outcome, show_plain
from workers.cli.session import CommandOptions, Session


def run_iterate(session: Session, resume: str | None) -> int:
    """Here `options.post` is off in a dry run, which does all but write."""
    if session.options.words:
        session = session.with_options(words=session.wiring.masker.mask(session.options.words))
    session = session.resuming("iterate", resume)
    options, resumed = session.options, session.resumed
    words = iterate_words([options.words])
    if options.kind == "path":
        return _iterate_path(session, words)
    # A dry run's round is over though nothing was pushed, so a real run cannot go on from it.
    key = resumed.comment_key if resumed and resumed.options.get("post") == options.post else None
    context, linked = session.open_target(session.services())
    if not linked.ready:
        raise ConfigError(linked.why_none(context.the_ticket.key))
    context = replace(context, comment_key=key or context.comment_key)
    if options.kind == "pull" and not words.pulls:
        words = replace(words, pulls=(linked.ready[0].ref.label,))
    with Subject.leased(context, linked) as subject:
        return session.run(_iterate_pulls(Iteration.asked_for(subject, words), session.form))


async def _iterate_pulls(iteration: Iteration, form: Format) -> int:
    result = await iteration.run()
    try:
        await iteration.publish(result)
    finally:
        _show(result.outcome, iteration.rounds(), iteration, form)
    if result.refusals:
        raise Refused(" ".join(result.refusals))
    return exit_code(result.outcome)


def _iterate_path(session: Session, words: IterateWords) -> int:
    options, resumed = session.options, session.resumed
    if words.pulls:
        raise ConfigError(
            f"A path has no pull request. To fix {words.pulls[0]}, make it the target."
        )
    path, services = Path(options.target or ".").absolute(), session.services()

    def read() -> LocalTarget:
        local = local_checkout(path, changed_only=options.changed_only, diff_base=options.diff_base)
        own, council = session.in_clone(services, local.root)
        return LocalTarget(ReviewInput(own, local.checkout, council, options.flags), local.tree)

    stored = options.model_copy(update={"target": str(path), "post": False}).model_dump(mode="json")
    unfinished = resumed if resumed and resumed.state != "done" else None
    iteration = LocalIteration(read, str(path), stored, options.post, unfinished, words=words)
    outcome = session.run(iteration.run()).outcome
    outcome.set_total([*iteration.reviews, *iteration.rounds])
    _show(outcome, iteration.rounds, iteration, session.form)
    return exit_code(outcome)


def _show(outcome: TicketOutcome, rounds: list[Run], loop: FixLoop[Any], form: Format) -> None:
    if form == "text":
        show_plain(report.on_the_terminal(rounds, loop.stops, loop.notes))
    else:
        for run in outcome.runs:
            own = [each for each in rounds if each.target == run.target]
            run.patch.fixes = [fix for each in own for fix in each.patch.fixes]
            run.notes += [line for each in own for line in (report.headline(each), *each.notes)]
            run.notes += [*loop.notes, *loop.stops]
    show_outcome(outcome, form)


async def fix_work_tree(inputs: ReviewInput, run: Run, local: LocalCheckout, write: bool) -> None:
    tasks, skipped = mechanical(verdict_of(run).findings, inputs.source, inputs.council.auto_fix)
    run.patch = Patch()
    if tasks:
        await fix_in_place(LocalTarget(inputs, local.tree), run, tasks, write=write, tested=write)
        run.notes += report.checks(run)
        if run.patch.has("applied"):
            run.notes.append("The verdict and its line numbers are from before the fixes.")
    run.patch.fixes += skipped
    inputs.services.save(run, Guard())
    _show_diff(run)


async def fix_pulls(context: RunContext, options: CommandOptions, result: ReviewResult) -> None:
    """Only with --post is anything pushed."""
    if options.fix_dry_run:
        context = context.with_guard(Guard(leases=context.guard.leases))
    for run in result.outcome.runs:
        if not (run.verdict and (inputs := result.inputs_of(run))):
            continue
        tasks, run.patch.fixes = mechanical(
            run.verdict.findings, inputs.source, inputs.council.auto_fix
        )
        if tasks:
            fixing = await fix_round(context, inputs, tasks, lambda head: None)
            run.patch.fixes = [*fixing.patch.fixes, *run.patch.fixes]
            run.notes += [report.headline(fixing), *fixing.notes, *report.checks(fixing)]
            if fixing.patch.diff and not (options.post or options.fix_dry_run):
                run.notes.append("Add --post to push the fix.")
            _show_diff(fixing)


def _show_diff(run: Run) -> None:
    if run.patch.diff:
        progress(run.patch.diff)
