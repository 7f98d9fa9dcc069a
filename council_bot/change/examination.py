"""The result of an analyzer that can also say what it left unchecked."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from council_bot.change.diff import Change
from council_bot.change.repository import Repository
from council_bot.domain.finding import Finding

NAMED = 5


class Examination(NamedTuple):
    findings: list[Finding]
    notes: list[str]  # sentences for the report, not yet masked
    unchecked: Sequence[tuple[str, str]] = ()  # a member, and a path that it could not check


@runtime_checkable
class Examiner(Protocol):
    def examine(self, change: Change, files: Repository) -> Examination:
        """What `Analyzer.analyze` finds, with the notes."""


@runtime_checkable
class ToolResults(Protocol):
    """An analyzer that passes on what other tools found."""

    def tools(self) -> list[str]:
        """Their names as members, also of those that found nothing."""


def some_of(names: Sequence[str]) -> str:
    """The first few names for a note, and how many more there are."""
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more
