"""What one request works with: the adapters, its ticket, its flags and its guard."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from council_bot.config.council import Council
from council_bot.config.load import layered, project_council
from council_bot.config.operator import Project, RepositorySettings
from council_bot.council.plan import Flags
from council_bot.domain.pull_request import PullRef, PullRequest
from council_bot.domain.run import Run
from council_bot.domain.ticket import Ticket
from council_bot.errors import ConfigError, HeadMoved
from council_bot.work.forges import Repo
from council_bot.work.guard import Guard
from council_bot.work.services import Services


@dataclass(frozen=True)
class RunContext:
    services: Services
    guard: Guard
    comment_key: str  # the marker of the ticket comment that reports on this work
    flags: Flags
    ticket: Ticket | None = None
    retry_on_outage: bool = False  # it can be put off through an outage, as a job can
    options: dict[str, Any] | None = None  # the command line's, kept in each run for --resume
    queued: bool = False  # a job, which waits out the daily cap however long that takes
    repositories: tuple[RepositorySettings, ...] = ()  # of the repositories that the work is in
    instruction: str = ""  # the free text after `iterate` or `ship`, with secrets masked
    faults: Callable[[], int] = int  # the request's temporary failures so far
    rewrites: str | None = None  # the marker of a ticket comment to use in place of a new one

    @property
    def ticket_comment(self) -> str:
        """The marker of the comment that this work writes on the ticket."""
        return self.rewrites or self.comment_key

    @property
    def project(self) -> Project:
        if self.ticket is None:
            return Project()
        key = self.ticket.project
        if key not in self.services.config.projects:
            raise ConfigError(
                f"The project {key} is not set up. Add it, with its repositories, under "
                "`projects:` in the operator's config; `council-bot init` writes one."
            )
        return self.services.config.projects[key]

    @property
    def council(self) -> Council:
        """The operator's settings, then the project's, then those of the first repository."""
        base = project_council(self.services.config, self.project)
        return layered(base, *(each.council for each in self.repositories[:1]))

    def council_in(self, repo: Repo) -> Council:
        return self.in_repositories([repo]).council

    @property
    def shadow(self) -> bool:
        return self.project.shadow or any(each.shadow for each in self.repositories)

    def in_repositories(self, repos: Iterable[Repo]) -> "RunContext":
        """With their settings. If one of them is in shadow mode, nothing is written anywhere."""
        config, forges = self.services.config, self.services.forges
        context = replace(self, repositories=tuple(forges.settings(config, r) for r in repos))
        return context.with_guard(replace(self.guard, writes=False)) if context.shadow else context

    @property
    def the_ticket(self) -> Ticket:
        assert self.ticket
        return self.ticket

    def new_run(self, **fields: object) -> Run:
        run = self.services.new_run(comment_key=self.comment_key, shadow=self.shadow, **fields)
        self.adopt(run)
        return run

    def adopt(self, run: Run) -> bool:
        """Make it the ticket's run, unless it has a ticket. True if that has changed it."""
        if run.ticket or not (ticket := self.ticket):
            return False
        run.ticket, run.ticket_id, run.ticket_url = ticket.key, ticket.id, ticket.url
        run.ticket_title, run.project = self.services.masker.mask(ticket.summary), ticket.project
        run.other_tickets = [key for key in run.other_tickets if key != ticket.key]
        return True

    def runs_of(self, ref: PullRef, kind: str = "review") -> Iterator[Run]:
        """The pull request's runs of one kind, newest first. By default these are its reviews."""
        return (run for run in self.services.archive.for_pull(ref) if run.kind == kind)

    def own_rounds(self, ref: PullRef) -> list[Run]:
        """The rounds of fixes that this work has begun there, newest first."""
        return [run for run in self.runs_of(ref, "iterate") if run.comment_key == self.comment_key]

    def latest_review(self, ref: PullRef) -> Run | None:
        return next((run for run in self.runs_of(ref) if run.verdict), None)

    def current_review(self, pull: PullRequest) -> Run | None:
        """The newest run that has ended for this commit and target branch, if only in a failure."""
        for run in self.runs_of(pull.ref):
            same = run.pull and (run.head, run.pull.base_branch) == (pull.head, pull.base_branch)
            if same and (run.verdict or run.state == "failed"):
                return run
            if run.verdict:
                break
        return None

    def subject_id(self, pull: PullRequest | None = None) -> str:
        """The id of the ticket's record. `pull` stands in for the ticket where there is none."""
        return pull.ref.key if pull and not self.ticket else self.the_ticket.id

    def last_shipment(self, pull: PullRequest | None = None) -> Run | None:
        return self.services.sound_run(self.services.records.get(self.subject_id(pull)).ship_run)

    def forget_posted(self, pull: PullRequest) -> None:
        """Call it before a write that may replace what the pull request shows of its verdict."""
        if self.guard.writes:
            digests = dict.fromkeys(["posted_verdict", "posted_list", "posted_step"])
            self.services.records.update(pull.ref.key, **digests)

    def with_guard(self, guard: Guard) -> "RunContext":
        return replace(self, guard=guard)

    def for_final_notice(self) -> "RunContext":
        """A context that may still write that the work was cancelled or superseded."""
        return self.with_guard(self.guard.for_final_notice())

    def pinned_to(self, pulls: Sequence[PullRequest]) -> "RunContext":
        """A context that stops writing when one of these gets another head or target branch."""
        heads = tuple(partial(self._check_head, pull) for pull in pulls)
        return self.with_guard(replace(self.guard, heads=heads))

    @contextmanager
    def with_leases(self, *names: str) -> Iterator["RunContext"]:
        with ExitStack() as stack:
            taken = [stack.enter_context(self.services.state.lease(name)) for name in sorted(names)]
            yield self.with_guard(replace(self.guard, leases=(*self.guard.leases, *taken)))

    def _check_head(self, pull: PullRequest) -> None:
        now, label = self.services.forges.of(pull.ref).pull(pull.ref), pull.ref.label
        if now.head != pull.head:
            what = f"{label} moved from {pull.head[:7]} to {now.head[:7]}"
        elif now.base_branch != pull.base_branch:
            what = f"The target of {label} changed from {pull.base_branch} to {now.base_branch}"
        elif now.state != "open" and pull.state == "open":
            what = f"{label} was {now.state}"
        else:
            return
        raise HeadMoved(f"{what} while the bot was working on it.")
