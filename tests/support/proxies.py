"""Proxies and a TLS gateway on loopback. Each leads to one server, whatever host is asked for."""

import base64
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

USER, PASSWORD = "CORP\\bot", "p@ss#w/rd:42"
NAME_HASH = "11a9ec0d"  # what `openssl x509 -subject_hash` prints for CN=Company


def company_certificate(folder):
    """The file for clients to trust, and the context for a server at 127.0.0.1."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Company")
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, public, private = serialization.Encoding.PEM, folder / "company.pem", folder / "key.pem"
    public.write_bytes(certificate.public_bytes(pem))
    private.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, private)
    return public, context


def plain(client):
    return b""


def http_proxy(client):
    """Returns what to pass on to the server, or None after turning the client away."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (byte := client.recv(1)) or byte in b"\x04\x05":
            return None
        head += byte
    if base64.b64encode(f"{USER}:{PASSWORD}".encode()) not in head:
        client.sendall(
            b"HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=x\r\n"
            b"Content-Length: 0\r\nConnection: close\r\n\r\n"
        )
        return None
    if head.startswith(b"CONNECT"):
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return b""
    return head


def web_server(client):
    client.recv(256)
    client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")


def socks_proxy(client):
    client.recv(256)
    client.sendall(b"\x05\x02")
    known = f"{USER}{chr(len(PASSWORD))}{PASSWORD}".encode() == client.recv(256)[2:]
    client.sendall(b"\x01\x00" if known else b"\x01\x01")
    if not known:
        return None
    client.recv(256)
    client.sendall(b"\x05\x00\x00\x01" + bytes(6))
    return b""


@contextmanager
def relay(url, greet=plain, tls=None):
    """Yields a server with its `address`, and in `passed` one entry for each client let through."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                client = tls.wrap_socket(self.request, server_side=True) if tls else self.request
                with client:
                    if (first := greet(client)) is not None:
                        server.passed.append(first)
                        _pump(client, urlsplit(url).port, first)
                    if tls:
                        client.unwrap()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.passed = True, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _pump(client, port, first):
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.sendall(first)
        while ready := select.select([client, server], [], [], 10)[0]:
            if not (data := ready[0].recv(65_536)):
                return
            (server if ready[0] is client else client).sendall(data)
