import pytest

from council_bot.change.repository import Grep
from council_bot.errors import Refused
from integrations.git.local import local_checkout
from tests.support.reviewing import TOKEN


def test_source_comes_before_tests_prose_and_fixtures(repo, tools):
    paths = ["shop/cart.py", "a/tests/cart.py", "README.md", "a/fixtures/cart.json"]
    repo.commit(dict.fromkeys(paths, "total\n"))
    call = tools()
    assert call("search", query="total").split("\n") == [f"{path}:1 | total" for path in paths]
    assert call("list_files").split("\n") == paths


def test_a_regex_with_a_glob_and_context_on_either_side(repo, tools):
    repo.commit({"a.py": "one\nrate = 10\nthree\nfour\n", "b.js": "rate = 5\n"})
    repo.write({"a.py": "rate = none\n"})
    call, wanted = tools(), {"query": r"(?i)RATE = \d+$", "regex": True, "glob": "*.{py,go}"}
    nothing = call("search", query="absent", regex=True)
    assert nothing and call("search", **wanted) == nothing
    found = call("search", **wanted, side="base", context=1)
    assert found == "a.py-1 | one\na.py:2 | rate = 10\na.py-3 | three"
    assert call("read_file", path="a.py", side="base", end=1) == "Lines 1 to 1 of 4:\n1 | one"
    with pytest.raises(Refused, match="1 to 4"):
        call("read_file", path="a.py", side="base", start=9)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("query", ["^rate$", "^[a-z]{4}$"])
def test_anchors_hold_in_files_as_people_save_them(repo, tools, encoding, query):
    repo.commit({"odd\nname.txt": "rate\r\nrates\r\n".encode(encoding)})
    assert tools()("search", query=query, regex=True) == '"odd\\nname.txt":1 | rate'


def test_no_answer_depends_on_a_secret(repo, tools):
    repo.commit({"a.py": f'key = "{TOKEN}"\nother = 1\n', f"{TOKEN}.txt": "other\n"})
    call = tools()

    def answers(guess):
        patterns = [guess, f"{guess}|masked", f'{guess}|^key = "$', f"{guess}|other", f"{guess}.*"]
        return [
            *(call("search", query=pattern, regex=True) for pattern in patterns),
            call("search", query=guess),
            call("search", query="other", glob=f"{guess}*"),
            call("list_files", glob=f"{guess}*"),
            call("find_symbol", name=guess),
        ]

    assert answers(TOKEN[:6]) == answers("ghp_00")
    assert answers(TOKEN) == answers("ghp_00")
    assert TOKEN[4:] not in str(answers("other"))
    assert call("search", query="key") == 'a.py:1 | key = "[masked secret]"'


def test_results_say_what_they_left_out(repo, tools):
    repo.commit({f"shop/f{n:03}.py": "hit\n" * 10 for n in range(130)} | {"z": "wide" * 150})
    call = tools()
    *lines, told = call("search", query="hit").split("\n")
    assert len(lines) == 40
    assert told.count(" in shop/") == 10 and " 2 in shop/f000.py" in told
    assert "10 in shop/f009.py" in told and "more files" in told
    assert call("search", query="hit", path="./shop/f001.py").count("\n") == 9
    assert call("search", query="wide").endswith("wide [100 more characters]")
    listed = call("list_files").split("\n")
    assert (listed[0], len(listed)) == ("z", 101)
    assert "31 files" in listed[-1] and "31 in shop/" in listed[-1]


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({"query": "total(", "regex": True}, "unclosed group"),
        ({"query": r"(a)\1", "regex": True}, "backreferences"),
        ({"query": "(a{1,90}){1,90}", "regex": True}, "too complex"),
        ({"query": "a", "path": "../"}, "no such file or folder"),
        ({"query": "a", "side": "left"}, "`side`"),
    ],
)
def test_bad_input_is_refused_with_its_cause(repo, tools, given, why):
    repo.commit({"a.py": "a\n"})
    with pytest.raises(Refused, match=why):
        tools()("search", **given)


def test_patterns_that_would_backtrack_for_ever_are_answered(repo, tools):
    repo.commit({"a" * 200: "a" * 5_000 + "!\n"})
    call = tools()
    assert call("search", query="^(a+)+$", regex=True) == call("search", query="b", regex=True)
    assert call("list_files", glob="*a" * 30 + "b") == call("list_files", glob="b")


def test_a_search_that_runs_out_of_time_is_refused(repo):
    repo.commit({"a.txt": "a line\n" * 300_000})
    head = local_checkout(repo.path, changed_only=True, diff_base=None).checkout.head
    with pytest.raises(Refused, match=" 0 seconds"):
        list(head.grep(Grep(("",), seconds=0)))
