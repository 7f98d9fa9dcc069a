"""Checking each serious concern before anyone is troubled with it: its proof, and the verifier."""

import asyncio
from collections.abc import Callable, Sequence

from council_bot.change.kinds import code_only
from council_bot.change.source import Source
from council_bot.council import prompts
from council_bot.council.answers import Ruling, Rulings
from council_bot.council.grounding import find_evidence
from council_bot.council.history import History
from council_bot.council.material import for_the_verifier
from council_bot.council.part_review import PartReview
from council_bot.domain.finding import (
    SEVERITIES,
    Claim,
    Execution,
    Finding,
    Proof,
    Side,
    finding_id,
)
from council_bot.errors import Refused, TooLarge
from council_bot.llm.tool import Runner

VERIFIER = "verifier"
SUPPORT = 0.5  # a verifier that is less sure than this has not shown the concern
BATCH = 12  # as many as one verifier can look into with its tool turns


async def verify(review: PartReview, concerns: Sequence[Finding]) -> dict[str, Ruling]:
    """Rulings by finding id. A resumed run asks only about concerns that have none yet."""
    exchanges = review.session.conversations.journal.run.exchanges
    ours = {concern.id for concern in concerns}

    def finished() -> list[tuple[list[str], Rulings]]:
        return [
            (exchange.about, Rulings(**exchange.answer))
            for exchange in exchanges.values()
            if exchange.answer is not None and ours.intersection(exchange.about)
        ]

    def rulings() -> dict[str, Ruling]:
        return {r.id: r for ids, answer in finished() for r in answer.verdicts if r.id in ids}

    settled, asked = rulings(), [name for ids, _ in finished() for name in ids]
    waiting = [concern for concern in concerns if concern.id not in settled]
    if len(waiting) > BATCH:  # duplicates can be folded only within a batch
        waiting.sort(key=lambda concern: concern.file or "")
    batches = [waiting[start : start + BATCH] for start in range(0, len(waiting), BATCH)]
    await asyncio.gather(*(_ask(review, batch, asked.count(batch[0].id)) for batch in batches))
    return rulings()


async def _ask(review: PartReview, batch: Sequence[Finding], earlier_tries: int) -> None:
    needed = {
        prompts.VERIFY: True,
        prompts.DUPLICATES: len(batch) > 1,
        prompts.CLAIMS: any(len(concern.statements) > 1 for concern in batch),
        prompts.RECHECK: any(concern.carried for concern in batch),
    }
    task = "\n".join([*filter(needed.get, needed), for_the_verifier(batch)])
    ids = [concern.id for concern in batch]
    key = " ".join(["verify", *ids, *["again"] * earlier_tries])
    await review.ask(key, "verification", VERIFIER, task, Rulings, share=1, about=ids)


def claim_by_claim(finding: Finding, ruling: Ruling | None) -> list[tuple[Finding, Ruling | None]]:
    """A merged finding, with the claims that the verifier did not see shown split off as unproven.

    A merge goes by wording and can be wrong. A true claim must not carry a false one, or its veto.
    """
    said = dict(enumerate(finding.statements, 1))
    unshown = {said[n] for n in ruling.unshown if n in said} if ruling and ruling.stands else set()
    if not (ruling and unshown):
        return [(finding, ruling)]
    doubt = ruling.model_copy(update={"unproven": True})
    shown = [claim for claim in finding.claims if claim.content not in unshown]
    if not shown:
        return [(finding, doubt)]
    rest = [claim for claim in finding.claims if claim.content in unshown]
    return [(_narrowed(finding, shown), ruling), (_narrowed(finding, rest), doubt)]


def _narrowed(finding: Finding, claims: list[Claim]) -> Finding:
    """The part with the finding's own words keeps its id and its fix."""
    gravest = min(claims, key=lambda claim: SEVERITIES.index(claim.severity))
    members = list(dict.fromkeys(claim.member for claim in claims))
    update: dict[str, object] = {"claims": claims, "members": members}
    update |= gravest.model_dump(include={"severity", "confidence"})
    if all(claim.content != finding.content for claim in claims):
        update |= gravest.model_dump(include={"category", "content"})
        own = finding_id(finding.id, gravest.content) if gravest.id == finding.id else gravest.id
        update |= {"id": own, "suggestion": "", "replacement": None, "proof": None}
    return finding.model_copy(update=update)


def ruled(
    finding: Finding, ruling: Ruling | None, source: Source, history: History | None = None
) -> Finding:
    """The finding after its ruling. Only with a `history` can a carried finding end as fixed."""
    finding = finding.model_copy(update={"recheck_due": finding.carried and ruling is None})
    if ruling is None:
        return finding
    proved = bool(finding.proof and finding.proof.shows_a_fault and ruling.proof_holds)
    sure = proved or ruling.confidence is None or ruling.confidence >= SUPPORT
    if ruling.unproven or (ruling.stands and not sure):
        if finding.verified:  # an earlier review showed it, and doubt does not undo that
            return finding
        return finding.model_copy(update={"unproven": True, "verifier_note": ruling.explanation})
    if ruling.stands:
        can_wait = ruling.can_wait and not (proved or finding.critical)
        found = {"verified": True, "unproven": False, "reproduced": proved, "can_wait": can_wait}
        said = {"verifier_confidence": ruling.confidence, "verifier_note": ruling.explanation}
        return finding.model_copy(update=found | said | {"same_as": ruling.same_as.strip()})

    def upheld(fault: str) -> Finding:
        return finding.model_copy(update={"verifier_note": f"The verifier disagreed, but {fault}."})

    evidence = find_evidence(source, ruling.file, ruling.quote)
    if evidence is None:
        return upheld("its quote does not point to one place in the code")
    path, lines = evidence
    why = f"{ruling.explanation} ({path}:{min(lines)})".strip()
    if finding.carried and history and history.is_mended(finding, evidence):
        return history.as_fixed(finding.dropped("fixed", why), evidence)
    code = code_only(path, source.lines(path) or [])
    cited = {n for n in lines if any(map(str.isalnum, code[n - 1]))}
    if finding.critical and not cited:
        return upheld("it quoted only a comment")
    if cited <= finding.lines_in(path) and finding.carried:
        return upheld("the code that it quoted has not changed")
    if cited <= finding.lines_in(path) and finding.meant_as_vetoes:
        view = f"The verifier disagreed, but quoted only the accused lines: {why}"
        return finding.dropped("contested", view)
    return finding.dropped("refuted", f"Refuted by the verifier: {why}")


async def execute(proof: Proof, runner: Runner | None, side: Side) -> Execution:
    try:
        if runner is None:
            raise Refused("Reviewers may not run commands here.")
        return await runner.run(proof.command, side, proof.files)
    except (Refused, TooLarge) as error:
        return Execution(code=None, output=str(error))


async def with_proof_run(
    finding: Finding, runner: Runner | None, is_new_code: Callable[[Finding], bool]
) -> Finding:
    """The finding with what its proof did on both sides."""
    proof = finding.proof
    if proof is None or proof.head:  # it ran in an earlier review, or could not be read
        return finding
    head, base = await asyncio.gather(*(execute(proof, runner, side) for side in ("head", "base")))
    new_code = head.result == "failed" and base.result != "passed" and is_new_code(finding)
    ran = proof.model_copy(update={"head": head, "base": base, "new_code": new_code})
    return finding.model_copy(update={"proof": ran})


async def rechecked(finding: Finding, proof: Proof, runner: Runner | None) -> Finding:
    """A fault that an earlier review reproduced is fixed if, and only if, its proof now passes."""
    now = await execute(proof, runner, "head")
    if now.result == "did not run":
        note = f"Its proof could not be run again, so it stays open. {now.output}"
        return finding.model_copy(update={"verifier_note": note})
    if now.result == "passed":
        return finding.dropped("fixed", "Its proof now passes.")
    proof = proof.model_copy(update={"head": now})
    return finding.model_copy(update={"proof": proof, "verifier_note": "Its proof still fails."})
