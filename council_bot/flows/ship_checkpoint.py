"""The council's look at the Builder's work, at the end of each phase."""

from collections.abc import Collection, Sequence

from council_bot.config.council import Council
from council_bot.council.material import quoted
from council_bot.council.plan import covers
from council_bot.council.run import Advice, Plan, Run
from council_bot.errors import CouncilError
from council_bot.fixing import prompts
from council_bot.fixing.draft import Draft
from council_bot.fixing.shipment import Risk, Shipment
from council_bot.flows.assignment import Assignment
from council_bot.flows.consult import advisers, as_material, consult
from council_bot.flows.pull_review import put_off_if_blocked
from council_bot.members.catalogue import Catalogue

API_REVIEWER = "api-reviewer"
QUESTIONS = {
    "plan": "Is this plan sound?",
    "schema": "Are this schema and API sound? The rest is not built yet.",
    "pre-done": "Is this change ready for a pull request?",
}


async def checkpoint(
    work: Assignment, ship: Run, council: Council, draft: Draft, ticket_text: str
) -> None:
    """Record the risks. While a high one is open, only those who raised one are asked."""
    shipment, services = ship.shipment, work.services
    assert shipment
    plan = _panel(council, shipment, draft.changes)
    if plan is None:
        return
    question = f"{QUESTIONS[shipment.phase]}\n\nThe plan:\n{shipment.plan}"
    name = f"{ship.id}-{shipment.step}"
    run = services.archive.load(name) or work.new_run(
        kind="consult", target=ship.target, question=f"{ship.target}: {question}", plan=plan
    ).model_copy(update={"id": name})
    shared = as_material(services, "\n\n".join([ticket_text, question, draft.diff()]))
    reminders = {
        risk.member: f"{prompts.RAISED_BEFORE}\n{quoted(risk.concern)}"
        for risk in shipment.open_risks
    }
    conversations = services.conversations(run, work.guard)
    await consult(services, run, conversations, draft.source(), shared, reminders)
    shipment.costs[run.id] = run.usage.cost_usd
    put_off_if_blocked(work, run)
    silent = [advice for advice in run.advice if advice.risk is None]
    if silent and (shipment.open_risks or 2 * len(silent) >= len(run.advice)):
        error = f"{silent[0].member} gave no answer at the checkpoint. {silent[0].concern}"
        services.finish(run, work.guard, error)
        raise CouncilError(error)
    services.finish(run, work.guard)
    for advice in silent:
        shipment.note(f"{advice.member} gave no answer at the {shipment.phase} checkpoint.")
    _record(shipment, run.advice)


def _panel(council: Council, shipment: Shipment, paths: Collection[str]) -> Plan | None:
    if shipment.open_risks:
        return advisers(council, [risk.member for risk in shipment.open_risks])
    everyone = advisers(council)
    if shipment.phase != "schema":
        return everyone
    narrow = [m for m in (*everyone.members, Catalogue(council).member(API_REVIEWER)) if m.paths]
    touched = [m.name for m in narrow if any(covers(m, path) for path in paths)]
    return advisers(council, touched or [everyone.members[0].name]) if paths else None


def _record(shipment: Shipment, answers: Sequence[Advice]) -> None:
    raised = {risk.member: risk for risk in shipment.open_risks}
    for advice in answers:
        earlier = raised.get(advice.member)
        if earlier and advice.risk == "high":
            earlier.concern, earlier.recommendation = advice.concern, advice.recommendation
        elif earlier:
            earlier.resolved = True
        elif advice.risk and advice.risk != "none":
            said = advice.model_dump(exclude={"risk"})
            shipment.risks.append(Risk(phase=shipment.phase, level=advice.risk, **said))
