"""A seeded change to a shop's back end, and scripted members who find the fault planted in it."""

import random
import re
from collections.abc import Iterator
from itertools import cycle, islice

from harness import Bench, ReviewResult

from council_bot.errors import CouncilError
from tests.support.model import (
    Asked,
    Scripted,
    ScriptedModel,
    concern,
    refuted,
    report,
    stands,
    verify,
)
from tests.support.repos import Repo

FILE_LINES = 100
FILES_PER_FEATURE = 12
FAULT = "    return stock.reserve(order.items[1:])"
MENDED = "    return stock.reserve(order.items)"
NOUNS = ("order", "parcel", "refund", "coupon", "basket", "carrier", "address", "product", "depot")
VERBS = ("load", "update", "cancel", "confirm", "archive", "restore", "split", "merge", "export")
FIELDS = ("status", "total", "weight", "region", "owner", "quantity", "due_date", "currency")
PLACES = (
    *("service.py", "api/routes.py", "api/schemas.py", "repository.py", "events.py", "rules.py"),
    *("jobs.py", "export.py", "notices.py", "tests/test_service.py", "tests/test_rules.py"),
    "docs/usage.md",
)
CODE = (
    '''def {verb}_{noun}_{n}(session, {noun}_id, {field}):
    """Return the {noun} with its new {field}, or fail if it is unknown."""
    {noun} = session.get("{noun}", {noun}_id)
    if {noun} is None:
        raise LookupError(f"There is no {noun} {{{noun}_id}}")
    {noun}.{field} = {field}
    session.record("{noun}.{verb}", {noun}.id)
    return {noun}
''',
    """def {verb}_{noun}s_{n}(session, {field}, limit={n}):
    found = []
    for {noun} in session.query("{noun}", {field}={field}):
        if {noun}.archived or len(found) >= limit:
            continue
        found.append({{"id": {noun}.id, "{field}": {noun}.{field}}})
    return sorted(found, key=lambda row: row["{field}"])
""",
)
TEST = """def test_{verb}_keeps_the_{field}_of_{noun}_{n}(shop):
    {noun} = shop.add("{noun}", {field}={n})
    result = shop.{verb}({noun}.id)
    assert result.{field} == {n}
    assert shop.events[-1].name == "{noun}.{verb}"
"""
PROSE = """## How to {verb} a {noun}

Send the {noun}'s id and its {field}. The reply holds the saved {noun}.
At most {n} are handled in one call, and the rest wait for the next."""

DESCRIPTION = (
    "Stock is now reserved when an order is confirmed, not when it is packed. This adds the "
    "service, its routes and the nightly job that frees what was never paid for."
)

FINDERS = ("code-reviewer", "generalist")  # every preset seats one of them
CONTENT = (
    "The slice skips the first item of every order, so its stock is never reserved. "
    "Two customers can then buy the last unit, and one order cannot be shipped."
)
CHECKED = (
    "I followed the callers: they pass the whole list of items, and nothing else reserves the "
    "first one, so the fault is on the ordinary path."
)
SUMMARY = "I read the change within my field, and checked the new functions against their callers."


def change(files: int) -> dict[str, str]:
    """New files of FILE_LINES each. The first file of each feature ends in the fault."""
    chance = random.Random(0)
    written = {}
    for index, place in enumerate(islice(cycle(PLACES), files)):
        forms = (PROSE,) if ".md" in place else (TEST,) if "test_" in place else CODE
        lines = _filled(forms, chance)
        ending = ["def reserve(stock, order):", FAULT] if place == PLACES[0] else []
        while len(lines) + len(ending) < FILE_LINES:
            lines.append(f"# The {chance.choice(NOUNS)} is saved by the caller.")
        path = f"shop/feature_{index // FILES_PER_FEATURE}/{place}"
        written[path] = "\n".join([*lines, *ending, ""])
    return written


def _filled(forms: tuple[str, ...], chance: random.Random) -> list[str]:
    lines: list[str] = []
    while True:
        noun, verb, field = map(chance.choice, (NOUNS, VERBS, FIELDS))
        block = chance.choice(forms).format(noun=noun, verb=verb, field=field, n=len(lines) + 1)
        longer = [*lines, *block.split("\n"), ""]
        if len(longer) > FILE_LINES - 2:
            return lines
        lines = longer


def added_lines(asked: Asked) -> Iterator[tuple[str, int, str]]:
    """The path, number and text of each added line that the request shows."""
    for listing in asked.shared.split("\n### ")[1:]:
        path = listing.partition(" (")[0]
        for number, text in re.findall(r"(?m)^(\d+) \+ (.*)$", listing):
            yield path, int(number), text


def members(asked: Asked, finders: tuple[str, ...] = FINDERS) -> Scripted:
    """Each finder raises the fault. Whoever is then asked about it agrees, and says why."""
    shown = list(added_lines(asked))
    if asked.role == "verifier":
        if mended := next((path for path, _, text in shown if text == MENDED), None):
            return verify(*(refuted(each, mended, MENDED) for each in asked.ids))
        return verify(*(stands(each, explanation=CHECKED) for each in asked.ids))
    if asked.role.endswith("-hat"):
        views = [concern(None, None, "", CONTENT, "info", type="observation")] * 3
        return report(views, summary=SUMMARY)
    if asked.ids:
        agreed = [{"id": each, "stance": "endorse", "explanation": CHECKED} for each in asked.ids]
        return report(positions=agreed, vote="request_changes", summary=SUMMARY)
    found = [
        concern(path, number, text, CONTENT, suggestion="Reserve every item.", replacement=MENDED)
        for path, number, text in shown
        if text == FAULT and asked.role in finders
    ]
    return report(found, vote="request_changes" if found else "approve", summary=SUMMARY)


def branch_with(bench: Bench, files: dict[str, str]) -> Repo:
    repo = Repo(bench.folder / f"shop-{len(files)}")
    repo.commit({"README.md": "# shop\n"})
    repo.branch("feature")
    repo.commit(files)
    return repo


def review_branch(
    bench: Bench, model: ScriptedModel, repo: Repo, *flags: str, **config: object
) -> ReviewResult:
    reviewed = bench.review(repo.path, "--changed-only", *flags, environ=model.environ(), **config)
    require_the_faults(reviewed, repo.git("grep", "-F", FAULT).count(FAULT.strip()))
    return reviewed


def require_the_faults(reviewed: ReviewResult, faults: int) -> None:
    """A review that broke off would look cheap."""
    document = reviewed.document
    verified = sum(finding["verified"] for finding in document["findings"])
    if document["failed_members"] or verified != faults:
        raise CouncilError(
            f"The review verified {verified} of {faults} planted faults, so its figures are void. "
            f"{document['reason']} Failed members: {document['failed_members']}"
        )
