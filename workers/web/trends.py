"""The page of the trends, and its charts.

A mark is placed in per cent of its chart's box, so that its text never scales.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from council_bot.domain.verdict import WORST_FIRST
from council_bot.insights import findings
from council_bot.insights.trends import Trend, trend, window_start
from council_bot.reports.words import dollars
from workers.web.pages import MODES, as_options, asked_project, one_of
from workers.web.render import day, duration, page
from workers.web.site import Site
from workers.wiring import now

BAR_SHARE = 0.72  # of its slot
X_LABELS = 4  # as many as fit a phone
GRID_LINES = 4

SPANS = {"7": "Last 7 days", "30": "Last 30 days", "91": "Last 13 weeks", "182": "Last 26 weeks"}
READING_SECONDS = 0.5  # then the page shows what it has, and says so
MOST_BUGS = 50  # that are listed; all are counted


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    series: str
    title: str


class Chart(NamedTuple):
    bars: list[Bar]
    x_labels: list[tuple[float, str]]
    y_labels: list[tuple[float, str]]


def trends(site: Site, request: Request) -> Response:
    project, mode = asked_project(request), one_of(request, "mode", MODES)
    days, moment = one_of(request, "days", SPANS) or "30", now()
    start, everything = window_start(moment, int(days)), site.index.summaries()

    def wanted(at: datetime, of_project: str | None, shadow: bool) -> bool:
        in_mode = mode in (None, "shadow" if shadow else "live")
        return at >= start and project in (None, of_project) and in_mode

    chosen = [
        run
        for run in takewhile(lambda run: run.created_at >= start, everything)
        if wanted(run.created_at, run.project, run.shadow) and not (mode and run.past)
    ]
    figures = trend(chosen, moment, int(days))
    # Each pull request's other reviews are read too: they show which findings are older.
    targets, ids = {run.target for run in chosen}, {run.id for run in chosen}
    related = [run for run in everything if run.target in targets]
    traces, unread = site.index.traces(related, READING_SECONDS)
    raised = [finding for finding in findings.follow(traces) if finding.raised_in in ids]
    members, scores = findings.by_member(raised), site.archive.scores
    all_marks = scores.marks()
    marks = [mark for mark in all_marks if wanted(mark.at, mark.project, True)]
    return page(
        request,
        "trends.html",
        project=project,
        projects=as_options([project, *site.config.projects, *(run.project for run in everything)]),
        mode=mode,
        modes=MODES,
        days=days,
        spans=SPANS,
        runs=len(chosen),
        trend=figures,
        charts=_charts(figures),
        unread=unread,
        members=members,
        bands=findings.calibration(raised),
        bands_by_member={name: findings.calibration(raised, name) for name in members},
        bugs=[bug for bug in scores.bugs() if wanted(bug.at, bug.project, bug.shadow)],
        most_bugs=MOST_BUGS,
        precision=findings.precision_by_member(marks),
        total_precision=findings.precision(marks),
        unmarked=findings.unmarked([trace for trace in traces if trace.run in ids], all_marks),
        enough=findings.ENOUGH,
    )


def _charts(figures: Trend) -> dict[str, Chart]:
    periods = [(day(period.start), period) for period in figures.periods]
    decisions = [(at, {d: p.decisions[d] for d in reversed(WORST_FIRST)}) for at, p in periods]
    seconds = [(at, {"median": p.median_seconds or 0}) for at, p in periods]
    spending = [
        (at, {"live": p.live_usd, "shadow": p.shadow_usd, "past_commits": p.past_usd})
        for at, p in periods
    ]
    return {
        "decisions": stacked(decisions, "{:,.0f}".format, steps=[1]),
        "time": stacked(seconds, duration, steps=[1, 2, 5, 10, 15, 60, 120, 300, 900, 3600]),
        "spending": stacked(spending, dollars, steps=[0.01]),
    }


def stacked(
    columns: Sequence[tuple[str, Mapping[Any, float]]],
    write: Callable[[float], str],
    steps: Sequence[float],
) -> Chart:
    """Each column is its label and its value in each series, from the bottom up.

    The axis rises by the first of `steps` that is large enough, or by a round multiple of the last.
    """
    tallest = max(sum(values.values()) for _, values in columns)
    least = tallest / GRID_LINES
    multiples = (steps[-1] * digit * 10**power for power in range(12) for digit in (1, 2, 5))
    step = next((each for each in (*steps, *multiples) if each >= least), least)
    lines = max(1, math.ceil(tallest / step))
    slot, bars = 100 / len(columns), []
    for place, (label, values) in enumerate(columns):
        x, y = slot * (place + (1 - BAR_SHARE) / 2), 100.0
        for series, value in values.items():
            if value > 0:
                height = 100 * value / (step * lines)
                y -= height
                title = f"{label}, {series.replace('_', ' ')}: {write(value)}"
                bars.append(Bar(x, y, slot * BAR_SHARE, height, series, title))
    labelled = range(len(columns) - 1, -1, -math.ceil(len(columns) / X_LABELS))
    return Chart(
        bars,
        [(slot * (place + 0.5), columns[place][0]) for place in labelled],
        [(100 - 100 * line / lines, write(step * line)) for line in range(lines + 1)],
    )
