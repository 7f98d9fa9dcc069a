"""Which comments and attachments matter: to a ticket's requirement, or as a question to the bot."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Literal

from council_bot.domain.ticket import Attachment, Ticket, TicketComment
from council_bot.errors import TooLarge
from council_bot.tickets.commands import parse_command
from council_bot.tickets.markup import clean, unescaped

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
# Jira takes a file's type from the browser, which knows none for many kinds of text.
TEXT_SUFFIXES = (
    *(".txt", ".md", ".rst", ".log", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".toml"),
    *(".ini", ".sql", ".diff", ".patch", ".feature", ".proto", ".graphql", ".py", ".js", ".ts"),
)
# Whole phrases, because the same words can ask for something: "will fix", but "will you fix".
_SMALL_TALK = {
    "courtesy": r"(?:many )?(?:thanks?(?: you)?|thx|ty|cheers)(?: (?:so|very) much| a lot)?"
    r"(?: for (?:the |your )?(?:answer|catch|explaining|explanation|fix|help|review|this|update))?"
    r"|(?:looks? )?(?:very |so )?(?:awesome|cool|good|great|nice|perfect)"
    r"(?: (?:catch|find|job|point|work|to me))?|well done|lgtm|ok|okay|noted|understood|got it"
    r"|(?:(?:it|that|this)(?:'s)? )?(?:very )?(?:makes sense|helps|helped|helpful)"
    r"|on it|(?:i'll|i will|will) (?:do|fix)(?: it| that| this)?|done|fixed(?: it| that| this)?"
    r"|pushed|merged|approved|review(?:ed|ing)|hi|hello|all|team|everyone|bot|and|now|fyi|cc"
    r"|\[~[^\[\]]*\]|@[^\s?]+|\+1|:[\w+-]+:|\([y/]\)|:d",
    "agreement": r"yes|yep|sure|(?:that's |you're )?right|(?:i )?agreed?",
    "reminder": r"ping|bump|(?:any )?(?:updates?|news)(?: on (?:it|this))?|please|ptal|take a look"
    r"|(?:this )?(?:is )?ready(?: for)?|review(?: it| this)?|see|here(?: is)?"
    r"|(?:the |this )?(?:pr|mr|pull request)(?: is)?|https?://[^\s|\]]+|smart-link",
    "other": r"\w+",
}
_PHRASE = re.compile(
    "|".join(rf"(?P<{kind}>{phrases})(?!\w)" for kind, phrases in _SMALL_TALK.items())
)


def _kinds_of_talk(text: str) -> set[str | None]:
    """Which keys of `_SMALL_TALK` the text is made of. Punctuation and emoji are of no kind."""
    folded = " ".join(text.casefold().replace("\u2019", "'").split())
    return {phrase.lastgroup for phrase in _PHRASE.finditer(folded)}


def needs_no_answer(text: str) -> bool:
    """Whether a comment only thanks or agrees, as in "Good catch, thanks!" or a thumbs-up."""
    return "?" not in text and _kinds_of_talk(text) <= {"courtesy", "agreement"}


def prose_of(comment: TicketComment) -> str:
    """Its text without the lines that give the bot a command."""
    try:
        if not parse_command(comment.body):
            return comment.body.strip()
    except TooLarge:
        return comment.body
    lines = clean(comment.body).split("\n")
    return "\n".join(line for line in lines if not parse_command(line)).strip()


def may_change_the_requirement(comment: TicketComment) -> bool:
    """In doubt it does: a needless review costs less than an approval of the wrong thing."""
    if comment.restricted or comment.author.kind != "person":
        return False
    prose = prose_of(comment)
    has_command = prose != comment.body.strip()
    command = parse_command(comment.body, ("dismiss", "ask")) if has_command else None
    if command and command.action != "unknown":  # further lines belong to the command
        return False
    # Agreement is no small talk here: it may answer a question about the requirement.
    return not _kinds_of_talk(prose) <= {"courtesy", "reminder"}


def kind_of(attachment: Attachment) -> Literal["image", "text"] | None:
    """How a model can read the attachment, or None if it cannot."""
    suffix = PurePosixPath(attachment.name).suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return "image"
    if suffix in TEXT_SUFFIXES or attachment.media_type.startswith("text/"):
        return "text"
    return "image" if attachment.media_type in ("image/png", "image/jpeg") else None


def open_attachments(ticket: Ticket, comments: Sequence[TicketComment]) -> list[Attachment]:
    """Those that everyone on the ticket may see. Only its name ties a file to a comment.

    On a service desk, a file is internal until a customer adds it or a public text shows it.
    """
    if not ticket.attachments:
        return []
    hidden = "\n".join(c.body for c in comments if c.restricted)
    public = "\n".join([ticket.description, *(c.body for c in comments if not c.restricted)])
    hidden, public = (f"{text}\n{unescaped(text)}" for text in (hidden, public))

    def is_shared(file: Attachment) -> bool:
        return file.by_customer or f"!{file.name}" in public or f"^{file.name}]" in public

    return [
        file
        for file in ticket.attachments
        if file.name not in hidden and (not ticket.service_desk or is_shared(file))
    ]
