"""The bare git repositories behind a stand-in forge, and git's HTTP protocol for them."""

import json
import os
import subprocess
import time
from base64 import b64decode
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from integrations.fakes.server import Answer, Call

Files = Mapping[str, str | bytes | None]  # None deletes the file

_CONFIG = """[http]
receivepack = true
[receive]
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
        """Answer a call of git's smart HTTP protocol, with `git http-backend`."""
        request = {
            "GIT_PROJECT_ROOT": str(self.folder.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": call.headers.get("Git-Protocol", ""),
            "PATH_INFO": f"/{self.folder.name}/{service}",
            "REQUEST_METHOD": call.method,
            "QUERY_STRING": urlencode(call.query),
            "CONTENT_TYPE": call.headers.get("Content-Type", ""),
            "CONTENT_LENGTH": str(len(call.body)),
            "HTTP_CONTENT_ENCODING": call.headers.get("Content-Encoding", ""),
        }
        command, environ = ["git", "http-backend"], git_environment() | request
        output = subprocess.run(command, input=call.body, env=environ, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        status = int(headers.pop("Status", "200")[:3])
        return Answer(status, headers=headers | {"Content-Length": str(len(body))}, chunks=[body])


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
