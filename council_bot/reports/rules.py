"""What the bot says about remembered rules, and how it lists and exports them."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from council_bot.domain.rule import MAX_RULE_CHARS, Rule, RuleBook
from council_bot.domain.run import Dismissal
from council_bot.reports.message import command, notice, paragraph
from council_bot.reports.outline import Part
from council_bot.reports.text import one_line, safe

NO_RULES = "No rules are remembered. To add one, comment /jira:remember on a pull request."

_GENERAL = re.compile(
    r"\b(always|never|everywhere|anywhere|in general|as a rule|by convention|"
    r"(our|team|house|project)('s)? (convention|policy|style|standard|practice|rule)s?|"
    r"we (do not|don['\u2019]?t|prefer|allow|accept|use)|"
    r"(in|across|throughout) (this|our|the whole) (repo|repository|project|codebase|team)|"
    r"(all|every) (of )?(our|scripts?|tests?|migrations?))\b",
    re.IGNORECASE,
)


def remembered(rule: Rule) -> list[Part]:
    lead = "Members get it from the next review on. To remove it, comment "
    told = notice("Remembered.", f"The rule {rule.id} holds for {rule.reach}: {rule.text}")
    return [*told, paragraph([lead, command(f"/jira:forget {rule.id}"), "."])]


def forgotten(rule: Rule) -> list[Part]:
    return notice("Forgotten.", f"The rule {rule.id} no longer holds. It said: {rule.text}")


def offer(dismissal: Dismissal) -> str:
    """Empty unless the reason sounds general, and a rule could silence such a finding."""
    finding, reason = dismissal.finding, dismissal.reason
    general = len(reason) <= MAX_RULE_CHARS and _GENERAL.search(reason)
    if finding.analyzer or finding.critical or not general:
        return ""
    lead = "That sounds like a general rule. To keep it for later reviews, comment "
    return f"{lead}`/jira:remember {reason.replace('`', '')}`"


def as_text(books: Sequence[RuleBook]) -> str:
    def lines(book: RuleBook) -> list[str]:
        told = [book.repository]
        for rule in book.rules:
            told += [
                f"  {rule.id}  {rule.text}",
                f"            For {rule.reach}.",
                f"            From {rule.who} on {rule.at:%Y-%m-%d}, at {rule.where}",
            ]
        return told

    return "\n\n".join("\n".join(map(safe, lines(book))) for book in books) or NO_RULES


def as_json(books: Sequence[RuleBook]) -> list[dict[str, Any]]:
    return [
        {"repository": book.repository, **rule.model_dump(mode="json")}
        for book in books
        for rule in book.rules
    ]


def as_yaml(books: Sequence[RuleBook]) -> str:
    """One document for each repository, which its own config file can hold as it is."""

    def document(book: RuleBook) -> str:
        instructions = [
            {"text": rule.text} | ({"paths": list(rule.paths)} if rule.paths else {})
            for rule in book.rules
        ]
        config = {"council": {"instructions": instructions}}
        written = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, width=100)
        return f"# {one_line(book.repository)}\n{written}"

    return "---\n".join(map(document, books)).rstrip() or "council:\n  instructions: []"
