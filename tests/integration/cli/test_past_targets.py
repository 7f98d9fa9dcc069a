"""`review` on a commit, a range, and a pull request that is no longer open."""

import os

import pytest

from council_bot.errors import Refused
from integrations.git.clones import Clones
from tests.support.model import error
from tests.support.planted import LATER
from tests.support.repos import Repo
from tests.support.reviewing import CART
from tests.support.world import SHOP

JSON = ("--preset", "single", "--format", "json")


def paths(result):
    return [file["path"] for file in result.json["files"]]


def test_a_commit_or_a_range_is_read_as_it_was(council_bot, planted, model, monkeypatch):
    repo, changes = planted.repo, planted.changes
    monkeypatch.chdir(repo.path / "shop")
    root = repo.git("rev-list", "--max-parents=0", "HEAD")
    for target, (head, files) in {
        changes["page"][:8]: (changes["page"], ["shop/page.py"]),
        f"{changes['first']}..{changes['count']}": (
            changes["count"],
            ["shop/count.py", "shop/page.py"],
        ),
        f"{changes['tax']}...HEAD~3": (changes["top"], ["shop/top.py"]),
        root: (root, ["README.md"]),
    }.items():
        result = council_bot("review", target, *JSON)
        assert (result.code, result.json["head"], paths(result)) == (0, head, files)
    assert not [asked for asked in model.asked if LATER in asked.text]
    assert [row["past"] for row in council_bot("history", "--format", "json").json] == [True] * 4


def test_a_merge_commit_is_its_whole_branch_and_resumes_from_anywhere(
    council_bot, cart, model, monkeypatch, tmp_path
):
    cart.commit({"more.py": "x = 1\n"})
    cart.switch("main")
    cart.commit({"other.py": "x = 2\n"})
    cart.git("merge", "-q", "--no-ff", "-m", "Merge work", "work")
    monkeypatch.chdir(cart.path)
    script, model.script = model.script, lambda asked: error(400)
    first = council_bot("review", "HEAD", *JSON)
    assert (first.code, paths(first)) == (2, ["cart.py", "more.py"])

    cart.commit({"later.py": "x = 3\n"})
    monkeypatch.chdir(tmp_path)
    model.script = script
    again = council_bot("review", "--resume", first.json["id"], "--format", "json")
    assert (again.code, again.json["head"]) == (0, first.json["head"])


def test_bad_past_targets_get_a_message(council_bot, cart, model, monkeypatch, tmp_path):
    shallow = Repo(tmp_path / "shallow")
    shallow.git("pull", "-q", "--depth=1", f"file://{cart.path}", "work")
    for folder, arguments, message in [
        (cart.path, ("HEAD", "--post"), "--post does not work with a commit"),
        (cart.path, ("main..work", "--auto-fix"), "--auto-fix does not work"),
        (cart.path, ("work..main",), "holds no commit"),
        (cart.path, ("main..nothing",), "does not exist, and is no commit or range"),
        (tmp_path, ("HEAD",), "does not exist, and is no commit or range"),
        (shallow.path, ("HEAD",), "--unshallow"),
    ]:
        monkeypatch.chdir(folder)
        result = council_bot("review", *arguments)
        assert (result.code, message in result.err) == (2, True), result.err
    assert model.asked == []


@pytest.mark.parametrize("end", ["merge", "squash", "close"])
def test_a_closed_pull_request_is_read_as_it_was_and_nothing_is_posted(council_bot, world, end):
    pull = world.pull("PAY-1", {"cart.py": CART})
    world.github.push(SHOP, pull.branch, {"more.py": "x = 1\n"})
    world.github.push(SHOP, "main", {"other.py": "x = 2\n"})
    if end == "close":
        pull.closed = True
    else:
        forge = world.wiring.forges().all[0]
        forge.merge(forge.pull(forge.parse_url(pull.url)), end)
    world.github.push(SHOP, "main", {"AGENTS.md": LATER, "cart.py": f"# {LATER}\n"})
    pull.body = pull.title = LATER
    world.jira.comment("PAY-1", "author", LATER)

    result = council_bot("review", pull.url, *JSON)
    assert (result.code, result.json["head"]) == (0, pull.head)
    assert paths(result) == ["cart.py", "more.py"]
    assert [LATER in asked.text for asked in world.model.asked] == [False]
    assert world.runs()[0].pull is None  # so no digest, score or later review counts it

    refused = council_bot("review", pull.url, "--post")
    assert refused.code == 2 and "--post" in refused.err and "past" in refused.err
    assert (world.status(pull), pull.comments, pull.reviews) == (None, [], [])


def test_after_a_fast_forward_only_the_forge_knows_the_base(cart, tmp_path):
    base, head = cart.git("rev-parse", "main"), cart.commit({"more.py": "x = 1\n"})
    cart.switch("main")
    cart.git("merge", "-q", "work")
    cart.git("branch", "-d", "work")
    cart.commit({"later.py": "x = 3\n"})
    clones, ends = Clones(tmp_path / "git", os.environ), (cart.ref("main"), cart.ref("work"), head)
    assert list(clones.closed(*ends, base).change.by_path) == ["cart.py", "more.py"]
    with pytest.raises(Refused, match=rf"BASE\.\.{head[:12]}"):
        clones.closed(*ends, None)
