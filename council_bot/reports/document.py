"""A verdict for scripts, as JSON or SARIF 2.1.0. Keys are always present, and never change."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from council_bot.domain.finding import Finding
from council_bot.domain.model_call import Usage
from council_bot.domain.run import Run
from council_bot.domain.verdict import Testimony, Verdict
from council_bot.reports import words
from council_bot.reports.words import TicketOutcome

SCHEMA = 1

# An excerpt is for the web page; a script has the file and the lines.
_WITHOUT_EXCERPTS = {name: {"__all__": {"excerpt", "mend"}} for name in ("findings", "dropped")}
_LEVELS = {"critical": "error", "warning": "warning", "info": "note"}
_PROPERTIES = {
    "id",
    "type",
    "severity",
    "confidence",
    "members",
    "consensus",
    "verified",
    "evidence",
}


def document(run: Run) -> dict[str, Any]:
    return {
        **_about(run),
        **words.verdict_of(run).model_dump(mode="json", exclude=_WITHOUT_EXCERPTS),
        "fixes": [fix.model_dump(exclude={"kind", "postponed"}) for fix in run.patch.fixes],
        "notes": list(run.notes),
        "override": run.passed_by.model_dump(mode="json") if run.passed_by else None,
        "usage": _usage(run.usage),
    }


def ticket_document(outcome: TicketOutcome) -> dict[str, Any]:
    """The worst pull request's figures, with the lists of all. A reused run adds no usage."""
    runs = words.worst_first(outcome.runs)
    pulls = [document(run) for run in runs]
    whole = dict(pulls[0]) if pulls else _nothing_reviewed()
    for key in [key for key, value in whole.items() if isinstance(value, list)]:
        whole[key] = [
            {**entry, "target": pull["target"]} if isinstance(entry, dict) else entry
            for pull in pulls
            for entry in pull[key]
        ]
    tests = Testimony.joined([t for run in runs if (t := words.verdict_of(run).tests)])
    return whole | {
        "target": outcome.key,
        "ticket": outcome.key,
        "criteria": [criterion.model_dump() for criterion in outcome.criteria],
        "tests": tests.model_dump() if tests else None,
        "notes": list(dict.fromkeys([*outcome.notes, *whole["notes"]])),
        "usage": _usage(sum((r.usage for r in runs if r.id not in outcome.reused), Usage())),
        "pulls": pulls,
    }


def _about(run: Run | None) -> dict[str, Any]:
    plan = run.plan if run else None
    own = ("id", "target", "ticket", "head", "base", "earlier_head", "error")
    return {
        "schema": SCHEMA,
        **{key: getattr(run, key) if run else None for key in own},
        **{key: getattr(plan, key) if plan else None for key in ("preset", "protocol", "model")},
        "read": run.reading.description if run and run.reading else None,
        "preset_why": plan.why if plan else "",
    }


def _nothing_reviewed() -> dict[str, Any]:
    verdict = Verdict(decision="incomplete", reason=words.NO_PULLS)
    return {**_about(None), **verdict.model_dump(), "fixes": [], "notes": [], "override": None}


def _usage(usage: Usage) -> dict[str, Any]:
    rounded = {"cost_usd": round(usage.cost_usd, 6), "seconds": round(usage.seconds, 3)}
    return usage.model_dump(exclude={"interrupted_calls"}) | rounded


def sarif(runs: Sequence[Run]) -> dict[str, Any]:
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [_run(run, several=len(runs) > 1) for run in runs],
    }


def _run(run: Run, several: bool) -> dict[str, Any]:
    verdict = words.verdict_of(run)
    findings = [finding for finding in verdict.findings if finding.type != "approval"]
    rules = sorted({_rule_id(finding) for finding in findings})
    figures = {"decision", "reason", "holds", "score", "confidence", "scopes"}
    # GitHub refuses two runs of one category in an upload.
    category = f"council-bot/{words.subject(run)}/" if several else "council-bot/"
    return {
        "tool": {"driver": {"name": "council-bot", "rules": [_rule(rule) for rule in rules]}},
        "automationDetails": {"id": category},
        "invocations": [{"executionSuccessful": verdict.decision != "incomplete"}],
        "results": [_result(finding, rules, verdict) for finding in findings],
        "properties": {"id": run.id, "head": run.head, **verdict.model_dump(include=figures)},
    }


def _rule_id(finding: Finding) -> str:
    return finding.category.strip() or "general"


def _rule(category: str) -> dict[str, Any]:
    about = {"text": f"What council-bot's reviewers found in the category {category}."}
    return {
        "id": category,
        "shortDescription": {"text": category.replace("-", " ").capitalize()},
        "fullDescription": about,
        "help": about,
    }


def _result(finding: Finding, rules: list[str], verdict: Verdict) -> dict[str, Any]:
    # GitHub refuses a result with no location, so one about the whole change takes its first file.
    path = finding.file or next((file.path for file in verdict.files), ".")
    artifact = {"uri": quote(path, errors="replace")}
    lines = words.lines_of(finding) if finding.side == "head" else None
    first, last = lines or (1, 1)
    region = {"startLine": first, "endLine": last}
    remedy = f"\n\nFix: {finding.suggestion}" if finding.suggestion else ""
    result: dict[str, Any] = {
        "ruleId": _rule_id(finding),
        "ruleIndex": rules.index(_rule_id(finding)),
        "level": _LEVELS[finding.severity] if finding.type == "concern" else "note",
        # In a SARIF message, [text](address) is a link.
        "message": {"text": (finding.content + remedy).replace("](", "] (")},
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region}}],
        "partialFingerprints": {"councilFinding/v1": finding.id},
        "properties": finding.model_dump(include=_PROPERTIES),
    }
    if lines and finding.replacement is not None:
        replacement: dict[str, Any] = {"deletedRegion": region}
        if text := finding.replacement:
            replacement["insertedContent"] = {"text": text.removesuffix("\n").removesuffix("\r")}
        else:  # whole lines stop short of their last line break, which a deletion must take
            replacement["deletedRegion"] = region | {"endLine": last + 1, "endColumn": 1}
        change = {"artifactLocation": artifact, "replacements": [replacement]}
        result["fixes"] = [{"artifactChanges": [change]}]
    return result
