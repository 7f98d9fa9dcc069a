"""The archive and the wallet in a SQLite file. Both may share one."""

import sqlite3
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path

from council_bot.domain.pull_request import PullRef
from council_bot.domain.run import Run, Summary
from council_bot.domain.verdict import Decision
from council_bot.ports import Reservation
from integrations.storage import money
from integrations.storage.damage import runs_back_to_damage, sound_runs
from integrations.storage.database import Database
from integrations.storage.rules import SqliteRules
from integrations.storage.sqlite_search import (
    NEWEST_FIRST,
    SUMMARY,
    SqliteSearch,
    index_run,
    load_run,
    read_summaries,
)

SAVE = """
INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE
SET created = ?2, project = ?3, decision = ?4, pull = ?5, summary = ?6, document = ?7
"""
BOOK = """
INSERT INTO spending VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE
SET nanos = nanos + ?2, day = max(day, ?3)
"""
BOOKED = "SELECT coalesce(sum(nanos), 0) FROM spending WHERE key = ?"


class SqliteArchive:
    def __init__(self, path: Path) -> None:
        self._database = Database(path)
        self.rules = SqliteRules(self._database)
        self.search = SqliteSearch(self._database)

    def save(self, run: Run) -> None:
        row = (
            run.id,
            run.created_at.timestamp(),
            run.project,
            run.verdict.decision if run.verdict else None,
            run.pull.ref.key if run.pull else run.reading and run.reading.key,
            run.summary().model_dump_json(),
            run.model_dump_json(),
        )
        with self._database.transaction() as connection:
            connection.execute(SAVE, row)
            index_run(connection, run)

    def load(self, run_id: str) -> Run | None:
        return load_run(self._database, run_id)

    def for_pull(self, ref: PullRef) -> Iterator[Run]:
        return self.for_reading(ref.key)

    def for_reading(self, key: str) -> Iterator[Run]:
        return runs_back_to_damage(self._ids(f"pull = ? {NEWEST_FIRST}", key), self.load)

    def summaries(
        self,
        *,
        limit: int | None = None,
        offset: int = 0,
        project: str | None = None,
        decision: Decision | None = None,
    ) -> list[Summary]:
        filters = {"project = ?": project, "decision = ?": decision}
        given = {test: value for test, value in filters.items() if value}
        where = " AND ".join(given) or "TRUE"
        rows = self._database.rows(
            f"SELECT {SUMMARY} FROM runs WHERE {where} {NEWEST_FIRST} LIMIT ? OFFSET ?",
            *given.values(),
            -1 if limit is None else limit,
            offset,
        )
        return read_summaries(self._database, rows)

    def since(self, start: datetime) -> Iterator[Run]:
        ids = self._ids("created >= ? ORDER BY created, rowid", start.timestamp())
        return sound_runs(ids, self.load)

    def prune(self, before: datetime) -> int:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM choices WHERE newest < ?", [before.timestamp()])
            old = connection.execute("DELETE FROM runs WHERE created < ?", [before.timestamp()])
            return old.rowcount

    def _ids(self, where: str, value: object) -> Iterator[str]:
        for (run_id,) in self._database.rows(f"SELECT id FROM runs WHERE {where}", value):
            yield run_id


class SqliteSpendTracker:
    def __init__(self, path: Path) -> None:
        self._database = Database(path)

    def reserve(self, wanted: Reservation, account_cap: float, day_cap: float) -> None:
        with self._database.transaction() as connection:
            on_account, on_day = (
                connection.execute(BOOKED, [key]).fetchone()[0] for key in money.keys(wanted)[:2]
            )
            money.check_caps(wanted, on_account, on_day, account_cap, day_cap)
            _book(connection, wanted, money.nanos(wanted.usd))
            oldest = wanted.day.toordinal() - money.KEEP_DAYS
            connection.execute("DELETE FROM spending WHERE day < ?", [oldest])

    def settle(self, reservation: Reservation, usd: float) -> None:
        with self._database.transaction() as connection:
            _book(connection, reservation, money.nanos(usd) - money.nanos(reservation.usd))

    def spent(self, day: date) -> float:
        return self._booked(money.day_key(day))

    def spent_on(self, account: str) -> float:
        return self._booked(money.account_key(account))

    def _booked(self, key: str) -> float:
        return int(self._database.rows(BOOKED, key)[0][0]) / money.NANOS_PER_USD


def _book(connection: sqlite3.Connection, reservation: Reservation, nanos: int) -> None:
    day = reservation.day.toordinal()
    connection.executemany(BOOK, [(key, nanos, day) for key in money.keys(reservation)])
