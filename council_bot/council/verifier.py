"""The attempt to refute each serious concern before anyone is troubled with it."""

import asyncio
from collections.abc import Collection, Sequence

from council_bot.change.source import Source
from council_bot.council import prompts
from council_bot.council.answers import Ruling, Rulings
from council_bot.council.finding import Finding
from council_bot.council.grounding import find_quote
from council_bot.council.material import entries
from council_bot.council.sitting import Sitting

VERIFIER = "verifier"
BATCH = 12  # as many as one verifier can look into with its tool turns


async def verify(sitting: Sitting, concerns: Sequence[Finding]) -> dict[str, Ruling]:
    """Rulings by finding id. A resumed run asks only about concerns that are new to it."""
    exchanges = sitting.chamber.conversations.journal.run.exchanges
    prefix = f"{sitting.name}/verify "

    def finished() -> list[tuple[list[str], Rulings]]:
        return [
            (key.removeprefix(prefix).partition("/")[0].split(), Rulings(**exchange.answer))
            for key, exchange in exchanges.items()
            if key.startswith(prefix) and exchange.answer is not None
        ]

    asked = {name for ids, _ in finished() for name in ids}
    waiting = [concern for concern in concerns if concern.id not in asked]
    batches = [waiting[start : start + BATCH] for start in range(0, len(waiting), BATCH)]
    await asyncio.gather(*(_ask(sitting, batch) for batch in batches))
    return {
        ruling.id: ruling
        for ids, rulings in finished()
        for ruling in rulings.verdicts
        if ruling.id in ids
    }


async def _ask(sitting: Sitting, batch: Sequence[Finding]) -> None:
    recheck = [prompts.RECHECK] if any(concern.carried for concern in batch) else []
    task = "\n".join([prompts.VERIFY, *recheck, entries(batch)])
    key = f"verify {' '.join(concern.id for concern in batch)}"
    await sitting.ask(key, "verification", VERIFIER, task, Rulings)


def ruled(
    finding: Finding, ruling: Ruling | None, source: Source, changed: Collection[str]
) -> Finding:
    """The finding after its ruling. `changed` holds the paths edited since the earlier review."""
    if ruling is None:
        return finding
    if ruling.stands:
        return finding.model_copy(update={"verified": True, "verifier_note": ruling.explanation})
    evidence = find_quote(source, ruling.file, ruling.quote)
    if evidence is None:
        note = "The verifier disagreed, but the code that it quoted is not there."
        return finding.model_copy(update={"verifier_note": note})
    path, line = evidence
    why = f"{ruling.explanation} ({path}:{line})".strip()
    if finding.carried and (finding.file in changed or path in changed):
        return finding.dropped("fixed", why)
    return finding.dropped("refuted", f"Refuted by the verifier: {why}")
