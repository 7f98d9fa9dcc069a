"""The long-running commands: which processes each one keeps alive, and their log.

Each imports the code of its own processes only, as all that it loads stays in memory.
"""

import json
import logging
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial
from importlib import import_module

from council_bot.config.council import Council
from council_bot.domain.request import DAILY_BUDGET, NO_PROJECT, Lane
from council_bot.errors import ConfigError, Unreadable
from council_bot.llm.tool import all_definitions
from council_bot.members.catalogue import Catalogue
from council_bot.members.prices import price_of
from council_bot.reports.text import safe
from integrations.network import tls_context
from workers.private_server import private_server
from workers.processes import supervise
from workers.wiring import Wiring, needs_jira, now

log = logging.getLogger(__name__)

FIELDS = ("ticket", "request", "run")  # of a log line
# What every worker or job would otherwise load for itself, at a megabyte or so each.
LATE_IMPORTS = (
    "integrations.checks.copies",
    "_strptime",
    "encodings.utf_8_sig",
    "encodings.utf_16_le",
)

Children = dict[str, Callable[[], None]]


def poll(wiring: Wiring) -> None:
    url = _redis_url(wiring)
    _check_polling(wiring)
    start_logging(wiring.masker.mask)
    _start(wiring, url, _poller(wiring, url))


def work(wiring: Wiring, *, with_model: bool) -> None:
    url = _redis_url(wiring)
    _check_config(wiring)
    children = _workers(wiring, url, with_model)
    start_logging(wiring.masker.mask)
    _start(wiring, url, children)


def web(wiring: Wiring, host: str, port: int | None) -> None:
    from workers.web.access import chosen_port, listen

    with listen(host, chosen_port(port, wiring.environ), wiring.environ) as listener:
        wiring.archive.summaries(limit=1)  # an archive that cannot be read is an error now
        start_logging(wiring.masker.mask)
        _serve(wiring, listener, wiring.redis_url, moved=False)


def up(wiring: Wiring, host: str, port: int | None, *, with_model: bool) -> None:
    """All three. If nobody chose the port and the usual one is taken, any free one will do."""
    from workers.web.access import PortTaken, chosen_port, listen

    port, moved = chosen_port(port, wiring.environ), False
    try:
        listener = listen(host, port, wiring.environ)
    except PortTaken:
        if port is not None:
            raise
        listener, moved = listen(host, 0, wiring.environ), True
    with listener:
        _up(wiring, listener, moved, with_model)


def _up(wiring: Wiring, listener: socket.socket, moved: bool, with_model: bool) -> None:
    _check_polling(wiring)
    start_logging(wiring.masker.mask)  # first, as the server's keeper inherits it
    server = nullcontext(wiring.redis_url) if wiring.redis_url else private_server(wiring.state_dir)
    with server as url:
        pages: Children = {"web": partial(_serve, wiring, listener, url, moved)}
        _start(wiring, url, _workers(wiring, url, with_model) | _poller(wiring, url) | pages)


def _start(wiring: Wiring, url: str, children: Children) -> None:
    ledger = wiring.ledger(url)
    ledger.health()  # a server that cannot be reached is an error now, not a loop
    with suppress(Unreadable):  # a request of a newer version keeps its own time
        for entry in ledger.open_requests():
            if entry.request.waiting_for == DAILY_BUDGET:  # the new config may have a higher cap
                ledger.wake(entry.request.id)
    log.info("Starting: %s", ", ".join(children))
    for name, checks in wiring.config.all_checks:
        for warning in checks.warnings():
            log.warning("In the settings of %s: %s", name, warning)
    supervise(children)


def _serve(wiring: Wiring, listener: socket.socket, url: str | None, moved: bool) -> None:
    from workers.web.access import DEFAULT_PORT, address_of

    why = f", as port {DEFAULT_PORT} is taken" if moved else ""
    log.info("The pages are at %s%s", address_of(listener), why)
    from workers.web.app import serve

    serve(wiring, listener, url)


def _poller(wiring: Wiring, url: str) -> Children:
    from workers.digest import open_digest
    from workers.poller import run_poller

    return {"poller": partial(run_poller, wiring, url, open_digest(wiring, now()))}


def _workers(wiring: Wiring, url: str, with_model: bool) -> Children:
    """All that a job needs is loaded here once, before any fork."""
    from workers.poller import run_scorer
    from workers.pool import LastClaim, perform, worker

    config = wiring.config
    if config.projects:
        wiring.tracker()
    projects = [*config.projects, NO_PROJECT]  # a ticket's pull request takes commands too
    services = wiring.services(lambda message, run_id=None: None, with_model=with_model)
    if with_model:
        price_of(config.council.model, config.prices)
    _preload(config.council)
    job = partial(perform, wiring, services, url)
    counts: dict[Lane, int] = {
        "commands": 1,
        "reviews": config.service.workers,
        "fixes": config.service.fix_workers,
    }
    scorer: Children = {"scorer": partial(run_scorer, wiring, services, url)}
    return (scorer if config.projects else {}) | {
        f"{lane}-{number}": partial(
            worker, partial(wiring.ledger, url), lane, projects, job, LastClaim()
        )
        for lane, count in counts.items()
        for number in range(1, count + 1)
    }


def _preload(council: Council) -> None:
    """Fill the caches here, so that the forked jobs share them and do not each build their own."""
    for module in LATE_IMPORTS:
        import_module(module)
    all_definitions()
    tls_context()
    Catalogue(council)
    tempfile.gettempdir()  # it chooses by writing, so on a full disk a job would find none


def _redis_url(wiring: Wiring) -> str:
    if not wiring.redis_url:
        raise ConfigError(
            "REDIS_URL is not set. Set it, or run `council-bot up`, which needs none."
        )
    return wiring.redis_url


def _check_config(wiring: Wiring) -> None:
    config = wiring.config
    if not (config.projects or config.fully_reviewed):
        raise ConfigError(
            "No Jira project is set up, and no repository has `review: all`. Run `council-bot "
            "init`, and name the file that it writes with --config or COUNCIL_CONFIG."
        )
    forges = wiring.forges()
    for project in config.projects.values():
        for entry in project.repositories:
            forges.repository(entry)
    for settings in config.repositories:
        repo = forges.repository(settings.match)
        if settings.review == "all":
            _ = repo.owner_to_list  # refuses a pattern that names no owner


def _check_polling(wiring: Wiring) -> None:
    from council_bot.service.poll import review_statuses

    tracker = wiring.tracker() if needs_jira(wiring.config) else None
    _check_config(wiring)
    if tracker:
        tracker.whoami()
        review_statuses(wiring.config, tracker)


def start_logging(mask: Callable[[str], str]) -> None:
    """One JSON object a line, or plain lines on a terminal."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(mask, plain=sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("workers").setLevel(logging.INFO)
    # It warns of every tick that is skipped while a poll is still running, which is as intended.
    logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)


class _Formatter(logging.Formatter):
    def __init__(self, mask: Callable[[str], str], *, plain: bool) -> None:
        super().__init__()
        self._mask = mask
        self._plain = plain

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC)
        about = {name: value for name in FIELDS if (value := getattr(record, name, None))}
        message = self._mask(super().format(record))
        if self._plain:
            words = [f"{at:%H:%M:%S}", about.get("ticket"), message]
            return safe(" ".join(filter(None, words)))
        level = record.levelname.lower()
        return json.dumps({"time": at.isoformat(), "level": level, "message": message, **about})
