"""Writes one side of a change to disk as a checkout of it would be, with .git and submodules.

Its .git is made anew, so it leads to no other repository. It has the commits up to this one and
their tags, but the files of this commit alone, and no excluded file.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from council_bot.change.examination import some_of
from council_bot.change.parse import SUBMODULE
from council_bot.change.text import is_inside, path_bytes
from council_bot.errors import CouncilError
from integrations.checks.process import run_own, to_the_end
from integrations.checks.programs import SYSTEM_PATH
from integrations.git.store import CommitFiles

MAX_COMMITS = 20_000
MAX_NESTING = 4  # of submodules

_PRIVATE_SUBMODULE = (
    " The bot fetches a private submodule only if the base branch has it, it has the same owner, "
    "and the operator's config names it. For that, add `- match: OWNER/NAME` under `repositories`."
)
_CHECK_OUT = """
cd .git
git pack-objects -q --window=0 --compression=1 objects/pack/pack < given/objects > /dev/null
rm objects/info/alternates
git fast-import --quiet < given/tags
cd ..
git update-index -z --index-info < .git/given/index
git update-index -z --skip-worktree --stdin < .git/given/excluded
git checkout-index --all --force --index
rm -r .git/given
"""
# A copy has other inodes and change times, which must not make its files look edited.
_CONFIG = """[core]
repositoryformatversion = 1
checkStat = minimal
trustctime = false
fsync = none
[extensions]
objectformat = {}
"""


@dataclass
class Export:
    root: Path
    excluded: Callable[[str], bool]
    _made: dict[Path, CommitFiles] = field(default_factory=dict)  # keeps temporary stores alive
    _missing: list[str] = field(default_factory=list)
    _remedy: str = ""

    async def write(self, files: CommitFiles, trusted: CommitFiles | None) -> list[str]:
        """Gives notes on what the copy lacks. Submodules come only from where `trusted` says."""
        await to_the_end(lambda: self._describe(files, trusted, "", MAX_NESTING))
        environ = {n: value for n, value in files.store.git.environ.items() if n != "GIT_DIR"}
        environ["PATH"] = os.pathsep.join(filter(None, [environ.get("PATH"), SYSTEM_PATH]))
        # The innermost first, so that no symlink stands in the way to one yet.
        for folder in sorted(self._made, key=lambda folder: -len(folder.parts)):
            try:
                await run_own(_CHECK_OUT, folder, environ | {"LC_ALL": "C"})
            except OSError as error:  # a damaged clone is fetched again, and the job goes on
                await to_the_end(partial(files.store.git.on_complaint, str(error)))
                raise
        if not self._missing:
            return []
        return [
            f"The bot could not get {some_of(self._missing)} for its copy of the code. "
            f"A failure for that reason is no fault of the change.{self._remedy}"
        ]

    def _describe(
        self, files: CommitFiles, trusted: CommitFiles | None, prefix: str, depth: int
    ) -> None:
        """Lay out a repository's .git, with the lists that `_CHECK_OUT` reads."""
        folder = self.root / os.fsdecode(path_bytes(prefix))
        self._made[folder] = files
        entries = {path: entry for path, entry in files.entries.items() if is_inside(path)}
        left_out = {path for path in entries if self.excluded(prefix + path)}
        commits, shallow, trees = _history(files)
        versions = {*entries.items(), *(files.committed.entries | files.replaced).items()}
        blobs = {
            e.blob for p, e in versions if e.mode != SUBMODULE and not self.excluded(prefix + p)
        }
        contents = {
            "config": _CONFIG.format(files.store.object_format).encode(),
            "HEAD": f"{commits[0] if commits else 'ref: refs/heads/main'}\n".encode(),
            "objects/info/alternates": os.fsencode(files.store.folder / "objects"),
            "given/objects": "".join(f"{name}\n" for name in (*commits, *trees, *blobs)).encode(),
            "given/tags": b"".join(self._tags(files, set(commits))),
            "given/index": b"".join(
                f"{mode} {blob}\t".encode() + path_bytes(path) + b"\0"
                for path, (mode, blob) in entries.items()
            ),
            "given/excluded": b"".join(path_bytes(path) + b"\0" for path in left_out),
        } | ({"shallow": "".join(f"{commit}\n" for commit in shallow).encode()} if shallow else {})
        for name in ("objects/info", "objects/pack", "refs", "given"):
            (folder / ".git" / name).mkdir(parents=True)
        for name, content in contents.items():
            (folder / ".git" / name).write_bytes(content)
        for path, (mode, commit) in entries.items():
            if mode == SUBMODULE and path not in left_out:
                if depth and trusted and (inner := trusted.submodule(path, commit)):
                    self._describe(inner, inner, f"{prefix}{path}/", depth - 1)
                else:
                    self._missing.append(f"the submodule {prefix}{path}")
                    self._remedy = "" if files.store.lender or not trusted else _PRIVATE_SUBMODULE

    def _tags(self, files: CommitFiles, commits: set[str]) -> Iterator[bytes]:
        """Commands of `git fast-import`. `git describe` tells annotated tags from plain ones."""
        try:
            tags = files.store.tags()
        except CouncilError:
            self._missing.append("the tags")
            return
        for name, commit in tags.items():
            if commit in commits and name.endswith("^{}"):
                tagger = "tagger council-bot <> 0 +0000"
                yield f"tag {name.removesuffix('^{}')}\nfrom {commit}\n{tagger}\ndata 0\n".encode()
            elif commit in commits:
                yield f"reset refs/tags/{name}\nfrom {commit}\n".encode()


def _history(files: CommitFiles) -> tuple[list[str], list[str], list[str]]:
    """The commits, newest first; those of them whose parents are left out; and the last's trees."""
    git, last = files.store.git, files.committed.name
    listing = git.text("rev-list", "--parents", f"--max-count={MAX_COMMITS}", last, "--")
    parents = {commit: rest for commit, *rest in map(str.split, listing.splitlines())}
    edge = files.store.folder / "shallow"
    cut = edge.read_text().split() if edge.exists() else []
    shallow = [c for c, rest in parents.items() if c in cut or not parents.keys() >= set(rest)]
    only_trees = ("--objects", "--no-walk", "--no-object-names", "--filter=blob:none")
    trees = git.text("rev-list", *only_trees, last, "--").split()[1:] if parents else []
    return list(parents), shallow, trees
