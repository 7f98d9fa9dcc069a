"""What both wallets share. They count in whole billionths of a dollar, so sums do not drift."""

from datetime import date

from council_bot.errors import OverBudget
from council_bot.ports import Reservation

NANOS_PER_USD = 10**9
MOST_USD = 1_000_000  # Lua counts exactly only below 2**53 billionths
KEEP_DAYS = 90  # after its last booking; far longer than a run or a build stays open


def nanos(usd: float) -> int:
    return round(min(usd, MOST_USD) * NANOS_PER_USD)


def day_key(day: date) -> str:
    return f"day:{day.isoformat()}"


def account_key(account: str) -> str:
    return f"account:{account}"


def keys(reservation: Reservation) -> tuple[str, ...]:
    """The two that have a cap come first."""
    accounts = dict.fromkeys(filter(None, [reservation.account, reservation.run_id]))
    account, *run = map(account_key, accounts)
    return account, day_key(reservation.day), *run


def check_caps(
    wanted: Reservation, on_account: int, on_day: int, account_cap: float, day_cap: float
) -> None:
    # The account comes first: waiting for tomorrow would not help a run that is over both.
    if on_account + nanos(wanted.usd) > nanos(account_cap):
        scope = "build" if wanted.account.endswith(":build") else "run"
        raise OverBudget(_refusal(scope, wanted, on_account, account_cap) + ".", daily=False)
    if on_day + nanos(wanted.usd) > nanos(day_cap):
        message = _refusal("day", wanted, on_day, day_cap) + ", or wait for the next day."
        raise OverBudget(message, daily=True)


def _refusal(scope: str, wanted: Reservation, booked: int, cap: float) -> str:
    return (
        f"The next model call may cost {_dollars(wanted.usd)}, and this {scope} has used "
        f"{_dollars(booked / NANOS_PER_USD)} of its {_dollars(cap)}. "
        f"Raise limits.usd_per_{scope} in the operator's config"
    )


def _dollars(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:.2f}"
