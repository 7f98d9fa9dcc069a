"""The pages of the runs: their list, a ticket, a pull request, and one run with its marks."""

import hmac
import math
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar, get_args
from urllib.parse import parse_qsl, quote

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from council_bot.domain.run import Exchange, Run, RunState, Summary
from council_bot.domain.score import Mark, mark_key, markable
from council_bot.domain.search import Found, Search
from council_bot.domain.verdict import WORST_FIRST
from council_bot.errors import Damaged, Unreadable
from council_bot.insights.story import UNFOLLOWED_DAYS, Stories, Story, decisions_after, successors
from council_bot.reports import standing
from council_bot.reports.rules import as_yaml
from workers.web.access import body_within, login_of, same_secret
from workers.web.render import page
from workers.web.site import ServiceStatus, Site
from workers.wiring import now

MOST_PAGE_DIGITS = 9  # an offset must fit the stores' integers
MOST_CHARS = 300
MODES = {"live": "Live only", "shadow": "Shadow only"}
SHOWN = {"blocked": "Blocked now"}
MAX_FORM_BYTES = 1_000
NAME_CHARS = 80
ANSWERS = {"right": True, "wrong": False, "none": None}
PAGE_SIZE = 50
FAILED_DAYS = 7
_FAILED_FIRST: tuple[RunState, ...] = ("failed", *get_args(RunState))
STATES = {state: state.capitalize() for state in _FAILED_FIRST}
LEAST_WIDTH = 0.6  # so that an instant answer still shows

Choice = TypeVar("Choice", bound=str)


def run_list(site: Site, request: Request) -> Response:
    """The front page, with its search and its filters."""
    search = Search(
        text=asked_text(request, "q"),
        project=asked_project(request),
        repository=asked_text(request, "repository").lower() or None,
        decision=one_of(request, "decision", WORST_FIRST),
        state=one_of(request, "state", STATES),
        mode=one_of(request, "mode", MODES),
    )
    number = page_number(request)
    service, show, offset = site.status(), one_of(request, "show", SHOWN), (number - 1) * PAGE_SIZE
    if show:
        blocked = _blocked(site, service, search)
        found = Found(blocked[offset : offset + PAGE_SIZE], len(blocked))
    else:
        found = site.archive.find(search, PAGE_SIZE, offset)
    last = max(1, math.ceil(found.total / PAGE_SIZE))

    def to_page(number: int) -> str:
        return f"./?{request.url.include_query_params(page=number).query}"

    if number > last:
        return RedirectResponse(to_page(last))
    filtered, lately = bool(show) or search != Search(), now() - timedelta(FAILED_DAYS)
    everything = [] if filtered else site.index.summaries()
    recent = list(takewhile(lambda run: run.created_at >= lately, everything))
    pulls = {run.pull_ref.key for run in found.runs if run.pull_ref}
    projects = [search.project, *site.config.projects, *site.archive.choices("project")]
    return page(
        request,
        "runs.html",
        found=found,
        **_what_followed(site.archive.summaries_of_pulls(pulls)),
        service=service,
        show=show,
        shown=SHOWN,
        unfollowed_days=UNFOLLOWED_DAYS,
        number=number,
        last=last,
        to_page=to_page,
        search=search,
        filtered=filtered,
        projects=as_options(projects),
        repositories=as_options([search.repository, *site.archive.choices("repository")]),
        states=STATES,
        modes=MODES,
        unfinished=sum(run.state == "running" for run in recent),
        failed=[run for run in recent if run.state == "failed"],
        failed_days=FAILED_DAYS,
    )


def _blocked(site: Site, service: ServiceStatus, search: Search) -> list[Summary]:
    runs = site.index.summaries()
    ids = site.stories(service).blocked(runs, now())
    if ids and search != Search():
        runs = site.archive.find(search, len(runs)).runs
    return [run for run in runs if run.id in ids]


def as_options(names: list[str | None]) -> dict[str, str]:
    """The choices of a filter, in order and each once."""
    return {name: name for name in sorted(filter(None, names))}


def rules(site: Site, request: Request) -> Response:
    books = [book for book in site.archive.rules.books() if book.rules]
    return page(request, "rules.html", books=books, as_yaml=as_yaml)


def ticket(site: Site, request: Request) -> Response:
    key = request.path_params["key"].strip().upper()
    service = site.status()
    runs, damage = _load_sound(site, site.archive.summaries_of_ticket(key))
    if not runs:
        if any(entry.request.ticket_key == key for entry in service.requests):
            raise HTTPException(404, f"{key} is in the queue, and has no run yet. Try again later.")
        raise _not_found(site, f"{key} has no run.")
    own = next((run for run in runs if run.ticket == key), None)
    about = {"key": key, "url": own and own.ticket_url, "title": own.ticket_title if own else ""}
    story = site.stories(service).of_ticket(key, runs)
    return _story_page(request, "ticket.html", story, damage=damage, service=service, **about)


def pull(site: Site, request: Request) -> Response:
    """The path is the pull request's key, without its scheme."""
    name = "{repository}#{number}".format(**request.path_params).lower()
    keys = [f"{scheme}://{name}" for scheme in ("https", "http")]
    runs, damage = _load_sound(site, site.archive.summaries_of_pulls(keys))
    if not runs:
        raise _not_found(site, "That pull request has no run.")
    service = site.status()
    stories = site.stories(service)
    key = next(run.pull.ref.key for run in runs if run.pull)
    story = stories.of_pull(key, runs)
    tickets = _tickets(site, next((run for run in runs if run.ticket), runs[0]), stories)
    return _story_page(request, "pull.html", story, damage=damage, service=service, tickets=tickets)


def _story_page(request: Request, name: str, story: Story, **values: Any) -> Response:
    followed = _what_followed([run.summary() for run in story.runs])
    return page(request, name, story=story, **followed, **values)


def one_run(site: Site, request: Request) -> Response:
    if not (run := site.archive.load(request.path_params["id"])):
        raise _not_found(site, "No run has that id.")
    service = site.status()
    stories = site.stories(service)
    tickets = _tickets(site, run, stories)
    of_pull = site.archive.summaries_of_pulls([run.pull.ref.key] if run.pull else [])
    story, found_by = _story_of(run, tickets, stories), None
    if run.kind in ("iterate", "ship"):
        with suppress(Unreadable):  # the page can do without the other runs
            earlier = site.archive.load(run.earlier) if run.earlier else None
            found_by = earlier or story.review_of(run, run.head)
    return page(
        request,
        "run.html",
        run=run,
        turns=timeline(run, now()),
        tickets=tickets,
        story=story,
        found_by=found_by,
        service=service,
        own_marks={f.id: site.archive.scores.mark(mark_key(run, f)) for f in markable(run)},
        form_token=_form_token(site, run.id),
        **_what_followed(of_pull),
    )


def _story_of(run: Run, tickets: dict[str, Story | None], stories: Stories) -> Story:
    """That of the run's pull request or ticket. Without one, the run stands for itself."""
    if run.shipment and (story := tickets.get(run.ticket or "")):
        return story
    refs = run.shipment.seen if run.shipment else [run.pull.ref] if run.pull else []
    with suppress(Unreadable):
        if refs and not run.past:
            return stories.of_pull(refs[0].key)
    alone = standing.of_review(run) if run.kind == "review" else standing.UNREVIEWED
    return Story([], [], standing.of_ticket([], run) if run.shipment else alone)


class Turn(NamedTuple):
    exchange: Exchange
    x: float
    width: float
    seconds: float | None  # None while it is running


def timeline(run: Run, now: datetime) -> list[Turn]:
    """Where the bar of each exchange goes, in per cent of the run's time."""
    exchanges = sorted(run.exchanges.values(), key=lambda exchange: exchange.started_at)
    if not exchanges:
        return []
    cut_off = now if run.state == "running" else exchanges[-1].started_at
    ends = [exchange.finished_at or cut_off for exchange in exchanges]
    start = exchanges[0].started_at
    whole = (max(ends) - start).total_seconds() or 1
    turns = []
    for exchange, end in zip(exchanges, ends, strict=True):
        seconds = (end - exchange.started_at).total_seconds()
        width = max(100 * seconds / whole, LEAST_WIDTH)
        x = min(100 * (exchange.started_at - start).total_seconds() / whole, 100 - width)
        turns.append(Turn(exchange, x, width, seconds if exchange.finished_at else None))
    return turns


def _tickets(site: Site, run: Run, stories: Stories) -> dict[str, Story | None]:
    """None stands for a ticket with a run that cannot be read."""
    found: dict[str, Story | None] = dict.fromkeys(run.tickets)
    for key in found:
        with suppress(Unreadable):
            found[key] = stories.of_ticket(key, _load(site, site.archive.summaries_of_ticket(key)))
    return found


def _load(site: Site, summaries: Iterable[Summary]) -> list[Run]:
    return [run for summary in summaries if (run := site.archive.load(summary.id))]


def _load_sound(site: Site, newest_first: Iterable[Summary]) -> tuple[list[Run], dict[str, bool]]:
    """Also, by each damaged run's id, whether it may hold the latest verdict."""
    runs: list[Run] = []
    damage = {}
    for summary in newest_first:
        try:
            runs += _load(site, [summary])
        except Damaged:
            decided = {run.target for run in runs if run.kind == "review" and run.verdict}
            damage[summary.id] = summary.target not in decided
    if damage and not runs:
        ids = ", ".join(damage)
        raise HTTPException(404, f"Every run here is damaged: {ids}. Review it again.")
    return runs, damage


def _what_followed(newest_first: Sequence[Summary]) -> dict[str, Any]:
    return {"replaced": successors(newest_first), "decided_after": decisions_after(newest_first)}


def _not_found(site: Site, what: str) -> HTTPException:
    days = site.config.retention.run_days
    return HTTPException(404, f"{what} Runs are kept for {days} days.")


async def set_mark(site: Site, request: Request) -> Response:
    """A lead marks a finding of a shadow review as right or wrong."""
    run_id = request.path_params["id"]
    if (body := await body_within(request, MAX_FORM_BYTES)) is None:
        raise HTTPException(413, f"The form must be at most {MAX_FORM_BYTES:,} bytes.")
    form = dict(parse_qsl(body.decode(errors="replace")))
    # A browser sends the password with another site's form too, but that site cannot read ours.
    elsewhere = request.headers.get("sec-fetch-site", "same-origin") != "same-origin"
    given, expected = form.get("token", ""), _form_token(site, run_id)
    if elsewhere or not same_secret(given.encode(), expected.encode()):
        raise HTTPException(403, "This form is not from the run's page. Reload that page.")
    if (answer := form.get("mark", "")) not in ANSWERS:
        raise HTTPException(400, "The mark must be right, wrong or none.")
    name, (user, _) = form.get("finding", ""), login_of(request.headers)
    who = user.decode(errors="replace").strip()[:NAME_CHARS] or "a lead"
    await run_in_threadpool(_store, site, run_id, name, ANSWERS[answer], who)
    return RedirectResponse(f"../{quote(run_id, safe='')}#{quote(name, safe='')}", 303)


def _store(site: Site, run_id: str, name: str, right: bool | None, who: str) -> None:
    run = site.archive.load(run_id)
    finding = next((f for f in markable(run) if f.id == name), None) if run else None
    if not (run and finding):
        raise HTTPException(404, "No review in shadow mode has that run id and that finding.")
    key, mark = mark_key(run, finding), None
    if right is not None:
        members = sorted({claim.member for claim in finding.claims} or finding.members)
        mark = Mark(
            key=key, at=run.created_at, project=run.project, members=members, right=right, who=who
        )
    site.archive.scores.set_mark(key, mark)


def _form_token(site: Site, run_id: str) -> str:
    return hmac.new(site.token.encode(), f"marks {run_id}".encode(), "sha256").hexdigest()


def asked_text(request: Request, name: str) -> str:
    given = request.query_params.get(name, "").strip()
    if len(given) > MOST_CHARS:
        raise HTTPException(400, f'"{name}" must be at most {MOST_CHARS} characters long.')
    return given


def asked_project(request: Request) -> str | None:
    return asked_text(request, "project").upper() or None


def one_of(request: Request, name: str, choices: Collection[Choice]) -> Choice | None:
    given = request.query_params.get(name, "").lower()
    chosen = next((choice for choice in choices if choice == given), None)
    if given and not chosen:
        raise HTTPException(400, f'"{name}" must be one of: {", ".join(choices)}.')
    return chosen


def page_number(request: Request) -> int:
    given = request.query_params.get("page") or "1"
    if not (given.isdecimal() and len(given) <= MOST_PAGE_DIGITS and int(given)):
        raise HTTPException(400, '"page" must be a number from 1 up, of at most nine digits.')
    return int(given)
