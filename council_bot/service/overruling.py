"""`/jira:dismiss` and `/jira:override`: a person's word on a finding, or a lead's on a commit."""

import re
from collections.abc import Sequence
from contextlib import suppress

from council_bot.council.decide import with_dismissals
from council_bot.domain.finding import Dropped, Finding
from council_bot.domain.pull_request import PullRequest
from council_bot.domain.run import Dismissal, Override, Run
from council_bot.errors import ConfigError, Refused, TooLarge
from council_bot.reports import rules, words
from council_bot.reports.message import notice, paragraph
from council_bot.reports.pull import commit_status
from council_bot.review.earlier import hold_to_stricter
from council_bot.review.pull import check_out, diff_digest
from council_bot.review.statuses import holds_for
from council_bot.service.job import Job
from council_bot.service.review import answer_with_verdict, publish_changed
from council_bot.work.command_words import as_id, find_in_each
from council_bot.work.running import finish
from council_bot.work.subject import Subject

NOT_REVIEWED = "The council has not reviewed this commit."
_COMMIT = re.compile(r"[0-9a-f]{7,40}")


async def dismiss(job: Job) -> None:
    name, *reason = _with_id(job) or [""]
    if not reason:
        raise ConfigError("Give the finding's id and a reason: /jira:dismiss F-1a2b3c by design")
    if re.fullmatch(r"(?i)(and )?`?f-[0-9a-f]{6}\b.*", " ".join(reason)):
        raise ConfigError("Dismiss one finding in each comment, because each needs its own reason.")
    # The permission is checked before the acknowledgement, so that a refusal is posted only once.
    with suppress(ConfigError):  # an unknown id is reported after any running review has ended
        _find(job, job.latest_reviews(), name)
    await job.acknowledge()
    with job.subject() as subject:
        refs = [job.pull.ref] if job.pull else [pull.ref for pull in subject.pulls]
        found = _find(job, list(filter(None, map(job.context.latest_review, refs))), name)
        dismissal, *_ = [_dismiss(job, subject, *each, " ".join(reason)) for each in found]
        name, offer = dismissal.finding.id, rules.offer(dismissal)
        current = [
            run
            for run, _ in found
            for pull in subject.pulls
            if run.pull and run.pull.ref == pull.ref and holds_for(run, pull)
        ]
        where = f" in {len(found)} pull requests" if len(found) > 1 else ""
        preface = [paragraph([f"{name} is dismissed{where}. {offer}".strip()])]
        if current and (await publish_changed(job, subject, current, preface) or job.pull):
            done = notice("Dismissed.", f"{name} no longer counts.")
            await answer_with_verdict(job, current, [*done, paragraph([offer])] if offer else done)
        else:
            later = f"The next review will leave {name} out. {offer}"
            await job.post_notice("Dismissed.", later.strip())


def _with_id(job: Job) -> list[str]:
    """The command's words. In a finding's thread, that finding's id may be left out."""
    given, thread = job.request.arguments, job.thread()
    own = thread and thread.finding_id
    if not own or (given and (as_id(given[0]) == own or given[0].upper().startswith("F-"))):
        return given
    return [own, *given]


def _find(job: Job, runs: Sequence[Run], name: str) -> list[tuple[Run, Finding]]:
    """The same fault in two pull requests has one id. A veto in either of them needs a lead."""
    found = find_in_each(runs, name, dismissed_too=True)
    for run, finding in found:
        if finding.veto_claims and run.pull:
            job.require_lead_of(run.pull, "dismiss a veto")
    return found


def _dismiss(job: Job, subject: Subject, run: Run, finding: Finding, reason: str) -> Dismissal:
    assert run.verdict and run.plan
    known = {each.finding.id: each for each in run.dismissals}.get(finding.id)
    if known and isinstance(finding, Dropped) and finding.cause == "dismissed":
        return known
    dismissal = Dismissal(
        finding=finding,
        who=job.asked.author.name,
        reason=job.context.services.masker.mask(reason),
        at=job.request.created_at,
    )
    run.keep_decision()
    run.verdict = with_dismissals(run.verdict, [dismissal])
    run.dismissals.append(dismissal)
    hold_to_stricter(subject.context, run)
    job.context.services.save(run, subject.context.guard)
    if run.pull:
        job.records.update(run.pull.ref.key, dismissals=run.dismissals)
    return dismissal


async def override(job: Job) -> None:
    given = job.request.arguments
    first = given[0].lower().rstrip(".,:") if given else ""
    commit = first if _COMMIT.fullmatch(first) else ""
    if not (reason := " ".join(given[bool(commit) :])):
        raise ConfigError("Give a reason, as in: /jira:override The outage needs this fix today.")
    if job.restricted:
        raise ConfigError(
            "The reason is in a restricted comment, and it would show on the pull request. "
            "Give the command again in a comment that everyone may see."
        )
    await job.acknowledge()
    with job.subject() as subject:
        here = [p for p in subject.pulls if not job.pull or p.ref.key == job.pull.ref.key]
        pull = _choose(job, here, commit)
        run, passed = _override(job, subject, pull, reason, named=bool(commit))
        if not await publish_changed(job, subject, [run], ()) or job.pull:
            await job.answer(notice("Overridden.", words.overridden(passed)))


def _choose(job: Job, pulls: Sequence[PullRequest], commit: str) -> PullRequest:
    if not pulls:
        raise ConfigError("There is no pull request that is open and ready for review.")
    named = [pull for pull in pulls if pull.head.startswith(commit)]
    held = [pull for pull in named if not _council_passed(job.context.current_review(pull))]
    if len(held) == 1:
        return held[0]
    if named and not held:
        raise ConfigError("The council's status is green already, so there is nothing to override.")
    heads = ", ".join(f"{pull.ref.label} is at {words.short(pull.head)}" for pull in held or pulls)
    cause = "Several pull requests are held" if held else f"{commit} is not the latest commit"
    raise ConfigError(f"{cause}: {heads}. Name one commit, as in: {_example((held or pulls)[0])}")


def _council_passed(run: Run | None) -> bool:
    return bool(run and not run.passed_by and commit_status(run)[0] == "success")


def _override(
    job: Job, subject: Subject, pull: PullRequest, reason: str, *, named: bool
) -> tuple[Run, Override]:
    context, services, who = subject.context, job.context.services, job.asked.author
    job.require_lead_of(pull, job.command.what)
    run = context.current_review(pull)
    if run and run.passed_by:
        return run, run.passed_by
    # Otherwise a push right after the lead's comment would pass, although the lead never saw it.
    reviews = (each for each in context.runs_of(pull.ref) if holds_for(each, pull))
    if not (named or any(each.created_at <= job.request.created_at for each in reviews)):
        raise ConfigError(
            f"The council had not reviewed {words.short(pull.head)} against {pull.base_branch} "
            f"when you wrote this. To pass that commit all the same, name it: {_example(pull)}"
        )
    if run is None:
        run = context.new_run(target=pull.url, pull=pull, head=pull.head)
        finish(context, run, NOT_REVIEWED)
    run.override = Override(
        who=who.name,
        reason=services.masker.mask(reason),
        at=job.request.created_at,
        url=job.place.url,
        head=pull.head,
        base_branch=pull.base_branch,
    )
    diff = None
    with suppress(Refused, TooLarge):  # the override then holds for this commit alone
        diff = diff_digest(check_out(context, pull).change)
    context.guard.check_leases()
    job.records.update(pull.ref.key, override=run.override, overridden_diff=diff)
    services.save(run, context.guard)
    services.progress(f"{pull.ref.label}: {words.overridden(run.override)}", run.id)
    return run, run.override


def _example(pull: PullRequest) -> str:
    return f"/jira:override {words.short(pull.head)} REASON"
