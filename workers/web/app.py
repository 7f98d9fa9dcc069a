"""The routes, and the server that runs them."""

import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from council_bot.errors import CouncilError
from workers.processes import STOP_SIGNALS, handling
from workers.web import monitoring, pages, trends, webhooks
from workers.web.access import TOKEN, AccessControl, address_of, pages_token, sign_in_link
from workers.web.render import page
from workers.web.site import Site
from workers.wiring import Wiring

GRACE_SECONDS = 5  # for requests that are still running at shutdown


def create_app(wiring: Wiring, ledger_url: str | None = None) -> ASGIApp:
    site = Site(wiring, ledger_url)
    routes = [
        Route("/", partial(pages.run_list, site)),
        Route("/runs/{id}", partial(pages.one_run, site)),
        Route("/runs/{id}/marks", partial(pages.set_mark, site), methods=["POST"]),
        Route("/tickets/{key}", partial(pages.ticket, site)),
        Route("/pulls/{repository:path}/{number}", partial(pages.pull, site)),
        Route("/trends", partial(trends.trends, site)),
        Route("/rules", partial(pages.rules, site)),
        Route("/healthz", partial(monitoring.healthz, site)),
        Route("/metrics", partial(monitoring.metrics, site)),
        Route("/webhooks/{sender}", partial(webhooks.deliver, site), methods=["POST"]),
        Mount("/static", StaticFiles(packages=[("workers.web", "static")])),
    ]
    handlers = dict.fromkeys((HTTPException, CouncilError), _error_page)
    app = Starlette(routes=routes, exception_handlers=handlers, lifespan=partial(_indexing, site))
    app.state.site = site  # for the banner on every page
    return AccessControl(app, site.token, local_metrics=TOKEN not in wiring.environ)


@asynccontextmanager
async def _indexing(site: Site, app: Starlette) -> AsyncIterator[None]:
    stopped = threading.Event()
    threading.Thread(target=site.index.keep_warm, args=[stopped], daemon=True).start()
    yield
    stopped.set()


def _error_page(request: Request, error: Exception) -> Response:
    known = error if isinstance(error, HTTPException) else HTTPException(503, str(error))
    title = HTTPStatus(known.status_code).phrase
    if not request.state.signed_in:  # the page has the banner, and the detail may name a store
        return PlainTextResponse(f"{title}\n", known.status_code, known.headers)
    why = "" if known.detail == title else known.detail
    response = page(request, "error.html", known.status_code, title=title.capitalize(), why=why)
    response.headers.update(known.headers or {})
    return response


def serve(wiring: Wiring, listener: socket.socket, ledger_url: str | None) -> None:
    """Until SIGTERM or SIGINT."""
    if TOKEN not in wiring.environ:  # printed, because a log is kept and sent on
        link = sign_in_link(address_of(listener), pages_token(wiring))
        print(f"Open this link to sign in to the pages: {link}", flush=True)
    config = uvicorn.Config(
        create_app(wiring, ledger_url),
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    # asyncio sets TCP_NODELAY only where the protocol is named. Without it an answer waits 40 ms.
    tcp = socket.fromfd(listener.fileno(), listener.family, listener.type, socket.IPPROTO_TCP)
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, and a stop is no failure.
    with handling(dict.fromkeys(STOP_SIGNALS, server.handle_exit)):
        server.run([tcp])
