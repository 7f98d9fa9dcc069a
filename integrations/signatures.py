"""How the sender of a webhook shows that it knows the secret."""

from typing import NamedTuple


class Signature(NamedTuple):
    header: str = "X-Hub-Signature"  # Atlassian's products all use this one
    prefix: str = "sha256="
    signed: bool = True  # the header holds the body's HMAC-SHA256 in hex, and not the secret
