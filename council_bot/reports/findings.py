"""How findings are ranked, capped and told."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from council_bot.change.text import cut
from council_bot.council.decide import awaits_a_person
from council_bot.council.merging import weight
from council_bot.domain.finding import Dropped, Finding
from council_bot.domain.run import Run
from council_bot.reports import words
from council_bot.reports.outline import Item, Line, Part, Span, Style
from council_bot.reports.text import clip

PROOF_TITLE = "How to reproduce it"
PROOF_CHARS = 3_000
Fate = Literal["fixed", "dismissed", "silenced", "awaits a person", "set aside"]

BRIEF_CHARS = 160
# The end of a text closes a block too, as the text may have been cut.
FENCED = re.compile(r"(?<![`~])(`{3,}+|~{3,}+)[^`\n]*\n(.*?)(?:\1[`~]*|\Z)", re.DOTALL)
_TONES: dict[str, Style] = {"critical": "bad", "warning": "caution", "info": "strong"}
_STANCES = {"endorse": "Endorsed", "dispute": "Disputed"}


@dataclass(frozen=True)
class ReportLimits:
    """How much a format shows. None is no limit; what a limit leaves out is counted."""

    nits: int
    findings: int | None = None
    items: int | None = None  # in each of the other lists
    chars: int | None = None  # of any one text
    full: bool = True  # if not, it shows only what to fix, with one line for each finding
    discussion: bool = False  # it also shows what was said in a finding's favour


def ranked(runs: Sequence[Run]) -> list[tuple[Run, Finding]]:
    """Weightiest first over all the runs. Within a severity, each verdict's own order holds.

    A member's praise is no finding for a reader, and is left out.
    """
    entries = [
        ((*weight(finding), position), run, finding)
        for run in runs
        for position, finding in enumerate(words.verdict_of(run).findings)
        if finding.type != "approval" or finding.is_open
    ]
    return [(run, finding) for _, run, finding in sorted(entries, key=lambda entry: entry[0])]


def standing(runs: Sequence[Run], room: ReportLimits, inline: Collection[str]) -> list[Part]:
    """The lists of the findings that stand. Those in `inline` get only one line."""
    again = any(run.earlier_head for run in runs)
    titles = ("Still open", "New") if again else ("Findings",)
    shown: dict[str, list[Item]] = {title: [] for title in titles}
    left_out: dict[str, list[Item]] = {title: [] for title in titles}
    nits = 0
    can_wait = []
    for position, (run, finding) in enumerate(ranked(runs)):
        kind = words.kind(finding)
        if finding.can_wait:
            line = [*place(run, finding, runs), *_in_brief(finding, BRIEF_CHARS, finding.id)]
            why = [[_brief(finding.verifier_note, BRIEF_CHARS)]] if room.full else []
            can_wait.append(Item(line, why, kind=kind))
            continue
        title = titles[0 if finding.carried else -1]
        nits += finding.severity == "info"
        crowded = room.findings is not None and position >= room.findings
        if crowded or (finding.severity == "info" and nits > room.nits):
            left_out[title].append(Item([], kind=kind))
            continue
        start = [badge(finding), " ", *place(run, finding, runs)]
        mended = any((fix.finding, fix.state) == (finding.id, "applied") for fix in run.patch.fixes)
        if finding.id in inline or mended or not room.full:
            backing = words.backing(finding) + f"{words.DOT}fixed since" * mended
            gist = _in_brief(finding, BRIEF_CHARS if room.full else room.chars, backing)
            shown[title].append(Item([*start, *gist], kind=kind))
        else:
            shown[title].append(in_full(start, finding, room))
    parts = [Part(title, shown[title], left_out[title], rank=1) for title in titles]
    return [*parts, Part("Can wait", can_wait).first(room.nits)]


def _in_brief(finding: Finding, limit: int | None, aside: str) -> Line:
    return [_brief(finding.content, limit), " ", Span(f"({aside})", "quiet")]


def in_full(start: Line, finding: Finding, room: ReportLimits) -> Item:
    """All that is told of a finding, with its replacement and its proof."""
    line, *more = told(start, finding, room)
    too_long = room.chars is not None and len(finding.replacement or "") > room.chars
    if (lead := replacement_lead(finding)) and not too_long:
        more += [[lead], [Span(finding.replacement, "block")]] if finding.replacement else [[lead]]
    return Item(line, more, transcript(finding), words.kind(finding), PROOF_TITLE)


def dropped(runs: Sequence[Run], wanted: Fate, room: ReportLimits) -> list[Item]:
    """One item for each dropped finding with that fate. Criteria have a list of their own."""
    items, limit = [], room.chars if wanted == "awaits a person" else BRIEF_CHARS
    for run in runs:
        for each in words.verdict_of(run).dropped:
            if fate(each) == wanted and each.cause != "criterion":
                where = place(run, each, runs, linked=False)
                line = [f"{each.id} ", *where, _brief(each.content, limit)]
                why = [[_brief(each.why, room.chars)]] if each.why and each.cause != "fixed" else []
                items.append(Item(line, why, kind=words.kind(each)))
    return items


def fate(finding: Dropped) -> Fate:
    """Under which heading a dropped finding is told."""
    if finding.cause == "fixed" or finding.cause == "dismissed" or finding.cause == "silenced":
        return finding.cause
    return "awaits a person" if awaits_a_person(finding) else "set aside"


def place(run: Run, finding: Finding, among: Sequence[Run], linked: bool = True) -> Line:
    """Where the finding is. `among` several runs, it names the pull request too."""
    pull = [f"{words.subject(run)} "] if len(among) > 1 else []
    return [*pull, *location(finding, run if linked else None), " — "] if finding.file else pull


def location(finding: Finding, run: Run | None = None) -> Line:
    """Its file and line. With its run it is a link, which for removed code leads to the base."""
    if not finding.file:
        return []
    pull = run.pull if run else None
    if finding.side == "head":
        url = pull.line_url(finding.file, finding.line_start or 1) if pull else None
        return [Span(finding.place, "code", url)]
    where = Span(finding.place, "code")
    # Without a line, the code was only in an earlier commit of the pull request.
    if run and pull and run.base and (line := finding.line_start):
        old_paths = {file.path: file.old_path for file in words.verdict_of(run).files}
        path = old_paths.get(finding.file) or finding.file
        where = Span(f"{path}:{line}", "code", pull.line_url(path, line, run.base))
    return [where, " (removed code)"]


def badge(finding: Finding) -> Span:
    return Span(words.label(finding).capitalize(), _TONES[finding.severity])


def told(start: Line, finding: Finding, room: ReportLimits) -> list[Line]:
    """The finding in full: its problem, its remedy, what others say of it, and its backing."""
    lines = _prose(start, finding.content, room)
    if finding.suggestion.strip():
        lines += _prose(["Fix: "], finding.suggestion, room)
    if rule := finding.rule:
        lines += _prose([f"The rule {rule.id}, from {rule.who}: "], rule.text, room)
    if views := words.views(finding):
        lines.append([f"Views differ: {'; '.join(_brief(view, room.chars) for view in views)}."])
    for claim in finding.claims:
        if claim.place:
            lines += _prose([f"Same cause, at {claim.place}: "], claim.content, room)
    if finding.verifier_note and not finding.verified:
        lead = ["The verifier could not confirm this. "] if finding.unproven else []
        lines += _prose(lead, finding.verifier_note, room)
    elif finding.verifier_note and room.discussion:
        lines += _prose(["The verifier: "], finding.verifier_note, room)
    for position in finding.positions:
        if position.explanation.strip() and (position.stance == "dispute" or room.discussion):
            lead = [f"{_STANCES[position.stance]} by {position.member}: "]
            lines += _prose(lead, position.explanation, room)
    backing = words.backing(finding)
    if room.discussion and not finding.analyzer:
        backing += f"{words.DOT}confidence {finding.confidence:.0%}"
    return [*lines, [Span(backing, "quiet")]]


def _prose(start: Line, text: str, room: ReportLimits) -> list[Line]:
    """A model's text after the start of a line. Each block of code in it keeps its lines."""
    first, *rest = FENCED.split(text if room.chars is None else cut(text, room.chars))
    lines: list[Line] = [[*start, clip(first, None)]]
    for code, after in zip(rest[1::3], rest[2::3], strict=True):
        lines += [[Span(code.rstrip(), "block")]] if code.strip() else []
        lines += [[clip(after, None)]] if after.strip() else []
    return lines


def _brief(text: str, limit: int | None) -> str:
    """On one line, and so without its blocks of code."""
    return clip(FENCED.sub(" (code) ", text), limit)


def replacement_lead(finding: Finding) -> str:
    """What introduces the replacement, where no forge can apply it. Empty if there is none."""
    lines = words.lines_of(finding)
    if finding.replacement is None or lines is None:
        return ""
    first, last = lines
    named = f"line {first}" if first == last else f"lines {first} to {last}"
    return f"Replace {named} with:" if finding.replacement else f"Delete {named}."


def transcript(finding: Finding) -> str:
    """Plain text for a code block. Empty unless the finding was reproduced."""
    proof = finding.proof
    if not (finding.evidence == "reproduced" and proof and proof.head):
        return ""
    files = [f"--- {path}\n{_start(text)}\n" for path, text in proof.files.items()]
    before = "It passes without the change."
    if proof.new_code:
        before = "The code is new in this change."
    elif proof.base and proof.base.result == "failed":
        before = "The change was meant to fix this, but it fails as it did before."
    output = proof.head.output.strip()
    if len(output) > PROOF_CHARS:
        output = f"[The start is left out.]\n{output[-PROOF_CHARS:]}"
    ending = f"Exit code {proof.head.code}. {before}"
    return "\n".join(filter(None, [*files, f"$ {proof.command}", output, ending]))


def _start(text: str) -> str:
    return text[:PROOF_CHARS].rstrip() + ("\n[The rest is left out.]" * (len(text) > PROOF_CHARS))
