"""What a comment on a ticket or a pull request asks of the bot."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from council_bot.change.source import MASK
from council_bot.tickets.markup import backticked, clean, stretches, uncolored, unescaped

# Room for a hundred finding ids or a long reason. What follows on the line is left out.
MAX_LINE_CHARS = 2_000

_COMMAND = re.compile(
    rf"(?:(/)council|(/?)jira):([a-z][\w-]*|{re.escape(MASK)})(.*)", re.IGNORECASE | re.ASCII
)
_SPACED = re.compile(r"/council(?:\s+|$)(\S*)", re.IGNORECASE)
_WORD = re.compile(rf"(?:{re.escape(MASK)}|\S)+")
_LEADING_CODE = re.compile(r"\A(`+)([^`]*)\1")
# An id, a commit or paths before a person's sentence.
_CODE_BEFORE_PROSE = re.compile(r"(?i)\A\s*`(F-\w+|[0-9a-f]{6,40}|paths?:[^`]*)`")
_TICKET_NUMBER = re.compile(r"-\d+$")
OWN_NAME = "@council-bot"  # works whatever the account is called

_BLOCKS = MarkdownIt("commonmark").disable("inline")
# Quotes that CommonMark does not know: GitLab's fence, and HTML with blank lines in it.
_OTHER_QUOTES = re.compile(r"(?ims)^>>>\s*?$.*?(?:^>>>\s*?$|\Z)|<blockquote.*?(?:</blockquote>|\Z)")
_CODE_SPAN = re.compile(r"(?<!`)(`+)[^`]+\1")
_CODE_OR_ESCAPE = re.compile(rf"{_CODE_SPAN.pattern}|\\.")
# "@bot help me with this" is a question, so these words are commands only in their plain form.
_SPOKEN_COMMAND = re.compile(
    r"(?i)(?:please )?(?:(review|council|iterate|status|cancel|help)"
    r"(?:,? (?:this|it|again|now|please))*[.!?]*|((?:dismiss|remember|ask) .+))"
)


@dataclass(frozen=True)
class Command:
    action: str  # one of the given names, or "unknown"
    arguments: list[str]  # the rest of the line, split at spaces
    word: str  # what followed "jira:", in lower case


def parse_command(
    body: str, names: Collection[str] = (), mask: Callable[[str], str] = str
) -> Command | None:
    """The first command that starts a line, outside quotes and code blocks.

    `mask` sees the line without Jira's escapes, and before a cut or lower case could hide a secret.
    """
    # A block leaves a mark, so that what follows it on its last line does not start a line.
    prose = "".join("\ufffc" if block else text for block, text in stretches(clean(body)))
    for line in prose.split("\n"):
        if command := _command_in_line(unescaped(backticked(uncolored(line))), names, mask):
            return command
    return None


def _command_in_line(
    line: str, names: Collection[str], mask: Callable[[str], str]
) -> Command | None:
    """The command that a line starts with. The line is plain text, with code in backticks."""
    plain = _LEADING_CODE.sub(r"\2", line.strip()).strip()
    if spaced := _SPACED.match(plain):  # "/council status", or "/council" with or without a preset
        named = spaced[1].lower().rstrip(".,:!") in names
        plain = ("/jira:" if named else "/jira:council ") + plain[spaced.start(1) :]
    if not (_COMMAND.match(plain) and (match := _COMMAND.match(mask(plain)[:MAX_LINE_CHARS]))):
        return None
    slash, word, rest = match[1] or match[2], match[3].lower(), match[4].partition("\ufffc")[0]
    if not slash and _TICKET_NUMBER.search(word):
        return None  # "Jira:PAY-12" names a ticket
    arguments = _arguments(_CODE_BEFORE_PROSE.sub(r"\1", rest))
    return Command(word if word in names else "unknown", arguments, word)


def _arguments(rest: str) -> list[str]:
    """Without the punctuation that a person puts around ids and presets; a reason keeps its own."""
    spaced = re.sub(r"(?i)(?<=F-[0-9a-f]{6})[,;:.]", " ", rest.lstrip(".,:;!?"))
    words: list[str] = _WORD.findall(spaced)
    return [words[0].rstrip(".,!") or words[0]] if len(words) == 1 else words


class Asked(NamedTuple):
    command: Command
    mention: bool  # it names the bot in place of /jira:


def read_comment(
    body: str,
    names: Collection[str],
    mentions: Collection[str],
    mask: Callable[[str], str] = str,
    *,
    in_thread: bool = False,
) -> Asked | None:
    """The command or question in a comment, if any. `mentions` are the ways to name the bot.

    Outside the bot's own threads, a mention must start a line.
    """
    spellings = "|".join(map(re.escape, [*mentions, OWN_NAME]))
    mention = re.compile(rf"(?i)(?<![\w/])(?:{spellings})(?![\w/-]|\.\w)[,:]?\s*")
    lines = list(_prose(body))
    for line in lines:
        start = mention.match(line)
        rest = line[start.end() :] if start else line
        if command := _command(rest, names, mask):
            return Asked(command, mention=False)
        spoken = _SPOKEN_COMMAND.fullmatch(rest) if start else None
        if spoken and (command := _command(f"/jira:{spoken[1] or spoken[2]}", names, mask)):
            return Asked(command, mention=True)
    find = mention.search if in_thread else mention.match
    if any(find(_CODE_SPAN.sub("code", line)) for line in lines):
        question = mask(mention.sub("", "\n".join(lines)))[:MAX_LINE_CHARS]
        return Asked(Command("ask", question.split(), "ask"), mention=True)
    return None


def _command(line: str, names: Collection[str], mask: Callable[[str], str]) -> Command | None:
    """In Markdown, a backslash escapes nothing inside code."""
    plain = _CODE_OR_ESCAPE.sub(lambda it: it[0] if it[1] else unescaped(it[0]), clean(line))
    return _command_in_line(plain, names, mask)


def _prose(body: str) -> Iterator[str]:
    """The lines that are outside quotes, lists, code blocks and HTML."""
    text = _OTHER_QUOTES.sub("\n", body.lstrip("\ufeff"))
    for opening, token in pairwise(_BLOCKS.parse(text)):
        if opening.type == "paragraph_open" and opening.level == 0:
            content = _CODE_SPAN.sub(lambda it: "code" if "\n" in it[0] else it[0], token.content)
            yield from (line.strip() for line in content.split("\n"))
