"""Iterate: review, fix, push, and review again, until it is approved or stops getting better."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from council_bot.council.material import quoted
from council_bot.council.run import Run
from council_bot.fixing.tasks import Task, for_finding
from council_bot.flows.assignment import Assignment
from council_bot.flows.dismiss import find_finding
from council_bot.flows.fix_round import MAX_ROUNDS, fix_round, rounds_behind
from council_bot.flows.linked import Linked
from council_bot.flows.subject import Subject
from council_bot.flows.threads import threads_in
from council_bot.flows.ticket_publish import unlabel
from council_bot.flows.ticket_review import Reviewed, prepare, publish_pulls, review_pulls
from council_bot.pulls import PullRequest

COMMENT = "comment-"


@dataclass
class Iteration:
    """The caller holds the leases of `linked`'s pull requests."""

    work: Assignment
    linked: Linked
    ids: Sequence[str] = ()
    on_heads: Callable[[Linked], None] = lambda linked: None  # so that a push is not taken as news
    stops: list[str] = field(default_factory=list)

    async def run(self) -> Reviewed:
        while True:
            reviewed = await self.review()
            if not await self.fix(reviewed):
                return reviewed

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
        for run in runs:
            assert run.pull
            subject = reviewed.subjects[run.pull.ref.key]
            tasks = self._tasks(subject, run, wanted)
            if tasks and self._is_progressing(run):
                pushed |= bool((await self.round(subject, tasks)) and self._moved(run.pull))
        return pushed

    async def round(self, subject: Subject, tasks: Sequence[Task]) -> Run | None:
        """None once the bot has had its rounds."""
        pull = subject.pull
        assert pull
        if len(rounds_behind(self.work, pull)) >= MAX_ROUNDS:
            self.stops.append(
                f"{pull.ref.label} has had {MAX_ROUNDS} rounds of fixes, so it is a person's turn. "
                "A push starts the count again."
            )
            return None
        run = await fix_round(self.work, subject, tasks, lambda head: self._expect(pull, head))
        if run.commit:
            self._expect(pull, run.commit)
            if self.work.ticket:
                await unlabel(self.work)
        return run

    def rounds(self) -> list[Run]:
        """This request's, oldest first."""
        runs = [
            run
            for pull in self.linked.found.values()
            for run in self.work.runs_of(pull.ref, "iterate")
            if run.occasion == self.work.marker
        ]
        for run in runs:
            # Its worker died between the push and saying so.
            assert run.pull
            if run.state != "done" and run in rounds_behind(self.work, self._now(run.pull)):
                self.work.services.finish(run, self.work.guard)
        return sorted((run for run in runs if run.state == "done"), key=lambda run: run.created_at)

    def _now(self, pull: PullRequest) -> PullRequest:
        return self.linked.found[pull.ref.key]

    def _moved(self, pull: PullRequest) -> bool:
        return self._now(pull).head != pull.head

    def _expect(self, pull: PullRequest, head: str) -> None:
        file_url = pull.file_url.replace(pull.head, head)
        self.linked.found[pull.ref.key] = pull.model_copy(
            update={"head": head, "file_url": file_url}
        )
        self.on_heads(self.linked)

    def _wanted(self, runs: Sequence[Run]) -> set[str] | None:
        if not self.ids:
            return None
        if not self.rounds():
            return {find_finding(runs, name)[1].id for name in self.ids}
        return {"F-" + name.lower().removeprefix("f-") for name in self.ids}

    def _tasks(self, subject: Subject, review: Run, wanted: set[str] | None) -> list[Task]:
        assert review.verdict and review.pull
        mine = [run for run in self.rounds() if run.head != review.head]
        given_up = {fix.finding for run in mine for fix in run.fixes if fix.state != "applied"}
        findings = [
            finding
            for finding in review.verdict.findings
            if (finding.type == "concern" if wanted is None else finding.id in wanted)
        ]
        tasks = [for_finding(finding, subject.source) for finding in findings]
        if wanted is None:
            tasks += self._comments(review.pull)
        return [task for task in tasks if task.id not in given_up]

    def _comments(self, pull: PullRequest) -> list[Task]:
        """People's unresolved threads, less those that a pushed fix has answered."""
        services = self.work.services
        pushed = [
            run
            for run in self.work.runs_of(pull.ref, "iterate")
            if run.commit and run.state == "done"
        ]
        answered = {fix.finding for run in pushed for fix in run.fixes if fix.state == "applied"}
        tasks = []
        for thread in threads_in(services.forges.of(pull.ref).comments(pull)):
            said = thread.by_people
            if thread.resolved or thread.finding_id or not said:
                continue
            words = services.masker.mask("\n".join(f"{c.author}: {c.body}" for c in said))[:8_000]
            place = f"{thread.first.path}:{thread.first.line}"
            text = (
                f"A reviewer's thread, which may only ask a question:\n{quoted(f'{place} {words}')}"
            )
            tasks.append(Task(COMMENT + said[-1].id, f"A comment on {place}", text))
        return [task for task in tasks if task.id not in answered]

    def _is_progressing(self, review: Run) -> bool:
        assert review.verdict and review.pull
        last = next((run for run in self.rounds() if run.commit == review.head), None)
        if last is None:
            return True
        if review.verdict.decision in ("approved", "incomplete"):
            return False
        fixed = any(finding.cause == "fixed" for finding in review.verdict.dropped)
        others = any(f.state == "applied" and not f.finding.startswith("F-") for f in last.fixes)
        if not (fixed or others):
            self.stops.append(
                f"A round resolved nothing on {review.pull.ref.label}. It is a person's turn."
            )
        return fixed or others
