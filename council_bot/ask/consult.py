"""A consultation: members read a question or a plan, and each reports its biggest risk."""

from collections.abc import Mapping, Sequence
from functools import partial

from council_bot.change.source import Source
from council_bot.config.council import Council
from council_bot.council import prompts
from council_bot.council.answers import ConsultReport
from council_bot.council.material import CHANGE_SHARE, quoted
from council_bot.council.part_review import ModelSession
from council_bot.domain.finding import SEVERITIES
from council_bot.domain.member import Member
from council_bot.domain.model_call import Image
from council_bot.domain.run import RISKS, Advice, Plan
from council_bot.domain.verdict import Failure
from council_bot.errors import ConfigError, TooLarge
from council_bot.llm.budget import BYTES_PER_TOKEN
from council_bot.llm.conversation import Conversations
from council_bot.llm.tool import Workspace
from council_bot.members.catalogue import Catalogue
from council_bot.work.guard import together
from council_bot.work.services import Services

BUILDER_PRESET = "builder"


def consultation_plan(council: Council, names: Sequence[str] = ()) -> Plan:
    catalogue = Catalogue(council)
    _, preset = catalogue.preset(BUILDER_PRESET)
    members = catalogue.seats(names or preset.members)
    if not members:
        raise ConfigError("The secrets scanner gives no advice. Name another member.")
    return Plan(
        preset=BUILDER_PRESET,
        protocol="rapid-fire",
        members=members,
        timeout=council.timeout or preset.timeout,
        depth=council.depth,
        model=council.model,
    )


def as_material(services: Services, question: str) -> str:
    limit = int(services.config.limits.context_tokens * BYTES_PER_TOKEN * CHANGE_SHARE)
    if len(question.encode(errors="replace")) > limit:
        raise TooLarge(f"The question is longer than {limit:,} bytes. Shorten it, or ask in parts.")
    return f"## The question or plan (material)\n{quoted(services.masker.mask(question))}"


async def consult(
    services: Services,
    plan: Plan,
    conversations: Conversations,
    source: Source,
    shared: str,
    reminders: Mapping[str, str] | None = None,
    images: Sequence[Image] = (),
) -> list[Advice]:
    """Each member's advice. `reminders` tell a member what it said the last time."""
    workspace = Workspace(source, outliner=services.syntax)
    session = ModelSession(
        plan, services.config, source, conversations, workspace=workspace, images=images
    )

    async def ask(member: Member) -> Advice:
        task = "\n".join(filter(None, [prompts.CONSULT, (reminders or {}).get(member.name)]))
        role = prompts.briefing(member, plan.members, task)
        answer = await session.ask(
            conversations.journal.run.id,
            "consultation",
            shared,
            role,
            ConsultReport,
            plan.timeout,
            member.model,
            name=member.name,
        )
        return _advice(member, answer)

    return await together(*map(ask, plan.members))


def _advice(member: Member, answer: ConsultReport | Failure) -> Advice:
    advice = partial(Advice, member=member.name)
    if isinstance(answer, Failure):
        return advice(risk=None, concern=answer.why)
    raised = [entry for entry in answer.findings if entry.type != "approval"]
    if unreadable := next((entry for entry in raised if entry.fault), None):
        why = f"Its concern could not be read, so ask again. It wrote: {unreadable.content}"
        return advice(risk=None, concern=why)
    if not raised and answer.vote and answer.vote.decision == "request_changes":
        why = f"This member objected, but gave no usable reason. Ask again. {answer.summary}"
        return advice(risk=None, concern=why.strip())
    if not raised:
        return advice(risk="none", concern="None.", recommendation=answer.summary or "Go ahead.")
    worst = min(raised, key=lambda entry: (SEVERITIES.index(entry.severity), -entry.confidence))
    remedy = worst.suggestion or answer.summary
    return advice(risk=RISKS[worst.severity], concern=worst.content, recommendation=remedy)
