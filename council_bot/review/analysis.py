"""Running the analyzers on a change: the bot's own, and the operator's `checks.analyzers`."""

import asyncio
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from council_bot.change.examination import (
    Examination,
    changed_settings,
    new_marks,
    some_of,
    with_old_marks_only,
)
from council_bot.change.source import MASK, masked_names
from council_bot.change.text import decoded
from council_bot.change.triage import is_too_large_to_scan
from council_bot.council.grounding import placed
from council_bot.domain.finding import (
    FAILED_ANALYZER,
    SARIF,
    SECRETS_SCANNER,
    SEVERITIES,
    UNLISTED,
    Claim,
    Dropped,
    Finding,
    finding_id,
)
from council_bot.errors import Refused, TooLarge
from council_bot.llm.parsing import MAX_TEXT
from council_bot.ports import Analyzer
from council_bot.review import secrets
from council_bot.work.copies import Copies, SandboxFailed, SetupFailed
from council_bot.work.review_input import ReviewInput
from council_bot.work.runners import copies_of, is_distrusted, last_words

MAX_LISTED = 500  # merging compares each pair in a file, and a run stores each with its code
NAMED = 3
COMMAND = f"{SARIF}command"  # the member behind the finding for a command that failed
USUAL_CODES = (0, 1)  # nothing found, and something found
NEW_MARK = (
    "A comment that this change adds cannot switch a check off. If the code is right as it is, "
    "dismiss this finding."
)


def _capped(found: list[Finding]) -> tuple[list[Finding], list[Finding]]:
    """The listed and the unlisted. Secrets come first and are counted apart, then the gravest."""
    if len(found) <= MAX_LISTED:
        return found, []
    ranked = sorted(found, key=lambda f: (not _is_secret(f), SEVERITIES.index(f.severity)))
    unlisted = ranked[MAX_LISTED:]
    counts = [_standing_for(list(rest)) for _, rest in groupby(unlisted, _is_secret)]
    return [*counts, *ranked[:MAX_LISTED]], unlisted


def _is_secret(finding: Finding) -> bool:
    return SECRETS_SCANNER in finding.members and finding.serious


def _standing_for(rest: Sequence[Finding]) -> Finding:
    """Its id comes from all of theirs, so that dismissing it covers no later one."""
    gravest, files = rest[0], Counter(finding.file for finding in rest)
    what = "secrets" if _is_secret(gravest) else "analyzer results"
    places = ", ".join(f"{count:,} in {file}" for file, count in files.most_common(NAMED))
    return _finding(
        gravest.members[0],
        "Mend those that are listed, and the next review lists more.",
        id=finding_id(UNLISTED, sorted(finding.id for finding in rest)),
        severity=gravest.severity,
        category=UNLISTED,
        confidence=gravest.confidence,
        content=f"More {what} are not listed, past the limit of {MAX_LISTED}: {places}"
        + (f"; {len(rest):,} in all." if len(files) > 1 else "."),
    ).model_copy(update={"verified": True})


def _finding(member: str, remedy: str, **said: Any) -> Finding:
    """What is `said` holds for its one claim too."""
    claim = Claim(member=member, analyzer=True, **said)
    return Finding(members=[member], claims=[claim], analyzer=True, suggestion=remedy, **said)


@dataclass(frozen=True)
class Analysis:
    """What all analyzers made of a change, with secrets masked."""

    inputs: ReviewInput
    listed: list[Finding]
    unlisted: list[Finding]
    unchecked: set[tuple[str, str]]  # these two as in `Examination`
    scans: set[tuple[str, str]]

    def was_not_checked(self, finding: Finding) -> bool:
        """Whether nothing has looked again for an earlier finding that is not reported now."""
        if any(claim.source == secrets.DESCRIPTION for claim in finding.claims):
            return True  # an edit does not take back what was published
        inputs = self.inputs
        file = inputs.checkout.change.by_path.get(finding.file or "")
        if file is None:
            return False
        if SECRETS_SCANNER in finding.members:
            return is_too_large_to_scan(file)
        if inputs.why_skipped(file):
            return False
        return bool(inputs.why_unreadable(file) or self._absent_scans(finding)) or any(
            (member, file.path) in self.unchecked for member in finding.members
        )

    def notes_on_absent_scans(self, findings: Sequence[Finding]) -> list[str]:
        """Which scans the findings that stay open are waiting for."""
        now = {finding.id for finding in self.listed}
        waiting: dict[tuple[str, str], list[str]] = {}
        for finding in findings:
            if finding.id not in now and not isinstance(finding, Dropped):
                for scan in self._absent_scans(finding):
                    waiting.setdefault(scan, []).append(finding.id)
        return [
            f"This review had no results from {member.removeprefix(SARIF)}"
            + (f" in {source}" if source else "")
            + f", so its earlier findings stay open: {some_of(ids)}. To clear them, review again "
            "with those results, change the code that they quote, or dismiss them."
            for (member, source), ids in sorted(waiting.items())
        ]

    def _absent_scans(self, finding: Finding) -> set[tuple[str, str]]:
        """Another scan by the same tool may cover other files, or other rules."""
        claims = (c for c in finding.claims if c.category != FAILED_ANALYZER)
        return {(c.member, c.source) for c in claims if c.member.startswith(SARIF)} - self.scans


async def analyse(inputs: ReviewInput) -> Analysis:
    """What the analyzers could not check is added to `inputs.notes`."""
    results = await asyncio.to_thread(_own_results, inputs)
    commands = inputs.services.config.checks.analyzers
    if commands and inputs.checkout.change.files:
        copies = copies_of(inputs.services, inputs.unmasked, inputs.pull)
        for number, command in enumerate(commands, 1):
            results += await _command_results(inputs, copies, _name(number, command), command)
    return await asyncio.to_thread(_combined, inputs, results)


def _own_results(inputs: ReviewInput) -> list[Examination]:
    hidden = secrets.hidden_secrets(inputs.unmasked, inputs.services.masker)
    results = [_examined(analyzer, inputs) for analyzer in inputs.services.analyzers]
    return [*results, Examination([*hidden, *inputs.secrets_in_description])]


def _examined(analyzer: Analyzer, inputs: ReviewInput) -> Examination:
    return analyzer.analyze(inputs.unmasked.change, inputs.unmasked.head, _read_paths(inputs))


def _read_paths(inputs: ReviewInput) -> set[str]:
    """The real names of the files that members read."""
    read = {file.path for file in inputs.files}
    pairs = zip(inputs.unmasked.change.files, inputs.checkout.change.files, strict=True)
    return {file.path for file, masked in pairs if masked.path in read}


def _combined(inputs: ReviewInput, results: Sequence[Examination]) -> Analysis:
    masker, read = inputs.services.masker, _read_paths(inputs)
    # Two scans may report the same result.
    found = list({f.id: f for result in results for f in result.findings}.values())
    failures = [finding for finding in found if finding.category == FAILED_ANALYZER]
    # A secret counts wherever it is; lint does not count in what members skip.
    found = [f for f in found if f.file in read or SECRETS_SCANNER in f.members]
    unchecked = {pair for result in results for pair in result.unchecked}
    names = masked_names({f.file for f in found if f.file} | {p for _, p in unchecked}, masker)
    found = [f.model_copy(update={"file": names[f.file]}) if f.file in names else f for f in found]

    allowed = inputs.council.secrets.allow_paths
    proposed = secrets.proposed_paths(inputs.checkout, allowed)
    kept, unlisted = _capped([secrets.judged(f, inputs.source, allowed, proposed) for f in found])
    marks = {
        path: new_marks(inputs.checkout.change, path, inputs.source.lines(path) or [])
        for path in {f.file for f in kept if f.file and SECRETS_SCANNER not in f.members}
    }
    listed = [_shown(f, inputs, marks.get(f.file or "", set())) for f in [*failures, *kept]]

    notes = [secrets.proposal_note(proposed)] if proposed else []
    notes += [note for result in results for note in result.notes]
    notes += [finding.content for finding in listed if finding.counts_others]
    inputs.notes += [n for n in dict.fromkeys(map(masker.mask, notes)) if n not in inputs.notes]
    unchecked = {(member, names.get(path, path)) for member, path in unchecked}
    scans = {(member, masker.mask(source)) for result in results for member, source in result.scans}
    return Analysis(inputs, listed, unlisted, unchecked, scans)


def _shown(finding: Finding, inputs: ReviewInput, marks: set[int]) -> Finding:
    """Analyzers read the files as they are, so their words may hold a secret."""
    mask, suggestion = inputs.services.masker.mask, finding.suggestion
    lines = inputs.source.lines(finding.file or "") or []
    start = finding.line_start or 1
    code = "\n".join(lines[start - 1 : finding.line_end])
    lint = SECRETS_SCANNER not in finding.members
    if lint and not marks.isdisjoint(range(start - 1, (finding.line_end or start) + 1)):
        suggestion = f"{suggestion.rstrip('.')}. {NEW_MARK}" if suggestion else NEW_MARK
    claims = [
        claim.model_copy(update={"content": mask(claim.content), "source": mask(claim.source)})
        for claim in finding.claims
    ]
    update = {"content": mask(finding.content), "suggestion": mask(suggestion), "claims": claims}
    if inputs.source.is_excluded(finding.file or ""):
        # It keeps the line's number and not its text, which the fixer and the answerer would get.
        return finding.model_copy(update=update | {"quote": ""})
    if lint and MASK in code:
        finding = finding.model_copy(update={"quote": code[:MAX_TEXT], "replacement": None})
    return placed(finding.model_copy(update=update), lines, finding.line_start, finding.line_end)


async def _command_results(
    inputs: ReviewInput, copies: Copies, name: str, command: str
) -> list[Examination]:
    """A scan of the head and, if the change edits the rules, one more under the base's rules.

    A file can be both settings and something to scan, so neither scan replaces the other.
    """
    if inputs.services.config.sandbox == "none" and is_distrusted(inputs.services, inputs.pull):
        cause = "The pull request comes from a fork, and `sandbox` is set to `none`."
        return [_failure(name, command, cause)]
    settings = changed_settings(inputs.unmasked.change, command)
    try:
        first = await _scan(inputs, copies, name, command, {})
        restored = await asyncio.to_thread(_base_rules, inputs, settings)
        if not (first.scans and restored):
            return [first]
        name += ", when run with the settings and ignore comments of the base branch,"
        second = await _scan(inputs, copies, name, command, restored)
    except (SetupFailed, SandboxFailed) as failure:
        return [_failure(name, command, f"{failure}{_ending(inputs, failure.output)}")]
    except (Refused, TooLarge) as error:
        return [_failure(name, command, str(error))]
    found = [finding for finding in second.findings if finding.file not in settings]
    return [first._replace(scans=()), second._replace(findings=found)]


def _base_rules(inputs: ReviewInput, settings: Sequence[str]) -> dict[str, bytes | None]:
    """The files to write into a copy of the head, so that it has the rules of the base."""
    checkout, files = inputs.unmasked, dict[str, bytes | None]()
    for path in _read_paths(inputs):
        lines = decoded(checkout.head.read(path) or b"").split("\n")
        if (plain := with_old_marks_only(checkout.change, path, lines)) != lines:
            files[path] = "\n".join(plain).encode()
    base = checkout.merge_base
    return files | {
        path: base.read(path) for path in settings if base and not checkout.excluded(path)
    }


async def _scan(
    inputs: ReviewInput, copies: Copies, name: str, command: str, files: Mapping[str, bytes | None]
) -> Examination:
    ended, sarif, problem = await copies.analyze(command, files)
    result = await asyncio.to_thread(_examined, sarif, inputs) if sarif else Examination([])
    notes = [f"{name}: {note}" for note in result.notes]
    if problem:
        failure = _failure(name, command, f"{problem}{_ending(inputs, ended.output)}")
        return Examination([*failure.findings, *result.findings], [*failure.notes, *notes])
    if ended.code not in USUAL_CODES:
        notes.append(f"{name} ended with exit code {ended.code}, so some results may be missing.")
    return result._replace(notes=notes)


def _ending(inputs: ReviewInput, output: str) -> str:
    return f" Its output ended with: {last_words(output, inputs.services.masker)}" if output else ""


def _name(number: int, command: str) -> str:
    """Only the program is named, as the rest of a command may hold the operator's password."""
    program = re.match(r"\s*(?:[\w./-]*/)?([\w.-]{1,30})(?:\s|$)", command)
    return f"Command {number} of `checks.analyzers`" + (f" ({program[1]})" if program else "")


def _failure(name: str, command: str, cause: str) -> Examination:
    """A command that gives no whole scan is a critical finding, which holds approval back."""
    text = f"{name} did not check this change. {cause}"
    finding = _finding(
        COMMAND,
        "Remove the cause and review again, or dismiss this finding.",
        id=finding_id(FAILED_ANALYZER, command),
        severity="critical",
        category=FAILED_ANALYZER,
        confidence=1,
        content=text,
    )
    return Examination([finding], [text])
