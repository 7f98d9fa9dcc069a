"""Which findings are about the same problem."""

import re
from collections.abc import Sequence

from council_bot.council.finding import Finding


def _words(finding: Finding) -> set[str]:
    return {word[:6] for word in re.findall(r"[^\W_]{4,}", finding.content.lower())}


def same_problem(old: Finding, new: Finding) -> bool:
    if old.file != new.file or abs((old.line_start or 0) - (new.line_start or 0)) > 10:
        return False
    first, second = _words(old), _words(new)
    return old.content == new.content or len(first & second) > 0.2 * len(first | second)


def group(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Findings about one problem together, the best representative first."""
    groups: list[list[Finding]] = []
    for finding in sorted(findings, key=lambda each: each.id):
        for found in groups:
            if same_problem(found[0], finding):
                found.append(finding)
                break
        else:
            groups.append([finding])
    return groups
