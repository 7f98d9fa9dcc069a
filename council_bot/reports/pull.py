"""What a pull request shows: the summary, the review, the comments on lines and the status."""

import re
from collections.abc import Collection, Sequence

from council_bot.change.diff import Change, ChangedFile
from council_bot.change.diff import Line as DiffLine
from council_bot.domain.finding import Finding
from council_bot.domain.pull_request import (
    Dialect,
    InlineComment,
    PullRequest,
    Stance,
    StatusState,
    relation_to,
    same_repository,
)
from council_bot.domain.run import Run
from council_bot.domain.verdict import Criterion, Decision
from council_bot.reports import findings, markdown, standing, words
from council_bot.reports.findings import ReportLimits, ranked
from council_bot.reports.layout import REASON_CHARS, Layout, single_outcome
from council_bot.reports.message import MARKER_ROOM, as_markdown, paragraph, what_next
from council_bot.reports.outline import Line, Span, length
from council_bot.reports.text import clip

OVERVIEW_CHARS = 400
LIST_CHARS = 4_000  # a summary always leaves this much room for it
_HEADING = "\n\n**Other pull requests of this ticket**\n"
# A summary ends with the next step, so no text that it quotes can pass for the list.
_END = re.compile(rf"({re.escape(_HEADING)}(?:\n- .*)+)?(\n\n\*\*Next:\*\* .*)?\Z")
_RELATIONS = {"parent": " (this one is stacked on it)", "child": " (stacked on this one)", None: ""}
STATUS_CHARS = 140  # GitHub refuses a longer description
ROOM = ReportLimits(nits=5, items=30, chars=1500)

_STANCES: dict[str, Stance] = {"approved": "approve", "changes_requested": "request_changes"}
_STATES: dict[Decision, StatusState] = {
    "approved": "success",
    "changes_requested": "failure",
    "reviewed": "failure",
    "incomplete": "error",
}


def summary(
    run: Run, dialect: Dialect, public_url: str | None = None, inline: Collection[str] = ()
) -> str:
    """The findings in `inline` have comments of their own, so here they get one line each."""
    outcome = single_outcome(run)
    outcome.criteria = [_without_foreign_evidence(each, run) for each in outcome.criteria]
    verdict = Layout(outcome, ROOM, public_url, inline).outline([paragraph(*overview(run))])
    last = what_next(standing.of_review(run).step)
    return as_markdown([*verdict, last], dialect, keep_free=LIST_CHARS)


def _without_foreign_evidence(criterion: Criterion, run: Run) -> Criterion:
    """Whoever reads this pull request may have no right to read another repository."""
    home = run.pull.ref.repository.lower() if run.pull else None
    if criterion.repository is None or criterion.repository.lower() == home:
        return criterion
    return Criterion(text=criterion.text, state=criterion.state)


def overview(run: Run) -> list[Line]:
    """Our own words start the line, so that a model's cannot pass for a command."""
    what = clip(words.verdict_of(run).overview, OVERVIEW_CHARS)
    return [[Span("In short:", "strong"), f" {what}"]] if what else []


def sibling_list(
    pull: PullRequest, siblings: Sequence[tuple[PullRequest, Run | None]], *, name_foreign: bool
) -> str:
    """Each sibling comes with the review that holds for it. Its title and findings never show."""
    text = _HEADING if siblings else ""
    for shown, (sibling, run) in enumerate(siblings):
        name = Span(sibling.ref.label, url=sibling.url)
        if not (name_foreign or same_repository(pull, sibling)):
            name = Span("A pull request in another repository")
        relation = _RELATIONS[relation_to(pull, sibling)]
        line = f"\n- {markdown.line([name])}{relation}{words.DOT}{_state(sibling, run)}"
        rest = f"\n- And {len(siblings) - shown} more, which the ticket lists."
        if length(text + line + rest) > LIST_CHARS:
            return text + rest
        text += line
    return text


def _state(sibling: PullRequest, run: Run | None) -> str:
    """It names no commit, or each push would have to rewrite the list on every sibling."""
    if sibling.state != "open":
        return "Merged" if sibling.state == "merged" else "Closed without a merge"
    if sibling.draft:
        return "Draft, not reviewed"
    if run is None:
        return "Waiting for a review"
    return words.DECISIONS[words.verdict_of(run).decision]


def with_list(summary: str, listed: str) -> str:
    """The summary with this list before its next step, in place of any that it had."""
    end = _END.search(summary)
    assert end
    return summary[: end.start()] + listed + (end[2] or "")


def with_step(summary: str, step: Line) -> str:
    """The summary with this next step. A notice that stands in its place has none to replace."""
    end = _END.search(summary)
    assert end
    return f"{summary[: end.start(2)]}\n\n**Next:** {markdown.line(step)}" if end[2] else summary


def split_list(posted: str) -> tuple[str, str]:
    """A posted summary without its list and its marker, and the list."""
    summary = posted.replace("\r\n", "\n").rstrip().rpartition("\n")[0].rstrip()
    end = _END.search(summary)
    assert end
    return with_list(summary, ""), end[1] or ""


def review_body(run: Run) -> str:
    """The two lines of the review that carries the decision."""
    verdict = words.verdict_of(run)
    if run.passed_by:
        return f"**Overridden.** {markdown.inline(words.overridden(run.passed_by))}"
    reason = markdown.inline(clip(words.reason(verdict), REASON_CHARS))
    found = words.tally(finding for _, finding in ranked([run]))
    facts = words.DOT.join(filter(None, [found, *words.figures(run)])) or "Nothing was reviewed."
    return f"**{words.DECISIONS[verdict.decision]}.** {reason}  \n{markdown.inline(facts)}"


def stance(run: Run) -> Stance:
    """An override withdraws the bot's objection, and never gives its approval."""
    return _STANCES.get(words.outcome_of(run), "comment")


def commit_status(run: Run) -> tuple[StatusState, str]:
    """Its state and its description."""
    verdict = words.verdict_of(run)
    lenient = run.plan is not None and run.plan.fail_on == "changes_requested"
    state = "success" if verdict.decision == "reviewed" and lenient else _STATES[verdict.decision]
    text = f"{words.DECISIONS[verdict.decision]}. {verdict.reason}"
    if override := run.passed_by:
        state = "success"
        text = f"Overridden by {override.who}, not approved by the council: {override.reason}"
    # GitHub refuses a description with a character outside the basic plane, such as an emoji.
    return state, clip("".join(char for char in text if char <= "\uffff"), STATUS_CHARS)


def inline_comments(run: Run, change: Change, dialect: Dialect) -> dict[str, InlineComment]:
    """By finding id, weightiest first."""
    if run.plan is None or run.plan.output == "summary":
        return {}
    comments: dict[str, InlineComment] = {}
    for _, finding in findings.ranked([run]):
        if len(comments) >= run.plan.max_inline_comments:
            break
        file = change.by_path.get(finding.file or "")
        if finding.serious and not finding.can_wait and file and (anchor := _anchor(finding, file)):
            first, last = _number(anchor[0], finding), _number(anchor[-1], finding)
            assert last is not None
            comments[finding.id] = InlineComment(
                path=file.path,
                line=last,
                body=_body(finding, _suggestion_form(finding, anchor, dialect), dialect),
                start_line=first if dialect.ranges and first != last else None,
                old_path=file.old_path,
                old_line=anchor[-1].old if finding.side == "head" else None,
                side=finding.side,
            )
    return comments


def _anchor(finding: Finding, file: ChangedFile) -> list[DiffLine]:
    """The finding's lines in the first hunk that has any."""
    if lines := words.lines_of(finding):
        first, last = lines
        for hunk in file.hunks:
            inside = [line for line in hunk.lines if first <= (_number(line, finding) or 0) <= last]
            if inside:
                return inside
    return []


def _number(line: DiffLine, finding: Finding) -> int | None:
    """On the old side, every forge takes a removed line, but not all take a context line."""
    if finding.side == "head":
        return line.new
    return line.old if line.sign == "-" else None


def _suggestion_form(finding: Finding, anchor: list[DiffLine], dialect: Dialect) -> str | None:
    """The fence's info string, if applying it would replace the very lines that were meant."""
    if finding.replacement is None or not markdown.fences_exactly(finding.replacement):
        return None
    if finding.side == "base" or words.lines_of(finding) != (anchor[0].new, anchor[-1].new):
        return None
    if dialect.suggestions == "gitlab":
        return f"suggestion:-{len(anchor) - 1}+0"
    if dialect.suggestions == "github" and (dialect.ranges or len(anchor) == 1):
        return "suggestion"
    return None


def _body(finding: Finding, form: str | None, dialect: Dialect) -> str:
    lines = findings.told([findings.badge(finding), ": "], finding, ROOM)
    *told, backing = map(markdown.line, lines)
    change = []
    if form:
        change = [markdown.block(finding.replacement or "", form)]
    elif lead := findings.replacement_lead(finding):
        change = [lead, markdown.block(finding.replacement)] if finding.replacement else [lead]
    if shown := findings.transcript(finding):
        told.append(markdown.titled_block(findings.PROOF_TITLE, shown, dialect.html))
    for paragraphs in ([*told, *change], told):
        body = "\n\n".join([*paragraphs, backing])
        if length(body) <= dialect.max_chars - MARKER_ROOM:
            return body
    return f"{told[0]}\n\n{backing}"
