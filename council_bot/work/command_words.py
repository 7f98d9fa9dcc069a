"""What follows a command: the findings, pull requests or repositories, and an instruction."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from council_bot.council.decide import awaits_a_person
from council_bot.domain.finding import Finding
from council_bot.domain.run import Run
from council_bot.errors import ConfigError, TooLarge
from council_bot.reports import words
from council_bot.tickets.commands import MAX_LINE_CHARS
from council_bot.tickets.markup import find_urls
from council_bot.work.context import RunContext

# Wider than a real id, so that a mistyped one gets an error and is not taken for an instruction.
_ID = re.compile(r"f-(?!string)\w+|(?=.*\d)(?=.*[a-f])[0-9a-f]{5,7}", re.IGNORECASE)
_ID_OR_WORD = re.compile(r"[0-9a-f]{6}|\d{5,7}", re.IGNORECASE)  # such as "facade" or "86400"
_FULL_ID = re.compile(r"\bF-[0-9a-f]{5,7}\b", re.IGNORECASE)
# The title of a link in Jira may have spaces, as in [The shop|https://github.com/acme/shop].
_WORD = re.compile(r"\[[^\[\]|]*\|https?://\S+|\S+")
_NUMBERED = re.compile(r"#\d{1,10}|[^\s/:#]+/[^\s:#.]+:\d{1,10}|[^\s/:#]+/[^\s:#]+#\d{1,10}")


@dataclass(frozen=True)
class IterateWords:
    ids: tuple[str, ...] = ()
    pulls: tuple[str, ...] = ()  # each is #12, owner/name#12 or a URL
    instruction: str = ""


def iterate_words(arguments: Sequence[str]) -> IterateWords:
    words = _words(arguments)
    ids: list[str] = []
    pulls: list[str] = []
    only_ids = all(_ID.fullmatch(word) or _ID_OR_WORD.fullmatch(word) for word in _bare(words))
    for place, word in enumerate(_bare(words)):
        name = word.rstrip(".,;:")
        if only_ids or _ID.fullmatch(name):
            ids.append(name)
        elif _NUMBERED.fullmatch(name):
            pulls.append(name.replace(":", "#"))
        elif urls := find_urls(word):
            pulls.append(urls[0])
        elif not (place and word.lower() in ("and", "-", ",")):
            return IterateWords(tuple(ids), tuple(pulls), " ".join(words[place:]))
    return IterateWords(tuple(ids), tuple(pulls))


def ids_in(instruction: str) -> list[str]:
    """They choose nothing, since the sentence may say to leave that finding alone."""
    return _FULL_ID.findall(instruction)


def ship_words(context: RunContext, arguments: Sequence[str]) -> tuple[list[str], str]:
    """The repositories that the first words name, and the instruction."""
    words = _words(arguments)
    named: list[str] = []
    start = 0
    for place, word in enumerate(_bare(words)):
        if named and word.lower() in ("and", "&", "+", ",", "-"):
            continue
        addresses = [re.split("[?#]", url)[0] for url in find_urls(word)[-1:]]
        names = addresses or word.rstrip(".,:;!").split(",")
        if not all(_is_repository(context, name, alone=len(words) == 1) for name in names):
            break
        named, start = [*named, *names], place + 1
    return named, " ".join(words[start:])


def _is_repository(context: RunContext, name: str, alone: bool) -> bool:
    """A mistyped name counts too, so that it gets an error. A path such as src/app.py does not."""
    forges, name = context.services.forges, name.lower()
    if "/" not in name or alone:
        return "/" in name
    if "://" in name:
        return any(name.startswith(f"{forge.url.lower()}/") for forge in forges.all)
    known = map(forges.repository, context.project.repositories)
    return any(fnmatchcase(name.split("/")[0], repo.name.lower().split("/")[0]) for repo in known)


def _bare(words: Sequence[str]) -> list[str]:
    """An id or a name may be written as code. Only the instruction keeps its backticks."""
    return [word.replace("`", "") for word in words]


def _words(arguments: Sequence[str]) -> list[str]:
    line = " ".join(arguments)
    if len(line) > MAX_LINE_CHARS:
        raise TooLarge(f"The instruction is longer than {MAX_LINE_CHARS:,} characters. Shorten it.")
    return _WORD.findall(line)


def as_id(name: str) -> str:
    return "F-" + name.lower().removeprefix("f-")


def find_finding(runs: Sequence[Run], name: str) -> tuple[Run, Finding]:
    return find_in_each(runs, name)[0]


def find_in_each(
    runs: Sequence[Run], name: str, *, dismissed_too: bool = False
) -> list[tuple[Run, Finding]]:
    """Each run that has the finding. It is an error if none has."""
    found: list[tuple[Run, Finding]] = []
    for run in runs:
        verdict = words.verdict_of(run)
        hidden = [d for d in verdict.dropped if awaits_a_person(d) or d.cause == "dismissed"]
        known = (*verdict.findings, *(hidden if dismissed_too else ()))
        if named := [finding for finding in known if finding.id == as_id(name)]:
            found.append((run, max(named, key=lambda finding: finding.gravity)))
    if found:
        return found
    verdicts = list(map(words.verdict_of, runs))
    waiting = [f for verdict in verdicts for f in verdict.dropped if awaits_a_person(f)]
    open_ = [*(f for verdict in verdicts for f in verdict.findings), *waiting * dismissed_too]
    ids = ", ".join(finding.id for finding in open_[:20])
    remedy = f"These are open: {ids}." if ids else "None is open. /jira:council starts a review."
    raise ConfigError(f'There is no open finding "{name}". {remedy}')
