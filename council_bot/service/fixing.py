"""`/jira:iterate` and `/jira:ship`, as the service runs them. A waiting ship holds no worker."""

from dataclasses import replace
from functools import partial

from council_bot.domain.pull_request import PullRequest
from council_bot.domain.request import Reschedule
from council_bot.domain.run import UNDER_WAY, Run
from council_bot.domain.ticket import resolve_status
from council_bot.errors import ConfigError, HeadMoved, Refused
from council_bot.fix import report
from council_bot.fix.pull_requests import Iteration
from council_bot.reports.message import notice
from council_bot.service.job import Job, track_pulls
from council_bot.service.review import answer_with_verdict, refuse_draft, start_work, why_none
from council_bot.ship import report as shipping
from council_bot.ship.merging import move_merged_ticket, require_complete_merge
from council_bot.ship.runs import start_or_resume
from council_bot.ship.workflow import ShipWorkflow
from council_bot.work.command_words import IterateWords, iterate_words, ship_words
from council_bot.work.permissions import Denied, require_on_pull

LONGEST_PAUSE_SECONDS = 300


def for_fixing(job: Job, instruction: str) -> Job:
    """The job with a person's instruction, and with the preset of the last review."""
    if instruction and job.restricted:
        raise ConfigError(
            "The instruction is in a restricted comment, and what the bot makes of it would show "
            "on the pull request. Give the command again in a comment that everyone may see."
        )
    return job.with_context(instruction=instruction, flags=job.last_flags())


def _for_this_pull(job: Job, pull: PullRequest, words: IterateWords) -> IterateWords:
    """The right to push here says nothing about the ticket's other pull requests."""
    own = (f"#{pull.ref.number}", pull.ref.label.lower(), pull.url.lower())
    if other := next((name for name in words.pulls if name.lower() not in own), None):
        raise ConfigError(f"To fix {other}, give the command there or on the ticket.")
    thread = None if words.ids else job.thread()
    ids = (thread.finding_id,) if thread and thread.finding_id else words.ids
    return replace(words, ids=ids, pulls=(pull.url,))


async def iterate_ticket(job: Job) -> None:
    words = iterate_words(job.request.arguments)
    job = for_fixing(job, words.instruction)
    if job.pull:
        words = _for_this_pull(job, job.pull, words)
    with job.subject() as subject:
        if not subject.pulls:
            raise ConfigError(why_none(job, subject.linked))
        track = partial(track_pulls, job, comment=False)
        iteration = Iteration.asked_for(subject, words, track)
        try:
            result = await iteration.run()
            track_pulls(job, subject.linked)
            await iteration.publish(result)
            rounds = report.account(
                iteration.rounds(), iteration.stops, iteration.notes, on_pull=True
            )
            await answer_with_verdict(job, result.outcome.runs, rounds)
        except HeadMoved as error:
            await job.post_notice("Stopped.", str(error))


async def note_merge(job: Job) -> None:
    """Make the `merged` transition after a person's merge, unless the ticket has moved on."""
    job = job.with_context(comment_key=job.request.id)  # a notice must not replace the verdict
    context, ticket = job.context, job.context.the_ticket
    statuses = context.services.tracker.statuses(ticket.project)
    names = filter(None, [context.project.review_status, context.project.transitions.approved])
    if ticket.status.id not in {resolve_status(n, statuses, ticket.project).id for n in names}:
        return
    with job.leased() as job:
        linked = job.find_pulls()
        if linked.any_open or not linked.merged:
            return
        try:
            require_complete_merge(job.context, linked)
            await move_merged_ticket(job.context, linked)
        except (ConfigError, Refused) as error:
            await job.post_notice("Merged, but not moved.", str(error))


async def receive_ship(job: Job) -> Reschedule:
    refuse_draft(job)
    if job.pull:
        _require_rights_for_all(job, job.pull)
    return await start_work(job)


def _require_rights_for_all(job: Job, pull: PullRequest) -> None:
    """Ship works on all of a ticket's pull requests, and a login means nothing on another forge."""
    author, what = job.asked.author, "ship the ticket's other pull requests"
    for other in job.find_pulls().ready:
        remedy = "Ask the ticket's assignee to give /jira:ship on the ticket."
        if other.ref.forge != pull.ref.forge:
            raise Denied(author, what, remedy)
        try:
            require_on_pull(job.context, other, author, "write", what)
        except Denied:  # its words would name a repository that this person may not know of
            raise Denied(author, what, remedy) from None


async def _answer(job: Job, run: Run) -> None:
    """The plan and the other repositories are for the ticket's readers alone."""
    if ticket := job.context.ticket:
        message = notice(shipping.status_line(run), f"{ticket.key} has the details.")
    else:
        message = shipping.progress_comment(run)
    final = replace(job, context=job.context.for_final_notice())
    await final.answer(message, unfinished=run.state in UNDER_WAY)


async def ship_ticket(job: Job) -> Reschedule | None:
    repositories, instruction = ship_words(job.context, job.request.arguments)
    with for_fixing(job, instruction).leased() as job:
        context, last = job.context, job.context.last_shipment(job.pull)
        if last and last.shipment and context.comment_key in last.shipment.markers:
            if last.comment_key != context.comment_key:
                await job.post_notice(
                    "Handed on.",
                    "A later /jira:ship continues this work, and reports in its own comment.",
                )
                return None
            if last.state not in UNDER_WAY:
                return None
        track = partial(track_pulls, job, comment=False)
        run = start_or_resume(context, job.pull)
        workflow = ShipWorkflow(context, run, job.find_pulls, track, repositories)
        if job.pull:
            workflow.on_report = partial(_answer, job, run)
        await workflow.advance()
    shipment = workflow.shipment
    if not (shipment.waiting_for and shipment.waiting_since):
        return None
    # Check less often as the wait grows, because each check costs several forge requests.
    waited = (job.now - shipment.waiting_since).total_seconds()
    pause = min(waited / 10, LONGEST_PAUSE_SECONDS)
    return job.later(max(context.services.config.service.poll_seconds, pause), shipment.waiting_for)
