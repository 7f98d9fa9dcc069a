"""Who may do what: by Jira's assignee and groups on a ticket, by the forge on a pull request."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from typing import Literal

from council_bot.domain.pull_request import PullRequest
from council_bot.domain.ticket import Person
from council_bot.errors import CouncilError, LoginFailed, Refused
from council_bot.reports.text import marker_of
from council_bot.work.context import RunContext
from council_bot.work.subject import own_tickets

# "spend" has a model work, "write" changes code, findings or rules, and "lead" overrules
# the council, for a change that `require_uninvolved` has found to be someone else's.
Right = Literal["spend", "write", "lead"]


class Denied(CouncilError):
    def __init__(self, person: Person, what: str, who_may: str) -> None:
        super().__init__(f"{person.name} may not {what}. {who_may}")
        self.what = what


class _UnknownAuthor(Exception):
    """The Jira account of a pull request's author is unknown, so any lead there might be it."""


def require_on_ticket(context: RunContext, person: Person, right: Right, what: str) -> None:
    if right == "lead" and not _in_a_group(context, person):
        raise Denied(person, what, _who_may_overrule(context, None))
    if right == "write" and not is_entitled(context, person):
        groups = " or ".join(context.project.groups)
        remedy = f"Ask the ticket's assignee{groups and f' or a member of {groups}'}."
        if not (groups or context.the_ticket.assignee):
            remedy = "The ticket has no assignee. Assign it to yourself, and try again."
        raise Denied(person, what, remedy)


def is_entitled(context: RunContext, person: Person) -> bool:
    assignee = context.the_ticket.assignee
    return (assignee is not None and assignee.id == person.id) or _in_a_group(context, person)


def require_on_pull(
    context: RunContext, pull: PullRequest, person: Person, right: Right, what: str
) -> None:
    if right == "lead":
        if not _is_listed(context, pull, person.id):
            raise Denied(person, what, _who_may_overrule(context, pull))
        return
    if right == "spend" and (
        _is_listed(context, pull, person.id)
        or context.services.forges.of(pull.ref).is_private(pull.ref.repository)
    ):
        return
    if why := why_no_writer(context, pull, person.id):
        raise Denied(person, what, why)


def why_no_writer(context: RunContext, pull: PullRequest, login: str) -> str | None:
    """None for a lead, and for someone who may push."""
    forge, repository = context.services.forges.of(pull.ref), pull.ref.repository
    try:
        if _is_listed(context, pull, login) or forge.rights(repository, login) != "read":
            return None
    except LoginFailed:
        raise
    except Refused as error:
        return f"The bot could not find out who may push to {repository}. {error}"
    return f"Ask someone who may push to {repository}."


def _is_listed(context: RunContext, pull: PullRequest, login: str) -> bool:
    return login.casefold() in map(str.casefold, leads_of(context, pull))


def insiders(context: RunContext, pull: PullRequest) -> Callable[[str], bool]:
    """Whether a login's words may steer a fix. These are the people who may give commands."""

    @cache
    def is_insider(login: str) -> bool:
        try:
            require_on_pull(context, pull, Person(id=login, name=login), "spend", "steer a fix")
        except Denied:
            return False
        return True

    return is_insider


def require_uninvolved(
    context: RunContext, pull: PullRequest, lead: Person, what: str, *, on_pull: bool
) -> None:
    """Whoever wrote the change, or has been the assignee of a ticket of it, is not its lead.

    `lead` is an account of the forge if `on_pull`, and otherwise one of Jira.
    """
    in_jira = True
    try:
        why = _involvement(context, pull, lead, on_pull)
    except _UnknownAuthor as unknown:
        why, in_jira = str(unknown), False
    except LoginFailed:
        raise
    except Refused as error:
        why = f"The bot could not find out who worked on {pull.ref.label}. {error}"
    if why:
        remedy = _who_may_overrule(context, pull if on_pull else None, lead, in_jira)
        raise Denied(lead, what, f"{why} {remedy}")


def _involvement(context: RunContext, pull: PullRequest, lead: Person, on_pull: bool) -> str | None:
    """Accounts of one system are compared by id. Between Jira, the forge and git, names must do."""
    forge, label = context.services.forges.of(pull.ref), pull.ref.label

    def full_name(login: str) -> str:
        try:
            return forge.full_name(pull.ref.repository, login)
        except Refused:  # some tokens may not read profiles, and then the login has to do
            return ""

    if on_pull and pull.is_by(lead.id):
        return f"{lead.name} opened {label}."
    names = [lead.name, full_name(lead.id)] if on_pull else [lead.name]
    tickets = filter(None, [context.ticket, *own_tickets(context, pull)])
    assignees = [(t, person) for t in tickets for person in context.services.tracker.assignees(t)]
    for ticket, person in assignees:
        if may_be_one_person(names, [person.name]) if on_pull else person.id == lead.id:
            return f"{person.name} is or was the assignee of {ticket.key}."
    for author in set(forge.commit_authors(pull)):
        if on_pull and author.login:
            same = author.login.casefold() == lead.id.casefold()
        else:
            account = [author.login, full_name(author.login)] if author.login else []
            same = may_be_one_person(names, [author.name, author.email, *account])
        if same:
            return f"{label} has a commit by {author.name}."
    if on_pull:
        return None
    opener = [pull.author, full_name(pull.author_id or pull.author)]
    if may_be_one_person(names, opener):
        return f"{pull.author} opened {label}."
    known = any(may_be_one_person(opener, [person.name]) for _, person in assignees)
    # A person may share the bot's account, so its marker must be there too.
    if known or (marker_of(pull.body) and pull.is_by(forge.whoami())):
        return None
    raise _UnknownAuthor(
        f"The bot cannot tell which Jira account belongs to {pull.author}, who opened {label}. "
        "It can once that person is the ticket's assignee, and has the same name in both places."
    )


def may_be_one_person(ours: Iterable[str], theirs: Iterable[str]) -> bool:
    """Each side is one person's names, logins and addresses, such as "Zoë Li", "zli" or "zoe7"."""
    left, right = ([words for words in map(_words, side) if words] for side in (ours, theirs))
    # Where both full names are known, a shared first or last name alone says nothing.
    named = all(any(len(_letters(words)) > 1 for words in side) for side in (left, right))
    return any(_abbreviates(a, b, named) or _abbreviates(b, a, named) for a in left for b in right)


def _words(name: str) -> list[str]:
    """Without accents and case, and of an address only what its owner chose."""
    own = re.sub(r"^\d+\+|\+.*", "", name.partition("@")[0]) if "@" in name else name
    plain = (c for c in unicodedata.normalize("NFKD", own) if not unicodedata.combining(c))
    return re.findall(r"\d+|[^\W\d_]+", "".join(plain).casefold())


def _letters(words: list[str]) -> list[str]:
    return [word for word in words if not word.isdigit()]


def _abbreviates(short: list[str], full: list[str], both_named: bool) -> bool:
    letters = _letters(full)
    if len(letters) < len(full) or not letters:  # "u101" is not "u102"
        return short == full
    first, last = letters[0], letters[-1]
    forms = {"".join(letters)}
    if len(letters) > 1:
        forms |= {first + last, last + first, first[0] + last, first + last[0], last + first[0]}
        forms |= set() if both_named else {first, last}
    return "".join(_letters(short)) in forms


def leads_of(context: RunContext, pull: PullRequest) -> list[str]:
    forges = context.services.forges
    settings = forges.settings(context.services.config, forges.repository_of(pull.ref))
    return [login.strip().removeprefix("@") for login in settings.leads]


def _who_may_overrule(
    context: RunContext,
    pull: PullRequest | None,
    refused: Person | None = None,
    in_jira: bool = True,
) -> str:
    """Every way out, for someone who was refused on this pull request or on the ticket."""
    who, ways = "who did not work on this change", []
    if pull:
        others = [
            lead
            for lead in leads_of(context, pull)
            if not pull.is_by(lead) and not (refused and lead.casefold() == refused.id.casefold())
        ]
        ways += [f"Ask a lead {who}: {' or '.join(others)}."] if others else []
    elif any(entry.leads for entry in context.services.config.repositories):
        ways.append(f"A lead of the repository {who} can give the command on the pull request.")
    group = ""
    if in_jira and (ticket := context.ticket):
        group = f", or a Jira group to projects.{ticket.project}.groups"
        if groups := " or ".join(context.project.groups):
            ways.append(f"A member of {groups} {who} can give the command on {ticket.key}.")
    add_one = f"The bot's operator can add a login to repositories[].leads{group}."
    ways = [*(ways or [f"That takes a lead {who}, and there is none."]), add_one]
    ways.append("A finding that is not a veto needs no lead: comment /jira:dismiss ID REASON.")
    entries = [pull.ref.repository_url] if pull else context.project.repositories
    repos = map(context.services.forges.repository, entries)
    if bypasses := dict.fromkeys(repo.forge.bypass for repo in repos):
        ways.append(f"In an emergency, {', and '.join(bypasses)}.")
    return " ".join(ways)


def _in_a_group(context: RunContext, person: Person) -> bool:
    wanted = {group.casefold() for group in context.project.groups}
    groups = context.services.tracker.groups(person) if wanted else ()
    return any(group.casefold() in wanted for group in groups)
