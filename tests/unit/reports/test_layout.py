"""What a verdict holds, in its short form and in its full ones. `test_golden.py` has the words."""

import pytest

from council_bot.domain.finding import Claim
from council_bot.domain.verdict import Criterion, Reason, Vote, Why
from council_bot.reports import findings, layout, pull, terminal, words
from council_bot.reports.layout import Layout, single_outcome
from tests.support import runs


@pytest.fixture(
    params=[layout.ROOM, pull.ROOM, terminal.ROOM], ids=["ticket", "pull request", "terminal"]
)
def parts_of(request):
    return lambda run: Layout(single_outcome(run), request.param).outline()


@pytest.fixture(params=[pull.ROOM, terminal.ROOM], ids=["pull request", "terminal"])
def full_parts_of(request):
    return lambda run: Layout(single_outcome(run), request.param).outline()


def place_of(text, parts):
    [place] = [place for place, part in enumerate(parts) if text in terminal.plain([part])]
    return place


def test_the_decision_and_its_reason_come_first(parts_of):
    run = runs.rich_run()
    first, *rest = parts_of(run)
    assert first.headline == "changes_requested"
    assert run.verdict.reason in terminal.plain_line(first.items[0].line)
    assert not any(part.headline for part in rest)


def test_a_rich_run_is_told_in_full(full_parts_of):
    run = runs.rich_run()
    verdict, text = run.verdict, terminal.plain(full_parts_of(run))
    for fact in [
        *verdict.holds,
        *words.figures(run),
        words.method(run.plan),
        *(finding.place for finding in verdict.findings),
        *map(words.backing, verdict.findings),
        *(claim.member for claim in verdict.findings[0].claims),
        words.scopes(verdict),
        words.coverage(verdict.files),
        *(criterion.text for criterion in verdict.criteria),
        verdict.files[1].why,
        verdict.failed_members[0].why,
        verdict.dropped[1].why,
        run.patch.fixes[0].why,
        *run.notes,
        words.cost(run.usage),
    ]:
        assert fact and fact in text
    assert text.count("unverified") == 1


def test_scores_and_methods_are_folded_or_left_out(parts_of):
    run = runs.rich_run()
    text = terminal.plain([part for part in parts_of(run) if not part.folded])
    assert words.scopes(run.verdict) not in text and words.method(run.plan) not in text


def test_the_reason_does_not_repeat_a_finding_and_praise_is_left_out(parts_of):
    fault, praise = (
        runs.make_finding("Anyone can refund."),
        runs.make_finding("Neat.", type="approval"),
    )
    cause = Reason.of(Why.OPEN_CONCERN, ids=fault.id, findings=fault.content)
    verdict = runs.make_verdict(
        "reviewed", findings=[fault, praise], cause=cause, reason=str(cause)
    )
    text = terminal.plain(parts_of(runs.make_run(verdict=verdict)))
    assert (text.count(fault.content), text.count(fault.id), text.count(praise.content)) == (
        1,
        2,
        0,
    )


@pytest.mark.parametrize(("state", "objects"), [("unmet", True), ("met", False)])
def test_a_vote_against_over_an_unmet_criterion_is_shown_as_an_objection(state, objects):
    vote = Vote(
        member="requirements-reviewer", decision="approve", confidence=1, weight=1, overruled=True
    )
    verdict = runs.make_verdict(votes=[vote], criteria=[Criterion(text="It mails.", state=state)])
    assert words.objects_over_criteria(vote, verdict) is objects
    assert ("approv" in words.voted(vote, verdict)) is not objects


def test_nothing_empty_is_shown(parts_of):
    parts = parts_of(runs.make_run(verdict=runs.make_verdict("approved")))
    assert all(part.items and (part.folded or not part.title) for part in parts)
    assert "None" not in terminal.plain(parts)


def test_a_run_with_no_verdict_is_incomplete_and_gives_its_error(parts_of):
    run = runs.failed_run(plan=None, pull=None, head=None)
    parts = parts_of(run)
    assert (parts[0].headline, place_of(run.error, parts)) == ("incomplete", 0)
    assert words.figures(run) == []


def test_a_run_with_no_model_says_so_and_an_analyzer_needs_no_verifier(parts_of):
    finding = runs.make_finding(analyzer=True, verified=False)
    text = terminal.plain(parts_of(runs.run_with(finding, plan=runs.make_plan(model=None))))
    assert words.ANALYZERS_ONLY in text
    assert finding.evidence not in text


def test_a_hold_that_is_the_reason_is_said_once(parts_of):
    verdict = runs.make_verdict("reviewed", reason="A file is unread.", holds=["A file is unread."])
    assert terminal.plain(parts_of(runs.make_run(verdict=verdict))).count(verdict.reason) == 1


def test_a_re_review_reads_fixed_then_still_open_then_new(full_parts_of):
    verdict = runs.make_verdict(
        findings=[runs.make_finding("Gamma."), runs.make_finding("Beta.", carried=True)],
        dropped=[runs.make_dropped("Alpha.", "fixed", "The guard is there now.")],
    )
    parts = full_parts_of(runs.make_run(verdict=verdict, earlier_head=runs.EARLIER_HEAD))
    fixed, still_open, new = (place_of(text, parts) for text in ["Alpha", "Beta", "Gamma"])
    assert fixed < still_open < new
    assert len({parts[place].title for place in (fixed, still_open, new)}) == 3


def test_r1_nits_are_capped_and_counted_and_hide_no_blocker(parts_of):
    nits = [runs.make_finding(f"Rename number {n}.", severity="info") for n in range(30)]
    blocker = runs.make_finding("Anyone can refund.", severity="critical")
    parts = parts_of(runs.run_with(*nits, blocker))
    part = parts[place_of(blocker.id, parts)]
    first, *shown = part.items
    assert first.kind == words.kind(blocker)
    assert len(shown) <= 10
    assert [item.kind for item in (*shown, *part.left_out)] == [words.kind(nits[0])] * 30
    assert str(len(part.left_out)) in terminal.plain_line(part.shown()[-1].line)


def test_a_veto_that_only_a_model_refuted_is_put_before_a_person(parts_of):
    said = {"severity": "critical", "category": "injection", "confidence": 0.9, "content": ""}
    veto = Claim(id="F-1", member="security-auditor", scope="security", veto=True, **said)
    refuted = runs.make_dropped("SQL is injected.", "refuted", "It is escaped.", claims=[veto])
    parts = parts_of(runs.make_run(verdict=runs.make_verdict("reviewed", dropped=[refuted])))
    part = parts[place_of(refuted.id, parts)]
    assert findings.fate(refuted) == "awaits a person"
    assert part.title and not part.folded
    assert part.items[0].details == [[refuted.why]]


def test_a_folder_with_no_commit_and_no_model_is_told_plainly(parts_of):
    cause = Reason(kind=Why.NO_MODEL)
    held = {"holds": [str(cause)], "hold_reasons": [cause]}
    verdict = runs.make_verdict("reviewed", reason=str(cause), cause=cause, **held)
    run = runs.make_run(pull=None, head="0" * 40, plan=runs.make_plan(model=None), verdict=verdict)
    parts = parts_of(run)
    why, about = (terminal.plain_line(item.line) for item in parts[0].items)
    assert why.endswith(str(cause))
    assert about.startswith(words.subject(run)) and words.subject(run) != run.target
    assert words.short(run.head) not in about
    assert terminal.plain(parts).count(str(cause)) == 1
