"""The configured forges, and which of their repositories a project may use."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from council_bot.config.load import repository_settings
from council_bot.config.operator import Config, Project, RepositorySettings
from council_bot.domain.pull_request import PullRef, Remote
from council_bot.errors import ConfigError
from council_bot.ports import Forge


class Repo(NamedTuple):
    forge: Forge
    name: str

    @property
    def url(self) -> str:
        return f"{self.forge.url}/{self.name}"

    @property
    def owner_to_list(self) -> str | None:
        """The owner whose repositories a pattern chooses from. None if the name is no pattern."""
        start, star, _ = self.name.partition("*")
        if star and "/" not in start:
            raise ConfigError(
                f'With `review: all`, the pattern "{self.name}" needs an owner, like "acme/*".'
            )
        return start.rpartition("/")[0] if star else None


@dataclass(frozen=True)
class Forges:
    all: Sequence[Forge]

    def of(self, ref: PullRef) -> Forge:
        return self.repository_of(ref).forge

    def repository_of(self, ref: PullRef) -> Repo:
        return self.repository(f"{ref.forge}/{ref.repository}")

    def settings(self, config: Config, repo: Repo) -> RepositorySettings:
        """What a project excludes stays excluded in its repositories, also without a ticket."""
        url, name = repo.forge.url, repo.name
        entries = (each for each in config.repositories if self.listed([each.match], url, name))
        own = repository_settings(repo.url.lower(), entries)
        projects = (each for each in config.projects.values() if each.council.exclude)
        excluding = [each.council for each in projects if self.listed(each.repositories, url, name)]
        council = own.council.with_exclusions_of([own.council, *excluding])
        return own.model_copy(update={"council": council})

    def locate(self, url: str) -> PullRef | None:
        return next(filter(None, (forge.parse_url(url) for forge in self.all)), None)

    def repository(self, entry: str) -> Repo:
        """From a repository's URL, or its name on the first forge."""
        entry = entry.strip().strip("/").removesuffix(".git")
        if "://" not in entry and self.all:
            return Repo(self.all[0], entry)
        for forge in sorted(self.all, key=lambda forge: -len(forge.url)):
            if entry.lower().startswith(f"{forge.url.lower()}/"):
                return Repo(forge, _name(entry[len(forge.url) + 1 :]))
        raise ConfigError(f"{entry} is on no configured forge. Add its host under `forges:`.")

    def named(self, project: Project) -> list[Repo]:
        """Those that can be searched: a pattern only allows what a link points to."""
        return [self.repository(entry) for entry in project.repositories if "*" not in entry]

    def remote_at(self, config: Config, url: str) -> Remote | None:
        """The repository at git's address, with its token, if the config names it in full."""
        entries = [entry.match for entry in config.repositories]
        entries += [name for project in config.projects.values() for name in project.repositories]
        wanted = url.lower().rstrip("/").removesuffix(".git")
        for repo in (self.repository(entry) for entry in entries if "*" not in entry):
            if wanted.endswith(f"/{repo.name.lower()}"):  # a remote may cost a new token
                remote = repo.forge.remote(repo.name)
                if remote.url.lower().removesuffix(".git") == wanted:
                    return remote
        return None

    def allows(self, project: Project, ref: PullRef) -> bool:
        return self.listed(project.repositories, ref.forge, ref.repository)

    def listed(self, entries: Sequence[str], forge_url: str, name: str) -> bool:
        return any(
            repo.forge.url == forge_url and fnmatchcase(name.lower(), repo.name.lower())
            for repo in map(self.repository, entries)
        )


def _name(path: str) -> str:
    """Bitbucket Data Center's pages spell KEY/slug as projects/KEY/repos/slug."""
    match path.split("/"):
        case ["projects", key, "repos", slug, *_]:
            return f"{key}/{slug}"
        case _:
            return path
