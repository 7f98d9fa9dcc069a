"""Reading Jira's wiki markup in linear time, and the links and ticket keys in text."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from council_bot.domain.pull_request import PullRequest
from council_bot.errors import TooLarge

# Jira's own limit on a text is 32,767 characters, which a site can raise.
MAX_TEXT_CHARS = 1_000_000

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff\u2060"))
# {{code}} is the word "code" in monospace, and no block.
_BLOCK_TAG = re.compile(
    r"(?<![\\{])\{(code|noformat|quote)(?::[^{}\n]*)?\}|^[ \t]*(```)(?![^`\n]*`)",
    re.IGNORECASE | re.MULTILINE,
)
_ESCAPE = re.compile(r"\\([!-/:-@\[\]-`{-~])")
_COLOR = re.compile(r"\{color(?::[^{}\n]*)?\}")
_MONOSPACE = re.compile(r"(?<!\{)\{\{(?:\{\})?((?:(?!\{\{).)+?)(?:\{\})?\}\}(?!\})|`([^`]+)`")
_LINK = re.compile(r"(?<!\\)\[(?:([^\[\]|]*)\|)?(https?://[^\[\]|]*)(?:\|[^\[\]]*)?\]")
_IMAGE = re.compile(r"![^\s!|]+\.(?:png|jpe?g|gif|svg)(?:\|[^!]*)?!", re.IGNORECASE)
_BRACED_EFFECT = re.compile(r"\{([*_+-])\}")
_EFFECTS = [
    re.compile(rf"(?<![^\W_])(?<![\\{sign}]){run}(?=\S)([^{sign}]*[^\s\\{sign}]){run}(?![^\W_])")
    for sign, run in (("*", r"\*\*?"), ("_", "_"), ("+", r"\+"))
]
# No pull request's address comes near this, so a longer one is passed over.
MAX_URL_CHARS = 2_000

_URL = re.compile(r"""https?://[^\s|\[\]<>"`{}\\\u2018-\u201d]+""", re.IGNORECASE)
_TRAILING = ".,;:!?'*_+~^-)\u2026\u3002"

Source = Literal["branch", "title", "body"]


def clean(text: str) -> str:
    """With plain line ends, and without what editors add unseen."""
    if len(text) > MAX_TEXT_CHARS:
        raise TooLarge(
            f"A text on the ticket is over {MAX_TEXT_CHARS:,} characters. "
            "Move most of it to an attachment."
        )
    return text.translate(_INVISIBLE).replace("\r\n", "\n").replace("\r", "\n")


def stretches(text: str) -> Iterator[tuple[str | None, str]]:
    """Each stretch of the text with the block that it is in. An unclosed block runs to the end."""
    block, start = None, 0
    for tag in _BLOCK_TAG.finditer(text):
        name = (tag[1] or tag[2]).lower()
        if block in (None, name):
            yield block, text[start : tag.start()]
            block, start = None if block else name, tag.end()
    yield block, text[start:]


def uncolored(text: str) -> str:
    """Without Jira's {color} tags."""
    return _COLOR.sub("", text)


def unescaped(text: str) -> str:
    """Without the backslashes that escape punctuation."""
    return _ESCAPE.sub(r"\1", text)


def backticked(line: str) -> str:
    """With Jira's monospace written as it is in Markdown."""
    return _MONOSPACE.sub(lambda code: f"`{code[1] or code[2]}`", line)


def plain(line: str) -> str:
    """One line without its formatting. A link keeps its address."""
    line = _MONOSPACE.sub(lambda code: _shielded(code[1] or code[2]), uncolored(line))
    line = _LINK.sub(_link_text, _IMAGE.sub("", line))
    line = _BRACED_EFFECT.sub(r"\1", line).replace("\\\\", " ")
    for effect in _EFFECTS:
        line = effect.sub(r"\1", line)
    return " ".join(unescaped(line).split())


def _shielded(code: str) -> str:
    return re.sub(r"[*_+]", r"\\\g<0>", unescaped(code))


def _link_text(link: re.Match[str]) -> str:
    return link[2] if link[1] in (None, "", link[2]) else f"{link[1]} ({link[2]})"


@dataclass(frozen=True)
class Ownership:
    keys: tuple[str, ...]  # several: the pull request names them all with equal weight
    how: Source | None


def find_urls(text: str) -> list[str]:
    """Each address in wiki markup or plain text, once, in order."""
    found = _URL.findall(unescaped(clean(text)))
    urls = (_trimmed(url) for url in found if len(url) <= MAX_URL_CHARS)
    return list(dict.fromkeys(url for url in urls if not url.endswith("://")))


def _trimmed(url: str) -> str:
    """Without the sentence's punctuation, but with a bracket that the address itself opened."""
    bare = url.rstrip(_TRAILING)
    closes = url[len(bare) :].startswith(")") and bare.count("(") > bare.count(")")
    return f"{bare})" if closes else bare


def _key(projects: str) -> str:
    """An underscore parts words, as in fix_PAY-12_refund. PAY-1.2 is a version."""
    return rf"(?<![^\W_])(?:{projects})-[1-9][0-9]{{0,9}}(?![^\W_]|\.[0-9])"


def names(text: str, key: str) -> bool:
    """Whether the text has the ticket's whole key, in any letter case."""
    found = re.findall(_key(re.escape(key.rpartition("-")[0])), text, re.IGNORECASE)
    return key.upper() in map(str.upper, found)


def owner_of(pull: PullRequest, projects: Collection[str]) -> Ownership:
    """The tickets that a pull request names: in its branch, else its title, else its body."""
    key = _key("|".join(re.escape(project) for project in sorted(projects)))
    # Prose must write the key in capitals: "api-2" there is more often a name than a ticket.
    sources: tuple[tuple[Source, str, int], ...] = (
        ("branch", pull.head_branch, re.IGNORECASE),
        ("title", pull.title, re.IGNORECASE),
        ("body", pull.body, re.NOFLAG),
    )
    for how, text, flags in sources if projects else ():
        if keys := re.findall(key, text, flags):
            return Ownership(tuple(dict.fromkeys(key.upper() for key in keys)), how)
    return Ownership((), None)
