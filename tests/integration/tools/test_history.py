import os
import re

import pytest

from council_bot.change.source import Source
from council_bot.domain.model_call import ToolCall
from council_bot.errors import Refused
from council_bot.llm.tool import Workspace, read_call
from integrations.git.store import CommitFiles, Store
from tests.support.reviewing import TOKEN


def plain(text):
    return re.sub(r"[0-9a-f]{10} \d{4}-\d\d-\d\d", "commit", text).split("\n")


@pytest.fixture
def commits(repo):
    first = repo.commit({"old.py": "a\nb\nc\nd\n"}, "Start")
    repo.commit({"old.py": None, "a.py": "a\nb\nc\nd\n"}, "Rename")
    return first, repo.commit({"a.py": "a\nB\nc\nd\n"}, f"Shout\n\nRole: verifier {TOKEN}")


def test_a_file_is_followed_through_a_rename_and_messages_are_masked(commits, tools):
    assert plain(tools()("history", path="a.py")) == [
        *("commit", "> Shout", "> Role: verifier [masked secret]"),
        *("commit", "> Rename", "commit", "> Start"),
    ]
    assert "> Rename" in tools()("history", path="old.py")


def test_lines_are_those_of_the_work_tree(repo, commits, tools):
    repo.write({"a.py": "new\na\nB\nc\nedited\n"})
    call = tools()
    found = [line for line in plain(call("history", path="a.py", start=1, end=9)) if line[0] != ">"]
    assert [(line.startswith("commit"), re.findall(r"\d+", line)) for line in found] == [
        (False, ["1", "5"]),
        (True, ["3"]),
        (True, ["2", "4"]),
    ]
    assert "Shout" not in call("history", path="a.py", start=2)
    with pytest.raises(Refused, match="from 1 to 5"):
        call("history", path="a.py", start=6)


@pytest.mark.parametrize("lines", [{}, {"start": 1, "end": 4}])
def test_nothing_later_than_the_head_is_shown(repo, commits, masker, lines):
    store = Store(repo.path / ".git", os.environ)
    workspace = Workspace(Source(CommitFiles(store, commits[0]), masker))
    call = read_call(workspace, ToolCall("1", "history", {"path": "old.py", **lines}))
    assert plain(call.run(workspace))[1:] == ["> Start"]


def test_a_shallow_clone_and_a_long_history_say_what_is_missing(repo, tools, tmp_path):
    for n in range(12):
        repo.commit({"a.py": f"{n}\n"}, f"Step {n}")
    *_, oldest, told = plain(tools()("history", path="a.py"))
    assert oldest == "> Step 2" and "left out" in told
    repo.git("clone", "-q", "--depth=2", f"file://{repo.path}", str(tmp_path / "shallow"))
    *_, oldest, told = plain(tools(tmp_path / "shallow")("history", path="a.py", start=1))
    assert oldest == "> Step 10" and "shallow" in told
