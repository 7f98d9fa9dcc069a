"""A crontab line as a trigger.

APScheduler's own reader counts weekdays from Monday, and wants both day fields to match.
Crontab counts from Sunday (0 or 7), and where both are given either one is enough.
"""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from apscheduler.triggers.cron import CronTrigger

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_NUMBERS = {name: n for n, name in enumerate(WEEKDAYS)} | {str(n): n for n in range(8)}
_RANGE = re.compile(r"(?P<first>\w+)(?:-(?P<last>\w+))?(?:/(?P<step>[1-7]))?")


class Cron:
    def __init__(self, line: str, timezone: str) -> None:
        """Raises ValueError for a line that crontab would refuse."""
        minute, hour, day, month, weekday = line.lower().split()
        weekdays = ",".join(name for part in weekday.split(",") for name in _weekdays(part))
        both = not (day.startswith("*") or weekday.startswith("*"))
        days = [(day, "*"), ("*", weekdays)] if both else [(day, weekdays)]
        self.zone = ZoneInfo(timezone)
        self._at_fixed_hours = not hour.startswith("*")
        self._triggers = [
            CronTrigger(
                minute=minute, hour=hour, day=d, month=month, day_of_week=w, timezone=self.zone
            )
            for d, w in days
        ]

    def after(self, moment: datetime) -> datetime | None:
        """None if it never comes, as on 30 February."""
        later = moment.astimezone(UTC) + timedelta(seconds=1)
        times = filter(None, (each.get_next_fire_time(None, later) for each in self._triggers))
        first = min((time.astimezone(UTC) for time in times), default=None)
        if first and self._at_fixed_hours and first.astimezone(self.zone).fold:
            return self.after(first)  # the clocks went back, and this hour has had its turn
        return first


def _weekdays(part: str) -> list[str]:
    match = _RANGE.fullmatch(part.replace("*", "0-7"))
    if match and {match["first"], match["last"] or "0"} <= _NUMBERS.keys():
        first = _NUMBERS[match["first"]]
        last = _NUMBERS[match["last"] or ("7" if match["step"] else match["first"])]
        last = 7 if first and not last else last  # as in fri-sun
        if first <= last:
            return [WEEKDAYS[n % 7] for n in range(first, last + 1, int(match["step"] or 1))]
    raise ValueError(f'"{part}" is not a day of the week, 0 to 7 or sun to sat')
