"""Which proxy leads to an address. Each HTTP library has its own rules, so none is asked."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import quote, unquote, urlsplit
from urllib.request import getproxies

from council_bot.errors import ConfigError

SOCKS_PORT = 1080
_SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")
_PARTS = re.compile(r"(?:(\w+)://)?(?:(.*)@)?(.*)", re.DOTALL)


@dataclass(frozen=True)
class Proxy:
    url: str = field(repr=False)  # with the login, if it has one
    variable: str

    @property
    def advice(self) -> str:
        """For a connection that failed."""
        address = urlsplit(self.url).netloc.rpartition("@")[2]
        hint = (
            " Most proxies need http:// at the start of their address, also for https:// servers."
        )
        return (
            f"The bot used the proxy {address} from {self.variable}. Check its address and its "
            "login (user:password@host), or add the server's host to NO_PROXY."
        ) + (hint if self.url.startswith("https:") else "")


def proxy_for(url: str, environ: Mapping[str, str] | None = None) -> Proxy | None:
    """Without `environ`, by this process's variables, or else by the settings of macOS."""
    target = urlsplit(url)
    given = environ if environ is not None else {f"{k}_proxy": v for k, v in getproxies().items()}

    def setting(kind: str) -> str:
        return (given.get(f"{kind}_proxy") or given.get(f"{kind}_proxy".upper(), "")).strip()

    kind = next(filter(setting, (target.scheme, "all")), None)
    if not (kind and target.hostname):
        return None
    host, port = (
        target.hostname.rstrip("."),
        target.port or (443 if target.scheme == "https" else 80),
    )
    if any(_covers(entry, host, port) for entry in re.findall(r"[^\s,;|\"']+", setting("no"))):
        return None
    variable = f"{kind}_proxy".upper()
    return Proxy(_address(setting(kind), variable), variable)


def _covers(entry: str, host: str, port: int) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    with suppress(ValueError):
        named = urlsplit(entry if "://" in entry else f"//{entry}")
        name = named.hostname or ""
        if named.port not in (None, port):
            return False
        if re.fullmatch(r"(\d+\.)*\*", name):  # all hosts, or addresses such as 10.*
            return host.startswith(name[:-1])
        if re.fullmatch(r"[\d.]+", host):  # the end of an address is no domain
            return host == name
        return f".{host}".endswith(f".{name.strip('*.')}")
    return False


def _address(text: str, variable: str) -> str:
    """In the one spelling that every client reads. People rarely encode a password's signs."""
    parts = _PARTS.fullmatch(text.strip("\"'"))
    assert parts
    scheme = (parts[1] or "http").lower()
    scheme = "socks5h" if scheme == "socks" else scheme  # as desktops write it
    with suppress(ValueError):
        place = urlsplit(f"//{parts[3]}")
        is_script = place.path.lower().endswith((".pac", ".dat"))
        is_host = re.fullmatch(r"[\w.:-]+", place.hostname or "", re.ASCII)
        if scheme in _SCHEMES and is_host and place.port != 0 and not is_script:
            login = ":".join(quote(unquote(p), safe="") for p in (parts[2] or "").split(":", 1))
            port = f":{SOCKS_PORT}" if scheme.startswith("socks") and not place.port else ""
            return f"{scheme}://{login}{'@' * bool(login)}{place.netloc}{port}"
    raise ConfigError(
        f"{variable} (or {variable.lower()}) is not the address of a proxy. Write it as "
        "http://host:port or socks5h://host:port, with user:password@ before the host if the "
        "proxy needs a login. The bot cannot use a PAC file."
    )
