"""What the tests add to the demo's forge: people's rights, paging, protection, diffs and merges."""

import re
import subprocess
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode

from integrations.fakes import forge
from integrations.fakes.repositories import SIGN_IN, BareRepository, is_push, token_of
from integrations.fakes.server import Answer
from tests.support.server import StandIn

# For each line that a comment may sit on: its hunk, and its old number unless it was added.
Lines = dict[int, tuple[int, int | None]]

_GUARD = """#!/bin/sh
while read -r old new ref; do
  if grep -qxF "$ref" protected; then
    echo "error: GH006: Protected branch update failed for $ref." >&2
    exit 1
  fi
done
"""


class FileDiff(NamedTuple):
    old_path: str
    lines: Lines  # added and context, by new number
    removed: Lines  # by old number


def _file_diff(old_path, hunks):
    diff = FileDiff(old_path, {}, {})
    for index, hunk in enumerate(hunks):
        header, *rows = hunk.split("\n")
        old, new = (int(side[1:].partition(",")[0]) for side in header.split(" ")[:2])
        for sign in (row[:1] for row in rows):
            if sign in (" ", "+"):
                diff.lines[new] = (index, old if sign == " " else None)
                new += 1
            elif sign == "-":
                diff.removed[old] = (index, old)
            old += sign in (" ", "-")
    return diff


class Repository(BareRepository):
    def __init__(self, folder):
        super().__init__(folder)
        self.protected = set()
        (folder / "hooks").mkdir(exist_ok=True)

    def protect(self, branch):
        self.protected.add(branch)
        refs = "".join(f"refs/heads/{name}\n" for name in self.protected)
        (self.folder / "protected").write_text(refs)
        hook = self.folder / "hooks" / "pre-receive"
        hook.write_text(_GUARD)
        hook.chmod(0o755)

    def messages(self, branch):
        log = self.git("log", "-z", "--format=%B", f"refs/heads/{branch}", "--").decode()
        return [message.strip() for message in log.split("\0")[:-1]]

    def diff(self, base, head):
        """By each file's new path, or by its last one if it was deleted."""
        try:
            patch = self.git("-c", "core.quotePath=false", "diff", "-M", f"{base}...{head}")
        except subprocess.CalledProcessError:  # no merge base
            return {}
        files = {}
        for section in re.split(r"(?m)^diff --git ", patch.decode(errors="replace"))[1:]:
            header, *hunks = re.split(r"(?m)^@@ ", section)
            if paths := re.findall(r"(?m)^(?:--- a|\+\+\+ b)/(.*?)\t?$", header):
                files[paths[-1]] = _file_diff(paths[0], hunks)
        return files

    def merge(self, base, head, message, *, squash):
        """The merge commit, or None for a conflict."""
        try:
            tree = self.git("merge-tree", "--write-tree", base, head).decode().strip()
        except subprocess.CalledProcessError as error:
            if error.returncode == 1:
                return None
            raise
        parents = ["-p", base] if squash else ["-p", base, "-p", head]
        return self.git("commit-tree", *parents, tree, stdin=message.encode()).decode().strip()


@dataclass
class Pull(forge.Pull):
    labels: list[str] = field(default_factory=list)
    reviewers: list[str] = field(default_factory=list)  # who was asked for a review
    diff: dict[str, FileDiff] = field(default_factory=dict, repr=False)

    def lines(self, path, side="head"):
        if path not in self.diff:
            return {}
        return self.diff[path].removed if side == "base" else self.diff[path].lines


class ForgeStandIn(StandIn, forge.DemoForge):
    """A subclass adds one vendor's API, and names its answer `forbidden`."""

    pull_type = Pull
    git_type = Repository

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.read_only = False  # the token may read and not write
        self.max_page = 100
        self.outsiders = set()  # people who may comment and review, and not write
        self.admins = set()  # everybody else may write
        self.full_names = {}  # by login
        self.accounts = {}  # logins, by the address that their commits have

    def add_repository(self, name, files, private=True):
        with self.lock:
            first = super().add_repository(name, files)
            self.hosted(name).private = private
            return first

    def push(self, name, branch, files, message="Change files", start="main", force=False):
        """Add a commit. A new branch begins at `start`, and with `force` so does an old one."""
        with self.lock:
            hosted = self.hosted(name)
            parent = branch if branch in hosted.tips and not force else start
            base = hosted.tips.get(parent, parent) if hosted.tips else None
            sha = hosted.git.commit(branch, base, files, message)
            self._moved(hosted, branch, sha)
            return sha

    def comment_inline(self, pull, person, path, line, body, side="head"):
        return self.comment(pull, person, body, path=path, line=line, side=side)

    def read(self, name, ref, path):
        return self.hosted(name).git.read(ref, path)

    def commits_of(self, pull):
        hosted = self.hosted(pull.repository)
        return hosted.git.between(hosted.tips[pull.base], pull.head)

    def date(self):
        return forge.now()

    def admit(self, call):
        return super().admit(call) if token_of(call) else None

    def retarget(self, pull, branch):
        """Point the pull request at another branch, which must exist. Its head stays."""
        with self.lock:
            pull.base = branch
            self._follow(self.hosted(pull.repository), pull)

    def pulls(self, name):
        with self.lock:
            return list(self.hosted(name).pulls.values())

    def statuses(self, name, sha):
        """The latest of each context."""
        with self.lock:
            return dict(self.hosted(name).statuses.get(sha, {}))

    def approve(self, pull, person):
        return self.review(pull, person, "APPROVED")

    def rights_of(self, person):
        return "read" if person in self.outsiders else "admin" if person in self.admins else "write"

    def protect(self, name, branch):
        """Refuse pushes to it over HTTP."""
        self.hosted(name).git.protect(branch)

    def commits(self, name, branch):
        """Their messages, newest first."""
        return self.hosted(name).git.messages(branch)

    def _numbered_page(self, call, items, wanted):
        """The page that the call asks for, and the address of the next one if there is one."""
        size, number = min(wanted, self.max_page), int(call.query.get("page", 1))
        query = urlencode(call.query | {"page": number + 1})
        following = f"http://{call.headers['Host']}{call.path}?{query}"
        end = number * size
        return items[end - size : end], following if end < len(items) else None

    def _owned_by(self, call, owner):
        names = (name for name in self._hosted if name.startswith(f"{owner.lower()}/"))
        return [hosted for name in names if (hosted := self._visible(call, name))]

    def _visible(self, call, name):
        hosted = super()._visible(call, name)
        return hosted if hosted and (token_of(call) or not hosted.private) else None

    def _retarget(self, pull, branch):
        if possible := pull.is_open and branch in self.hosted(pull.repository).tips:
            self.retarget(pull, branch)
        return possible

    def _merge(self, pull, *, squash):
        hosted = self.hosted(pull.repository)
        message = f"{pull.title} (#{pull.number})"
        sha = hosted.git.merge(hosted.tips[pull.base], pull.head, message, squash=squash)
        if sha:
            pull.merged, pull.updated_at = True, forge.now()
            hosted.git.point(f"refs/heads/{pull.base}", sha)
            self._moved(hosted, pull.base, sha)
        return sha

    def _on_repository(self, method, pattern, handler):
        def checked(call, hosted, *groups):
            if method != "GET" and (self.read_only or not token_of(call)):
                return self.forbidden
            return handler(call, hosted, *groups)

        super()._on_repository(method, pattern, checked)

    def _follow(self, hosted, pull):
        pull.diff = hosted.git.diff(hosted.tips[pull.base], hosted.tips[pull.branch])
        super()._follow(hosted, pull)

    def _serve_git(self, call, name, service):
        hosted, pushing = self._visible(call, name), is_push(call)
        if not token_of(call) and (pushing or not hosted):
            return SIGN_IN
        if hosted and pushing and self.read_only:
            return Answer(403)
        return super()._serve_git(call, name, service)
