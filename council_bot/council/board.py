"""The blackboard: what members have said about one part of a change. Pure."""

from collections import Counter
from collections.abc import Sequence

from council_bot.council import decide
from council_bot.council.answers import EarlierReport, Entry, Judgement, Remarks, Report
from council_bot.council.grounding import Code, cites_code, ground
from council_bot.council.merging import merge, rank, supported
from council_bot.council.plan import judge_of
from council_bot.council.similarity import listed_apart, restates, same_problem
from council_bot.domain.finding import UNLISTED, Dropped, Finding, Position
from council_bot.domain.member import Member
from council_bot.domain.run import Plan
from council_bot.domain.verdict import Vote

WITHDRAWN = "Its author withdrew it."


class Board:
    def __init__(self, plan: Plan, code: Code) -> None:
        self._plan = plan
        self._code = code
        self._entries: dict[str, Finding] = {}
        self.dropped: list[Dropped] = []
        self.votes: dict[str, Vote] = {}
        self.overview = ""
        self._judgements: dict[int, Judgement] = {}

    @property
    def judgements(self) -> list[Judgement]:
        return list(self._judgements.values())

    def post(self, member: Member, report: Report, limit: int | None = None) -> None:
        """A member's later word replaces its earlier one, in its vote and in each finding."""
        before = list(self.dropped)
        for attempt in report.earlier_tries:
            self.take_findings(member, attempt, limit)
        sent_back = [f for f in self.dropped if f.unusable and f not in before]
        self.take_findings(member, report, limit)
        if report.vote.decision == "approve":
            # The repair's instructions offer this way to withdraw a finding.
            self.dropped = [
                f.dropped("withdrawn", WITHDRAWN) if any(f is old for old in sent_back) else f
                for f in self.dropped
            ]
        self.take_positions(member.name, report)
        self.overview = self.overview or report.overview or ""
        known = self.votes.get(member.name)
        self.votes[member.name] = Vote(
            member=member.name,
            decision=report.vote.decision,
            confidence=report.vote.confidence,
            weight=round(self._plan.weights[member.name], 6),
            summary=report.summary or (known.summary if known else ""),
        )

    def take_findings(
        self, member: Member, report: Report | EarlierReport, limit: int | None = None
    ) -> None:
        if member.name == judge_of(self._plan):
            self._judgements |= {judgement.number: judgement for judgement in report.criteria}
        earlier = [entry for entry in self._entries.values() if entry.members == [member.name]]
        read = rank([self._read(member, entry) for entry in report.findings])
        self._forget_mended(member, read)
        seen: set[str] = set()
        kept = 0
        for finding in read:
            if finding.id in seen:
                continue
            seen.add(finding.id)
            old = _said_before(finding, earlier, read)
            if isinstance(finding, Dropped):
                self._drop(finding, old)
            elif limit is not None and kept >= limit and not finding.critical:
                self._drop(finding.dropped("capped", f"Not among its author's top {limit}."), None)
            else:
                kept += 1
                earlier = [entry for entry in earlier if entry is not old]
                finding = _restated(old, finding) if old else finding
                for claim in finding.claims:
                    claim.echo = old.claims[0].echo if old else member.name in self.votes
                self._entries[finding.id] = finding

    def faults(self, member: Member, report: Report) -> list[str]:
        """What the member must mend, for each concern that cannot be used as it is."""
        read = (self._read(member, entry) for entry in report.findings)
        return [
            f"Finding {number}: {finding.why}"
            for number, finding in enumerate(read, 1)
            if isinstance(finding, Dropped) and finding.cause in ("malformed", "ungrounded")
            if finding.category != UNLISTED
        ]

    def take_positions(self, speaker: str, remarks: Remarks) -> None:
        for stand in remarks.positions:
            if entry := self._entries.get(stand.id.strip()):
                others = [position for position in entry.positions if position.member != speaker]
                said = Position(
                    member=speaker,
                    stance=stand.stance,
                    explanation=stand.explanation,
                    cites_code=cites_code(self._code.source, stand.explanation, entry.file),
                )
                entry.positions = [*others, said]

    def findings(self) -> list[Finding]:
        return rank(merge(list(self._entries.values()), self._plan.weights, self._plan.lead))

    def serious(self) -> list[Finding]:
        return [finding for finding in self.findings() if finding.serious]

    def score(self) -> float | None:
        return decide.score(decide.counted(self.votes.values(), self.findings()))

    def close(self) -> list[Finding]:
        """The findings that enough of the speakers who cover the same domain are behind."""
        speakers = {entry.members[0] for entry in self._entries.values()}
        domains = {m.name: m.domain for m in self._plan.members if m.name in speakers}
        sizes = Counter(domains.values())
        kept = []
        for finding in self.findings():
            peers = min(sizes[domains[claim.member]] for claim in finding.claims)
            if supported(finding, peers):
                kept.append(finding)
            else:
                why = f"Too few of the {peers} members in its field saw it."
                self.dropped.append(finding.dropped("outvoted", why))
        return kept

    def _read(self, member: Member, entry: Entry) -> Finding:
        finding, bar = entry.finding(member), self._plan.min_confidence
        grounded = ground(finding, self._code)
        if not finding.confidence:  # the prompts offer this way to withdraw
            return grounded.dropped("unsure", WITHDRAWN)
        if finding.confidence < bar and not (finding.critical or finding.proof):
            return grounded.dropped("unsure", f"Its confidence is under {bar:g}.")
        if entry.fault:
            return finding.dropped("malformed", f"It could not be read. {entry.fault}")
        return grounded

    def _forget_mended(self, member: Member, read: Sequence[Finding]) -> None:
        """A finding that is sent again takes the place of one unusable version of it."""
        for finding in read:
            own = (f for f in self.dropped if f.members == [member.name] and f.cause != "withdrawn")
            matches = [old for old in own if restates(old, finding)]
            if old := max(matches, key=lambda f: f.content == finding.content, default=None):
                self.dropped = [f for f in self.dropped if f is not old]

    def _drop(self, finding: Dropped, old: Finding | None) -> None:
        if old and finding.cause != "unsure":
            return  # the usable version stands
        if old:
            # Its author no longer believes it. It stays only if another has endorsed it.
            if any(position.stance == "endorse" for position in old.positions):
                return
            self._entries.pop(old.id, None)
            finding = _restated(old, finding).dropped(finding.cause, finding.why)
        self.dropped = [*(f for f in self.dropped if f.id != finding.id), finding]


def _said_before(
    finding: Finding, earlier: Sequence[Finding], beside: Sequence[Finding]
) -> Finding | None:
    """The entry that a finding restates. `beside` holds all the findings of its report."""
    alike = (
        entry
        for entry in earlier
        if all(entry.id != other.id for other in beside) and not listed_apart(entry, finding)
        if entry.content == finding.content or (entry.type == finding.type)
        if same_problem(entry, finding)
    )
    return next((entry for entry in earlier if entry.id == finding.id), None) or next(alike, None)


def _restated(old: Finding, new: Finding) -> Finding:
    """It keeps the id that others have answered to."""
    claims = [claim.model_copy(update={"id": old.id}) for claim in new.claims]
    kept = {"id": old.id, "positions": old.positions, "proof": new.proof or old.proof}
    return new.model_copy(update={**kept, "claims": claims})
