"""The certificate authorities that HTTP clients trust."""

import os
import ssl
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from council_bot.errors import ConfigError

BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
UNTRUSTED = "If your company has its own certificate authority, name its file in SSL_CERT_FILE."


def trusted_paths(environ: Mapping[str, str]) -> dict[str, Path]:
    """By variable. No shell replaces the ~ in an env file, and git runs in another folder."""
    given = {name: environ[name] for name in BUNDLES if environ.get(name)}
    # Path.expanduser would raise for an unknown user.
    return {n: Path(os.path.expanduser(v)).resolve() for n, v in given.items()}  # noqa: PTH111


@cache
def tls_context() -> ssl.SSLContext:
    """The system's authorities, and those that the variables name.

    Loaded once, so that forked jobs spend neither time nor memory on it.
    """
    import httpx2  # here, as git reads the paths too, and a local review needs no HTTP client

    context = httpx2.create_ssl_context(trust_env=False)
    loaded = {Path(ssl.get_default_verify_paths().openssl_cafile).resolve()}
    for name, path in trusted_paths(os.environ).items():
        if path not in loaded:
            _load(context, name, path)
            loaded.add(path)
    if folders := os.environ.get("SSL_CERT_DIR"):
        context.load_verify_locations(capath=folders)
    return context


def _load(context: ssl.SSLContext, name: str, path: Path) -> None:
    try:
        context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
    except ssl.SSLError:
        raise ConfigError(
            f"{name} names {path}, which holds no certificate in PEM format. To convert a binary "
            "certificate, run `openssl x509 -inform der -in FILE -out company.pem`."
        ) from None
    except OSError as error:
        raise ConfigError(
            f"{name} names {path}, which cannot be read: {error.strerror}. Correct it, or unset it."
        ) from None
