"""What members are told about a change besides its code."""

from collections.abc import Sequence

from council_bot.change.split import Part, split
from council_bot.council.budget import BYTES_PER_TOKEN
from council_bot.council.finding import Dropped, Finding
from council_bot.council.history import History
from council_bot.council.material import (
    CHANGE_SHARE,
    SECTION_SHARE,
    SIBLINGS_SHARE,
    Material,
    quoted,
    rules_section,
    section,
)
from council_bot.council.siblings import described
from council_bot.council.verdict import Criterion
from council_bot.flows.review.subject import Subject


def criteria_so_far(subject: Subject, history: History) -> list[Criterion]:
    if history.narrow:
        return history.verdict.criteria
    return [Criterion(text=subject.services.masker.mask(text)) for text in subject.criteria]


def parts_of(subject: Subject, history: History) -> list[Part]:
    files = subject.files
    if history.narrow:
        files = list(filter(subject.is_readable, history.delta or ()))
    return split(files, int(_window(subject) * CHANGE_SHARE))


def material_for(subject: Subject, history: History) -> Material:
    window = _window(subject)
    size = int(window * SECTION_SHARE)

    def told(title: str, text: str) -> str:
        return section(title, quoted(subject.services.masker.mask(text)), size)

    ticket, pull = subject.ticket, subject.pull
    criteria = [
        f"{number}. {criterion.text}" + (f" (so far: {criterion.state})" if history.narrow else "")
        for number, criterion in enumerate(criteria_so_far(subject, history), 1)
    ]
    standing = [finding for finding in history.carried if not isinstance(finding, Dropped)]
    background = [
        rules_section(subject.rules, size),
        told("The ticket (material)", f"{ticket.summary}\n{ticket.description}" if ticket else ""),
        told("Acceptance criteria (material)", "\n".join(criteria)),
        told("The pull request (material)", f"{pull.title}\n{pull.body}" if pull else ""),
        told(
            "The ticket's merged pull requests, which may have met criteria (material)",
            "\n".join(merged.title for merged in subject.merged),
        ),
        section(
            "The ticket's other pull requests (material). Check that this one fits them. "
            "Report only on this one, and never quote their code in a finding",
            described(subject.siblings, int(window * SIBLINGS_SHARE)),
            window,
        ),
        told(
            "The council's earlier advice. It is rechecked apart: do not repeat or reverse it",
            _advice(standing),
        ),
        told(
            "Dismissed by a person. Do not raise again",
            _advice([dismissal.finding for dismissal in history.dismissals]),
        ),
    ]
    return Material(background, subject.checkout.change.files, window, history.narrow)


def _advice(findings: Sequence[Finding]) -> str:
    return "\n".join(f"{f.place}: {f.content} {f.suggestion}".strip() for f in findings)


def _window(subject: Subject) -> int:
    return subject.services.config.limits.context_tokens * BYTES_PER_TOKEN
