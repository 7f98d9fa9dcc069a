"""The `history` tool."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby

from council_bot.change.listing import shortened
from council_bot.change.repository import Commit, Log
from council_bot.change.source import Source
from council_bot.errors import Refused
from council_bot.llm.tool import ModelTool, Workspace, file_in, place_in

SHOWN_COMMITS = 10
MESSAGE_CHARS = 600
SHOWN_RANGES = 10
COMPARED_LINES = 5_000  # the time to compare grows with the square of this


class History(ModelTool):
    """List the commits that made a file, or these lines."""

    name = "history"
    path: str
    start: int = 0
    end: int = 0

    def run(self, workspace: Workspace) -> str:
        source = workspace.head
        if (log := source.unmasked_log()) is None:
            raise Refused("These files have no history.")
        owned: dict[str, list[int]] = {}
        if self.start > 0 or self.end > 0:
            commits, owned = self._of_lines(source, log)
        else:
            place = place_in(source, self.path, must_exist=False)
            commits = log.of_path(source.real_name(place), SHOWN_COMMITS + 1)
        shown = [f"Not committed yet: {_ranges(owned[''])}."] if "" in owned else []
        for commit in commits[:SHOWN_COMMITS]:
            lines = f", last to change {_ranges(owned[commit.id])}" if commit.id in owned else ""
            message = shortened(source.mask(commit.message), MESSAGE_CHARS)
            shown.append(f"{commit.id[:10]} {commit.day}{lines}")
            shown += [f"> {line}" for line in message.splitlines() if line.strip()]
        if len(commits) > SHOWN_COMMITS:
            shown.append("Older commits are left out. Ask about fewer lines.")
        elif log.is_shallow:
            shown.append("This clone is shallow, so older commits may be missing.")
        return "\n".join(shown) or "No commit has changed that path."

    def _of_lines(self, source: Source, log: Log) -> tuple[list[Commit], dict[str, list[int]]]:
        """With the lines that each commit was the last to change. No commit's go under ""."""
        path, lines = file_in(source, self.path)
        first = max(1, self.start)
        asked = range(first, min(self.end if self.end > 0 else first, len(lines)) + 1)
        if not asked:
            raise Refused(f"`start` and `end` must be in order, and from 1 to {len(lines)}.")
        path = source.real_name(path)
        content = log.read(path)
        committed = _numbers_before(source.masked_lines(path, content) if content else [], lines)
        known = [committed[number] for number in asked if number in committed]
        blamed = log.blame(path, known[0], known[-1]) if known else {}
        owned: dict[str, list[int]] = {}
        for number in asked:
            owned.setdefault(blamed.get(committed.get(number, 0), ""), []).append(number)
        return log.of_lines(path, known[0], known[-1], SHOWN_COMMITS + 1) if known else [], owned


def _numbers_before(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """The number that each line had in the last commit, as a work tree or a draft moves lines."""
    start, end, shorter = 0, 0, min(len(old), len(new))
    while start < shorter and old[start] == new[start]:
        start += 1
    while end < shorter - start and old[-1 - end] == new[-1 - end]:
        end += 1
    before, after = old[start : len(old) - end], new[start : len(new) - end]
    if min(len(before), len(after)) > COMPARED_LINES:
        raise Refused("The file has too many uncommitted edits. Leave out `start` and `end`.")
    same = SequenceMatcher(None, before, after).get_matching_blocks()
    middle = [(start + a, start + b, size) for a, b, size in same]
    blocks = [(0, 0, start), *middle, (len(old) - end, len(new) - end, end)]
    return {b + step: a + step for a, b, size in blocks for step in range(1, size + 1)}


def _ranges(numbers: Sequence[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0])]
    spans = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    more = " and more" if len(spans) > SHOWN_RANGES else ""
    return f"line{'s' if numbers[1:] else ''} {', '.join(spans[:SHOWN_RANGES])}{more}"
