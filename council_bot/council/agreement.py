"""How much agreement a merged finding needs, and the order in which findings are shown."""

import math
from collections.abc import Sequence

from council_bot.council.finding import SEVERITIES, Finding


def voices_needed(peers: int) -> int:
    """`peers` counts the members who answered and cover the finding's domain."""
    return max(1, math.ceil(peers / 3))


def supported(finding: Finding, peers: int) -> bool:
    return finding.analyzer or len(set(finding.members)) >= voices_needed(peers)


def rank(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(
        findings,
        key=lambda finding: (
            finding.type != "concern",
            SEVERITIES.index(finding.severity),
            -finding.confidence,
            -len(finding.members),
            finding.id,
        ),
    )
