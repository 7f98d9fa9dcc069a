import re
import shlex

import pytest

from council_bot.change import diff
from council_bot.errors import ConfigError, Refused, TooLarge
from integrations.git.local import local_checkout
from tests.support.repos import SETTINGS, Link, Repo


@pytest.fixture(autouse=True)
def no_personal_git_config(monkeypatch):
    for name, value in SETTINGS.items():
        monkeypatch.setenv(name, value)


def changed(path, base=None):
    return local_checkout(path, changed_only=True, diff_base=base)


def whole(path):
    return local_checkout(path, changed_only=False, diff_base=None)


def counts(local):
    return {file.path: (file.added, file.deleted) for file in local.checkout.change.files}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_kind_of_edit_is_in_the_change_and_nothing_is_touched(repo):
    repo.commit({".gitignore": ".env\n"})
    repo.write({"staged": "s\n"})
    repo.git("add", "staged")
    repo.git("update-index", "--split-index")
    repo.write({"docs/guide.md": None, "new/ünï": "a\nb\n", ".env": "private"})
    before = contents(repo.path)
    local = changed(repo.path)
    assert counts(local) == {
        ".gitignore": (1, 0),
        "app.py": (2, 1),
        "docs/guide.md": (0, 1),
        "new/ünï": (2, 0),
        "staged": (1, 0),
    }
    assert local.trees.uncommitted().keys() == {"staged", "docs/guide.md", "new/ünï"}
    assert local.checkout.change.base == repo.base
    assert local.checkout.change.head == repo.git("rev-parse", "HEAD")
    assert local.checkout.trusted.read("app.py") == b"one\ntwo\n"
    assert local.checkout.head.read(".env") is local.tree.files.read(".env") is None
    with pytest.raises(Refused, match="ignored"):
        local.tree.write(".env", b"")
    assert contents(repo.path) == before


@pytest.mark.parametrize("part", ["docs", "docs/guide.md"])
def test_a_path_narrows_the_change_but_not_what_can_be_read(repo, part):
    repo.write({"docs/guide.md": "guide\nmore\n", "docs2/x": "x\n"})
    local = changed(repo.path / part)
    assert (counts(local), local.root) == ({"docs/guide.md": (1, 0)}, repo.path)
    assert local.checkout.head.read("docs2/x") == b"x\n"
    local = whole(repo.path / part)
    assert counts(local) == {"docs/guide.md": (2, 0)}
    assert local.checkout.change.base is local.checkout.merge_base is None


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_repository_with_no_commit_is_reviewed_whole(tmp_path, repo, object_format):
    repo.git("init", f"--object-format={object_format}", str(tmp_path / "new"))
    (tmp_path / "new/a").write_text("a\n")
    local = whole(tmp_path / "new")
    assert (counts(local), list(local.checkout.trusted.paths())) == ({"a": (1, 0)}, [])
    with pytest.raises(ConfigError, match=r"--changed-only.*--staged"):
        changed(tmp_path / "new")


def test_a_crlf_checkout_agrees_with_git(repo):
    repo.git("config", "core.autocrlf", "true")
    repo.git("config", "core.safecrlf", "true")
    repo.write({"app.py": "one\r\n2\r\nthree\r\nfour\r\n", "docs/guide.md": "guide\r\n"})
    assert repo.git("diff", "--numstat", "main") == "3\t1\tapp.py"
    assert counts(changed(repo.path)) == {"app.py": (3, 1)}


def test_none_of_the_repositorys_programs_run(repo, tmp_path):
    program = repo.path / ".git/hooks/post-index-change"
    inner = Repo(repo.path / "lib")
    inner.commit({"a": "a"})
    repo.commit({".gitattributes": "*.py filter=a.b=c diff=own\n*.md -diff\n"})
    repo.write({program: f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    program.chmod(0o755)
    keys = ("core.fsmonitor", "filter.a.b=c.clean", "filter.a.b=c.process", "diff.own.textconv")
    for key in (*keys, "diff.external"):
        for each in (repo, inner):
            each.git("config", key, str(program))
    repo.git("config", "filter.a.b=c.required", "true")
    repo.write({"app.py": "one\n3\nthree\n", "docs/guide.md": "edited\n"})
    local = changed(repo.path)
    assert counts(local)["docs/guide.md"] == (1, 1)
    assert local.checkout.head.holds("edited")
    assert not (tmp_path / "ran").exists()


def test_files_folders_and_links_may_trade_places(repo):
    Repo(repo.path / "nested").commit({"a": "a"})
    (repo.path / "docs").rename(repo.path / "moved")
    (repo.path / "app.py").unlink()
    repo.write({"docs": Link("moved"), "app.py/inner": "x\n"})
    local = changed(repo.path)
    assert set(counts(local)) == {"app.py", "app.py/inner", "docs", "moved/guide.md"}


def test_a_conflicted_merge_is_read_as_it_stands(repo):
    repo.switch("main")
    repo.commit({"app.py": "other\n"})
    repo.git("read-tree", "-m", repo.base, "main", "feature")
    repo.write({"app.py": "<<<<<<<\nother\n"})
    assert counts(changed(repo.path)) == {"app.py": (1, 0)}


def test_a_linked_work_tree_is_read_even_from_another_repositorys_hook(repo, tmp_path, monkeypatch):
    repo.git("worktree", "add", str(tmp_path / "linked"), "main")
    (tmp_path / "linked/new").write_text("x\n")
    monkeypatch.setenv("GIT_DIR", str(repo.path / ".git"))
    assert counts(changed(tmp_path / "linked")) == {"new": (1, 0)}


def test_a_heap_of_untracked_files_is_refused_only_where_it_is_reviewed(repo, monkeypatch):
    monkeypatch.setattr(diff, "MAX_FILES", 2)
    repo.write({f"heap/{n}": "x" for n in range(3)})
    with pytest.raises(TooLarge):
        changed(repo.path)
    assert counts(changed(repo.path / "app.py")) == {"app.py": (2, 1)}


@pytest.mark.parametrize("ref", ["nope", "--output=x", "", "main\nmain", "main@{u}", "main:docs"])
def test_an_unknown_ref_is_named(repo, ref):
    with pytest.raises(ConfigError, match=f"--diff-base {re.escape(repr(ref))}.*`git fetch "):
        changed(repo.path, ref)


def test_a_path_with_nothing_to_review_is_explained(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    repo.write({".gitignore": "built", "built": "x"})
    for path, words in [
        (tmp_path / "nope", "does not exist"),
        (tmp_path, "git init"),
        (repo.path / ".git", "not in a git repository's work tree"),
        (repo.path / "built", "ignored by git"),
    ]:
        with pytest.raises(ConfigError, match=words):
            whole(path)


@pytest.mark.parametrize(
    ("variable", "value", "remedy"),
    [("PATH", "/nowhere", "Install git"), ("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1", "safe.dir")],
)
def test_a_git_that_cannot_run_here_is_explained(repo, monkeypatch, variable, value, remedy):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError, match=remedy):
        whole(repo.path)


def test_without_a_main_branch_a_base_must_be_named(repo):
    repo.git("branch", "-m", "main", "trunk")
    with pytest.raises(ConfigError, match=r"origin/master.*--diff-base"):
        changed(repo.path)
    assert counts(changed(repo.path, "trunk")) == {"app.py": (2, 1)}
    assert whole(repo.path).checkout.trusted.read("app.py") == b"one\n2\nthree\n"


@pytest.mark.parametrize(
    ("option", "remedy"),
    [
        ("--depth=1", "git fetch --unshallow.*fetch-depth: 0"),
        ("--filter=blob:none", "partial clone"),
    ],
)
def test_a_clone_that_lacks_history_says_how_to_get_it(repo, tmp_path, option, remedy):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", option, "--no-single-branch", repo.path.as_uri(), str(tmp_path / "thin"))
    with pytest.raises(ConfigError, match=remedy):
        changed(tmp_path / "thin", "origin/main")


def test_a_clone_of_one_feature_branch_is_not_compared_with_itself(repo, tmp_path):
    repo.git("clone", "--depth=1", repo.path.as_uri(), str(tmp_path / "thin"))
    with pytest.raises(ConfigError, match="git fetch --unshallow"):
        changed(tmp_path / "thin")
    repo.commit({"feature.py": "x = 1\n"})
    repo.git("clone", repo.path.as_uri(), str(tmp_path / "whole"))
    assert "feature.py" in changed(tmp_path / "whole").checkout.change.by_path


@pytest.mark.parametrize("options", [["--depth=1"], ["--single-branch"]])
@pytest.mark.parametrize("base", [None, "origin/main"])
def test_the_advised_fetch_brings_the_change_into_view(repo, tmp_path, options, base):
    repo.commit({"feature.py": "x = 1\n"})
    thin = tmp_path / "thin"
    repo.git("clone", *options, repo.path.as_uri(), str(thin))
    with pytest.raises(ConfigError) as refusal:
        changed(thin, base)
    advice = shlex.split(str(refusal.value).split("`")[1])
    repo.git("-C", str(thin), *advice[1:])
    assert "feature.py" in changed(thin, base).checkout.change.by_path
