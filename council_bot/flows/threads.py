"""What people say in a pull request's comment threads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from council_bot.council.run import Dismissal, Run
from council_bot.flows.assignment import Assignment
from council_bot.pulls import PullComment, PullRequest
from council_bot.reports.marker import marker_of
from council_bot.reports.text import clip

# The markers of what the bot writes on a pull request, or how they begin.
SUMMARY, REVIEW, FINDING = "summary", "review-", "finding-"
_BY_DESIGN = re.compile(
    r"(?<!not )\b(by design|as intended|intentional|on purpose|won'?t fix|false positive)\b",
    re.IGNORECASE,
)
_FIXED = re.compile(r"(?<!not )\b(fixed|done|addressed)\b", re.IGNORECASE)


def own_marker(comment: PullComment) -> str | None:
    """Anyone can type a marker, and a person may share the account, so both must hold."""
    return marker_of(comment.body) if comment.mine else None


@dataclass(frozen=True)
class Thread:
    comments: Sequence[PullComment]

    @property
    def first(self) -> PullComment:
        return self.comments[0]

    @property
    def finding_id(self) -> str | None:
        marker = own_marker(self.first) or ""
        return marker.removeprefix(FINDING) if marker.startswith(FINDING) else None

    @property
    def resolved(self) -> bool:
        return any(comment.resolved for comment in self.comments)

    @property
    def by_people(self) -> list[PullComment]:
        return [c for c in self.comments if not own_marker(c) and (c.mine or not c.bot)]

    @property
    def called_fixed(self) -> bool:
        return any(_FIXED.search(comment.body) for comment in self.by_people)


def threads_in(comments: Sequence[PullComment]) -> list[Thread]:
    """Where a forge groups by line, each of our findings on one line starts a thread of its own."""
    threads: list[list[PullComment]] = []
    latest: dict[str, list[PullComment]] = {}
    for comment in (comment for comment in comments if comment.kind == "inline"):
        key = comment.thread or comment.id
        if key not in latest or Thread([comment]).finding_id:
            latest[key] = []
            threads.append(latest[key])
        latest[key].append(comment)
    return [Thread(thread) for thread in threads]


def dismissals_in_threads(work: Assignment, pull: PullRequest, earlier: Run) -> list[Dismissal]:
    """An author who answers "by design" and resolves the thread dismisses all but a veto."""
    findings = earlier.verdict.findings if earlier.verdict else []
    open_to_it = {f.id: f for f in findings if f.serious and not f.vetoes}
    if pull.fork or not open_to_it:
        return []
    return [
        Dismissal(
            finding=open_to_it[thread.finding_id],
            who=reply.author,
            reason=clip(work.services.masker.mask(reply.body), 300),
            at=work.services.clock(),
        )
        for thread in threads_in(work.services.forges.of(pull.ref).comments(pull))
        if thread.resolved and thread.finding_id and thread.finding_id in open_to_it
        for reply in thread.by_people
        if reply.author == pull.author and _BY_DESIGN.search(reply.body)
    ]
