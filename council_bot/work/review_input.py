"""A change made ready for review: sorted, masked, and with the plan that fits it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from council_bot.change.diff import FILE_TOO_LARGE, ChangedFile
from council_bot.change.lock_files import MAX_CHANGES, summarised
from council_bot.change.repository import Repository
from council_bot.change.source import MASK, Source, masked, whole, with_masked_names
from council_bot.change.triage import (
    LOCK_FILE,
    is_put_to_new_use,
    is_too_large_to_scan,
    why_skipped,
    why_unreadable,
)
from council_bot.config.council import Council
from council_bot.config.load import REPOSITORY_CONFIG, layered, read_repository_config
from council_bot.council import prompts
from council_bot.council.answers import REPORT, VERIFY
from council_bot.council.criteria import likely, without_candidates
from council_bot.council.plan import REQUIREMENTS_REVIEWER, Flags, Signals, make_plan
from council_bot.council.rules import rule_notes, rules_for
from council_bot.council.siblings import Sibling
from council_bot.domain.finding import Finding
from council_bot.domain.pull_request import PullRequest
from council_bot.domain.rule import Rule
from council_bot.domain.run import Plan, Run
from council_bot.domain.ticket import Requirement, Ticket
from council_bot.domain.verdict import Criterion
from council_bot.errors import ConfigError, Refused, TooLarge
from council_bot.llm.tool import Workspace
from council_bot.members.catalogue import Catalogue
from council_bot.members.prices import price_of
from council_bot.patterns import without_outer_folders
from council_bot.ports import Checkout
from council_bot.work.runners import reviewers_runner
from council_bot.work.services import Services
from council_bot.work.ticket import digest

LATER_RULES = (
    "The `instructions` in the operator's config were left out, because they may have been "
    "written after this change."
)
MOVED_EXCLUDED = "it was moved into or out of an excluded path, so no model may read it"


def with_repository_config(
    council: Council, trusted: Repository, changed: Collection[str] = ()
) -> tuple[Council, list[str]]:
    """The settings with the base branch's file laid over them, and what that file got wrong."""
    notes: list[str] = []
    if (content := trusted.read(REPOSITORY_CONFIG)) is not None:
        own, notes = read_repository_config(
            content,
            f"{REPOSITORY_CONFIG} (on the base branch)",
            lambda section: Catalogue(layered(council, section)),
        )
        council = layered(council, own)
    for key, patterns in (("exclude", council.exclude), ("skip", council.skip)):
        for pattern in (each for each in patterns if each.lstrip().startswith(("/", "\\"))):
            if right := without_outer_folders(pattern, [*trusted.paths(), *changed]):
                raise ConfigError(
                    f"council.{key} has {pattern}, which looks like a full path and matches no "
                    f"file. Write it from the repository's top folder, as {right}. If it starts "
                    f"there already, write it as .{pattern}."
                )
    return council, notes


def excluded_in(checkout: Checkout, council: Council) -> Callable[[str], bool]:
    """A file that is moved into or out of an excluded path is excluded under both its names."""
    moves = ((file.path, file.old_path) for file in checkout.change.files if file.old_path)
    moved = {path for ends in moves if any(map(council.excludes, ends)) for path in ends}
    return lambda path: path in moved or council.excludes(path)


@dataclass
class ReviewInput:
    services: Services  # they get the checks and the sandbox of the pull request's repository
    checkout: Checkout  # secrets in the names of its changed files get masked
    council: Council  # the operator's; the repository's own file is laid over it
    flags: Flags
    pull: PullRequest | None = None
    ticket: Ticket | None = None
    other_tickets: Sequence[str] = ()
    criteria: list[Criterion] = field(default_factory=list)  # and candidates; not yet judged
    searched_tickets: list[str] = field(default_factory=list)  # the keys of those that give them
    siblings: Sequence[Sibling] = ()
    merged: Sequence[PullRequest] = ()
    people_disagree: bool = False
    requirement: Requirement = field(default_factory=Requirement)  # of all its tickets
    withheld_criteria: set[int] = field(default_factory=set)  # by index; no model may rule on them
    secrets_in_description: Sequence[Finding] = ()  # found before `pull` was masked
    notes: list[str] = field(init=False)
    unmasked: Checkout = field(init=False)  # for the analyzers

    def __post_init__(self) -> None:
        self.services = self.services.for_pull(self.pull)
        later_rules = self.checkout.past and self.council.instructions
        if later_rules:
            self.council = self.council.model_copy(update={"instructions": ()})
        trusted, changed = self.checkout.trusted, self.checkout.change.by_path
        self.council, self.notes = with_repository_config(self.council, trusted, changed)
        self.notes += [LATER_RULES] if later_rules else []
        self.unmasked = replace(self.checkout, excluded=excluded_in(self.checkout, self.council))
        change = with_masked_names(self.unmasked.change, self.services.masker)
        self.checkout, notes = replace(self.unmasked, change=change), list(self.unmasked.notes)
        if large := [file.path for file in change.files if is_too_large_to_scan(file)]:
            notes.append(f"Files {FILE_TOO_LARGE} are not scanned for secrets: {', '.join(large)}.")
        self.notes += map(self.services.masker.mask, notes)

    @cached_property
    def source(self) -> Source:
        return Source(self.checkout.head, self.services.masker, self.checkout.excluded)

    @cached_property
    def before(self) -> Source | None:
        base = self.checkout.merge_base
        return Source(base, self.services.masker, self.checkout.excluded) if base else None

    @cached_property
    def workspace(self) -> Workspace:
        made_up = self.council.secrets.allow_paths
        runner = reviewers_runner(self.services, self.unmasked, self.pull, made_up)
        return Workspace(self.source, self.before, runner, self.services.syntax)

    def why_skipped(self, file: ChangedFile) -> str | None:
        why = self._why_skipped(file)
        return None if why == LOCK_FILE and file.path in self._lock_files else why

    def _why_skipped(self, file: ChangedFile) -> str | None:
        excluded = self._excluded_ends(file)
        if any(excluded) and not all(excluded):
            return None
        return why_skipped(file, self.council.skip, excluded=all(excluded))

    def _excluded_ends(self, file: ChangedFile) -> tuple[bool, bool]:
        """Whether `exclude` names it before the change, and after it."""
        old = (self.before or self.source).real_name(file.old_path or file.path)
        return self.council.excludes(old), self.council.excludes(self.source.real_name(file.path))

    @cached_property
    def _with_model(self) -> bool:
        return bool(self.services.model) or self.flags.plan_only

    @cached_property
    def _lock_files(self) -> dict[str, ChangedFile]:
        """Those that members read. A review of whole files reads them only if it has no others."""
        locks = {}
        for file in self.checkout.change.files if self._with_model else ():
            why = self._why_skipped(file)
            if why == LOCK_FILE:
                locks[file.path] = file
            elif not (self.before or why or why_unreadable(file)):
                return {}
        return locks

    @cached_property
    def _lock_summaries(self) -> dict[str, ChangedFile]:
        """By path. Where no summary can be made, a small change is read as its lines."""
        summaries = ((file, self._summarised(file)) for file in self._lock_files.values())
        return {
            file.path: summary
            for file, summary in summaries
            if summary.summary or file.added + file.deleted > MAX_CHANGES
        }

    def _summarised(self, file: ChangedFile) -> ChangedFile:
        base, old_path = self.checkout.merge_base, file.old_path or file.path
        try:
            old = base.read(self.before.real_name(old_path)) if base and self.before else None
            new = self.checkout.head.read(self.source.real_name(file.path))
        except (Refused, TooLarge):
            return replace(file, too_large=FILE_TOO_LARGE)
        return summarised(file, old, new, self.services.masker.mask)

    def why_unreadable(self, file: ChangedFile) -> str | None:
        before, after = self._excluded_ends(file)
        if before != after:
            return MOVED_EXCLUDED
        return why_unreadable(file) or self.in_full(file).too_large

    def is_readable(self, file: ChangedFile) -> bool:
        return not (self.why_skipped(file) or self.why_unreadable(file))

    def in_full(self, file: ChangedFile) -> ChangedFile:
        """With all its lines, if a new name or mode may make them run, or as its summary."""
        if summary := self._lock_summaries.get(file.path):
            return summary
        return whole(file, self.source) if is_put_to_new_use(file, self.council.skip) else file

    @cached_property
    def files(self) -> list[ChangedFile]:
        """What members read, with secrets masked."""
        readable = filter(self.is_readable, self.checkout.change.files)
        return [self.in_full(masked(file, self.source, self.before)) for file in readable]

    @cached_property
    def remembered(self) -> list[Rule]:
        """The remembered rules for its files. A review gets them from here alone."""
        if not self.pull or self.checkout.past:  # a later rule may give the fault away
            return []
        book = self.services.archive.rules.book(self.pull.ref.repository_url)
        return [rule for rule in book.rules if any(rule.holds_for(f.path) for f in self.files)]

    @cached_property
    def rules(self) -> list[tuple[str, str]]:
        trusted = Source(self.checkout.trusted, self.services.masker, self.checkout.excluded)
        paths, limits = [file.path for file in self.files], self.services.config.limits
        rules = rules_for(self.council, trusted, paths, remembered=self.remembered)
        notes = rule_notes(self.council, trusted, paths, limits.context_tokens, self.remembered)
        self.notes += map(self.services.masker.mask, notes)
        return [(name, self.services.masker.mask(text)) for name, text in rules]

    @cached_property
    def plan(self) -> Plan:
        return self._plan(with_judge=likely(self.criteria) or self._ticket_has_changed())

    def _ticket_has_changed(self) -> bool:
        """Since the last verdict. For that verdict's commit, its members keep their seats."""
        if not (self.pull and self.searched_tickets) or self.flags.fresh:
            return False
        runs = self.services.archive.for_pull(self.pull.ref)
        last = next((run for run in runs if run.kind == "review" and run.verdict), None)
        if not (last and last.plan and last.requirement):
            return False
        seated = last.head == self.pull.head and REQUIREMENTS_REVIEWER in last.plan.weights
        return seated or last.requirement != self.requirement_digest

    def _plan(self, *, with_judge: bool) -> Plan:
        labels = [label for owner in (self.pull, self.ticket) if owner for label in owner.labels]
        signals = Signals(self.files, labels, self.people_disagree, with_judge)
        plan = make_plan(self.council, self.flags, signals, with_model=self._with_model)
        for model in filter(None, [plan.model, *(member.model for member in plan.members)]):
            price_of(model, self.services.config.prices)
        return plan

    def fits(self, run: Run, *, resuming: bool) -> bool:
        """Whether the run's answers hold for these settings and this requirement."""
        if run.verdict:  # a description can be edited while the commit stays the same
            told = {c.id for f in (*run.verdict.findings, *run.verdict.dropped) for c in f.claims}
            if any(secret.id not in told for secret in self.secrets_in_description):
                return False
        if run.fingerprint or not (resuming and run.plan):
            return (run.fingerprint, run.requirement) == (self.fingerprint, self.requirement_digest)
        # Its prompts are not known, as after an upgrade. The work that it began is still finished,
        # but a verdict that it has reached is good only for the request that asked for it.
        request = self.services.request_id
        if run.state == "done" and not (request and run.request_id in (None, request)):
            return False
        same_plan = (run.plan.weights, run.plan.model) == (self.plan.weights, self.plan.model)
        judged = [criterion.text for criterion in run.verdict.criteria] if run.verdict else None
        return same_plan and judged in (None, [c.text for c in without_candidates(self.criteria)])

    @cached_property
    def requirement_digest(self) -> str:
        """Of what its tickets ask for. A change of it concerns the requirements-reviewer alone."""
        asked = self.requirement.digest or self.criteria
        return digest(self.requirement.digest, self.criteria) if asked else ""

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a verdict depends on, but for the code and the requirement."""
        plan = self._plan(with_judge=False)
        others = [*(s.pull for s in self.siblings if not s.pull.draft), *self.merged]
        irrelevant = {"why", "timeout", "fail_on", "output", "max_inline_comments"}
        change = self.checkout.change
        return digest(
            plan.model_dump_json(exclude=irrelevant),
            [member.brief for member in plan.members],
            [text for name, text in vars(prompts).items() if name.isupper()],
            (REPORT, VERIFY),
            (*self.council.exclude, *(f"skip {pattern}" for pattern in self.council.skip)),
            self.services.config.limits.context_tokens,  # decides which files are in which part
            self.rules,
            self.searched_tickets,
            Catalogue(self.council).member(REQUIREMENTS_REVIEWER),
            sorted(pull.ref.key for pull in others),
            *(s.pull.ref.key for s in self.siblings if s.relation == "parent"),
            *self.council.secrets.allow_paths,
            # Git cannot compare two heads by a masked name, so each head gets a whole review.
            *([change.head] if any(MASK in path for path in change.by_path) else ()),
        )


@dataclass
class PullInput(ReviewInput):
    """The change of a pull request."""

    pull: PullRequest = field()  # `field()` takes the inherited default away
