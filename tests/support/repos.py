"""Real git repositories for tests."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from council_bot.domain.pull_request import Remote, RemoteRef

SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_PARAMETERS": "'maintenance.auto=false'",  # or each commit starts two more programs
    "GIT_AUTHOR_NAME": "author",
    "GIT_AUTHOR_EMAIL": "author@example.test",
    "GIT_COMMITTER_NAME": "author",
    "GIT_COMMITTER_EMAIL": "author@example.test",
}


@dataclass(frozen=True)
class Link:
    target: str


class Repo:
    """Starts on `main`. A file's content is text, bytes, a `Link`, or None to delete it."""

    def __init__(self, folder):
        self.path = Path(folder)
        self.path.mkdir(parents=True, exist_ok=True)
        self.remote = Remote(str(self.path))
        self.git("init", "-q", "--template=", "-b", "main")

    def raw(self, *args, stdin=b""):
        environ = {"PATH": os.environ["PATH"], **SETTINGS}
        done = subprocess.run(
            ["git", *args], cwd=self.path, env=environ, input=stdin, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def git(self, *args, stdin=b""):
        return self.raw(*args, stdin=stdin).decode().strip()

    def write(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None or isinstance(content, Link) or file.is_symlink():
                file.unlink(missing_ok=True)
            if isinstance(content, Link):
                file.symlink_to(content.target)
            elif content is not None:
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files, message="Change files"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def branch(self, name, start="HEAD"):
        self.git("switch", "-q", "-c", name, start)

    def switch(self, name):
        self.git("switch", "-q", name)

    def ref(self, branch):
        return RemoteRef(self.remote, f"refs/heads/{branch}")
