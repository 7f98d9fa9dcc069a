"""`council-bot history`."""

from council_bot.reports import terminal
from workers.cli.output import show, show_json
from workers.wiring import Wiring


def show_history(wiring: Wiring, form: str, limit: int | None) -> None:
    summaries = wiring.archive.summaries(limit=limit)
    if form == "json":
        show_json([summary.model_dump(mode="json", exclude={"format"}) for summary in summaries])
    else:
        show(terminal.history(summaries))
