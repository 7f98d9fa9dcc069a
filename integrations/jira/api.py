"""The connection to Jira: the `jira` package's client, with our errors and our retries."""

import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from jira import JIRA
from pydantic import TypeAdapter, ValidationError
from requests.adapters import HTTPAdapter

from council_bot.errors import ConfigError, LoginFailed, NotFound, Refused, TooLarge, Unavailable
from council_bot.retry import SHORT_WAIT, Retry
from integrations.jira.payloads import Complaint, Page
from integrations.network import (
    CHECK_GATEWAY,
    PROXY_LOGIN_NEEDED,
    UNTRUSTED,
    advice,
    client_options,
    retry_after,
    tls_context,
)

TIMEOUT_SECONDS = 30
# A read is tried again after each pause. A longer wait happens in the queue, and frees the worker.
RETRY_PAUSES = (0.2, 1.0)
RATE_LIMIT_SECONDS = 30  # where Jira does not say how long to wait
PAGE_SIZE = 100
MAX_PAGES = 1_000  # 100,000 tickets in one search; a server that gives more is going in circles
MAX_REASON_CHARS = 300
CHUNK_BYTES = 65_536

Shape = TypeVar("Shape")


class RateLimited(Unavailable):
    """Jira asked us to slow down."""


class _SharedTrust(HTTPAdapter):
    """Trusts the same authorities as the other clients, in place of a list of its own."""

    def send(self, request: Any, *given: Any, **named: Any) -> requests.Response:
        # Unlike httpx and git, `requests` takes the host in "proxy:3128" for a scheme.
        proxies = named.pop("proxies", {}).items()
        named["proxies"] = {name: url if "://" in url else f"http://{url}" for name, url in proxies}
        return super().send(request, *given, **named)

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, True, cert)
        return host, {**pool, "ssl_context": tls_context()}

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.startswith("https:"):
            options["proxy_ssl_context"] = tls_context()
        return super().proxy_manager_for(proxy, **options)

    def cert_verify(self, *given: Any, **named: Any) -> None:
        """The context verifies. The inherited method would add its own list to it."""


class Api:
    def __init__(self, url: str, email: str | None, token: str) -> None:
        self.url = _checked_url(url)
        email, self._token = (email or "").strip(), token.strip()
        login = email + self._token
        if not (self._token and login.isascii() and login.isprintable()):
            raise ConfigError(
                "JIRA_API_TOKEN is empty, or it or JIRA_EMAIL has an invalid character. "
                "Copy them again."
            )
        self.client = JIRA(
            self.url,
            basic_auth=(email, self._token) if email else None,
            token_auth=None if email else self._token,
            timeout=TIMEOUT_SECONDS,
            max_retries=0,  # it would repeat writes too
            get_server_info=False,
        )
        self._session = self.client._session  # the package has no public way to it
        self._session.headers.update(client_options(self.url)["headers"])
        for scheme in ("https://", "http://"):  # an http:// site may lie behind an https:// proxy
            self._session.mount(scheme, _SharedTrust())
        self._session.hooks["response"].append(self._check)

    def read(self, shape: type[Shape], fetch: Callable[[], Any]) -> Shape:
        """What `fetch` returns, as that shape. It is tried again after a passing fault."""
        retry = Retry(RETRY_PAUSES, longest=lambda: SHORT_WAIT)
        return retry.call(lambda: self._once(shape, fetch), time.sleep)

    def get(self, shape: type[Shape], path: str, /, **query: Any) -> Shape:
        return self.read(shape, lambda: self._request("GET", path, params=query))

    def write(self, shape: type[Shape], method: str, path: str, data: Any = None) -> Shape:
        return self._once(shape, lambda: self._request(method, path, json=data))

    def download(self, path: str, max_bytes: int) -> bytes:
        return self.read(bytes, lambda: self._file(path, max_bytes))

    def pages(self, shape: type[Page[Shape]], path: str, /, **query: Any) -> Iterator[Shape]:
        """Every item of a list that is paged by offset. One may come twice."""
        start, total = 0, 0
        for _ in self.page_numbers():
            page = self.get(shape, path, startAt=start, maxResults=PAGE_SIZE, **query)
            yield from page.items
            # Items that left the list meanwhile have pulled unseen ones onto earlier pages.
            gone, total = total - page.total, page.total
            start = max(0, start - gone) if gone > 0 else start + len(page.items)
            if start >= total or not (page.items or gone > 0):
                return

    def page_numbers(self) -> Iterator[int]:
        """Count the pages of a list, and refuse one that does not end."""
        yield from range(MAX_PAGES)
        raise TooLarge(f"Jira's answer has over {MAX_PAGES:,} pages. Watch fewer projects at once.")

    def _address(self, path: str) -> str:
        # Built from JIRA_URL, as Jira's own `self` links lose a gateway's path.
        return self.url + (path if path.startswith("/") else f"/rest/api/2/{path}")

    def _request(self, method: str, path: str, **options: Any) -> Any:
        response = self._session.request(method, self._address(path), **options)
        return response.json() if response.content else None

    def _file(self, path: str, max_bytes: int) -> bytes:
        with self._session.get(
            self._address(path),
            headers={"Accept": "*/*"},
            hooks={"response": _check_file},  # in place of `_check`, which expects JSON
            stream=True,
            allow_redirects=False,
        ) as response:
            content = bytearray()
            for chunk in response.iter_content(CHUNK_BYTES):
                content += chunk
                if len(content) > max_bytes:
                    raise TooLarge(f"Jira sent more than {max_bytes:,} bytes.")
            return bytes(content)

    def _once(self, shape: type[Shape], fetch: Callable[[], Any]) -> Shape:
        # No cause is chained: the libraries' errors can hold headers.
        try:
            return TypeAdapter(shape).validate_python(fetch())
        except ValidationError:
            raise self._not_jira("an answer that is not Jira's") from None
        except requests.Timeout:
            message = f"{self.url} did not answer in {TIMEOUT_SECONDS} s. Check JIRA_URL."
            raise Unavailable(message + advice(), TIMEOUT_SECONDS) from None
        except requests.exceptions.SSLError:
            raise Unavailable(
                f"No secure connection to {self.url}. Check JIRA_URL. {UNTRUSTED}"
            ) from None
        except requests.RequestException:
            message = f"The connection to {self.url} failed. Check JIRA_URL and the network."
            raise Unavailable(message + advice()) from None

    def _check(self, response: requests.Response, **_: Any) -> None:
        """Sees each answer before the package does, which takes an expired token's 200 as good."""
        status, content = response.status_code, response.content
        _check_login(response)
        _check_available(response)
        if status >= 400:
            raise self._refusal(response)
        if status >= 300:  # following it would turn a write into a read
            raise self._not_jira("a redirect")
        if content and "json" not in response.headers.get("Content-Type", ""):
            raise self._not_jira("a web page")

    def _refusal(self, response: requests.Response) -> Refused:
        try:
            complaint = Complaint.model_validate_json(response.content).text
        except ValidationError:
            complaint = ""
        said = " ".join(complaint.replace(self._token, "***").split())[:MAX_REASON_CHARS]
        status, path = response.status_code, urlsplit(response.url).path
        cause = f"Jira answered {status} for {path}: {said.rstrip('.') or 'no reason'}."
        if status == 404:
            return NotFound(f"{cause} Check the key, JIRA_URL, and that the bot may browse it.")
        remedy = "Check the config and the bot's permissions: council-bot doctor."
        return Refused(f"{cause} {remedy}" if said else f"{cause} {remedy} {CHECK_GATEWAY}")

    def _not_jira(self, what: str) -> ConfigError:
        return ConfigError(
            f"{self.url} gave {what}. Set JIRA_URL to the site's own address, such as "
            f"https://example.atlassian.net. {CHECK_GATEWAY}"
        )


def _check_available(response: requests.Response) -> None:
    status = response.status_code
    if status == PROXY_LOGIN_NEEDED:
        raise Unavailable(f"A proxy before Jira asks for a login.{advice()}")
    if status == 429:
        wait = retry_after(response.headers) or RATE_LIMIT_SECONDS
        raise RateLimited(f"Jira's rate limit is reached. Try again in {wait:.0f} s.", wait)
    if status in (408, 409) or status >= 500:
        message = f"Jira answered {status}. Try again later; if it lasts, check JIRA_URL."
        raise Unavailable(message, retry_after(response.headers))


def _check_file(response: requests.Response, **_: Any) -> None:
    """A token that may not read files can still do all else, so a 401 is no failed login here."""
    _check_available(response)
    if 300 <= response.status_code < 400:
        raise Refused("Jira sent the bot to another address, which it does not follow.")
    if response.status_code != 200:
        raise Refused(f"Jira answered {response.status_code}.")
    is_page = "html" in response.headers.get("Content-Type", "")
    if is_page and "Content-Disposition" not in response.headers:
        raise Refused("Jira sent a web page, such as a login page, in place of the file.")


def _check_login(response: requests.Response) -> None:
    reason = response.headers.get("X-Seraph-LoginReason", "")
    if "AUTHENTICATION_DENIED" in reason:
        raise LoginFailed(
            "Jira has locked the account after failed logins. Sign in once in a browser to "
            "answer its CAPTCHA, then check JIRA_EMAIL and JIRA_API_TOKEN."
        )
    if response.status_code == 401 or "AUTHENTICATED_FAILED" in reason:
        raise LoginFailed(
            "Jira refused the login. Check that JIRA_API_TOKEN has not expired. Cloud needs "
            "JIRA_EMAIL too, and Data Center needs it unset. For a scoped token, set JIRA_URL to "
            "https://api.atlassian.com/ex/jira/CLOUD_ID."
        )


def _checked_url(url: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or any(sign in url for sign in "@?# "):  # never shown: it may hold a password
        raise ConfigError(
            "JIRA_URL must be only the site's address, such as https://example.atlassian.net."
        )
    return url
