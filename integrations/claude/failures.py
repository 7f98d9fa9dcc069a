"""The SDK's errors as ours, which say whether to try again and whether the call was billed."""

import math
import re

import anthropic
import httpx2

from council_bot.errors import CouncilError, CutShort, LoginFailed, Refused, Unavailable
from integrations.claude.endpoint import Endpoint
from integrations.routes import PROXY_LOGIN_NEEDED, advice

MAX_QUOTED = 300  # characters of a server's own message; enough for its cause
_NO_PROFILE = re.compile(r"(anthropic\.)?claude-")
_AFTER_SENDING = (httpx2.ReadError, httpx2.ReadTimeout, httpx2.RemoteProtocolError)


def from_status(
    error: anthropic.APIStatusError, endpoint: Endpoint, model: str = ""
) -> CouncilError:
    status, said = error.status_code, server_message(error, endpoint)
    answer = f"HTTP {status}{said}"
    if status == PROXY_LOGIN_NEEDED:
        remedy = advice(str(error.request.url))
        return LoginFailed(f"A proxy before the model API asks for a login ({answer}).{remedy}")
    if status in (401, 403):
        return LoginFailed(f"The model API refused the login ({answer}). Check {endpoint.login}.")
    if status == 402 or error.error_code == "enforced_spend_limit_reached":
        return Refused(
            f"The model account has reached its spend limit ({answer}). Raise it or add credit."
        )
    if status in (408, 429) or status >= 500:
        return Unavailable(
            f"The model API is busy or down ({answer}). Try again later.",
            _retry_after(error.response),
        )
    remedy = {
        400: "Fix that problem in the config or in the model account. If the prompt is too long, "
        "lower `limits.context_tokens`, so that the bot sends smaller parts.",
        413: "Review a smaller change, or add its largest files to `council.exclude`.",
    }.get(status, f"Check `council.model` and {endpoint.url_variable}.")
    if endpoint.needs_profile and status in (400, 404) and _NO_PROFILE.match(model):
        name = model.removeprefix("anthropic.")
        remedy = (
            "Bedrock needs the id of an inference profile. Set `council.model` to "
            f"global.anthropic.{name}, or to one for your area, such as eu.anthropic.{name}."
        )
    return Refused(f"The model API refused the request ({answer}). {remedy}")


def from_connection(error: anthropic.APIConnectionError, endpoint: Endpoint) -> Unavailable:
    host = error.request.url.host
    if isinstance(error.__cause__, _AFTER_SENDING):
        said = f"The model API at {host} took the request but sent no reply. Try again."
        return CutShort(said + advice(str(error.request.url)))
    return unreachable(str(error.request.url), error.__cause__ or error, endpoint)


def unreachable(url: str, error: BaseException, endpoint: Endpoint) -> Unavailable:
    cause = _quoted(str(error) or type(error).__name__, endpoint)
    return Unavailable(
        f"Could not reach the model API at {httpx2.URL(url).host} ({cause}). "
        f"Check the network and {endpoint.url_variable}.{advice(url, error)}"
    )


def server_message(error: anthropic.APIStatusError, endpoint: Endpoint) -> str:
    """A colon and what the server said, or nothing. Bedrock's message is at the top level."""
    body = error.body if isinstance(error.body, dict) else {}
    said = error.api_message or body.get("message")
    return f": {_quoted(str(said), endpoint)}" if said else ""


def _quoted(text: str, endpoint: Endpoint) -> str:
    for secret in filter(None, (*endpoint.secrets.values(), *endpoint.headers.values())):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[key]", text)
    return " ".join(text.split())[:MAX_QUOTED].rstrip(".")


def _retry_after(response: httpx2.Response) -> float | None:
    try:
        seconds = float(response.headers.get("retry-after", ""))
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None
