"""Other reviews of the same work: what has changed since, and what a stricter one holds."""

from collections.abc import Callable, Collection, Iterable
from itertools import takewhile

from council_bot.change.diff import Change, ChangedFile
from council_bot.change.repository import Repository
from council_bot.change.source import Source, masked
from council_bot.council.decide import decide, with_dismissals
from council_bot.domain.run import Run
from council_bot.domain.verdict import WORST_FIRST, StricterReview
from council_bot.work.context import RunContext
from council_bot.work.review_input import ReviewInput


def still_holds(earlier: Run, fingerprint: str) -> bool:
    """Whether an earlier review can stand for all the code that has not changed since."""
    verdict = earlier.verdict
    return (
        verdict is not None
        and earlier.fingerprint == fingerprint
        and not verdict.failed_members
        and all(finding.was_checked for finding in verdict.findings if finding.is_open)
        and not any(finding.unusable for finding in verdict.dropped)
    )


def changed_between(
    inputs: ReviewInput,
    diff: Callable[[str, str, Collection[str]], Change | None],
    files: Callable[[str], Repository],
    versions: tuple[str | None, str, str],
    old_paths: set[str],
) -> list[ChangedFile] | None:
    """With secrets masked. None if the earlier version can no longer be had.

    `versions` names the old base, the old head and the new head, as commits or trees.
    """
    checkout, masker = inputs.checkout, inputs.services.masker
    now, (old_base, old_head, new_head) = checkout.change, versions
    paths = old_paths | set(now.by_path)
    direct = diff(old_head, new_head, paths)
    if direct is None:
        return None
    upstream: set[str] = set()
    redone: list[ChangedFile] = []
    if old_base and now.base and old_base != now.base:
        landed = diff(old_base, now.base, paths)
        before = diff(old_base, old_head, paths)
        if landed is None or before is None:
            return None
        # Between the heads these files show other people's work too, so compare the two patches.
        upstream = set(landed.by_path)
        shared = (file for file in now.files if file.path in upstream)
        redone = [file for file in shared if _edits(now, file.path) != _edits(before, file.path)]
    head = Source(checkout.head, masker)
    base = Source(checkout.merge_base, masker) if checkout.merge_base else None
    earlier = Source(files(old_head), masker)
    own = [masked(file, head, earlier) for file in direct.files if file.path not in upstream]
    return own + [masked(file, head, base) for file in redone]


def _edits(change: Change, path: str) -> object:
    """With their context, as the same lines mean something else in another place."""
    file = change.by_path.get(path)
    return file and (file.kind, file.mode_change, [(ln.sign, ln.text) for ln in file.lines()])


def hold_to_stricter(context: RunContext, run: Run) -> None:
    """Decide the run again, no better than each project's latest own review of its commit."""
    assert run.pull
    runs = context.runs_of(run.pull.ref)
    hold_to(run, takewhile(lambda other: other.head == run.head or not other.verdict, runs))


def hold_to(run: Run, others: Iterable[Run]) -> None:
    """`others` are the reviews of the same code, newest first."""
    assert run.plan and run.verdict
    plan, latest, held = run.plan, set(), []
    for other in others:
        theirs, verdict = other.plan, other.verdict
        if not (verdict and theirs and theirs.own and theirs.model) or other.project in latest:
            continue
        latest.add(other.project)
        replaced = other.id == run.id or (plan.own and plan.model and other.project == run.project)
        # A review without the ticket lacks the requirements-reviewer, and so is lighter too.
        if other.base == run.base and plan.is_lighter_than(theirs) and not replaced:
            # What people have dismissed since does not count.
            left = with_dismissals(verdict, run.dismissals).model_copy(update={"stricter": None})
            decided = decide(theirs, left).model_dump(include={"decision", "reason"})
            held.append(StricterReview(run=other.id, preset=theirs.preset, **decided))
    worst = min(held, key=lambda review: WORST_FIRST.index(review.decision), default=None)
    run.verdict.stricter = worst if worst and worst.decision != "approved" else None
    run.verdict = decide(run.plan, run.verdict)
