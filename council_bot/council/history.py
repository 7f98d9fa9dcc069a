"""What earlier reviews of a pull request mean for this one. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from council_bot.change.diff import Change, ChangedFile
from council_bot.change.source import Source
from council_bot.council.decide import awaits_a_person
from council_bot.council.finding import Dropped, Finding
from council_bot.council.grounding import locate, placed
from council_bot.council.run import Dismissal, Run
from council_bot.council.similarity import same_problem
from council_bot.council.verdict import Verdict, Vote


@dataclass(frozen=True)
class History:
    """With no `earlier` run, it changes nothing."""

    change: Change
    source: Source
    earlier: Run | None = None
    delta: Sequence[ChangedFile] | None = None  # None where it cannot be had
    narrow: bool = False  # the earlier review still holds for all outside the delta
    known_dismissals: Sequence[Dismissal] = ()

    @property
    def verdict(self) -> Verdict:
        known = self.earlier.verdict if self.earlier else None
        return known or Verdict(decision="incomplete", reason="")

    @property
    def changed(self) -> set[str]:
        return set(self.change.by_path) if self.delta is None else {f.path for f in self.delta}

    @cached_property
    def dismissals(self) -> list[Dismissal]:
        known = {d.finding.id: d for d in self.known_dismissals}.values()
        return [d.model_copy(update={"finding": self._moved(d.finding)}) for d in known]

    @cached_property
    def carried(self) -> list[Finding]:
        """The members' standing findings at their new places; `Dropped` where plainly fixed."""
        own = [f for f in self.verdict.findings if not f.analyzer and f.type != "approval"]
        return [self.dismissed(finding) or finding for finding in map(self._carry, own)]

    @cached_property
    def unresolved(self) -> list[Dropped]:
        """Refuted security vetoes, which hold back approval until dismissed or their code goes."""
        vetoes = filter(awaits_a_person, self.verdict.dropped)
        moved = [veto.model_copy(update=dict(self._moved(veto))) for veto in vetoes]
        return [veto for veto in moved if self._span(veto) and not self.dismissed(veto)]

    def sift(self, finding: Finding) -> Finding | None:
        """A member's new finding, unless it is dismissed, late, or known already (None)."""
        if dismissed := self.dismissed(finding):
            return dismissed
        if any(_covers(old, finding) for old in self.carried if not isinstance(old, Dropped)):
            return None
        if self.narrow and finding.severity != "critical" and not self._near_an_edit(finding):
            return finding.dropped("late", "It is about lines that the last review let pass.")
        return finding

    def dismissed(self, finding: Finding) -> Dropped | None:
        for dismissal in self.dismissals:
            old = dismissal.finding
            by_id = finding.id in (old.id, *(claim.id for claim in old.claims))
            if by_id or (not finding.analyzer and _covers(old, finding)):
                known = finding if finding.analyzer else finding.model_copy(update={"id": old.id})
                return known.dropped("dismissed", dismissal.why)
        return None

    def with_analyzers(
        self, found: Sequence[Finding], unlisted: Sequence[Finding]
    ) -> list[Finding]:
        """What they find now, marked as open or dismissed, and what they find no more, as fixed."""
        before = {claim.id for finding in self.verdict.findings for claim in finding.claims}
        now = {claim.id for finding in (*found, *unlisted) for claim in finding.claims}
        gone = [
            finding.dropped("fixed", f"{finding.members[0]} no longer reports it.")
            for finding in self.verdict.findings
            if finding.analyzer and not finding.counts_others
            if now.isdisjoint(claim.id for claim in finding.claims)
        ]
        marked = [f.model_copy(update={"carried": f.id in before}) for f in found]
        return [self.dismissed(finding) or finding for finding in marked] + gone

    def votes_that_hold(self, standing: Sequence[Finding], heard: set[str]) -> list[Vote]:
        """An objection holds while its concern does; so does any vote on code that is unchanged."""
        objectors = {m for f in standing if f.carried and f.serious for m in f.members}
        return [
            vote
            for vote in self.verdict.votes
            if vote.member in objectors or (self.narrow and vote.member not in heard)
        ]

    def _carry(self, finding: Finding) -> Finding:
        # An analyzer's part in it is found again, or not, by that analyzer.
        claims = [claim for claim in finding.claims if not claim.analyzer]
        own = max(claims, key=lambda claim: claim.content == finding.content)
        update = {"claims": claims, "carried": True, "content": own.content}
        moved = self._moved(finding).model_copy(update=update | {"severity": own.severity})
        if moved.file and moved.file not in self.source.paths():
            return moved.dropped("fixed", "Its file is gone.")
        if moved.quote and not moved.serious and not self._span(moved):
            return moved.dropped("fixed", "The code that it quotes has changed.")
        return moved

    def _moved(self, finding: Finding) -> Finding:
        files = (*(self.delta or ()), *self.change.files)
        renamed = next((f.path for f in files if f.old_path == finding.file and f.old_path), None)
        if renamed and finding.file not in self.source.paths():
            finding = finding.model_copy(update={"file": renamed})
        if finding.file is None or finding.line_start is None:
            return finding
        lines = self.source.lines(finding.file) or []
        rebased = self.earlier is not None and self.earlier.base != self.change.base
        if finding.file not in self.changed and not rebased:
            return finding
        start, end = self._span(finding) or (min(self._shifted(finding), len(lines)), None)
        return placed(finding.model_copy(update={"replacement": None}), lines, start, end)

    def _span(self, finding: Finding) -> tuple[int, int] | None:
        lines = self.source.lines(finding.file) if finding.file else None
        return locate(lines or [], finding.quote, self._shifted(finding))

    def _shifted(self, finding: Finding) -> int:
        """About where its first line stands after the edits above it."""
        start, shift = finding.line_start or 1, 0
        for file in self.delta or ():
            for line in file.lines() if file.path == finding.file else ():
                if line.old and line.new and line.old <= start:
                    shift = line.new - line.old
        return max(1, start + shift)

    def _near_an_edit(self, finding: Finding) -> bool:
        file = next((file for file in self.delta or () if file.path == finding.file), None)
        if file is None or finding.line_start is None:
            return file is not None
        lines = range(finding.line_start, (finding.line_end or finding.line_start) + 1)
        return any(not hunk.new_numbers.isdisjoint(lines) for hunk in file.hunks)


def _covers(old: Finding, new: Finding) -> bool:
    """The same problem again, unless it now comes with a veto that it did not have."""
    return same_problem(old, new) and (bool(old.vetoes) or not new.vetoes)
