"""Who may give the commands that push code or set a finding aside."""

from council_bot.errors import CouncilError
from council_bot.flows.assignment import Assignment
from council_bot.tickets.ticket import Person


class Denied(CouncilError):
    def __init__(self, person: Person, what: str, who_may: str) -> None:
        super().__init__(f"{person.name} may not {what}. {who_may}")
        self.what = what


def is_entitled(work: Assignment, person: Person) -> bool:
    return _is_assignee(work, person) or _in_a_group(work, person)


def require_entitled(work: Assignment, person: Person | None, what: str) -> None:
    assert person
    if not is_entitled(work, person):
        groups = f" or a member of {_groups(work)}" if work.project.groups else ""
        raise Denied(person, what, f"Ask the ticket's assignee{groups}.")


def require_second_person(work: Assignment, person: Person | None, what: str) -> None:
    assert person
    if _is_assignee(work, person) or not _in_a_group(work, person):
        setting = f"projects.{work.the_ticket.project}.groups"
        groups = _groups(work) or f"a group in {setting} (the operator has named none)"
        raise Denied(person, what, f"That takes a member of {groups} who is not the assignee.")


def _is_assignee(work: Assignment, person: Person) -> bool:
    assignee = work.the_ticket.assignee
    return assignee is not None and assignee.id == person.id


def _in_a_group(work: Assignment, person: Person) -> bool:
    wanted = {group.casefold() for group in work.project.groups}
    return bool(wanted) and any(
        g.casefold() in wanted for g in work.services.tracker.groups(person)
    )


def _groups(work: Assignment) -> str:
    return " or ".join(work.project.groups)
