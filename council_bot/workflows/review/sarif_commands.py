"""Running the operator's `checks.analyzers` on the head of a change."""

import asyncio
import re

from council_bot.change.source import masked_names
from council_bot.context.copies import Copies, SandboxFailed, SetupFailed
from council_bot.context.review_input import ReviewInput
from council_bot.context.runners import copies_of, is_distrusted, last_words
from council_bot.council.synthesis.overflow import capped
from council_bot.domain.finding import FAILED_ANALYZER, SARIF, Claim, Finding, finding_id
from council_bot.ports import Analyzer
from council_bot.workflows.review.analysis import examined, masked_finding

MEMBER = f"{SARIF}command"
USUAL_CODES = (0, 1)  # nothing found, and something found

_Result = tuple[list[Finding], list[str]]


async def command_findings(inputs: ReviewInput) -> tuple[list[Finding], list[str]]:
    """Findings on changed lines, and notes for the report. Both have secrets masked.

    A command that gives no whole scan becomes a critical finding, which holds approval back.
    """
    commands = inputs.services.config.checks.analyzers
    if not commands or not inputs.checkout.change.files:
        return [], []
    copies = copies_of(inputs.services, inputs.unmasked, inputs.pull)
    results = [await _run(inputs, copies, *each) for each in enumerate(commands, 1)]
    # Two commands may run one tool, and report the same result.
    found = list({f.id: f for findings, _ in results for f in findings}.values())
    failures = [finding for finding in found if finding.category == FAILED_ANALYZER]
    listed = capped([finding for finding in found if finding.category != FAILED_ANALYZER]).listed
    shown = await asyncio.to_thread(lambda: [masked_finding(finding, inputs) for finding in listed])
    notes = [note for _, notes in results for note in notes]
    notes += [finding.content for finding in shown if finding.counts_others]
    return [*failures, *shown], notes


async def _run(inputs: ReviewInput, copies: Copies, number: int, command: str) -> _Result:
    services, name = inputs.services, _name(number, command)

    def failed(cause: str, output: str = "") -> _Result:
        said = f" Its output ended with: {last_words(output, services.masker)}" if output else ""
        text = services.masker.mask(f"{name} did not check this change. {cause}{said}")
        return [_failure(command, text)], [text]

    if services.config.sandbox == "none" and is_distrusted(services, inputs.pull):
        return failed("The pull request comes from a fork, and `sandbox` is set to `none`.")
    try:
        ended, sarif, problem = await copies.analyze(command)
    except (SetupFailed, SandboxFailed) as failure:
        return failed(str(failure), failure.output)
    found, notes = await asyncio.to_thread(_on_changed_lines, inputs, sarif) if sarif else ([], [])
    notes = [services.masker.mask(f"{name}: {note}") for note in notes]
    if problem:
        failures, told = failed(problem, ended.output)
        return [*failures, *found], [*told, *notes]
    if ended.code not in USUAL_CODES:
        notes.append(f"{name} ended with exit code {ended.code}, so some results may be missing.")
    return found, notes


def _on_changed_lines(inputs: ReviewInput, sarif: Analyzer) -> _Result:
    """As with other lint, results in the files that members skip do not count."""
    found, notes, _ = examined(sarif, inputs)
    names = masked_names({f.file for f in found if f.file}, inputs.services.masker)
    found = [f.model_copy(update={"file": names[f.file]}) if f.file in names else f for f in found]
    return found, notes


def _name(number: int, command: str) -> str:
    """Only the program is named, as the rest of a command may hold the operator's password."""
    program = re.match(r"\s*(?:[\w./-]*/)?([\w.-]{1,30})(?:\s|$)", command)
    return f"Command {number} of `checks.analyzers`" + (f" ({program[1]})" if program else "")


def _failure(command: str, text: str) -> Finding:
    claim = Claim(
        id=finding_id(FAILED_ANALYZER, command),
        member=MEMBER,
        severity="critical",
        category=FAILED_ANALYZER,
        confidence=1,
        content=text,
        analyzer=True,
    )
    return Finding(
        **claim.model_dump(exclude={"member"}),
        suggestion="Remove the cause and review again, or dismiss this finding.",
        members=[MEMBER],
        claims=[claim],
    )
