"""Merging a ticket's pull requests: their order, a stack's next target, and a person's approval."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from shlex import quote

from council_bot.change.diff import Change
from council_bot.domain.pull_request import Opinion, PullRef, PullRequest, is_stacked_on
from council_bot.domain.run import Run
from council_bot.domain.shipment import Shipment, Waiting
from council_bot.errors import ConfigError, CouncilError, NotFound, Refused, Unavailable
from council_bot.reports import words
from council_bot.review import statuses
from council_bot.review.pull import check_out, remote_of
from council_bot.ship import report
from council_bot.ship.building import was_built
from council_bot.work.context import RunContext
from council_bot.work.guard import with_retries
from council_bot.work.permissions import why_no_writer
from council_bot.work.subject import LinkedPulls
from council_bot.work.ticket import move

MERGE_TRIES = 5  # some forges say "try again later" of a merge that will never go through
PATHS_SHOWN = 5


def merge(
    context: RunContext, shipment: Shipment, pulls: Sequence[PullRequest], only: Collection[str]
) -> None:
    """Merge pull requests that the council has approved, at the approved commits.

    `only` has the keys of those to merge now. All of them need their approvals even then.
    Where the target branch has a merge queue, it enqueues the pull request and waits.
    """
    if lacks_approval(context, shipment, pulls):
        if shipment.enqueued:  # someone has objected since then
            leave_queues(context, shipment)
            shipment.enqueued = []
        raise Waiting("a person's approval")
    context.pinned_to(pulls).guard.check()  # so that no part is merged if another has changed
    forges = context.services.forges
    if any(forges.of(pull.ref).ci(pull).state in ("pending", "failed") for pull in pulls):
        raise Waiting("CI")  # it ran again, or the forge shows a check only after the review
    queued = False
    for pull in (pull for pull in pulls if pull.ref.key in only):
        try:
            merged = _merge_or_enqueue(context.pinned_to([pull]), shipment, pull)
        except (Refused, Unavailable) as error:
            shipment.merge_tries += 1
            if isinstance(error, Unavailable) and shipment.merge_tries < MERGE_TRIES:
                raise Waiting("the forge to merge") from error
            raise CouncilError(
                f"The forge would not merge {pull.ref.label}. Look there for a conflict, or for a "
                f"rule of {pull.base_branch} that is not met.\n{error}"
            ) from error
        if merged:
            shipment.note(report.merged(pull))
        queued = queued or not merged
        shipment.merge_tries = 0
    if queued:
        raise Waiting("the merge queue")


def _merge_or_enqueue(context: RunContext, shipment: Shipment, pull: PullRequest) -> bool:
    """True once it is merged, and False while it is in a merge queue."""
    services, guard, repository = context.services, context.guard, pull.ref.repository
    forge = services.forges.of(pull.ref)
    entries = forge.merge_queue(repository, pull.base_branch)
    if entries is None:
        guard.write(forge.merge, pull, context.project.ship.merge_method)
        return True
    which = f"{pull.ref.key} {pull.head} {pull.base_branch}"
    if pull.ref.key not in {entry.ref.key for entry in entries}:
        if forge.pull(pull.ref).state == "merged":
            return True
        if which in shipment.enqueued:
            raise CouncilError(
                f"{pull.ref.label} left the merge queue of {pull.base_branch} without a merge. "
                "Its page says why, such as a check that failed in the queue."
            )
        guard.write(forge.enqueue, pull)
    if which not in shipment.enqueued:
        shipment.enqueued.append(which)
        where = "back in" if pull.ref.label in shipment.dequeued else "in"
        shipment.note(f"{pull.ref.label} is {where} the merge queue at {words.short(pull.head)}.")
        services.state.remember(statuses.queue_key(repository), "1")
    # The poller does this too, but the command `ship` may run without one.
    for status in statuses.statuses_due(services.archive, pull.base_branch, entries):
        guard.write(forge.set_queue_status, repository, *status)
    return False


async def move_merged_ticket(context: RunContext, linked: LinkedPulls) -> str | None:
    """Make the `merged` transition, and return its status. Raises if the ticket has to stay."""
    if not (context.ticket and (status := context.project.transitions.merged)):
        return None
    if not (context.guard.writes and context.council.jira.sync_enabled):
        return None
    reviews = filter(None, (context.latest_review(pull.ref) for pull in linked.found.values()))
    last = max(reviews, key=lambda run: run.created_at, default=None)
    if last and any(each.state == "unmet" for each in words.verdict_of(last).criteria):
        raise Refused(f"An acceptance criterion is open. Move it to {status} once that is met.")
    await move(context.pinned_to([]), status)
    return status


def leave_queues(context: RunContext, shipment: Shipment) -> None:
    """A merge queue would otherwise merge the pull requests of a run that has stopped."""
    # `enqueued` is empty after a new command, and if a worker died before it saved the run.
    if not (context.guard.writes and (shipment.enqueued or shipment.phase == "merge")):
        return
    for ref in shipment.seen:
        try:
            _leave_queue(context.for_final_notice(), shipment, ref)
        except (Refused, Unavailable) as error:
            if any(which.startswith(f"{ref.key} ") for which in shipment.enqueued):
                shipment.note(
                    f"{ref.label} may still be merged, because the bot could not take it out of "
                    f"the merge queue. Remove it on its page.\n{error}"
                )


def _leave_queue(context: RunContext, shipment: Shipment, ref: PullRef) -> None:
    forge = context.services.forges.of(ref)
    pull = forge.pull(ref)
    entries = forge.merge_queue(ref.repository, pull.base_branch) or []
    if pull.state == "merged":
        shipment.note(report.merged(pull))
    elif ref.key in {entry.ref.key for entry in entries}:
        context.guard.write(forge.dequeue, pull)
        shipment.dequeued.append(ref.label)
        shipment.note(f"Took {ref.label} out of the merge queue.")


def lacks_approval(context: RunContext, shipment: Shipment, pulls: Sequence[PullRequest]) -> bool:
    """A person's objection blocks any merge. Code that the bot wrote needs an approval too."""
    by_pull = [(pull, _opinions(context, shipment, pull)) for pull in pulls]
    # One who has withdrawn an early approval may give it again, and then it counts.
    current = {name for pull, opinions in by_pull for name in _undated(pull, opinions)}
    shipment.early_approvers = sorted(current.intersection(shipment.early_approvers))
    for pull, opinions in by_pull:
        if not all(opinion.approves for opinion in opinions):
            return True
        at_head = any(opinion.commit == pull.head for opinion in opinions)
        since_head = _undated(pull, opinions).difference(shipment.early_approvers)
        if not (at_head or since_head) and _bot_wrote(context, pull):
            return True
    return False


def undated_approvers(
    context: RunContext, shipment: Shipment, pulls: Sequence[PullRequest]
) -> list[str]:
    """Those who approve now, on a forge that does not say of which commit."""
    by_pull = (_undated(pull, _opinions(context, shipment, pull)) for pull in pulls)
    return sorted(name for names in by_pull for name in names)


def _opinions(context: RunContext, shipment: Shipment, pull: PullRequest) -> list[Opinion]:
    """An approval counts only if a writer gave it. On some forges, any reader can approve."""
    counted = []
    for opinion in context.services.forges.of(pull.ref).opinions(pull):
        login = opinion.author_id or opinion.author
        if opinion.approves and (why := why_no_writer(context, pull, login)):
            note = f"The approval of {opinion.author} does not count for {pull.ref.label}. {why}"
            context.services.progress(note)
            shipment.note(note)
        else:
            counted.append(opinion)
    return counted


def _undated(pull: PullRequest, opinions: Sequence[Opinion]) -> set[str]:
    return {f"{pull.ref.key} {o.author}" for o in opinions if o.approves and o.commit is None}


def _bot_wrote(context: RunContext, pull: PullRequest) -> bool:
    fixed = any(run.patch.commit for run in context.runs_of(pull.ref, "iterate"))
    return fixed or was_built(context, pull)


def require_complete_merge(context: RunContext, linked: LinkedPulls) -> None:
    """Raise, with every reason, if a part of the ticket would not reach the target branch."""
    if reasons := list(_left_behind(context, linked)):
        raise ConfigError("\n".join(reasons))


def _left_behind(context: RunContext, linked: LinkedPulls) -> Iterator[str]:
    for pull in linked.found.values():
        label, base = pull.ref.label, pull.base_branch
        if pull.state == "open" and pull.draft:
            yield (
                f"{label} is a draft, and the bot does not merge only a part of a ticket. "
                "Mark it as ready, or close it."
            )
        elif pull.state == "closed" or not (parent := _stacked_on(context, linked, pull)):
            continue
        elif pull.state == "open" and parent.state != "closed" and parent.ref.key in linked.found:
            if _below(context, linked, pull)[-1].ref.key == pull.ref.key:
                yield (
                    f"{label} targets {base}, and the pull requests from there lead back to its "
                    "own branch. Change the target of one of them."
                )
        elif pull.state == "open":
            first = f"Merge {parent.ref.label} first, then change" if parent.state == "open" else ""
            yield (
                f"{label} targets {base}, which is the branch of {parent.ref.label}, so a merge "
                f"would not put it on {parent.base_branch}. {first or 'Change'} the target of "
                f"{label} to {parent.base_branch}."
            )
        elif not _is_merged_with(context, linked, parent):
            yield (
                f"{label} was merged into {base}, which is the branch of {parent.ref.label}, and "
                f"has not reached {parent.base_branch}. Merge {base} into {parent.base_branch}."
            )


def _is_merged_with(context: RunContext, linked: LinkedPulls, parent: PullRequest) -> bool:
    """Whether all that was merged into its branch is merged with it, now or earlier."""
    if parent.state != "merged":
        return parent.state == "open" and parent.ref.key in linked.found
    tip = context.services.git.tip(remote_of(context, parent), parent.head_branch)
    return tip in (None, parent.head)


def targets(linked: LinkedPulls) -> list[str]:
    """The branches that the ticket ends on, once `require_complete_merge` has passed."""
    pulls = [pull for pull in linked.found.values() if pull.state != "closed"]
    last = [pull for pull in pulls if not any(is_stacked_on(pull, other) for other in pulls)]
    return sorted({pull.base_branch for pull in last})


def next_to_merge(context: RunContext, linked: LinkedPulls) -> list[PullRequest]:
    """The bottom of each stack. What nothing waits for goes last, and all at once."""
    parents = {pull.ref.key: _stacked_on(context, linked, pull) for pull in linked.ready}
    awaited = {parent.ref.key for parent in parents.values() if parent}
    free = [pull for pull in linked.ready if not parents[pull.ref.key]]
    return [pull for pull in free if pull.ref.key in awaited] if awaited else free


def recall_merged(context: RunContext, shipment: Shipment, linked: LinkedPulls) -> None:
    """Add the merged ones that no link leads to. Without them, a child's target looks final."""
    forges = context.services.forges
    for ref in [ref for ref in shipment.seen if ref.key not in linked.found]:
        if (pull := forges.of(ref).pull(ref)).state == "merged":
            linked.add(pull)
    shipment.seen = [pull.ref for pull in linked.found.values()]
    shipment.merged_pulls = [pull.ref.key for pull in linked.merged]


def merged_parents(
    context: RunContext, linked: LinkedPulls, pull: PullRequest
) -> list[PullRequest]:
    """The ticket's merged pull requests right below it. The last one's target is its new target."""
    if not any(is_stacked_on(pull, other) for other in linked.merged):
        return []
    return list(takewhile(linked.merged.__contains__, _below(context, linked, pull)))


def former_parent(linked: LinkedPulls, run: Run | None) -> PullRequest | None:
    """The merged pull request that the reviewed one was stacked on at the time."""
    pull = run.pull if run else None
    return next((each for each in linked.merged if pull and is_stacked_on(pull, each)), None)


async def retarget(context: RunContext, pull: PullRequest, base: str) -> PullRequest:
    """The verdict goes first, so that it never stands for a target that it was not given for."""
    forge, context = context.services.forges.of(pull.ref), context.pinned_to([])
    await statuses.withdraw_verdicts(context, [pull.model_copy(update={"base_branch": base})])
    try:
        await with_retries(lambda: context.guard.write(forge.retarget, pull, base))
    except Refused as error:
        statuses.set_commit_status(
            context, pull, "error", f"Its target could not be changed to {base}."
        )
        raise CouncilError(
            f"The forge would not change the target of {pull.ref.label} to {base}. "
            f"Change it yourself.\n{error}"
        ) from error
    return pull.model_copy(update={"base_branch": base})


def _below(context: RunContext, linked: LinkedPulls, pull: PullRequest) -> list[PullRequest]:
    """Its parent, that one's parent, and so on. In a circle, it is itself the last."""
    below: dict[str, PullRequest] = {}
    while (parent := _stacked_on(context, linked, pull)) and parent.ref.key not in below:
        below[parent.ref.key] = pull = parent
    return list(below.values())


def _stacked_on(context: RunContext, linked: LinkedPulls, pull: PullRequest) -> PullRequest | None:
    """The pull request that this one is stacked on, which may be another ticket's."""
    forge, name, base = context.services.forges.of(pull.ref), pull.ref.repository, pull.base_branch
    # A long-lived branch such as `develop` is a target, even while it has its own pull request.
    if base == forge.repository(name).default_branch or forge.is_protected(name, base):
        return None
    others = [*forge.search(name, base), *linked.found.values()]
    return next((other for other in others if is_stacked_on(pull, other)), None)


def require_no_conflict(context: RunContext, linked: LinkedPulls, pull: PullRequest) -> None:
    """Raise if it conflicts with its target, or has to be rebased.

    A squash or a rebase gives the parent new commits, while its child still has the old ones.

    Git then sees a conflict where the child edits the parent's lines. Worse, where the child takes
    an edit of the parent back, git sees nothing, and the merge keeps that edit.
    """
    git, remote, target = context.services.git, remote_of(context, pull), pull.base_branch
    change, tip = check_out(context, pull).change, git.tip(remote, target)
    conflicts = ", ".join(git.conflicts(remote, tip, pull.head)[:PATHS_SHOWN]) if tip else ""
    problem = f"conflicts with {target} in {conflicts}"
    if not (change.base and (found := _old_parent(context, linked, pull, change.base))):
        if conflicts:
            raise CouncilError(f"{pull.ref.label} {problem}. Merge {target} into its branch.")
        return
    parent, parent_head = found
    if not conflicts:
        if not (paths := _taken_back(context, pull, change, change.base, parent_head)):
            return
        problem = f"would lose its edits to {', '.join(paths[:PATHS_SHOWN])} in a merge"
    statuses.set_commit_status(context, pull, "error", f"It must be rebased onto {target}.")
    onto, branch = quote(f"origin/{target}"), quote(pull.head_branch)
    raise CouncilError(
        f"{pull.ref.label} {problem}. The cause is that {parent.ref.label} was squashed or "
        f"rebased when it was merged, and this branch still has its old commits.\n"
        "The bot never rewrites a branch. Fetch, run "
        f"`git rebase --onto {onto} {words.short(parent_head)} {branch}`, and force-push. "
        "Then rebase any pull request that is stacked on it."
    )


def _old_parent(
    context: RunContext, linked: LinkedPulls, pull: PullRequest, base: str
) -> tuple[PullRequest, str] | None:
    """A merged pull request whose old commits this one still has, and the newest of them."""
    for run in context.runs_of(pull.ref):
        if run.head == pull.head and run.verdict and (parent := former_parent(linked, run)):
            return (parent, run.base) if run.base and run.base != base else None

    def commits(head: str, since: str) -> list[str]:
        with suppress(NotFound):  # the forge has let go of a deleted branch's commits
            log = context.services.git.files(remote_of(context, pull), head).log()
            return [commit.id for commit in log.all_since(since)] if log else []
        return []

    place = (pull.ref.forge, pull.ref.repository, pull.base_branch)
    parents = [p for p in linked.merged if (p.ref.forge, p.ref.repository, p.base_branch) == place]
    owners = {commit: parent for parent in parents for commit in commits(parent.head, base)}
    newest = next((c for c in commits(pull.head, base) if c in owners), None) if owners else None
    # Whoever has merged the target into the branch since then has chosen what stays.
    return (owners[newest], newest) if newest and not commits(base, newest) else None


def _taken_back(
    context: RunContext, pull: PullRequest, change: Change, base: str, parent_head: str
) -> list[str]:
    """The files in which the child removes what its parent added, or restores what it removed."""
    git, remote = context.services.git, remote_of(context, pull)
    own = git.diff(remote, parent_head, pull.head, None)
    parents = git.diff(remote, base, parent_head, own.by_path) if own else None
    if parents is None or own is None:
        return sorted(change.by_path)

    def takes_back(path: str) -> bool:
        first, second = parents.by_path[path], own.by_path[path]
        added = {line.new for line in first.lines() if line.sign == "+"}
        gone = _removed(parents, path) - _removed(change, path)
        return path not in change.by_path or any(
            (line.sign == "-" and line.old in added) or (line.sign == "+" and line.text in gone)
            for line in second.lines()
        )

    return sorted(filter(takes_back, parents.by_path.keys() & own.by_path.keys()))


def _removed(change: Change, path: str) -> set[str]:
    file = change.by_path.get(path)
    return {line.text for line in file.lines() if line.sign == "-"} if file else set()
