"""The HTTP client that every forge shares: named errors, paging and brief retries of reads."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, NoReturn, Self
from urllib.parse import parse_qsl, urlsplit

import httpx2

from council_bot.errors import LoginFailed, NotFound, Refused, TooLarge, Unavailable
from council_bot.retry import SHORT_WAIT, Retry
from integrations.network import (
    CHECK_GATEWAY,
    PROXY_LOGIN_NEEDED,
    advice,
    client_options,
    connection_errors,
    http_time,
    retry_after,
)

TIMEOUT = httpx2.Timeout(30, connect=5)
READ_PAUSES = (0.2, 0.8)  # seconds; a longer outage is the queue's to wait out
RATE_LIMIT_WAIT = 60.0  # where the forge names no time
LONGEST_WINDOW = 86_400  # seconds for which a rate limit counts
MAX_PAGES = 200  # ends a list whose "next" never does
MAX_DETAIL = 300  # characters of the forge's own explanation

Query = Mapping[str, str | int]
Json = dict[str, Any]
Page = tuple[list[Any], Query | None]  # its items, and the query for the next page if there is one
Pager = Callable[[Any, httpx2.Response, Query], Page]  # from a body, its answer and its query


class Forbidden(Refused):
    """The token lacks a permission."""


class Rejected(Refused):
    """The forge found fault with the request itself."""

    def __init__(self, message: str, status: int, detail: str) -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail.lower()


class Conflict(Rejected):
    """The request does not fit the state that the thing is in now."""


class _Fields(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        raise Refused(f"The forge's answer has no `{key}`. Check its `kind` and `url` in `forges`.")


class _Pool:
    """Connections, opened on first use and never shared with a forked child."""

    def __init__(self) -> None:
        self._clients: dict[tuple[int, str], httpx2.Client] = {}
        self.answered_at: datetime | None = None  # the latest answer's date, by the forge's clock
        self.sent = 0  # requests so far
        self.ahead = 0.0  # seconds by which that clock was ahead of this machine's

    def forge_time(self) -> float:
        return time.time() + self.ahead

    def client(self, url: str) -> httpx2.Client:
        key = (os.getpid(), urlsplit(url).netloc)
        if key not in self._clients:
            # A session cookie would go on working after the token was revoked.
            no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=()))
            client = httpx2.Client(timeout=TIMEOUT, cookies=no_cookies, **client_options(url))
            client.headers.update({"Accept": "application/json", "User-Agent": "council-bot"})
            self._clients[key] = client
        return self._clients[key]


def query_of(link: str | None) -> Query | None:
    """Only the query of a "next" link is used, so no link can lead the token to another host."""
    return dict(parse_qsl(urlsplit(link).query)) if link else None


@dataclass(frozen=True)
class Api:
    """One address of a forge's API. The permissions are named in its errors."""

    url: str
    variable: str  # where the credential comes from, for messages
    authorize: Callable[[], str | None]
    read_permission: str
    write_permission: str
    pager: Pager
    page_size: Query
    before_write: Callable[[], None]  # raises if nothing may be written
    pool: _Pool = field(default_factory=_Pool)

    def under(self, path: str) -> Self:
        return replace(self, url=self.url + path)

    def needing(self, permission: str) -> Self:
        """The same address, with errors that name this permission."""
        return replace(self, read_permission=permission, write_permission=permission)

    def inside(self, key: str) -> Self:
        """For a list that comes as one field of each page."""
        return replace(self, pager=lambda page, *rest: self.pager(page[key], *rest))

    def get(self, path: str = "", **query: str | int) -> Any:
        return self.decode(self.read(path, query))

    def pages(self, path: str, **query: str | int) -> Iterator[Any]:
        """Each item of a list. A page is fetched only when its first item is asked for."""
        current: Query = {**self.page_size, **query}
        for _ in range(MAX_PAGES):
            answer = self.read(path, current)
            items, following = self.pager(self.decode(answer), answer, current)
            yield from items
            if not following:
                return
            current = following
        raise TooLarge(f"{self.url}{path} has over {MAX_PAGES} pages, which is the most it reads.")

    def send(self, method: str, path: str, body: object = None, **query: str | int) -> Any:
        """Write, once: the forge may have stored what it did not confirm."""
        return self.decode(self.request(method, path, query, body))

    def read(self, path: str, query: Query) -> httpx2.Response:
        """A GET, which is tried again after a passing fault."""
        retry = Retry(READ_PAUSES, longest=lambda: SHORT_WAIT)
        return retry.call(lambda: self.request("GET", path, query), time.sleep)

    def request(self, method: str, path: str, query: Query, body: object = None) -> httpx2.Response:
        authorization = self.authorize()
        headers = {"Authorization": authorization} if authorization else {}
        if method != "GET":
            if authorization is None:
                raise LoginFailed(
                    f"Writing to {self._host} needs a token. "
                    f"Set {self.variable} to one with {self.write_permission}."
                )
            self.before_write()
            # Data Center takes a write that names no content type for a forged form.
            headers["Content-Type"] = "application/json"
        content = None if body is None else json.dumps(body)
        self.pool.sent += 1
        try:
            answer = self.pool.client(self.url).request(
                method, self.url + path, params=query or None, content=content, headers=headers
            )
        except connection_errors() as error:
            raise Unavailable(
                f"{self._host} did not answer ({str(error) or type(error).__name__}). "
                f"Check its `url` in `forges`, and the network.{advice(error)}"
            ) from error
        if seconds := http_time(answer.headers.get("Date", "")):
            self.pool.answered_at = datetime.fromtimestamp(seconds, UTC)
            self.pool.ahead = seconds - time.time()
        if not answer.is_success:
            raise self._failure(answer, authorization)
        return answer

    def decode(self, answer: httpx2.Response) -> Any:
        if answer.request.method != "GET" and not answer.content:
            return None
        try:
            return answer.json(object_hook=_Fields)
        except ValueError:
            raise Refused(
                f"{answer.url.path} on {self._host} did not answer in JSON. "
                "Check the forge's `kind`, `url` and `api_url` in `forges`. " + CHECK_GATEWAY
            ) from None

    @property
    def _host(self) -> str:
        return urlsplit(self.url).netloc

    def _failure(self, answer: httpx2.Response, authorization: str | None) -> Exception:
        status, method = answer.status_code, answer.request.method
        detail = _detail(answer, authorization)
        said = f"{self._host} answered {status} to {method} {answer.url.path}"
        said += f" ({detail})." if detail else "."
        needed = self.read_permission if method == "GET" else self.write_permission
        anonymous = "" if authorization else f" Set {self.variable} to a token with {needed}."
        if (wait := _rate_limit_wait(answer, detail, self.pool.forge_time())) is not None:
            return Unavailable(f"{said} Its rate limit ends in {wait:.0f} s.{anonymous}", wait)
        if status == PROXY_LOGIN_NEEDED:
            return Unavailable(f"A proxy before {self._host} asks for a login.{advice()}")
        if status >= 500 or status == 408:
            return Unavailable(f"{said} Try again later.")
        if answer.is_redirect:
            moved = "If the repository or the forge has moved, use its new address."
            return Refused(f"{said} {moved} {CHECK_GATEWAY}")
        if status == 401 and "not permitted" not in detail:  # Data Center's word for 403
            return LoginFailed(said + (anonymous or f" {self.variable} is wrong or has expired."))
        remedy = anonymous or f" The credential in {self.variable} needs {needed}."
        if status in (401, 403):
            return Forbidden(said + remedy if detail else f"{said}{remedy} {CHECK_GATEWAY}")
        if status == 404:
            return NotFound(f"{said} It does not exist, or is hidden.{remedy}")
        return (Conflict if status == 409 else Rejected)(said, status, detail)


def _rate_limit_wait(answer: httpx2.Response, detail: str, now: float) -> float | None:
    if (named := retry_after(answer.headers)) is not None:
        return named
    if answer.status_code not in (403, 429):
        return None
    reset = answer.headers.get("X-RateLimit-Reset", "")
    if answer.headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        # GitHub names a time. Other servers and gateways name the seconds that are left.
        return max(1.0, int(reset) - now if int(reset) > LONGEST_WINDOW else int(reset))
    return RATE_LIMIT_WAIT if answer.status_code == 429 or "rate limit" in detail.lower() else None


def _detail(answer: httpx2.Response, authorization: str | None) -> str:
    try:
        text = " ".join("; ".join(_messages(answer.json())).split())
    except ValueError:
        return ""
    if authorization:  # Gitea repeats a token that it does not know
        text = text.replace(authorization.partition(" ")[2], "***")
    return text[:MAX_DETAIL]


def _messages(error: object) -> Iterator[str]:
    """The sentences in an error, however the vendor nests them."""
    if isinstance(error, str) and error:
        yield error
    elif isinstance(error, list):
        for item in error:
            yield from _messages(item)
    elif isinstance(error, dict):
        for key in ("message", "error", "errors", "error_description", "vetoes", "summaryMessage"):
            yield from _messages(error.get(key))
        yield from _messages(error.get("details"))  # of GitHub's merge in the background
        yield from _messages(error.get("base"))  # GitLab's name for the object as a whole
