"""The checkpoint: the council reviews the Builder's work at the end of each phase."""

import re
from collections.abc import Collection, Sequence

from council_bot.ask.consult import as_material, consult, consultation_plan
from council_bot.config.council import Council
from council_bot.council.material import quoted
from council_bot.council.plan import covers
from council_bot.domain.run import Advice, Consultation, Plan, Run
from council_bot.domain.shipment import Risk, Shipment
from council_bot.domain.ticket import Requirement
from council_bot.errors import CouncilError, TooLarge
from council_bot.fix.draft import Draft
from council_bot.members.catalogue import Catalogue
from council_bot.work.context import RunContext
from council_bot.work.running import postpone_if_blocked, running, watched

API_REVIEWER = "api-reviewer"
SMALL_WORK_FILES = 3
FOR_LARGER_WORK = ("architecture-reviewer", "structure-reviewer")
_PATH = re.compile(r"(?<![\w./-])[\w./-]+(?:\.[a-z]{2,8}|(?<=\w\w)\.[ch]|/)(?![\w(/-])")
QUESTIONS = {
    "plan": "Is this plan sound? No code is written yet, so judge the plan alone.",
    "schema": "Are this schema and API sound? The logic and tests come later, so do not miss them.",
    "pre-done": "Is this whole change ready for a pull request? Its checks have been run.",
}
RAISED_BEFORE = """\
You rated this a high risk before. Give critical again only if it still stands, in the work as \
it is now:"""


async def checkpoint(context: RunContext, ship: Run, draft: Draft, wanted: Requirement) -> None:
    """Record the risks. While a high one is open, only those who raised one are asked."""
    services, shipment = context.services, ship.the_shipment
    if not (plan := _plan(draft.council, shipment, draft.changes)):
        return
    parts = [wanted.text, f"The plan:\n{shipment.plan}", draft.diff()]
    try:
        shared = as_material(services, "\n\n".join(filter(None, parts)))
    except TooLarge:
        raise TooLarge(
            "The ticket and its change are more than the council can read at once. "
            "Split the ticket, or raise limits.context_tokens if the model allows it."
        ) from None
    name = f"{ship.id}-{shipment.step}"
    question = f"{ship.target}, {shipment.phase} checkpoint. The plan:\n{shipment.plan}"
    run = services.sound_run(name) or context.new_run(kind="consult", target=ship.target)
    run.id, run.plan = name, run.plan or plan
    run.consultation = asked = run.consultation or Consultation(question=question)
    conversations = services.conversations(run, context.guard, build=context.the_ticket.id)
    tasks = {member.name: _task(shipment, member.name) for member in plan.members}
    with running(context, run):
        try:
            asking = consult(
                services, run.plan, conversations, draft.source(), shared, tasks, wanted.images
            )
            asked.advice = await watched(context, asking)
        finally:
            shipment.book(run.id, run.usage)
        postpone_if_blocked(context, run)
        _require_answers(run, shipment)
    _record(shipment, run.advice)


def _plan(council: Council, shipment: Shipment, changed: Collection[str]) -> Plan | None:
    """With the members whom the work concerns, and those who have raised a risk in it."""
    if shipment.open_risks:
        return consultation_plan(council, [risk.member for risk in shipment.open_risks])
    everyone = consultation_plan(council)
    members, paths = everyone.members, changed or set(_PATH.findall(shipment.plan))
    if shipment.phase == "schema":
        if not changed:
            return None
        members = [m for m in (*members, Catalogue(council).member(API_REVIEWER)) if m.paths]
    elif not paths:  # the plan names no file, so it may concern anyone
        return everyone
    elif len(paths) <= SMALL_WORK_FILES:
        members = [member for member in members if member.name not in FOR_LARGER_WORK]
    names = [member.name for member in members if any(covers(member, path) for path in paths)]
    names += [risk.member for risk in shipment.risks if shipment.phase == "pre-done"]
    return consultation_plan(council, list(dict.fromkeys(names)) or [everyone.members[0].name])


def _task(shipment: Shipment, member: str) -> str:
    lines = [f"This is the {shipment.phase} checkpoint of a build. {QUESTIONS[shipment.phase]}"]
    for risk in shipment.open_risks:
        if risk.member == member:
            lines += [RAISED_BEFORE, quoted(risk.concern)]
    return "\n".join(lines)


def _require_answers(run: Run, shipment: Shipment) -> None:
    """A minority may fail to answer, unless the cause is the budget or the member objects."""
    unanswered = {advice.member: advice.concern for advice in run.advice if advice.risk is None}
    causes = {e.role: e.failure.cause for e in run.exchanges.values() if e.failure}
    tolerated = not shipment.open_risks and 2 * len(unanswered) < len(run.advice)
    never = (None, "run_budget", "day_budget")
    missed = [member for member in unanswered if not tolerated or causes.get(member) in never]
    if not missed:
        return
    for exchange in run.exchanges.values():
        if exchange.role in unanswered:
            exchange.answer = None  # so that the next request asks again, and only these
    error = f"The checkpoint has no answer from {', '.join(missed)}.\n{unanswered[missed[0]]}"
    raise CouncilError(error)


def _record(shipment: Shipment, answers: Sequence[Advice]) -> None:
    raised = {risk.member: risk for risk in shipment.open_risks}
    known = {(risk.member, risk.concern) for risk in shipment.risks}
    for advice in answers:
        member, earlier = advice.member, raised.get(advice.member)
        if advice.risk is None:
            shipment.note(f"{member} gave no answer at the {shipment.phase} checkpoint.")
        elif earlier and advice.risk == "high":
            earlier.concern, earlier.recommendation = advice.concern, advice.recommendation
        elif earlier:
            earlier.resolved = True
        elif advice.risk == "high" or (
            advice.risk != "none" and (member, advice.concern) not in known
        ):
            said = advice.model_dump(exclude={"risk"})
            shipment.risks.append(Risk(phase=shipment.phase, level=advice.risk, **said))
