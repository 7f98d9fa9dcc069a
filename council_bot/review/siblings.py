"""Keeps the list of siblings in each pull request's summary true."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from council_bot.domain.pull_request import PullRequest, same_repository
from council_bot.domain.run import Run
from council_bot.errors import Refused
from council_bot.reports.pull import sibling_list, with_list
from council_bot.review.statuses import holds_for
from council_bot.work.context import RunContext
from council_bot.work.guard import with_retries
from council_bot.work.place import PullPlace
from council_bot.work.subject import LinkedPulls, tickets_of


class Related(NamedTuple):
    """A pull request, and the other pull requests of all its tickets."""

    pull: PullRequest
    siblings: Sequence[PullRequest]


def list_for(context: RunContext, related: Related, runs: Sequence[Run] = ()) -> str:
    """`runs` are the reviews that are being published, of which some may have failed."""
    pull, siblings = related

    def review_of(sibling: PullRequest) -> Run | None:
        own = (run for run in runs if run.pull and run.pull.ref.key == sibling.ref.key)
        run = next(own, None) or context.latest_review(sibling.ref)
        return run if run and holds_for(run, sibling) and not run.shadow else None

    # Where anyone can read along, even the name of another repository may be a secret.
    foreign = not all(same_repository(pull, sibling) for sibling in siblings)
    private = foreign and context.services.forges.of(pull.ref).is_private(pull.ref.repository)
    return sibling_list(pull, [(each, review_of(each)) for each in siblings], name_foreign=private)


async def update_lists(
    context: RunContext, pulls: Sequence[Related], runs: Sequence[Run] = ()
) -> list[str]:
    """Rewrite the list alone, in the summaries that exist. Returns what the forges refused."""
    refusals, unpinned = [], context.pinned_to([])

    def update(related: Related) -> None:
        listed = list_for(context, related, runs)
        PullPlace(unpinned, related.pull).revise_summary("posted_list", listed, with_list)

    for related in pulls if context.guard.writes else ():
        try:
            if related.siblings:
                await with_retries(partial(update, related))
        except Refused as error:
            label = related.pull.ref.label
            refusals.append(f"The list of pull requests on {label} could not be updated. {error}")
    return refusals


def related_to(pull: PullRequest, tickets: Iterable[LinkedPulls]) -> Related:
    found = {key: each for linked in tickets for key, each in linked.found.items()}
    siblings = [each for key, each in found.items() if key != pull.ref.key]
    return Related(pull, sorted(siblings, key=lambda each: (each.ref.repository, each.ref.number)))


def with_siblings(
    context: RunContext, linked: LinkedPulls, pulls: Iterable[PullRequest]
) -> list[Related]:
    """For some of the context's ticket's pull requests, if it has several."""
    return [
        related_to(pull, [*(theirs for _, theirs in tickets_of(context, pull)), linked])
        for pull in pulls
        if len(linked.found) > 1
    ]


async def update_sibling_lists(context: RunContext, linked: LinkedPulls) -> None:
    """Call it when a verdict ends without a new one: after a push, a new target or a merge."""
    related = with_siblings(context, linked, linked.found.values())
    for refusal in await update_lists(context, related):
        context.services.progress(refusal)
