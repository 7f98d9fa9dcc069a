"""A commit's status outside a verdict: between two of them, and in a merge queue."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from pydantic import BaseModel

from council_bot.archive import Archive
from council_bot.domain.pull_request import PullComment, PullRequest, QueueEntry, StatusState
from council_bot.domain.run import Run
from council_bot.errors import Busy, Refused, Unavailable
from council_bot.reports import markdown, words
from council_bot.reports.pull import commit_status
from council_bot.reports.text import stamp_markdown
from council_bot.stored import decode
from council_bot.work.context import RunContext
from council_bot.work.place import REVIEW, own_marker
from council_bot.work.services import Services
from council_bot.work.ticket import unlabel


class _Pending(BaseModel):
    format: int = 1
    pulls: list[PullRequest] = []  # each as it was then, so with the commit that has the status


def set_commit_status(
    context: RunContext, pull: PullRequest, state: StatusState, text: str
) -> None:
    """Set a status before the verdict. If that fails, publishing the verdict reports why."""
    of_head = takewhile(lambda run: run.head == pull.head, context.runs_of(pull.ref))
    if any(run.passed_by and holds_for(run, pull) for run in of_head):
        return  # an override stands, also while a review that it overtook goes on
    forge = context.services.forges.of(pull.ref)
    context.forget_posted(pull)
    if state == "pending" and context.guard.writes:
        context.guard.check()
        note_pending(context, pull)
    with suppress(Refused, Unavailable):
        context.guard.write(forge.set_status, pull, state, text, None)
        (note_pending if state == "pending" else note_ended)(context, pull)


def explain_wait(context: RunContext, why: str) -> None:
    """Say what the request waits for, in each status that it has left `pending`."""
    if keys := {pull.ref.key for pull in still_pending(context.services)}:
        # A run that holds one of the pull requests is about to set its status.
        with suppress(Busy, Unavailable), context.for_final_notice().with_leases(*keys) as leased:
            for pull in still_pending(context.services):
                set_commit_status(leased, pull, "pending", why)


def withdraw_approval(context: RunContext, pull: PullRequest) -> None:
    """A forge goes on counting an approval of an earlier commit until another review follows."""
    forge = context.services.forges.of(pull.ref)
    if context.guard.writes and (last_review(forge.comments(pull)) or "").endswith("-approved"):
        commit, base = words.short(pull.head), markdown.inline(pull.base_branch)
        text = f"The approval is withdrawn until {commit} has been reviewed against {base}."
        body = stamp_markdown(text, f"{REVIEW}withdrawn", forge.dialect)
        with suppress(Refused):  # the verdict that follows reports the refusal
            context.guard.write(forge.submit_review, pull, "comment", body, [])


def last_review(comments: Sequence[PullComment]) -> str | None:
    markers = filter(None, map(own_marker, reversed(comments)))
    return next((marker for marker in markers if marker.startswith(REVIEW)), None)


def note_pending(context: RunContext, pull: PullRequest) -> None:
    """Call it before the write, as the worker may die right after that.

    Call it afterwards too: a frozen worker's write may land after another request's verdict.
    """
    services = context.services
    if not (services.request_id and context.guard.writes):
        return
    pulls = still_pending(services)
    if _owner_key(pull) not in map(_owner_key, pulls):
        noted = _Pending(pulls=[*pulls, pull.model_copy(update={"body": "", "title": ""})])
        services.state.remember(_list_key(services), noted.model_dump_json())
        services.state.remember(_owner_key(pull), services.request_id)


def note_ended(context: RunContext, pull: PullRequest) -> None:
    """The commit's status needs no ending any more, whichever request had set it."""
    if context.guard.writes:
        context.services.state.remember(_owner_key(pull), None)


def still_pending(services: Services) -> list[PullRequest]:
    """Those whose status this request set to `pending`, and nothing has set since."""
    state, stored = services.state, services.state.recall(_list_key(services))
    pulls = decode(_Pending, stored, "A list of statuses").pulls if stored else []
    return [pull for pull in pulls if state.recall(_owner_key(pull)) == services.request_id]


def forget_pending(services: Services) -> None:
    services.state.remember(_list_key(services), None)


def _list_key(services: Services) -> str:
    return f"pending-of:{services.request_id}"


def _owner_key(pull: PullRequest) -> str:
    return f"pending:{pull.ref.key}:{pull.head}"


def holds_for(run: Run | None, pull: PullRequest) -> bool:
    """Whether the run is of the commit and the target branch that the pull request has now."""
    if not (run and run.pull):
        return False
    return (run.head, run.pull.base_branch) == (pull.head, pull.base_branch)


def retargeted(context: RunContext, pulls: Sequence[PullRequest]) -> list[PullRequest]:
    """The pull requests whose latest verdict was given for another target branch."""
    reviews = ((pull, context.latest_review(pull.ref)) for pull in pulls)
    return [p for p, run in reviews if run and run.pull and run.pull.base_branch != p.base_branch]


async def withdraw_verdicts(context: RunContext, pulls: Sequence[PullRequest]) -> None:
    """The commit is the same as before, so its status would otherwise stay as it is."""
    if pulls:
        await unlabel(context)
    for pull in pulls:
        why = "The target branch changed, so a new review follows."
        set_commit_status(context, pull, "pending", why)
        withdraw_approval(context, pull)


def queue_key(repository: str) -> str:
    """Set once a repository is known to have a merge queue."""
    return f"merge-queue:{repository.lower()}"


def statuses_due(
    archive: Archive, branch: str, entries: Sequence[QueueEntry]
) -> Iterator[tuple[str, StatusState, str]]:
    """Each commit whose status must change, with the state and the text that it should have."""
    without_pass = None
    for entry in entries:
        if not (without_pass or _has_passed(archive, branch, entry)):
            without_pass = entry
        status = _status(entry, without_pass)
        if entry.commit and entry.commit_status != status:
            yield entry.commit, *status


def _status(entry: QueueEntry, without_pass: QueueEntry | None) -> tuple[StatusState, str]:
    if without_pass is None:
        return "success", "Every pull request in this group has passed, or a lead has overridden."
    which = f"#{without_pass.ref.number} at {without_pass.head[:7]}"
    # A failure removes the entry from the queue, so those behind it only wait for a new commit.
    if without_pass is entry and entry.head_state in ("failure", "error"):
        return "failure", f"{which} did not pass the council's review."
    return "pending", f"Waiting for {which}, which the council has not passed for this branch."


def _has_passed(archive: Archive, branch: str, entry: QueueEntry) -> bool:
    """The status alone is not enough: any writer can set it, and it names no target branch."""
    if entry.head_state != "success":
        return False
    for run in archive.for_pull(entry.ref):
        ended = run.verdict or run.passed_by
        if run.kind == "review" and run.pull and ended and not (run.shadow or run.past):
            same = (run.head, run.pull.base_branch) == (entry.head, branch)
            return same and commit_status(run)[0] == "success"
    return False
