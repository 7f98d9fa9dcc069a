"""One edit, in terms of masked text, and what it does to a file's real bytes."""

from collections.abc import Callable
from difflib import SequenceMatcher, get_close_matches

from council_bot.change.source import Source
from council_bot.change.text import UTF16_MARKS, as_utf8, decoded, encoded_like
from council_bot.council.grounding import locate
from council_bot.domain.finding import Finding
from council_bot.domain.shipment import Edit
from council_bot.errors import Refused

_BOM = "\ufeff"
_INDENT_HAS_MEANING = (".py", ".pyi", ".yaml", ".yml", ".coffee", ".fs", ".hs", ".nim", ".sass")


def applied(edit: Edit, content: bytes | None, mask: Callable[[str], str]) -> bytes | None:
    """Lines that the edit does not touch keep their bytes, and new ones take their ending."""
    if edit.new is None:
        return None
    new = edit.new.replace("\r\n", "\n")
    if content is None:
        if edit.old is not None:
            raise Refused(f"There is no file {edit.path}.")
        return new.encode()
    utf8 = as_utf8(content)
    if b"\0" in utf8 or utf8.startswith(UTF16_MARKS) or encoded_like(content, utf8) != content:
        raise Refused(
            f"{edit.path} cannot be edited as text. It is binary, or it is UTF-16 that is damaged "
            "or has no byte-order mark."
        )
    return encoded_like(content, _rewritten(edit, new, utf8, mask))


def _rewritten(edit: Edit, new: str, content: bytes, mask: Callable[[str], str]) -> bytes:
    text = content.decode(errors="surrogateescape")
    bom = _BOM if text.startswith(_BOM) else ""
    lines = text.removeprefix(_BOM).split("\n")
    seen = [line.removesuffix("\r") for line in mask(decoded(content)).split("\n")]
    first, last, written = _span(edit, new, seen)
    # The last line has no ending of its own, so it borrows one while it may move.
    borrows = not text.endswith("\r")
    if borrows and len(lines) > 1:
        lines[-1] += _ending(lines[-2])
    result = lines[:first]
    opcodes = SequenceMatcher(None, seen[first:last], written).get_opcodes()
    for kind, start, end, new_start, new_end in opcodes:
        fresh = written[new_start:new_end]
        if kind == "equal":
            result += lines[first + start : first + end]
        elif _is_legacy(content) and not "".join(fresh).isascii():
            raise Refused(f"{edit.path} is not UTF-8, so only ASCII can be written to it safely.")
        else:
            result += [line + _ending(lines[min(first + start, last - 1)]) for line in fresh]
    joined = bom + "\n".join([*result, *lines[last:]])
    return (joined.removesuffix("\r") if borrows else joined).encode(errors="surrogateescape")


def _span(edit: Edit, new: str, seen: list[str]) -> tuple[int, int, list[str]]:
    """The slice of lines that the edit replaces, and the lines that take its place."""
    if edit.old is None:
        return 0, len(seen), new.split("\n")
    old = edit.old.replace("\r\n", "\n")
    if edit.line is not None:
        first, wanted = edit.line - 1, old.split("\n")
        if seen[first : first + len(wanted)] != wanted:
            raise Refused(f"Line {edit.line} of {edit.path} has changed since it was reviewed.")
        return first, first + len(wanted), new.split("\n") if new else []
    text = "\n".join(seen)
    found = text.count(old) if old else 0
    if found != 1:
        raise Refused(f"`old` must stand exactly once in {edit.path}, and stands {found} times.")
    before, _, after = text.partition(old)
    first = before.count("\n")
    changed = before.rpartition("\n")[2] + new + after.partition("\n")[0]
    return first, first + old.count("\n") + 1, changed.split("\n")


def _ending(line: str) -> str:
    return "\r" if line.endswith("\r") else ""


def _is_legacy(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() != content


def edit_for(finding: Finding, source: Source) -> Edit | None:
    """None if it has no replacement, and `Refused` if that does not fit."""
    path, start, new = finding.file, finding.line_start, finding.replacement
    if new is None or not (path and start):
        return None
    lines = (source.lines(path) or [])[start - 1 : finding.line_end or start]
    old, place = "\n".join(lines), f"line {start} of {path}"
    quoted = locate(lines, finding.quote) if finding.quote.strip() else not old.strip()
    if finding.side != "head" or not (lines and quoted):
        raise Refused(f"The code that the finding quotes is not at {place}.")
    # A line at the edge of a block still parses with another indent, and means something else.
    indent_matters = path.lower().endswith(_INDENT_HAS_MEANING)
    if indent_matters and not finding.analyzer and not _keeps_indent(old, new):
        raise Refused(f"The replacement lacks the indent of {place}.")
    return Edit(path=path, old=old, new=new, line=start)


def _keeps_indent(old: str, new: str) -> bool:
    """The text starts in the same block and stays in it, and none of its lines moves outwards."""
    before, after = ([line for line in text.split("\n") if line.strip()] for text in (old, new))
    if not (before and after):
        return True
    for line in before:
        alike = get_close_matches(line.strip(), [each.strip() for each in after], cutoff=0.8)
        if alike and all(_indent(each) < _indent(line) for each in after if each.strip() in alike):
            return False
    outermost = min(map(_indent, before))
    return _indent(after[0]) == _indent(before[0]) and min(map(_indent, after)) >= outermost


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
