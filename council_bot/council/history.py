"""What earlier reviews of a pull request mean for this one. Pure."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from council_bot.change.diff import Change, ChangedFile
from council_bot.change.kinds import code_only
from council_bot.change.source import Source
from council_bot.council.decide import awaits_a_person
from council_bot.council.grounding import Place, in_removed_lines, locate, placed
from council_bot.council.similarity import restates, same_problem
from council_bot.domain.finding import Dropped, Finding
from council_bot.domain.run import Dismissal, Run
from council_bot.domain.verdict import Verdict, Vote

MEND_LINES = 50  # of a fix that only a proof showed, as many are watched for a revert
CHANGED = "The code that it quotes has changed."

Unchecked = Callable[[Finding], bool]


@dataclass(frozen=True)
class History:
    """With no `earlier` run, it changes nothing."""

    change: Change
    source: Source
    earlier: Run | None = None
    delta: Sequence[ChangedFile] | None = None  # None where it cannot be had
    narrow: bool = False  # the earlier review still holds for all outside the delta
    known_dismissals: Sequence[Dismissal] = ()
    files: Sequence[ChangedFile] = ()  # the readable files of the whole change, masked
    conversation: str = ""  # what people said on the pull request, masked and quoted
    ticket_changed: bool = False  # in a narrow review, the criteria are then judged afresh

    @property
    def for_criteria(self) -> "History":
        """As it is for the member who rules on the criteria."""
        return replace(self, narrow=False) if self.ticket_changed else self

    @property
    def verdict(self) -> Verdict:
        known = self.earlier.verdict if self.earlier else None
        return known or Verdict(decision="incomplete", reason="")

    @property
    def changed(self) -> set[str]:
        return set(self.change.by_path) if self.delta is None else {f.path for f in self.delta}

    @cached_property
    def already_read(self) -> set[str]:
        """The paths that members read in the earlier review, by their present names."""
        read = {file.path for file in self.verdict.files if file.state == "reviewed"}
        return read | {file.path for file in self.delta or () if file.old_path in read}

    @cached_property
    def dismissals(self) -> list[Dismissal]:
        known = {d.finding.id: d for d in self.known_dismissals}.values()
        return [d.model_copy(update={"finding": self._moved(d.finding)}) for d in known]

    @cached_property
    def carried(self) -> list[Finding]:
        """The members' standing findings at their new places; `Dropped` where plainly fixed."""
        own = [f for f in self.verdict.findings if not f.analyzer and f.type != "approval"]
        back = [Finding(**dict(old)) for old in self._fixed_before if self._is_back(old)]
        # They stood beside what was dismissed, so no likeness to it can dismiss them too.
        return [self.dismissed(f, by_id=True) or f for f in map(self._carry, [*own, *back])]

    @cached_property
    def _fixed_before(self) -> list[Dropped]:
        """The concerns that earlier reviews found fixed, where their code stands now."""
        fixed = self.earlier.fixed if self.earlier else []
        placed = (
            f.model_copy(update={"line_start": f.line_start or 1}) if f.quote else f for f in fixed
        )
        return [f.model_copy(update=dict(self._moved(f))) for f in placed]

    def fixed(self, dropped: Iterable[Dropped]) -> list[Dropped]:
        """The members' concerns that are fixed after this review, which dropped those given."""
        before = [finding for finding in self._fixed_before if not self._is_back(finding)]
        now = [f for f in dropped if f.cause == "fixed" and f.needs_verifying and not f.analyzer]
        return list({finding.id: finding for finding in (*before, *now)}.values())

    def as_fixed(self, finding: Dropped, evidence: Place | None = None) -> Dropped:
        """With the new code that mends it, if the code that it accuses is still there."""
        if self._is_gone(finding):
            return finding
        mend = []
        for file in self.files if self.delta is None else self.delta:
            edited = _edited_lines(file, self.source)
            if evidence:
                edited &= evidence.lines if file.path == evidence.path else set()
            code = code_only(file.path, self.source.lines(file.path) or [])
            mend += [(file.path, code[number - 1]) for number in sorted(edited)]
        mend.sort(key=lambda line: line[0] != finding.file)
        return finding.model_copy(update={"mend": mend[:MEND_LINES]})

    def _is_back(self, finding: Dropped) -> bool:
        """Whether the code that a fixed concern accused is there again, without all of its mend."""
        if self._is_gone(finding) or (finding.side == "base" and not finding.line_start):
            return False
        paths = {path for path, _ in finding.mend}
        now = {(p, line) for p in paths for line in code_only(p, self.source.lines(p) or [])}
        return not (finding.mend and now.issuperset(finding.mend))

    @cached_property
    def unresolved(self) -> list[Dropped]:
        """Refuted vetoes, which hold approval back until they are dismissed or their code goes."""
        vetoes = [f for f in self.verdict.dropped if f.meant_as_vetoes and awaits_a_person(f)]
        vetoes = [veto for veto in vetoes if not veto.unusable]
        moved = [veto.model_copy(update=dict(self._moved(veto))) for veto in vetoes]
        return [
            veto.dropped("fixed", CHANGED) if self._is_gone(veto) else veto
            for veto in moved
            if not self.dismissed(veto, by_id=True)
        ]

    @cached_property
    def unusable(self) -> list[Dropped]:
        """The earlier objections that could not be placed, and that nobody has dismissed."""
        return [f for f in self.verdict.dropped if f.unusable and not self.dismissed(f, by_id=True)]

    def still_unusable(self, found: Sequence[Finding], heard: Collection[str]) -> list[Dropped]:
        """Those that were not stated again. `heard` names the members that read the whole change.

        A critical one is never settled by silence.
        """
        return [
            old
            if old.critical or old.members[0] not in heard
            else old.dropped("withdrawn", "Its author read the change again, and let it pass.")
            for old in self.unusable
            if not any(old.members[0] in new.members and restates(old, new) for new in found)
        ]

    def sift(self, finding: Finding) -> Finding | None:
        """A member's new finding, unless it is dismissed, a late nit, or known already (None)."""
        if dismissed := self.dismissed(finding):
            return dismissed
        if any(self._repeats(old, finding) for old in self.carried if not isinstance(old, Dropped)):
            return None
        is_nit = finding.severity == "info" and not finding.critical
        if self.narrow and is_nit and self._is_late(finding):
            return finding.dropped("late", "It is about lines that the last review let pass.")
        return finding

    def renewed(self, old: Finding, found: Sequence[Finding]) -> Finding:
        """A carried finding that members raise again, with their new proof and their new place."""
        new = next((each for each in found if self._repeats(old, each) and each.quote), None)
        if isinstance(old, Dropped) or new is None:
            return old
        taken = ["proof"] if new.proof and not old.reproduced else []
        # A quote of the lines that a fix removed is no new place, and would hide a revert.
        if self._is_gone(old) and (old.side, new.side) != ("head", "base"):
            taken += ["file", "side", "line_start", "line_end", "quote", "excerpt"]
        return old.model_copy(update={name: getattr(new, name) for name in taken})

    def _repeats(self, old: Finding, new: Finding) -> bool:
        """The same words about other lines that the push wrote are a second case of the fault."""
        written = any(f.added_numbers & new.lines_in(f.path) for f in self.delta or ())
        return _covers(old, new) and (old.overlaps(new) or self._is_gone(old) or not written)

    @cached_property
    def edits_code(self) -> bool:
        """Whether anything but comments may have changed since the earlier review."""
        return self.delta is None or any(
            file.deleted > file.added or not file.hunks or _edited_lines(file, self.source)
            for file in self.delta
        )

    def is_mended(self, finding: Finding, evidence: Place) -> bool:
        """Whether a carried finding's code has changed, or the evidence is newly written code."""
        if self._is_gone(finding):
            return True
        files = self.files if self.delta is None else self.delta
        file = next((file for file in files if file.path == evidence.path), None)
        lines = evidence.lines & _edited_lines(file, self.source) if file else set()
        before = next((f for f in self.verdict.findings if f.id == finding.id), None)
        if self.delta is None:
            code = code_only(evidence.path, self.source.lines(evidence.path) or [])
            seen = code_only(evidence.path, [text for _, text in (before or finding).excerpt])
            lines = {number for number in lines if code[number - 1] not in seen}
        if not before or before.quote != finding.quote:  # these new lines are the accused ones
            lines -= finding.lines_in(evidence.path)
        return bool(lines)

    def dismissed(self, finding: Finding, *, by_id: bool = False) -> Dropped | None:
        """The finding as dismissed, if a person dismissed it or the same fault in that code."""
        for dismissal in self.dismissals:
            old = dismissal.finding
            if finding.id in (old.id, *(claim.id for claim in old.claims)):
                covered = finding.stays_dismissed(old)
            else:
                alike = not (by_id or finding.analyzer or old.stands_for_a_hold)
                covered = alike and _covers(old, finding) and self._same_code(old, finding)
            if covered:
                known = finding if finding.analyzer else finding.model_copy(update={"id": old.id})
                return known.dropped("dismissed", dismissal.why)
        return None

    def _same_code(self, old: Finding, new: Finding) -> bool:
        if old.quote.split() == new.quote.split() and not new.line_start:
            return True  # neither could be placed
        return old.overlaps(new) and not self._is_gone(old)

    def with_analyzers(
        self, found: Sequence[Finding], unlisted: Sequence[Finding], unchecked: Unchecked
    ) -> list[Finding]:
        """What they find now, marked as open or dismissed, and what they find no more, as fixed.

        An `unchecked` one, which its analyzer could not look for, stands while its code does.
        """
        before = {claim.id for finding in self.verdict.findings for claim in finding.claims}
        now = {claim.id for finding in (*found, *unlisted) for claim in finding.claims}
        missing = [
            self._no_longer_reported(finding, unchecked)
            for finding in self.verdict.findings
            if finding.analyzer and not finding.counts_others
            if now.isdisjoint(claim.id for claim in finding.claims)
        ]
        marked = [
            f.model_copy(update={"carried": f.id in before, "verified": False}) for f in found
        ]
        return [self.dismissed(finding) or finding for finding in marked] + missing

    def _no_longer_reported(self, old: Finding, unchecked: Unchecked) -> Finding:
        moved = self._moved(old)
        if not unchecked(moved):
            return old.dropped("fixed", f"{old.members[0]} no longer reports it.")
        if self._is_gone(moved):
            return old.dropped("fixed", CHANGED)
        return self.dismissed(moved, by_id=True) or moved.model_copy(update={"carried": True})

    def votes_that_hold(self, standing: Sequence[Finding], heard: set[str]) -> list[Vote]:
        """An objection holds while its concern does; so does any vote on code that is unchanged."""
        objectors = {m for f in standing if f.carried and f.is_open for m in f.members}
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
        severity = finding.severity if claims == finding.claims else own.severity
        moved = self._moved(finding).model_copy(update=update | {"severity": severity})
        if moved.file and moved.side == "head" and moved.file not in self.source.paths():
            return moved.dropped("fixed", "Its file is gone.")
        if not moved.needs_verifying and self._is_gone(moved):
            return moved.dropped("fixed", CHANGED)
        return moved

    def _moved(self, finding: Finding) -> Finding:
        files = (*(self.delta or ()), *self.change.files)
        renamed = next((f.path for f in files if f.old_path == finding.file and f.old_path), None)
        if renamed and finding.file not in self.source.paths():
            finding = finding.model_copy(update={"file": renamed})
        if finding.file is None or finding.line_start is None:
            return finding
        if finding.side == "base":
            return in_removed_lines(finding, self.files) or placed(finding, [], None, None)
        rebased = self.earlier is not None and self.earlier.base != self.change.base
        if finding.file not in self.changed and not rebased:
            return finding
        if not self._span(finding):
            finding = finding.model_copy(update={"file": self._new_home(finding) or finding.file})
        lines = self.source.lines(finding.file or "") or []
        start, end = self._span(finding) or (min(self._shifted(finding), len(lines)), None)
        return placed(finding.model_copy(update={"replacement": None}), lines, start, end)

    def _new_home(self, finding: Finding) -> str | None:
        """The file that its code was moved to, where git saw no rename."""
        for file in self.delta or ():
            if locate([line.text for line in file.lines() if line.sign == "+"], finding.quote):
                return file.path
        return None

    def _is_gone(self, finding: Finding) -> bool:
        """Whether the code that it accuses has changed. Removed code changes by coming back."""
        path = finding.file or ""
        lines = self.source.lines(path)
        if finding.side == "base":
            return bool(self._span(finding)) and not in_removed_lines(finding, self.files)
        if lines is None:
            return bool(path) and path not in self.source.paths()
        code = "".join(code_only(path, finding.quote.split("\n")))
        if code and code in "".join(code_only(path, lines)):
            return False
        return bool(finding.quote) and not self._span(finding)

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

    def _is_late(self, finding: Finding) -> bool:
        """Whether members passed these lines before, and the push has not touched them."""
        if finding.file not in self.already_read:
            return False
        if finding.side == "base":
            return not in_removed_lines(finding, self.delta or ())
        return _in_a_hunk(finding, self.files) and not _in_a_hunk(finding, self.delta or ())


def _edited_lines(file: ChangedFile, source: Source) -> set[int]:
    """The added lines whose code is new: not a comment, and not an old line with a new comment."""
    code = code_only(file.path, source.lines(file.path) or [])
    edited = set()
    for hunk in file.hunks:
        old = [line for line in hunk.lines if line.old]
        before = zip(old, code_only(file.path, [line.text for line in old]), strict=False)
        removed = [text for line, text in before if line.sign == "-"]
        added = [line.new for line in hunk.lines if line.sign == "+" and line.new]
        edited |= {n for n in added if n <= len(code) and code[n - 1] not in ("", *removed)}
    return edited


def _in_a_hunk(finding: Finding, files: Sequence[ChangedFile]) -> bool:
    return any(
        finding.line_start is None or not hunk.new_numbers.isdisjoint(finding.lines_in(file.path))
        for file in files
        if file.path == finding.file
        for hunk in file.hunks
    )


def _covers(old: Finding, new: Finding) -> bool:
    return old.gravity >= new.gravity and same_problem(old, new)
