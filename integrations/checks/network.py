"""The network of `setup`: a proxy that reaches public addresses, and the hosts that are named.

The sandbox has no route to anywhere. A socket that listens on its loopback is handed to the bot,
which answers there as an HTTP proxy. Proxies such as tinyproxy filter names, and a name can lead
to any address. This one sorts the addresses, and connects to the very one that it has sorted.
"""

import asyncio
import base64
import fnmatch
import re
import socket
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from council_bot.change.examination import some_of

PORT = 39128
LISTEN = (
    f"import socket, sys; server = socket.create_server(('127.0.0.1', {PORT})); "
    "socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b'.'], [server.fileno()])"
)
_PROXY_NAMES = "http_proxy https_proxy HTTP_PROXY HTTPS_PROXY YARN_HTTP_PROXY YARN_HTTPS_PROXY"
PROXY_VARIABLES = dict.fromkeys(_PROXY_NAMES.split(), f"http://127.0.0.1:{PORT}") | {
    "no_proxy": "",
    "NO_PROXY": "",
    "NODE_USE_ENV_PROXY": "1",
    "JAVA_TOOL_OPTIONS": "-Dhttp.nonProxyHosts= -Daether.connector.http.useSystemProperties=true "
    + " ".join(f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={PORT}" for s in ("http", "https")),
}
MAX_CONNECTIONS = 128

_INDEX_VARIABLE = re.compile(
    r"(PIP|UV)_(EXTRA_|DEFAULT_)?INDEX(_URL)?|(NPM_CONFIG|COREPACK_NPM)_REGISTRY|GOPROXY"
    r"|YARN_(NPM_)?REGISTRY(_SERVER)?",
    re.IGNORECASE,
)
# The machine's settings files. Those of pip and npm are handed on, under these names in $HOME.
_SETTINGS = {
    ".config/pip/pip.conf": "/etc/xdg/pip/pip.conf /etc/pip.conf ~/.pip/pip.conf "
    "~/.config/pip/pip.conf",
    ".npmrc": "/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc ~/.npmrc",
    "": "/etc/uv/uv.toml ~/.config/uv/uv.toml ~/.cargo/config.toml ~/.config/go/env ~/.yarnrc "
    "~/.yarnrc.yml ~/.m2/settings.xml ~/.bundle/config ~/.config/composer/config.json",
}
_INDEX_LINE = re.compile(
    r"(?m)^((?:extra-)?index-url|trusted-host|(?:@[\w.-]+:)?registry) *[=:](.*(?:\n[ \t]+\S.*)*)"
)
_URL = re.compile(r"""https?://[^\s"'<>,|]+""")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_NAT64 = ip_network("64:ff9b::/96")
_AZURE_HOST = ip_address("168.63.129.16")  # looks public, but serves a machine's own settings

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def is_public(text: str) -> bool:
    """Whether the address is on the internet. One that wraps an IPv4 address counts as that."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(str(IPv4Address(int(address) & 0xFFFFFFFF)))
        if inner := address.ipv4_mapped or address.sixtofour:
            return is_public(str(inner))
        if address.is_site_local:
            return False
    special = address.is_multicast or address.is_reserved or address == _AZURE_HOST
    return address.is_global and not special


class Indexes:
    """The package indexes that the machine's own settings name, without their logins."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.variables = {n: _LOGIN.sub("", v) for n, v in index_variables(environ).items()}
        self.files: dict[str, str] = {}
        texts = list(self.variables.values())
        for name, places in _SETTINGS.items():
            text = _LOGIN.sub("", "\n".join(_read(places, environ.get("HOME", "/nonexistent"))))
            if name:
                settings = {key: " ".join(url.split()) for key, url in _INDEX_LINE.findall(text)}
                text = "".join(f"{key}={url}\n" for key, url in settings.items())
            if name and text:
                self.files[name] = f"[global]\n{text}" if name.endswith(".conf") else text
            texts.append(re.sub(r"(?s:<!--.*?-->)|(?m:^\s*#.*)", "", text))
        self.hosts = hosts_in(texts)


def index_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if _INDEX_VARIABLE.fullmatch(name)}


def hosts_in(texts: Iterable[str]) -> list[str]:
    """With their ports, so that an index on this machine does not open its other servers."""
    hosts = []
    for url in _URL.findall("\n".join(texts)):
        with suppress(ValueError):
            hosts.append("{}:{}".format(*_endpoint(urlsplit(url))))
    return hosts


def _read(places: str, home: str) -> Iterator[str]:
    for place in places.split():
        with suppress(OSError):
            yield Path(place.replace("~", home)).read_text(errors="replace")


def _endpoint(url: SplitResult) -> tuple[str, int]:
    if not re.fullmatch(r"[\w.:-]{1,253}", url.hostname or "", re.ASCII):
        raise ValueError("no host")
    return str(url.hostname), url.port or (443 if url.scheme == "https" else 80)


class Proxy:
    """For one run of `setup`. `settings` may name a company's proxy, which then comes next."""

    def __init__(self, hosts: Iterable[str], settings: Mapping[str, str]) -> None:
        self._hosts = [host.lower() for host in hosts]
        self._settings = {name.lower(): value for name, value in settings.items()}
        self._refused: set[str] = set()
        self._visits: set[asyncio.Task[None]] = set()

    def notes(self) -> tuple[str, ...]:
        if not self._refused:
            return ()
        return (
            f"The setup was not allowed to reach {some_of(sorted(self._refused))}, because the "
            "address is not public. If the setup needs it, add the host to `checks.hosts`.",
        )

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[int]:
        """Gives the descriptor that `LISTEN` needs inside the sandbox."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            serving = asyncio.create_task(self._serve(ours))
            try:
                yield theirs.fileno()
            finally:
                theirs.shutdown(socket.SHUT_RDWR)  # ends the wait, if the sandbox did not start
                for task in (tasks := [serving, *self._visits]):
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, channel: socket.socket) -> None:
        _, descriptors, _, _ = await asyncio.to_thread(socket.recv_fds, channel, 1, 1)
        with socket.socket(fileno=descriptors[0]) as server:
            server.setblocking(False)
            while True:
                if len(self._visits) >= MAX_CONNECTIONS:
                    await asyncio.wait(self._visits, return_when=asyncio.FIRST_COMPLETED)
                client, _ = await asyncio.get_running_loop().sock_accept(server)
                self._visits.add(visit := asyncio.create_task(self._visit(client)))
                visit.add_done_callback(self._visits.discard)

    async def _visit(self, client: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=client)
        try:
            head = await reader.readuntil(b"\r\n\r\n")
            far_reader, far_writer = await self._forward(head, writer)
        except PermissionError:
            writer.write(b"HTTP/1.1 403 Not a public address\r\nContent-Length: 0\r\n\r\n")
        except (OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            writer.write(b"HTTP/1.1 502 Cannot be reached\r\nContent-Length: 0\r\n\r\n")
        else:
            with closing(far_writer):
                await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))
        finally:
            writer.close()

    async def _forward(self, head: bytes, client: asyncio.StreamWriter) -> _Streams:
        """Connect to the host that the request names, and hand the request on."""
        first, *headers = head.decode("latin-1").split("\r\n")[:-2]
        method, target, version = first.split(" ")
        tunnel = method == "CONNECT"
        url = urlsplit(f"https://{target}" if tunnel else target)
        host, port = _endpoint(url)
        headers = [h for h in headers if not h.lower().startswith(("proxy-", "connection:"))]
        headers += [] if tunnel else ["Connection: close"]  # the next may be for another host
        if upstream := self._upstream(url):
            with suppress(socket.gaierror):  # often only that proxy can look up outside names
                await self._addresses(host, port)
            secure = upstream.scheme == "https"
            far = await asyncio.open_connection(*_endpoint(upstream), ssl=secure)
            if login := unquote(upstream.netloc.rpartition("@")[0]).encode():
                headers.append(f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}")
            place = "[{}]:{}" if ":" in host else "{}:{}"
            url = url._replace(netloc=place.format(host, port))  # only what was sorted
            target = url.netloc if tunnel else url.geturl()
        else:
            far = await _first_to_answer(await self._addresses(host, port), port)
            if tunnel:
                client.write(b"HTTP/1.1 200 Connected\r\n\r\n")
                return far
            target = url._replace(scheme="", netloc="").geturl() or "/"
        lines = [f"{method} {target} {version}", *headers, "", ""]
        far[1].write("\r\n".join(lines).encode("latin-1"))
        return far

    def _upstream(self, url: SplitResult) -> SplitResult | None:
        proxy = self._settings.get(f"{url.scheme}_proxy") or self._settings.get("all_proxy")
        direct = {"no": self._settings.get("no_proxy", "")}
        if not proxy or proxy_bypass_environment(url.netloc, direct):
            return None
        found = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        return found if found.scheme in ("http", "https") else None

    async def _addresses(self, host: str, port: int) -> list[str]:
        """The host's addresses that are open to `setup`. Raises `PermissionError` for none."""
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        named = any(fnmatch.filter([host, f"{host}:{port}"], pattern) for pattern in self._hosts)
        addresses = [str(each[4][0]) for each in found]
        if not (addresses := [address for address in addresses if named or is_public(address)]):
            self._refused.add(host if port in (80, 443) else f"{host}:{port}")
            raise PermissionError(host)
        return addresses


async def _first_to_answer(addresses: list[str], port: int) -> _Streams:
    for address in addresses[:-1]:
        with suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(address, port), 5)
    return await asyncio.open_connection(addresses[-1], port)


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    with suppress(OSError):
        writer.write_eof() if writer.can_write_eof() else writer.close()
