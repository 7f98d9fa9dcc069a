"""One review of one change: analyse, deliberate, verify, decide."""

import asyncio
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from council_bot.change.definitions import Outline
from council_bot.change.listing import Part, listing
from council_bot.change.source import resolve_path
from council_bot.council import prompts
from council_bot.council import rules as remembered
from council_bot.council.answers import Ruling
from council_bot.council.criteria import (
    Evidence,
    after_its_proof,
    faults,
    judged,
    likely,
    unsearched,
)
from council_bot.council.decide import VALUES, awaits_a_person, decide
from council_bot.council.history import History
from council_bot.council.material import analyzers_section
from council_bot.council.merging import merge
from council_bot.council.objections import unexplained_votes
from council_bot.council.part_review import ModelSession, PartReview
from council_bot.council.plan import REQUIREMENTS_REVIEWER, judge_of
from council_bot.council.protocols import PROTOCOLS
from council_bot.council.siblings import withholding
from council_bot.council.similarity import same_problem
from council_bot.council.verifier import (
    claim_by_claim,
    execute,
    rechecked,
    ruled,
    verify,
    with_proof_run,
)
from council_bot.domain.finding import UNLISTED, Dropped, Finding
from council_bot.domain.run import Run
from council_bot.domain.verdict import Criterion, Verdict, Vote
from council_bot.errors import ConfigError, Refused, TooLarge
from council_bot.llm.tool import Runner, installed_path
from council_bot.review.analysis import analyse
from council_bot.review.briefing import criteria_so_far, material_for, parts_of
from council_bot.review.coverage import account_for_files
from council_bot.review.testimony import testimony_of, told_of_running
from council_bot.work.edits import applied, edit_for
from council_bot.work.guard import Guard, together
from council_bot.work.review_input import ReviewInput
from council_bot.work.runners import notes_on_runs, why_nothing_runs
from council_bot.work.running import Owner, Standalone, postpone_if_blocked, running, watched


async def _review_part(
    review: PartReview, carried: Sequence[Finding], history: History, inputs: ReviewInput
) -> list[Finding]:
    """Its members deliberate. Then their concerns and the carried ones are proved and verified."""
    runner, is_new = inputs.workspace.runner, partial(_is_new_code, inputs)

    async def run_proof(finding: Finding) -> Finding:
        if not _is_open(finding):
            return finding
        if finding.reproduced and (proof := finding.proof):
            now = await rechecked(finding, proof, runner) if history.edits_code else finding
            return history.as_fixed(now) if isinstance(now, Dropped) else now
        return await with_proof_run(finding, runner, is_new)

    if review.members:
        await PROTOCOLS[review.plan.protocol](review)
    rules = inputs.remembered
    found = [remembered.silenced(finding, rules) for finding in review.board.close()]
    carried = [remembered.carried_under(history.renewed(f, found), found, rules) for f in carried]
    silenced = [f for f in found if isinstance(f, Dropped)]
    findings = [
        *carried,
        *(f for f in silenced if not any(same_problem(old, f) for old in carried)),
        *filter(None, (history.sift(f) for f in found if f not in silenced)),
    ]
    unusable = [history.dismissed(f) or f if f.unusable else f for f in review.board.dropped]
    findings = await together(*map(run_proof, findings))
    concerns = [finding for finding in findings if _is_open(finding) and not finding.reproduced]
    rulings = await verify(review, concerns)
    return unusable + [
        await _ruled(each, ruling, history, runner) if finding in concerns else each
        for finding in findings
        for each, ruling in claim_by_claim(finding, rulings.get(finding.id))
    ]


async def _ruled(
    finding: Finding, ruling: Ruling | None, history: History, runner: Runner | None
) -> Finding:
    """An earlier veto needs a fix or a person, once the verifier has read what people say."""
    if dismissed := history.dismissed(finding, by_id=finding.carried):
        return dismissed  # it was split from a graver claim
    source = history.source
    cited = ruling.file if ruling and not ruling.stands else None
    if runner and ruling and cited and not resolve_path(source, cited):
        with suppress(Refused):  # the evidence may be the code of a dependency
            source = await runner.dependencies()
            ruling = ruling.model_copy(update={"file": installed_path(source, cited) or ""})
    result = remembered.despite_rules(finding, ruled(finding, ruling, source, history))
    refuted = isinstance(result, Dropped) and result.cause == "refuted"
    if ruling and refuted and finding.carried and finding.meant_as_vetoes and history.conversation:
        note = f"The verifier disagreed, but no new code fixes this veto. {ruling.explanation}"
        return finding.model_copy(update={"verifier_note": note})
    return result


def _is_open(finding: Finding) -> bool:
    return finding.needs_verifying and not isinstance(finding, Dropped)


def _is_new_code(inputs: ReviewInput, finding: Finding) -> bool:
    """Whether the change adds the file or the whole definition that the finding accuses."""
    file = inputs.checkout.change.by_path.get(finding.file or "")
    if file is None or finding.side == "base":
        return False
    if file.status == "added" or not (finding.line_start and inputs.before):
        return file.status == "added"
    outliner, old_path = inputs.workspace.outliner, file.old_path or file.path
    now = Outline(file.path, inputs.source.lines(file.path) or [], outliner)
    before = Outline(old_path, inputs.before.lines(old_path) or [], outliner)
    accused = now.around(finding.line_start)
    known = {definition.full_name for definition in before.definitions}
    return accused is not None and accused.kind != "value" and accused.full_name not in known


def without_broken_replacements(inputs: ReviewInput, findings: Sequence[Finding]) -> list[Finding]:
    """Every finding stays. One that loses its replacement says why in its suggestion."""
    return [_vetted(inputs, finding) for finding in findings]


def _vetted(inputs: ReviewInput, finding: Finding) -> Finding:
    mask = inputs.services.masker.mask
    try:
        if edit := edit_for(finding, inputs.source):
            old = inputs.checkout.head.read(edit.path)
            new = applied(edit, old, mask)
            if fault := inputs.services.syntax.new_error(edit.path, old or b"", new or b""):
                raise Refused(mask(f"With it, {edit.path} would no longer parse ({fault})."))
    except (Refused, TooLarge) as why:
        advice = f"{finding.suggestion} The proposed code is left out. {why}".strip()
        return finding.model_copy(update={"replacement": None, "suggestion": advice})
    return finding


async def review_change(
    owner: Owner,
    inputs: ReviewInput,
    run: Run,
    history: History | None = None,
    before_finish: Callable[[], None] = lambda: None,
) -> None:
    """Give the run its verdict, and finish it. What its journal holds is not asked again."""
    history = history or History(inputs.checkout.change, inputs.source)
    history = replace(history, files=inputs.files)
    run.plan, run.fingerprint, run.past = inputs.plan, inputs.fingerprint, inputs.checkout.past
    run.head, run.base = inputs.checkout.change.head, inputs.checkout.change.base
    run.requirement = inputs.requirement_digest
    run.notes, run.dismissals = list(inputs.notes), history.dismissals
    with running(owner, run):
        await watched(owner, _reach_verdict(inputs, run, owner.guard, history))
        postpone_if_blocked(owner, run)
        before_finish()


async def _reach_verdict(inputs: ReviewInput, run: Run, guard: Guard, history: History) -> None:
    services, plan = inputs.services, inputs.plan
    began, seconds_before = services.clock(), run.usage.seconds
    nobody = "no member has a file to read" if plan.model else "analyzers only"
    names = ", ".join(member.name for member in plan.members) or nobody
    services.progress(f"Run {run.id}: {plan.preset} ({names})", run.id)

    testifying = asyncio.ensure_future(testimony_of(inputs, run.id))
    try:
        analysis = await analyse(inputs)
        tests, notes_on_tests = await testifying
    finally:
        if testifying.cancel():
            await asyncio.wait([testifying])
    run.notes += [note for note in (*inputs.notes, *notes_on_tests) if note not in run.notes]
    told = partial(told_of_running, inputs, tests, notes_on_tests)
    reviews, heard = await _deliberate(inputs, run, guard, history, analysis.listed, told)
    analyzed = history.with_analyzers(analysis.listed, analysis.unlisted, analysis.was_not_checked)
    run.notes += analysis.notes_on_absent_scans(analyzed)
    criteria, notes = _criteria(inputs, reviews, history)
    criteria = await together(*(_with_proof_run(inputs, criterion) for criterion in criteria))
    if reviews:
        run.notes += [n for n in notes_on_runs(inputs.workspace.runner) if n not in run.notes]
    run.notes += notes
    findings = [*heard, *analyzed, *history.unresolved]
    findings += _objections(inputs, reviews, history, criteria)
    run.notes += [f.content for f in heard if f.category == UNLISTED and not f.serious]

    standing = merge([f for f in findings if not isinstance(f, Dropped)], plan.weights, plan.lead)
    standing = [remembered.with_its_rule(finding, inputs.remembered) for finding in standing]
    gone = [finding for finding in findings if isinstance(finding, Dropped)]
    dropped = {finding.id: finding for finding in gone}
    for each in history.dismissals:
        dropped.setdefault(each.finding.id, each.finding.dropped("dismissed", each.why))
    # Where the same words gave two entries one id, a hold is shown, or else the fix.
    dropped |= {f.id: f for f in gone if f.cause == "fixed"}
    dropped |= {f.id: f for f in gone if awaits_a_person(f)}
    stands = {finding.id for finding in standing}
    overview = next((review.board.overview for review in reviews if review.board.overview), "")
    failures = {failure.member: failure for s in reviews for failure in s.failures}
    evidence = Verdict(
        decision="incomplete",
        reason="",
        findings=without_broken_replacements(inputs, standing),
        dropped=[f for f in dropped.values() if f.id not in stands or awaits_a_person(f)],
        votes=_votes(inputs, reviews, standing, history),
        failed_members=list(failures.values()),
        files=account_for_files(inputs, reviews),
        criteria=criteria,
        tests=tests,
        sections=[section for review in reviews for section in review.sections],
        # Members who read only the latest push cannot say what the whole change does.
        overview=history.verdict.overview if history.narrow else overview,
        not_run=(why_nothing_runs(services, inputs.pull) or "") if reviews else "",
    )
    run.verdict = decide(plan, evidence)
    run.fixed = history.fixed(f for f in gone if f.id not in stands)
    run.usage.seconds = round(seconds_before + (services.clock() - began).total_seconds(), 2)


async def review_in_place(inputs: ReviewInput, run: Run, history: History | None = None) -> None:
    """Review a work tree, or go on with a run of it. Its files must be as that run saw them."""
    content = hashlib.sha256(listing(inputs.files).encode()).hexdigest()[:16]
    if run.plan and not (run.content == content and inputs.fits(run, resuming=True)):
        raise ConfigError(
            f"The files or the settings have changed since run {run.id}, so its answers no longer "
            "hold. Review again without --resume."
        )
    run.content = content
    if run.verdict and run.state == "done" and run.verdict.complete:
        run.plan = inputs.plan
        return
    await review_change(Standalone(inputs.services), inputs, run, history)


async def _deliberate(
    inputs: ReviewInput,
    run: Run,
    guard: Guard,
    history: History,
    analyzed: Sequence[Finding],
    told_of_tests: Callable[[], str],
) -> tuple[list[PartReview], list[Finding]]:
    """The review of each part, and their findings, both standing and dropped."""
    plan = inputs.plan
    judge = [m for m in plan.members if history.ticket_changed and m.name == REQUIREMENTS_REVIEWER]
    parts = parts_of(inputs, history) if plan.model else []
    whole = parts_of(inputs, history.for_criteria) if judge else []
    if not (parts or whole):
        return [], history.carried
    services = inputs.services
    withhold = withholding(inputs.pull, inputs.files, inputs.siblings)
    conversations = services.conversations(run, guard, withhold)
    session = ModelSession(
        inputs.plan,
        services.config,
        inputs.source,
        conversations,
        inputs.files,
        history.delta or (),
        partial(faults, criteria_so_far(inputs, history.for_criteria), places=_places(inputs)),
        inputs.workspace,
        inputs.requirement.images,
        guide=f"{prompts.MEMBERS}\n\n{prompts.PROOFS if inputs.workspace.runner else ''}".strip(),
    )
    programs = told_of_tests() if inputs.workspace.runner else ""
    showing = prompts.CRITERION_PROOFS if programs and likely(inputs.criteria) else ""
    guide = remembered.GUIDE if inputs.remembered else ""

    def reviews_of(parts: Sequence[Part], seen: History, *title: str) -> Iterator[PartReview]:
        material, shown = material_for(inputs, seen), {f.path for part in parts for f in part}
        known = analyzers_section([finding for finding in analyzed if finding.file in shown])
        background = [programs, showing, guide, *material.background, known]
        material = replace(material, background=background)
        for number, part in enumerate(parts, 1):
            which = [f"part {number} of {len(parts)}"] if len(parts) > 1 else []
            yield PartReview(session, material, part, ", ".join([*title, *which]))

    reviews = list(reviews_of(parts, history))
    for review in reviews:
        review.members = [member for member in review.members if member not in judge]
    judging = list(reviews_of(whole, history.for_criteria, "the changed ticket")) if whole else []
    for review in judging:  # one round, with nobody to discuss it
        review.members = judge
        review.plan = plan.model_copy(update={"protocol": "blackboard", "deliberate": False})
    homes = {file.path: review for review in reversed(reviews) for file in review.part}

    def carried_in(review: PartReview) -> list[Finding]:
        return [f for f in history.carried if homes.get(f.file or "", reviews[0]) is review]

    works = [_review_part(review, carried_in(review), history, inputs) for review in reviews]
    results = await together(*works, *(_review_part(s, [], history, inputs) for s in judging))
    findings = [finding for findings in results for finding in findings]
    return [*reviews, *judging], findings if reviews else [*history.carried, *findings]


def _objections(
    inputs: ReviewInput, reviews: list[PartReview], history: History, criteria: list[Criterion]
) -> list[Dropped]:
    """Earlier objections that still have no place, and votes for changes that give no reason."""
    votes = [vote for review in reviews for vote in review.board.votes.values()]
    failed = {failure.member for review in reviews for failure in review.failures}
    said = [f for s in reviews for f in (*s.board.findings(), *s.board.dropped)]
    bare = unexplained_votes(inputs.plan, votes, [*said, *history.carried], criteria)
    readers = set() if history.narrow else {vote.member for vote in votes} - failed
    earlier = history.still_unusable([*said, *bare], readers)
    return [*earlier, *(history.dismissed(vote) or vote for vote in bare)]


def _votes(
    inputs: ReviewInput, reviews: list[PartReview], standing: list[Finding], history: History
) -> list[Vote]:
    """A member's worst part is its vote."""
    cast = [vote for review in reviews for vote in review.board.votes.values()]
    asked = {member.name for review in reviews for member in review.members}
    silent = asked - {vote.member for vote in cast}
    cast += [vote for vote in history.votes_that_hold(standing, asked) if vote.member not in silent]
    return [
        min(own, key=lambda vote: (VALUES[vote.decision], vote.confidence))
        for member in inputs.plan.members
        if (own := [vote for vote in cast if vote.member == member.name])
    ]


def _criteria(
    inputs: ReviewInput, reviews: list[PartReview], history: History
) -> tuple[list[Criterion], list[str]]:
    """With a note on each ticket that has none."""
    if not (inputs.plan.model and inputs.pull):
        return [], []
    judgements = [judgement for review in reviews for judgement in review.board.judgements]
    judgements = [j for j in judgements if j.number - 1 not in inputs.withheld_criteria]
    asked = criteria_so_far(inputs, history.for_criteria)
    criteria = judged(asked, judgements, _places(inputs))
    voters = {vote.member for vote in _votes(inputs, reviews, [], history)}
    if asked and judge_of(inputs.plan) not in voters:
        return [*criteria, *unsearched(asked)], []
    keys = inputs.searched_tickets
    without = [key for key in keys if not any(c.ticket in (None, key) for c in criteria)]
    return criteria, [f"No acceptance criteria were found in {key}." for key in without]


async def _with_proof_run(inputs: ReviewInput, criterion: Criterion) -> Criterion:
    """An earlier review's proof runs again, as any push can undo what it showed."""
    proof, runner = criterion.proof, inputs.workspace.runner
    if not (proof and inputs.pull):
        return criterion
    head, base = await together(execute(proof, runner, "head"), execute(proof, runner, "base"))
    return after_its_proof(criterion, head, base, inputs.pull.ref.repository)


def _places(inputs: ReviewInput) -> list[Evidence]:
    own = [Evidence(inputs.pull, inputs.source)] if inputs.pull else []
    return [*own, *(Evidence(s.pull, s.source) for s in inputs.siblings if not s.pull.draft)]
