"""`/jira:remember` and `/jira:forget`: a person keeps a rule for a repository, or removes it."""

import re

from pydantic import TypeAdapter, ValidationError

from council_bot.config.values import Pattern
from council_bot.domain.rule import RULE_ID, Rule, rule_id
from council_bot.errors import ConfigError
from council_bot.reports import rules
from council_bot.reports.text import clip
from council_bot.service.job import Job

_PATHS = re.compile(r"paths?:\s*((?:,\s*|\S)*)\s*", re.IGNORECASE)
_EXAMPLE = "/jira:remember paths:scripts/ Scripts may print, and need no logger."


async def remember(job: Job) -> None:
    if job.restricted:
        raise ConfigError(
            "Only some people can see that comment, but reports show a rule to everyone. "
            "Give the command in an ordinary comment."
        )
    services = job.context.services
    paths, text = read_rule(services.masker.mask(" ".join(job.request.arguments)))
    repositories = _repositories(job)
    if len(repositories) != 1:
        raise ConfigError(
            "A rule belongs to one repository, and this ticket does not show which one. "
            "Give the command on a pull request of that repository."
        )
    rule = Rule(
        id=rule_id(job.request.id),
        text=text,
        paths=paths,
        who=job.asked.author.name,
        where=job.place.url,
        at=job.request.created_at,
    )
    job.context.guard.check_leases()
    kept = services.archive.rules.change(repositories[0], lambda book: book.add(rule))
    await job.answer(rules.remembered(kept))


async def forget(job: Job) -> None:
    names = RULE_ID.findall(" ".join(job.request.arguments).lower().replace("r-", "R-"))
    if len(names) != 1:
        raise ConfigError(
            "Give the id of one rule: /jira:forget R-1a2b3c. `council-bot rules` lists the rules."
        )
    store = job.context.services.archive.rules
    home = next((url for url in _repositories(job) if store.book(url).find(names[0])), None)
    if home is None:
        raise ConfigError(
            f"There is no rule {names[0]} here. Give the command on a pull request of the rule's "
            "repository. `council-bot rules` lists the rules."
        )
    job.context.guard.check_leases()
    await job.answer(rules.forgotten(store.change(home, lambda book: book.forget(names[0]))))


def read_rule(line: str) -> tuple[tuple[str, ...], str]:
    """The paths and the text of `[paths:GLOB] RULE`."""
    given = _PATHS.match(line)
    text = line[given.end() :] if given else line
    if not any(map(str.isalnum, text)):
        raise ConfigError(f"Write the rule on the same line as the command: {_EXAMPLE}")
    if not given:
        return (), text
    paths = tuple(filter(None, (part.strip(" \"'`") for part in given[1].split(","))))
    try:
        if paths and "{" not in given[1]:
            return TypeAdapter(tuple[Pattern, ...]).validate_python(paths), text
    except ValidationError:
        pass
    raise ConfigError(
        f'The paths "{clip(given[1], 100)}" cannot be used. Write patterns as in .gitignore, '
        "with commas between them: paths:*.ts,*.tsx"
    )


def _repositories(job: Job) -> list[str]:
    """Those of the pull requests that the command is about, or else those of the project."""
    own = [pull.ref.repository_url for pull in ([job.pull] if job.pull else job.find_pulls().ready)]
    urls = own or [repo.url for repo in job.context.services.forges.named(job.context.project)]
    return sorted({url.lower() for url in urls})
