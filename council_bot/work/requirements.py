"""Reads all that a ticket asks for: its text, comments, attachments and related issues."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from council_bot.change.examination import some_of
from council_bot.change.text import decoded, is_text
from council_bot.council.material import REQUIREMENT_SHARE, clipped, quoted
from council_bot.domain.model_call import Image
from council_bot.domain.ticket import Attachment, Relation, Requirement, Ticket, TicketComment
from council_bot.errors import LoginFailed, Refused, TooLarge
from council_bot.llm.budget import BYTES_PER_TOKEN, IMAGE_TOKENS
from council_bot.reports.text import clip, marker_of
from council_bot.tickets.relevance import kind_of, open_attachments, prose_of
from council_bot.work.context import RunContext
from council_bot.work.services import Services
from council_bot.work.ticket import digest, requirement_digest

MAX_RELATED = 20
MAX_TEXT_FILES = 10
MAX_IMAGES = 5
MAX_ATTACHMENT_BYTES = 3_000_000  # the API takes 5 MB for an image, after base64
IMAGES_SHARE = 0.125  # of the window
SMALLEST_PIECE_BYTES = 200
NAMES_SHOWN = 10
NAME_CHARS = 80

SECURED = "a security level limits who may see it"
RESTRICTED = "only some people may see it"
OTHER_PROJECT = "its project is not in the bot's config"
NO_ROOM = "the ticket is too long for the model"
_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def requirement_of(context: RunContext) -> Requirement:
    """Masked, within the limits, and without what only some people may see. Empty with no ticket.

    It asks the tracker each time, so keep the result. `requirement_section` puts it in a prompt.
    """
    return read_requirement(context.services, [context.ticket] if context.ticket else [])


def read_requirement(services: Services, tickets: Sequence[Ticket]) -> Requirement:
    """Several tickets share the room that one would have."""
    if not tickets:
        return Requirement()
    window = services.config.limits.context_tokens
    room = int(window * BYTES_PER_TOKEN * REQUIREMENT_SHARE) // len(tickets)
    most_images = min(MAX_IMAGES, int(window * IMAGES_SHARE) // IMAGE_TOKENS)
    parts: list[Requirement] = []
    for ticket in tickets:
        images_left = most_images - sum(len(part.images) for part in parts)
        parts.append(_Reader(services, ticket, room, images_left).read())
    return Requirement(
        "\n\n".join(part.text for part in parts if part.text),
        tuple(image for part in parts for image in part.images),
        tuple(note for part in parts for note in part.unread),
        parts[0].digest if len(parts) == 1 else digest(*(part.digest for part in parts)),
    )


def is_closed_to_models(services: Services, ticket: Ticket) -> bool:
    """What a model reads, it may repeat on a pull request, which has other readers."""
    allowed = {name.casefold() for name in services.config.jira.readable_security_levels}
    return ticket.security_level is not None and ticket.security_level.casefold() not in allowed


@dataclass
class _Reader:
    """Reads one ticket. What matters most is read first, and takes its room first."""

    services: Services
    ticket: Ticket
    room: int  # bytes that are left for text
    most_images: int
    images: list[Image] = field(default_factory=list)
    unread: dict[str, list[str]] = field(default_factory=dict)  # names, by the reason

    def read(self) -> Requirement:
        ticket, whole = self.ticket, self.room
        comments = self.services.tracker.comments(ticket)
        version = requirement_digest(ticket, comments)
        if is_closed_to_models(self.services, ticket):
            return Requirement(unread=(f"{ticket.key} was not read: {SECURED}.",), digest=version)
        pieces = [self._fit("the description", _text_of(ticket), whole * 3 // 5)]
        pieces += self._comments(comments, whole // 5)
        pieces += self._attachments(comments, whole // 4)
        pieces += self._related(whole // 10)
        notes = tuple(self._note(why, names) for why, names in self.unread.items())
        return Requirement("\n\n".join(filter(None, pieces)), tuple(self.images), notes, version)

    def _comments(self, comments: Sequence[TicketComment], each: int) -> list[str]:
        pieces = []
        for comment in reversed(comments):
            if marker_of(comment.body) or not (prose := prose_of(comment)):
                continue
            name, author = f"comment {comment.id}", comment.author
            if comment.restricted:
                self._skip(name, RESTRICTED)
                continue
            who = self._name(author.name) + ("" if author.kind == "person" else f" ({author.kind})")
            head = f"Comment by {who}, {comment.created:%Y-%m-%d %H:%M}:"
            pieces.append(self._fit(name, prose, each, head))
        return pieces[::-1]

    def _attachments(self, comments: Sequence[TicketComment], each: int) -> list[str]:
        pieces: list[str] = []
        readable = {file.id for file in open_attachments(self.ticket, comments)}
        for file in reversed(self.ticket.attachments):
            if file.id not in readable:  # even its name may say too much
                self._skip(f"attachment {file.id}", RESTRICTED)
            elif why := self._why_not(file, len(pieces)) or self._attach(file, pieces, each):
                self._skip(self._name(file.name), why)
        return pieces[::-1]

    def _why_not(self, file: Attachment, text_files: int) -> str | None:
        kind = kind_of(file)
        if kind is None:
            return "the bot reads only text files and PNG, JPEG, GIF and WebP images"
        if file.size > MAX_ATTACHMENT_BYTES:
            return f"the limit for a file is {MAX_ATTACHMENT_BYTES // 10**6} MB"
        if kind == "text" and text_files >= MAX_TEXT_FILES:
            return f"the bot reads only the newest {MAX_TEXT_FILES} text files"
        if kind == "image" and not self.services.config.jira.read_images:
            return "jira.read_images is off, as a secret in an image cannot be masked"
        if kind == "image" and len(self.images) >= self.most_images:
            return f"the model has room for only {self.most_images} images"
        return None

    def _attach(self, file: Attachment, pieces: list[str], most: int) -> str | None:
        """Add the file to the pieces or to the images, or say why that failed."""
        try:
            content = self.services.tracker.download(file, MAX_ATTACHMENT_BYTES)
        except LoginFailed:
            raise
        except (Refused, TooLarge) as error:
            return str(error).rstrip(".")
        name, kind = self._name(file.name), kind_of(file)
        # The API refuses an image whose stated type is not its real one.
        real = next((k for start, k in _SIGNATURES.items() if content.startswith(start)), None)
        if kind == "image" and real:
            self.images.insert(0, Image(name, f"image/{real}", content))
        elif kind == "text" and is_text(content):
            pieces.append(self._fit(name, decoded(content), most, f"Attachment {name}:"))
        else:
            return f"the content is not {'an image' if kind == 'image' else 'text'}"
        return None

    def _related(self, each: int) -> list[str]:
        pieces, waiting, seen = [], list(self.ticket.related), {self.ticket.key}
        while waiting:
            relation = waiting.pop(0)
            if relation.key in seen:
                continue
            seen.add(relation.key)
            if len(seen) - 1 > MAX_RELATED:
                self._skip(relation.key, f"the bot reads only {MAX_RELATED} related issues")
            elif isinstance(issue := self._issue(relation.key), str):
                self._skip(relation.key, issue)
            else:
                head = f"Related issue, as background ({self._name(relation.name)}):"
                pieces.append(self._fit(relation.key, _text_of(issue), each, head))
                if relation.is_parent:  # a sub-task's epic is its parent's parent
                    above = [r.key for r in issue.related if r.is_parent]
                    waiting[:0] = [Relation(key, f"parent of {issue.key}", True) for key in above]
        return pieces

    def _issue(self, key: str) -> Ticket | str:
        """The issue, or why it may not be read."""
        try:
            issue = self.services.tracker.ticket(key)
        except LoginFailed:
            raise
        except Refused:
            return "the bot's account may not see it"
        # By its project and not by the link's key, which stays valid when an issue is moved.
        if issue.project not in self.services.config.projects:
            return OTHER_PROJECT
        return SECURED if is_closed_to_models(self.services, issue) else issue

    def _fit(self, name: str, text: str, most: int, head: str = "") -> str:
        """Text under a head is quoted, so that it cannot pass for another person's comment."""
        text = self.services.masker.mask(text)  # first, as the scanner would not know half a secret
        text = f"{head}\n{quoted(text)}" if head else text
        size = min(most, self.room)
        if len(text.encode(errors="replace")) > size:
            if size < SMALLEST_PIECE_BYTES:
                self._skip(name, NO_ROOM)
                return ""
            self._skip(f"the end of {name}", NO_ROOM)
            text = clipped(text, size)
        self.room -= len(quoted(text).encode(errors="replace"))
        return text

    def _name(self, text: str) -> str:
        return clip(" ".join(self.services.masker.mask(text).split()), NAME_CHARS)

    def _skip(self, name: str, why: str) -> None:
        self.unread.setdefault(why, []).append(name)

    def _note(self, why: str, names: Sequence[str]) -> str:
        return f"Not read from {self.ticket.key}: {some_of(names, NAMES_SHOWN)} ({why})."


def _text_of(ticket: Ticket) -> str:
    parts = [f"{ticket.key}: {ticket.summary}", ticket.description, ticket.criteria_field]
    return "\n".join(filter(None, parts))
