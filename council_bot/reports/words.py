"""The outcome of a review, and the wording that every format shares."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from council_bot.council.plan import REQUIREMENTS_REVIEWER
from council_bot.domain.finding import Finding
from council_bot.domain.model_call import Usage
from council_bot.domain.run import Override, Plan, Run, RunState
from council_bot.domain.verdict import WORST_FIRST, Criterion, Decision, FileState, Verdict, Vote

DECISIONS: dict[Decision, str] = {
    "approved": "Approved",
    "changes_requested": "Changes requested",
    "reviewed": "Reviewed, without approval",
    "incomplete": "Incomplete: could not review",
}
VOTES = {"approve": "approves", "comment": "has comments", "request_changes": "requests changes"}
FIXES = {
    "applied": "Applied",
    "planned": "Planned",
    "skipped": "Skipped",
    "fix-failed": "Failed and undone",
}
ANALYZERS_ONLY = "No model read this change."
NO_PULLS = "No open pull request was reviewed."
DOT = " · "

_SEVERITIES = {"critical": "critical", "warning": "warning", "info": "nit"}
_TYPES = {"observation": "note", "approval": "compliment", "question": "question"}
_STOPPED: dict[RunState, str] = {
    "running": "The review has not finished.",
    "waiting": "The review has not finished.",
    "superseded": "A newer commit arrived before the review finished.",
    "cancelled": "The review was cancelled.",
    "interrupted": "The review was interrupted, and was not continued.",
}
_UNFINISHED: dict[RunState, str] = {
    "superseded": "The pull request changed before this work had finished.",
    "cancelled": "Someone cancelled this work.",
    "interrupted": (
        "The bot stopped in the middle of this work, as it does in a restart or a crash. "
        "It did not continue afterwards. The usual cause is a new commit, or a ticket that moved."
    ),
}


@dataclass
class TicketOutcome:
    """The reviews that one report is about."""

    key: str
    runs: list[Run] = field(default_factory=list)  # one for each open pull request
    criteria: list[Criterion] = field(default_factory=list)
    reused: set[str] = field(default_factory=set)  # ids of the runs that cost nothing this time
    notes: list[str] = field(default_factory=list)  # skipped drafts, refused writes and the like
    total_usd: float | None = None  # of an iterate or ship run, with all its reviews
    total_is_bound: bool = False

    def set_total(self, runs: Sequence[Run]) -> None:
        self.total_usd = sum(run.usage.cost_usd for run in runs)
        self.total_is_bound = any(run.cost_is_bound for run in runs)

    @property
    def decision(self) -> Decision:
        """That of the worst run. A failed run has no verdict, and is incomplete."""
        return verdict_of(worst_first(self.runs)[0]).decision if self.runs else "incomplete"

    @property
    def overridden(self) -> bool:
        """Whether a lead has passed each pull request that the council did not approve."""
        held = [r for r in self.runs if not (r.verdict and r.verdict.decision == "approved")]
        return bool(held) and all(run.passed_by for run in held)


def verdict_of(run: Run) -> Verdict:
    """A run that ended without a verdict reads as incomplete, with its error for a reason."""
    reason = run.error or _STOPPED.get(run.state, "The review ended without a verdict.")
    return run.verdict or Verdict(decision="incomplete", reason=reason)


def why_unfinished(run: Run) -> str:
    """For a run of any kind that ended early, with no error to say why."""
    return _UNFINISHED.get(run.state, "")


def reason(verdict: Verdict) -> str:
    """For a reader who has the findings nearby, so it names them by their ids alone."""
    cause = verdict.cause
    if not (cause and "findings" in cause.values):
        return verdict.reason
    values = cause.values | {"findings": cause.values["ids"]}
    return str(cause.model_copy(update={"values": values}))


def objects_over_criteria(vote: Vote, verdict: Verdict) -> bool:
    """Such a vote does not lower the score, because the criterion holds approval back itself."""
    unmet = any(criterion.state == "unmet" for criterion in verdict.criteria)
    voters = [each.member for each in verdict.votes]
    judges = [REQUIREMENTS_REVIEWER] if REQUIREMENTS_REVIEWER in voters else voters[:1]
    return vote.overruled and vote.member in judges and unmet


def voted(vote: Vote, verdict: Verdict) -> str:
    if objects_over_criteria(vote, verdict):
        return "objects, because an acceptance criterion is not met"
    if vote.overruled:
        return "counts as approving, as no concern of its own is open"
    return VOTES[vote.decision]


def outcome_of(run: Run) -> str:
    """One word that changes whenever the status of the commit does."""
    return "overridden" if run.passed_by else verdict_of(run).decision


def worst_first(runs: Iterable[Run]) -> list[Run]:
    """One that a lead has passed comes after all that are still held back."""

    def rank(run: Run) -> tuple[bool, int]:
        decision = verdict_of(run).decision
        return decision == "approved" or bool(run.passed_by), WORST_FIRST.index(decision)

    return sorted(runs, key=rank)


def subject(run: Run) -> str:
    """What the run reviewed, in a few words."""
    if run.pull:
        return run.pull.ref.label
    return "This folder" if run.target == "." else run.target


def figures(run: Run) -> list[str]:
    """The score, the confidence and the commit, as far as the run has them."""
    verdict = verdict_of(run)
    head = run.head or (run.pull.head if run.pull else None)
    shown = []
    if verdict.score is not None and verdict.decision != "incomplete":
        shown += [f"score {verdict.score:.2f}", f"confidence {verdict.confidence or 0:.0%}"]
    if run.reading:
        since = [f"compared with run {run.earlier}"] if run.earlier else []
        return [*shown, run.reading.description, *since]
    if head and head.strip("0"):  # all zeros: the repository has no commit yet
        shown.append(f"commit {short(head)}")
    if run.earlier_head and run.earlier_head != head:
        shown.append(f"last reviewed at {short(run.earlier_head)}")
    return shown


def analyzers_only(run: Run) -> bool:
    return run.plan is not None and run.plan.model is None


def overridden(override: Override) -> str:
    return (
        f"{override.who} passed commit {short(override.head)} for {override.base_branch}. "
        f"This is a person's decision, not the council's approval. Reason: {override.reason}"
    )


def method(plan: Plan) -> str:
    why = f" ({plan.why.rstrip('.')})" if plan.why else ""
    return f"Preset {plan.preset}, protocol {plan.protocol}{why}."


def scopes(verdict: Verdict) -> str:
    weakest_first = sorted(verdict.scopes.items(), key=lambda scope: scope[1])
    scores = ", ".join(f"{name} {score:.0f}" for name, score in weakest_first)
    return f"Scopes, out of 100: {scores}." if scores else ""


def coverage(files: Sequence[FileState]) -> str:
    """How many files were read, and why the others were skipped."""
    if not files:
        return ""
    read = sum(file.state == "reviewed" for file in files)
    share = "" if read == len(files) else f"{read:,} of "
    reasons = Counter(file.why or "other" for file in files if file.state == "skipped")
    skipped = ", ".join(f"{why} ({count:,})" for why, count in reasons.most_common())
    return f"Read {share}{counted(len(files), 'file')}." + (skipped and f" Skipped: {skipped}.")


def label(finding: Finding) -> str:
    """What a reader calls the finding, such as a warning or a question."""
    if finding.type == "concern":
        return _SEVERITIES[finding.severity]
    noun = _TYPES[finding.type]
    return f"critical {noun}" if finding.severity == "critical" else noun


def kind(finding: Finding) -> str:
    """The label as a noun that can be counted."""
    return "critical finding" if label(finding) == "critical" else label(finding)


def tally(findings: Iterable[Finding]) -> str:
    """How many findings there are of each kind. Praise is not counted."""
    kinds = Counter(kind(finding) for finding in findings if finding.type != "approval")
    return ", ".join(counted(count, noun) for noun, count in kinds.items())


def backing(finding: Finding) -> str:
    """Its id, who is behind it, and how far to trust it."""
    facts = [finding.id, ", ".join(finding.members)]
    if finding.vetoes:
        facts.append("veto")
    if finding.can_wait:
        facts.append("can wait")
    if finding.rule:
        facts.append(f"rule {finding.rule.id}")
    if finding.consensus:
        facts.append("consensus")
    if finding.serious and not finding.analyzer and finding.evidence != "verified":
        facts.append(finding.evidence)
    return DOT.join(filter(None, facts))


def lines_of(finding: Finding) -> tuple[int, int] | None:
    """Its first and last line, if it has a place in a file."""
    if not finding.file or not finding.line_start:
        return None
    return finding.line_start, max(finding.line_start, finding.line_end or 0)


def views(finding: Finding) -> list[str]:
    """One view for each severity that was claimed, where the members differ."""
    told = []
    for severity, word in _SEVERITIES.items():
        if claims := [c for c in finding.claims if c.severity == severity and not c.place]:
            members = ", ".join(dict.fromkeys(claim.member for claim in claims))
            own_words = f" (“{claims[0].content}”)" if claims[0].content != finding.content else ""
            told.append(f"{word} for {members}{own_words}")
    return told if len(told) > 1 else []


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float, at_most: bool = False) -> str:
    return "under $0.01" if 0 < amount < 0.005 else f"{'at most ' * at_most}${amount:,.2f}"


def cost(*used: Usage) -> str:
    """An interrupted call is counted with the most that it can have cost."""
    return dollars(sum(u.cost_usd for u in used), any(u.interrupted_calls for u in used))


def total_cost(amount: float, at_most: bool = False) -> str:
    return f"Cost in all: {dollars(amount, at_most)}."


def short(commit: str) -> str:
    return commit[:7]
