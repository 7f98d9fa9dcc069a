"""Reviewing local work: reuse the branch's last run, or review what has changed since."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Protocol

from council_bot.change.diff import Change, ChangedFile
from council_bot.change.repository import Repository
from council_bot.change.source import MASK
from council_bot.change.text import is_text
from council_bot.council.history import History
from council_bot.domain.run import Reading, Run, Uncommitted
from council_bot.domain.verdict import Why
from council_bot.reports.words import verdict_of
from council_bot.review.change import review_in_place
from council_bot.review.coverage import file_state
from council_bot.review.earlier import changed_between, hold_to, still_holds
from council_bot.work.guard import Guard
from council_bot.work.review_input import ReviewInput

REMEMBERED_RUNS = 20
REMEMBERED_BYTES = 1_000_000  # of uncommitted text in one run
START_AFRESH = "Add --fresh to review these files without the earlier reviews."


class Trees(Protocol):
    """The repository's commits, and the trees of earlier reviews."""

    def uncommitted(self) -> dict[str, Uncommitted | None]:
        """Where the files that are being read differ from the head commit."""

    def has(self, commit: str) -> bool: ...

    def contains(self, commit: str, ancestor: str) -> bool: ...

    def rebuilt(self, commit: str, uncommitted: Mapping[str, Uncommitted | None]) -> str | None:
        """The tree of that commit with these files. None if one of them can no longer be had."""

    def diff(self, old: str, new: str, paths: Collection[str]) -> Change | None: ...

    def files(self, tree: str) -> Repository: ...


@dataclass
class LocalReview:
    inputs: ReviewInput
    reading: Reading
    trees: Trees
    resumed: Run | None = None

    def reusable(self) -> Run | None:
        """A finished run of just this. Without a model, to run again costs nothing."""
        run, change = self.earlier, self.inputs.checkout.change
        if self.resumed or not (run and run.reading and run.verdict and self.inputs.plan.model):
            return None
        same = (
            (run.head, run.base, run.fingerprint)
            == (change.head, change.base, self.inputs.fingerprint)
            and run.reading.model_copy(update={"uncommitted": {}}) == self.reading
            and run.verdict.files == [file_state(self.inputs, file) for file in change.files]
            and not (_had_failures(run) or run.patch.fixes or run.options.get("sarif"))
        )
        return run.model_copy(update={"plan": self.inputs.plan}) if same else None

    async def review(self, run: Run) -> None:
        earlier = self.earlier
        if not self.resumed:
            own = {"key": self._key, "uncommitted": self._uncommitted()}
            run.reading = self.reading.model_copy(update=own)
            run.earlier, run.earlier_head = (earlier.id, earlier.head) if earlier else (None, None)
        await review_in_place(self.inputs, run, self.history)
        if run.earlier and self.inputs.plan.model:
            # An outage must not keep a person from checking the same files with another preset.
            same = filter(self._has_same_files, self._runs)
            hold_to(run, (other for other in same if verdict_of(other).decision != "incomplete"))
            cause = run.verdict.cause if run.verdict else None
            if cause and cause.kind is Why.STRICTER_REVIEW and START_AFRESH not in run.notes:
                run.notes.append(START_AFRESH)
            self.inputs.services.save(run, Guard())

    @cached_property
    def history(self) -> History:
        inputs, earlier = self.inputs, self.earlier
        if earlier is None:
            return History(inputs.checkout.change, inputs.source)
        delta = self._delta(earlier) if inputs.plan.model else None
        narrow = delta is not None and still_holds(earlier, inputs.fingerprint)
        narrow = narrow and not _had_failures(earlier)
        return History(inputs.checkout.change, inputs.source, earlier, delta, narrow)

    @cached_property
    def earlier(self) -> Run | None:
        if self.resumed:
            return self.inputs.services.sound_run(self.resumed.earlier)
        runs = self._runs
        # A hook and a person take turns, and the commit is often behind the work tree.
        alike = [run for run in runs if run.reading and run.reading.reads == self.reading.reads]
        run = next(filter(self._has_same_files, [*runs[:1], *alike[:1]]), runs[0] if runs else None)
        return run if run and self._is_same_work(run) else None

    @cached_property
    def _runs(self) -> list[Run]:
        """The finished ones, newest first, back to the last that began afresh."""
        if self.inputs.flags.fresh or not self.inputs.checkout.change.files:
            return []
        runs = []
        for run in islice(self.inputs.services.archive.for_reading(self._key), REMEMBERED_RUNS):
            if run.state == "done" and run.plan and run.verdict and run.verdict.files:
                runs.append(run)
                fresh = run.options.get("flags", {}).get("fresh")
                if fresh or (run.plan.model and not run.earlier):
                    break
        return runs

    @property
    def _key(self) -> str:
        """Only a model can tell that a member's finding is fixed, so runs without one are apart."""
        return self.reading.key if self.inputs.plan.model else f"{self.reading.key} analyzers"

    def _has_same_files(self, run: Run) -> bool:
        now = (self.reading.tree, self.inputs.checkout.change.base)
        return run.reading is not None and (run.reading.tree, run.base) == now

    def _is_same_work(self, run: Run) -> bool:
        """False once that work is part of the base, or the branch's name is in use for other."""
        change = self.inputs.checkout.change
        if not (run.head and self.trees.has(run.head)):
            return False
        if run.base == change.base:
            return True
        if not (run.base and change.base) or self.trees.contains(change.base, run.head):
            return False
        return any(file.path in change.by_path for file in verdict_of(run).files)

    def _delta(self, earlier: Run) -> list[ChangedFile] | None:
        if self._has_same_files(earlier):
            return []
        head, reading = earlier.head, earlier.reading
        tree = self.trees.rebuilt(head, reading.uncommitted) if head and reading else None
        # Git cannot compare two trees by a masked name.
        if tree is None or any(MASK in path for path in self.inputs.checkout.change.by_path):
            return None
        paths = {path for f in verdict_of(earlier).files for path in (f.path, f.old_path) if path}
        versions = (earlier.base, tree, self.reading.tree)
        return changed_between(self.inputs, self.trees.diff, self.trees.files, versions, paths)

    def _uncommitted(self) -> dict[str, Uncommitted | None]:
        """Only text that members read is kept. Another file is remembered as empty."""
        inputs, room = self.inputs, REMEMBERED_BYTES
        if not inputs.plan.model:
            return {}
        changed = {path for f in inputs.checkout.change.files for path in (f.path, f.old_path)}
        files = {
            path: file
            for path, file in self.trees.uncommitted().items()
            # A file that the branch added and then renamed is in the change only by its new name.
            if path in changed or (file is None and inputs.source.mask(path) == path)
        }
        read = {file.path for file in inputs.files}
        for path, file in files.items():
            if file and path not in read:
                file.text = ""
            elif file and room > 0 and (content := inputs.checkout.head.read(path)) is not None:
                room -= len(content)
                if room > 0 and is_text(content):
                    file.text = inputs.source.mask(content.decode(errors="replace"))
        return files


def _had_failures(run: Run) -> bool:
    """The verifier's count too: to run the command again is how a person tries again."""
    failed = run.verdict and run.verdict.failed_members
    return bool(failed) or any(exchange.failure for exchange in run.exchanges.values())
