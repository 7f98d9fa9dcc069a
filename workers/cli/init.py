"""`council-bot init`: a first config, in shadow mode."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from council_bot.config.load import read_config
from council_bot.config.operator import Config, ForgeSettings, Project
from council_bot.config.values import nearest
from council_bot.domain.ticket import resolve_status
from council_bot.errors import ConfigError
from council_bot.members.catalogue import Catalogue
from council_bot.ports import Tracker
from council_bot.reports.text import safe
from integrations.forges.registry import KINDS, kind_named, secret_variables
from workers.cli import variables
from workers.cli.address import Address, read_address
from workers.cli.output import progress
from workers.credentials import masked
from workers.wiring import Wiring

Found = Sequence[tuple[ForgeSettings, str]]  # each repository's forge, and its name there

MAX_ANSWER_CHARS = 4_000  # about what a terminal takes on one line
TRIES = 3
SHOWN_PROJECTS = 30  # a screenful; a large site has thousands

Value = TypeVar("Value")

CONFIG = """\
# The operator's config for council-bot. Name it with COUNCIL_CONFIG or --config.
# Tokens go in the environment, never here. `council-bot doctor` checks both.

projects:
  {project}:
    # A ticket that enters this status is reviewed.
    review_status: {status}
    # Only pull requests in these are read. A * matches within a name.
    repositories:
{repositories}
    # In shadow mode the bot reviews and archives, and writes nothing to Jira or the forge.
    shadow: true
    # Members of these Jira groups may do on a ticket what a lead may do on a pull request.
    groups: []

# With `review: all`, every open pull request is reviewed, also one that has no ticket.
# A lead may dismiss a veto and give /jira:override, in a comment on someone else's pull request.
repositories:
{entries}

jira:
  # Whether the model sees a ticket's screenshots. A secret in an image cannot be masked.
  read_images: {read_images}

# The only code hosts that the bot talks to.
forges:
{forges}

# Model calls cost money in shadow mode too. These caps are in US dollars.
limits:
  usd_per_run: {limits.usd_per_run:g}
  usd_per_day: {limits.usd_per_day:g}
"""
ENTRY = """\
  - match: {url}
    review: {review}
    shadow: true
    leads: [{leads}]"""


@dataclass(frozen=True)
class InitFlags:
    project: str | None
    status: str | None
    repositories: Sequence[str]
    forge: str | None
    forge_url: str | None
    leads: Sequence[str]
    read_images: bool


def run_init(wiring: Wiring, given: InitFlags) -> None:
    path = Path(wiring.environ.get("COUNCIL_CONFIG", "council-config.yaml")).expanduser().absolute()
    if os.path.lexists(path):
        raise ConfigError(
            f"{path} exists, and init overwrites nothing. Edit it, or name another with --config."
        )
    wiring.config = Config()
    tracker = None
    if missing := variables.for_jira(wiring.environ):
        progress(f"Your answers are not checked against Jira. That needs {', '.join(missing)}.")
    else:
        tracker = wiring.tracker()
        tracker.whoami()
    project = ask_project(tracker, given.project)
    status = ask_status(tracker, project, given.status)
    found = list(ask_repositories(given))
    leads = ask_leads(given, list(dict.fromkeys(forge.url for forge, _ in found)))
    text = _config_text(project, status, found, leads, ask_read_images(given))
    if masked(text, wiring.environ) != text:
        raise ConfigError("An answer holds one of the bot's tokens. Run init again without it.")
    wiring.config = read_config(text.encode(), str(path), Catalogue)
    _create(path, text)
    print(safe("\n".join(_next_steps(wiring, path, project, status))))


def ask(
    question: str,
    flag: str,
    given: str | None,
    read: Callable[[str], Value],
    default: str | None = None,
) -> Value:
    """From the flag if it was given, else from the person at the keyboard."""
    if given is not None:
        return read(given.strip())
    for _ in range(TRIES):
        line = _line(f"{question} [{default}]" if default else question)
        if not (line or default):
            break
        try:
            return read(line.strip() or default or "")
        except ConfigError as error:
            progress(str(error))
    raise ConfigError(f'No usable answer to "{question}" Give it with {flag}. Nothing was written.')


def _line(prompt: str) -> str:
    """Empty once the input has ended."""
    progress(prompt)
    try:
        line: str = sys.stdin.readline(MAX_ANSWER_CHARS) if sys.stdin else ""
    except (OSError, ValueError):
        return ""
    if len(line) == MAX_ANSWER_CHARS:
        raise ConfigError(f"An answer must be under {MAX_ANSWER_CHARS:,} characters. Shorten it.")
    return line


def ask_project(tracker: Tracker | None, given: str | None) -> str:
    projects = tracker.projects() if tracker else {}
    if tracker and not projects:
        raise ConfigError("The Jira account sees no project. Grant it Browse projects in one.")

    def read(answer: str) -> str:
        key = answer.upper()
        if projects and key not in projects:
            raise ConfigError(f"The Jira account sees no such project. {nearest(key, projects)}")
        if not projects and not re.fullmatch(r"[A-Z][A-Z0-9_]{0,19}", key):
            raise ConfigError("Give the project's key. For the ticket PAY-12, that is PAY.")
        return key

    if given is None and projects:
        for key in sorted(projects)[:SHOWN_PROJECTS]:
            progress(f"  {key}  {projects[key]}")
        if len(projects) > SHOWN_PROJECTS:
            progress(f"  and {len(projects) - SHOWN_PROJECTS:,} more")
    only = next(iter(projects)) if len(projects) == 1 else None
    return ask("Which Jira project, by its key?", "--project", given, read, only)


def ask_status(tracker: Tracker | None, project: str, given: str | None) -> str:
    question, usual = "Which status starts a review?", Project().review_status
    if tracker is None:
        return ask(question, "--status", given, lambda name: name or usual, usual)
    statuses = tracker.statuses(project)
    names = list(dict.fromkeys(status.name for status in statuses))
    if given is None:
        progress(f"  {', '.join(names)}")
    likely = [name for name in names if name.casefold() == usual.casefold()]
    likely = likely or [name for name in names if "review" in name.casefold()]

    def read(answer: str) -> str:
        chosen = resolve_status(answer, statuses, project)
        same_name = sum(status.name.casefold() == chosen.name.casefold() for status in statuses)
        return chosen.id if same_name > 1 else chosen.name

    return ask(question, "--status", given, read, likely[0] if len(likely) == 1 else None)


def ask_repositories(given: InitFlags) -> Iterator[tuple[ForgeSettings, str]]:
    """Each repository's forge, and its name there. One host is asked about once."""
    question = "Which repositories? Paste their URLs, with a space between."
    flagged = " ".join(given.repositories) or None
    forges: dict[str, ForgeSettings] = {}
    for address in ask(question, "--repository", flagged, _addresses):
        if address.origin not in forges:
            forges[address.origin] = _with_own_token(_ask_forge(address, given), forges.values())
        forge = forges[address.origin]
        yield forge, address.repository(forge.kind, forge.url)


def _with_own_token(forge: ForgeSettings, earlier: Iterable[ForgeSettings]) -> ForgeSettings:
    """Each further host of a kind gets a variable of its own, so that no token goes to two."""
    hosts = dict.fromkeys(each.url for each in (*earlier, forge) if each.kind == forge.kind)
    place = list(hosts).index(forge.url)
    variable = f"{secret_variables(forge)[0]}_{place + 1}"
    return forge.model_copy(update={"token_env": variable}) if place else forge


def ask_leads(given: InitFlags, forge_urls: Sequence[str]) -> dict[str, list[str]]:
    """By forge, because one login may belong to different people on two of them."""
    if given.leads or given.repositories:  # a script must not be stopped by a question
        return {forge_urls[0]: _logins(" ".join(given.leads))}
    progress("A lead may dismiss a veto, and may pass a commit that the council holds back.")
    question = "Who are the leads? Give their logins on {}, or nothing to decide later."
    return {url: _logins(_line(question.format(url))) for url in forge_urls}


def ask_read_images(given: InitFlags) -> bool:
    if given.read_images or given.repositories:  # a script must not be stopped by a question
        return given.read_images
    progress("A ticket's screenshots help a review, but a secret in an image cannot be masked.")
    return ask("May the model see screenshots?", "--read-images", None, _yes_or_no, "no")


def _yes_or_no(answer: str) -> bool:
    if answer.lower() not in ("y", "yes", "n", "no"):
        raise ConfigError("Answer yes or no.")
    return answer.lower().startswith("y")


def _logins(answer: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^\s,@][^\s,]*", answer)))


def _addresses(answer: str) -> list[Address]:
    return [read_address(word.rstrip(",")) for word in answer.split() or [""]]


def _ask_forge(address: Address, given: InitFlags) -> ForgeSettings:
    question = f"What runs at {address.origin}: {', '.join(KINDS)}?"
    kind = address.kind or ask(question, "--forge", given.forge, _kind)

    def read(answer: str) -> str:
        forge = read_address(answer)
        address.repository(kind, forge.origin + forge.path)
        return forge.origin + forge.path

    question = "What is the address of the forge's home page?"
    url = address.forge_url(kind) or ask(
        question, "--forge-url", given.forge_url, read, address.origin
    )
    return ForgeSettings.model_validate({"kind": kind, "url": url})


def _kind(answer: str) -> str:
    kind_named(answer.lower())
    return answer.lower()


def _config_text(
    project: str, status: str, found: Found, leads: Mapping[str, list[str]], read_images: bool
) -> str:
    urls = {f"{forge.url}/{name}": (forge, name) for forge, name in found}
    forges = {forge.url: forge for forge, _ in found}.values()
    return CONFIG.format(
        project=_quoted(project),
        status=_quoted(status),
        repositories="\n".join(f"      - {_quoted(url)}" for url in urls),
        entries="\n".join(
            ENTRY.format(
                url=_quoted(url),
                review="tickets" if "*" in name.partition("/")[0] else "all",  # it needs an owner
                leads=", ".join(map(_quoted, leads.get(forge.url, []))),
            )
            for url, (forge, name) in urls.items()
        ),
        forges="\n".join(map(_forge_lines, forges)),
        read_images=json.dumps(read_images),
        limits=Config().limits,
    )


def _forge_lines(forge: ForgeSettings) -> str:
    kind, url = f"  - kind: {forge.kind}", f"    url: {_quoted(forge.url)}"
    if forge.token_env:
        return f"{kind}\n{url}\n    token_env: {forge.token_env}"
    return f"{kind}  # its token is {secret_variables(forge)[0]}\n{url}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(
            f"{path} cannot be written: {error.strerror}. Name another place with --config."
        ) from None


def _next_steps(wiring: Wiring, path: Path, project: str, status: str) -> Iterator[str]:
    yield f"Wrote {path}, with {project} in shadow mode."
    if not all(entry.leads for entry in wiring.config.repositories):
        yield "Add logins to `leads` in that file. Without a lead, nobody can dismiss a veto."
    yield "\nNext:"
    for name in variables.missing(wiring, wiring.config.forges):
        yield f"  export {name}=...  # {variables.meaning(name)}"
    yield f"  export COUNCIL_CONFIG={shlex.quote(str(path))}"
    yield "  council-bot doctor"
    yield "  council-bot up"
    yield f"""
Then move a ticket to "{status}". Its pull request needs the ticket's key in its title or branch.
The first start reviews the tickets that are there already, and every open pull request that is
not a draft. To review only the pull requests of tickets, set `review: tickets` in the file.

Shadow mode writes nothing to Jira or the forge. Read the verdicts on the pages at
http://127.0.0.1:8000, or list them with `council-bot history`. `council-bot review {project}-1`
prints a ticket's whole verdict, and pays again only if something has changed.

To leave shadow mode, set `shadow: false` for the project and for each repository in the file, and
restart `council-bot up`. The open pull requests, and the tickets that are in review, then get
their verdicts."""
