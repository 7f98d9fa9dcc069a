"""No fix or suggestion leaves a file unparsable, lands on other lines, or changes an encoding."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from council_bot.config.council import AutoFix, Council
from council_bot.council.plan import Flags
from council_bot.domain.finding import Finding
from council_bot.domain.shipment import Edit
from council_bot.errors import Refused
from council_bot.fix.draft import Draft
from council_bot.fix.tasks import for_finding, mechanical
from council_bot.review.change import without_broken_replacements
from council_bot.work.review_input import ReviewInput
from integrations.git.local import local_checkout
from integrations.syntax import LANGUAGES, Parsers, tree_of
from tests.support.model import concern
from tests.support.needs import ROOT
from tests.support.reviews import finds
from workers.wiring import Wiring

CODE = "def f(x):\n    y=x\n    print(y)\n"


@pytest.fixture
def opened(repo, loaded_rules):
    def open_files(files):
        repo.commit(files)
        local = local_checkout(repo.path, changed_only=False, diff_base=None)
        services = Wiring(os.environ).services(print, with_model=False)
        return ReviewInput(services, local.checkout, Council(), Flags()), local

    return open_files


def finding(line, quote, replacement, **more):
    return Finding(
        **{"id": "F-1", "severity": "info", "category": "format", "confidence": 1, "members": []},
        **{"file": "a.py", "line_start": line, "line_end": line, "content": "Untidy."},
        **{"quote": quote, "replacement": replacement, **more},
    )


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.py", "def f():\n    a\n    b\n", "def f():\n    a\n  b\n"),
        ("a.py", "def f():\n    a\n    return b\n", "def f():\n    a\nreturn b\n"),
        ("a.py", "type A = int\ndef f():\n    a\n", "type A = int\ndef f():\na\n"),
        ("a.js", "function f() { g(); }", "function f() { g();"),
        ("A.TS", "let a: number = 1;", "let a: = 1;"),
        ("a.go", "package a\nfunc f() {}\n", "package a\nfunc f() {\n"),
        ("a.json", '{"a": 1}', '{"a": 1,}'),
        ("tsconfig.json", '// why\n{"a": 1}', '// why\n{"a": 1'),
        ("a.yaml", "a:\n  b: 1\n  c: 2\n", "a:\n  b: 1\n c: 2\n"),
        ("a.toml", "a = 1\n", "a = \n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_a_new_syntax_error_counts(path, old, new, encoding):
    good, bad = old.encode(encoding), new.encode(encoding)
    assert Parsers().new_error(path, good, bad)
    assert not Parsers().new_error(path, good, (old + "\n").encode(encoding))
    assert not Parsers().new_error(path, bad, bad)


def test_every_listed_language_has_a_grammar_and_others_are_let_be():
    assert all(tree_of(f"a{suffix}", "") for suffix in LANGUAGES)
    assert Parsers().new_error("notes.txt", b"a", b"(") is None


def test_ast_grep_is_not_loaded_at_the_start():
    script = "import sys, workers.wiring; sys.exit('ast_grep_py' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


@pytest.mark.parametrize(
    ("found", "why"),
    [
        (finding(2, "y=x", "y = x"), "lacks the indent of line 2"),
        (finding(3, "print(y)", "print(y, x)"), "lacks the indent of line 3"),
        (finding(2, "y=x", "  y = x"), "lacks the indent of line 2"),
        (finding(2, "y=x", "    y = (x"), "a.py would no longer parse"),
        (finding(3, "y=x", "    y = x"), "is not at line 3"),
        (finding(9, "y=x", "    y = x"), "is not at line 9"),
        (finding(2, "y=x", "    y = x", side="base"), "is not at line 2"),
    ],
)
def test_a_broken_suggestion_is_left_out_with_the_reason(opened, found, why):
    subject, _ = opened({"a.py": CODE})
    sound = finding(2, "y=x", "    y = x")
    kept, vetted = without_broken_replacements(subject, [sound, found])
    assert (kept, vetted.replacement, vetted.content) == (sound, None, found.content)
    assert why in vetted.suggestion


@pytest.mark.parametrize(
    ("first", "last", "new", "kept"),
    [
        (4, 4, "    total += x * 2", False),
        (5, 5, "        log(total, xs)", False),
        (3, 4, "        log(x, xs)\n    raise Done", False),
        (2, 4, "    for x in xs or []:\n        log(x)\n    total += x", False),
        (4, 4, "        if x:\n            total += x", True),
        (2, 4, "    total += sum(xs)", True),
        (4, 4, "", True),
    ],
)
def test_no_replacement_moves_a_line_into_or_out_of_its_loop(opened, first, last, new, kept):
    code = "def f(xs, total):\n    for x in xs:\n        log(x)\n        total += x\n    log(total)"
    subject, _ = opened({"a.py": code})
    found = finding(first, code.split("\n")[first - 1].strip(), new)
    found.line_end = last
    [suggested] = without_broken_replacements(subject, [found])
    applied, _ = mechanical([found], subject.source, AutoFix())
    assert (suggested.replacement == new, bool(applied)) == (kept, kept)


def test_a_replacement_is_not_applied_to_lines_that_lack_the_quote(opened):
    source = opened({"a.py": CODE})[0].source
    misplaced = finding(3, "y=x", "    y = x", analyzer=True)
    tasks, [skipped] = mechanical([misplaced], source, AutoFix())
    assert (tasks, skipped.state, for_finding(misplaced, source).edit) == ([], "skipped", None)


@pytest.mark.parametrize("new", ["y = x", "  y = x", "    y = x"])
def test_auto_fix_with_no_checks_keeps_the_file_parsable(council_bot, repo, model, new):
    model.script = finds(concern("a.py", 2, "y=x", "Untidy.", "info", "format", replacement=new))
    repo.commit({"a.py": CODE})
    council_bot("review", repo.path, "--auto-fix")
    expected = CODE.replace("y=x", "y = x") if new == "    y = x" else CODE
    assert (repo.path / "a.py").read_text() == expected


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "changes",
    [
        [{"old": "b", "new": "é\nc"}],
        [{"old": "b", "new": "é\nc", "line": 2}],
        [{"new": "上\né\nc\n"}],
        [{"new": None}, {"new": "上\né\nc\n"}],
    ],
    ids=["edit", "replacement", "whole", "deleted-first"],
)
def test_a_fix_keeps_the_encoding_the_mark_and_the_line_endings(opened, codec, changes):
    subject, local = opened({"a.ps1": "\ufeff上\r\nb\r\n".encode(codec)})
    head = local.checkout.head
    draft = Draft(subject.services, Council(), head, SimpleNamespace(check_paths=head.check_edits))
    for change in changes:
        draft.apply(Edit(path="a.ps1", **change))
    with pytest.raises(Refused, match="secret cannot"):
        draft.apply(Edit(path="a.ps1", old="c", new="[masked secret]"))
    assert draft.changes == {"a.ps1": "\ufeff上\r\né\r\nc\r\n".encode(codec)}


def test_a_replacement_that_breaks_the_file_is_not_suggested(council_bot, repo, model):
    broken = concern("a.py", 2, "return x", "It may be None.", replacement="    return (x")
    model.script = finds(broken)
    repo.commit({"a.py": "def f(x):\n    return x\n"})
    [found] = council_bot("review", repo.path, "--format=json").json["findings"]
    assert found["replacement"] is None
    assert "a.py" in found["suggestion"] and "parse" in found["suggestion"]
