"""Ruff's bug and security rules. It reads copies of the changed files, and runs none of them."""

import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from pydantic import BaseModel, TypeAdapter
from ruff import find_ruff_bin  # type: ignore[import-untyped]

from council_bot.change.diff import Change, ChangedFile
from council_bot.change.examination import MARK, Examination, some_of
from council_bot.change.kinds import is_test
from council_bot.change.repository import Repository
from council_bot.errors import CouncilError, TooLarge
from council_bot.patterns import matches
from integrations.analyzers import (
    MAX_QUOTE_CHARS,
    MAX_QUOTE_LINES,
    SYNTAX_ERROR,
    SYNTAX_RATING,
    Hit,
    Rating,
    findings,
    is_added,
    quoted,
    rated,
)
from integrations.analyzers.linters import (
    MAX_REPORT_BYTES,
    TIMEOUT_SECONDS,
    Copy,
    copies_of,
    folder_with,
)

# The project's own Python is unknown, and the newest accepts the most syntax.
OPTIONS = "--isolated --no-cache --no-respect-gitignore --exit-zero --target-version=py314"
LONE_RETURN = "A line there ends with a carriage return alone. End each line with LF or CRLF."

# The rules that are rarely wrong and never a matter of taste.
_CODES = {
    # Python refuses to compile the file.
    Rating("critical", "bug", 0.95): "F404 F407 F622 F701 F702 F706 F707 PLE0115 PLE0117 PLE0118",
    # Raises when reached.
    Rating("warning", "bug", 0.9): (
        "F501 F502 F503 F505 F506 F507 F508 F509 F521 F524 F525 F821 F822 F823 F901 B016 B030 "
        "PLE0101 PLE0241 PLE0302 PLE0643 PLE1132 PLE1205 PLE1206 PLE1300 PLE1307 PLW0245 "
        "PLW1501 RUF016"
    ),
    # Runs, and does something other than what it says.
    Rating("warning", "bug", 0.85): (
        "F601 F602 F631 F632 F634 B002 B003 B006 B012 B025 B029 B031 B035 PLW0129 PLW0133 "
        "PLW0177 PLW0711 PLW2101 RUF024 RUF034 T100 ASYNC210 ASYNC251"
    ),
    # Safe only if no outsider can reach the input, which ruff cannot tell.
    Rating("warning", "injection", 0.7): "S102 S307 S602 S605 S608 S610 S611",
    Rating("warning", "security", 0.7): "S202 S301 S506 S701",
    Rating("warning", "security", 0.85): "S201 S304 S305 S306 S323 S501 S505 S507 PLE2502",
    Rating("info", "bug", 0.8): "F811 F841 E722 S113",
    Rating("info", "imports", 0.95): "F401",
    Rating("info", "format", 0.95): "W605",
}
RATINGS = rated(_CODES)

# Tests do unsafe things on purpose, and import fixtures that look unused or redefined.
NOT_IN_TESTS = ("S", "F811")
# These files import names for others to use.
EXPORTING_PATHS = ("__init__.py", "conftest.py")


class _Place(BaseModel, frozen=True):
    row: int
    column: int


class _Range(BaseModel, frozen=True):
    location: _Place
    end_location: _Place

    @property
    def rows(self) -> tuple[int, int]:
        """A range that stops at the start of a line does not take that line in."""
        start, end = self.location.row, self.end_location.row
        return start, max(start, end - (self.end_location.column == 1))


class _Edit(_Range, frozen=True):
    content: str


class _Fix(BaseModel, frozen=True):
    applicability: str
    message: str | None
    edits: tuple[_Edit, ...]


class _Diagnostic(_Range, frozen=True):
    filename: str
    code: str
    message: str
    fix: _Fix | None


class Ruff:
    def analyze(self, change: Change, files: Repository, read: Collection[str]) -> Examination:
        copies = copies_of(change, files, read, _copy_name)
        # Ruff ends a line at a lone CR and git does not, so their numbers would differ.
        unclear = [name for name, copy in copies.items() if "\r" in "".join(copy.lines)]
        left = [copies.pop(name).file.path for name in unclear]
        notes = [f"ruff did not check {some_of(left)}. {LONE_RETURN}"] if left else []
        by_file: dict[str, list[_Diagnostic]] = {name: [] for name in copies}
        for diagnostic in _check(copies) if copies else ():
            by_file["/".join(Path(diagnostic.filename).parts[-2:])].append(diagnostic)
        hits: list[Hit] = []
        for name, found in by_file.items():
            hits += _hits(copies[name].file, copies[name].lines, found)
            if any(diagnostic.code == SYNTAX_ERROR for diagnostic in found):
                left.append(copies[name].file.path)
        return Examination(findings("ruff", hits), notes, [("ruff", path) for path in left])


def _copy_name(path: str, files: Repository) -> str | None:
    if not path.endswith(".py"):
        return None
    return "__init__.py" if Path(path).name == "__init__.py" else "module.py"


def _check(copies: dict[str, Copy]) -> list[_Diagnostic]:
    select = "--select=" + ",".join(RATINGS)
    with folder_with(copies, "ruff") as folder:
        report = folder / "report.json"
        output = ("--output-format=json", f"--output-file={report.name}")
        try:
            subprocess.run(
                [find_ruff_bin(), "check", *OPTIONS.split(), select, *output],
                cwd=folder,
                env={},
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise CouncilError(
                f"ruff could not check the changed Python files ({type(error).__name__}). "
                "See that `ruff --version` works where the bot is installed."
            ) from error
        if report.stat().st_size > MAX_REPORT_BYTES:
            raise TooLarge(
                f"ruff's results for the changed Python files are over the limit of "
                f"{MAX_REPORT_BYTES >> 20} MB. Run ruff and mend them, or split the change."
            )
        return TypeAdapter(list[_Diagnostic]).validate_json(report.read_bytes())


def _hits(file: ChangedFile, lines: list[str], diagnostics: list[_Diagnostic]) -> Iterator[Hit]:
    # One mistake can yield many syntax errors, and one edit can remove several imports.
    groups: dict[object, list[_Diagnostic]] = {}
    for diagnostic in diagnostics:
        if is_added(file, *diagnostic.rows) and _matters(diagnostic, file.path):
            place = diagnostic.fix.edits if diagnostic.fix else diagnostic.rows
            broken = diagnostic.code == SYNTAX_ERROR
            groups.setdefault(None if broken else (diagnostic.code, place), []).append(diagnostic)
    for key, group in groups.items():
        first = group[0]
        messages = dict.fromkeys(found.message for found in (group if key else [first]))
        start, end, replacement = _fixed(first, lines) or (*first.rows, None)
        rating = RATINGS.get(first.code, SYNTAX_RATING)
        quote, content = quoted(lines, start, end), f"{'; '.join(messages)} ({first.code})."
        advice = (first.fix and first.fix.message) or ""
        yield Hit(first.code, file.path, start, end, quote, *rating, content, advice, replacement)


def _matters(diagnostic: _Diagnostic, path: str) -> bool:
    if diagnostic.code.startswith(NOT_IN_TESTS) and is_test(path):
        return False
    if diagnostic.code == "F401":
        return not matches(path, EXPORTING_PATHS)
    return "seems safe" not in diagnostic.message  # ruff's words for a shell given a constant


def _fixed(diagnostic: _Diagnostic, lines: list[str]) -> tuple[int, int, str] | None:
    """A safe fix, as the first and last line that it touches and their new text."""
    if not diagnostic.fix or diagnostic.fix.applicability != "safe":
        return None
    edits = diagnostic.fix.edits
    rows = [row for part in (diagnostic, *edits) for row in part.rows]
    start, end = min(rows), max(rows)
    old = lines[start - 1 : end]
    text = "".join(line + "\n" for line in old)
    # U+FFFD stands for a byte that is not UTF-8, which writing the line back would destroy.
    if len(old) > MAX_QUOTE_LINES or len(text) > MAX_QUOTE_CHARS or "\ufffd" in text:
        return None

    # Ruff read the lines without their new marks, so its new text could lack one.
    if MARK.search(text):
        return None

    def offset(place: _Place) -> int:
        return sum(len(line) + 1 for line in old[: place.row - start]) + place.column - 1

    for edit in sorted(edits, key=lambda edit: offset(edit.location), reverse=True):
        text = text[: offset(edit.location)] + edit.content + text[offset(edit.end_location) :]
    return start, end, text.removesuffix("\n")


ANALYZER = Ruff
