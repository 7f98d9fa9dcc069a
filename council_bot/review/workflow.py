"""The review of pull requests. The service, iterate, ship and the command line all call it."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence

from council_bot.council.plan import check_flags
from council_bot.council.siblings import Sibling
from council_bot.domain.pull_request import PullRequest, relation_to, same_repository
from council_bot.domain.run import Run
from council_bot.domain.ticket import Ticket
from council_bot.errors import Cancelled, ConfigError, CouncilError, Interrupted, LeaseLost
from council_bot.members.catalogue import AUTO
from council_bot.reports.words import TicketOutcome
from council_bot.review.criteria import add_requirement, agree_on_criteria
from council_bot.review.publishing import ReviewResult
from council_bot.review.pull import check_out, keep_override, review_pull
from council_bot.review.secrets import secrets_in_description
from council_bot.review.siblings import related_to, with_siblings
from council_bot.review.statuses import retargeted, withdraw_verdicts
from council_bot.tickets.markup import owner_of
from council_bot.work.context import RunContext
from council_bot.work.review_input import PullInput
from council_bot.work.running import finish
from council_bot.work.subject import LinkedPulls, Subject, tickets_of


def _add_ticket_context(
    context: RunContext,
    inputs: PullInput,
    tickets: Sequence[tuple[Ticket, LinkedPulls]],
    fetched: Mapping[str, PullInput],
) -> None:
    """Add the criteria and the sibling pull requests, sorted so that all tickets share a review."""
    inputs.other_tickets = [ticket.key for ticket, _ in tickets if ticket is not inputs.ticket]
    inputs.ticket = inputs.ticket or next((ticket for ticket, _ in tickets), None)
    tickets = sorted(tickets, key=lambda pair: pair[0].key)
    add_requirement(context, inputs, tickets)
    inputs.merged = list({p.ref.key: p for _, its in tickets for p in its.merged}.values())
    keys = dict.fromkeys(pull.ref.key for _, its in tickets for pull in (*its.ready, *its.drafts))
    siblings = [fetched[key] for key in keys if key in fetched]
    inputs.siblings = [
        Sibling(s.pull, s.files, s.source, relation_to(inputs.pull, s.pull)) for s in siblings
    ]


async def review_pull_requests(
    subject: Subject, on_fetched: Callable[[LinkedPulls], None] = lambda linked: None
) -> ReviewResult:
    """One verdict for each pull request. The caller publishes it."""
    context, linked = subject.context, subject.linked
    await withdraw_verdicts(context, retargeted(context, linked.ready))
    result = prepare(context, linked)
    on_fetched(linked)
    # One that is interrupted does not stop the others, whose calls are being paid for.
    reviews = (_review(context, inputs) for inputs in result.inputs)
    outcome = result.outcome
    for run in await asyncio.gather(*reviews, return_exceptions=True):
        if isinstance(run, BaseException):
            raise run
        outcome.runs.append(run)
    for run in outcome.runs:
        inputs = result.inputs_of(run)
        keep_override(context, run, inputs.unmasked.change if inputs else None)
    outcome.criteria = agree_on_criteria(context, outcome.runs)
    outcome.reused = {run.id for run in outcome.runs if run.comment_key != context.comment_key}
    return result


def prepare(context: RunContext, linked: LinkedPulls) -> ReviewResult:
    """Fetch each pull request. One that cannot be reviewed gets a failed run, and no input."""
    own: dict[str, PullInput] = {}
    failed = []
    for pull in linked.ready:
        try:
            own[pull.ref.key] = _fetch(context, pull, own.values())
        except Interrupted:
            raise
        except CouncilError as error:
            failed.append(_failed(context, _masked(context, pull), error))
    fetched, related = dict(own), {}
    notes = linked.all_notes
    for key, inputs in own.items():
        check_flags(inputs.council, context.flags)
        if (context.flags.preset or inputs.council.default_preset).lower() == AUTO:
            opinions = context.services.forges.of(inputs.pull.ref).opinions(inputs.pull)
            inputs.people_disagree = len({opinion.approves for opinion in opinions}) > 1
        others = _other_tickets(context, inputs)
        for pull in (pull for _, theirs in others for pull in theirs.ready):
            fetched[pull.ref.key] = fetched.get(pull.ref.key) or _fetch(context, pull)
        tickets = [(context.ticket, linked), *others] if context.ticket else others
        for draft in (pull for _, theirs in tickets for pull in theirs.drafts):
            notes += _fetch_draft(context, draft, fetched)
        if tickets:
            related[key] = related_to(inputs.pull, [theirs for _, theirs in tickets])
        rest = {k: s for k, s in fetched.items() if k != key}
        _add_ticket_context(context, inputs, tickets, rest)
    key = context.ticket.key if context.ticket else ""
    if context.ticket and context.guard.writes:
        unread = [pull for pull in linked.found.values() if pull.ref.key not in own]
        related |= {each.pull.ref.key: each for each in with_siblings(context, linked, unread)}
    outcome = TicketOutcome(key, failed, notes=list(dict.fromkeys(notes)))
    return ReviewResult(outcome, list(own.values()), related=related)


def _other_tickets(context: RunContext, inputs: PullInput) -> list[tuple[Ticket, LinkedPulls]]:
    """A command on a pull request works where Jira is not set up, and its report says so."""
    try:
        return tickets_of(context, inputs.pull)
    except ConfigError as error:
        if context.ticket or context.queued:
            raise
        if keys := owner_of(inputs.pull, context.services.config.projects).keys:
            inputs.notes.append(f"The criteria of {', '.join(keys)} were not checked. {error}")
        return []


def _fetch_draft(
    context: RunContext, draft: PullRequest, fetched: dict[str, PullInput]
) -> list[str]:
    """A draft that cannot be read stops no review. Returns a note on it."""
    try:
        fetched[draft.ref.key] = fetched.get(draft.ref.key) or _fetch(context, draft)
    except (Cancelled, LeaseLost):
        raise
    except CouncilError as error:
        why = context.services.masker.mask(str(error))
        return [f"The members did not see the draft {draft.ref.label}. {why}"]
    return []


def _masked(context: RunContext, pull: PullRequest) -> PullRequest:
    mask = context.services.masker.mask
    return pull.model_copy(update={"title": mask(pull.title), "body": mask(pull.body)})


def _fetch(context: RunContext, pull: PullRequest, before: Iterable[PullInput] = ()) -> PullInput:
    """`before` were fetched a moment ago, so a target that one of them shares is up to date."""
    alike = (e for e in before if same_repository(e.pull, pull))
    tip = next((e.checkout.tip for e in alike if e.pull.base_branch == pull.base_branch), None)
    context.services.progress(f"Fetching {pull.ref.label} at {pull.head[:7]}")
    services, checkout = context.services, check_out(context, pull, tip)
    council = context.council_in(services.forges.repository_of(pull.ref))
    masked = _masked(context, pull)
    inputs = PullInput(services, checkout, council, context.flags, masked, context.ticket)
    inputs.secrets_in_description = list(secrets_in_description(pull, services.masker))
    return inputs


async def _review(context: RunContext, inputs: PullInput) -> Run:
    try:
        return await review_pull(context.pinned_to([inputs.pull]), inputs)
    except Interrupted:
        raise
    except CouncilError as error:
        return _failed(context, inputs.pull, error)


def _failed(context: RunContext, pull: PullRequest, error: CouncilError) -> Run:
    run = next(context.runs_of(pull.ref), None)
    if not run or run.verdict or (run.comment_key, run.head) != (context.comment_key, pull.head):
        run = context.new_run(target=pull.url, pull=pull, head=pull.head)
    context.services.add_lost_calls(run)
    finish(context, run, str(error))
    return run
