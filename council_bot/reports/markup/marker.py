"""The marker that identifies the bot's own comments, even on an account that a person shares."""

import re

from council_bot.domain.pull_request import Dialect

# Only the last line counts, so text that a comment quotes cannot pass for a marker.
_MARKER = re.compile(r"(?:<!-- |`|\{color:#6b778c\})council-bot ([\w-]+)(?: -->|`|\{color\})")
# It has a stamp of its own above the marker, as an earlier release accepts nothing more in that.
_UNFINISHED = "unfinished"


def stamp_wiki(body: str, marker: str, *, unfinished: bool = False) -> str:
    body = stamp_wiki(body, _UNFINISHED) if unfinished else body
    return f"{body}\n\n{{color:#6b778c}}council-bot {marker}{{color}}"


def stamp_markdown(body: str, marker: str, dialect: Dialect, *, unfinished: bool = False) -> str:
    body = stamp_markdown(body, _UNFINISHED, dialect) if unfinished else body
    stamp = f"<!-- council-bot {marker} -->" if dialect.html else f"`council-bot {marker}`"
    return f"{body}\n\n{stamp}"


def marker_of(body: str) -> str | None:
    # Jira Cloud stores a comment in another form, and may escape it on the way back.
    last_line = body.rstrip().rpartition("\n")[2].replace("\\", "").strip()
    match = _MARKER.fullmatch(last_line)
    return match[1] if match else None


def is_unfinished(body: str) -> bool:
    """Whether one of the bot's comments is stamped as one that a result will replace."""
    return marker_of(_above_marker(body)) == _UNFINISHED


def without_stamps(body: str) -> str:
    text = _above_marker(body)
    return _above_marker(text) if is_unfinished(body) else text


def _above_marker(body: str) -> str:
    return body.rstrip().rpartition("\n")[0] if marker_of(body) else body
