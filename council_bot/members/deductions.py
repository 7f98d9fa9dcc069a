"""What each scope weighs, and what a concern costs it."""

import re
from functools import cache

from pydantic import BaseModel

from council_bot.domain.finding import Severity
from council_bot.domain.member import Scope
from council_bot.members.packaged import DATA, load


class ScopeRule(BaseModel, frozen=True, extra="forbid"):
    weight: float
    pass_mark: float


class _Category(BaseModel, extra="forbid"):
    scope: Scope
    points: float
    spellings: tuple[str, ...] = ()


class _Table(BaseModel, extra="forbid"):
    scopes: dict[Scope, ScopeRule]
    by_severity: dict[Severity, float]
    categories: dict[str, _Category]
    not_bugs: tuple[str, ...]


def scope_table() -> dict[Scope, ScopeRule]:
    return dict(_table().scopes)


def categories() -> list[str]:
    """The names to offer a model: `bug`, then each one with a deduction of its own."""
    return ["bug", *_table().categories]


def deduction(category: str, severity: Severity, fallback_scope: Scope) -> tuple[Scope, float]:
    """The scope that a concern costs, and how many points at full confidence."""
    if listed := _by_spelling().get(_squashed(category)):
        return listed.scope, listed.points
    return fallback_scope, _table().by_severity[severity]


def listed_scope(category: str) -> Scope | None:
    """The scope of a category that has a deduction of its own."""
    listed = _by_spelling().get(_squashed(category))
    return listed.scope if listed else None


def is_a_bug(category: str) -> bool:
    """Models call a bug many things, so every category is one unless it plainly is not."""
    if listed_scope(category) in ("testing", "accessibility"):
        return False
    return _squashed(category) not in map(_squashed, _table().not_bugs)


@cache
def _table() -> _Table:
    return _Table.model_validate(load(DATA / "deductions.yaml"))


@cache
def _by_spelling() -> dict[str, _Category]:
    return {
        _squashed(spelling): category
        for name, category in _table().categories.items()
        for spelling in (name, *category.spellings)
    }


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
