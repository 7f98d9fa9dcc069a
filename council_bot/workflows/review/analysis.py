"""Running the analyzers on a change."""

from collections.abc import Sequence
from dataclasses import replace

from council_bot.change.examination import Examination, Examiner, ToolResults
from council_bot.change.source import MASK, masked_names
from council_bot.change.triage import is_too_large_to_scan
from council_bot.context.allow_list import judged
from council_bot.context.review_input import ReviewInput
from council_bot.council.synthesis.grounding import placed
from council_bot.council.synthesis.overflow import Analysis, capped
from council_bot.domain.finding import FAILED_ANALYZER, SARIF, SECRETS_SCANNER, Dropped, Finding
from council_bot.llm.parsing import MAX_TEXT
from council_bot.ports import Analyzer
from council_bot.workflows.review.secrets import SECRET, hidden_secrets


def analyse(inputs: ReviewInput) -> Analysis:
    """What the analyzers could not check is added to `inputs.notes`."""
    checkout, masker = inputs.unmasked, inputs.services.masker
    results = [examined(analyzer, inputs) for analyzer in inputs.services.analyzers]
    notes = dict.fromkeys(masker.mask(note) for result in results for note in result.notes)
    inputs.notes += [note for note in notes if note not in inputs.notes]
    found = [finding for result in results for finding in result.findings]
    found += hidden_secrets(checkout, masker)
    names = masked_names({finding.file for finding in found if finding.file}, masker)
    found = [f.model_copy(update={"file": names[f.file]}) if f.file in names else f for f in found]
    found = [_against_allow_list(finding, inputs) for finding in found]
    # A secret counts wherever it is; lint does not count in what members skip.
    read = {file.path for file in inputs.files}
    kept = capped([f for f in found if f.file in read or SECRETS_SCANNER in f.members])
    listed = [masked_finding(finding, inputs) for finding in kept.listed]
    return Analysis(
        listed, kept.unlisted, {pair for result in results for pair in result.unchecked}
    )


def was_not_checked(
    inputs: ReviewInput, analysis: Analysis, from_commands: Sequence[Finding], finding: Finding
) -> bool:
    """Whether the analyzer of an earlier finding could not look at its file this time."""
    file = inputs.checkout.change.by_path.get(finding.file or "")
    if file is None:
        return False
    if SECRETS_SCANNER in finding.members:
        return is_too_large_to_scan(file)
    if inputs.why_skipped(file):
        return False
    if _absent_tools(inputs, finding):
        return True
    command_failed = any(found.category == FAILED_ANALYZER for found in from_commands)
    return bool(inputs.why_unreadable(file)) or any(
        (member, file.path) in analysis.unchecked or (command_failed and member.startswith(SARIF))
        for member in finding.members
    )


def notes_on_absent_tools(inputs: ReviewInput, findings: Sequence[Finding]) -> list[str]:
    standing = (finding for finding in findings if not isinstance(finding, Dropped))
    tools = {tool for f in standing if f.carried for tool in _absent_tools(inputs, f)}
    return [
        f"This review had no results from {tool.removeprefix(SARIF)}, so its earlier findings stay "
        "open. To have them checked, review again with that tool's SARIF results."
        for tool in sorted(tools)
    ]


def _absent_tools(inputs: ReviewInput, finding: Finding) -> set[str]:
    """The tools that reported it in SARIF, and of which this review has no results."""
    members = () if finding.category == FAILED_ANALYZER else finding.members
    return {member for member in members if member.startswith(SARIF)} - inputs.sarif_tools


def examined(analyzer: Analyzer, inputs: ReviewInput) -> Examination:
    change, head = inputs.unmasked.change, inputs.unmasked.head
    if isinstance(analyzer, ToolResults):
        inputs.sarif_tools.update(analyzer.tools())
    if not isinstance(analyzer, Examiner):
        return Examination(analyzer.analyze(change, head), [])
    # It gets only what members read, so that no note is about a file that nobody wants checked.
    read = {file.path for file in inputs.files}
    pairs = zip(change.files, inputs.checkout.change.files, strict=True)
    files = tuple(file for file, masked in pairs if masked.path in read)
    return analyzer.examine(replace(change, files=files), head)


def _against_allow_list(finding: Finding, inputs: ReviewInput) -> Finding:
    if SECRETS_SCANNER not in finding.members or finding.category != SECRET:
        return finding
    lines = inputs.source.lines(finding.file or "") or []
    return judged(finding, lines, inputs.council.secrets.allow_paths, inputs.proposed_allow_paths)


def masked_finding(finding: Finding, inputs: ReviewInput) -> Finding:
    """Analyzers read the files as they are, so their words may hold a secret."""
    mask = inputs.services.masker.mask
    lines = inputs.source.lines(finding.file or "") or []
    code = "\n".join(lines[(finding.line_start or 1) - 1 : finding.line_end])
    update: dict[str, object] = {
        "content": mask(finding.content),
        "suggestion": mask(finding.suggestion),
        "claims": [c.model_copy(update={"content": mask(c.content)}) for c in finding.claims],
    }
    if MASK in code and SECRETS_SCANNER not in finding.members:
        update |= {"quote": code[:MAX_TEXT], "replacement": None}
    return placed(finding.model_copy(update=update), lines, finding.line_start, finding.line_end)
