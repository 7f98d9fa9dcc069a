"""The preflight: checks that must pass before shipping spends any money."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from council_bot.change.repository import Repository
from council_bot.config.council import Council
from council_bot.domain.pull_request import Remote
from council_bot.errors import ConfigError, Refused
from council_bot.fix.checks import NO_CHECKS
from council_bot.members.prices import price_of
from council_bot.work.context import RunContext
from council_bot.work.forges import Repo
from council_bot.work.requirements import SECURED, is_closed_to_models
from council_bot.work.review_input import with_repository_config
from council_bot.work.subject import LinkedPulls

NEEDS_A_MODEL = "Building a ticket needs a model. Set ANTHROPIC_API_KEY, and remove --no-model."


@dataclass(frozen=True)
class BaseCommit:
    """The commit that work in a repository starts from, and the settings that it holds."""

    repo: Repo
    branch: str
    commit: str
    files: Repository
    council: Council

    @property
    def remote(self) -> Remote:
        """Asked for each time, because its token can expire during a long build."""
        return self.repo.forge.remote(self.repo.name)


def preflight(context: RunContext, linked: LinkedPulls, named: Sequence[str]) -> list[BaseCommit]:
    """The commit to build on in each repository, or none if there is a pull request.

    One error lists all the problems.
    """
    problems: list[str] = []
    places = _places(context, linked, named, problems)
    bases = [_check_repository(context, repo, branch, problems) for repo, branch in places]
    scoped = [context.services.in_repository(repo) for repo, _ in places] or [context.services]
    problems += filter(None, [each.sandbox.unusable() for each in scoped])
    services, cap = context.services, context.services.config.limits.usd_per_day
    pays = services.model or context.flags.plan_only
    if pays and services.spending.spent(services.clock().date()) >= cap:
        remedy = "Ask tomorrow, or raise limits.usd_per_day."
        problems.append(f"The day's budget of ${cap:g} is spent. {remedy}")
    to_build = {base.repo.url.lower(): base for base in bases if base and not linked.ready}
    for base in () if problems else to_build.values():
        problems += _signing_problems(context, base)
    if problems:
        raise ConfigError("\n".join(dict.fromkeys("\n".join(problems).splitlines())))
    return list(to_build.values())


def _places(
    context: RunContext, linked: LinkedPulls, named: Sequence[str], problems: list[str]
) -> list[tuple[Repo, str | None]]:
    """Each repository that the work is in, with its target branch if that is not the default."""
    forges = context.services.forges
    if linked.ready:
        return [(forges.repository_of(pull.ref), pull.base_branch) for pull in linked.ready]
    if draft := next(iter(linked.drafts), None):
        raise ConfigError(f"{draft.ref.label} is a draft. Mark it as ready, or close it.")
    if pull := next(iter(linked.merged), None):
        merged = f"{pull.ref.label} is merged already, into {pull.base_branch}."
        raise ConfigError(f"{merged} Use a new ticket for more work.")
    problems += _build_problems(context, linked)
    places = []
    for name in named or [""]:
        try:
            repo = repository_for(context, name)
            own = forges.settings(context.services.config, repo).target_branch
            places.append((repo, own or context.project.ship.target_branch))
        except ConfigError as error:
            problems.append(str(error))
    return places


def _build_problems(context: RunContext, linked: LinkedPulls) -> Iterator[str]:
    ticket = context.the_ticket
    if linked.lookup_failed and not linked.only_panel_refused:
        remedy = "It may have a pull request already: put its URL in the ticket."
        yield " ".join([*linked.notes, remedy])
    if why := why_closed(context):
        yield why
    elif not (ticket.description.strip() or ticket.criteria_field.strip()):
        yield f"{ticket.key} has no description. Say what is wanted, and how to tell it is done."
    if not (context.services.model or context.flags.plan_only):
        yield NEEDS_A_MODEL


def _check_repository(
    context: RunContext, repo: Repo, branch: str | None, problems: list[str]
) -> BaseCommit | None:
    try:
        info = repo.forge.repository(repo.name)
        if not (info.can_push or context.project.shadow):
            problems.append(f"The bot's token may not push to {repo.name}. Give it write access.")
        base = load_base(context, repo, branch or info.default_branch)
        if not base.council.auto_fix.all_checks:
            problems.append(f"For {repo.name}, {NO_CHECKS}.")
        if context.services.model:
            price_of(base.council.model, context.services.config.prices)
    except (ConfigError, Refused) as error:
        problems.append(str(error))
        return None
    return base


def _signing_problems(context: RunContext, base: BaseCommit) -> Iterator[str]:
    """So that a key that does not work is found before the build is paid for."""
    services, settings = context.services, context.services.config.commits
    try:
        if settings.sign and not context.shadow:
            git, now = services.git, services.clock()
            git.commit(base.remote, base.commit, {}, "Try the key", now, settings)
    except ConfigError as error:
        yield str(error)


def why_closed(context: RunContext) -> str | None:
    """Why no model may read the ticket, or None if one may."""
    if not is_closed_to_models(context.services, context.the_ticket):
        return None
    return (
        f"No model may read {context.the_ticket.key}, because {SECURED}. Remove the level, or ask "
        "the operator to list it in jira.readable_security_levels."
    )


def repository_for(context: RunContext, named: str | None) -> Repo:
    """The one that was named, or else the project's only one."""
    forges, setting = context.services.forges, f"projects.{context.the_ticket.project}.repositories"
    fitting = forges.named(context.project)
    if named and (ref := forges.locate(named)):
        raise ConfigError(
            f"{ref.label} is not an open pull request of this ticket. To ship it, put "
            f"{context.the_ticket.key} in its title. To build the ticket, name a repository."
        )
    if named:
        known = [repo for repo in fitting if named.lower() in (repo.name.lower(), repo.url.lower())]
        repo = known[0] if len(known) == 1 else forges.repository(named)
        if not forges.listed(context.project.repositories, repo.forge.url, repo.name):
            raise ConfigError(f"{named} is not in {setting}. Name one that is.")
        return repo
    if len(fitting) == 1:
        return fitting[0]
    if not context.project.repositories:
        raise ConfigError(f"No repository is set up. Add one to {setting}.")
    choices = ", ".join(context.project.repositories)
    how = "after the command, as in /jira:ship" if context.queued else "with --repository"
    example = fitting[0].name if fitting else "owner/name"
    raise ConfigError(
        f"Which repository is it for: {choices}? Name it {how} {example}\n"
        "If the ticket needs several, name them all."
    )


def load_base(
    context: RunContext, repo: Repo, branch: str, commit: str | None = None
) -> BaseCommit:
    """At `commit`, or else at the branch's tip. The settings are always the tip's."""
    git, remote = context.services.git, repo.forge.remote(repo.name)
    tip = git.tip(remote, branch)
    if tip is None:
        raise ConfigError(f"{repo.name} has no branch {branch}. Push a first commit to it.")
    council, _ = with_repository_config(context.council_in(repo), git.files(remote, tip))
    return BaseCommit(repo, branch, commit or tip, git.files(remote, commit or tip), council)
