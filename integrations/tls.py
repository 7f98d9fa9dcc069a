"""The certificate authorities that HTTP clients trust."""

import ssl
from functools import cache

import httpx2


@cache
def tls_context() -> ssl.SSLContext:
    """Loaded once, so that forked jobs spend neither time nor memory on it."""
    return httpx2.create_ssl_context()
