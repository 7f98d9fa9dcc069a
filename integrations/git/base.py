"""Which commit a local review reads, and what it compares that commit with."""

import os
from typing import NamedTuple

from council_bot.errors import ConfigError
from integrations.git.command import GitCommand

MAIN_BRANCHES = ["origin/HEAD", "main", "master", "origin/main", "origin/master"]

_MAIN_NAMES = ("main", "master")
_ALL_BRANCHES = "origin '+refs/heads/*:refs/remotes/origin/*'"
_DEEPEN = (
    f"This clone is shallow: run `git fetch --unshallow {_ALL_BRANCHES}`, "
    "or set `fetch-depth: 0` in CI."
)
_FETCH = f"If this clone lacks it, run `git fetch {_ALL_BRANCHES}`."


class Push(NamedTuple):
    """One ref of a push, in the order in which git tells a pre-push hook."""

    local_ref: str
    local_commit: str
    remote_ref: str
    remote_commit: str


class Ends(NamedTuple):
    branch: str  # empty for a commit that is on no branch
    head: str | None  # None before the first commit
    base_name: str = ""
    tip: str | None = None  # of the base branch


def commits_of(git: GitCommand, *names: str) -> list[str | None]:
    """Names go to standard input, where none is an option."""
    asked = b"".join(os.fsencode(f"{name}^{{commit}}\n") for name in names)
    answer = git.run("cat-file", "--batch-check=%(objectname)", stdin=asked, ok=(0, 128))
    # Git stops at a name like `main@{upstream}` when there is none; other misses get a line.
    found = [None if b" " in line else line.decode() for line in answer.splitlines()]
    return [*found, *[None] * len(names)][: len(names)]


def commit_named(git: GitCommand, name: str) -> str | None:
    """A checkout in CI has no local branches, so a branch is also looked for on the remotes."""
    if not name.isprintable():
        return None
    if commit := commits_of(git, name)[0]:
        return commit
    # Azure Pipelines gives the target as refs/heads/main, and scripts put origin/ before it.
    branch = name.removeprefix("origin/refs/heads/").removeprefix("refs/heads/")
    remote = (f"refs/remotes/{remote}/{branch}" for remote in _remotes(git))
    return next(filter(None, commits_of(git, *remote)), None)


def _remotes(git: GitCommand) -> list[str]:
    return list(dict.fromkeys(["origin", *git.text("remote").split()]))


def ends_of_head(git: GitCommand, shallow: bool, diff_base: str | None) -> Ends:
    branch = git.text("branch", "--show-current")
    if diff_base is not None:
        (head,) = commits_of(git, "HEAD")
        unborn = head is None and diff_base == "HEAD"
        return Ends(branch, head, diff_base, None if unborn else _named(git, shallow, diff_base))
    # The main branch itself is compared with what has been pushed of it.
    names = ["origin/HEAD", f"origin/{branch}", branch] if branch in _MAIN_NAMES else MAIN_BRANCHES
    if not branch:  # in a workspace that CI uses again, the local main branch is out of date
        names = sorted(names, key=lambda name: not name.startswith("origin/"))
    head, *commits = commits_of(git, "HEAD", *names)
    if not any(commits):  # the remote may have another name
        names = [f"{remote}/{name}" for remote in _remotes(git) for name in _MAIN_NAMES]
        head, *commits = commits_of(git, "HEAD", *names)
    tips = list(zip(names, commits, strict=True))
    if tips[:1] == [("origin/HEAD", head)]:
        # A clone of one feature branch calls that origin/HEAD, which would show no change at all.
        first = tips.pop(0)
        if not shallow and "*" in git.text("config", "--get-all", "remote.origin.fetch", ok=(0, 1)):
            tips.append(first)
    name, tip = next(((name, tip) for name, tip in tips if tip), ("", None))
    return _past_upstream(git, Ends(branch, head, _plain_name(git, name), tip))


def _past_upstream(git: GitCommand, ends: Ends) -> Ends:
    """With the branch that the work grew from as its base, if that has more of the head's history.

    A fork's own main branch is often behind, and what lies between is other people's work.
    """
    if not ends.head:
        return ends
    own = [f"refs/heads/{name}" for name in (ends.branch, *_MAIN_NAMES) if name]
    tracked = git.text("for-each-ref", "--format=%(upstream)", *own).split()
    refs = [*tracked, *(f"refs/remotes/upstream/{name}" for name in _MAIN_NAMES)]
    for ref, tip in zip(refs, commits_of(git, *refs), strict=True):
        name = ref.removeprefix("refs/remotes/")
        is_own_copy = name.partition("/")[2] == ends.branch and ends.branch not in _MAIN_NAMES
        if not tip or tip == ends.tip or name == ref or is_own_copy:
            continue
        # What was pushed from here is this person's work, under whatever name.
        if git.text("reflog", "show", "-1", "--format=%gs", ref, "--") == "update by push":
            continue
        fork = git.merge_base(tip, str(ends.head))
        if fork and not (ends.tip and git.merge_base(fork, ends.tip) == fork):
            ends = ends._replace(base_name=name, tip=tip)
    return ends


def with_merged(git: GitCommand, base: str, arriving: str) -> str:
    """A commit of all that git merges by itself, with its conflict markers. `git` stores it."""
    if git.merge_base(base, arriving) == base:
        return arriving
    options = ("--write-tree", "--no-messages", "--allow-unrelated-histories")
    tree = git.text("merge-tree", *options, base, arriving, ok=(0, 1)).split()[0]
    people = "".join(f"{role} council-bot <> 0 +0000\n" for role in ("author", "committer"))
    commit = f"tree {tree}\nparent {base}\nparent {arriving}\n{people}\nMerge\n"
    return git.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=commit.encode())


def ends_of_push(git: GitCommand, shallow: bool, diff_base: str | None, push: Push) -> Ends:
    """The base is something that a remote has. There is none if the whole history is new."""
    own = git.text("branch", "--show-current") if push.local_ref == "HEAD" else ""
    branch = push.local_ref.partition("refs/heads/")[2] or own
    head = _named(git, shallow, push.local_commit, "The pushed object")
    if diff_base is not None:
        return Ends(branch, head, diff_base, _named(git, shallow, diff_base))
    target = push.remote_ref.removeprefix("refs/heads/")
    replaced = [(f"the remote's {target}", push.remote_commit)]
    mains = [(name, name) for name in MAIN_BRANCHES if name.startswith("origin/")]
    choices = replaced + mains if target in _MAIN_NAMES else mains + replaced
    tips = commits_of(git, *(name for _, name in choices))
    for (name, _), tip in zip(choices, tips, strict=True):
        if tip and git.merge_base(tip, head):
            return _past_upstream(git, Ends(branch, head, _plain_name(git, name), tip))
    unpushed = git.text("rev-list", "--boundary", head, "--not", "--remotes", "--").split()
    edge = next((line[1:] for line in unpushed if line.startswith("-")), None)
    return Ends(branch, head, "the last pushed commit", edge if unpushed else head)


def merge_base(git: GitCommand, shallow: bool, ends: Ends) -> str:
    if not ends.head:
        raise ConfigError(
            "This branch has no commit yet, so there is nothing to compare with. To review the "
            "files whole, name a path and leave out --changed-only, or use --staged."
        )
    if not ends.tip:
        raise ConfigError(
            f"No main branch was found (tried {', '.join(MAIN_BRANCHES)}). "
            f"Name the branch to compare with in --diff-base. {_DEEPEN if shallow else _FETCH}"
        )
    if base := git.merge_base(ends.tip, ends.head):
        return base
    remedy = _DEEPEN if shallow else "Name a branch that it grew from in --diff-base."
    raise ConfigError(f"HEAD has no merge base with {ends.base_name}. {remedy}")


def _named(git: GitCommand, shallow: bool, name: str, what: str = "--diff-base") -> str:
    if commit := commit_named(git, name):
        return commit
    if name == "origin/" or set(name) == {"0"}:
        raise ConfigError(
            f"{what} {name!r} names no commit. CI gives such a value when the job is not for a "
            "pull request, or the branch is new. Name the main branch, or leave the option out."
        )
    if (start := name.partition("..")[0]) not in ("", name):
        raise ConfigError(f"{what} {name!r} is a range. Give only its start, {start!r}.")
    remedy = _DEEPEN if shallow else f"Check its spelling. {_FETCH}"
    raise ConfigError(f"{what} {name!r} is no branch, tag or commit here. {remedy}")


def _plain_name(git: GitCommand, name: str) -> str:
    return git.text("rev-parse", "--abbrev-ref", name) if name == "origin/HEAD" else name
