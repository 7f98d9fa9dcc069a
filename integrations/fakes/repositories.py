"""The bare git repositories behind a stand-in forge, and git's HTTP protocol for them."""

import gzip
import json
import os
import subprocess
import time
from base64 import b64decode
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from integrations.fakes.server import Answer, Call

Files = Mapping[str, str | bytes | None]  # None deletes the file

_CONFIG = """[receive]
hideRefs = refs/pull
autogc = false
[uploadpack]
allowAnySHA1InWant = true
allowFilter = true
[user]
name = Sandbox
email = sandbox@example.invalid
"""
SERVICES = "(info/refs|git-upload-pack|git-receive-pack)"
SIGN_IN = Answer(401, headers={"WWW-Authenticate": 'Basic realm="git"'})


class Commit(NamedTuple):
    name: str
    email: str
    parents: list[str]
    message: str


def git_environment() -> dict[str, str]:
    """The user's own git settings have no say in the sandbox."""
    path = os.environ.get("PATH", os.defpath)
    return {"PATH": path, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class BareRepository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True)
        self.git("init", "--bare", "--template=", "--initial-branch=main")
        with (folder / "config").open("a") as config:
            config.write(_CONFIG)

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return subprocess.run(
            ["git", f"--git-dir={self.folder}", *arguments],
            input=stdin,
            env=git_environment(),
            capture_output=True,
            check=True,
        ).stdout

    def branches(self) -> dict[str, str]:
        listed = self.git("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
        return dict(line.split(" ") for line in listed.decode().splitlines())

    def commit(self, branch: str, parent: str | None, files: Files, message: str) -> str:
        """Put the branch at a new commit on top of `parent`, a hash or a branch."""
        stream = [
            f"commit refs/heads/{branch}\nmark :1\n".encode(),
            f"committer Author <author@example.invalid> {int(time.time())} +0000\n".encode(),
            _data(message),
            f"from {parent}^0\n".encode() if parent else b"",
        ]
        for path, content in files.items():
            name = json.dumps(path, ensure_ascii=False).encode()
            added = b"M 100644 inline %s\n" % name
            stream.append(b"D %s\n" % name if content is None else added + _data(content))
        stream.append(b"\nget-mark :1\n")
        sha = self.git("fast-import", "--quiet", "--force", stdin=b"".join(stream))
        return sha.decode().strip()

    def point(self, ref: str, commit: str) -> None:
        self.git("update-ref", ref, commit)

    def read(self, ref: str, path: str) -> str | None:
        try:
            return self.git("cat-file", "blob", f"{ref}:{path}").decode(errors="replace")
        except subprocess.CalledProcessError:
            return None

    def between(self, base: str, head: str) -> list[Commit]:
        """The commits that `head` has and `base` lacks."""
        log = self.git("log", "-z", "--format=%an%n%ae%n%P%n%B", f"{base}..{head}", "--").decode()
        rows = (record.split("\n", 3) for record in log.split("\0")[:-1])
        return [Commit(name, email, parents.split(), text) for name, email, parents, text in rows]

    def serve(self, call: Call, service: str) -> Answer:
        """Answer a call of git's smart HTTP protocol."""
        name, protocol = call.query.get("service", service), call.headers.get("Git-Protocol", "")
        if name not in ("git-upload-pack", "git-receive-pack"):
            return Answer(404)
        listing = service == "info/refs"
        options = ["--stateless-rpc", *["--advertise-refs"] * listing]
        body = subprocess.run(
            ["git", name.removeprefix("git-"), *options, self.folder],
            input=gzip.decompress(call.body) if call.headers.get("Content-Encoding") else call.body,
            env=git_environment() | {"GIT_PROTOCOL": protocol},
            capture_output=True,
        ).stdout
        if listing:
            line = f"# service={name}\n"
            body = f"{len(line) + 4:04x}{line}0000".encode() + body
        kind = f"application/x-{name}-{'advertisement' if listing else 'result'}"
        headers = {"Content-Type": kind, "Content-Length": str(len(body))}
        return Answer(200, headers=headers, chunks=[body])


def _data(content: str | bytes) -> bytes:
    raw = content.encode() if isinstance(content, str) else content
    return b"data %d\n%s\n" % (len(raw), raw)


def token_of(call: Call) -> str | None:
    """A bearer token, or the password of a basic login."""
    scheme, _, value = call.headers.get("Authorization", "").partition(" ")
    if scheme != "Basic":
        return value or None
    try:
        return b64decode(value).decode().partition(":")[2]
    except ValueError:
        return value


def is_push(call: Call) -> bool:
    return call.query.get("service", call.path).endswith("git-receive-pack")
