"""Where a pull request or a ticket stands, and what to do next. Comments and pages all ask here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from council_bot.council.decide import awaits_a_person
from council_bot.domain.run import UNDER_WAY, Run
from council_bot.domain.shipment import Awaited
from council_bot.domain.verdict import Why
from council_bot.reports import words
from council_bot.reports.outline import Line, Span

# Worst first. Work that is under way is no approval, and a lead's override is not the council's.
STATES = {
    "stopped": "Shipping stopped",
    "changes_requested": "Changes requested",
    "incomplete": "Incomplete",
    "unreviewed": "Not reviewed yet",
    "shipping": "Being shipped",
    "fixing": "Being fixed",
    "running": "Being reviewed",
    "reviewed": "Reviewed, without approval",
    "overridden": "Overridden",
    "approved": "Approved",
    "merged": "Merged",
    "closed": "No longer open",
}
HELD = ("changes_requested", "incomplete", "reviewed")

_WHO_REPLIES = "the assignee, or a member of the project's groups, "
_WHILE_WAITING: dict[Awaited | None, Line] = {
    "an answer": [_WHO_REPLIES + "answers in a comment."],
    "a yes on the plan": [
        _WHO_REPLIES + "comments ",
        Span("yes", "strong"),
        ". Any other comment from them asks for a new plan.",
    ],
    "a person's approval": [
        "someone who may push approves the pull request. "
        "The bot merges it once nobody asks for changes."
    ],
}
_FIXES = {
    None: "push a fix, or comment `/jira:iterate` to have the bot make it",
    "unfixed": "push a fix for what is open",
    "suggested": "apply the suggestion on the pull request",
}


@dataclass(frozen=True)
class Standing:
    """Of one pull request, or of a ticket as a whole."""

    state: str  # one of `STATES`
    why: str
    step: Line  # the end of a sentence that begins with "Next:"
    review: Run | None = None  # the one that counts now; for a ticket, that of its worst
    key: str = ""  # of that pull request
    ship: Run | None = None  # set while ship has the last word

    @property
    def is_open(self) -> bool:
        return self.state not in ("merged", "closed")

    @property
    def is_blocked(self) -> bool:
        """Whether it cannot go on until a person acts."""
        if self.state == "stopped":
            return bool(self.ship and self.ship.state != "cancelled" and not self.ship.shadow)
        return self.state in HELD and not (self.review and self.review.shadow)


UNREVIEWED = Standing(
    "unreviewed", "It has no review yet.", ["comment `/jira:council` to get a review."]
)
CLOSED = Standing(
    "closed",
    "When the bot last looked, it was merged, closed, a draft, or no longer linked.",
    ["nothing, unless it is opened for review again."],
)
CHANGED = Standing(
    "running",
    "The pull request has changed, so the last verdict is no longer valid. A new review follows.",
    ["wait for the review to finish."],
)
FIXING = Standing(
    "fixing", "The bot is making fixes.", ["wait for the fixes and their review to finish."]
)


def of_review(review: Run, ships: Iterable[Run] = ()) -> Standing:
    """A pull request, as this review leaves it. `ships` may know that it has been merged."""
    why, key = words.verdict_of(review).reason, review.pull.ref.key if review.pull else ""
    if review.pull and any(ship.the_shipment.has_merged(key) for ship in ships):
        step = [f"nothing; it is merged into {review.pull.base_branch}."]
        return Standing("merged", f"{review.pull.ref.label} was merged.", step, review, key)
    if review.state in UNDER_WAY:
        return replace(CHANGED, why=why, review=review, key=key)
    why = words.overridden(review.passed_by) if review.passed_by else why
    return Standing(words.outcome_of(review), why, [_advice(review)], review, key)


def of_pull(pull: Standing, ship: Run | None = None) -> Standing:
    """The same, with what the ticket's newest run of ship makes of it."""
    return of_ticket([pull], ship) if pull.is_open else pull


def of_ticket(pulls: Sequence[Standing], ship: Run | None = None) -> Standing:
    """Its worst pull request decides, unless ship has done something since."""
    worst = next(iter(worst_first(pulls)), UNREVIEWED)
    if sum(each.is_open for each in pulls) > 1 and worst.state != "approved" and worst.review:
        worst = replace(worst, step=[f"on {words.subject(worst.review)}, ", *worst.step])
    if not (ship and _has_last_word(ship, worst, pulls)):
        return worst
    shipment = ship.the_shipment
    if shipment.held and ship.state not in UNDER_WAY and worst.review:
        again = [" After that, comment `/jira:ship` to continue."] * (ship.state != "done")
        return replace(worst, step=[*worst.step, *again], ship=ship)
    if shipment.merged:
        state = "merged"
    elif ship.state in UNDER_WAY:
        state = "shipping"
    else:
        state = worst.state if ship.state == "done" else "stopped"
    why = worst.why if state == worst.state else ""  # ship's own report says why
    return replace(worst, state=state, why=why, step=ship_step(ship), ship=ship)


def of_reviews(reviews: Iterable[Run], ship: Run | None = None) -> Standing:
    """A ticket, right after these reviews of all its open pull requests."""
    return of_ticket([of_review(review, filter(None, [ship])) for review in reviews], ship)


def worst_first(pulls: Iterable[Standing]) -> list[Standing]:
    return sorted(pulls, key=lambda pull: list(STATES).index(pull.state))


def last_active(run: Run) -> datetime:
    return max(filter(None, [run.created_at, run.finished_at, run.posted_at]))


def _has_last_word(ship: Run, worst: Standing, pulls: Sequence[Standing]) -> bool:
    """Whether nothing but its own work has happened since it last reported, or it still waits."""
    shipment, under_way = ship.the_shipment, ship.state in UNDER_WAY
    if not under_way and worst.state == "closed" and shipment.heads and not shipment.merged:
        return False  # what it worked on is gone
    if not under_way and any(each.state in ("running", "fixing") for each in pulls):
        return False
    until = last_active(ship)
    # In the service it comes back, unless the verdict that it waits to merge is gone.
    gone = shipment.waiting_for == "a person's approval" and worst.state != "approved"
    if ship.state == "waiting" and ship.request_id and shipment.deadline and not gone:
        until = shipment.deadline
    reviews = (each.review for each in pulls if each.review)
    others = (r for r in reviews if r.posted_at or r.comment_key != ship.comment_key)
    return all(last_active(review) <= until for review in others)


def ship_step(ship: Run) -> Line:
    """What a person should do now about a run of ship."""
    shipment = ship.the_shipment
    if shipment.merged:
        into = f" into {shipment.base_branch}" if shipment.base_branch else ""
        return [f"nothing; it is merged{into}."]
    if shipment.closed:
        return ["comment `/jira:ship` to start again, or reopen the pull request first."]
    if ship.state == "done":
        if len(shipment.heads) > 1:
            return ["a person looks at the pull requests, and merges them when they are ready."]
        return ["a person looks at the pull request, and merges it when it is ready."]
    if ship.state not in UNDER_WAY:
        kept = "" if shipment.phase == "preflight" else " The work so far is kept."
        first = "fix what stopped the shipping, then " if ship.state == "failed" else ""
        return [f"{first}comment `/jira:ship` to continue.{kept}"]
    idle = ["nothing, or `/jira:cancel` to stop the shipping."]
    if not (ship.state == "waiting" and shipment.waiting_for and shipment.deadline):
        return idle
    step = _WHILE_WAITING.get(shipment.waiting_for, idle)
    return [*step, f" The wait ends on {shipment.deadline:%d %b at %H:%M %Z}."]


def _advice(review: Run) -> str:
    """What the author should do after a review that has ended."""
    # Only a service reads comments, and a run from the command line may have none behind it.
    listens = review.pull is not None and "target" not in review.options
    if review.shadow:
        return "to have this review posted, turn `shadow` off in the config and restart the bot."
    if words.verdict_of(review).decision == "approved":
        ship = ", or comment `/jira:ship` to let the bot continue"
        return f"merge when you are ready{ship * bool(listens and review.ticket)}."
    if review.passed_by:
        return "merge when you are ready. A new commit is reviewed again."
    way_out = " A lead can pass this commit with `/jira:override REASON`."
    return _remedy(review, listens) + way_out * listens


def _remedy(review: Run, listens: bool) -> str:
    verdict = words.verdict_of(review)
    again = "comment `/jira:council`" if listens else "run the review again"
    cause = verdict.cause.kind if verdict.cause else None
    if verdict.decision == "incomplete":
        return f"fix the cause, then {again}." if review.verdict or review.error else f"{again}."
    if cause is Why.NO_CHANGE:
        return "there is nothing to review."
    if any(finding.serious and not finding.can_wait for finding in verdict.findings):
        if not listens:
            fix = _FIXES[review.after_fixes] if review.after_fixes else "fix the findings"
            return f"{fix}, then {again}."
        return (
            f"{_FIXES[review.after_fixes]}. "
            "If a finding is unclear, comment `/jira:ask` with your question. "
            "If it is wrong, comment `/jira:dismiss ID reason`."
        )
    if not verdict.complete:
        return f"{again} to finish this review."
    if not listens:
        return "ask a person to check what holds approval back."
    if cause is Why.STRICTER_REVIEW:
        return f"{again} to ask the whole council again."
    if verdict.findings or any(map(awaits_a_person, verdict.dropped)):
        return (
            "read what holds approval back. Push a fix for it or, if it is no fault, "
            "comment `/jira:dismiss ID reason`."
        )
    return (
        "ask a person to check what holds approval back, "
        "or comment `/jira:council fresh` for a new review."
    )
