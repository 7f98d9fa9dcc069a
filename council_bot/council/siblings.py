"""The ticket's other pull requests: members may read them, but not repeat their code."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from council_bot.change.diff import ChangedFile
from council_bot.change.listing import heading, listing
from council_bot.change.source import Source
from council_bot.council.material import clipped
from council_bot.domain.pull_request import PullRequest, Relation

TELLING_LENGTH = 16  # shorter lines are braces and keywords, which give nothing away
WITHHELD = "[code from another repository]"
_CODE_SPAN = re.compile(r"`([^`\n]+)`")
_NAME = re.compile(r"[\w./:-]+(\(\))?")
_RELATIONS: dict[Relation | None, str] = {
    "parent": "This is the parent. The pull request under review is stacked on it, builds on its "
    "code, and is merged after it.",
    "child": "This one is stacked on the pull request under review and is merged after it, so the "
    "pull request under review must work without it.",
}
_DRAFT = "This is a draft. It may still change, and its code meets no acceptance criterion."


@dataclass(frozen=True)
class Sibling:
    pull: PullRequest
    files: Sequence[ChangedFile]  # masked
    source: Source
    relation: Relation | None = None  # what it is to the pull request under review


def described(siblings: Sequence[Sibling], size: int) -> str:
    texts = []
    for each in siblings:
        facts = filter(None, [_RELATIONS.get(each.relation), _DRAFT if each.pull.draft else ""])
        lines = [
            f"In {each.pull.ref.label}:",
            *facts,
            *map(heading, each.files),
            listing(each.files),
        ]
        texts.append(clipped("\n".join(lines), size // len(siblings)))
    return "\n\n".join(texts)


def withholding(
    pull: PullRequest | None, own: Sequence[ChangedFile], siblings: Sequence[Sibling]
) -> Callable[[str], str]:
    """Takes other repositories' code out of a text, as this one's readers may have no right to it.

    Names stay: a broken call cannot be explained without them.
    """
    home = (pull.ref.forge, pull.ref.repository) if pull else None
    abroad = [s for s in siblings if (s.pull.ref.forge, s.pull.ref.repository) != home]
    if not abroad:
        return str
    ours = "\n".join(_lines(own))
    theirs = sorted({line for s in abroad for line in _lines(s.files)}, key=len, reverse=True)
    all_theirs = "\n".join(theirs)

    def foreign(code: str) -> bool:
        return len(code) >= TELLING_LENGTH and not _NAME.fullmatch(code) and code not in ours

    def withhold(text: str) -> str:
        for line in theirs:
            if line in text and foreign(line):
                text = text.replace(line, WITHHELD)
        return _CODE_SPAN.sub(
            lambda span: WITHHELD if span[1] in all_theirs and foreign(span[1]) else span[0], text
        )

    return withhold


def _lines(files: Sequence[ChangedFile]) -> list[str]:
    return [line.text.strip() for file in files for line in file.lines()]
