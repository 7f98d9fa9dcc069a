"""The commit of a run, in the repository's style, and the comment that tells of pushed fixes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from council_bot import commits
from council_bot.change.repository import Repository
from council_bot.commits import COMMITS_READ, RUN_TRAILER, Description, Style, style_of
from council_bot.config.council import Council
from council_bot.domain.finding import Finding
from council_bot.domain.pull_request import PullRequest, Remote
from council_bot.domain.run import Run
from council_bot.domain.verdict import Fix
from council_bot.fix import report
from council_bot.fix.draft import Changes
from council_bot.fix.tasks import INSTRUCTION
from council_bot.reports import markdown, words
from council_bot.reports.outline import Item, Line, Part, Span
from council_bot.reports.text import clip
from council_bot.review.pull import remote_of
from council_bot.work.context import RunContext
from council_bot.work.place import comment_once
from council_bot.work.review_input import PullInput

FIXES_SHOWN = 20
_JOINED_CHARS = 55  # leaves room for a prefix in the subject


@dataclass
class Committer:
    """Makes a run's commits and titles, in the style of the repository."""

    context: RunContext
    run: Run
    council: Council
    target: Repository  # the target branch, whose style is followed

    def commit(
        self,
        remote: Remote,
        parent: str,
        edits: Mapping[str, bytes | None],
        what: Description,
        trailers: Sequence[str] = (),
    ) -> str:
        services, run = self.context.services, self.run
        settings = services.config.commits
        sign_off = [f"Signed-off-by: {settings.author}"] if settings.sign_off else []
        ending = [*trailers, self._trailer, *sign_off]
        message = commits.message(self._style, self._masked(what), run.ticket, edits, ending)
        return services.git.commit(remote, parent, edits, message, run.created_at, settings)

    def own_commit(self, remote: Remote, parent: str, tip: str) -> str | None:
        """The commit that this run pushed before a crash, if the branch at `tip` has it.

        A signature holds the time, so making the commit again would not give the same hash.
        """
        log = self.context.services.git.files(remote, tip).log()
        commits = log.since(parent, COMMITS_READ) if log and tip != parent else []
        own = (each.id for each in reversed(commits) if self._trailer in each.message.split("\n"))
        return next(own, None)

    def pull_title(self, what: Description, paths: Collection[str]) -> str:
        key = self.context.the_ticket.key
        return commits.pull_title(self._style, self._masked(what), key, paths)

    @cached_property
    def _style(self) -> Style:
        return style_of(self.target, self.council.commit_style)

    @property
    def _trailer(self) -> str:
        return f"{RUN_TRAILER}: {self.run.id}"

    def _masked(self, what: Description) -> Description:
        mask = self.context.services.masker.mask
        return replace(what, title=mask(what.title), paragraphs=[*map(mask, what.paragraphs)])


def commit_fixes(context: RunContext, inputs: PullInput, run: Run, edits: Changes) -> str:
    """The round's commit. After a crash, this is the one that was pushed already."""
    pull, remote = inputs.pull, remote_of(context, inputs.pull)
    committer = Committer(context, run, inputs.council, inputs.checkout.trusted)
    tip = context.services.git.tip(remote, pull.head_branch)
    if tip and (pushed := committer.own_commit(remote, pull.head, tip)):
        return pushed
    reviews = (each for each in context.runs_of(pull.ref) if each.head == run.head)
    findings = next((each.verdict.findings for each in reviews if each.verdict), [])
    what = _description(run, {finding.id: finding for finding in findings}, edits)
    ids = [fix.finding for fix in _applied(run) if _has_id(fix)]  # three to a line, to be short
    trailers = [f"Resolves: {', '.join(ids[at : at + 3])}" for at in range(0, len(ids), 3)]
    return committer.commit(remote, pull.head, edits, what, trailers)


def announce_fixes(context: RunContext, pull: PullRequest, run: Run) -> None:
    """The push has happened, so neither the new head nor a cancellation stops this."""
    fixes = _applied(run)
    lines: list[Line] = [[run.patch.on_tests]] if run.patch.on_tests else []
    for fix in fixes[:FIXES_SHOWN]:
        name: Line = [Span(fix.finding, "code"), " "] if _has_id(fix) else []
        lines.append([*name, report.as_sentence(fix.why)])
    if len(fixes) > FIXES_SHOWN:
        lines.append([f"And {len(fixes) - FIXES_SHOWN} more."])
    lines += [[clip(line, report.LINE_CHARS)] for line in report.not_done(fixes)]
    lines += [[line] for line in report.details(run, without=fixes)]
    text = markdown.write([Part(report.headline(run), list(map(Item, lines)))], folds=False)
    comment_once(context.for_final_notice(), pull, f"fixed-{run.id}", text)


def _description(run: Run, findings: Mapping[str, Finding], paths: Collection[str]) -> Description:
    fixes = _applied(run)
    titles = list(dict.fromkeys(fix.title.strip().rstrip(".") for fix in fixes))
    names = sorted({path.rpartition("/")[2] for path in paths})
    where = " and ".join(names) if len(names) <= 2 else words.counted(len(paths), "file")
    kinds = {findings[fix.finding].category if fix.finding in findings else "" for fix in fixes}
    kind = f"{next(iter(kinds))} " if len(kinds) == 1 else ""
    title = " ".join(f"Correct {words.counted(len(fixes), f'{kind}problem')} in {where}".split())
    updating = any(fix.kind == "requirement" for fix in fixes)
    if updating:
        title = f"Follow the changed ticket in {where}"
    elif [fix.finding for fix in fixes] == [INSTRUCTION]:
        title = f"Make the requested change in {where}"
    if titles and all(titles):
        joined = "; ".join(titles)
        more = f"{titles[0]}, and {len(titles) - 1} more"
        title = joined if len(titles) == 1 or len(joined) <= _JOINED_CHARS else more
    paragraphs = [_paragraph(fix, findings, title) for fix in fixes]
    body = [run.patch.on_tests, *paragraphs, *report.not_done(fixes)]
    return Description(title, [*filter(None, body)], "feat" if updating else "fix")


def _paragraph(fix: Fix, findings: Mapping[str, Finding], subject: str) -> str:
    """The problem, and what was changed for it unless the subject says that."""
    texts = [fix.why.removesuffix(report.as_sentence(subject))]
    if finding := findings.get(fix.finding):
        place = f" in {finding.file}" if finding.file else ""
        texts.insert(0, f"The review found a problem{place}: {finding.content}")
    return " ".join(filter(None, map(report.as_sentence, texts)))


def _applied(run: Run) -> list[Fix]:
    return [fix for fix in run.patch.fixes if fix.state == "applied"]


def _has_id(fix: Fix) -> bool:
    """Whether its name leads a reader to a finding, a comment or CI."""
    return fix.kind != "requirement" and fix.finding != INSTRUCTION
