"""One answer to one question. It is a run, so a crash repeats none of its model calls."""

import re
from dataclasses import dataclass, replace

from council_bot.ask import answerer
from council_bot.council.answers import ANSWER, WrittenAnswer
from council_bot.council.history import History
from council_bot.council.material import entries
from council_bot.council.part_review import ModelSession, PartReview
from council_bot.council.siblings import withholding
from council_bot.council.verifier import ruled, verify
from council_bot.domain.finding import Dropped, Finding
from council_bot.domain.pull_request import PullRequest
from council_bot.domain.run import Answer, Outcome, Run
from council_bot.domain.verdict import Failure
from council_bot.errors import ConfigError
from council_bot.reports.words import verdict_of
from council_bot.review.briefing import conversation_on, material_for, parts_of
from council_bot.review.earlier import hold_to_stricter
from council_bot.review.statuses import holds_for
from council_bot.review.workflow import prepare
from council_bot.work.context import RunContext
from council_bot.work.review_input import PullInput
from council_bot.work.running import postpone_if_blocked, running, watched
from council_bot.work.subject import LinkedPulls

_ADDRESS = re.compile(r"(?<![\w`])@[^\s?]+|/(?:jira|council)[: ]ask\b", re.IGNORECASE)
_CODE = re.compile(r"`|\w[._/]\w|\w\(|[a-z][A-Z]|\bline \d")

EARLIER_ANSWERS = 3


async def recheck(review: PartReview, finding: Finding) -> tuple[Outcome, str]:
    """Only a refutation that quotes real code changes anything. Doubt leaves a finding as it is."""
    if finding.analyzer or any(claim.analyzer for claim in finding.claims):
        return "analyzer", ""
    if finding.reproduced:
        return "reproduced", ""
    # The code is the same as in the review, so the question is not whether a push fixed it.
    finding = finding.model_copy(update={"carried": False, "verifier_note": ""})
    ruling = (await verify(review, [finding])).get(finding.id)
    if ruling is None:
        return "unchecked", ""
    result = ruled(finding, ruling, review.session.source)
    if not isinstance(result, Dropped):
        return "stands", result.verifier_note or ruling.explanation
    # An author may not dismiss a veto, and so must not be able to argue one away either.
    return "needs_a_lead" if finding.meant_as_vetoes else "withdrawn", result.why


def withdraw(context: RunContext, review: Run, answer: Answer) -> None:
    """Drop the finding from its review, and decide again. It is safe to repeat."""
    verdict, disputed = verdict_of(review), answer.finding and answer.finding.id
    if finding := next((f for f in verdict.findings if f.id == disputed), None):
        verdict.findings.remove(finding)
        why = f"Checked again after a reply by {answer.asked_by}. {answer.why}"
        verdict.dropped.append(finding.dropped("refuted", why))
        hold_to_stricter(context, review)
        context.services.save(review, context.guard)


@dataclass(frozen=True)
class Question:
    """What a person asked the bot."""

    text: str  # with secrets masked
    asked_by: str
    finding_id: str | None = None

    @property
    def disputes(self) -> bool:
        """Whether it may hold evidence. One plain question, such as "Why?", holds none."""
        text = _ADDRESS.sub("", self.text).strip()
        is_one_question = text.endswith("?") and not re.search(r"[.!?:;]\s|\n", text)
        return not is_one_question or bool(_CODE.search(text))


def own_run(context: RunContext, pull: PullRequest) -> Run | None:
    runs = context.runs_of(pull.ref, "answer")
    return next((run for run in runs if run.comment_key == context.comment_key), None)


async def answer_question(
    context: RunContext, linked: LinkedPulls, pull: PullRequest, question: Question
) -> Run:
    """The finished run. It writes nothing to the pull request, and changes no verdict."""
    run = own_run(context, pull)
    if run and run.finished_at:
        return run
    inputs = _fetch(context, linked, pull)
    answer = (run and run.answer) or _new_answer(context, inputs.pull, question)
    if run is None:
        pull = inputs.pull
        said = conversation_on(context, pull, context.services.forges.of(pull.ref).comments(pull))
        run = context.new_run(kind="answer", target=pull.url, pull=pull, head=pull.head)
        run.earlier, run.answer, run.conversation = answer.review, answer, said
    with running(context, run):
        run.error = await watched(context, _converse(context, inputs, run, answer, question))
    return run


def _fetch(context: RunContext, linked: LinkedPulls, pull: PullRequest) -> PullInput:
    if not context.services.model:
        raise ConfigError("Only a model can answer a question, and the bot runs without one.")
    # People may ask about a draft, though the bot does not review one.
    ready = pull.model_copy(update={"draft": False})
    result = prepare(context, replace(linked, found=linked.found | {pull.ref.key: ready}))
    for inputs in result.inputs:
        if inputs.pull.ref == pull.ref:
            return inputs
    raise ConfigError(" ".join(run.error or "" for run in result.outcome.runs))


def _new_answer(context: RunContext, pull: PullRequest, question: Question) -> Answer:
    review = context.latest_review(pull.ref)
    findings = review.verdict.findings if review and review.verdict else []
    answer = Answer(
        asked_by=question.asked_by,
        question=question.text,
        background=_background(context, pull, review, question.finding_id),
        review=review.id if review else None,
        finding=next((f for f in findings if f.id == question.finding_id), None),
    )
    if answer.finding and question.disputes and not holds_for(review, pull):
        answer.outcome = "outdated"
    return answer


def _background(
    context: RunContext, pull: PullRequest, review: Run | None, about: str | None
) -> str:
    """The bot's last answers in the same place, and what its review says."""
    answers = [
        f"{run.answer.asked_by} asked: {run.question}\nThe bot answered: {run.answer.text}"
        for run in context.runs_of(pull.ref, "answer")
        if run.answer and run.answer.text and run.ticket == (context.ticket and context.ticket.key)
        if (run.answer.finding and run.answer.finding.id) in (about, None)
    ]
    if not (review and (verdict := review.verdict)):
        return "\n".join(["There is no review yet.", *reversed(answers[:EARLIER_ANSWERS])])
    dropped = sorted(verdict.dropped, key=lambda finding: finding.id != about)
    told = [
        f"The decision is {verdict.decision}. {verdict.reason}",
        *(h for h in verdict.holds if h != verdict.reason),
        *reversed(answers[:EARLIER_ANSWERS]),
        entries(verdict.findings),
        *(f"{f.id} at {f.place} was dropped: {f.content} {f.why}" for f in dropped),
    ]
    return "\n".join(filter(None, told))


async def _converse(
    context: RunContext, inputs: PullInput, run: Run, answer: Answer, question: Question
) -> str | None:
    """Fill in the answer. Returns why there is none, if so."""
    review, finding = _part_review(context, inputs, run, answer), answer.finding
    if finding and question.disputes and not answer.outcome:
        outcome = await recheck(review, finding)
        postpone_if_blocked(context, run)
        answer.outcome, answer.why = outcome
    sides = list(filter(None, [inputs.source, inputs.before]))
    written = await review.ask(
        "answer",
        "answer",
        answerer.ANSWERER,
        answerer.task_for(answer),
        WrittenAnswer,
        share=1,
        objection=lambda written: answerer.invented_places(written.text, *sides),
    )
    if isinstance(written, Failure):
        postpone_if_blocked(context, run)
        return written.why
    answer.text, answer.citations = written.text, answerer.citations_in(written.text, inputs.source)
    if finding and finding.side == "head" and not answer.citations:
        answer.citations = answerer.citations_in(finding.place, inputs.source)
    return None


def _part_review(context: RunContext, inputs: PullInput, run: Run, answer: Answer) -> PartReview:
    """What the members were shown of the part that the question is about, and the question."""
    history = History(inputs.checkout.change, inputs.source, conversation=run.conversation)
    withhold = withholding(inputs.pull, inputs.files, inputs.siblings)
    session = ModelSession(
        inputs.plan,
        context.services.config,
        inputs.source,
        context.services.conversations(run, context.guard, withhold),
        workspace=inputs.workspace,
        images=inputs.requirement.images,
        more_tools=(ANSWER,),
    )
    material = material_for(inputs, history)
    told = answerer.sections(answer.background, answer.question, material.window)
    material = replace(material, background=[*material.background, *told])
    about = answer.finding.file if answer.finding else None
    parts = parts_of(inputs, history) or [()]
    part = next((p for p in parts if any(file.path == about for file in p)), parts[0])
    return PartReview(session, material, part, "")
