import re
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from council_bot.change.diff import Change, ChangedFile, Hunk, Line
from council_bot.domain.pull_request import Dialect
from council_bot.domain.verdict import Criterion
from council_bot.reports.findings import replacement_lead
from council_bot.reports.pull import commit_status, inline_comments, review_body, stance, summary
from council_bot.reports.words import DECISIONS, counted, kind
from tests.support import runs

GITHUB = Dialect(65_536, html=True, suggestions="github", ranges=True)
GITLAB = Dialect(65_000, html=True, suggestions="gitlab", ranges=False)
BITBUCKET = Dialect(31_000, html=False, suggestions=None, ranges=False)


def hunk(added):
    before = [Line(" ", "", n, n) for n in range(added - 3, added)]
    after = [Line(" ", "", n - 1, n) for n in range(added + 1, added + 4)]
    return Hunk((*before, Line("+", "", None, added), *after))


FILE = ChangedFile("shop/refunds.py", "renamed", 2, 0, (hunk(10), hunk(50)), "shop/old.py")
CHANGE = Change("b" * 40, runs.HEAD, (FILE,))


def comment_on(dialect=GITHUB, **fields):
    finding = runs.make_finding(**fields)
    return inline_comments(runs.run_with(finding), CHANGE, dialect)[finding.id]


def test_f1_a_finding_outside_the_hunks_is_told_in_full_in_the_summary():
    near = runs.make_finding("Near.", suggestion="Guard it.")
    far = runs.make_finding("Far.", line_start=108, suggestion="Close it.", replacement="close()")
    run = runs.run_with(near, far)
    comments = inline_comments(run, CHANGE, GITHUB)
    text = summary(run, GITHUB, inline=comments)
    assert list(comments) == [near.id]
    assert "Guard it." in comments[near.id].body
    assert "Guard it." not in text
    assert all(told in text for told in [near.id, far.id, "Close it.", "close()"])


@pytest.mark.parametrize("field", ["content", "suggestion"])
@pytest.mark.parametrize(
    "form",
    ["Do this:\n```js\n{}```\n/close it.", "So: ````\n{}````", "~~~\n{}~~~", "Cut:\n```\n{}"],
)
def test_q12_a_block_of_code_keeps_its_lines(field, form):
    code = "// Check first.\nif (!order) {\n  return;\n}\n"
    finding = runs.make_finding(**{field: form.format(code)})
    run = runs.run_with(finding)
    for text in (summary(run, GITHUB), inline_comments(run, CHANGE, GITHUB)[finding.id].body):
        tokens = MarkdownIt().parse(text)
        assert [token.content for token in tokens if token.type == "fence"] == [code]
        assert not re.search(r"(?m)^\s*/close", text)
    assert "".join(f"    | {line}\n" for line in code.splitlines()) in runs.in_a_terminal(run).plain
    assert "Check first" not in summary(run, GITHUB, inline=[finding.id])


def test_f2_a_range_over_two_hunks_is_cut_to_one_and_loses_its_suggestion():
    comment = comment_on(line_end=50, replacement="pass")
    assert (comment.start_line, comment.line) == (10, 13)
    assert "```suggestion" not in comment.body
    lead = replacement_lead(runs.make_finding(line_end=50, replacement="pass"))
    assert re.findall(r"\d+", lead) == ["10", "50"]
    assert f"{lead}\n\n```\npass\n```" in comment.body


def test_f9_a_context_line_has_both_numbers_and_a_renamed_file_its_old_name():
    added, context = comment_on(), comment_on(line_start=12)
    assert (added.line, added.old_line, added.start_line) == (10, None, None)
    assert (context.line, context.old_line, context.old_path) == (12, 11, "shop/old.py")


@pytest.mark.parametrize(
    ("dialect", "start", "fence"),
    [
        (GITHUB, 10, "```suggestion\n"),
        (GITLAB, None, "```suggestion:-2+0\n"),
        (replace(GITHUB, ranges=False), None, "```\n"),
        (BITBUCKET, None, "```\n"),
    ],
)
def test_a_suggestion_takes_the_forges_form(dialect, start, fence):
    comment = comment_on(dialect, line_end=12, replacement="pass\n")
    assert (comment.start_line, comment.line) == (start, 12)
    assert f"\n{fence}pass\n```" in comment.body


def test_an_empty_replacement_suggests_deleting():
    assert "```suggestion\n```" in comment_on(replacement="").body
    body = comment_on(BITBUCKET, replacement="").body
    lead = replacement_lead(runs.make_finding(replacement=""))
    assert "10" in lead and lead != replacement_lead(runs.make_finding(replacement="pass"))
    assert lead in body and "```" not in body


@pytest.mark.parametrize("replacement", ["x\n/merge", "a\u202eb", "x" * 70_000])
def test_code_that_cannot_be_posted_as_it_is_is_not_offered_for_applying(replacement):
    body = comment_on(replacement=replacement).body
    assert "```suggestion" not in body
    assert len(body) < GITHUB.max_chars


def test_the_weightiest_concerns_get_the_comments_there_are():
    warning, nit = runs.make_finding("W."), runs.make_finding("N.", severity="info")
    critical = runs.make_finding("C.", severity="critical")

    def commented(**plan):
        run = runs.run_with(nit, warning, critical, plan=runs.make_plan(**plan))
        return list(inline_comments(run, CHANGE, GITHUB))

    assert commented() == [critical.id, warning.id]
    assert commented(max_inline_comments=1) == [critical.id]
    assert commented(output="summary") == []


def test_a_summary_fits_the_forge_and_counts_every_blocker_left_out():
    findings = [runs.make_finding(f"{n} " + "<*" * 500, severity="critical") for n in range(60)]
    text = summary(runs.run_with(*findings), BITBUCKET)
    shown = sum(finding.id in text for finding in findings)
    assert 25_000 < len(text) <= BITBUCKET.max_chars - 200
    assert counted(60 - shown, kind(findings[0])) in text


def test_votes_are_folded_only_where_the_forge_shows_html():
    assert "<summary>" in summary(runs.rich_run(), GITHUB)
    assert "<" not in summary(runs.rich_run(), BITBUCKET)


def test_a_summary_never_quotes_another_repository():
    criteria = [
        Criterion(text="Home", explanation="our_code", repository="Acme/Shop"),
        Criterion(text="Away", explanation="their_code", repository="acme/web", file="their.py"),
    ]
    text = summary(runs.make_run(verdict=runs.make_verdict(criteria=criteria)), GITHUB)
    assert "our_code" in text
    assert "Away" in text
    assert "their" not in text


@pytest.mark.parametrize(
    ("decision", "fail_on", "state", "taken"),
    [
        ("approved", "reviewed", "success", "approve"),
        ("changes_requested", "changes_requested", "failure", "request_changes"),
        ("incomplete", "changes_requested", "error", "comment"),
        ("reviewed", "reviewed", "failure", "comment"),
        ("reviewed", "changes_requested", "success", "comment"),
    ],
)
def test_status_and_review_follow_the_decision(decision, fail_on, state, taken):
    verdict = runs.make_verdict(decision, reason="😀 why\n" * 100)
    run = runs.make_run(verdict=verdict, plan=runs.make_plan(fail_on=fail_on))
    assert (commit_status(run)[0], stance(run)) == (state, taken)
    assert len(commit_status(run)[1]) <= 140
    assert "😀" not in commit_status(run)[1]
    assert len(review_body(run).splitlines()) == 2


def test_a_run_that_failed_is_an_error_with_its_cause():
    assert commit_status(runs.failed_run("No key.")) == (
        "error",
        f"{DECISIONS['incomplete']}. No key.",
    )
