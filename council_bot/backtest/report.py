"""The report of a backtest: its sentences, its JSON, and its text for a terminal."""

from collections import Counter
from collections.abc import Iterator
from statistics import mean, median
from typing import Any

from rich.text import Text

from council_bot.backtest.results import (
    SMALL_SAMPLE,
    Backtest,
    Comparison,
    Result,
    Score,
    Share,
    Trial,
    comparisons,
    scores,
)
from council_bot.reports.document import SCHEMA
from council_bot.reports.outline import Span
from council_bot.reports.terminal import wrapped
from council_bot.reports.text import clip, one_line
from council_bot.reports.words import counted, dollars, short

MODEL_JUDGED = (
    "These results are model-judged: a model compared each review's findings with the real fix. "
    "The cases were traced by a program, and some may be wrong. A person can overrule each one."
)
CONTROLS = (
    "A control is a change of similar size and age that no fix touched. A blocked control is "
    "probably a false alarm, but it can be a fault that nobody has found yet."
)

SUBJECT_CHARS = 120
FINDING_CHARS = 300


def outcome(trial: Trial, result: Result) -> Span:
    """The word for how one review of a case ended, with its colour."""
    by = " (a person's ruling)" if result.overruled is not None else ""
    if trial.ignored:
        return Span("Ignored (a person's ruling)", "quiet")
    if trial.case.kind == "fault" and result.caught is not None:
        return Span(f"Caught{by}", "good") if result.caught else Span(f"Missed{by}", "bad")
    if trial.case.kind == "control" and result.blocked is not None:
        return Span("Blocked", "bad") if result.blocked else Span("Not blocked", "good")
    return Span("Not counted", "caution") if result.problem else Span("Not reviewed", "quiet")


def share(part: Share) -> str:
    """Such as "3 of 10"."""
    return f"{part.hits} of {part.total}" if part.total else "none counted"


def interval(part: Share) -> str:
    """Such as "11% to 60%"."""
    return "{:.0%} to {:.0%}".format(*part.interval) if part.interval else "-"


def extent(backtest: Backtest) -> str:
    """One sentence on what was searched and what was found."""
    kinds = Counter(trial.case.kind for trial in backtest.trials)
    return (
        f"Found {counted(kinds['fault'], 'fault')} and {counted(kinds['control'], 'control')} "
        f"in {counted(backtest.searched, 'change')} since {backtest.since.date()}."
    )


def forecast(backtest: Backtest) -> list[str]:
    """What the unfinished reviews can cost, and whether a limit may stop them early."""
    if not backtest.pending:
        return []
    reviews, most, each = len(backtest.pending), backtest.most_usd, backtest.usd_per_run
    cap = f"cap of {dollars(backtest.max_usd)} (--max-usd)"
    fits, may_stop = most >= reviews * each, "may stop the backtest before all are done"
    told = [
        f"{counted(reviews, 'review')} with {' and '.join(backtest.presets)} can cost at most "
        f"{dollars(most)}. Each one may spend {dollars(each)} (limits.usd_per_run), so "
        + (f"they all fit under the {cap}." if fits else f"the {cap} {may_stop}.")
    ]
    if usd := backtest.first_rounds_usd:
        told.append(
            f"The first round of the reviews would cost about {dollars(usd)} in all. Tool calls, "
            "later rounds, the verifier and the judge add to that."
        )
        if usd > most and not fits:
            told.append("That is more than the cap leaves. Raise --max-usd, or use fewer cases.")
    if backtest.usd_per_day is not None and backtest.usd_per_day < most:
        told.append(
            f"The backtest also stops when the day's spending reaches "
            f"{dollars(backtest.usd_per_day)} (limits.usd_per_day)."
        )
    return told


def total_cost(backtest: Backtest) -> str:
    """One sentence on what all presets and the judge have cost."""
    cost = dollars(backtest.cost_usd, at_most=bool(backtest.interruptions))
    return f"The whole backtest has cost {cost}. Its cap is {dollars(backtest.max_usd)}."


def conclusions(backtest: Backtest) -> list[str]:
    """What a reader must know to weigh the figures."""
    all_scores, told = scores(backtest), list(map(_compared, comparisons(backtest)))
    if backtest.stopped_at and backtest.pending:
        limit = "the daily spending limit (limits.usd_per_day)"
        if backtest.stopped_at == "cap":
            limit = f"its cap of {dollars(backtest.max_usd)}"
        told.insert(0, f"The backtest stopped early, because the next call could pass {limit}.")
    if not (totals := [score.caught.total for score in all_scores if score.caught.total]):
        told.append("No fault has a result, so this does not show what the council catches.")
    elif min(totals) < SMALL_SAMPLE:
        told.append(
            f"This is a small sample of {counted(min(totals), 'fault')}. The true share may lie "
            "anywhere in the interval, so do not rely on the exact figure."
        )
    if missing := sum(score.not_counted for score in all_scores):
        told.append(
            f"The figures leave out {counted(missing, 'review')} that did not finish. "
            "An incomplete review is not a miss."
        )
    if backtest.interruptions:
        told.append(
            "The backtest was interrupted. A call that was lost then counts with the most that it "
            "could have cost, so the real costs are probably lower than shown."
        )
    if ruled := sum(trial.is_overruled for trial in backtest.trials):
        told.append(f"A person overruled {counted(ruled, 'case')}.")
    return told


def _compared(pair: Comparison) -> str:
    start = f"On the same {counted(pair.faults, 'fault')}, {pair.first}"
    if not (pair.only_first or pair.only_second):
        return f"{start} and {pair.second} had the same results."
    weight = "may be chance" if pair.may_be_chance else "is unlikely to be chance"
    return (
        f"{start} caught {pair.only_first} that {pair.second} missed, and {pair.second} caught "
        f"{pair.only_second} that {pair.first} missed. This difference {weight}."
    )


def notes(backtest: Backtest) -> list[str]:
    """The backtest's own notes, then those of its reviews, each said once."""
    seen = Counter(note for result in backtest.results for note in set(result.notes))
    of_reviews = sorted(seen.items(), key=lambda item: (-item[1], item[0]))
    return [*backtest.notes, *(f"In {counted(n, 'review')}: {note}" for note, n in of_reviews)]


def left_out(backtest: Backtest) -> list[tuple[str, int]]:
    """Each reason why fixes gave no case, with their number. The most common comes first."""
    return Counter(each.why for each in backtest.left_out).most_common()


def document(backtest: Backtest) -> dict[str, Any]:
    """What `--format json` prints."""
    return {
        "schema": SCHEMA,
        "id": backtest.id,
        "since": backtest.since.isoformat(),
        "searched": backtest.searched,
        "model_judged": True,
        "unfinished": len(backtest.pending),
        "cost_usd": round(backtest.cost_usd, 6),
        "max_usd": backtest.max_usd,
        "most_usd": round(backtest.most_usd, 6),
        "first_rounds_usd": backtest.first_rounds_usd and round(backtest.first_rounds_usd, 6),
        "cases": [_case(trial) for trial in backtest.trials],
        "presets": [_preset(score) for score in scores(backtest)],
        "left_out": [each.model_dump() for each in backtest.left_out],
        "notes": notes(backtest),
    }


def _case(trial: Trial) -> dict[str, Any]:
    case = trial.case
    tried = (r for r in trial.results if r.run or r.problem or r.overruled is not None)
    return {
        "kind": case.kind,
        "commit": case.change.commit,
        "base": case.change.base,
        "subject": case.change.subject,
        "fix": case.fix and case.fix.commit,
        "fix_subject": case.fix and case.fix.subject,
        "evidence": case.evidence,
        "ignored": trial.ignored,
        "results": [_result(result) for result in tried],
    }


def _result(result: Result) -> dict[str, Any]:
    shown = {"id", "type", "severity", "category", "file", "line_start", "line_end", "content"}
    return {
        "preset": result.preset,
        "run": result.run,
        "decision": result.decision or "incomplete",
        "caught": result.caught,
        "finding": result.catch and result.catch.id,
        "explanation": result.explanation,
        "overruled": result.overruled is not None,
        "problem": result.problem or None,
        "findings": [finding.model_dump(include=shown) for finding in result.findings],
        "cost_usd": round(result.cost_usd, 6),
        "seconds": result.seconds,
    }


def _preset(score: Score) -> dict[str, Any]:
    def bounds(part: Share) -> list[float] | None:
        return [round(bound, 3) for bound in part.interval] if part.interval else None

    return {
        "preset": score.preset,
        "faults": score.caught.total,
        "caught": score.caught.hits,
        "caught_interval": bounds(score.caught),
        "small_sample": score.caught.total < SMALL_SAMPLE,
        "controls": score.blocked.total,
        "controls_blocked": score.blocked.hits,
        "controls_blocked_interval": bounds(score.blocked),
        "not_counted": score.not_counted,
        "cost_usd": round(score.cost_usd, 6),
    }


def figures(score: Score) -> dict[str, str]:
    """One preset's column of the table, by the name of each row."""
    made = score.reviews
    return {
        "Faults caught": share(score.caught),
        "Caught, 95% interval": interval(score.caught),
        "Controls blocked": share(score.blocked),
        "Blocked, 95% interval": interval(score.blocked),
        "Findings per review": f"{mean(len(r.findings) for r in made):.1f}" if made else "-",
        "Cost per review": dollars(sum(r.review_usd for r in made) / len(made)) if made else "-",
        "Median time": f"{median(r.seconds for r in made):.0f} s" if made else "-",
        "Cost in all": dollars(score.cost_usd),
    }


def effort(result: Result) -> str:
    """One review's findings, cost and time."""
    findings = counted(len(result.findings), "finding")
    return f"{findings}, {dollars(result.review_usd)}, {result.seconds:.0f} s"


def for_the_terminal(backtest: Backtest) -> Text:
    """The whole report. The figures come last, where they stay on the screen."""
    title = wrapped([Span(f"Backtest {backtest.id} of {backtest.name}", "strong")])
    blocks = [[*_case_lines(trial, backtest.started)] for trial in backtest.trials]
    if reasons := left_out(backtest):
        rows = [wrapped([f"{count:,}: {why}"], "- ") for why, count in reasons]
        blocks.append([wrapped([Span("Fixes that were left out", "strong")]), *rows])
    blocks.append([title, wrapped([extent(backtest)])])
    blocks.append([wrapped([note], "- ") for note in notes(backtest)])
    if backtest.started:
        sentences = [*conclusions(backtest), total_cost(backtest), MODEL_JUDGED]
        blocks += [[*_table(backtest)], [wrapped([text], "- ") for text in sentences]]
    else:
        blocks.append([wrapped([text]) for text in forecast(backtest)])
    steps = next_steps(backtest).items()
    blocks.append([Text.assemble(f"{purpose}: ", (line, "cyan")) for purpose, line in steps])
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def _case_lines(trial: Trial, started: bool) -> Iterator[Text]:
    case = trial.case
    kind, commit = Span(case.kind.capitalize(), "strong"), Span(short(case.change.commit), "code")
    yield wrapped([kind, " ", commit, " ", clip(case.change.subject, SUBJECT_CHARS)])
    if case.fix:
        subject = clip(case.fix.subject, SUBJECT_CHARS)
        yield wrapped(["Fixed by ", Span(short(case.fix.commit), "code"), " ", subject], "  ")
    yield wrapped([Span(case.evidence, "quiet")], "  ")
    for result in trial.results if started or trial.ignored else ():
        facts = f" ({effort(result)}, run {result.run})" if result.decision else ""
        yield wrapped([f"{result.preset}: ", outcome(trial, result), facts], "  ")
        if result.blocked and result.reason and not case.fix:
            yield wrapped([result.reason], "    ")
        if finding := result.catch:
            content = clip(finding.content, FINDING_CHARS)
            yield wrapped([Span(finding.place, "code"), " ", content], "    ")
        if result.explanation:
            yield wrapped([f"The judge: {clip(result.explanation, FINDING_CHARS)}"], "    ")
        if result.problem:
            yield wrapped([result.problem], "    ")


def _table(backtest: Backtest) -> Iterator[Text]:
    columns = [{"": one_line(score.preset), **figures(score)} for score in scores(backtest)]
    for name in columns[0]:
        cells = [column[name].rjust(max(map(len, column.values())) + 3) for column in columns]
        row = name.ljust(max(map(len, columns[0]))) + "".join(cells)
        yield Text(row, "bold" if name in ("", "Faults caught") else "")


def next_steps(backtest: Backtest, *, on_page: bool = False) -> dict[str, str]:
    """The commands that a reader may want now, by their purpose."""
    command = f"council-bot backtest --resume {backtest.id}"
    steps = {}
    if backtest.pending and backtest.stopped_at == "cap":
        steps["To continue with a higher cap"] = f"{command} --max-usd AMOUNT"
    elif backtest.pending:
        steps["To continue" if backtest.started else "To run these cases"] = command
    if backtest.started and not on_page:
        free = " --dry-run" if backtest.pending else ""
        steps["For a page to pass on"] = f"{command}{free} --format html > backtest.html"
    if backtest.started:
        steps["To overrule a case"] = f"{command} --overrule COMMIT=caught"
    return steps
