"""The Builder's work becomes one commit, a branch and a pull request. Safe to repeat."""

from council_bot.council.run import Run
from council_bot.errors import CouncilError
from council_bot.fixing.draft import Draft
from council_bot.flows.assignment import Assignment
from council_bot.flows.ship.preflight import Base
from council_bot.pulls import PullRequest
from council_bot.reports import shipping

BRANCH_PREFIX = "council-bot/"
BRANCH_NAMES = 5


def open_pull(work: Assignment, run: Run, base: Base, draft: Draft) -> PullRequest | None:
    """None in shadow mode."""
    shipment, ticket, git = run.shipment, work.the_ticket, work.services.git
    assert shipment
    forge, name = base.repo
    remote = forge.remote(name)
    run.diff = draft.diff()
    if not work.guard.writes:
        return None
    # No word of the ticket's: in a commit, it could close an issue or skip CI.
    message = f"{ticket.key} Build the ticket\n\nCouncil-Run: {run.id}\n"
    commit = git.commit(remote, base.commit, draft.changes, message, run.created_at)
    if run.commit != commit:
        branch = _free_branch(work, base, commit)
        if branch != BRANCH_PREFIX + ticket.key:
            shipment.note(
                f"The branch {BRANCH_PREFIX}{ticket.key} holds other work, so this is on {branch}."
            )
        work.guard.write(git.push, remote, commit, branch, None)
        shipment.branch, run.commit = branch, commit
        work.services.save(run, work.guard)
    assert shipment.branch
    title = shipping.title(ticket.key, work.services.masker.mask(ticket.summary))
    body = shipping.description(run, forge.dialect)
    return work.guard.write(forge.open_pull, name, shipment.branch, base.branch, title, body)


def _free_branch(work: Assignment, base: Base, commit: str) -> str:
    first = BRANCH_PREFIX + work.the_ticket.key
    remote = base.repo.forge.remote(base.repo.name)
    for branch in (first, *(f"{first}-take-{number}" for number in range(2, BRANCH_NAMES + 1))):
        if work.services.git.tip(remote, branch) in (None, commit):
            return branch
    raise CouncilError(f"{first} and the names after it hold other work. Delete one of them.")
