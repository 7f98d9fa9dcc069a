"""One round of fixes on a pull request: make and test them, then push or suggest one commit."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from council_bot.domain.pull_request import PullRequest
from council_bot.domain.run import Run
from council_bot.errors import ConfigError, HeadMoved, Refused, Unavailable
from council_bot.fix import report
from council_bot.fix.checks import why_no_checks
from council_bot.fix.commit import announce_fixes, commit_fixes
from council_bot.fix.draft import Draft
from council_bot.fix.prompts import Background, background_of
from council_bot.fix.runner import FixRunner, checks_for
from council_bot.fix.tasks import Task, is_update, undoes
from council_bot.review.pull import check_out, remote_of
from council_bot.work.context import RunContext
from council_bot.work.guard import with_retries
from council_bot.work.place import comment_once
from council_bot.work.review_input import PullInput
from council_bot.work.running import running, watched

HEAD_WAIT_SECONDS = 30  # a forge takes a moment to show a push


async def fix_round(
    context: RunContext,
    inputs: PullInput,
    tasks: Sequence[Task],
    before_push: Callable[[str], None],
) -> Run:
    """The run has a `commit` only if that was pushed. The caller holds the pull request's lease."""
    pull = inputs.pull
    context = context.pinned_to([pull])
    begun = (r for r in context.own_rounds(pull.ref) if r.head == pull.head and _is_for(r, tasks))
    run = next(begun, None) or context.new_run(
        kind="iterate", target=pull.url, pull=pull, head=pull.head, options=context.options or {}
    )
    if run.state == "done":
        return run
    run.patch.commit = None
    with running(context, run):
        what = f"{pull.ref.label} at {pull.head[:7]}"
        context.services.progress(f"Run {run.id}: fixing {what}", run.id)
        await _Round(context, inputs, run, before_push).make_and_deliver(tasks)
    return run


def _is_for(run: Run, tasks: Sequence[Task]) -> bool:
    """An update that changed nothing leaves the commit to a round of fixes, and the reverse."""
    if run.state == "done" and (is_update(run) or any(t.kind == "requirement" for t in tasks)):
        return [fix.finding for fix in run.patch.fixes] == [task.id for task in tasks]
    return True


@dataclass(frozen=True)
class _Round:
    context: RunContext
    inputs: PullInput
    run: Run
    before_push: Callable[[str], None]

    async def make_and_deliver(self, tasks: Sequence[Task]) -> None:
        context, inputs, pull, run = self.context, self.inputs, self.inputs.pull, self.run
        services, guard = context.services, context.guard
        obstacles = _why_no_push(context, inputs)
        needs_fixer = services.model and not all(task.edit for task in tasks)
        background = background_of(context, pull) if needs_fixer else Background()
        runner = FixRunner(context, inputs, run, inputs.checkout.head, not obstacles, background)
        draft = runner.draft
        doubts = await watched(context, runner.fix(tasks))
        run.notes, dialect = doubts, services.forges.of(pull.ref).dialect
        if any(fix.diff for fix in run.patch.fixes):
            await self._post(f"failed-fixes-{run.id}", report.failed_fixes(run, dialect))
        if not draft.changes:
            return
        run.notes = [*obstacles, *doubts, *([] if is_update(run) else self._reversals(draft))]
        run.patch.dry_run = not (guard.writes or run.notes)
        if guard.writes and not run.notes:
            run.notes = await self._push(draft)
        if not run.patch.commit:
            runner.hold_back()
            await self._post(f"suggestions-{run.id}", report.suggestions(run, dialect))

    def _reversals(self, draft: Draft) -> list[str]:
        git, remote = self.context.services.git, remote_of(self.context, self.inputs.pull)
        for parent, commit in bot_commits_at_head(self.context, self.inputs.pull):
            before, fixed = git.files(remote, parent), git.files(remote, commit)
            for path, new in draft.changes.items():
                if undoes(before.read(path), fixed.read(path), draft.originals[path], new):
                    what = f"The fix would undo the bot's own commit {commit[:7]} in {path}"
                    return [f"{what}. The findings conflict, so a person must decide."]
        return []

    async def _push(self, draft: Draft) -> list[str]:
        """Returns the reason if the push was refused."""
        context, pull, run = self.context, self.inputs.pull, self.run
        git, forge = context.services.git, context.services.forges.of(pull.ref)
        remote = remote_of(context, pull)
        try:
            commit = commit_fixes(context, self.inputs, run, draft.changes)
        except ConfigError as error:  # the key does not work
            return [str(error)]
        context.guard.check()
        # Saved first, so that the bot recognises its own commit if the worker dies after the push.
        run.patch.commit = commit
        context.services.save(run, context.guard)
        self.before_push(commit)
        try:
            # Git checks the head itself. A try whose answer was lost may have landed, so from here
            # on it is too late to cancel.
            write = context.guard.for_final_notice().write
            await with_retries(lambda: write(git.push, remote, commit, pull.head_branch, pull.head))
        except (HeadMoved, Refused) as error:
            run.patch.commit = None
            self.before_push(pull.head)
            if isinstance(error, HeadMoved):
                raise
            return [str(error)]
        await with_retries(lambda: announce_fixes(context, pull, run))
        for _ in range(HEAD_WAIT_SECONDS * 2):
            if forge.pull(pull.ref).head != pull.head:
                return []
            await asyncio.sleep(0.5)
        raise Unavailable(f"{pull.ref.label} does not show the pushed commit {commit[:7]} yet.")

    async def _post(self, marker: str, text: str) -> None:
        await with_retries(lambda: comment_once(self.context, self.inputs.pull, marker, text))


async def try_setup(context: RunContext, pull: PullRequest) -> None:
    """Raises `SetupFailed` now, rather than after a review has been paid for."""
    services, last = context.services.for_pull(pull), context.latest_review(pull.ref)
    if not (services.model and services.config.checks.setup) or (last and last.head == pull.head):
        return
    inputs = inputs_for(context, pull)
    if not _why_no_push(context, inputs):
        await watched(context, checks_for(inputs, inputs.checkout.head).set_up())


def inputs_for(context: RunContext, pull: PullRequest) -> PullInput:
    """The code and the settings of a pull request, for fixes that follow no review."""
    council = context.council_in(context.services.forges.repository_of(pull.ref))
    return PullInput(context.services, check_out(context, pull), council, context.flags, pull)


def bot_commits_at_head(context: RunContext, pull: PullRequest) -> list[tuple[str, str]]:
    """The fixes since a person's last commit or ship's last update, newest first.

    Each is given as its parent and its commit.
    """
    rounds = {run.patch.commit: run for run in context.runs_of(pull.ref, "iterate")}
    chain, commit = [], pull.head
    while (run := rounds.get(commit)) and run.head and not is_update(run):
        chain.append((run.head, commit))
        commit = run.head
    return chain


def _why_no_push(context: RunContext, inputs: PullInput) -> list[str]:
    """Each reason why the bot cannot push, with its remedy."""
    pull = inputs.pull
    forge, name = context.services.forges.of(pull.ref), pull.ref.repository
    reasons = [why_no_checks(inputs)]
    if pull.fork:
        reasons.append(f"Its branch is in the fork {pull.fork}. Open it from a branch of {name}.")
    elif forge.is_protected(name, pull.head_branch):
        reasons.append(f"The branch {pull.head_branch} is protected. Use another branch.")
    elif context.guard.writes and not forge.repository(name).can_push:
        reasons.append(f"The bot's token may not push to {name}. Give it write access.")
    return list(filter(None, reasons))
