"""The one layout of a verdict, for a single run or for the comment on a ticket."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import quote

from council_bot.domain.run import Run
from council_bot.domain.verdict import Criterion, Decision, Fix, Why
from council_bot.reports import findings, standing, words
from council_bot.reports.findings import Fate, ReportLimits
from council_bot.reports.message import paragraph, what_next
from council_bot.reports.outline import Item, Line, Outline, Part, Span, Style, filled
from council_bot.reports.text import clip
from council_bot.reports.words import TicketOutcome

COMMAND_CHARS = 200  # also for the name of a test
REASON_CHARS = 1000  # room for an error with its remedy, and little enough to fit any comment

_CRITERIA: dict[str, Span] = {
    "unmet": Span("Not met", "bad"),
    "unclear": Span("Cannot be seen in code", "caution"),
    "met": Span("Met", "good"),
}
_CONCERNS = (Why.CRITICAL_CONCERN, Why.OPEN_CONCERN)
_SHOWN_BY_FINDINGS = (*_CONCERNS, Why.NO_SECURITY_APPROVAL, Why.LOW_SCOPE, Why.LOW_SCOPE_AVERAGE)
_TONES: dict[Decision, Style] = {
    "approved": "good",
    "changes_requested": "bad",
    "reviewed": "caution",
    "incomplete": "caution",
}
ROOM = ReportLimits(nits=2, findings=5, items=10, chars=300, full=False)


def verdict_comment(
    outcome: TicketOutcome, public_url: str | None, preface: Outline = (), ship: Run | None = None
) -> Outline:
    """The short form, for a ticket. `ship` is its newest run of ship, if it has one."""
    last = what_next(standing.of_reviews(outcome.runs, ship).step)
    return Layout(outcome, ROOM, public_url).outline(preface, [last])


def single_outcome(run: Run) -> TicketOutcome:
    return TicketOutcome(run.ticket or "", [run], words.verdict_of(run).criteria)


def decision_badge(decision: Decision) -> Span:
    return Span(words.DECISIONS[decision], _TONES[decision])


@dataclass(frozen=True)
class Layout:
    """The parts of a verdict in their order. `inline` has the ids of findings told elsewhere."""

    outcome: TicketOutcome
    room: ReportLimits
    public_url: str | None = None
    inline: Collection[str] = ()

    @cached_property
    def runs(self) -> list[Run]:
        return words.worst_first(self.outcome.runs)

    @cached_property
    def _reasons_differ(self) -> bool:
        return len(set(map(_reason, self.outcome.runs))) > 1

    def outline(self, preface: Outline = (), last: Outline = ()) -> Outline:
        """`preface` stands right under the headline, and `last` above the cost."""
        runs, room = self.runs, self.room
        parts = [
            paragraph(*self._overrides(), rank=0),
            *(replace(part, rank=min(part.rank, 1)) for part in preface),
            *self._opening(),
            self._list("Also holding back approval", self._each(other_holds, "reason"), rank=1),
            self._settled("Fixed", "fixed"),
            *findings.standing(runs, room, self.inline),
            self._list("For a person to check", findings.dropped(runs, "awaits a person", room)),
            self._settled("Dismissed", "dismissed"),
            self._settled("Silenced by a rule", "silenced"),
            self._list("Automatic fixes", [self._fix(f) for run in runs for f in run.patch.fixes]),
            self._criteria(),
            paragraph(*filter(None, map(self._old_expectations, runs))),
            self._list("Not read", self._each(_unread, "file")),
            self._list("No answer from", self._each(_failures, "reviewer")),
            replace(self._settled("Dropped", "set aside"), folded=True, rank=3),
            self._list("Notes", self._notes()),
            *(self._deliberation() if room.full else [self._count_settled()]),
            *last,
            paragraph(*self._cost(), rank=0),
        ]
        first, *rest = filled(parts)
        return [replace(first, headline=self.outcome.decision), *rest]

    def _list(self, title: str, items: Sequence[Item], rank: int = 2) -> Part:
        return Part(title, items, rank=rank).first(self.room.items)

    def _tag(self, run: Run) -> str:
        return f"{words.subject(run)}: " if len(self.outcome.runs) > 1 else ""

    def _each(self, texts: Callable[[Run], Iterable[str]], kind: str) -> list[Item]:
        return [
            Item([self._tag(run) + clip(text, self.room.chars)], kind=kind)
            for run in self.runs
            for text in texts(run)
        ]

    def _overrides(self) -> list[Line]:
        return [
            [Span("Overridden.", "strong"), f" {self._tag(run)}{words.overridden(override)}"]
            for run in self.runs
            if (override := run.passed_by)
        ]

    def _opening(self) -> list[Part]:
        runs = self.runs
        # Our own words start the line, so that a reason cannot pass for a ticket command.
        lead = self._tag(runs[0]) if self._reasons_differ else "Why: "
        why = lead + _reason(runs[0]) if runs else words.NO_PULLS
        lines: list[Line] = [[why]]
        cause = words.verdict_of(runs[0]).cause if runs else None
        if any(map(words.analyzers_only, runs)) and not (cause and cause.kind is Why.NO_MODEL):
            lines.append([words.ANALYZERS_ONLY])
        if len(runs) == 1:
            return [paragraph(*lines, self._pull(runs[0]).line, rank=0)]
        return [paragraph(*lines, rank=0), Part("", [self._pull(run) for run in runs])]

    def _pull(self, run: Run) -> Item:
        decision = words.verdict_of(run).decision
        line: list[str | Span] = [Span(words.subject(run), url=run.pull.url if run.pull else None)]
        if self._tag(run):
            line += [words.DOT, decision_badge(decision)]
        line += [words.DOT + figure for figure in words.figures(run)]
        if self.public_url:
            url = f"{self.public_url.rstrip('/')}/runs/{quote(run.id, safe='')}"
            line += [words.DOT, Span("full report", url=url)]
        show_reason = decision != "approved" and run is not self.runs[0] and self._reasons_differ
        return Item(line, [[_reason(run)]] if show_reason else [], kind="pull request")

    def _settled(self, title: str, fate: Fate) -> Part:
        """Findings that ask nothing of the reader. The short form only counts them."""
        items = findings.dropped(self.runs, fate, self.room) if self.room.full else []
        return self._list(title, items)

    def _count_settled(self) -> Part:
        dropped = [f for run in self.runs for f in words.verdict_of(run).dropped]
        told = (f for f in dropped if f.serious or f.cause in ("fixed", "dismissed"))
        fates = Counter(map(findings.fate, told))
        del fates["awaits a person"]
        counts = ", ".join(f"{count} {fate}" for fate, count in fates.items())
        line = f"Findings that no longer count: {counts}. The pull request has the details."
        return paragraph([Span(line, "quiet")]) if counts else paragraph()

    def _fix(self, fix: Fix) -> Item:
        why = f": {clip(fix.why, self.room.chars)}" if fix.why else ""
        return Item([Span(words.FIXES[fix.state], "strong"), f" {fix.finding}{why}"], kind="result")

    def _criteria(self) -> Part:
        criteria = sorted(self.outcome.criteria, key=lambda c: list(_CRITERIA).index(c.state))
        met = sum(criterion.state == "met" for criterion in criteria)
        title = f"Acceptance criteria: {met} of {len(criteria)} met"
        if shown := sum(criterion.evidence == "shown" for criterion in criteria):
            title += f", {shown} shown by running"
        return self._list(title, [self._criterion(criterion) for criterion in criteria])

    def _criterion(self, criterion: Criterion) -> Item:
        text = clip(criterion.text, self.room.chars)
        state = _CRITERIA[criterion.state] if criterion.judged else Span("Unclear", "caution")
        line: list[str | Span] = [state, ": ", text]
        if criterion.file:
            place = f"{criterion.file}:{criterion.line}" if criterion.line else criterion.file
            line += [" — ", Span(place, "code", criterion.url)]
        if criterion.state == "unmet" or not criterion.judged:
            line += [" ", Span(f"({criterion.id})", "quiet")]
        explained = criterion.explanation.strip() and (self.room.full or criterion.state != "met")
        details = [[clip(criterion.explanation, self.room.chars)]] if explained else []
        if criterion.evidence == "shown" and criterion.proof:
            line += [", shown by ", Span(clip(criterion.proof.command, COMMAND_CHARS), "code")]
        return Item(line, details, kind=f"{criterion.state} requirement")

    def _old_expectations(self, run: Run) -> Line:
        tests = words.verdict_of(run).tests
        if not (tests and tests.broken):
            return []
        first, *others = tests.broken
        more = f" and {words.counted(len(others), 'other test')}" if others else ""
        return [
            f"{self._tag(run)}Old expectations changed: the new code fails the old version of ",
            Span(clip(first, COMMAND_CHARS), "code"),
            f"{more}.",
        ]

    def _notes(self) -> list[Item]:
        notes = list(self.outcome.notes)
        for run in self.runs:
            if run.verdict and run.error:
                notes.append(self._tag(run) + run.error)
            shared = set.intersection(*(set(other.notes) for other in self.outcome.runs))
            notes += [note if note in shared else self._tag(run) + note for note in run.notes]
        limit = self.room.chars and REASON_CHARS
        return [Item([clip(note, limit)], kind="note") for note in dict.fromkeys(notes)]

    def _deliberation(self) -> list[Part]:
        parts = [Part("Votes", self._each(_votes, "vote"), folded=True, rank=3)]
        for run in self.runs:
            for section in words.verdict_of(run).sections:
                lines = [clip(line, self.room.chars) for line in section.lines]
                items = [Item([line], kind="line") for line in lines if line]
                title = self._tag(run) + clip(section.title, findings.BRIEF_CHARS)
                parts.append(Part(title, items, folded=True, rank=3))
        method = Part("How it was reviewed", self._each(_method, "line"), folded=True, rank=3)
        return [*parts, method.first(self.room.items)]

    def _cost(self) -> list[Line]:
        """The short form gives only the total of several steps, which no other place has."""
        if self.outcome.total_usd is not None:
            total = words.total_cost(self.outcome.total_usd, self.outcome.total_is_bound)
            return [[Span(total, "quiet")]]
        paid = [run for run in self.runs if run.id not in self.outcome.reused]
        cost = f"Cost: {words.cost(*(run.usage for run in paid))}"
        if reused := len(self.outcome.runs) - len(paid):
            cost += f" this time ({words.counted(reused, 'earlier review')} reused)"
        return [[Span(f"{cost}.", "quiet")]] if self.room.full else []


def _reason(run: Run) -> str:
    return clip(words.reason(words.verdict_of(run)), REASON_CHARS)


def other_holds(run: Run) -> list[str]:
    """What else blocks approval, without what the reason or the findings already show."""
    verdict = words.verdict_of(run)
    if verdict.decision == "incomplete":
        return []
    cause = verdict.cause
    named = verdict.decision == "changes_requested" or (cause and cause.kind in _CONCERNS)
    shown = {Why.NO_MODEL, *(_SHOWN_BY_FINDINGS if named else ())}
    repeats = {str(h) for h in verdict.hold_reasons if h.kind in shown} | {verdict.reason}
    return [hold for hold in verdict.holds if hold not in repeats]


def _unread(run: Run) -> list[str]:
    """A file with an id is listed for a person to check."""
    files = [file for file in words.verdict_of(run).files if file.state == "unread" and not file.id]
    return [f"{file.path}: {file.why}" if file.why else file.path for file in files]


def _failures(run: Run) -> list[str]:
    """Members who failed for one cause share a line, without the cause if it was the reason."""
    members: dict[str, list[str]] = {}
    for failure in words.verdict_of(run).failed_members:
        members.setdefault(failure.why, []).append(failure.member)
    return [
        ", ".join(names) + ("" if why in _reason(run) else f": {why}")
        for why, names in members.items()
    ]


def _votes(run: Run) -> list[str]:
    verdict = words.verdict_of(run)
    return [
        f"{vote.member} {words.voted(vote, verdict)} "
        f"(confidence {vote.confidence:.0%}, weight {vote.weight:.3g}). {vote.summary}"
        for vote in verdict.votes
    ]


def _method(run: Run) -> list[str]:
    verdict = words.verdict_of(run)
    method = words.method(run.plan) if run.plan and run.plan.model else ""
    facts = [words.scopes(verdict), words.coverage(verdict.files), verdict.not_run, method]
    return list(filter(None, facts))
