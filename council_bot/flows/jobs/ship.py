"""`/jira:ship`, as the service runs it. Between visits it holds no worker."""

from functools import partial

from council_bot.flows.jobs.iterate import with_last_preset
from council_bot.flows.jobs.job import Job
from council_bot.flows.request import Later
from council_bot.flows.ship.runs import UNDER_WAY, last_shipment, take_up
from council_bot.flows.ship.visit import Visit

LONGEST_PAUSE_SECONDS = 300


async def ship_ticket(job: Job) -> Later | None:
    with_last_preset(job)
    with job.work.holding(job.ticket_lease) as job.work:
        work, last = job.work, last_shipment(job.work)
        if last and last.shipment and work.marker in last.shipment.markers:
            if last.occasion != work.marker:
                await job.tell(
                    "Handed on.", "A later /jira:ship carries this on, in its own comment."
                )
                return None
            if last.state not in UNDER_WAY:
                return None
        track = partial(job.take_over, comment=False)
        repository = next(iter(job.request.arguments), None)
        visit = Visit(work, take_up(work), job.find_pulls, track, repository)
        await visit.make()
    shipment = visit.shipment
    if not (shipment.waiting_for and shipment.waiting_since):
        return None
    # The longer the wait, the rarer the look, as each costs the forge several requests.
    waited = (job.now - shipment.waiting_since).total_seconds()
    pause = max(work.services.config.service.poll_seconds, min(waited / 10, LONGEST_PAUSE_SECONDS))
    return job.later(pause, shipment.waiting_for)
