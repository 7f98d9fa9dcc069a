"""The loopback HTTP server that every stand-in is built on."""

import json
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from email.message import Message
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

STYLE = """
:root { color-scheme: light dark }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; font: 15px/1.5 system-ui, sans-serif }
body, pre { overflow-wrap: anywhere }
pre { padding: .8rem; border: 1px solid #8886; border-radius: 8px; white-space: pre-wrap }
pre a { color: GrayText; text-decoration: none; user-select: none }
:target { background: #fc04 }
"""


@dataclass(frozen=True)
class Call:
    method: str
    path: str  # still percent-encoded
    query: dict[str, str]
    headers: Message
    body: bytes
    port: int = 0  # the caller's own

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Answer:
    """`data` is sent as JSON. Otherwise `chunks` is streamed, and the connection then closed."""

    status: int = 200
    data: Any = None
    headers: dict[str, str] = field(default_factory=dict)
    chunks: Iterable[bytes] | None = None


Json = dict[str, Any]
Handler = Callable[..., Answer]
_Routes = dict[tuple[str, re.Pattern[str]], tuple[Handler, bool]]


class DemoServer:
    """Subclasses add routes. Handlers run under `lock`, so their state needs no other care."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._routes: _Routes = {}
        self._pages: _Routes = {}
        self._server = _Server(("127.0.0.1", 0), _Connection)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def route(self, method: str, pattern: str, handler: Handler, *, locked: bool = True) -> None:
        """The handler gets the call, then each group of the pattern, decoded."""
        self._routes[method, re.compile(pattern)] = handler, locked

    def page(self, pattern: str, handler: Handler) -> None:
        """A route for a browser. It needs no login, because it shows only made-up data."""
        self._pages["GET", re.compile(pattern)] = handler, True

    def admit(self, call: Call) -> Answer | None:
        """Override to turn a call away before it is routed, as for a wrong token."""
        return None

    def respond(self, call: Call) -> Answer:
        return (
            self._dispatch(self._pages, call)
            or self.admit(call)
            or self._dispatch(self._routes, call)
            or Answer(404, {"message": f"No route for {call.method} {call.path}"})
        )

    def _dispatch(self, routes: _Routes, call: Call) -> Answer | None:
        for (method, pattern), (handler, locked) in routes.items():
            if method == call.method and (match := pattern.fullmatch(call.path)):
                with self.lock if locked else nullcontext():
                    return handler(call, *map(unquote, match.groups("")))
        return None

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def web_page(service: str, title: str, *parts: str, status: int = 200) -> Answer:
    """The answer to a browser. The parts are HTML."""
    html = (
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{STYLE}</style>"
        f"<p>This is the demo's stand-in for {service}. It shows text without formatting.</p>"
        f"<h1>{escape(title)}</h1>{''.join(parts)}"
    )
    headers = {"Content-Type": "text/html; charset=utf-8"}
    return Answer(status, headers=headers, chunks=[html.encode(errors="replace")])


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def block(heading: str, text: str) -> str:
    """The text under its heading, as HTML. Nothing if there is no text."""
    return f"<h2>{escape(heading)}</h2><pre>{escape(text)}</pre>" if text else ""


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    stand_in: DemoServer


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def serve(self) -> None:
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        port = self.client_address[1]
        call = Call(self.command, address.path, query, self.headers, self._body(), port)
        self._send(self.server.stand_in.respond(call))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            size = int(self.headers.get("Content-Length", 0))
            if len(body := self.rfile.read(size)) < size:
                raise ConnectionAbortedError  # no server acts on half a request
            return body
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _send(self, answer: Answer) -> None:
        chunks, headers = answer.chunks, {"Connection": "close"}
        if chunks is None:
            body = b"" if answer.data is None else json.dumps(answer.data).encode()
            chunks = [body]
            headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        self.send_response_only(answer.status)
        headers["Date"] = self.date_time_string()
        for name, value in (headers | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk)

    def log_message(self, format: str, *args: Any) -> None:
        """Calls are not printed."""
