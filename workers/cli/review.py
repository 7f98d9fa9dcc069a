"""`council-bot review`: of files on this machine, of a past change, or of open pull requests."""

import os
import sys
from pathlib import Path

from council_bot.config.load import REPOSITORY_CONFIG
from council_bot.domain.pull_request import PullRequest, RemoteRef
from council_bot.domain.run import Run
from council_bot.errors import ConfigError, Refused
from council_bot.reports import terminal
from council_bot.reports.layout import single_outcome
from council_bot.reports.words import short
from council_bot.review.change import review_in_place
from council_bot.review.coverage import estimate
from council_bot.review.local import LocalReview
from council_bot.review.publishing import publish
from council_bot.review.pull import reusable_run
from council_bot.review.workflow import prepare, review_pull_requests
from council_bot.work.context import RunContext
from council_bot.work.review_input import ReviewInput
from council_bot.work.subject import Subject
from integrations.git.base import Push
from integrations.git.history import PastCommits
from integrations.git.local import local_checkout
from workers.cli.output import exit_code, progress, show_outcome, show_plans
from workers.cli.session import (
    CommandOptions,
    Session,
    blind_input,
    config_file_in,
    with_todays_exclusions,
)


def run_review(session: Session, pre_push: bool) -> int:
    if session.options.target is None:
        session = session.with_options(target=".", changed_only=True)
    options = session.options
    if options.kind != "path" and (options.more_paths or options.reads != "work tree"):
        raise ConfigError(
            f"{options.target} is not a path. Only paths can be reviewed several at once, or "
            "with --staged, --committed or --pre-push."
        )
    if pre_push and not session.resumed:
        pushes = {push.local_commit: push for push in _pushes() if push.local_commit.strip("0")}
        if not pushes:
            progress("This push sends no commit, so there is nothing to review.")
        return max((_review_path(session.with_options(push=p)) for p in pushes.values()), default=0)
    if options.may_name_commits:
        return _review_commits(session)
    return _review_path(session) if options.kind == "path" else _review_remote(session)


def _review_remote(session: Session) -> int:
    services = session.services(session.sarif_files(None))
    context, linked = session.open_target(services, closed_too=True)
    if session.options.kind == "pull" and not linked.ready:
        return _review_closed_pull(session, context, *linked.found.values())
    if not linked.ready:
        raise ConfigError(linked.why_none(context.the_ticket.key))
    if session.options.dry_run:
        prepared = prepare(context, linked)
        if failed := prepared.outcome.runs:
            raise ConfigError(failed[0].error)
        plans = [estimate(each).reusing(reusable_run(context, each)) for each in prepared.inputs]
        return show_plans(plans, session.form)
    with Subject.leased(context, linked) as subject:
        return session.run(_review_and_post(session, subject))


async def _review_and_post(session: Session, subject: Subject) -> int:
    context, result = subject.context, await review_pull_requests(subject)
    try:
        await publish(context, result)
        if session.options.auto_fix or session.options.fix_dry_run:
            from workers.cli.iterate import fix_pulls

            await fix_pulls(context, session.options, result)
    finally:
        show_outcome(result.outcome, session.form)  # it was paid for, even if it was not posted
    if result.refusals:
        raise Refused(" ".join(result.refusals))
    return exit_code(result.outcome)


def _pushes() -> list[Push]:
    env = os.environ
    if env.get("PRE_COMMIT"):  # it has read git's lines itself, and passes one on
        ref = env.get("PRE_COMMIT_LOCAL_BRANCH", "HEAD")
        remote = env.get("PRE_COMMIT_REMOTE_BRANCH", ""), env.get("PRE_COMMIT_FROM_REF", "")
        return [Push(ref, env.get("PRE_COMMIT_TO_REF", ref), *remote)]
    rows = [[]] if sys.stdin.isatty() else [r.rsplit(maxsplit=3) for r in sys.stdin if r.strip()]
    if any(len(row) != len(Push._fields) for row in rows):
        raise ConfigError(
            "--pre-push reads the lines that git gives to a pre-push hook. "
            "Outside of that hook, use --committed."
        )
    return [Push(*row) for row in rows]


def _review_path(session: Session) -> int:
    options, resumed = session.options, session.resumed
    if options.post:
        raise ConfigError("--post does not work with a path. Give a pull request or an issue key.")
    fixes = options.auto_fix or options.fix_dry_run
    if fixes and options.reads != "work tree":
        raise ConfigError(
            "Fixes are made in the work tree, which this review does not read. "
            "Leave out --staged, --committed or --pre-push to have them made."
        )
    paths = [Path(path).absolute() for path in (options.target or ".", *options.more_paths)]
    target, *more = map(str, paths)
    options = options.model_copy(update={"target": target, "more_paths": more})
    session.wiring.start_loading()
    local = local_checkout(
        *paths,
        changed_only=options.changed_only,
        diff_base=options.diff_base,
        reads=options.reads,
        push=options.push and Push(*options.push),
    )
    services = session.services(session.sarif_files(local.root))
    services, council = session.in_clone(services, local.root)
    inputs = ReviewInput(services, local.checkout, council, options.flags)
    description = services.masker.mask(local.reading.description)
    told = {"description": description, "notes": inputs.notes[:]}
    review = LocalReview(inputs, local.reading.model_copy(update=told), local.trees, resumed)
    untracked = [f.path for f in inputs.files if inputs.source.real_name(f.path) in local.untracked]
    sent = [terminal.untracked(untracked)] if untracked and inputs.plan.model else []
    inputs.notes += sent
    reused = None if fixes or options.sarif else review.reusable()
    if options.dry_run:
        plan = estimate(inputs, review.history).reusing(reused)
        return show_plans([plan.model_copy(update={"read": description})], session.form)

    run = reused or resumed or services.new_run(target=", ".join(map(str, paths)))
    if reused:
        progress(f"Nothing has changed since run {run.id}. Add --fresh to review again.")
    else:
        # All this is said before anything is sent or paid for, so that there is time for Ctrl-C.
        if local.checkout.change.base is None and local.under == ("",):
            progress(terminal.whole_repository(estimate(inputs, review.history)))
            if review.reading.reads == "work tree":
                progress("To review only your branch, run `council-bot review` without a path.")
        for note in sent:
            progress(note)
        run.options = options.model_dump(mode="json")
        session.run(review.review(run))
    if fixes:
        from workers.cli.iterate import fix_work_tree

        session.run(fix_work_tree(inputs, run, local, write=not options.fix_dry_run))
    return _show(session, run, reused=bool(reused))


def _review_commits(session: Session) -> int:
    target, repository = str(session.options.target), session.options.repository
    unknown = ConfigError(
        f"{target} does not exist, and is no commit or range of the repository that you are in. "
        "Name a file or folder in a repository, or a commit."
    )
    try:
        commits = PastCommits(Path(repository or "."))
    except ConfigError:
        if repository:
            raise
        raise unknown from None
    if not (ends := commits.ends(target)):
        raise unknown
    _refuse_other_flags(session.options, "a commit or a range")
    base, head = ends
    session.wiring.start_loading()
    checkout = commits.checkout(base, head)
    services = session.services(session.sarif_files(commits.root))
    services, council = session.in_clone(services, commits.root)
    council = with_todays_exclusions(council, config_file_in(commits.root))
    inputs = blind_input(services, checkout, council, session.options.flags, commits.root)
    # A name such as HEAD may mean another commit when the run is resumed.
    fixed = {"target": f"{base}..{head}" if base else head, "repository": str(commits.root)}
    span = f"{short(base)}..{short(head)}" if ".." in target and base else short(head)
    progress(f"Reading {'the range' if '..' in target else 'the one commit'} {span}, as it was.")
    return _review_past(session.with_options(**fixed), inputs, f"{commits.root} at {span}")


def _review_closed_pull(session: Session, context: RunContext, pull: PullRequest) -> int:
    options, git = session.options, session.wiring.git
    if session.resumed and session.resumed.pull:
        raise ConfigError(
            f"{pull.ref.label} was {pull.state} after run {session.resumed.id} began. "
            "Review it again without --resume."
        )
    _refuse_other_flags(options, f"{pull.ref.label}, which is {pull.state}")
    forges = context.services.forges
    forge, council = forges.of(pull.ref), context.council_in(forges.repository_of(pull.ref))
    progress(f"Fetching {pull.ref.label}, which is {pull.state}, at {short(pull.head)}")
    base = RemoteRef(forge.remote(pull.ref.repository), f"refs/heads/{pull.base_branch}")
    checkout = git.closed(base, forge.head_ref(pull), pull.head, pull.last_base)
    if tip := git.tip(base.remote, pull.base_branch):
        today = git.files(base.remote, tip).read(REPOSITORY_CONFIG)
        council = with_todays_exclusions(council, today)
    # People edit these after a merge, often to say what went wrong.
    bare = pull.model_copy(update={"title": "", "body": "", "labels": ()})
    inputs = blind_input(context.services, checkout, council, options.flags, pull=bare)
    inputs.notes.append(
        f"This pull request is {pull.state}. Its description and its tickets were not read, "
        "because they may have changed since."
    )
    return _review_past(session, inputs, pull.url)


def _review_past(session: Session, inputs: ReviewInput, target: str) -> int:
    """The run names no pull request and no branch, so no other review goes on from it."""
    if session.options.dry_run:
        return show_plans([estimate(inputs)], session.form)
    run = session.resumed or inputs.services.new_run(target=target)
    run.options = session.options.model_dump(mode="json")
    session.run(review_in_place(inputs, run))
    return _show(session, run)


def _show(session: Session, run: Run, *, reused: bool = False) -> int:
    outcome = single_outcome(run)
    outcome.reused = {run.id} if reused else set()
    show_outcome(outcome, session.form)
    return exit_code(outcome)


def _refuse_other_flags(options: CommandOptions, what: str) -> None:
    given = {
        "--post": options.post,
        "--auto-fix": options.auto_fix,
        "--fix-dry-run": options.fix_dry_run,
        "--diff-base": options.diff_base,
    }
    if flag := next((flag for flag, value in given.items() if value), None):
        raise ConfigError(
            f"{flag} does not work with {what}. A past change is only read as it was, and "
            f"nothing is posted. Leave {flag} out."
        )
