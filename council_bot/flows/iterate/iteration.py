"""Iterate: review, fix, push, and review again, until it is approved or stops getting better."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from council_bot.council.material import quoted
from council_bot.council.run import Run
from council_bot.errors import Cancelled, HeadMoved
from council_bot.fixing.rounds import MAX_ROUNDS, given_up, is_settled, resolved_something
from council_bot.fixing.tasks import Task, for_finding
from council_bot.flows.assignment import Assignment
from council_bot.flows.iterate.round import fix_round, rounds_behind
from council_bot.flows.linked import Linked
from council_bot.flows.named_finding import as_id, find_finding
from council_bot.flows.review.publish_ticket import publish_ticket, unlabel
from council_bot.flows.review.subject import Subject
from council_bot.flows.review.ticket import Reviewed, prepare, publish_pulls, review_pulls
from council_bot.flows.threads import Thread, threads_in
from council_bot.pulls import PullRequest
from council_bot.reports import fixing

COMMENT = "comment-"
THREAD_CHARS = 8_000


@dataclass
class Iteration:
    """The caller holds the leases of `linked`'s pull requests."""

    work: Assignment
    linked: Linked
    ids: Sequence[str] = ()
    on_heads: Callable[[Linked], None] = lambda linked: None  # so that a push is not taken as news
    stops: list[str] = field(default_factory=list)

    async def run(self) -> Reviewed:
        with self._telling_of_pushes():
            reviewed = await self.review()
            self.stops = overtaken = [fixing.overtaken(p.ref.label) for p in self._overtaken()]
            while not overtaken and await self.fix(reviewed):
                reviewed = await self.review()
        archive, pulls = self.work.services.archive, self.linked.ready
        runs = (run for pull in pulls for run in archive.for_pull(pull.ref))
        reviewed.outcome.total_usd = sum(
            run.usage.cost_usd for run in runs if run.occasion == self.work.marker
        )
        return reviewed

    async def publish(self, reviewed: Reviewed) -> None:
        """The verdict on the ticket, under what the rounds did."""
        rounds, outcome = self.rounds(), reviewed.outcome
        preface = fixing.on_the_ticket(rounds, self.stops)
        next_step = None if self.ids and not self.stops else fixing.next_step(rounds, outcome)
        with self._telling_of_pushes():
            await publish_ticket(self.work, reviewed, preface, next_step)

    async def review(self) -> Reviewed:
        reviewed = prepare(self.work, self.linked)
        self.on_heads(self.linked)
        await review_pulls(self.work, reviewed)
        await publish_pulls(self.work, reviewed)
        return reviewed

    async def fix(self, reviewed: Reviewed) -> bool:
        """One round on each pull request that needs one. True if a commit was pushed."""
        self.stops, pushed = [], False
        runs = [run for run in reviewed.outcome.runs if run.verdict and run.pull]
        wanted = self._wanted(runs)
        for review in runs:
            assert review.pull
            subject = reviewed.subjects[review.pull.ref.key]
            mine = self._rounds_on(self.linked.found[review.pull.ref.key])
            tried = given_up(run for run in mine if run.commit)
            tasks = [task for task in self._tasks(subject, review, wanted) if task.id not in tried]
            if tasks and self._goes_on(review, mine):
                run = await self.round(subject, tasks)
                pushed |= bool(run and run.commit)
        return pushed

    async def round(self, subject: Subject, tasks: Sequence[Task]) -> Run | None:
        """None once the bot has had its rounds."""
        pull = subject.pull
        assert pull
        if len(rounds_behind(self.work, pull)) >= MAX_ROUNDS:
            limit = fixing.out_of_rounds(pull.ref.label)
            self.stops.append(f"{limit} A push starts the count again.")
            return None
        run = await fix_round(self.work, subject, tasks, lambda head: self._expect(pull, head))
        if run.commit and self.work.ticket:
            await unlabel(self.work)
        return run

    def rounds(self) -> list[Run]:
        """This request's, oldest first."""
        runs = [run for pull in self.linked.found.values() for run in self._rounds_on(pull)]
        return sorted(runs, key=lambda run: run.created_at)

    def _rounds_on(self, pull: PullRequest) -> list[Run]:
        work = self.work
        runs = work.own_rounds(pull.ref)
        for run in runs:
            if run.state != "done" and run.commit == pull.head:
                work.services.finish(run, work.guard)  # its worker died right after the push
        return [run for run in runs if run.state == "done"]

    def _overtaken(self) -> Iterator[PullRequest]:
        """Someone pushed after this request's first round, and nobody asked to have that fixed."""
        for pull in self.linked.ready:
            mine = self.work.own_rounds(pull.ref)
            if mine and not any(pull.head in (run.head, run.commit) for run in mine):
                yield pull

    @contextmanager
    def _telling_of_pushes(self) -> Iterator[None]:
        try:
            yield
        except (Cancelled, HeadMoved) as error:
            raise type(error)(fixing.cut_short(error, self.rounds())) from None

    def _expect(self, pull: PullRequest, head: str) -> None:
        file_url = pull.file_url.replace(pull.head, head)
        self.linked.found[pull.ref.key] = pull.model_copy(
            update={"head": head, "file_url": file_url}
        )
        self.on_heads(self.linked)

    def _wanted(self, runs: Sequence[Run]) -> set[str]:
        if not self.rounds():  # later, a finding that is gone has been fixed
            return {find_finding(runs, name)[1].id for name in self.ids}
        return set(map(as_id, self.ids))

    def _tasks(self, subject: Subject, review: Run, wanted: set[str]) -> list[Task]:
        assert review.verdict and review.pull
        tasks = [
            for_finding(finding, subject.source)
            for finding in review.verdict.findings
            if (finding.id in wanted if wanted else finding.type == "concern")
        ]
        return tasks if wanted else tasks + _open_comments(self.work, review.pull)

    def _goes_on(self, review: Run, rounds: Sequence[Run]) -> bool:
        assert review.verdict and review.pull
        last = next((run for run in rounds if run.commit == review.head), None)
        if last is None:
            return True
        if is_settled(review.verdict.decision):
            return False
        if not resolved_something(last, review.verdict):
            self.stops.append(fixing.no_progress(review.pull.ref.label))
            return False
        return True


def _open_comments(work: Assignment, pull: PullRequest) -> list[Task]:
    """People's unresolved threads, less those that a pushed fix has answered."""
    pushed = [
        run for run in work.runs_of(pull.ref, "iterate") if run.commit and run.state == "done"
    ]
    answered = {fix.finding for run in pushed for fix in run.fixes if fix.state == "applied"}
    threads = threads_in(work.services.forges.of(pull.ref).comments(pull))
    tasks = [
        _for_thread(thread, work.services.masker.mask)
        for thread in threads
        if thread.by_people and not (thread.resolved or thread.finding_id)
    ]
    return [task for task in tasks if task.id not in answered]


def _for_thread(thread: Thread, mask: Callable[[str], str]) -> Task:
    """It is named for its last comment, so a further reply opens it again."""
    said, place = thread.by_people, f"{thread.first.path}:{thread.first.line}"
    words = mask("\n".join(f"{comment.author}: {comment.body}" for comment in said))[:THREAD_CHARS]
    text = f"A reviewer's thread, which may only ask a question:\n{quoted(f'{place} {words}')}"
    return Task(COMMENT + said[-1].id, f"A comment on {place}", text)
