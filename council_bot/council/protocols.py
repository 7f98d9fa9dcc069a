"""The six ways in which a council can talk. Each leaves its result on the sitting's board."""

import asyncio
from collections.abc import Awaitable, Callable

from council_bot.config.council import ProtocolName
from council_bot.council import prompts
from council_bot.council.answers import Remarks
from council_bot.council.finding import Claim, Finding
from council_bot.council.material import entries, quoted
from council_bot.council.sitting import Sitting
from council_bot.council.verdict import Failure

DELPHI_ROUNDS = 3
DELPHI_SETTLED = 0.1


async def rapid_fire(sitting: Sitting) -> None:
    await sitting.first_round(prompts.TOP_THREE, limit=3)


async def blackboard(sitting: Sitting) -> None:
    await sitting.first_round(prompts.REVIEW)
    if not (sitting.plan.deliberate and sitting.board.serious()):
        return
    findings = sitting.board.findings()
    readers = [m for m in sitting.present if any(f.members != [m.name] for f in findings)]
    task = f"{prompts.DELIBERATE}\n{entries(findings)}"
    await sitting.later_round("deliberation", dict.fromkeys(readers, task))
    sitting.show("Deliberation", _positions(sitting.board.findings()))


async def expert_panel(sitting: Sitting) -> None:
    await sitting.first_round(prompts.REVIEW)
    conflicts = _conflicts(sitting.board.findings())
    if not conflicts:
        return
    plan, ids = sitting.plan, {claim.id for finding in conflicts for claim in finding.claims}
    lead = max(sitting.present, key=lambda m: (m.name == plan.lead, plan.weights[m.name]))
    parties = {member for finding in conflicts for member in finding.members} - {lead.name}

    def contested() -> list[Finding]:
        return [f for f in sitting.board.findings() if ids & {claim.id for claim in f.claims}]

    task = f"{prompts.CONTEST}\n{entries(conflicts)}"
    speakers = {member: task for member in sitting.present if member.name in parties}
    await sitting.later_round("conflicts", speakers)
    await sitting.later_round("closing", {lead: f"{prompts.CLOSE}\n{entries(contested())}"})
    views = [f"{finding.id}: {', '.join(map(_rating, finding.claims))}" for finding in conflicts]
    ruling = f"Closed by {lead.name}. {sitting.board.votes[lead.name].summary}".strip()
    sitting.show("Conflicts", [*views, *_positions(contested()), ruling])


async def red_blue_team(sitting: Sitting) -> None:
    await sitting.first_round(prompts.ATTACK)
    attacks = sitting.board.serious()
    if not attacks:
        return
    defence = await sitting.hear("defence", "blue-team", f"{prompts.DEFEND}\n{entries(attacks)}")
    if isinstance(defence, Remarks):
        sitting.board.take_positions("blue-team", defence)
    lines = []
    for attack in sitting.board.serious():
        reply = "The blue team gave no answer."
        for position in attack.positions:
            outcome = "Defence" if position.stance == "dispute" else "Conceded"
            reply = f"{outcome}: {position.explanation}"
        lines += [f"Attack {attack.id}: {attack.content}", reply]
    sitting.show("Attacks and defences", lines)


async def six_thinking_hats(sitting: Sitting) -> None:
    hats = (sitting.hear("first round", hat, task) for hat, task in prompts.HATS.items())
    _, heard = await asyncio.gather(sitting.first_round(prompts.BLACK_HAT), asyncio.gather(*hats))
    views = dict(zip(prompts.HATS, map(_said, heard), strict=True))
    for hat, lines in views.items():
        sitting.show(hat.replace("-", " ").capitalize(), lines)
    if not sitting.present:
        return
    told = [f"{hat}:\n{quoted(chr(10).join(lines))}" for hat, lines in views.items()]
    task = "\n".join([prompts.BLUE_HAT, *told, "black-hat:", entries(sitting.board.findings())])
    actions = _said(await sitting.hear("ranking", "blue-hat", task))
    sitting.show(
        "Blue hat: ranked actions", [f"Action {n}: {text}" for n, text in enumerate(actions, 1)]
    )


async def delphi(sitting: Sitting) -> None:
    await sitting.first_round(prompts.REVIEW)
    if not sitting.present:
        return
    scores = [sitting.board.score() or 0]
    for number in range(2, DELPHI_ROUNDS + 1):
        findings = sitting.board.findings()
        board = f"The panel's score is {scores[-1]:.2f}.\n{entries(findings, named=False)}"
        tasks = {
            member: f"{prompts.RECONSIDER}\n{board}\nYours: "
            + (", ".join(f.id for f in findings if member.name in f.members) or "none")
            for member in sitting.present
        }
        await sitting.later_round(f"round {number}", tasks)
        scores.append(sitting.board.score() or 0)
        if round(abs(scores[-1] - scores[-2]), 6) < DELPHI_SETTLED:
            break
    sitting.show("Score by round", [f"Round {n}: {s:.2f}" for n, s in enumerate(scores, 1)])


PROTOCOLS: dict[ProtocolName, Callable[[Sitting], Awaitable[None]]] = {
    "rapid-fire": rapid_fire,
    "blackboard": blackboard,
    "expert-panel": expert_panel,
    "red-blue-team": red_blue_team,
    "six-thinking-hats": six_thinking_hats,
    "delphi": delphi,
}


def _conflicts(findings: list[Finding]) -> list[Finding]:
    """One problem at two severities, or lines that one member faults and another approves."""

    def opposed(one: Finding, other: Finding) -> bool:
        return (
            one.serious
            and other.type == "approval"
            and one.file == other.file
            and one.members != other.members
            and (one.line_start or 0) <= (other.line_end or 0)
            and (other.line_start or 0) <= (one.line_end or 0)
        )

    return [
        finding
        for finding in findings
        if (len(finding.members) > 1 and len({claim.severity for claim in finding.claims}) > 1)
        or any(opposed(finding, other) or opposed(other, finding) for other in findings)
    ]


def _rating(claim: Claim) -> str:
    return f"{claim.member} says {'it is right' if claim.type == 'approval' else claim.severity}"


def _positions(findings: list[Finding]) -> list[str]:
    return [
        f"{position.member} {position.stance}s {finding.id}. {position.explanation}".strip()
        for finding in findings
        for position in finding.positions
    ]


def _said(remarks: Remarks | Failure) -> list[str]:
    if isinstance(remarks, Failure):
        return [f"No answer. {remarks.why}"]
    return [entry.content for entry in remarks.findings] or [remarks.summary or "Nothing to add."]
