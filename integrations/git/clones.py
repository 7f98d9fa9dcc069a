"""The `Git` port: it reads, commits and pushes through a cached bare clone of each repository."""

import hashlib
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from council_bot.backtest.history import History
from council_bot.change.diff import Change
from council_bot.change.repository import Repository
from council_bot.change.text import is_inside, origin_of, path_bytes, path_text
from council_bot.config.operator import Commits, Retention
from council_bot.domain.pull_request import Remote, RemoteRef
from council_bot.errors import ConfigError, HeadMoved, Refused, Unavailable
from council_bot.ports import Checkout
from integrations.git.cache import Clone, CloneLost, again_if_lost, older
from integrations.git.command import GitCommand, GitFailed
from integrations.git.folder import remove
from integrations.git.history import GitHistory, base_before_merge, checkout_of
from integrations.git.network import NamedRemote, NoSuchRef, address_of, connected, fault
from integrations.git.store import CommitFiles, temporary_store

PATHS_PER_COMMAND = 2000  # stays under the system's limit on a command line

_HASH = re.compile(r"[0-9a-f]{40}")
_BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-+/]|/\.|[/.]$|\.lock(/|$)|^$")
_PASSING_REJECTION = re.compile(r"cannot lock|failed to (lock|update ref)|unpack(er)? error")
_KEY_VARIABLES = ("HOME", "GNUPGHOME", "SSH_AUTH_SOCK")  # where the programs look for keys


class Clones:
    def __init__(
        self, folder: Path, environ: Mapping[str, str], named: NamedRemote = lambda url: None
    ) -> None:
        self._clones = folder.absolute() / "repositories"
        self._scratch = folder.absolute() / "scratch"  # only earlier releases wrote here
        self._environ, self._named = environ, named

    @again_if_lost
    def checkout(
        self, base: RemoteRef, head: RemoteRef, commit: str, tip: str | None = None
    ) -> Checkout:
        clone = self._open(base.remote)
        if tip and clone.has(tip) and clone.has(_hash(commit)):
            found = commit
        elif head.remote == base.remote:
            tip, found = clone.fetch(base.remote, _ref(base.ref), _ref(head.ref))
        else:
            (tip,) = clone.fetch(base.remote, _ref(base.ref))
            (found,) = clone.fetch(head.remote, _ref(head.ref))
        if found != commit:
            raise HeadMoved(f"{head.ref} is at {found[:12]}, not {commit[:12]}. Review it again.")
        if not (fork := clone.git.merge_base(tip, commit)):
            raise Refused(
                f"{head.ref} and {base.ref} share no history, so there is no merge base to "
                "compare with. Rebase the branch onto its target."
            )
        return checkout_of(clone, fork, commit, tip)

    @again_if_lost
    def closed(self, base: RemoteRef, head: RemoteRef, commit: str, known: str | None) -> Checkout:
        """A merged or closed pull request as it stood. `known` is its base on the forge."""
        clone = self._open(base.remote)
        try:
            (tip,) = clone.fetch(base.remote, _ref(base.ref))
        except NoSuchRef:  # the target of a stacked pull request is often deleted
            (tip,) = clone.fetch(base.remote, known if known and _HASH.fullmatch(known) else "HEAD")
        with suppress(NoSuchRef):  # its branch may be deleted too
            clone.fetch(head.remote, _ref(head.ref))
        clone.need(head.remote, _hash(commit))
        known = known if known and re.fullmatch("[0-9a-f]+", known) else None
        if not (fork := base_before_merge(clone.git, tip, commit, known)):
            raise Refused(
                "The history does not show where this pull request began. In a clone, review "
                f"its commits as a range: `council-bot review BASE..{commit[:12]}`."
            )
        return checkout_of(clone, fork, commit)

    @again_if_lost
    def history(self, remote: Remote, branch: str) -> History:
        clone = self._open(remote)
        (tip,) = clone.fetch(remote, _branch(branch))
        return GitHistory(temporary_store(clone.folder / "objects", "sha1", self._environ), tip)

    def past(self, remote: Remote, base: str | None, head: str) -> Checkout:
        """A change in a history that was fetched."""
        return checkout_of(self._open(remote), base, head)

    @again_if_lost
    def diff(
        self, remote: Remote, old: str, new: str, paths: Collection[str] | None
    ) -> Change | None:
        clone = self._open(remote, new)
        try:
            clone.need(remote, _hash(old))
        except NoSuchRef:
            return None
        if paths is None:
            return Change(old, new, clone.diff(old, new))
        wanted = sorted(set(filter(is_inside, paths)))
        starts = range(0, len(wanted), PATHS_PER_COMMAND)
        parts = (clone.diff(old, new, wanted[at : at + PATHS_PER_COMMAND]) for at in starts)
        return Change(old, new, tuple(file for part in parts for file in part))

    @again_if_lost
    def tip(self, remote: Remote, branch: str) -> str | None:
        try:
            return self._open(remote).fetch(remote, _branch(branch))[0]
        except NoSuchRef:
            return None

    @again_if_lost
    def files(self, remote: Remote, commit: str) -> Repository:
        return CommitFiles(self._open(remote, commit), commit)

    @again_if_lost
    def message(self, remote: Remote, commit: str) -> str:
        return self._open(remote, commit).git.text("log", "-1", "--format=%B", commit, "--")

    @again_if_lost
    def conflicts(self, remote: Remote, ours: str, theirs: str) -> list[str]:
        options = ("--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories")
        git = self._open(remote, ours, theirs).git
        listed = git.run("merge-tree", *options, "-z", ours, theirs, ok=(0, 1))
        return [path_text(name) for name in listed.split(b"\0")[1:] if name]

    @again_if_lost
    def commit(
        self,
        remote: Remote,
        parent: str,
        edits: Mapping[str, bytes | None],
        message: str,
        at: datetime,
        settings: Commits | None = None,
    ) -> str:
        clone, settings = self._open(remote, parent), settings or Commits()
        ref = clone.new_ref()
        text = message.replace("\0", "").rstrip().encode("utf-8", "replace") + b"\n"
        header = f"commit {ref}\ncommitter {settings.author} {int(at.timestamp())} +0000\n"
        script = header.encode() + _data(text) + f"from {parent}\n".encode()
        script += _changes(CommitFiles(clone, parent), edits)
        # A pack's lock is named for its content, so a killed attempt would block the next.
        git = clone.git.with_config({"fastimport.unpackLimit": "1000000"})
        git.run("fast-import", "--quiet", stdin=script)
        commit = clone.keep(ref)
        if not settings.sign:
            return commit
        ref = clone.new_ref()
        clone.git.run("update-ref", ref, _signed(clone.git, commit, settings, self._environ))
        return clone.keep(ref)

    def push(self, remote: Remote, commit: str, branch: str, expected: str | None) -> None:
        ref = _branch(branch)
        try:
            clone = self._open(remote, commit)
        except NoSuchRef:
            raise CloneLost(
                f"The cached clone no longer holds {commit[:12]}. The next try makes it again."
            ) from None
        if expected is not None:
            clone.need(remote, _hash(expected))
            if clone.git.merge_base(expected, commit) != expected:
                raise Refused(
                    f"{commit[:12]} does not build on {expected[:12]}, and pushes are never "
                    "forced. Make the commit again on the branch's head."
                )
        # After the check above, the lease can only fast-forward. A plain push would also
        # succeed on a branch that was rewound or deleted, and bring back what was dropped.
        options = ("--porcelain", f"--force-with-lease={ref}:{expected or ''}")
        git, said = connected(clone.git, remote, self._environ), b""
        try:
            with git.stream("push", *options, "--", remote.url, f"{commit}:{ref}") as out:
                said = out.read()
        except GitFailed as failure:
            rejection = re.search(r"\[(?:remote )?rejected\].*", git.redact(said))
            if not rejection:
                raise fault(failure, remote, "push to") from None
            if (now := self.tip(remote, branch)) != commit:
                moved = now != expected or "stale info" in rejection[0]
                raise _rejected(branch, f"{rejection[0]} {failure.summary}", moved) from None

    def prune(self, now: datetime, retention: Retention) -> None:
        unused_before = (now - timedelta(days=retention.clone_days)).timestamp()
        abandoned_before = (now - timedelta(hours=retention.scratch_hours)).timestamp()
        for folder in [*self._scratch.glob("*"), *self._clones.glob("*.tmp")]:
            if older(folder, abandoned_before):
                remove(folder)
        for folder in list(self._clones.glob("*.git")):
            Clone(folder, self._environ).prune(now.timestamp(), unused_before)

    def _open(self, remote: Remote, *needed: str) -> Clone:
        name = hashlib.sha256(remote.url.encode()).hexdigest()[:24]
        clone = Clone(self._clones / f"{name}.git", self._environ, remote, self._named)
        clone.open(address_of(remote))
        for commit in needed:
            clone.need(remote, _hash(commit))
        return clone


def _rejected(branch: str, reason: str, moved: bool) -> HeadMoved | Refused | Unavailable:
    if moved:
        return HeadMoved(f"{branch} has moved, so nothing was pushed. Run it again.")
    if _PASSING_REJECTION.search(reason):
        return Unavailable(f"The forge could not update {branch}: {reason}. Try again.")
    return Refused(
        f"The forge refused the push to {branch}: {reason}. "
        "If the branch is protected, let the bot push to it, or apply the change by hand."
    )


def _hash(commit: str) -> str:
    if not _HASH.fullmatch(commit):
        raise Refused(f"{commit!r} is not a commit. Give its full hash.")
    return commit


def _ref(name: str) -> str:
    if _BAD_REF.search(name):
        raise Refused(f"{name!r} is not a name that git allows. Check the branch's name.")
    return name


def _branch(name: str) -> str:
    return _ref(f"refs/heads/{name}")


def _changes(files: CommitFiles, edits: Mapping[str, bytes | None]) -> bytes:
    """The edits as commands of `git fast-import`, which needs no index and no work tree."""
    files.check_edits(edits)  # fast-import would silently replace what stands in an edit's way
    entries = files.entries
    deletions, writes = [], []
    for path, content in sorted(edits.items()):
        name = b'"%s"' % b"".join(b"\\%03o" % byte for byte in path_bytes(path))
        if content is not None:
            origin = origin_of(path, content)
            mode = entries[origin].mode if origin in entries else "100644"
            writes.append(b"M %s inline %s\n%s" % (mode.encode(), name, _data(content)))
        elif path in entries:
            deletions.append(b"D %s\n" % name)
    return b"".join(deletions + writes)


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def _signed(git: GitCommand, commit: str, settings: Commits, environ: Mapping[str, str]) -> str:
    """A new commit that differs from the given one only in its signature."""
    fields = git.run("log", "-1", "--format=format:%T%x00%P%x00%an%x00%ae%x00%at%x00%B", commit)
    *header, message = fields.split(b"\0")
    tree, parent, name, email, seconds = (field.decode() for field in header)
    person = {"NAME": name, "EMAIL": email, "DATE": f"@{seconds} +0000"}
    git = git.with_environ(
        **{variable: environ[variable] for variable in _KEY_VARIABLES if variable in environ},
        **{f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in person.items()},
    ).with_config(
        {
            "gpg.format": "ssh" if settings.sign == "ssh" else "openpgp",
            "user.signingKey": settings.signing_key or email,
        }
    )
    try:
        return git.text("commit-tree", "-S", "-p", parent, tree, stdin=message)
    except GitFailed as failure:
        raise ConfigError(
            f"The commit could not be signed with {settings.sign}. Check commits.signing_key, "
            f"and that the key needs no passphrase. Git said: {failure.summary}"
        ) from None
