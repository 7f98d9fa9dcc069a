"""What a review reads of each changed file, and what that would cost."""

import json
from collections.abc import Sequence
from functools import partial

from council_bot.change.diff import ChangedFile
from council_bot.council import prompts
from council_bot.council.answers import REPORT, VERIFY
from council_bot.council.history import History
from council_bot.council.part_review import PartReview
from council_bot.council.plan import REQUIREMENTS_REVIEWER, covers
from council_bot.domain.finding import finding_id
from council_bot.domain.member import Member
from council_bot.domain.model_call import Usage
from council_bot.domain.verdict import FileState
from council_bot.llm.budget import FRAMING_TOKENS, IMAGE_TOKENS, tokens_in
from council_bot.llm.tool import all_definitions
from council_bot.members.prices import cost, price_of
from council_bot.reports.terminal import Estimate
from council_bot.review.briefing import material_for, parts_of
from council_bot.work.review_input import ReviewInput

UNREAD = {
    "timeout": "time ran out",
    "run_budget": "the run's budget was used up",
    "day_budget": "the daily budget was used up",
}
TYPICAL_REPLY_TOKENS = 3_000


def account_for_files(inputs: ReviewInput, reviews: Sequence[PartReview]) -> list[FileState]:
    missed = {
        file.path: UNREAD.get(review.failures[0].cause, "no member answered")
        for review in reviews
        for file in review.part
        if review.failures and not _is_covered(file, review.present)
    }
    return [file_state(inputs, f, missed.get(f.path)) for f in inputs.checkout.change.files]


def file_state(inputs: ReviewInput, file: ChangedFile, missed: str | None = None) -> FileState:
    plan = inputs.plan
    state = partial(
        FileState, path=file.path, old_path=file.old_path, added=file.added, deleted=file.deleted
    )
    if skipped := inputs.why_skipped(file):
        return state(state="skipped", why=skipped)
    uncovered = plan.model and not _is_covered(file, plan.members)
    if why := inputs.why_unreadable(file) or (uncovered and "no member of this review covers it"):
        # A submodule has no blob, and its added line names its commit.
        content = file.blobs[1] or [line.text for line in file.lines() if line.sign == "+"]
        name = finding_id("unreadable", file.path, content or file.blobs[0], file.executable)
        return state(state="unread", why=why, id=name)
    if missed:
        return state(state="unread", why=missed)
    return state(state="reviewed", why=None if plan.model else "by analyzers only")


def _is_covered(file: ChangedFile, members: Sequence[Member]) -> bool:
    return any(covers(each, file.path) and each.name != REQUIREMENTS_REVIEWER for each in members)


def estimate(inputs: ReviewInput, history: History | None = None) -> Estimate:
    """For the first round, with one turn for each member."""
    plan, change = inputs.plan, inputs.checkout.change
    history = history or History(change, inputs.source)
    material = material_for(inputs, history)
    parts = parts_of(inputs, history) if plan.model else []
    tools = json.dumps([vars(tool) for tool in (*all_definitions().values(), REPORT, VERIFY)])
    usd = 0.0
    for part in parts:
        shared = tokens_in(tools + prompts.SYSTEM + material.shared(part) + prompts.MEMBERS)
        shared += FRAMING_TOKENS + len(inputs.requirement.images) * IMAGE_TOKENS
        cached = set()
        for member in (m for m in plan.members if any(covers(m, file.path) for file in part)):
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
