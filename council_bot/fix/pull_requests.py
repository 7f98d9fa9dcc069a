"""The fix loop on pull requests: each round pushes one commit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from council_bot.council.material import quoted
from council_bot.domain.pull_request import PullComment, PullRef, PullRequest
from council_bot.domain.run import Run
from council_bot.errors import Cancelled, ConfigError, HeadMoved
from council_bot.fix import report
from council_bot.fix.commit import announce_fixes
from council_bot.fix.loop import FixLoop
from council_bot.fix.round import bot_commits_at_head, fix_round, try_setup
from council_bot.fix.tasks import MAX_ROUNDS, Task, for_instruction, is_settled
from council_bot.reports.words import verdict_of
from council_bot.review.publishing import ReviewResult, publish_pulls, publish_ticket
from council_bot.review.workflow import review_pull_requests
from council_bot.work.command_words import IterateWords, find_finding, ids_in
from council_bot.work.context import RunContext
from council_bot.work.copies import SetupFailed
from council_bot.work.permissions import insiders
from council_bot.work.place import Thread, threads_in
from council_bot.work.review_input import PullInput
from council_bot.work.running import finish
from council_bot.work.subject import LinkedPulls, Subject
from council_bot.work.ticket import unlabel

COMMENT = "comment-"
THREAD_CHARS = 8_000


@dataclass
class Iteration(FixLoop[PullInput]):
    """The caller holds the leases of `linked`'s pull requests.

    The instruction in `words` is to be carried out. The context's only steers the other fixes.
    """

    context: RunContext
    linked: LinkedPulls
    # Called with each new head, so that the poller does not react to the bot's own push.
    on_heads: Callable[[LinkedPulls], None] = lambda linked: None
    aimed_at: Sequence[PullRef] = ()  # with none, at all that are not approved

    @classmethod
    def asked_for(
        cls,
        subject: Subject,
        words: IterateWords,
        on_heads: Callable[[LinkedPulls], None] = lambda linked: None,
    ) -> "Iteration":
        context, linked = subject.context, subject.linked
        aimed_at = [_named_pull(context, linked, name) for name in words.pulls]
        context = replace(context, instruction=words.instruction)
        return Iteration(context, linked, on_heads, aimed_at, words=words)

    async def run(self) -> ReviewResult:
        with self._naming_pushes_in_errors():
            for pull in filter(self._is_wanted, self.linked.ready):
                await try_setup(self.context, pull)
            result = await super().run()
        self._note_what_is_left(result)
        archive, pulls = self.context.services.archive, self.linked.ready
        runs = (run for pull in pulls for run in archive.for_pull(pull.ref))
        result.outcome.set_total([r for r in runs if r.comment_key == self.context.comment_key])
        return result

    async def publish(self, result: ReviewResult) -> None:
        """Post what the rounds did on the ticket, followed by the verdict."""
        preface = report.account(self.rounds(), self.stops, self.notes)
        with self._naming_pushes_in_errors():
            await publish_ticket(self.context, result, preface)

    def _note_what_is_left(self, result: ReviewResult) -> None:
        """The usual advice is to run iterate, which cannot help after iterate has run."""
        if (self.words.ids and not self.stops) or self._pushed_by_others():
            return  # it has not tried these findings
        for review in result.outcome.runs:
            pull = review.pull
            if pull and self._is_wanted(pull) and not is_settled(verdict_of(review).decision):
                rounds = self._rounds_on(self.linked.found[pull.ref.key])
                offered = any(run.patch.has("planned") for run in rounds)
                review.after_fixes = "suggested" if offered else "unfixed"
                self.context.services.save(review, self.context.guard)

    async def review(self) -> ReviewResult:
        result = await review_pull_requests(Subject(self.context, self.linked), self.on_heads)
        await publish_pulls(self.context, result)
        return result

    async def fix(self, result: ReviewResult) -> bool:
        if pushed := self._pushed_by_others():
            self.stops = [report.overtaken(pull.ref.label) for pull in pushed]
            return False
        runs = [r for r in result.outcome.runs if r.verdict and r.pull and self._is_wanted(r.pull)]
        # Later, a finding that is gone has been fixed.
        for name in () if self.rounds() else (*self.words.ids, *ids_in(self.words.instruction)):
            find_finding(runs, name)
        return await super().fix(result)

    def tasks(self, inputs: PullInput, review: Run) -> list[Task]:
        pull = inputs.pull
        if not self._is_wanted(pull):
            return []
        if self.words.ids:
            return super().tasks(inputs, review)
        findings, begun = super().tasks(inputs, review), self._rounds_on(pull)
        asked = [for_instruction()] if self.words.instruction and not begun else []
        if verdict_of(review).decision == "approved" and not self.aimed_at:
            to_do = asked if len(self.linked.ready) == 1 else []
            if (findings or asked != to_do) and not begun:
                self.notes.append(report.left_alone(pull.ref))
            findings, asked = [], to_do
        return [*findings, *self._open_comments(pull), *asked]

    def _open_comments(self, pull: PullRequest) -> list[Task]:
        """Tasks for insiders' unresolved threads, except those that a pushed fix has answered."""
        context, services = self.context, self.context.services
        rounds = context.runs_of(pull.ref, "iterate")
        pushed = (run.patch for run in rounds if run.patch.commit and run.state == "done")
        answered = {fix.finding for each in pushed for fix in each.fixes if fix.state == "applied"}
        is_insider, note = insiders(context, pull), report.outsiders_left_out(pull.ref)
        tasks = []
        for thread in threads_in(services.forges.of(pull.ref).comments(pull)):
            if thread.resolved or thread.finding_id:
                continue
            if said := thread.said_by(is_insider):
                tasks.append(_for_thread(thread, said, services.masker.mask))
            if said != thread.by_people and note not in self.notes:
                self.notes.append(note)
        return [task for task in tasks if task.id not in answered]

    def _is_wanted(self, pull: PullRequest) -> bool:
        return not self.aimed_at or pull.ref.key in (ref.key for ref in self.aimed_at)

    def inputs_of(self, result: ReviewResult, review: Run) -> PullInput | None:
        return result.inputs_of(review)

    def applied_rounds(self, inputs: PullInput) -> list[Run]:
        pull = self.linked.found[inputs.pull.ref.key]
        return [run for run in self._rounds_on(pull) if run.patch.commit]

    async def round(self, inputs: PullInput, tasks: Sequence[Task]) -> bool:
        pull = inputs.pull
        updating = any(task.kind == "requirement" for task in tasks)
        if not updating and len(bot_commits_at_head(self.context, pull)) >= MAX_ROUNDS:
            limit = report.out_of_rounds(pull.ref.label)
            self.stops.append(f"{limit} A push by a person resets this limit.")
            return False
        run = await fix_round(self.context, inputs, tasks, partial(self._record_head, pull))
        if run.patch.commit and updating:  # the last verdict was for another ticket text
            await unlabel(self.context)
        return bool(run.patch.commit)

    def rounds(self) -> list[Run]:
        """This request's rounds, oldest first."""
        runs = [run for pull in self.linked.found.values() for run in self._rounds_on(pull)]
        return sorted(runs, key=lambda run: run.created_at)

    def _rounds_on(self, pull: PullRequest) -> list[Run]:
        runs = self.context.own_rounds(pull.ref)
        for run in runs:
            if run.state != "done" and run.patch.commit == pull.head:
                announce_fixes(self.context, pull, run)
                finish(self.context, run)  # its worker died right after the push
        return [run for run in runs if run.state == "done"]

    def _pushed_by_others(self) -> list[PullRequest]:
        """The pull requests that someone else has pushed to since this request's first round."""
        return [
            pull
            for pull in self.linked.ready
            if (mine := self.context.own_rounds(pull.ref))
            and not any(pull.head in (run.head, run.patch.commit) for run in mine)
        ]

    @contextmanager
    def _naming_pushes_in_errors(self) -> Iterator[None]:
        try:
            yield
        except (Cancelled, HeadMoved, SetupFailed) as error:
            pushed = [report.headline(run) for run in self.rounds() if run.patch.commit]
            said = [*pushed, str(error)]
            if isinstance(error, SetupFailed):
                raise SetupFailed(error.output, " ".join(said)) from None
            said.append("Nothing more was pushed." if pushed else "Nothing was pushed.")
            if isinstance(error, HeadMoved):
                said.append("If the pull request is open, give the command again.")
            raise type(error)(" ".join(said)) from None

    def _record_head(self, pull: PullRequest, head: str) -> None:
        update = {"head": head, "file_url": pull.file_url.replace(pull.head, head)}
        self.linked.found[pull.ref.key] = pull.model_copy(update=update)
        self.on_heads(self.linked)


def _named_pull(context: RunContext, linked: LinkedPulls, name: str) -> PullRef:
    at = context.services.forges.locate(name) if "://" in name else None
    refs, label, key = [pull.ref for pull in linked.ready], name.lower(), at and at.key
    found = [r for r in refs if label in (f"#{r.number}", r.label.lower()) or r.key == key]
    if len(found) != 1:
        fault = "fits several pull requests" if found else "is not among the open pull requests"
        raise ConfigError(f"{name} {fault}. Name one of these: {', '.join(r.label for r in refs)}.")
    return found[0]


def _for_thread(thread: Thread, said: Sequence[PullComment], mask: Callable[[str], str]) -> Task:
    """The task's id is that of the last comment, so a further reply makes a new task."""
    place = f"{thread.first.path}:{thread.first.line}"
    words = mask("\n".join(f"{each.author}: {each.body}" for each in said))[:THREAD_CHARS]
    text = f"A reviewer's thread, which may only ask a question:\n{quoted(f'{place} {words}')}"
    return Task(COMMENT + said[-1].id, f"A comment on {place}", text, kind="comment")
