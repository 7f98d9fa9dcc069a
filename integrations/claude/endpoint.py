"""Where a provider's models are and how to log in, read from the environment without the SDK."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Literal
from urllib.parse import urlsplit

from council_bot.errors import ConfigError, NoModelKey
from integrations.network import model_headers

Provider = Literal["anthropic", "bedrock", "vertex"]
_OWN_HOST = "api.anthropic.com"
_KEYS = {"ANTHROPIC_API_KEY": "api_key", "ANTHROPIC_AUTH_TOKEN": "auth_token"}
# In the SDK's order: the first that is set is used. It reads a profile by itself.
KEY_VARIABLES = (*_KEYS, "ANTHROPIC_PROFILE")


@dataclass(frozen=True)
class Endpoint:
    client: str  # the SDK's class
    options: dict[str, Any]
    secrets: Mapping[str, str | None] = field(repr=False)  # further options, kept out of messages
    login: str  # what to check when the login fails
    url_variable: str
    login_errors: tuple[type[Exception], ...] = ()  # raised by a cloud's own library
    stream_errors: tuple[type[Exception], ...] = ()
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    needs_profile: bool = False  # Bedrock serves current models only through inference profiles


def endpoint_for(provider: Provider, environ: Mapping[str, str]) -> Endpoint:
    given = {name: value.strip() for name, value in environ.items() if value.strip()}
    endpoint = {"anthropic": _anthropic, "bedrock": _bedrock, "vertex": _vertex}[provider](given)
    headers = model_headers(given)
    login = f"{endpoint.login} and ANTHROPIC_CUSTOM_HEADERS" if headers else endpoint.login
    custom = {name.lower() for name in headers}
    own = {name: value for name, value in endpoint.headers.items() if name not in custom}
    return replace(endpoint, headers=own | headers, login=login)


def _anthropic(environ: Mapping[str, str]) -> Endpoint:
    names = [name for name in KEY_VARIABLES if name in environ]
    if not names:
        raise NoModelKey(
            "ANTHROPIC_API_KEY is not set. Set it (to any text, for a local model), "
            "or pass --no-model to run only the analyzers."
        )
    url, secrets, headers = _url(environ, "ANTHROPIC_BASE_URL"), {}, {}
    login = ", which is used in place of ".join(names)
    if url and urlsplit(url).hostname != _OWN_HOST and names[:2] == list(_KEYS):
        # The token opens the gateway, which may pass the key on. The SDK would send the key alone.
        login = " and ".join(_KEYS)
        headers["x-api-key"] = _secret(environ, names.pop(0)) or ""
    if argument := _KEYS.get(names[0]):
        url = url or f"https://{_OWN_HOST}"  # a profile may name its own
        secrets[argument] = re.sub(r"(?i)^bearer +", "", _secret(environ, names[0]) or "")
    if workspace := _secret(environ, "ANTHROPIC_WORKSPACE_ID"):
        headers["anthropic-workspace-id"] = workspace
    return Endpoint(
        client="AsyncAnthropic",
        # Gateways often give their address with the path that the SDK adds.
        options={"base_url": url and re.sub(r"(?<!/)/v1(/messages)?/*$", "", url)},
        secrets=secrets,
        login=login,
        url_variable="ANTHROPIC_BASE_URL",
        headers=headers,
    )


def _bedrock(environ: Mapping[str, str]) -> Endpoint:
    _from_extra("bedrock", "boto3")
    errors = _from_extra("bedrock", "botocore.exceptions")
    older_name = "AWS_REGION" not in environ and "AWS_DEFAULT_REGION" in environ
    region = _required(environ, "AWS_DEFAULT_REGION" if older_name else "AWS_REGION", "bedrock")
    if "AWS_ACCESS_KEY_ID" in environ:
        _required(environ, "AWS_SECRET_ACCESS_KEY", "bedrock")
    token = _secret(environ, "AWS_BEARER_TOKEN_BEDROCK")
    # With none of these, the SDK tries AWS's own chain: profiles, then the machine's role.
    keys = {
        "aws_access_key": _secret(environ, "AWS_ACCESS_KEY_ID"),
        "aws_secret_key": _secret(environ, "AWS_SECRET_ACCESS_KEY"),
        "aws_session_token": _secret(environ, "AWS_SESSION_TOKEN"),
    }
    return Endpoint(
        client="AsyncAnthropicBedrock",
        options={"aws_region": region, "base_url": _url(environ, "ANTHROPIC_BEDROCK_BASE_URL")},
        secrets={"api_key": token} if token else keys,
        login="the AWS credentials (AWS_ACCESS_KEY_ID, AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK)",
        url_variable="ANTHROPIC_BEDROCK_BASE_URL",
        login_errors=(errors.BotoCoreError, errors.ClientError, RuntimeError),
        stream_errors=(_from_extra("bedrock", "botocore.eventstream").ParserError,),
        needs_profile=True,
    )


def _vertex(environ: Mapping[str, str]) -> Endpoint:
    errors = _from_extra("vertex", "google.auth.exceptions")
    return Endpoint(
        client="AsyncAnthropicVertex",
        options={
            "region": _required(environ, "CLOUD_ML_REGION", "vertex"),
            "project_id": _required(environ, "ANTHROPIC_VERTEX_PROJECT_ID", "vertex"),
            "base_url": _url(environ, "ANTHROPIC_VERTEX_BASE_URL"),
        },
        # Without a token, the SDK uses Google's application default credentials.
        secrets={"access_token": _secret(environ, "CLOUDSDK_AUTH_ACCESS_TOKEN")},
        login="GOOGLE_APPLICATION_CREDENTIALS or CLOUDSDK_AUTH_ACCESS_TOKEN",
        url_variable="ANTHROPIC_VERTEX_BASE_URL",
        login_errors=(errors.GoogleAuthError, RuntimeError),
    )


def _from_extra(provider: Provider, module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ConfigError(
            f"`provider: {provider}` needs a package that is not installed. "
            f"Install council-bot with its extra: council-bot[{provider}]."
        ) from None


def _required(environ: Mapping[str, str], name: str, provider: Provider) -> str:
    if name not in environ:
        raise ConfigError(f"{name} is not set, and `provider: {provider}` needs it. Set it.")
    return environ[name]


def _secret(environ: Mapping[str, str], name: str) -> str | None:
    value = environ.get(name)
    if value and not (value.isascii() and value.isprintable()):
        raise ConfigError(f"{name} holds a line break or a character outside ASCII. Copy it again.")
    return value


def _url(environ: Mapping[str, str], name: str) -> str | None:
    url = environ.get(name)
    if url is None:
        return None
    with suppress(ValueError):
        parts = urlsplit(url)
        reachable = parts.hostname and parts.port != 0
        if reachable and parts.scheme in ("http", "https") and url.isprintable():
            return url
    raise ConfigError(f"{name} is not a web address. Write it as https://host or http://host:port.")
