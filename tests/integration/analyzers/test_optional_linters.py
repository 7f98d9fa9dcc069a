import errno
import os

import pytest

from council_bot.change.examination import Examination
from integrations.analyzers import linters
from integrations.analyzers.linters.oxlint import Oxlint
from integrations.analyzers.linters.shellcheck import ShellCheck
from integrations.analyzers.linters.zizmor import Zizmor
from tests.support.needs import ROOT, missing

WORKFLOW = """on: issues
jobs:
  greet:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: echo "${{ github.event.issue.title }}"
"""
ACTION = """name: greet
description: Greets.
runs:
  using: composite
  steps:
    - shell: bash
      run: echo "${{ github.event.issue.title }}"
"""
SCRIPT = '#!/bin/bash\necho $1 `date`\nrm -rf "$1/"*\n'
MODULE = "var unused = 'é';\nif (total === NaN) stop();\n"
# Each sample also breaks a rule of style or policy, which must not be reported.
BUGS = [
    (Oxlint, "src/cart.js", MODULE, 2, "use-isnan"),
    (Oxlint, "-odd [name].TSX", MODULE, 2, "use-isnan"),
    (Oxlint, "Cart.vue", f"<template/>\n<script>\n{MODULE}</script>\n", 4, "use-isnan"),
    (Oxlint, "a.ts", "// \u2028\nfunction f() { new Error('x'); }\n", 2, "missing-throw"),
    (Oxlint, "a.mjs", "let a;\nlet = = 3;\n", 2, "invalid-syntax"),
    (ShellCheck, "clean.sh", SCRIPT, 3, "SC2115"),
    (ShellCheck, "bin/clean", SCRIPT.replace("/bin/", "/usr/bin/env "), 3, "SC2115"),
    (ShellCheck, "a.sh", "echo é\nif true; then\n", 2, "invalid-syntax"),
    (Zizmor, ".github/workflows/greet.yaml", WORKFLOW, 7, "template-injection"),
    (Zizmor, "greet/action.yml", ACTION, 7, "template-injection"),
]
ONE_EACH = [BUGS[0], BUGS[5], BUGS[8]]


@pytest.fixture
def examine(changed, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([os.environ["PATH"], str(ROOT / ".tools" / "bin")]))

    def run(linter, texts, added=None):
        if not linter().program():
            missing(f"needs {linter.name}: run `make test`")
        return linter().analyze(*changed(texts, added))[:2]

    return run


@pytest.mark.parametrize(("linter", "path", "text", "line", "rule"), BUGS)
def test_a_bug_is_found_on_its_line_and_style_is_not(examine, linter, path, text, line, rule):
    (found,), notes = examine(linter, {path: text})
    assert (found.place, found.members, notes) == (f"{path}:{line}", [linter.name], [])
    assert found.content.endswith(f"({rule}).")
    assert found.quote == text.split("\n")[line - 1]


@pytest.mark.parametrize(("linter", "path", "text", "line", "rule"), ONE_EACH)
def test_a_file_saved_on_windows_gives_the_same_finding(examine, linter, path, text, line, rule):
    saved = text.replace("\n", "\r\n").encode("utf-8-sig")
    assert examine(linter, {path: saved}) == examine(linter, {path: text})


@pytest.mark.parametrize(("linter", "path", "text", "line", "rule"), ONE_EACH)
def test_a_bug_on_an_old_line_is_left_out(examine, linter, path, text, line, rule):
    assert examine(linter, {path: text}, added=[1]) == ([], [])


@pytest.mark.parametrize(("linter", "path", "text", "line", "rule"), ONE_EACH)
def test_no_config_of_the_change_is_read(examine, monkeypatch, linter, path, text, line, rule):
    monkeypatch.setenv("SHELLCHECK_OPTS", "--exclude=SC2115")
    configs = {
        ".oxlintrc.json": '{"ignorePatterns": ["*"]}',
        "oxlint.config.ts": "export default {ignorePatterns: ['*']};",
        ".gitignore": "*",
        ".shellcheckrc": "disable=all",
        ".github/zizmor.yml": "rules: {template-injection: {disable: true}}",
    }
    found, notes = examine(linter, {path: text, **configs})
    assert ([each.place for each in found], notes) == ([f"{path}:{line}"], [])


@pytest.mark.parametrize("added", [2, 3])
def test_either_half_of_a_duplicate_may_be_the_new_one(examine, added):
    (found,), _ = examine(Oxlint, {"a.js": "f({\n a: 1,\n a: 2,\n});\n"}, added=[added])
    assert found.line_start == added


def test_an_old_syntax_error_is_named_as_the_reason_for_no_check(examine):
    found, (note,) = examine(Oxlint, {"a.js": f"let = = 3;\n{MODULE}"}, added=[3])
    assert not found
    assert "oxlint" in note and "a.js" in note and "syntax" in note


def test_a_file_that_the_linter_refuses_is_named_and_hides_no_other(examine):
    texts = {".github/workflows/a.yml": "jobs: [", ".github/workflows/b.yml": WORKFLOW}
    (found,), (note,) = examine(Zizmor, texts)
    assert found.file == ".github/workflows/b.yml"
    assert "zizmor" in note and "exit code" in note
    assert [path in note for path in texts] == [True, False]


@pytest.mark.parametrize(("linter", "path", "text", "line", "rule"), ONE_EACH)
def test_a_missing_linter_is_named_only_if_it_had_a_file_to_read(
    changed, monkeypatch, linter, path, text, line, rule
):
    monkeypatch.setattr(linter, "program", lambda self: None)
    others = {"a.py": "x\n", "compose.yml": "a: 1\n", "LICENSE": "MIT\n", "z.sh": "#!/bin/zsh\n"}
    assert linter().analyze(*changed(others)) == Examination([])
    _, (note,), *_ = linter().analyze(*changed({path: text, **others}))
    assert linter.name in note and path in note and linter.how_to_install in note
    assert not any(other in note for other in others)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("#!/bin/sh\nexit 101", "101"),
        ("#!/bin/sh\nexit 1", "no report"),
        ("#!/bin/sh\necho '{}'", "no report"),
        ("#!/no/such/node", os.strerror(errno.ENOENT)),
        ("#!/bin/sh\nexec sleep 60", "0.1 seconds"),
    ],
)
def test_a_crash_is_never_silent(changed, monkeypatch, tmp_path, script, cause):
    program = tmp_path / "oxlint"
    program.write_text(script)
    program.chmod(0o700)
    monkeypatch.setattr(Oxlint, "program", lambda self: str(program))
    if "sleep" in script:
        monkeypatch.setattr(linters, "TIMEOUT_SECONDS", 0.1)
    _, (note,), *_ = Oxlint().analyze(*changed({"a.js": MODULE, "b.js": MODULE}))
    assert "oxlint" in note and "a.js, b.js" in note and cause in note
