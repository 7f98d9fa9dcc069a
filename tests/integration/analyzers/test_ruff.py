import pytest

from council_bot.errors import TooLarge
from integrations.analyzers import MAX_QUOTE_CHARS
from integrations.analyzers.linters.ruff import Ruff


@pytest.fixture
def check(changed):
    return lambda texts, added=None: Ruff().analyze(*changed(texts, added)).findings


@pytest.mark.parametrize(
    ("line", "severity", "category"),
    [
        ("print(totl)", "warning", "bug"),
        ("return 1", "critical", "bug"),
        ("def f(a, b):  a.execute(f'SELECT * FROM t WHERE id = {b}')", "warning", "injection"),
        ("import os; os.system(input())", "warning", "injection"),
        ("import requests; requests.get('u', verify=False, timeout=1)", "warning", "security"),
        ("import os", "info", "imports"),
        ("def (:", "warning", "bug"),
    ],
)
def test_a_fault_gets_its_rating_and_its_line(check, line, severity, category):
    (found,) = check({"app/a.py": f"# top\n{line}\n"})
    assert (found.severity, found.category, found.members) == (severity, category, ["ruff"])
    assert (found.file, found.line_start, found.quote) == ("app/a.py", 2, line)


def test_style_tests_exports_and_other_languages_give_nothing(check):
    assert not check(
        {
            "a.py": "import os\nl=1;assert l\nos.system('ls')\n",
            "tests/test_a.py": "assert eval(input())\n",
            "pkg/__init__.py": "from pkg.a import b\n",
            "new.py": "type Pair[T] = tuple[T, T]\n",
            "a.js": "let x = y",
        }
    )


def test_only_added_lines_count(check):
    assert [f.quote for f in check({"a.py": "print(a)\nprint(b)\n"}, added=[2])] == ["print(b)"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import os\nx = 1\n", (1, 1, "")),
        ("x = 1\nimport os", (2, 2, "")),
        ("\ufeffimport os, re, sys\r\nprint(sys)\r\n", (1, 1, "import sys")),
        ("from a import (\n    b,\n    c,\n)\nc()\n", (1, 4, "from a import (\n    c,\n)")),
        ("x = ('é😀', id(1) is 1)\n", (1, 1, "x = ('é😀', id(1) == 1)")),
        ("def f(a=[]):\n    return a\n", (1, 1, None)),
        (b"x = id(1) is 1  # caf\xe9\n", (1, 1, None)),
    ],
)
def test_a_safe_fix_becomes_whole_new_lines(check, text, expected):
    (found,) = check({"a.py": text})
    assert (found.line_start, found.line_end, found.replacement) == expected


def test_ids_survive_a_move_and_differ_for_equal_lines(check):
    ids = [found.id for found in check({"a.py": "f()\nf()\n"})]
    assert len(set(ids)) == 2
    assert [found.id for found in check({"a.py": "\n\nf()\n\nf()\n"})] == ids


def test_the_changes_own_config_and_paths_have_no_say(check, monkeypatch, tmp_path):
    monkeypatch.setenv("RUFF_OUTPUT_FILE", str(tmp_path / "out"))
    paths = ["--fix.py", "../up.py", "node_modules/a.py"]
    found = check({"ruff.toml": "exclude = ['*']", **dict.fromkeys(paths, "f()\n")})
    assert sorted(finding.file for finding in found) == paths


def test_a_hit_on_a_minified_line_quotes_its_start_and_offers_no_fix(check):
    (found,) = check({"a.py": f"import os; x = '{'a' * 20_000}'\n"})
    assert (len(found.quote), found.replacement) == (MAX_QUOTE_CHARS, None)


def test_results_past_the_limit_are_refused(check, monkeypatch):
    monkeypatch.setattr("integrations.analyzers.linters.ruff.MAX_REPORT_BYTES", 1000)
    with pytest.raises(TooLarge, match=r"ruff.* 0 MB"):
        check({"a.py": "print(unknown)\n" * 10})
