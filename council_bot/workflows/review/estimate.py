"""What a review would do and cost, worked out without calling a model."""

import json

from council_bot.context.review_input import ReviewInput
from council_bot.council.plan import covers
from council_bot.council.prompting import prompts
from council_bot.council.rereview.history import History
from council_bot.council.tools import REPORT, VERIFY
from council_bot.domain.model_call import Usage
from council_bot.llm.budget import FRAMING_TOKENS, IMAGE_TOKENS, tokens_in
from council_bot.llm.tool import all_definitions
from council_bot.members.prices import cost, price_of
from council_bot.reports.preview import Estimate
from council_bot.workflows.review.briefing import material_for, parts_of
from council_bot.workflows.review.coverage import file_state

TYPICAL_REPLY_TOKENS = 3_000


def estimate(inputs: ReviewInput, history: History | None = None) -> Estimate:
    """For the first round, with one turn for each member."""
    plan, change = inputs.plan, inputs.checkout.change
    history = history or History(change, inputs.source)
    material = material_for(inputs, history)
    parts = parts_of(inputs, history) if plan.model else []
    tools = json.dumps([vars(tool) for tool in (*all_definitions().values(), REPORT, VERIFY)])
    usd = 0.0
    for part in parts:
        shared = tokens_in(tools + prompts.SYSTEM + material.shared(part)) + FRAMING_TOKENS
        shared += len(inputs.requirement.images) * IMAGE_TOKENS
        cached = set()
        for member in plan.members:
            if not any(covers(member, file.path) for file in part):
                continue
            model = member.model or inputs.council.model
            usage = Usage(
                input_tokens=tokens_in(member.brief),
                output_tokens=TYPICAL_REPLY_TOKENS,
                cache_read_tokens=shared if model in cached else 0,
                cache_write_tokens=0 if model in cached else shared,
            )
            usd += cost(usage, price_of(model, inputs.services.config.prices, shared))
            cached.add(model)
    return Estimate(
        target=inputs.pull.url if inputs.pull else "",
        head=change.head,
        plan=plan,
        files=[file_state(inputs, file) for file in change.files],
        parts=len(parts),
        first_round_usd=round(usd, 4),
        cap_usd=inputs.services.config.limits.usd_per_run,
        notes=inputs.notes,
    )
