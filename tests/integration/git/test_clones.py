import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from council_bot.change.diff import MAX_FILE_BYTES
from council_bot.change.repository import Grep
from council_bot.config.operator import Retention
from council_bot.errors import HeadMoved, NotFound, Refused, TooLarge
from integrations.git.clones import Clones
from integrations.git.local import local_checkout
from tests.support.repos import Link, Repo

AT = datetime(2026, 1, 2, tzinfo=UTC)


def checkout(clones, repo, branch="feature"):
    return clones.checkout(repo.ref("main"), repo.ref(branch), repo.git("rev-parse", branch))


def test_f12_later_work_on_the_target_is_trusted_but_not_in_the_change(clones, repo):
    repo.switch("main")
    repo.commit({"rules.md": "new\n"})
    found = checkout(clones, repo)
    assert (found.change.base, list(found.change.by_path)) == (repo.base, ["app.py"])
    assert found.trusted.read("rules.md") == b"new\n"
    assert found.head.read("rules.md") is None
    assert found.merge_base.read("app.py") == b"one\ntwo\n"


def test_with_a_known_tip_only_a_new_commit_is_fetched(clones, repo):
    first = checkout(clones, repo)
    refs, old, new = (
        (repo.ref("main"), repo.ref("feature")),
        first.change.head,
        repo.commit({"a": "a"}),
    )
    assert (
        clones.checkout(*refs, old, first.tip).change == first.change
    )  # a fetch would see it move
    assert "a" in clones.checkout(*refs, new, first.tip).change.by_path


def test_f12_no_merge_base_is_an_error(clones, repo):
    repo.git("switch", "--orphan", "stranger")
    repo.commit({"a": "a"})
    with pytest.raises(Refused, match="merge base"):
        checkout(clones, repo, "stranger")


def test_f3_301_files_are_all_read_with_a_handful_of_processes(clones, repo, started):
    head = repo.commit({f"new/{n}.txt": f"{n}\n" for n in range(301)})
    started.clear()
    found = clones.checkout(repo.ref("main"), repo.ref("feature"), head)
    with ThreadPoolExecutor(8) as pool:
        read = list(pool.map(found.head.read, (f"new/{n}.txt" for n in range(301))))
    assert len(found.change.files) == 302
    assert read == [b"%d\n" % n for n in range(301)]
    assert len(started) == 6
    del found
    assert all(process.returncode is not None for process in started)


def test_a_head_that_moved_is_reported(clones, repo):
    with pytest.raises(HeadMoved):
        clones.checkout(repo.ref("main"), repo.ref("feature"), repo.base)


def test_a_head_is_fetched_from_its_fork(clones, repo, tmp_path):
    fork = Repo(tmp_path / "fork")
    fork.git("pull", str(repo.path), "main")
    head = fork.commit({"forked": "x\n"})
    assert list(clones.checkout(repo.ref("main"), fork.ref("main"), head).change.by_path) == [
        "forked"
    ]
    assert clones.files(repo.remote, head).read("forked") == b"x\n"


def test_the_changes_own_attributes_and_submodule_settings_hide_nothing(clones, repo):
    modules = '[submodule "lib"]\npath = lib\nurl = ./lib\nignore = all\n'
    repo.commit({".gitattributes": "* -diff\n", ".gitmodules": modules})
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{repo.base},lib")
    repo.git("commit", "-m", "Add lib")
    found = checkout(clones, repo)
    assert found.change.by_path["app.py"].added == 2
    assert found.change.by_path["lib"].kind == "submodule"
    assert found.head.holds("three") and not found.head.holds("three times")


def test_reading_stays_inside_the_commit_and_goes_on_after_a_file_too_large(clones, repo):
    head = repo.commit({"big": b"x" * (MAX_FILE_BYTES + 1), "out": Link("docs"), "caf\udce9": "é"})
    files = clones.files(repo.remote, head)
    with pytest.raises(TooLarge):
        files.read("big")
    assert files.read("caf\\xe9") == "é".encode()
    assert [files.read(p) for p in ("out/guide.md", "../app.py", "docs", "")] == [None] * 4


def work_tree(repo):
    return local_checkout(repo.path, changed_only=False, diff_base=None).tree


@pytest.mark.parametrize("on_disk", [False, True])
def test_search_is_literal_and_bounded(clones, repo, on_disk):
    head = repo.commit({"a/n\n:l": "x\n-e .*\n-e .*\n", "ab": "-e .*", "bin": b"\0-e .*"})
    files = work_tree(repo) if on_disk else clones.files(repo.remote, head)

    def found(text, under):
        return [path for path, _ in files.grep(Grep((text,), under))]

    assert found("-e .*", "") == ["a/n\n:l", "a/n\n:l", "ab"]
    assert found("-e .*", "a") == ["a/n\n:l", "a/n\n:l"]
    assert found("-e .*", "ab") == ["ab"]
    assert found("x", "*") == []
    assert files.holds("-e .*")
    assert not any(map(files.holds, ["", "x\ny", "\0", "-e.*"]))


def test_tips_messages_and_diffs_between_commits(clones, repo):
    assert clones.tip(repo.remote, "feature") == repo.head
    assert clones.tip(repo.remote, "none") is None
    assert clones.message(repo.remote, repo.head) == "Count on\n\nTo three."
    new = repo.commit({"app.py": "1\n", "other": "x"})
    assert list(clones.diff(repo.remote, repo.head, new, ["app.py"]).by_path) == ["app.py"]
    assert clones.diff(repo.remote, repo.head, new, []).files == ()
    assert clones.diff(repo.remote, "1" * 40, new, ["app.py"]) is None
    with pytest.raises(NotFound):
        clones.files(repo.remote, "1" * 40)


@pytest.mark.parametrize("name", ["a:b", "*", "a b", "a..b", ""])
def test_a_name_that_is_no_branch_or_hash_is_refused(clones, repo, name):
    for ask in (clones.tip, clones.files):
        with pytest.raises(Refused):
            ask(repo.remote, name)


def test_conflicts_are_listed(clones, repo):
    assert clones.conflicts(repo.remote, repo.head, repo.base) == []
    repo.switch("main")
    theirs = repo.commit({"app.py": "one\nzwei\n", ".gitattributes": "* merge=union"})
    assert clones.conflicts(repo.remote, repo.head, theirs) == ["app.py"]


@pytest.mark.parametrize(
    "path", ["../x", "{outside}/x", ".git/config", "a/.GiT/x", ".git./x", "out/x", "link", "", "\0"]
)
def test_no_edit_leaves_the_tree(clones, repo, tmp_path, path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "x").write_text("kept")
    head = repo.commit({"out": Link(str(outside)), "link": Link(str(outside / "x"))})
    path = path.format(outside=outside)
    tree = work_tree(repo)
    for attempt in (
        lambda: tree.write(path, b"changed"),
        lambda: tree.write(path, None),
        lambda: tree.files.read(path),
        lambda: clones.commit(repo.remote, head, {path: b"changed"}, "Fix", AT),
    ):
        with pytest.raises(Refused):
            attempt()
    assert (outside / "x").read_text() == "kept"


@pytest.mark.parametrize("path", ["docs", "app.py/inner"])
def test_a_file_and_a_folder_never_replace_each_other(clones, repo, path):
    with pytest.raises(Refused):
        clones.commit(repo.remote, repo.head, {path: b""}, "Fix", AT)
    with pytest.raises(Refused):
        work_tree(repo).write(path, b"")


def test_a_commit_keeps_modes_and_has_the_same_hash_anywhere(clones, repo, tmp_path):
    (repo.path / "app.py").chmod(0o755)
    head = repo.commit({})
    edits = {"app.py": b"a\r\n", 'q"\n': b"", "docs/guide.md": None, "never": None}
    elsewhere = Clones(tmp_path / "other", {**os.environ, "GIT_AUTHOR_NAME": "lead"})
    commit = clones.commit(repo.remote, head, edits, "Fix", AT)
    assert elsewhere.commit(repo.remote, head, edits, "Fix", AT) == commit
    clones.push(repo.remote, commit, "fixed", None)
    listed = repo.git("ls-tree", "-r", "--format=%(objectmode) %(objectsize)", "fixed")
    assert listed.split("\n") == ["100755 3", "100644 0"]
    assert repo.git("rev-parse", "fixed^") == head


@pytest.fixture
def fix(clones, repo):
    repo.switch("main")
    return clones.commit(repo.remote, repo.head, {"app.py": b"fixed\n"}, "Fix", AT)


def test_a_push_is_safe_to_repeat(clones, repo, fix):
    for _ in range(2):
        clones.push(repo.remote, fix, "feature", repo.head)
        assert repo.git("rev-parse", "feature") == fix


@pytest.mark.parametrize("move", ["forwards", "backwards", "deleted", "already there"])
def test_a_branch_that_moved_is_not_pushed_to(clones, repo, fix, move):
    if move == "forwards":
        repo.switch("feature")
        repo.commit({"more": "x"})
        repo.switch("main")
    elif move != "already there":
        repo.git("branch", "-f" if move == "backwards" else "-D", "feature")
    before = repo.git("show-ref")
    with pytest.raises(HeadMoved):
        clones.push(repo.remote, fix, "feature", None if move == "already there" else repo.head)
    assert repo.git("show-ref") == before


def test_a_push_that_would_drop_commits_is_refused(clones, repo, fix):
    with pytest.raises(Refused, match="never forced"):
        clones.push(repo.remote, repo.base, "feature", repo.head)


def test_a_protected_branch_is_refused_in_the_forges_words(clones, repo, fix):
    repo.write({".git/hooks/pre-receive": "#!/bin/sh\necho needs two reviews; exit 1\n"})
    (repo.path / ".git/hooks/pre-receive").chmod(0o755)
    with pytest.raises(Refused, match="needs two reviews"):
        clones.push(repo.remote, fix, "feature", repo.head)


def test_pruning_drops_only_what_has_gone_unused(clones, repo, cache, fix):
    now = datetime.now(UTC)
    (clone,) = cache.glob("repositories/*.git")
    old = [
        clone / "keeper/refs/kept" / fix,
        clone / "refs/incoming/dead.lock",
        cache / "scratch/dead",
    ]
    old[1].touch()
    old[2].mkdir(parents=True)
    for path in old:
        os.utime(path, (0, 0))
    clones.prune(now, Retention())
    assert not any(path.exists() for path in old)
    assert (clone / "keeper/refs/kept" / repo.head).exists()
    assert list(clone.glob("objects/pack/*.pack"))
    assert checkout(clones, repo).change.files
    clones.prune(now + timedelta(days=31), Retention())
    assert not list(cache.glob("repositories/*"))
    assert checkout(clones, repo).change.files


def test_objects_that_no_ref_keeps_leave_a_clone_that_stays_in_use(clones, repo, cache, fix):
    (clone,) = cache.glob("repositories/*.git")
    for path in [clone / "keeper/refs/kept" / fix, *clone.glob("objects/*/*")]:
        os.utime(path, (0, 0))
    clones.prune(datetime.now(UTC), Retention())
    left = repo.git("--git-dir", str(clone), "cat-file", "--batch-all-objects", "--batch-check")
    assert (repo.head in left, fix in left) == (True, False)


def test_a_fetch_sees_few_refs_and_gc_still_keeps_every_commit(clones, repo, cache, monkeypatch):
    monkeypatch.setattr("integrations.git.cache.RECENT_REFS", 2)
    heads = []
    for number in range(5):
        repo.git("switch", "-c", f"work-{number}", "main")
        heads.append(repo.commit({"n": str(number)}))
        checkout(clones, repo, f"work-{number}")
    (clone,) = cache.glob("repositories/*.git")
    assert len(repo.git("--git-dir", str(clone), "for-each-ref").splitlines()) <= 2

    for path in [clone / "keeper/refs/kept" / heads[0], *clone.glob("objects/*/*")]:
        os.utime(path, (0, 0))
    clones.prune(datetime.now(UTC), Retention())

    left = repo.git("--git-dir", str(clone), "cat-file", "--batch-all-objects", "--batch-check")
    assert [head in left for head in heads] == [False, True, True, True, True]
