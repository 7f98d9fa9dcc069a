"""Posts a result on its pull requests and its ticket. It looks for each write first.

A worker that freezes just before a write, and wakes after another has done its work, still makes
that write: no forge can refuse it. Its request then runs once more, and removes the copy here.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from council_bot.change.diff import Change
from council_bot.council.decide import awaits_a_person
from council_bot.domain.finding import FINDING_ID, Dropped
from council_bot.domain.pull_request import PullComment, PullRequest
from council_bot.domain.run import Run
from council_bot.domain.verdict import Decision, Verdict
from council_bot.errors import Cancelled, HeadMoved, Refused, Unavailable
from council_bot.reports import markdown, standing, words
from council_bot.reports.layout import verdict_comment
from council_bot.reports.outline import Line, Outline
from council_bot.reports.pull import (
    commit_status,
    inline_comments,
    review_body,
    split_list,
    stance,
    summary,
    with_list,
    with_step,
)
from council_bot.reports.text import stamp_markdown
from council_bot.reports.words import TicketOutcome
from council_bot.review.siblings import Related, list_for, update_lists
from council_bot.review.statuses import last_review, note_ended, set_commit_status
from council_bot.work.context import RunContext
from council_bot.work.guard import with_retries
from council_bot.work.place import (
    FINDING,
    REVIEW,
    SUMMARY,
    PullPlace,
    Thread,
    TicketPlace,
    own_marker,
    summary_in,
    threads_in,
)
from council_bot.work.review_input import PullInput
from council_bot.work.ticket import digest, sync_ticket

RETRACTED = "This was a copy of another review here."
_List = Callable[[], str]


def remove_duplicates(
    context: RunContext, pull: PullRequest, comments: Sequence[PullComment], just_posted: str | None
) -> None:
    """`just_posted` is the body of a review that is newer than `comments`."""
    forge = context.services.forges.of(pull.ref)
    # A finding keeps its first thread, and any other that someone has answered in.
    threads = [thread for thread in threads_in(comments) if thread.finding_id]
    first = {thread.finding_id: thread for thread in reversed(threads)}
    copies = [t.first for t in threads if t is not first[t.finding_id] and len(t.comments) == 1]
    # The newest copy of a review stays, as that is the one which a forge counts.
    reviews = [c for c in comments if (own_marker(c) or "").startswith(REVIEW)]
    newest = {review.body: review for review in reviews}
    copies += [r for r in reviews if r is not newest[r.body] or r.body == just_posted]
    for duplicate in copies:
        if duplicate.kind == "review":
            with suppress(Refused):  # Gitea can only delete a review, and GitHub only edit it
                context.guard.write(forge.edit_comment, pull, duplicate, RETRACTED)
                continue
        with suppress(Refused):
            context.guard.write(forge.delete_comment, pull, duplicate)


async def publish_pull(
    context: RunContext, run: Run, change: Change | None, siblings: _List | None = None
) -> list[str]:
    """Returns what the forge refused. Without `change`, no new inline comment is made.

    `siblings` gives the summary's list of them. Without it, the list stays as it is.
    """
    if not context.guard.writes:
        return []
    publisher = _Publisher(context, run, change, siblings)
    context.forget_posted(publisher.pull)
    refusals = []
    for step in (publisher.comment, publisher.set_status):
        try:
            await with_retries(step)
        except Refused as error:
            refusals.append(f"Not everything was posted on {publisher.pull.ref.label}. {error}")
    if change and not refusals:
        context.services.records.update(
            publisher.pull.ref.key,
            posted_verdict=_digest_of(context, run),
            posted_list=publisher.listed,
            posted_step=digest(publisher.step),
        )
    return refusals[:1]


def note_posted(context: RunContext, runs: Iterable[Run]) -> None:
    """Call it before they are posted. They may be from shadow mode, or from the command line."""
    for run in runs if context.guard.writes else ():
        run.was_shadow |= run.shadow
        run.posted_at, run.shadow = context.services.clock(), False
        if context.queued:
            run.options.pop("target", None)  # a service now reads the commands that it names
        context.services.save(run, context.guard)


def _step_of(context: RunContext, run: Run, ship: Run | None = None) -> Line:
    ship = ship or context.last_shipment(run.pull)
    if run.tickets and not (ship or context.ticket):  # with `review: all`, no ticket asked for it
        rows = context.services.archive.summaries_of_ticket(run.tickets[0])
        ship = next((context.services.sound_run(r.id) for r in rows if r.kind == "ship"), None)
    return standing.of_pull(standing.of_review(run, filter(None, [ship])), ship).step


async def update_steps(context: RunContext, runs: Iterable[Run], ship: Run | None = None) -> None:
    """Rewrite the next step alone, in the summaries of these reviews. It is worth no failure."""
    for run in runs if context.guard.writes else ():
        assert run.pull
        revise = PullPlace(context, run.pull).revise_summary
        try:
            step = _step_of(context, run, ship)
            await with_retries(partial(revise, "posted_step", step, with_step))
        except (Refused, Unavailable) as error:
            label = run.pull.ref.label
            context.services.progress(f"The next step on {label} could not be updated. {error}")


def _digest_of(context: RunContext, run: Run) -> str:
    assert run.pull
    dialect = context.services.forges.of(run.pull.ref).dialect
    return digest(run.id, commit_status(run), summary(run, dialect))


def _already_shown(context: RunContext, runs: Sequence[Run]) -> list[Run]:
    """The siblings that a new verdict leaves as they are.

    Where no verdict is new there are none, so that `/jira:council` mends what was deleted.
    """
    records = context.services.records
    shown = [
        run
        for run in (runs if len(runs) > 1 else ())
        if run.pull and records.get(run.pull.ref.key).posted_verdict == _digest_of(context, run)
    ]
    return shown if len(shown) < len(runs) else []


class _Publisher:
    def __init__(
        self, context: RunContext, run: Run, change: Change | None, siblings: _List | None
    ) -> None:
        assert run.pull
        self._siblings = siblings
        self.listed: str | None = None  # the digest of the list that it wrote
        self.pull, self.step = run.pull, _step_of(context, run)
        self._context, self._run = context, run
        self._verdict = words.verdict_of(run)
        self._forge = context.services.forges.of(self.pull.ref)
        self._write = context.guard.write
        self._public_url = context.services.config.web.public_url
        self._inline = inline_comments(run, change, self._forge.dialect) if change else {}
        self._just_posted: str | None = None
        self._concerns = {f.id for f in self._verdict.findings if f.serious and not f.can_wait}

    def comment(self) -> None:
        comments, self._just_posted = self._forge.comments(self.pull), None
        threads = [thread for thread in threads_in(comments) if thread.finding_id]
        inline = self._review(comments, {thread.finding_id or "" for thread in threads})
        self._summarise(comments, inline)
        dropped = {f.id: f for each in self._unpublished(comments) for f in each.dropped}
        for thread in threads:
            self._update_thread(thread, dropped.get(thread.finding_id or ""))
        remove_duplicates(self._context, self.pull, comments, self._just_posted)

    def set_status(self) -> None:
        page = self._public_url and f"{self._public_url.rstrip('/')}/runs/{self._run.id}"
        url = page or self._run.ticket_url
        self._write(self._forge.set_status, self.pull, *commit_status(self._run), url)
        note_ended(self._context, self.pull)

    def _review(self, comments: Sequence[PullComment], posted: set[str]) -> set[str]:
        """Returns the ids of the findings that have an inline comment."""
        run, forge = self._run, self._forge
        marker, taken = f"{REVIEW}{run.id}-{words.outcome_of(run)}", stance(run)
        news = last_review(comments) != marker and self._has_news(comments, posted)
        # A forge can be set to take approvals back after a push.
        if not news and (taken != "approve" or self._write(forge.keep_approval, self.pull)):
            return posted
        new = {
            name: replace(comment, body=stamp_markdown(comment.body, FINDING + name, forge.dialect))
            for name, comment in self._inline.items()
            if name not in posted
        }
        body = self._just_posted = stamp_markdown(review_body(run), marker, forge.dialect)
        refused = self._write(forge.submit_review, self.pull, taken, body, list(new.values()))
        return posted | {name for name, comment in new.items() if comment not in (refused or ())}

    def _has_news(self, comments: Sequence[PullComment], posted: set[str]) -> bool:
        """A review notifies people, so it takes another outcome or a concern that is new here."""
        earlier, summary = last_review(comments), summary_in(comments)
        if self._concerns - posted - set(FINDING_ID.findall(summary.body if summary else "")):
            return True
        if earlier is None:
            return self._verdict.decision != "incomplete" or bool(self._inline.keys() - posted)
        return not earlier.endswith(f"-{words.outcome_of(self._run)}")

    def _summarise(self, comments: Sequence[PullComment], inline: set[str]) -> None:
        plan, existing = self._run.plan, summary_in(comments)
        all_inline = self._concerns <= inline
        waiting = any(map(awaits_a_person, self._verdict.dropped))  # only the summary lists these
        if plan and plan.output == "inline" and all_inline and not (existing or waiting):
            return
        text = summary(self._run, self._forge.dialect, self._public_url, inline)
        text = with_step(text, self.step)
        if self._siblings:
            text, self.listed = with_list(text, listed := self._siblings()), digest(listed)
        elif existing:
            text = with_list(text, split_list(existing.body)[1])
        PullPlace(self._context, self.pull, comments=comments).put(SUMMARY, text)

    def _unpublished(self, comments: Sequence[PullComment]) -> list[Verdict]:
        """This verdict, after those that it builds on and that have no review, oldest first."""
        markers = [marker for marker in map(own_marker, comments) if marker]
        verdicts, earlier = [self._verdict], self._run.earlier
        while earlier and not any(each.startswith(f"{REVIEW}{earlier}-") for each in markers):
            if not ((run := self._context.services.sound_run(earlier)) and run.verdict):
                break
            verdicts.insert(0, run.verdict)
            earlier = run.earlier
        return verdicts

    def _update_thread(self, thread: Thread, dropped: Dropped | None) -> None:
        name, verdict = thread.finding_id, self._verdict
        closed = dropped is not None and not awaits_a_person(dropped)
        finding = next((f for f in verdict.findings if f.id == name), None)
        if closed and not (finding or thread.resolved):
            with suppress(Refused):
                self._write(self._forge.resolve, self.pull, thread.first)
        # One that is not carried may have come back after its thread was closed.
        remains = finding and (finding.verified if finding.carried else finding.is_open)
        if finding and remains and thread.resolved:
            code = "\n".join(text for _, text in finding.excerpt)
            note = f"Still open at {words.short(self.pull.head)}. {finding.verifier_note}"
            text = f"{markdown.inline(note)}\n\n{markdown.block(code)}"
            command = markdown.code(f"/jira:dismiss {name} your reason")
            text += f"\n\nTo dismiss this finding, reply with {command}."
            place = PullPlace(self._context, self.pull, thread.first, thread.comments)
            place.put(f"still-open-{name}", text, "if new")


@dataclass
class ReviewResult:
    outcome: TicketOutcome
    inputs: list[PullInput]
    refusals: list[str] = field(default_factory=list)  # the writes that a service refused
    related: dict[str, Related] = field(default_factory=dict)  # by key, where a ticket is known
    unchanged: list[Run] = field(default_factory=list)  # their pull requests showed them already

    def inputs_of(self, run: Run) -> PullInput | None:
        """None for a pull request that could not be fetched."""
        key = run.pull and run.pull.ref.key
        return next((i for i in self.inputs if i.pull.ref.key == key), None)


async def publish(context: RunContext, result: ReviewResult, preface: Outline = ()) -> None:
    await publish_pulls(context, result)
    await publish_ticket(context, result, preface)


async def publish_pulls(context: RunContext, result: ReviewResult) -> None:
    runs, left_over = result.outcome.runs, dict(result.related)
    note_posted(context, runs)
    result.unchanged = _already_shown(context, runs)
    due = [run for run in runs if run not in result.unchanged]
    for position, run in enumerate(due):
        assert run.pull
        inputs = result.inputs_of(run)
        change = inputs.checkout.change if inputs else None
        related = left_over.pop(run.pull.ref.key, None)
        siblings = partial(list_for, context, related, runs) if related else None
        try:
            pinned = context.pinned_to([run.pull])
            result.refusals += await publish_pull(pinned, run, change, siblings)
        except (HeadMoved, Cancelled):
            for left in due[position:]:
                if left.pull and left.id not in result.outcome.reused:
                    why = "The verdict was not published."
                    set_commit_status(context.for_final_notice(), left.pull, "error", why)
            raise
    # Merged and closed ones may be locked, so a refusal there is only worth a note.
    result.outcome.notes += await update_lists(context, list(left_over.values()), runs)
    result.outcome.notes += result.refusals


async def publish_ticket(
    context: RunContext, result: ReviewResult, preface: Outline = (), ship: Run | None = None
) -> None:
    """If Jira refuses a label or a transition, the comment says so, and the verdict stands.

    `ship` is the run of ship that publishes, if one does.
    """
    await update_steps(context, result.outcome.runs, ship)
    if not (context.ticket and context.guard.writes):
        return
    outcome, public_url = result.outcome, context.services.config.web.public_url
    # One look is enough for these, because a later push to them gets a request of its own.
    context.pinned_to([run.pull for run in result.unchanged if run.pull]).guard.check()
    due = [run for run in outcome.runs if run not in result.unchanged]
    context = context.pinned_to([run.pull for run in due if run.pull])

    async def post() -> None:
        comment = verdict_comment(outcome, public_url, preface, ship or context.last_shipment())
        await TicketPlace(context).upsert(context.ticket_comment, comment)

    await post()
    council = next((inputs.council for inputs in result.inputs), context.council)
    decision: Decision | Literal["overridden"] = (
        "overridden" if outcome.overridden else outcome.decision
    )
    if refusals := await sync_ticket(context, council.jira, decision):
        result.refusals += refusals
        outcome.notes += refusals
        await post()
    context.guard.check()  # a push during the last write makes this verdict outdated
