"""The repositories whose pull requests are all followed, and how far each has been read."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from council_bot.config.operator import RepositorySettings
from council_bot.errors import CouncilError
from council_bot.ports import Forge
from council_bot.service.polling.context import FORGE_OVERLAP, PollContext, noting
from council_bot.service.polling.limit import counting
from council_bot.work.forges import Repo
from council_bot.work.ticket import digest

LIST_EVERY = timedelta(minutes=10)  # how long the list of an owner's repositories is kept
BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass
class PullPoller:
    context: PollContext
    _lists: dict[tuple[str, str], tuple[datetime, list[str]]] = field(default_factory=dict)

    def repositories(self, errors: list[CouncilError]) -> list[tuple[Repo, RepositorySettings]]:
        """Those with `review: all`, and those that a project names without a pattern.

        What could not be listed is added to `errors`.
        """
        config, forges = self.context.config, self.context.forges
        found: dict[str, tuple[Repo, RepositorySettings]] = {}
        named = [e for p in config.projects.values() for e in p.repositories if "*" not in e]
        for match in [*config.fully_reviewed, *named]:
            with noting(errors):
                pattern = forges.repository(match)
                forge, owner = pattern.forge, pattern.owner_to_list
                names = self._repositories_of(forge, owner) if owner else [pattern.name]
                repos = [Repo(forge, n) for n in names if forges.listed([match], forge.url, n)]
                found |= {r.url.lower(): (r, forges.settings(config, r)) for r in repos}
        return [pair for pair in found.values() if self._is_followed(*pair)]

    def _is_followed(self, repo: Repo, settings: RepositorySettings) -> bool:
        """With `review: tickets`, the bot only speaks there, and in shadow mode it may not."""
        if settings.review == "all":
            return True
        forges, known = self.context.forges, self.context.config.projects.values()
        projects = [p for p in known if forges.listed(p.repositories, repo.forge.url, repo.name)]
        named = (each.url.lower() for project in projects for each in forges.named(project))
        shadow = settings.shadow or any(project.shadow for project in projects)
        return repo.url.lower() in named and not shadow

    def since(self, settings: RepositorySettings) -> datetime:
        """The first poll reads every open pull request, as does the first with other settings."""
        last = self.context.recall_time(cursor_of(settings))
        return last - FORGE_OVERLAP if last else BEGINNING

    def _repositories_of(self, forge: Forge, owner: str) -> list[str]:
        key, now = (forge.url, owner.lower()), self.context.clock()
        if key not in self._lists or abs(now - self._lists[key][0]) > LIST_EVERY:
            with counting(self.context, forge):
                self._lists[key] = now, forge.repositories(owner)
        return self._lists[key][1]


def cursor_of(settings: RepositorySettings) -> str:
    kind = "pulls" if settings.review == "all" else "unreviewed"
    return f"{kind}-polled:{digest(settings.match, settings.shadow, settings.forks)}"
