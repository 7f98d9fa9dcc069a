"""From settings, flags and the change to who sits and how they talk."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from council_bot.change.diff import ChangedFile
from council_bot.change.listing import SENSITIVE
from council_bot.change.triage import is_lock_file
from council_bot.config.council import Council, Seconds, Share
from council_bot.domain.member import Depth, FailOn, Member, OutputMode, ProtocolName, Scoring
from council_bot.domain.run import Plan
from council_bot.errors import ConfigError
from council_bot.members.catalogue import AUTO, Catalogue
from council_bot.patterns import matches

SECURITY_AUDITOR = "security-auditor"
REQUIREMENTS_REVIEWER = "requirements-reviewer"
DEPENDENCY_AUDITOR = "dependency-auditor"
DEFAULT_THRESHOLD = 0.75
SMALL_CHANGE = 100
LARGE_CHANGE = 500
DESIGN_DOCUMENTS = (
    *("adr/", "adrs/", "rfc/", "rfcs/", "**/docs/design/", "**/docs/architecture/"),
    *(f"*{word}*.{kind}" for word in ("design", "architecture") for kind in ("md", "rst", "adoc")),
)


class Flags(BaseModel, frozen=True, allow_inf_nan=False):
    """What one command asked for. It outranks all config."""

    preset: str | None = None
    protocol: ProtocolName | None = None
    depth: Depth | None = None
    members: tuple[str, ...] = ()
    lead: str | None = None
    threshold: Share | None = None
    scoring: Scoring | None = None
    timeout: Seconds | None = None
    output: OutputMode | None = None
    fail_on: FailOn | None = None
    fresh: bool = False
    plan_only: bool = False  # seat the members although no model is at hand


class Signals(NamedTuple):
    """What a plan is fitted to."""

    files: Sequence[ChangedFile]  # those that members will read
    labels: Sequence[str] = ()
    people_disagree: bool = False
    has_criteria: bool = False


class Choice(NamedTuple):
    preset: str
    protocol: ProtocolName | None = None
    why: str = ""


def choose(signals: Signals) -> Choice:
    """The `auto` preset: the first that fits."""
    paths = [file.path for file in signals.files]
    labels = {label.lower() for label in signals.labels}
    lines = sum(file.added + file.deleted for file in signals.files if not file.summary)
    if sensitive := next((path for path in paths if matches(path, SENSITIVE)), None):
        why = f"{sensitive} is an auth, payment or secret path"
        return Choice("security", "red-blue-team", why)
    if document := next((path for path in paths if matches(path, DESIGN_DOCUMENTS)), None):
        return Choice("architecture", "six-thinking-hats", f"{document} is a design document")
    if "architecture" in labels:
        return Choice("architecture", "six-thinking-hats", "it has the label architecture")
    if "contentious" in labels:
        return Choice("standard", "delphi", "it has the label contentious")
    if signals.people_disagree:
        return Choice("standard", "delphi", "its human reviewers disagree")
    if lines < SMALL_CHANGE:
        return Choice("quick", "rapid-fire", f"it changes under {SMALL_CHANGE} lines")
    if lines > LARGE_CHANGE and len(paths) > 1:
        return Choice("full", "blackboard", f"it changes {lines} lines in {len(paths)} files")
    return Choice("standard", "expert-panel", f"it is an ordinary change of {lines} lines")


def covers(member: Member, path: str) -> bool:
    return not member.paths or matches(path, member.paths)


def judge_of(plan: Plan) -> str | None:
    """Who rules on criteria. For a ticket of plain prose, no member is paid for just to look."""
    ranked = sorted(plan.members, key=lambda m: (m.name != REQUIREMENTS_REVIEWER, bool(m.paths)))
    return ranked[0].name if ranked else None


def check_flags(council: Council, flags: Flags) -> None:
    """A mistyped name is the asker's mistake, and must not become a verdict on the change."""
    make_plan(council, flags, Signals(()), with_model=False)


def make_plan(council: Council, flags: Flags, signals: Signals, *, with_model: bool) -> Plan:
    catalogue = Catalogue(council)
    wanted = (flags.preset or council.default_preset).strip().lower()
    choice = choose(signals) if wanted == AUTO else Choice(wanted)
    name, preset = catalogue.preset(choice.preset)
    lead = catalogue.member(flags.lead).name if flags.lead else preset.lead

    def touched(member: Member) -> bool:
        return any(covers(member, file.path) for file in signals.files)

    names = [*(flags.members or preset.members), *([flags.lead] if flags.lead else [])]
    if not catalogue.seats(names):
        raise ConfigError("The secrets scanner alone is no council. Add a member, or --no-model.")
    if wanted == AUTO and not flags.members:
        narrow = [member for member in catalogue.members.values() if member.paths]
        names += [SECURITY_AUDITOR, *(member.name for member in narrow if touched(member))]
    why = choice.why
    locks = [file for file in signals.files if is_lock_file(file)]
    # A file that could not be summarised may be anything, so it needs the usual members too.
    if locks and all(file.summary for file in signals.files):
        names, why = [*flags.members], "only lock files changed"
    if locks:
        names.append(DEPENDENCY_AUDITOR)
    if signals.has_criteria:
        names.append(REQUIREMENTS_REVIEWER)
    seats = catalogue.seats(names) if with_model else []
    members = [member for member in seats if touched(member)]

    thresholds = (flags.threshold, preset.threshold, council.voting.approval_threshold)
    protocol = flags.protocol or council.protocol
    inline = council.output.add_inline_comments
    return Plan(
        preset=name,
        protocol=protocol or choice.protocol or preset.protocol,
        why=why,
        members=members,
        abstained=[member.name for member in seats if member not in members],
        lead=lead if any(member.name == lead for member in members) else None,
        deliberate=preset.deliberate or flags.protocol is not None,
        timeout=flags.timeout or council.timeout or preset.timeout,
        depth=flags.depth or council.depth,
        model=council.model if with_model else None,
        threshold=next((bar for bar in thresholds if bar is not None), DEFAULT_THRESHOLD),
        scoring=flags.scoring or preset.scoring or council.scoring or "weighted",
        min_confidence=council.voting.min_confidence,
        require_security_approval=council.voting.require_security_approval,
        fail_on=flags.fail_on or (council.fail_on if with_model else "changes_requested"),
        output=flags.output or (council.output.mode if inline else "summary"),
        max_inline_comments=council.output.max_inline_comments,
        own=wanted == council.default_preset
        and not (flags.members or flags.scoring or flags.threshold is not None),
    )
