"""Reports for a terminal or a pipe. Lines are wrapped: print them with `soft_wrap=True`."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel
from rich.text import Text

from council_bot.domain.run import Plan, Run, Summary
from council_bot.domain.verdict import FileState
from council_bot.reports import findings, words
from council_bot.reports.document import SCHEMA
from council_bot.reports.layout import Layout, decision_badge
from council_bot.reports.message import paragraph
from council_bot.reports.outline import Line, Outline, Span, Style, filled, spans
from council_bot.reports.text import CODE_SPAN, clip, one_line, safe
from council_bot.reports.words import TicketOutcome

WIDTH = 80

ROOM = findings.ReportLimits(nits=10, findings=200)
_STYLES: dict[Style, str] = {
    "strong": "bold",
    "good": "bold green",
    "bad": "bold red",
    "caution": "bold yellow",
    "quiet": "dim",
    "code": "cyan",
}
_RISKS: dict[str | None, Style] = {"high": "bad", "medium": "caution", None: "caution"}
NO_FILE = "."


def ticket_report(outcome: TicketOutcome) -> Text:
    hints: list[Line] = [
        ["To continue: ", Span(f"council-bot review --resume {run.id}", "code")]
        for run in outcome.runs
        if words.verdict_of(run).decision == "incomplete"
    ]
    outline = Layout(outcome, ROOM).outline(last=[paragraph(*hints)])
    prefix = f"{outcome.key}: " if outcome.key else ""
    style = _STYLES[decision_badge(outcome.decision).style]
    return Text.assemble((prefix, style), _write(outline, wrapped))


def plain(outline: Outline) -> str:
    """What a comment says, with no colours and no wrapping."""
    return _write(outline, lambda line, lead: Text(lead + plain_line(line))).plain


def plain_line(line: Line) -> str:
    """Only its words, without the backticks around code."""
    return CODE_SPAN.sub(r"\2", _text(line).plain)


def wrapped(line: Line, lead: str = "") -> Text:
    """Wrapped at spaces only, so that paths and ids can be copied, and indented under its lead."""
    text, rows, end = _text(line), list[Text](), 0
    width = WIDTH - len(lead)
    for row in textwrap.wrap(text.plain, width, break_long_words=False, break_on_hyphens=False):
        start = text.plain.index(row, end)
        end = start + len(row)
        rows.append(Text(" " * len(lead) if rows else lead) + text[start:end])
    return Text("\n").join(rows)


def _write(outline: Outline, row: Callable[[Line, str], Text]) -> Text:
    """`row` writes one line after its lead."""
    blocks = []
    for part in filled(outline):
        rows = [row([decision_badge(part.headline)], "")] if part.headline else []
        rows += [row([Span(part.title, "strong")], "")] if part.title else []
        for item in part.shown():
            rows.append(row(item.line, "- " if part.bullets else ""))
            for detail in item.details:
                code = [span.text for span in spans(detail) if span.style == "block"]
                rows += _code(code[0]) if code else [row(detail, "    ")]
            rows += _code(item.code or "")
        blocks.append(Text("\n").join(rows))
    return Text("\n\n").join(blocks)


def _code(text: str) -> list[Text]:
    return [Text(f"    | {line}", _STYLES["code"]) for line in safe(text).splitlines()]


def _text(line: Line) -> Text:
    return Text.assemble(*((one_line(s.text), _STYLES.get(s.style, "")) for s in spans(line)))


def advice(run: Run) -> Text:
    """Each answer is exactly three lines, however long, so that a script can read them."""
    blocks = []
    for answer in run.advice:
        risk = Span(answer.risk or "unknown", _RISKS.get(answer.risk, "good"))
        lines: list[Line] = [
            [Span(answer.member, "strong")],
            ["[Risk]: ", risk],
            ["[Concern]: ", answer.concern.strip() or "None."],
            ["[Recommendation]: ", answer.recommendation.strip() or "None."],
        ]
        blocks.append(Text("\n").join(map(_text, lines)))
    notes = filter(None, [run.error, *run.notes, f"Cost: {words.cost(run.usage)}."])
    blocks.append(Text("\n").join(wrapped([Span(note, "quiet")]) for note in notes))
    return Text("\n\n").join(blocks)


def history(summaries: Sequence[Summary]) -> Text:
    return Text("\n").join(map(_entry, summaries)) if summaries else Text("No runs yet.")


def _entry(run: Summary) -> Text:
    result = decision_badge(run.decision) if run.decision else Span(run.state.capitalize())
    facts = [
        f"overridden by {run.overridden_by}" if run.overridden_by else "",
        "" if run.score is None else f"score {run.score:.2f}",
        words.counted(run.findings, "finding") if run.findings else "",
        words.dollars(run.cost_usd, run.cost_is_bound),
        "shadow mode" if run.shadow else "",
    ]
    about = run.question or " ".join(dict.fromkeys(filter(None, [run.ticket, run.target])))
    when = f"{run.created_at:%Y-%m-%d %H:%M %Z}".strip()
    lines = [
        wrapped([Span(run.id, "code"), f"{words.DOT}{when}{words.DOT}{run.kind}"]),
        wrapped([clip(about, 3 * WIDTH)], "  "),
        wrapped([result, *(words.DOT + fact for fact in facts if fact)], "  "),
    ]
    return Text("\n").join(line for line in lines if line)


def line(file: str | None, number: int | None, severity: str, message: str) -> str:
    """In the form that editors and CI systems read."""
    return f"{one_line(file or NO_FILE)}:{number or 1}: {severity}: {one_line(message)}"


def finding_lines(runs: Sequence[Run], shown: Callable[[Run, str], str]) -> Iterator[str]:
    """`shown` turns a path in the repository into the one to print."""
    dropped = ((run, finding) for run in runs for finding in words.verdict_of(run).dropped)
    waiting = [(run, each) for run, each in dropped if findings.fate(each) == "awaits a person"]
    for run, finding in (*findings.ranked(runs), *waiting):
        parts = [
            f"{words.subject(run)}:" if len(runs) > 1 else "",
            "Can wait:" if finding.can_wait else "",
            "In removed code:" if finding.side == "base" else "",
            finding.content,
            f"Fix: {finding.suggestion}" if finding.suggestion.strip() else "",
            f"[{finding.id}]",
        ]
        file = finding.file and shown(run, finding.file)
        yield line(file, finding.line_start, finding.severity, " ".join(filter(None, parts)))


def verdict_lines(run: Run) -> list[str]:
    """What the findings alone do not say."""
    verdict = words.verdict_of(run)
    unread = [f"Not read: {f.path}: {f.why}" for f in verdict.files if f.state == "unread"]
    return [
        f"{words.DECISIONS[verdict.decision]}. {verdict.reason}",
        words.DOT.join([words.subject(run), *words.figures(run)]),
        *unread,
        *run.notes,
    ]


class Estimate(BaseModel):
    """What a review would read and cost, for a dry run."""

    target: str
    head: str
    plan: Plan
    files: list[FileState]  # the state that a review would give each file
    parts: int
    first_round_usd: float
    cap_usd: float
    notes: list[str]
    read: str | None = None  # what a local review reads, against which base
    reuses: str | None = None  # the id of the run that would be shown again, at no cost

    def reusing(self, run: Run | None) -> "Estimate":
        """As it is if that earlier run is shown again."""
        return self.model_copy(update={"reuses": run.id, "first_round_usd": 0.0}) if run else self

    def document(self) -> dict[str, Any]:
        plan = self.plan.model_dump(mode="json", exclude={"members"})
        members = [member.name for member in self.plan.members]
        own = self.model_dump(mode="json", exclude={"plan"})
        return {"schema": SCHEMA, "dry_run": True, **own, **plan, "members": members}


def preview(estimate: Estimate) -> str:
    plan = estimate.plan
    members = [m.name + (" (lead)" if m.name == plan.lead else "") for m in plan.members]
    facts = {
        "Target": f"{estimate.target} at {words.short(estimate.head)}" if estimate.target else "",
        "Method": words.method(plan),
        "Members": ", ".join(members) or "none; analyzers only",
        "Abstaining": ", ".join(plan.abstained),
        "Model": plan.model or "",
        "Cost": _cost(estimate) if plan.model else "",
        "Files": "" if estimate.files else "nothing changed",
    }
    lines = [
        "Dry run: no model was called, and nothing was posted.",
        *([f"A review would {estimate.read}."] if estimate.read else []),
        *(f"{name}: {text}" for name, text in facts.items() if text),
        *map(_file, estimate.files),
        *estimate.notes,
    ]
    return "\n".join(map(one_line, lines))


def whole_repository(estimate: Estimate) -> str:
    """The notice before a review of every file."""
    price = f"It costs {_cost(estimate)}." if estimate.plan.model else "No model is paid."
    files = words.counted(len(estimate.files), "file")
    return f"About to read the whole repository ({files}). {price}"


def untracked(paths: Sequence[str]) -> str:
    return f"These untracked files are part of what the model is sent: {', '.join(paths)}."


def _cost(estimate: Estimate) -> str:
    if estimate.reuses:
        return f"nothing, as run {estimate.reuses} would be reused. Add --fresh to review again."
    return (
        f"about {words.dollars(estimate.first_round_usd)} for a new review's first round, in "
        f"{words.counted(estimate.parts, 'part')}; the cap is {words.dollars(estimate.cap_usd)}"
    )


def _file(file: FileState) -> str:
    state = "read" if file.state == "reviewed" else f"{file.state} ({file.why})"
    return f"- {file.path} +{file.added} -{file.deleted}: {state}"
