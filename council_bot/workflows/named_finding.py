"""Finds a finding by the id that a person typed, in any letter case, with or without "F-"."""

from collections.abc import Sequence

from council_bot.council.decide import awaits_a_person
from council_bot.domain.finding import Finding
from council_bot.domain.run import Run
from council_bot.errors import ConfigError
from council_bot.reports import words


def as_id(name: str) -> str:
    return "F-" + name.lower().removeprefix("f-")


def find_finding(
    runs: Sequence[Run], name: str, *, dismissed_too: bool = False
) -> tuple[Run, Finding]:
    return find_in_each(runs, name, dismissed_too=dismissed_too)[0]


def find_in_each(
    runs: Sequence[Run], name: str, *, dismissed_too: bool = False
) -> list[tuple[Run, Finding]]:
    """Each run that has the finding. It is an error if none has."""
    found: list[tuple[Run, Finding]] = []
    for run in runs:
        assert run.verdict
        hidden = [d for d in run.verdict.dropped if awaits_a_person(d) or d.cause == "dismissed"]
        known = (*run.verdict.findings, *(hidden if dismissed_too else ()))
        found += [(run, finding) for finding in known if finding.id == as_id(name)][:1]
    if found:
        return found
    open_ids = [f.id for run in runs for f in words.verdict_of(run).findings]
    ids = ", ".join(open_ids[:20])
    remedy = f"These are open: {ids}." if ids else "None is open. /jira:council starts a review."
    raise ConfigError(f'There is no open finding "{name}". {remedy}')
