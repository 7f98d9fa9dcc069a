"""What there is to fix, which of it needs no model, and when another round is worth its cost."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher

from council_bot.change.source import Source
from council_bot.config.council import AutoFix
from council_bot.council.material import entry, proof_text, quoted
from council_bot.domain.finding import MECHANICAL_CATEGORIES, Finding, Proof
from council_bot.domain.run import Run
from council_bot.domain.shipment import Edit
from council_bot.domain.verdict import Decision, Fix, TaskKind, Verdict
from council_bot.errors import Refused
from council_bot.work.edits import edit_for

RED_CI = "CI"
INSTRUCTION = "instruction"
MAX_ROUNDS = 3
POSTPONED = "Left for a later round"
KEEP_THE_PROOF = """\
This proof must pass after your fix. If the project has tests, make the proof one of them: put it \
beside the tests of this code, with their runner, fixtures and way of naming. It must fail without \
your fix. Do not add the proof's own files."""

_Hunk = tuple[tuple[bytes, ...], tuple[bytes, ...]]


@dataclass(frozen=True)
class Task:
    id: str  # a finding's id, a comment's, RED_CI or INSTRUCTION
    title: str = ""  # for a reader, where the id says nothing
    text: str = ""  # for the fixer
    edit: Edit | None = None  # set where no model is needed
    kind: TaskKind = "finding"
    proof: Proof | None = None  # it reproduced the finding, and must pass after the fix


def for_finding(finding: Finding, source: Source) -> Task:
    """An analyzer's replacement is safe as it stands. A member's is a hint for the fixer."""
    code = f"Proposed code:\n{finding.replacement}" if finding.replacement else ""
    text = "\n".join(filter(None, [entry(finding), quoted(finding.suggestion), quoted(code)]))
    if finding.analyzer:
        with suppress(Refused):  # one that does not fit is left to the fixer
            return Task(finding.id, "", text, edit_for(finding, source))
    if finding.reproduced and finding.proof:
        shown = f"{KEEP_THE_PROOF}\n{proof_text(finding.proof)}"
        return Task(finding.id, "", f"{text}\n{shown}", proof=finding.proof)
    return Task(finding.id, "", text)


def for_instruction() -> Task:
    """The last task of a round, so that an instruction which no finding touches is carried out."""
    text = "Do what the person asks below. If the code already does it, change nothing."
    return Task(INSTRUCTION, text=text, kind="comment")


def mechanical(
    findings: Sequence[Finding], source: Source, settings: AutoFix
) -> tuple[list[Task], list[Fix]]:
    """What may be applied although nobody asked for it, and why each other replacement may not."""
    tasks, skipped = [], []
    for finding in findings:
        try:
            edit = edit_for(finding, source)
        except Refused as error:
            skipped.append(Fix(finding=finding.id, state="skipped", why=str(error)))
            continue
        if edit is None:
            continue
        if finding.category not in MECHANICAL_CATEGORIES:
            why = f"The category {finding.category} is not mechanical; `iterate` can fix it."
        elif finding.confidence < settings.min_confidence:
            why = f"Its confidence is under {settings.min_confidence:g}."
        else:
            tasks.append(Task(finding.id, edit=edit))
            continue
        skipped.append(Fix(finding=finding.id, state="skipped", why=why))
    return tasks, skipped


def is_update(run: Run) -> bool:
    """Whether the round followed a changed ticket. Such a round may undo what came before it."""
    return any(fix.kind == "requirement" for fix in run.patch.fixes)


def given_up(rounds: Iterable[Run]) -> set[str]:
    """The ids of the tasks that were tried without success, and would fail again."""
    fixes = (fix for run in rounds for fix in run.patch.fixes if fix.state != "applied")
    return {fix.finding for fix in fixes if not fix.postponed}


def resolved_something(last: Run, verdict: Verdict) -> bool:
    """A review does not judge a comment or CI, so for those an applied edit is progress."""
    return any(finding.cause == "fixed" for finding in verdict.dropped) or any(
        fix.state == "applied" and fix.kind != "finding" for fix in last.patch.fixes
    )


def is_settled(decision: Decision) -> bool:
    return decision in ("approved", "incomplete")


def undoes(before: bytes | None, fixed: bytes | None, now: bytes | None, new: bytes | None) -> bool:
    """Whether going from `now` to `new` takes back all that led from `before` to `fixed`."""
    if new == before:
        return True
    back = {(added, removed) for removed, added in _hunks(before, fixed)}
    return bool(back) and back <= _hunks(now, new)


def _hunks(old: bytes | None, new: bytes | None) -> set[_Hunk]:
    a, b = (old or b"").splitlines(), (new or b"").splitlines()
    changes = SequenceMatcher(None, a, b).get_opcodes()
    return {(tuple(a[i:j]), tuple(b[k:m])) for kind, i, j, k, m in changes if kind != "equal"}
