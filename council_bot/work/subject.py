"""What a piece of work is about: a ticket or none, and its pull requests."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from council_bot.domain.pull_request import PullRef, PullRequest
from council_bot.domain.run import Run
from council_bot.domain.ticket import Ticket
from council_bot.errors import LoginFailed, NotFound, Refused, TooLarge
from council_bot.reports.text import marker_of
from council_bot.tickets.markup import find_urls, owner_of
from council_bot.work.command_words import ship_words
from council_bot.work.context import RunContext
from council_bot.work.forges import Repo
from council_bot.work.ticket import requirement_digest

MAX_LINKED = 50  # each costs a request, and anyone who can comment can add one
_PLACES = {"branch": "branch name", "title": "title", "body": "description"}


@dataclass
class LinkedPulls:
    found: dict[str, PullRequest] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    lookup_failed: bool = False
    only_panel_refused: bool = False  # every other way of looking has worked
    matched_in: dict[PullRef, str] = field(default_factory=dict)  # where no link leads to it
    requirement: str | None = None  # the digest of what the ticket asked for at the look-up

    @property
    def all_notes(self) -> list[str]:
        matched = self.matched_in.items()
        return [*(f"Matched {r.label} by the key in its {at}." for r, at in matched), *self.notes]

    @property
    def ready(self) -> list[PullRequest]:
        return [pull for pull in self.found.values() if pull.state == "open" and not pull.draft]

    @property
    def drafts(self) -> list[PullRequest]:
        return [pull for pull in self.found.values() if pull.state == "open" and pull.draft]

    @property
    def merged(self) -> list[PullRequest]:
        return [pull for pull in self.found.values() if pull.state == "merged"]

    @property
    def any_open(self) -> bool:
        return any(pull.state == "open" for pull in self.found.values())

    def may_have(self, pull: PullRequest) -> bool:
        return pull.ref.key in self.found or self.lookup_failed

    def add(self, pull: PullRequest) -> None:
        self.found[pull.ref.key] = pull
        if pull.state != "open" or pull.draft:
            state = "a draft" if pull.state == "open" else pull.state
            self.notes.append(f"Skipped {pull.ref.label}, which is {state}.")

    def why_none(self, key: str) -> str:
        cause = f"No pull request was found for {key}."
        remedy = f"Put {key} in a pull request's title or branch name, or its URL in the ticket."
        if self.found:
            cause = f"{key} has no pull request that is open and ready for review."
            remedy = f"Mark a draft as ready, or open one with {key} in its title or branch name."
        elif self.lookup_failed:
            cause = f"The look-up of the pull requests of {key} failed."
        return " ".join([cause, *self.notes, remedy])


@dataclass(frozen=True)
class Subject:
    """The pull requests as they were found, and a context with their settings and their leases."""

    context: RunContext
    linked: LinkedPulls

    @classmethod
    @contextmanager
    def leased(cls, context: RunContext, linked: LinkedPulls) -> Iterator["Subject"]:
        """Raises `Busy` while other work holds one of them."""
        with context.with_leases(*(pull.ref.key for pull in linked.ready)) as leased:
            yield cls(leased, linked)

    @property
    def pulls(self) -> list[PullRequest]:
        """Those that are open and ready for review."""
        return self.linked.ready

    def current_reviews(self) -> list[Run]:
        """Of each pull request that has one for its commit and its target branch."""
        return list(filter(None, map(self.context.current_review, self.pulls)))


def find_pulls(context: RunContext, hints: Iterable[PullRef] = ()) -> LinkedPulls:
    """Jira's links, URLs in the ticket, then the key in `hints` or in a search of the forge."""
    ticket, tracker = context.the_ticket, context.services.tracker
    links, locate = tracker.links(ticket), context.services.forges.locate
    projects = context.services.config.projects
    linked = LinkedPulls(notes=list(links.failures), lookup_failed=bool(links.failures))
    linked.only_panel_refused = links.only_panel_refused
    for pull in _pulls(context, map(locate, [*links.development, *links.remote]), linked):
        linked.add(pull)

    all_comments = tracker.comments(ticket)
    linked.requirement = requirement_digest(ticket, all_comments)
    comments = [c.body for c in all_comments if not marker_of(c.body)]
    written = [url for text in (ticket.description, *comments) for url in find_urls(text)]
    for pull in _pulls(context, map(locate, written), linked):
        owner = owner_of(pull, projects)
        if owner.how in ("branch", "title") and ticket.key not in owner.keys:
            linked.notes.append(f"Skipped {pull.ref.label}, which belongs to {owner.keys[0]}.")
        else:
            linked.add(pull)

    candidates = [*_pulls(context, hints, linked), *_searched(context, linked)]
    for pull in {pull.ref.key: pull for pull in candidates}.values():
        owner = owner_of(pull, projects)
        if pull.ref.key in linked.found or owner.how is None or ticket.key not in owner.keys:
            continue
        if owner.how == "body" and len(owner.keys) > 1:
            named = ", ".join(owner.keys)
            linked.notes.append(f"Is {pull.ref.label} this ticket's? It only mentions {named}.")
        else:
            linked.matched_in[pull.ref] = _PLACES[owner.how]
            linked.add(pull)
    linked.notes = list(dict.fromkeys(linked.notes))
    return linked


def tickets_of(context: RunContext, pull: PullRequest) -> list[tuple[Ticket, LinkedPulls]]:
    """The pull request's tickets, each with all its pull requests, without the context's ticket."""
    found = [(t, _pulls_of(context, t, pull)) for t in _possible_tickets(context, pull)]
    return [(ticket, linked) for ticket, linked in found if linked.may_have(pull)]


def own_tickets(context: RunContext, pull: PullRequest) -> list[Ticket]:
    """The same tickets. A key in the branch or the title saves the look-up of the siblings."""
    owner = owner_of(pull, context.services.config.projects)
    return [
        ticket
        for ticket in _possible_tickets(context, pull)
        if (owner.how in ("branch", "title") and ticket.key in owner.keys)
        or _pulls_of(context, ticket, pull).may_have(pull)
    ]


def _pulls_of(context: RunContext, ticket: Ticket, pull: PullRequest) -> LinkedPulls:
    return find_pulls(replace(context, ticket=ticket), [pull.ref])


def _possible_tickets(context: RunContext, pull: PullRequest) -> list[Ticket]:
    """No forge knows them all, so these are the ones that it names or that it was reviewed for."""
    projects, own = context.services.config.projects, context.ticket
    if not projects:
        return []
    keys = set(owner_of(pull, projects).keys)
    if last := next((run for run in context.runs_of(pull.ref) if run.ticket and run.plan), None):
        keys |= set(last.tickets)
    found = {}
    for key in sorted(keys - {own and own.key})[:MAX_LINKED]:
        try:
            ticket = context.services.tracker.ticket(key)
        except NotFound:
            continue
        project = projects.get(ticket.project)
        allowed = project and context.services.forges.allows(project, pull.ref)
        if allowed and ticket.id != (own and own.id):
            found[ticket.id] = ticket
    return list(found.values())


def repositories_of(context: RunContext, linked: LinkedPulls, named: str | None) -> list[Repo]:
    """Those of the open pull requests. With none, those in which the ticket could be built.

    `named` is the text after a ship command.
    """
    forges = context.services.forges
    if pulls := [pull for pull in linked.found.values() if pull.state == "open"]:
        return [forges.repository_of(pull.ref) for pull in linked.ready or pulls]
    repos = forges.named(context.project)
    known = {name.lower(): repo for repo in repos for name in (repo.name, repo.url)}
    names, _ = ship_words(context, [named or ""])
    return [known.get(name.lower()) or forges.repository(name) for name in names] or repos


def _searched(context: RunContext, linked: LinkedPulls) -> list[PullRequest]:
    """Matches in the repositories that no link leads to. Jira may know only some forges."""
    refs = [pull.ref for pull in linked.found.values() if pull.state == "open"]
    reached = {f"{ref.forge}/{ref.repository}".lower() for ref in refs}
    found = []
    for repo in context.services.forges.named(context.project):
        if repo.url.lower() in reached:
            continue
        try:
            found += repo.forge.search(repo.name, context.the_ticket.key)
        except Refused as error:
            if isinstance(error, LoginFailed) and not reached:
                raise
            linked.notes.append(f"{repo.name} could not be searched. {error}")
            linked.lookup_failed, linked.only_panel_refused = True, False
    return found


def _pulls(
    context: RunContext, refs: Iterable[PullRef | None], linked: LinkedPulls
) -> list[PullRequest]:
    forges, project = context.services.forges, context.the_ticket.project
    wanted = {ref.key: ref for ref in refs if ref and ref.key not in linked.found}
    if len(wanted) > MAX_LINKED:
        raise TooLarge(
            f"{context.the_ticket.key} links to {len(wanted)} pull requests, and the limit is "
            f"{MAX_LINKED}. Split the ticket, or remove links."
        )
    pulls = []
    for ref in wanted.values():
        if not forges.allows(context.project, ref):
            setting = f"projects.{project}.repositories"
            linked.notes.append(f"Skipped {ref.label}: its repository is not in {setting}.")
            continue
        try:
            pulls.append(forges.of(ref).pull(ref))
        except NotFound as error:
            linked.notes.append(f"Skipped {ref.label}: {error}")
    return pulls
