"""Further headers that a gateway in front of a service asks for."""

import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from council_bot.errors import ConfigError

FOR_HOSTS = "COUNCIL_HOST_HEADERS"
FOR_MODEL = "ANTHROPIC_CUSTOM_HEADERS"
CHECK_GATEWAY = f"If a gateway is in front of it, check that gateway's headers in {FOR_HOSTS}."

_HEADER = r"(?P<name>[\w-]+) *: *(?P<value>[ -~]*)"
_FORMS = {
    FOR_HOSTS: (
        rf"(?P<host>[\w.-]+(?::\d+)?) +{_HEADER}",
        '"jira.example.com X-Team: payments". Start with the host alone, without https://',
    ),
    FOR_MODEL: (_HEADER, '"X-Team: payments"'),
}
_SET_FOR_EACH_REQUEST = ("content-length", "transfer-encoding")


def headers_for(url: str, environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Only for the very host that a line names, since a header is often a secret."""
    names = _names_of(url)
    lines = _parsed(FOR_HOSTS, environ)
    return {line["name"]: line["value"] for line in lines if line["host"].lower() in names}


def unused_hosts(urls: Iterable[str], environ: Mapping[str, str]) -> list[str]:
    """The hosts that have a header, but are not the host of any of these addresses."""
    names = {name for url in urls for name in _names_of(url)}
    return sorted({line["host"].lower() for line in _parsed(FOR_HOSTS, environ)} - names)


def _names_of(url: str) -> tuple[str | None, str]:
    target = urlsplit(url)
    port = target.port or (443 if target.scheme == "https" else 80)
    return target.hostname, f"{target.hostname}:{port}"


def model_headers(environ: Mapping[str, str]) -> dict[str, str]:
    return {line["name"]: line["value"] for line in _parsed(FOR_MODEL, environ)}


def header_lines(text: str) -> list[str]:
    """An env file cannot hold a line break, so the two characters \\n count as one."""
    return [line.strip() for line in re.split(r"\n|\\n", text) if line.strip()]


def _parsed(variable: str, environ: Mapping[str, str]) -> list[re.Match[str]]:
    form, example = _FORMS[variable]
    found = []
    for number, line in enumerate(header_lines(environ.get(variable, "")), 1):
        if not (match := re.fullmatch(form, line, re.ASCII)):
            raise ConfigError(
                f"Line {number} of {variable} is not a header. Write one header on each line, "
                f"in ASCII, like {example}."
            )
        if match["name"].lower() in _SET_FOR_EACH_REQUEST:
            raise ConfigError(
                f"Line {number} of {variable} sets {match['name']}, which the bot must set "
                "itself for each request. Remove that line."
            )
        found.append(match)
    return found
