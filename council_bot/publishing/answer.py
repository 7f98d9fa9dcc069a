"""The answer to a comment on a pull request: one reply in the same place, edited later."""

from contextlib import suppress

from council_bot.context.guard import with_retries
from council_bot.context.run_context import RunContext
from council_bot.domain.pull_request import PullComment, PullRequest
from council_bot.errors import Refused
from council_bot.publishing.threads import own_marker
from council_bot.reports.markup.marker import stamp_markdown
from council_bot.reports.replies.message import Message, as_markdown

ANSWER = "answer-"


async def upsert_answer(
    context: RunContext,
    pull: PullRequest,
    asked: PullComment,
    request_id: str,
    message: Message,
    *,
    only_if_new: bool = False,
    only_if_there: bool = False,
    unfinished: bool = False,
) -> None:
    forge, write = context.services.forges.of(pull.ref), context.guard.write
    marker = ANSWER + request_id
    text = as_markdown(message, forge.dialect)
    body = stamp_markdown(text, marker, forge.dialect, unfinished=unfinished)

    def put() -> None:
        there = [comment for comment in forge.comments(pull) if own_marker(comment) == marker]
        if not there and not only_if_there:
            write(forge.reply, pull, asked, body)
        elif there and there[0].body != body and not only_if_new:
            write(forge.edit_comment, pull, there[0], body)
        # Only a worker that was frozen in the middle of a write can have left a second.
        for duplicate in there[1:]:
            with suppress(Refused):
                write(forge.delete_comment, pull, duplicate)

    try:
        if context.guard.writes:
            await with_retries(put)
    except Refused as error:  # such as a locked conversation, which must not stop the work
        context.services.progress(f"The answer on {pull.ref.label} could not be posted. {error}")
