"""Finding runs. Each run has one line of text, and a search looks for its terms in those lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from council_bot.domain.run import Run, RunState, Summary
from council_bot.domain.verdict import Decision

WORDS_CHARS = 400  # of each run; a search reads every line, so this sets its speed

_WORD = re.compile(r"[\w#-]+")
_WHOLE_WORD = re.compile(r"\d+|\w+-\d+")  # PAY-12 must not find PAY-123
_TICKET_ADDRESS = re.compile(r"https?://\S+/browse/([\w-]+)\S*")
_PULL_ADDRESS = re.compile(r"(https?://\S+/(?:pulls?|merge_requests|pull-requests)/\d+)\S*")


@dataclass(frozen=True)
class Search:
    """A run must match every word of the text, and every filter that is set."""

    text: str = ""
    project: str | None = None
    repository: str | None = None
    decision: Decision | None = None
    state: RunState | None = None
    mode: str | None = None  # "live" or "shadow"

    @property
    def terms(self) -> list[str]:
        """What a line must contain. No term has a wildcard in it."""
        text = _PULL_ADDRESS.sub(r"\1", _TICKET_ADDRESS.sub(r"\1", self.text))
        words = _words(text) or ([quote(text.strip(), safe="")] if text.strip() else [])
        # The end of an address says the most, so it rules out a line soonest.
        return [*map(_as_term, reversed(words)), *(f"{mark} " for mark in _marks(self))]


@dataclass(frozen=True)
class Found:
    runs: list[Summary]  # one page of them, newest first
    total: int


def line_of(run: Run) -> str:
    filters = Search(
        project=run.project,
        repository=run.pull.ref.repository if run.pull else None,
        decision=run.verdict.decision if run.verdict else None,
        state=run.state,
        mode="shadow" if run.shadow else "live",
    )
    words = " ".join(_words(" ".join(filter(None, _texts(run)))))
    if len(words) > WORDS_CHARS:
        words = words[: WORDS_CHARS + 1].rpartition(" ")[0]
    return f"{' '.join(_marks(filters))} {words} "


def _texts(run: Run) -> Iterator[str | None]:
    """The most telling come first, because the line has a limit."""
    yield from (run.id, run.ticket, *run.other_tickets, run.target)
    if pull := run.pull:
        yield from (pull.ref.label, pull.url, pull.title, pull.author, (run.head or "")[:7])
    yield from (run.kind, run.question, run.error)
    findings = run.verdict.findings if run.verdict else []
    yield from (f"{finding.id} {finding.category} {finding.file or ''}" for finding in findings)
    yield from (finding.content for finding in findings)
    yield from (fix.finding for fix in run.patch.fixes)


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(text.casefold())))


def _as_term(word: str) -> str:
    if _WHOLE_WORD.fullmatch(word):
        return f" {word} "
    return f"{word} " if re.search(r"#\d+$", word) else word


def _marks(search: Search) -> list[str]:
    """Marks are in upper case and words are in lower case, so a word never finds a mark."""
    filters = {
        "P": search.project,
        "R": search.repository,
        "D": search.decision,
        "S": search.state,
        "M": search.mode,
    }
    return [
        f"{name}={quote(value.upper(), errors='replace')}"
        for name, value in filters.items()
        if value
    ]
