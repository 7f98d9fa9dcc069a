"""Acceptance criteria, judged on evidence from any of a ticket's pull requests. Pure."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from council_bot.change.source import Source
from council_bot.council.answers import Judgement
from council_bot.council.grounding import find_quote
from council_bot.domain.finding import Execution
from council_bot.domain.pull_request import PullRequest
from council_bot.domain.verdict import Criterion

PROOF_OUTPUT_CHARS = 200


class Evidence(NamedTuple):
    pull: PullRequest
    source: Source


class Candidate(Criterion):
    """A statement of a ticket that the markup does not mark. A ruling makes it a criterion."""

    prose: bool  # it is in no list or table, and under no heading


def without_candidates(criteria: Iterable[Criterion]) -> list[Criterion]:
    return [criterion for criterion in criteria if not isinstance(criterion, Candidate)]


def likely(criteria: Iterable[Criterion]) -> bool:
    """Whether the ticket has criteria, or a layout that may hold some."""
    return not all(isinstance(each, Candidate) and each.prose for each in criteria)


def judged(
    criteria: Sequence[Criterion], judgements: Sequence[Judgement], places: Sequence[Evidence]
) -> list[Criterion]:
    """A criterion that nobody judged keeps the state that it came with. A candidate goes."""
    return without_candidates(_ruled(criteria, judgements, places))


def unsearched(criteria: Sequence[Criterion]) -> list[Criterion]:
    """For a review in which nobody looked at the candidates, one entry that stands for them."""
    text = "Any acceptance criteria in the ticket's description, which no reviewer has searched."
    tickets = (each.ticket for each in criteria if isinstance(each, Candidate) and not each.prose)
    return [Criterion(text=text, judged=False, ticket=key) for key in dict.fromkeys(tickets)]


def after_its_proof(criterion: Criterion, head: Execution, base: Execution, home: str) -> Criterion:
    """What the proof did outweighs what the member said. It ran in the repository `home`."""
    assert criterion.proof
    proof = criterion.proof.model_copy(update={"head": head, "base": base})
    update: dict[str, object] = {"proof": proof, "evidence": None}
    decided = {"judged": True, "repository": criterion.repository or home}
    if head.result == "failed":
        said = " ".join(head.output.split())[-PROOF_OUTPUT_CHARS:]
        why = f"Its proof fails on the new code. {said}".strip()
        update |= decided | {"state": "unmet", "explanation": why}
    elif (head.result, base.result) == ("passed", "failed"):
        why = criterion.explanation if criterion.state == "met" else ""
        update |= decided | {"state": "met", "explanation": why, "evidence": "shown"}
    return criterion.model_copy(update=update)


def faults(
    criteria: Sequence[Criterion], judgements: Sequence[Judgement], places: Sequence[Evidence]
) -> list[str]:
    """What the member who rules on them must mend in its answer."""
    result = enumerate(_ruled(criteria, judgements, places), 1)
    left = [str(n) for n, each in result if not (each.judged or isinstance(each, Candidate))]
    ask = 'Rule on each in `criteria`. "met" needs a `file` and an exact `quote` from it.'
    return [f"These criteria have no usable ruling: {', '.join(left)}. {ask}"] if left else []


def _ruled(
    criteria: Sequence[Criterion], judgements: Sequence[Judgement], places: Sequence[Evidence]
) -> Iterator[Criterion]:
    for number, criterion in enumerate(criteria, 1):
        views = [_grounded(criterion, j, places) for j in judgements if j.number == number]
        yield strongest(views or [criterion])


def combined(views: Iterable[Criterion]) -> dict[str, Criterion]:
    """The strongest view of each criterion, by its id."""
    best: dict[str, Criterion] = {}
    for view in views:
        best[view.id] = strongest([best.get(view.id, view), view])
    return best


def strongest(views: Sequence[Criterion]) -> Criterion:
    """Met in one place is met. Where each view saw a part, unmet outweighs unclear."""
    order = ("met", "unmet", "unclear")
    return min(
        views, key=lambda v: (order.index(v.state), not v.judged, not v.evidence, not v.explanation)
    )


def in_own_words(agreed: Criterion, own: Criterion) -> Criterion:
    """What was said of another pull request may quote its code, and so stays off this one."""
    explanation = own.explanation if own.state == agreed.state else ""
    update = {"explanation": explanation, "ticket": own.ticket, "proof": own.proof}
    return agreed.model_copy(update=update)


def _grounded(asked: Criterion, judgement: Judgement, places: Sequence[Evidence]) -> Criterion:
    criterion = Criterion(
        text=asked.text,
        ticket=asked.ticket,
        state=judgement.state,
        explanation=judgement.explanation,
        proof=None if judgement.state == "unmet" else judgement.proof,
    )
    for pull, source in places:
        if found := find_quote(source, judgement.file, judgement.quote):
            path, line = found
            url = pull.line_url(path, line)
            update = {"repository": pull.ref.repository, "file": path, "line": line, "url": url}
            return criterion.model_copy(update=update)
    if judgement.state != "met":
        return criterion
    why = "It was called met, on evidence that is not in the code."
    return criterion.model_copy(update={"state": "unclear", "explanation": why, "judged": False})
