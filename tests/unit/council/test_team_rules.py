from types import SimpleNamespace

import pytest

from council_bot.change.source import Source
from council_bot.config.council import Council
from council_bot.council.rules import BUILDER, rule_notes, rules_for

COPILOT = ".github/instructions/web/ui.instructions.md"


def source(texts):
    files = {path: t.encode() if isinstance(t, str) else t for path, t in texts.items()}
    return Source(SimpleNamespace(paths=files.keys, read=files.get), SimpleNamespace(mask=str))


def rules(texts, *paths, **settings):
    return dict(rules_for(Council(**settings), source(texts), paths))


def notes(texts, *paths, tokens=100_000):
    return rule_notes(Council(), source(texts), paths, tokens)


@pytest.mark.parametrize(
    "name",
    [
        *("AGENTS.md", "Claude.md", "REVIEW.md", ".cursor/BUGBOT.md", ".claude/CLAUDE.md"),
        *(".github/AGENTS.md", ".github/copilot-instructions.md", COPILOT),
    ],
)
def test_a_rule_file_holds_for_the_files_under_it(name):
    texts = {name: "Everywhere.", f"pay/{name}": "Cents."}
    assert rules(texts, "payroll/a.py") == {f"From {name}": "Everywhere."}
    (top, first), (nested, second) = rules(texts, "pay/deep/a.py").items()
    assert (first, second) == ("Everywhere.", "Cents.")
    assert name in top and "pay/" not in top
    assert f"pay/{name}" in nested and nested.count("pay/") == 2  # the file, and where it holds


def test_the_list_is_a_setting_and_contributing_is_not_on_it():
    texts = {"CONTRIBUTING.md": "Blog.", "docs/style/a.md": "Short.", "AGENTS.md": "Tabs."}
    assert list(rules(texts, "a.py").values()) == ["Tabs."]
    chosen = rules(texts, "a.py", rule_files=["CONTRIBUTING.md", "docs/style/"])
    assert list(chosen.values()) == ["Blog.", "Short."]
    assert rules(texts, "a.py", rule_files=[]) == {}


@pytest.mark.parametrize(
    "front",
    [
        'applyTo: "**/*.ts,**/*.tsx"',
        "applyTo: '**/*.ts, **/*.tsx'  # the web",
        "applyTo: **/*.ts,**/*.tsx",
        'description: Web\napplyTo: "./web/**/*.{ts,tsx}"',
        'applyTo: ["*.ts", "*.tsx"]',
        "applyto:\n  - **/*.ts\n  - web/**",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_apply_to_chooses_the_files(front, encoding):
    texts = {COPILOT: f"---\n{front}\n---\nUse rem.\n".replace("\n", "\r\n").encode(encoding)}
    assert list(rules(texts, "a.py", "web/ui/a.tsx").values()) == ["Use rem."]
    assert (rules(texts, "a.py"), notes(texts, "a.py")) == ({}, [])


def test_a_nested_apply_to_starts_at_its_own_folder():
    texts = {f"pay/{COPILOT}": "---\napplyTo: src/*.py\n---\nCents."}
    assert rules(texts, "pay/src/a.py")
    assert not rules(texts, "src/a.py", "pay/a.py")


def test_a_file_that_excludes_code_review_is_for_the_builder_alone():
    texts = {COPILOT: '---\napplyTo: "**"\nexcludeAgent: "code-review"\n---\nRun make.'}
    assert not rules(texts, "a.py")
    assert rules_for(Council(), source(texts), ["a.py"], BUILDER)


@pytest.mark.parametrize("value", ['"*.ts', '"' + "{a,b}" * 40 + '"', "'[z-a]'"])
def test_rules_with_broken_front_matter_are_used_and_named(value):
    texts = {COPILOT: f"---\napplyTo: {value}\n---\nUse rem."}
    assert list(rules(texts, "a.py").values()) == ["Use rem."]
    (note,) = notes(texts, "a.py")
    assert COPILOT in note and "every file" in note


def test_front_matter_is_read_where_a_lone_cr_ends_each_line():
    texts = {COPILOT: "---\rapplyTo: '*.ts'\r---\rUse rem.\r"}
    assert (list(rules(texts, "a.ts").values()), rules(texts, "a.py")) == (["Use rem."], {})


def test_text_between_two_ruled_lines_is_not_front_matter():
    text = "---\nUse rem.\n---\nNo tabs."
    assert rules({"AGENTS.md": text}, "a.py") == {"From AGENTS.md": text}


@pytest.mark.parametrize("text", ["AGENTS.md", "@AGENTS.md\n", "No tabs.\n"])
def test_a_link_an_import_or_a_copy_is_not_read_twice(text):
    texts = {"AGENTS.md": "No tabs.", "CLAUDE.md": text}
    assert rules(texts, "a.py") == {"From AGENTS.md": "No tabs."}


def test_an_imported_file_is_read():
    texts = {"CLAUDE.md": "Ask @ann.\n@docs/style.md\n@../outside.md", "docs/style.md": "No tabs."}
    assert rules(texts, "a.py") == {"From CLAUDE.md": "Ask @ann.\nNo tabs.\n@../outside.md"}


@pytest.mark.parametrize(
    "line",
    [
        *("- Amounts: @docs/money.md", "See @./docs/money.md.", "Amounts (@docs/money.md#cents)"),
        *("**@docs/money.md**", "@docs/index.md", "docs/index.md", "@/docs/money.md, @CLAUDE.md"),
    ],
)
def test_a_rule_is_read_however_it_is_imported(line):
    texts = {"CLAUDE.md": line, "docs/index.md": "And @money.md", "docs/money.md": "Use cents."}
    (text,) = rules(texts, "a.py").values()
    assert (text.count("Use cents."), notes(texts, "a.py")) == (1, [])


def test_code_names_and_addresses_import_nothing():
    text = "Ask @ann or a@b.md about @types/node and `see @b.md`.\n```\n@b.md\n```"
    texts = {"CLAUDE.md": text, "b.md": "No rule."}
    assert (rules(texts, "a.py"), notes(texts, "a.py")) == ({"From CLAUDE.md": text}, [])


@pytest.mark.parametrize(
    ("name", "unread"),
    [("gone.md", "gone.md"), ("~/mine", "~/mine"), ("a.png", "a.png"), ("0.md", "5.md")],
)
def test_an_import_that_was_not_read_is_named(name, unread):
    chain = {f"{n}.md": f"Rule {n}, and @{n + 1}.md" for n in range(6)}
    (note,) = notes({"CLAUDE.md": f"See @{name}", "a.png": b"\x89PNG\0", **chain}, "a.py")
    assert unread in note


def test_rules_that_do_not_fit_the_prompt_are_named():
    texts = {"AGENTS.md": "No tabs.", "REVIEW.md": "Be thorough.\n" * 200}
    assert notes(texts, "a.py") == []
    (note,) = notes(texts, "a.py", tokens=10_000)
    assert "REVIEW.md" in note and "AGENTS.md" not in note
