"""What a local review reads, and what it says about that."""

import pytest

from council_bot.domain.verdict import Why
from tests.support.model import report
from tests.support.repos import Repo
from tests.support.reviewing import CART, CODE, DIVISION_LINE, TOKEN, cast, fault

SECRET = f'key = "{TOKEN}"\n'


@pytest.fixture
def review(council_bot, cart, monkeypatch):
    monkeypatch.chdir(cart.path)
    return lambda *flags, **more: council_bot("review", *flags, **more)


def paths(result):
    return [file["path"] for file in result.json["files"]]


def test_each_flag_reads_its_own_files_and_says_so(review, cart):
    head, base = cart.commit({"a.py": SECRET})[:7], cart.git("rev-parse", "main")[:7]
    cart.write({"a.py": "a = 1\n", "b.py": "b = 1\n"})
    cart.git("add", "b.py")
    cart.write({"c.py": "c = 1\n"})

    work, staged, committed = (
        review(*flag, "--no-model", "--format=json") for flag in ([], ["--staged"], ["--committed"])
    )

    assert paths(work) == ["a.py", "b.py", "c.py", "cart.py"]
    assert paths(staged) == ["a.py", "b.py", "cart.py"]
    assert (paths(committed), committed.code) == (["a.py", "cart.py"], 1)
    told = [each.json["read"] for each in (work, staged, committed)]
    assert all(fact in read for read in told for fact in ("of work", "main", base))
    marks = ("tree", "uncommitted", "staged", head)
    assert [[mark for mark in marks if mark in read] for read in told] == [
        ["tree", "uncommitted"],
        ["staged"],
        [head],
    ]
    [left_out] = [note for note in staged.json["notes"] if "a.py" in note]
    assert "staged" in left_out and "b.py" not in left_out
    assert paths(review("--staged", "--diff-base=HEAD", "--no-model", "--format=json")) == ["b.py"]


def test_main_is_compared_with_what_was_pushed_of_it(review, cart):
    cart.switch("main")
    cart.git("update-ref", "refs/remotes/origin/main", "HEAD")
    cart.commit({"a.py": SECRET})
    result = review("--committed", "--no-model", "--format=json")
    assert (result.code, "against origin/main" in result.json["read"]) == (1, True)


def test_the_whole_repository_is_announced_with_its_price(review, model):
    first = review(".").err.splitlines()[0]
    assert "whole repository" in first and "1 file" in first and "$0." in first
    assert "whole repository" not in review().err + review("cart.py").err


def test_a_subfolder_mentions_the_changes_outside_it(review, cart, monkeypatch):
    (cart.path / "docs").mkdir()
    monkeypatch.chdir(cart.path / "docs")
    result = review("--no-model", "--format=json")
    assert (result.code, result.json["cause"]["kind"]) == (0, Why.NO_CHANGE)
    assert "docs" in result.json["notes"][0] and "cart.py" in result.json["notes"][0]


def test_several_paths_are_one_review_and_untracked_files_are_named(review, cart, model):
    cart.write({"a/new.py": "a = 1\n", "b/new.py": "b = 1\n"})
    result = review("a", "cart.py", "--format=json")
    assert paths(result) == ["a/new.py", "cart.py"]
    named = "These untracked files are part of what the model is sent: a/new.py."
    assert (result.err.splitlines()[0], result.json["notes"]) == (named, [named])
    assert "untracked" not in review("--no-model").err


def test_lines_can_be_opened_from_the_current_folder(review, cart, model, monkeypatch):
    model.script = cast({CODE: report([fault("critical", content="It divides\nby zero.")])})
    (cart.path / "docs").mkdir()
    monkeypatch.chdir(cart.path / "docs")
    result = review("..", "--changed-only", "--format=line")
    (line,) = result.out.splitlines()
    assert line.startswith(f"../cart.py:{DIVISION_LINE}: critical: It divides by zero.")
    assert (result.code, "Changes requested." in result.err) == (1, True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--staged", "--committed"], "Choose one"),
        (["--staged", "--auto-fix"], "work tree"),
        (["PAY-1", "--committed"], "not a path"),
        (["PAY-1", "PAY-2"], "not a path"),
        (["cart.py", "missing.py"], "does not exist"),
        (["cart.py", "../other"], "different repositories"),
        (["--pre-push"], "pre-push hook"),
    ],
)
def test_what_cannot_be_read_is_refused(review, tmp_path, flags, words):
    Repo(tmp_path / "other")
    result = review(*flags, "--no-model", stdin="nonsense\n")
    assert (result.code, result.out, words in result.err) == (2, "", True), result


def test_a_conflict_has_no_staged_version(review, cart):
    blob = cart.git("hash-object", "-w", "--stdin", stdin=CART.encode())
    cart.git("update-index", "--index-info", stdin=f"100644 {blob} 2\tboth.py\n".encode())
    result = review("--staged", "--no-model")
    assert result.code == 2 and "both.py" in result.err and "conflict" in result.err


def test_a_push_is_compared_with_what_the_remote_has(review, cart):
    cart.git("update-ref", "refs/remotes/backup/trunk", "main")
    cart.switch("main")
    cart.commit({"a.py": SECRET})  # on the local main branch, but not pushed
    cart.branch("topic")
    head, none = cart.commit({"b.py": "b = 1\n"}), "0" * 40
    pushed = f"(delete) {none} refs/heads/old {head}\nHEAD {head} refs/heads/topic {none}\n"
    result = review("--pre-push", "--no-model", "--format=json", stdin=pushed)
    assert (result.code, paths(result)) == (1, ["a.py", "b.py"])
    assert review("--pre-push", "--no-model", stdin="").code == 0


@pytest.mark.parametrize("other", ["main", "colleague"])
@pytest.mark.parametrize("flags", [["--staged", "--diff-base", "HEAD"], ["--staged"], []])
def test_what_a_merge_brings_is_not_my_work(council_bot, repo, monkeypatch, other, flags):
    repo.commit({"rate.py": "RATE = 1\n"})
    repo.git("switch", "-q", "-C", other)
    repo.commit({"rate.py": "RATE = 2\n", "sample.py": f"KEY = '{TOKEN}'\n"})
    repo.branch("work", "HEAD~")
    repo.commit({"rate.py": "RATE = 3\n"})
    with pytest.raises(AssertionError):  # the conflict
        repo.git("merge", other)
    monkeypatch.chdir(repo.path)

    def reviewed(resolution):
        repo.write({"rate.py": resolution})
        repo.git("add", "-A")
        result = council_bot("review", *flags, "--no-model", "--format", "json")
        return result.code, paths(result)

    assert reviewed("RATE = 5\n") == (0, ["rate.py"])
    assert reviewed(f"RATE = '{TOKEN}'\n") == (1, ["rate.py"])


@pytest.mark.parametrize("start", ["upstream/main", "source/main", "source/develop"])
def test_what_the_branch_grew_from_is_not_my_work(council_bot, repo, monkeypatch, start):
    repo.git("update-ref", "refs/remotes/origin/main", repo.commit({"a.py": "A = 1\n"}))
    repo.branch("work")
    remote = start.partition("/")[0]
    repo.git("remote", "add", remote, "unused")
    repo.git("update-ref", f"refs/remotes/{start}", repo.commit({"theirs.py": "B = 1\n"}))
    if remote != "upstream":
        repo.git("branch", "--set-upstream-to", start)
    head = repo.commit({"mine.py": "C = 1\n"})
    monkeypatch.chdir(repo.path)
    command = ("review", "--no-model", "--format", "json")
    assert paths(council_bot(*command)) == ["mine.py"]
    push = f"refs/heads/work {head} refs/heads/work {'0' * 40}\n"
    assert paths(council_bot(*command, "--pre-push", stdin=push)) == ["mine.py"]


@pytest.mark.parametrize("name", ["work", "another-name"])
def test_my_pushed_commits_are_still_my_work(council_bot, repo, monkeypatch, tmp_path, name):
    repo.commit({"a.py": "A = 1\n"})
    repo.git("clone", "-q", "--bare", ".", str(tmp_path / "bare.git"))
    repo.git("remote", "add", "origin", str(tmp_path / "bare.git"))
    repo.branch("work")
    repo.commit({"mine.py": "C = 1\n"})
    repo.git("push", "-q", "-u", "origin", f"work:{name}")
    monkeypatch.chdir(repo.path)
    assert paths(council_bot("review", "--no-model", "--format", "json")) == ["mine.py"]
