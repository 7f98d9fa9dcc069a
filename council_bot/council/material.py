"""The shared part of a prompt: the change, and all that a reviewer should know about it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from council_bot.change.diff import ChangedFile
from council_bot.change.listing import heading, listing, shown_path
from council_bot.change.text import cut
from council_bot.domain.finding import Finding, Proof
from council_bot.domain.ticket import Requirement

RULE_FILES = ("AGENTS.md", "CLAUDE.md", "CONTRIBUTING.md")
RULE_FOLDERS = ("", ".github/", "docs/")

# Shares of the window. What is left is for the role, the tool results and the reply.
CHANGE_SHARE = 0.40
FILE_LIST_SHARE = 0.10
SIBLINGS_SHARE = 0.08
REQUIREMENT_SHARE = 0.10
SECTION_SHARE = 0.02
ANALYZER_FINDINGS = 30
ANALYZER_BYTES = 8_000
PROOF_BYTES = 3_000  # of each file, and of each output
_WRITTEN = {"command", "files"}


def quoted(text: str) -> str:
    """No line of somebody's text can then pass for a heading or a role of ours."""
    return "\n".join(f"> {line}".rstrip() for line in text.strip().splitlines())


def clipped(text: str, size: int) -> str:
    """Material for a prompt, cut to `size` bytes."""
    data = text.encode(errors="replace")
    fitting = len(data[:size].decode(errors="ignore"))
    return cut(data.decode(), fitting, "\n[Cut for length.]", at="")


def section(title: str, body: str, size: int) -> str:
    return f"## {title}\n{clipped(body, size)}" if body.strip() else ""


def requirement_section(requirement: Requirement) -> str:
    """Its text is within its share already."""
    text = "\n\n".join(filter(None, [requirement.text, *requirement.unread]))
    guide = (
        "Where a colleague's later comment corrects the description or a criterion, the comment "
        "says what is wanted. Related issues are background: the change need not do what they ask."
    )
    return f"## The ticket (material)\n{guide}\n{quoted(text)}" if text else ""


def rules_section(rules: Sequence[tuple[str, str]], size: int) -> str:
    # What the short rules leave of their share goes to the long ones.
    left = each = 2 * size
    lengths = sorted(len(quoted(text).encode(errors="replace")) for _, text in rules)
    for done, length in enumerate(lengths):
        each = left // (len(rules) - done)
        if length > each:
            break
        left -= length
    body = "\n".join(f"{name}:\n{clipped(quoted(text), each)}" for name, text in rules)
    return section("The team's own rules. Hold the change to them", body, 3 * size)


def entry(finding: Finding, *, named: bool = True) -> str:
    """A finding as another model reads it."""
    facts = [finding.severity, finding.type, finding.category, shown_path(finding.place)]
    facts.append("on removed lines" if finding.side == "base" else "")
    facts.append(f"by {', '.join(finding.members)}" if named else f"{len(finding.members)} for it")
    said = [finding.content, f"Code: {finding.quote}" if finding.quote else ""]
    said += [
        f"{claim.member if named else 'One member'} rates it {claim.severity}: {claim.content}"
        for claim in finding.claims
        if claim.severity != finding.severity and not claim.place
    ]
    said += [
        f"{position.member if named else 'One member'} {position.stance}s: {position.explanation}"
        for position in finding.positions
        if position.explanation
    ]
    name = f"{finding.id} (earlier)" if finding.carried else finding.id
    return f"{name}: {', '.join(filter(None, facts))}\n{quoted(chr(10).join(filter(None, said)))}"


def entries(findings: Iterable[Finding], *, named: bool = True) -> str:
    return "\n".join(entry(finding, named=named) for finding in findings)


@dataclass(frozen=True)
class Material:
    background: Sequence[str]  # sections that every part shares
    all_files: Sequence[ChangedFile]
    window: int  # in bytes
    since_last_review: bool = False

    def shared(self, files: Sequence[ChangedFile]) -> str:
        names = "\n".join(map(heading, self.all_files))
        title = "The code (material)"
        if self.since_last_review:
            title = "What changed since the last review (material). Judge only this"
        elif len(files) < len(self.all_files):
            title = "Your share of the code (material)"
        # In a re-review, the old numbers are those of an earlier head, which no tool can read.
        code = listing(files, old_numbers=not self.since_last_review)
        sections = [
            *self.background,
            section("All changed files", names, int(self.window * FILE_LIST_SHARE)),
            f"## {title}\n{code}",
        ]
        return "\n\n".join(filter(None, sections))


def for_the_verifier(concerns: Sequence[Finding]) -> str:
    """Each claim and each proof once."""
    lines, first_with = [], dict[str, str]()
    for concern in concerns:
        said = concern.statements
        numbered = "\n".join(f"Claim {number}: {text}" for number, text in enumerate(said, 1))
        content = numbered if len(said) > 1 else concern.content
        lines.append(entry(concern.model_copy(update={"content": content, "claims": []})))
        if concern.suggestion:
            lines.append(quoted(f"Suggested fix: {concern.suggestion}"))
        if proof := concern.proof:
            first = first_with.setdefault(proof.model_dump_json(include=_WRITTEN), concern.id)
            lines.append(proof_text(proof) if first == concern.id else f"It has {first}'s proof.")
            lines.append(
                "Set `proof_holds` to false if the failure on the head is not the claimed one"
                + (", or if the change does not claim to fix it." if proof.unfixed else ".")
                if proof.shows_a_fault
                else "The proof shows nothing either way. Judge the concern as if it had none."
            )
    return "\n".join(lines)


def proof_text(proof: Proof) -> str:
    parts = [("Proof command", proof.command)]
    parts += [(f"Proof file {shown_path(path)}", text) for path, text in proof.files.items()]
    for side, ran in (("head", proof.head), ("base", proof.base)):
        if ran:
            parts.append((f"On the {side} it {ran.result}, exit code {ran.code}", ran.output))
    return "\n".join(f"{title}:\n{quoted(_ends(text))}" for title, text in parts)


def _ends(text: str) -> str:
    """A failure is usually at the end of an output, so the middle is what is cut."""
    half = PROOF_BYTES // 2
    return text if len(text) <= PROOF_BYTES else f"{clipped(text, half)}\n{text[-half:]}"


def analyzers_section(findings: Sequence[Finding]) -> str:
    lines = [f"{shown_path(f.place)} ({f.members[0]}): {f.content}" for f in findings]
    if more := len(lines[ANALYZER_FINDINGS:]):
        lines[ANALYZER_FINDINGS:] = [f"And {more:,} more."]
    title = "The analyzers report these already (material). Add only what they miss"
    return section(title, quoted("\n".join(lines)), ANALYZER_BYTES)
