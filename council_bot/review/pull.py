"""Reviewing one pull request: reuse a finished run, resume an interrupted one, or re-review."""

import asyncio
from dataclasses import replace
from functools import partial
from itertools import takewhile

from council_bot.change.diff import Change
from council_bot.council.history import History
from council_bot.domain.pull_request import PullRequest, Remote, RemoteRef
from council_bot.domain.run import UNDER_WAY, Run
from council_bot.errors import Cancelled, HeadMoved
from council_bot.ports import Checkout
from council_bot.reports import words
from council_bot.review.briefing import conversation_on
from council_bot.review.change import review_change
from council_bot.review.earlier import changed_between, hold_to_stricter, still_holds
from council_bot.review.statuses import set_commit_status
from council_bot.work.context import RunContext
from council_bot.work.review_input import PullInput
from council_bot.work.running import stop
from council_bot.work.ticket import digest


def remote_of(context: RunContext, pull: PullRequest) -> Remote:
    return context.services.forges.of(pull.ref).remote(pull.ref.repository)


def check_out(context: RunContext, pull: PullRequest, tip: str | None = None) -> Checkout:
    base = RemoteRef(remote_of(context, pull), f"refs/heads/{pull.base_branch}")
    head = context.services.forges.of(pull.ref).head_ref(pull)
    return context.services.git.checkout(base, head, pull.head, tip)


async def review_pull(context: RunContext, inputs: PullInput) -> Run:
    pull = inputs.pull
    run = last = next(context.runs_of(pull.ref), None)
    if run and _matches(run, inputs, context):
        if run.state == "done" and (run.comment_key == context.comment_key or is_complete(run)):
            retargeted = run.pull and run.pull.base_branch != pull.base_branch
            run.pull, run.plan = pull, inputs.plan
            # A new target gives the same change here, so the run is valid for it.
            if context.adopt(run) or retargeted:
                context.services.save(run, context.guard)
            return run
        earlier = context.services.sound_run(run.earlier)
    else:
        earlier = context.latest_review(pull.ref)
        run = context.new_run(target=pull.url, earlier=earlier.id if earlier else None)
        if earlier and inputs.plan.model:
            comments = context.services.forges.of(pull.ref).comments(pull)
            run.conversation = conversation_on(context, pull, comments)
        if last and last.state in UNDER_WAY and context.queued:
            context.services.add_lost_calls(last)
            stop(context, last, "interrupted")  # we hold the lease, so nothing works on it
    run.pull, run.comment_key = pull, context.comment_key
    context.adopt(run)
    run.options = context.options or {"flags": context.flags.model_dump(mode="json")}
    run.other_tickets = list(inputs.other_tickets)
    run.siblings = {s.pull.ref.key: s.pull.head for s in inputs.siblings if not s.pull.draft}

    set_commit_status(context, pull, "pending", "The council is reviewing this commit.")
    history = _history(context, inputs, run, earlier)
    try:
        await review_change(context, inputs, run, history, lambda: hold_to_stricter(context, run))
    except (HeadMoved, Cancelled, asyncio.CancelledError):
        if run.state in ("superseded", "cancelled"):  # or else another worker goes on with it
            final_notice = context.for_final_notice()
            set_commit_status(final_notice, pull, "error", f"The review was {run.state}.")
        raise
    decision, cost = words.verdict_of(run).decision, words.dollars(run.usage.cost_usd)
    context.services.progress(f"Decided on {pull.ref.label}: {decision}, for {cost}", run.id)
    return run


def keep_override(context: RunContext, run: Run, change: Change | None) -> None:
    """A lead has passed this commit, or one with the same diff, so the council does not hold it."""
    assert run.pull
    records, verdict = context.services.records, words.verdict_of(run)
    same_commit = takewhile(lambda other: other.head == run.head, context.runs_of(run.pull.ref))
    given, record = [other.override for other in same_commit], records.get(run.pull.ref.key)
    # A rebase can bring a secret in a commit's message or in the history, outside the diff.
    unseen = any(f.analyzer and f.veto_claims and not f.carried for f in verdict.findings)
    if change and record.override and record.override not in given:
        if record.overridden_diff == diff_digest(change) and not unseen:
            given.append(record.override)
        else:
            records.update(record.id, override=None, overridden_diff=None)
    valid = [each for each in given if each and each.base_branch == run.pull.base_branch]
    if valid and not run.passed_by and verdict.decision != "approved":
        run.override = valid[0]
        context.services.save(run, context.guard)


def diff_digest(change: Change) -> str:
    """Of the edits and the lines around them. Their line numbers do not count."""
    files = []
    for file in change.files:
        content = [(line.sign, line.text) for line in file.lines()]
        shown = content and not file.too_large and file.kind != "binary"
        names, modes = (file.path, file.old_path), (file.kind, file.mode_change, file.executable)
        files.append((*names, file.status, modes, content if shown else file.blobs))
    return digest(files)


def reusable_run(context: RunContext, inputs: PullInput) -> Run | None:
    """The finished run that a new request would be answered with."""
    run = next(context.runs_of(inputs.pull.ref), None)
    fits = run and run.state == "done" and is_complete(run) and _matches(run, inputs, context)
    return run if fits else None


def is_complete(run: Run) -> bool:
    return run.verdict is not None and run.verdict.complete


def _matches(run: Run, inputs: PullInput, context: RunContext) -> bool:
    change = inputs.checkout.change
    ours = run.comment_key == context.comment_key
    same = (run.head, run.base) == (change.head, change.base)
    # No other command's run has read the SARIF files of this one.
    anew = context.flags.fresh or (context.options or {}).get("sarif")
    return same and inputs.fits(run, resuming=ours) and (ours or not anew)


def _history(context: RunContext, inputs: PullInput, run: Run, earlier: Run | None) -> History:
    change, pull = inputs.checkout.change, inputs.pull
    recorded = context.services.records.get(pull.ref.key).dismissals  # a run may have been lost
    dismissals = [*recorded, *(earlier.dismissals if earlier else ()), *run.dismissals]
    if not (earlier and earlier.verdict and earlier.head and earlier.base):
        return History(change, inputs.source, known_dismissals=dismissals)
    git, remote = context.services.git, remote_of(context, pull)
    diff, files = partial(git.diff, remote), partial(git.files, remote)
    paths = {file.path for file in earlier.verdict.files}
    delta = changed_between(inputs, diff, files, (earlier.base, earlier.head, change.head), paths)
    holds = delta is not None and still_holds(earlier, inputs.fingerprint)
    narrow = holds and not context.flags.fresh
    run.earlier_head = earlier.head if earlier.head != change.head else None
    edited = narrow and earlier.requirement != inputs.requirement_digest
    history = History(change, inputs.source, earlier, delta, narrow, dismissals)
    return replace(history, conversation=run.conversation, ticket_changed=edited)
