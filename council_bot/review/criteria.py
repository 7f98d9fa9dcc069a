"""Which tickets' criteria hold a pull request, and how its siblings come to one view of them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from council_bot.change.merges import is_revert_branch, read_merge, reverted_title
from council_bot.change.repository import Commit
from council_bot.council.criteria import Candidate, combined, in_own_words
from council_bot.council.decide import decide
from council_bot.domain.pull_request import PullRequest, is_stacked_on
from council_bot.domain.run import Run
from council_bot.domain.ticket import Ticket
from council_bot.domain.verdict import Criterion
from council_bot.errors import Refused
from council_bot.tickets.criteria import MAX_CRITERIA, read_statements
from council_bot.tickets.markup import names
from council_bot.work.context import RunContext
from council_bot.work.requirements import SECURED, is_closed_to_models, read_requirement
from council_bot.work.review_input import PullInput
from council_bot.work.subject import LinkedPulls

MAX_COMMITS = 500  # of the pull request, and of its base branch
MAX_UNDONE = 20  # of the ticket's commits on the base branch, which are compared with the change
_CLOSING_KEYWORD = re.compile(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? (\S+)")


def add_requirement(
    context: RunContext, inputs: PullInput, tickets: Sequence[tuple[Ticket, LinkedPulls]]
) -> None:
    """Add the text and the criteria of each ticket whose work the pull request is."""
    own = []
    for ticket, linked in tickets:
        if why := _why_not_its_work(context, inputs, ticket, linked):
            inputs.notes.append(f"The acceptance criteria of {ticket.key} do not apply: {why}.")
        else:
            own.append(ticket)
    if inputs.services.model or inputs.flags.plan_only:
        inputs.requirement = read_requirement(inputs.services, own)
        inputs.notes += inputs.requirement.unread
    for ticket in own:
        _add_criteria(inputs, ticket, ticket.key if len(tickets) > 1 else None)


def _add_criteria(inputs: PullInput, ticket: Ticket, key: str | None) -> None:
    statements = read_statements(ticket)
    if is_closed_to_models(inputs.services, ticket):
        if not all(each.prose for each in statements):
            inputs.withheld_criteria.add(len(inputs.criteria))
            text = f"A person must check the criteria of {ticket.key}, because {SECURED}."
            inputs.criteria.append(Criterion(text=text, judged=False, ticket=key))
        return
    inputs.searched_tickets.append(ticket.key)
    kept = set(sorted(statements, key=lambda each: (not each.marked, each.prose))[:MAX_CRITERIA])
    if left := len(statements) - len(kept):
        inputs.notes.append(f"{left:,} lines of {ticket.key} were not searched for criteria.")
    inputs.criteria += [
        Criterion(text=each.text, judged=False, ticket=key)
        if each.marked
        else Candidate(text=each.text, judged=False, ticket=key, prose=each.prose)
        for each in statements
        if each in kept
    ]


def _why_not_its_work(
    context: RunContext, inputs: PullInput, ticket: Ticket, linked: LinkedPulls
) -> str | None:
    pull, key, project = inputs.pull, ticket.key, replace(context, ticket=ticket).project
    in_review = ticket.status.is_named(project.review_status)
    # The bot's own approval may have closed it, and then a later push must still be judged.
    just_approved = ticket.status.is_named(project.transitions.approved) and not linked.merged
    if ticket.status.done and not (in_review or just_approved):
        return f"the ticket is finished ({ticket.status.name})"
    try:
        log, base = inputs.checkout.head.log(), inputs.checkout.change.base
        commits = log.all_since(base)[:MAX_COMMITS] if log and base else []
        if _is_revert(inputs, commits, key):
            return "this pull request reverts work"
    except Refused:  # what git cannot show lifts no criteria
        commits = []
    if names(f"{pull.head_branch} {pull.title.partition(' ')[0]}", key):
        return None
    if _is_release(pull, commits, key, linked):
        return "this pull request only carries work that was merged before"
    asked = in_review or ticket is context.ticket
    asked = asked or any(run.ticket == key for run in context.runs_of(pull.ref))
    pulls = (*linked.ready, *linked.drafts, *linked.merged)
    if asked and not any(names(f"{each.head_branch} {each.title}", key) for each in pulls):
        return None  # the ticket has no pull request of its own
    closing = _CLOSING_KEYWORD.findall(pull.body)
    only_mentions = names(pull.body, key) and not names(" ".join([pull.title, *closing]), key)
    return "this pull request only mentions it" if only_mentions else None


def _is_revert(inputs: PullInput, commits: Sequence[Commit], key: str) -> bool:
    """Of the ticket's own work. Where a ticket asks for the revert of other work, it is not."""
    pull, checkout = inputs.pull, inputs.checkout
    subjects = [commit.message.partition("\n")[0] for commit in commits]
    if is_revert_branch(pull.head_branch) or names(reverted_title(pull.title), key):
        return True
    if subjects and all(names(reverted_title(subject), key) for subject in subjects):
        return True
    log, before = checkout.head.log(), checkout.merge_base and checkout.merge_base.log()
    if not (log and before and checkout.change.base):
        return False
    merged = [c for c in before.of_path("", MAX_COMMITS) if names(c.message, key)][:MAX_UNDONE]
    # To undo a revert brings the work back.
    work = [c.id for c in merged if not reverted_title(read_merge(c.message).title)]
    return bool(work) and log.undoes(checkout.change.base, work)


def _is_release(
    pull: PullRequest, commits: Sequence[Commit], key: str, linked: LinkedPulls
) -> bool:
    """Whether it brings the ticket's merged pull requests from one branch to another."""
    ids = {commit.id for commit in commits}
    elsewhere = [each for each in linked.merged if each.base_branch != pull.base_branch]
    return any(is_stacked_on(each, pull) or each.head in ids for each in elsewhere) or any(
        read_merge(commit.message).pull and names(commit.message, key) for commit in commits
    )


def agree_on_criteria(context: RunContext, runs: Sequence[Run]) -> list[Criterion]:
    """Combine the runs' judgements of each criterion, and decide each run again with the result."""
    heads = {run.pull.ref.key: run.pull.head for run in runs if run.pull}
    judged = [run for run in runs if criteria_of(context.ticket, run)]
    current = [run for run in judged if all(heads.get(k, h) == h for k, h in run.siblings.items())]

    def counts(run: Run, criterion: Criterion) -> bool:
        # Evidence in a pull request that has not changed is still valid.
        same_repository = run.pull is not None and criterion.repository == run.pull.ref.repository
        return run in (current or judged) or (same_repository and criterion.state == "met")

    views = [(run, view) for run in judged for view in criteria_of(context.ticket, run)]
    agreed = combined(view for _, view in views)
    agreed |= combined(view for run, view in views if counts(run, view))
    for run in judged:
        assert run.verdict and run.plan
        siblings = {key: heads.get(key, head) for key, head in run.siblings.items()}
        ours = criteria_of(context.ticket, run)
        own = [in_own_words(agreed[c.id], c) if c in ours else c for c in run.verdict.criteria]
        if (run.verdict.criteria, run.siblings) != (own, siblings):
            if run.siblings != siblings:  # it was decided before that push
                run.keep_decision()
            run.siblings = siblings
            run.verdict = decide(run.plan, run.verdict.model_copy(update={"criteria": own}))
            context.services.save(run, context.guard)
    return list(agreed.values())


def criteria_of(ticket: Ticket | None, run: Run) -> list[Criterion]:
    """The run's criteria, without those of the pull request's other tickets."""
    criteria = run.verdict.criteria if run.verdict else []
    return [c for c in criteria if not ticket or c.ticket in (None, ticket.key)]
