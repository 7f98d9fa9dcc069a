"""Secrets that the added lines do not show, and the allow list for made-up ones.

They hide in names, in files with no diff, in the history, and in what is written about a change.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from council_bot.change import diff
from council_bot.change.examination import some_of
from council_bot.change.repository import Masker, Repository, Secret
from council_bot.change.source import Source, masked_name, masked_names
from council_bot.change.text import decoded
from council_bot.change.triage import has_media_name, is_harmless, is_media
from council_bot.config.load import REPOSITORY_CONFIG, read_repository_config
from council_bot.domain.finding import SECRETS_SCANNER, Claim, Finding, finding_id
from council_bot.domain.pull_request import PullRequest
from council_bot.errors import ConfigError, Refused, TooLarge
from council_bot.patterns import matches
from council_bot.ports import Checkout

SECRET = "secret"
UNSCANNED = "unscanned"
REVOKE = "Revoke it and issue a new one."
DESCRIPTION = "description"  # the `Claim.source` for a pull request's title and description
SETTING = "council.secrets.allow_paths"
HOW_TO_ALLOW = (
    f"If the secret is made up, add this file's path to {SETTING} in {REPOSITORY_CONFIG} "
    "on the base branch."
)
_IGNORE_MARK = re.compile(
    r"(kingfisher|trufflehog|gitleaks|betterleaks|ggshield): ?(ignore|allow)|\bggignore\b"
    r"|pragma: ?allowlist|\bnosec\b|\bnosemgrep\b|noqa: ?S10[567]",
    re.IGNORECASE,
)
_CHECK_OR_SQUASH = "Check them and dismiss this finding, or squash the branch's commits."
_SURE, _UNSURE = 0.95, 0.5  # only the first is a veto


def hidden_secrets(checkout: Checkout, masker: Masker) -> list[Finding]:
    found = [*_without_a_diff(checkout, masker), *_in_history(checkout, masker)]
    found += [*_in_names(checkout, masker), *_in_messages(checkout, masker)]
    return list({finding.id: finding for finding in found}.values())


def secrets_in_description(pull: PullRequest, masker: Masker) -> Iterator[Finding]:
    """`pull` is as the forge gave it, not masked."""
    remedy = (
        "Issue a new secret. An edit alone does not clear this finding, because the forge has "
        "mailed the old text and may still show it."
    )
    texts = [("title", pull.title), ("description", pull.body)]
    for part, rule, identity in _in_texts(texts, masker):
        content = (
            f"The pull request's {part} holds a secret ({rule}). Revoke it, take it out of the "
            "text, and dismiss this finding."
        )
        yield _finding(f"{DESCRIPTION} {identity}", content, remedy, source=DESCRIPTION)


def _in_messages(checkout: Checkout, masker: Masker) -> Iterator[Finding]:
    base, log = checkout.change.base, checkout.head.log()
    try:
        commits = log.all_since(base) if base and log else []
    except Refused as error:
        content = f"The commit messages were not scanned for secrets. {error}"
        yield _finding(checkout.change.head, content, _CHECK_OR_SQUASH, category=UNSCANNED)
        return
    remedy = f"{REVOKE} Then dismiss this finding, or reword the commit without the secret."
    for commit, rule, identity in _in_texts(((c.id, c.message) for c in commits[::-1]), masker):
        content = f"The message of commit {commit[:7]} holds a secret ({rule})."
        yield _finding(f"message {identity}", content, remedy)


def _in_texts(texts: Iterable[tuple[str, str]], masker: Masker) -> Iterator[tuple[str, str, str]]:
    """For each secret, once: the name of its text, its rule, and what outlasts a rebase."""
    values: set[str] = set()
    seen: Counter[str] = Counter()
    for name, text in texts:
        secrets = masker.find(text)
        lines = masker.mask(text).split("\n") if secrets else []
        for secret in (secret for secret in secrets if secret.value not in values):
            values.add(secret.value)
            # A short secret has only its rule as identity, so its line tells it from the next.
            line = lines[secret.line - 1].strip() if secret.identity == secret.rule else ""
            seen[identity := secret.identity + line] += 1
            yield name, secret.rule, f"{identity} {seen[identity]}"


def _in_names(checkout: Checkout, masker: Masker) -> Iterator[Finding]:
    new = [file.path for file in checkout.change.files if file.status in ("added", "renamed")]
    for path in masked_names(new, masker):
        for secret in masker.find(path):
            if not _in_a_name(secret, checkout.merge_base):
                content = f"A secret is in this file's name ({secret.rule})."
                yield _finding(secret.identity, content, f"{REVOKE} Rename the file.", path)


def _without_a_diff(checkout: Checkout, masker: Masker) -> Iterator[Finding]:
    """The scanner takes a new text file whole. In these files it cannot tell what was added."""
    for file in checkout.change.files:
        binary = file.kind == "binary" and not is_harmless(file)
        if binary or (file.too_large and file.status != "added"):
            old = _text(checkout.merge_base, file.old_path or file.path)
            for secret in masker.find(_text(checkout.head, file.path)):
                if secret.value not in old:
                    line = None if binary else secret.line
                    content = f"A secret is committed here ({secret.rule})."
                    yield _finding(secret.identity, content, REVOKE, file.path, line)


def _in_history(checkout: Checkout, masker: Masker) -> Iterator[Finding]:
    ends = [files for files in (checkout.merge_base, checkout.head) if files]
    seen: set[tuple[str, str]] = set()
    unscanned: list[str] = []
    commits: dict[str, str] = {}
    room = diff.MAX_HISTORY_BYTES
    for commit, path, content in checkout.earlier_versions():
        commits[path] = commit
        if has_media_name(path) and (content is None or is_media(path, content)):
            continue
        if content is None or (room := room - len(content)) < 0:
            unscanned.append(f"{masked_name(path, masker)} in {commit[:7]}")
            continue
        for secret in masker.find(decoded(content)):
            if (path, value := secret.value) not in seen:
                seen.add((path, value))
                if not any(value in _text(files, path) or files.holds(value) for files in ends):
                    yield _removed(path, commit, secret)
    for path in masked_names(commits, masker):
        for secret in masker.find(path):
            if not any(_in_a_name(secret, files) for files in ends):
                yield _removed(path, commits[path], secret)
    if unscanned:
        note = (
            "These earlier versions of files were not scanned for secrets, as they are too large "
            f"or missing from this clone: {some_of(unscanned)}."
        )
        yield _finding(repr(unscanned), note, _CHECK_OR_SQUASH, category=UNSCANNED)


def _removed(path: str, commit: str, secret: Secret) -> Finding:
    content = (
        f"Commit {commit[:7]} holds a secret ({secret.rule}) that was removed later. "
        "It is still in the git history, so it must be revoked."
    )
    remedy = f"{REVOKE} Then dismiss this finding, or rewrite the branch without the secret."
    return _finding(f"history {secret.identity}", content, remedy, path)


def _in_a_name(secret: Secret, files: Repository | None) -> bool:
    return files is not None and any(secret.value in path for path in files.paths())


def _text(files: Repository | None, path: str) -> str:
    with suppress(TooLarge):
        return decoded((files.read(path) if files else None) or b"")
    return ""


def _finding(
    identity: str,
    content: str,
    remedy: str,
    path: str | None = None,
    line: int | None = None,
    category: str = SECRET,
    source: str = "",
) -> Finding:
    claim = Claim(
        id=finding_id(SECRETS_SCANNER, path, identity),
        member=SECRETS_SCANNER,
        severity="critical",
        category=category,
        confidence=_SURE if category == SECRET else _UNSURE,
        content=content,
        analyzer=True,
        source=source,
    )
    return Finding(
        **claim.model_dump(exclude={"member"}),
        file=path,
        line_start=line,
        suggestion=remedy,
        members=[SECRETS_SCANNER],
        claims=[claim],
        verified=True,
    )


def proposed_paths(checkout: Checkout, allowed: Sequence[str]) -> tuple[str, ...]:
    """The entries that the change itself adds to the list."""
    if REPOSITORY_CONFIG not in checkout.change.by_path:
        return ()
    known = {*allowed, *_listed(checkout.merge_base)}
    return tuple(pattern for pattern in _listed(checkout.head) if pattern not in known)


def proposal_note(proposed: Sequence[str]) -> str:
    return (
        f"This change adds {', '.join(proposed)} to {SETTING}. Once it is merged, secrets there "
        "no longer stop a review, so a person should check the entry."
    )


def judged(
    secret: Finding, source: Source, allowed: tuple[str, ...], proposed: tuple[str, ...]
) -> Finding:
    """A remark if its file is on the list. Otherwise the veto, with the way to lift it."""
    path, line = secret.file, secret.line_start or 0
    if not (path and secret.category == SECRET and SECRETS_SCANNER in secret.members):
        return secret
    if matches(path, allowed):
        content = f"This looks like a secret. It is let through, as {SETTING} lists its file."
        return _retold(secret, "", type="observation", severity="info", content=content)
    told = [secret.content]
    if any(map(_IGNORE_MARK.search, (source.lines(path) or [])[max(line - 2, 0) : line])):
        told.append(
            "A comment marks it to be ignored. That does not count: a person must check it."
        )
    if matches(path, proposed):
        told.append(
            f"This change adds the file to {SETTING} itself. That does not count until a person "
            "has merged the entry into the base branch."
        )
    return _retold(secret, f"{secret.suggestion} {HOW_TO_ALLOW}", content=" ".join(told))


def _retold(secret: Finding, suggestion: str, **said: str) -> Finding:
    """What is `said` holds for its claims too."""
    claims = [claim.model_copy(update=said) for claim in secret.claims]
    return secret.model_copy(update={**said, "claims": claims, "suggestion": suggestion})


def _listed(files: Repository | None) -> tuple[str, ...]:
    try:
        content = (files.read(REPOSITORY_CONFIG) if files else None) or b""
        return read_repository_config(content, REPOSITORY_CONFIG)[0].secrets.allow_paths
    except (ConfigError, TooLarge):
        return ()  # a file that cannot be loaded allows nothing
