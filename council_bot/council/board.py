"""The blackboard: what members have said about one part of a change. Pure."""

from collections import Counter

from council_bot.change.source import Source
from council_bot.council import scores
from council_bot.council.agreement import rank, supported
from council_bot.council.answers import Judgement, Remarks, Report
from council_bot.council.finding import Dropped, Finding, Position
from council_bot.council.grounding import ground
from council_bot.council.merging import merge
from council_bot.council.plan import REQUIREMENTS_REVIEWER
from council_bot.council.run import Plan
from council_bot.council.similarity import listed_apart, same_problem
from council_bot.council.verdict import Vote
from council_bot.members.member import Member


class Board:
    def __init__(self, plan: Plan, source: Source) -> None:
        self._plan = plan
        self._source = source
        self._entries: dict[str, Finding] = {}
        self.dropped: list[Dropped] = []
        self.votes: dict[str, Vote] = {}
        self._judgements: dict[int, Judgement] = {}

    @property
    def judgements(self) -> list[Judgement]:
        return list(self._judgements.values())

    def post(self, member: Member, report: Report, limit: int | None = None) -> None:
        """A member's later word replaces its earlier one, in its vote and in each finding."""
        earlier = [entry for entry in self._entries.values() if entry.members == [member.name]]
        sound = [self._admit(entry.finding(member), earlier) for entry in report.findings]
        for place, finding in enumerate(rank([finding for finding in sound if finding])):
            if limit is not None and place >= limit:
                self.dropped.append(
                    finding.dropped("capped", f"Not among its author's top {limit}.")
                )
            elif old := _said_before(finding, earlier):
                self._entries[old.id] = _restated(old, finding)
            else:
                self._entries[finding.id] = finding
        self.take_positions(member.name, report)
        if member.name == REQUIREMENTS_REVIEWER:
            self._judgements |= {judgement.number: judgement for judgement in report.criteria}
        known = self.votes.get(member.name)
        self.votes[member.name] = Vote(
            member=member.name,
            decision=report.vote.decision,
            confidence=report.vote.confidence,
            weight=round(self._plan.weights[member.name], 6),
            summary=report.summary or (known.summary if known else ""),
        )

    def take_positions(self, speaker: str, remarks: Remarks) -> None:
        for stand in remarks.positions:
            if entry := self._entries.get(stand.id.strip()):
                others = [position for position in entry.positions if position.member != speaker]
                said = Position(member=speaker, stance=stand.stance, explanation=stand.explanation)
                entry.positions = [*others, said]

    def findings(self) -> list[Finding]:
        return rank(merge(list(self._entries.values()), self._plan.weights, self._plan.lead))

    def serious(self) -> list[Finding]:
        return [finding for finding in self.findings() if finding.serious]

    def score(self) -> float | None:
        return scores.score(scores.counted(self.votes.values(), self.findings()))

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

    def _admit(self, finding: Finding, earlier: list[Finding]) -> Finding | None:
        finding = ground(finding, self._source)
        bar = self._plan.min_confidence
        if not isinstance(finding, Dropped) and finding.confidence < bar:
            if old := _said_before(finding, earlier):
                # Its author no longer believes it. It stays only if another has endorsed it.
                if any(position.stance == "endorse" for position in old.positions):
                    return None
                self._entries.pop(old.id, None)
                finding = _restated(old, finding)
            finding = finding.dropped("unsure", f"Its confidence is under {bar:g}.")
        if not isinstance(finding, Dropped):
            return finding
        if all(finding.id != known.id for known in self.dropped):
            self.dropped.append(finding)
        return None


def _said_before(finding: Finding, earlier: list[Finding]) -> Finding | None:
    here = [entry for entry in earlier if not listed_apart(entry, finding)]
    exact = [entry for entry in here if entry.id == finding.id]
    return next(iter(exact or (entry for entry in here if same_problem(entry, finding))), None)


def _restated(old: Finding, new: Finding) -> Finding:
    """It keeps the id that others have answered to."""
    claims = [claim.model_copy(update={"id": old.id}) for claim in new.claims]
    return new.model_copy(update={"id": old.id, "claims": claims, "positions": old.positions})
