"""What holds approval back without being a concern. Each gets an id, so it can be dismissed."""

from collections.abc import Mapping, Sequence
from typing import Any

from council_bot.council.answers import Entry
from council_bot.council.plan import judge_of
from council_bot.domain.finding import Claim, DropCause, Dropped, Finding, finding_id
from council_bot.domain.run import Plan
from council_bot.domain.verdict import Criterion, FileState, Verdict, Vote

HOLD_CAUSES: tuple[DropCause, ...] = ("unreadable", "criterion", "doubt")
SURE = 0.5  # an approval with less confidence holds the change back
FILES_LISTED = 5  # each has an entry of its own, and one more entry stands for all the others


def unexplained_votes(
    plan: Plan, votes: Sequence[Vote], findings: Sequence[Finding], criteria: Sequence[Criterion]
) -> list[Dropped]:
    """An entry for each member that requests changes, and is behind no concern at all."""
    concerns = [f for f in findings if not (isinstance(f, Dropped) and f.cause == "withdrawn")]
    explained = {
        member
        for finding in concerns
        if finding.confidence and (finding.type == "concern" or finding.critical)
        for member in finding.members
    }
    if (judge := judge_of(plan)) and any(criterion.state == "unmet" for criterion in criteria):
        explained.add(judge)
    objections = {vote.member: vote for vote in votes if vote.decision == "request_changes"}
    return [
        Entry(severity="warning", content=vote.summary or "It gave no reason.", confidence=1)
        .finding(member)
        .dropped("unexplained", f"{member.name} requested changes, but named no usable concern.")
        for member in plan.members
        if (vote := objections.get(member.name)) and member.name not in explained
    ]


def hold_entries(verdict: Verdict) -> list[Dropped]:
    """For the unreadable files, open criteria and unsure approvals that nobody has dismissed."""
    gone = [finding for finding in verdict.dropped if finding.cause == "dismissed"]
    dismissed = {claim.id for finding in gone for claim in finding.claims}
    files = [file for file in verdict.files if file.id]
    others = [file for file in files[FILES_LISTED:] if file.id not in dismissed]
    groups = [*([file] for file in files[:FILES_LISTED]), others]
    entries = [_unreadable(group) for group in groups if group]
    open_ = {each.id: each for each in verdict.criteria if each.state == "unmet" or not each.judged}
    for criterion in open_.values():
        why = "It is not met." if criterion.judged else "No reviewer ruled on it."
        entries.append(_entry("criterion", {criterion.id: ""}, criterion.text, why))
    for vote in verdict.votes:
        if vote.decision == "approve" and vote.confidence < SURE:
            name = finding_id("doubt", vote.member, vote.summary)
            said = f"{vote.member} is not sure that the change is right. {vote.summary}".strip()
            why = f"It approved with a confidence of only {vote.confidence:.0%}."
            entries.append(_entry("doubt", {name: vote.member}, said, why))
    return [entry for entry in entries if entry.id not in dismissed]


def _unreadable(files: Sequence[FileState]) -> Dropped:
    first, ids = files[0], {file.id: "" for file in files if file.id}
    why = (
        "Check it yourself, and dismiss it on the pull request. If such files never need a review, "
        "list them in `council.skip` on the base branch."
    )
    if files[1:]:
        said = f"No reviewer can read {len(files):,} more files, from {first.path} on."
        return _entry("unreadable", ids, said, why)
    said = f"No reviewer can read this file: {first.why}."
    return _entry("unreadable", ids, said, why, first.path)


def _entry(
    cause: DropCause, members: Mapping[str, str], content: str, why: str, file: str | None = None
) -> Dropped:
    """`members` maps the id of each thing that the entry covers to the member behind it, if any."""
    said: dict[str, Any] = {
        "severity": "warning",
        "category": cause,
        "confidence": 1,
        "content": content,
    }
    claims = [Claim(id=name, member=member, **said) for name, member in members.items()]
    name = finding_id(*members) if claims[1:] else claims[0].id
    return Dropped(
        id=name, file=file, members=[], claims=claims, analyzer=True, cause=cause, why=why, **said
    )
