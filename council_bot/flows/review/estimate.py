"""What a review would do and cost, worked out without calling a model."""

from council_bot.council import prompts
from council_bot.council.budget import FRAMING_TOKENS, tokens_in
from council_bot.council.calls import Usage
from council_bot.council.history import History
from council_bot.council.plan import covers
from council_bot.flows.review.briefing import material_for, parts_of
from council_bot.flows.review.coverage import file_state
from council_bot.flows.review.subject import Subject
from council_bot.members.prices import cost, price_of
from council_bot.reports.preview import Estimate

TYPICAL_REPLY_TOKENS = 3_000


def estimate(subject: Subject) -> Estimate:
    """For the first round, with one turn for each member."""
    plan, change = subject.plan, subject.checkout.change
    history = History(change, subject.source)
    material = material_for(subject, history)
    parts = parts_of(subject, history) if plan.model else []
    usd = 0.0
    for part in parts:
        shared = tokens_in(prompts.SYSTEM + material.shared(part)) + FRAMING_TOKENS
        cached = set()
        for member in plan.members:
            if not any(covers(member, file.path) for file in part):
                continue
            model = member.model or subject.council.model
            usage = Usage(
                input_tokens=tokens_in(member.brief),
                output_tokens=TYPICAL_REPLY_TOKENS,
                cache_read_tokens=shared if model in cached else 0,
                cache_write_tokens=0 if model in cached else shared,
            )
            usd += cost(usage, price_of(model, subject.services.config.prices, shared))
            cached.add(model)
    return Estimate(
        target=subject.pull.url if subject.pull else "",
        head=change.head,
        plan=plan,
        files=[file_state(subject, file) for file in change.files],
        parts=len(parts),
        first_round_usd=round(usd, 4),
        cap_usd=subject.services.config.limits.usd_per_run,
        notes=subject.notes,
    )
