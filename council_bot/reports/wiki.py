"""Jira's wiki markup, written so that untrusted text stays text."""

import re

from council_bot.domain.verdict import Decision
from council_bot.reports.outline import EMPHASES, Line, Outline, Part, Span, filled, spans
from council_bot.reports.text import CODE_SPAN, INVISIBLE_BREAK, one_line, safe, web_address
from council_bot.reports.words import DECISIONS

_HEADLINE = "h3. "
_ICONS: dict[Decision, str] = {
    "approved": "(/)",
    "changes_requested": "(x)",
    "reviewed": "(i)",
    "incomplete": "(!)",
}

# In a link, a backslash protects none of these: look-alikes do.
_LABEL_LOOK_ALIKES = str.maketrans("[]{}!\\|", "\uff3b\uff3d\uff5b\uff5d\uff01\uff3c\u00a6")
# A backslash cannot be escaped. It shows as itself, unless one of these follows it.
_ESCAPABLE = r"[-#*_+?^~|%{}\[\]()!@]"
_LIVE_BACKSLASH = re.compile(rf"\\(?={_ESCAPABLE}|\\|$)")
# Monospace neither opens after one of these, nor closes before one.
_GLUED = re.compile(r"[A-Za-z0-9]|[^\x00-\x7f]")
# A hyphen inside a word opens nothing, so PAY-12 and F-1a2b3c can stay as they are.
_MARKUP = re.compile(r"[{}\[\]!*_+^~?#(|]|(?<![A-Za-z0-9])-|-(?![A-Za-z0-9])")
# These start emoticons (:p is one) and addresses; those of app.py:12 and our commands do not.
_COLON = re.compile(r"(?:;|(?<!/jira):|:(?![a-oq-z]))(?=[^\s0-9])")
_LIVE_AT_LINE_START = re.compile(r"^(\s*)(h[1-6]|bq)(?=\.)", re.IGNORECASE)
_NOFORMAT = re.compile(r"\{(?=noformat)", re.IGNORECASE)

_WRITTEN = re.compile(
    r"""
      \\(?P<escaped>[-#*_+?^~|%{}\[\]()!@])
    | \{noformat\}\n?(?P<block>(?s:.*?))\n?\{noformat\}
    | \{\{(?P<code>(?:\\.|[^\\\n])*?)\}\}
    | \[(?P<label>[^|\]\n]*)\|[^\]\n]*\]
    | ^(?P<bullets>[*#]+)[ ]
    | ^h[1-6]\.[ ] | \([/xi!?]\)[ ]? | \{(?:color|quote|panel)[^}\n]*\} | \*
    | (?<![^\W_])_ | _(?![^\W_])
    """,
    re.VERBOSE | re.MULTILINE,
)


def write(outline: Outline) -> str:
    return "\n\n".join(map(_part, filled(outline)))


def is_verdict(wiki: str) -> bool:
    """Whether one of the bot's comments shows a verdict. No other begins with a headline."""
    return wiki.startswith(_HEADLINE)


def _part(part: Part) -> str:
    decision = part.headline
    lines = [f"{_HEADLINE}{_ICONS[decision]} {DECISIONS[decision]}"] if decision else []
    lines += [f"*{inline(part.title)}*"] if part.title else []
    for item in part.shown():
        lines.append(("* " if part.bullets else "") + _line(item.line))
        lines += [f"** {_line(detail)}" for detail in item.details]
        if part.bullets:
            told = (span for line in (item.line, *item.details) for span in spans(line))
            lines += dict.fromkeys(copy for span in told for copy in _exact_copies(span.text))
    return "\n".join(lines)


def _line(line: Line) -> str:
    return "".join(_span(span) for span in spans(line))


def _span(span: Span) -> str:
    if span.style == "command":
        return "{{" + span.text + "}}"
    if span.url:
        return link(span.text, span.url)
    if span.style == "quiet":
        return "{color:#6b778c}" + inline(span.text) + "{color}"
    return f"*{inline(span.text)}*" if span.style in EMPHASES else inline(span.text)


def inline(text: str) -> str:
    """One line that shows as text, with what stands in backticks in monospace.

    It may add invisible characters, so only a `block` is always exact. A command in it stays a
    command: start each line with words of your own.
    """
    pieces = CODE_SPAN.split(one_line(text))
    written = _escaped(pieces[0])
    for quoted, after in zip(pieces[2::3], map(_escaped, pieces[3::3]), strict=True):
        gaps = [" " if _GLUED.match(beside) else "" for beside in (written[-1:], after)]
        written += gaps[0] + _monospace(quoted) + gaps[1] + after
    return _LIVE_AT_LINE_START.sub(rf"\1\2{INVISIBLE_BREAK}", written)


def _exact_copies(text: str) -> list[str]:
    """A block for each piece of code in backticks that `inline` cannot show unaltered."""
    quoted = dict.fromkeys(piece.strip() for piece in CODE_SPAN.split(one_line(text))[2::3])
    return [block(piece) for piece in quoted if INVISIBLE_BREAK in _escaped(piece)]


def block(text: str) -> str:
    return "{noformat}\n" + _NOFORMAT.sub("{" + INVISIBLE_BREAK, safe(text)) + "\n{noformat}"


def link(label: str, url: str) -> str:
    if not (address := web_address(url)):
        return inline(label)
    shown = _escaped(one_line(label).translate(_LABEL_LOOK_ALIKES)).strip()
    return f"[{shown or 'link'}|{address}]"


def _escaped(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", _LIVE_BACKSLASH.sub(rf"\g<0>{INVISIBLE_BREAK}", text))
    return _COLON.sub(rf"\g<0>{INVISIBLE_BREAK}", text)


def _monospace(text: str) -> str:
    return "{{" + _escaped(text.strip()) + "}}" if text.strip() else text


def plain(wiki: str) -> str:
    """The words of a comment that was read from Jira. A link leaves its label."""
    return safe(_WRITTEN.sub(_unwritten, wiki).replace(INVISIBLE_BREAK, ""))


def _unwritten(match: re.Match[str]) -> str:
    if bullets := match["bullets"]:
        return "- " if len(bullets) == 1 else "  " * len(bullets)
    if label := match["label"]:
        return plain(label)
    if quoted := match["code"]:
        return re.sub(rf"\\({_ESCAPABLE})", r"\1", quoted)
    return match["escaped"] or match["block"] or ""
