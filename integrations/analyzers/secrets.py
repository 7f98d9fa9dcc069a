"""Finds secrets and masks them, offline: no secret is ever tried against its service."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from kingfisher_sdk import Rules, Scanner

from council_bot.change.diff import Change, ChangedFile
from council_bot.change.examination import Examination
from council_bot.change.repository import Repository, Secret
from council_bot.change.source import MASK
from council_bot.domain.finding import SECRETS_SCANNER
from integrations.analyzers import Hit, Rating, changed_text, findings, is_added, lines_of

MIN_KNOWN_LENGTH = 8  # masking a shorter value would blank out ordinary words
UNGUESSABLE_LENGTH = 32  # an id would let someone test guesses at a shorter secret
QUOTE_MARGIN = 200  # characters either side of the mask, as a minified file is one long line

# The scanner lists the second half of a pair as a mere helper, along with hosts and user names.
SECRET_HALF = re.compile(r"(secret|secret-access-key|security-token|passphrase|consumer-key)$")
# Jira and Markdown editors put a backslash before these, inside a token too.
ESCAPE = re.compile(rb"\\(?=[-_+])")
# Logins as READMEs and compose files have them: a plain word on a local host, or a placeholder.
SAMPLE_LOGIN = re.compile(
    rb"://[\w.-]{0,64}:(?P<password>[a-z_]{1,15}\d{0,3}|(?P<placeholder>(?i:password)))@"
    rb"(?(placeholder)|(?:[\w-]{1,64}|127\.0\.0\.1|(?:[\w-]{1,64}\.)?example\.(?:com|org))(?![\w.-]))"
)
KNOWN_RULE = "council-bot-credential"
RATING = Rating("critical", "secret", 0.95)
REMEDY = (
    "Revoke it and issue a new one, as it stays in the git history. "
    "Read the new one from the environment or a secret store."
)

# A password in code or settings has no vendor's format to be known by.
PASSWORD_RULE = "password"
# It runs on lower-cased text, which is several times faster than ignoring case.
_ASSIGNMENT = re.compile(
    rb"""p(?:ass(?:word|wd|phrase)|wd)(?:
        (?:\\?["']\]?)?[ \t]{0,40}(?::[ ]?str(?:ing)?[ ]?=|:=|=>|[=:])[ \t]{0,40}
        (?P<quote>\\?["'])(?P<quoted>[^\s"'\\]{8,128})(?P=quote)
        |(?:=|:[ ])(?P<bare>[\w!#%&*+/=@^~$-]{8,128})[ \t]{0,40}\r?$
    )""",
    re.VERBOSE | re.MULTILINE,
)
_PLACEHOLDER = re.compile(
    rb"(?i:passw|secret|example|sample|dummy|fake|test|change|your|xxx|foo|1234|abc|qwerty)"
    rb"|\$\{|\$\(|\{\{|\{\w*\}|%\(|^%\w+%$|<.*>|\*\*\*|://|\[.*\][*+{]"  # templates and patterns
    rb"|^\$\w+$|^\$\w+\$|^(?:pbkdf2|argon2|bcrypt|scrypt|sha\d|md5|ENC[(\[]|arn:)"  # and hashes
    rb"|^[./~]*/|^[A-Z0-9]+(?:_[A-Z0-9]+)+$|^[A-Za-z]+\d*(?:[-_./:][A-Za-z]+\d*)+$"  # and names
)
_KINDS = tuple(map(re.compile, (rb"[a-z]", rb"[A-Z]", rb"\d", rb"[^\w.-]")))
_CODE = re.compile(rb"[*&]?[A-Za-z_]+\d*[A-Za-z_]*")  # such as the type in `password: Base64Text`
_DIGITS = re.compile(rb"\d+")


class _Secret(NamedTuple):
    start: int  # in bytes
    end: int
    rule: str
    second_half: bool = False


class SecretScanner:
    """An `Analyzer` and a `Masker`, safe across threads and forks.

    Making one loads the rules, which takes seconds until they are cached. The loading frees the
    GIL, so a command can make it on a thread while it imports other things.
    """

    def __init__(self, cache_dir: Path, known: Collection[str] = ()) -> None:
        self._scanner = Scanner(Rules(cache_dir=cache_dir))
        values = {value.strip() for value in known}
        self._known = [_encoded(value) for value in values if len(value) >= MIN_KNOWN_LENGTH]

    def mask(self, text: str) -> str:
        data = _encoded(text)
        secrets = self._scan(data)
        return _masked(data, secrets) if secrets else text

    def find(self, text: str) -> list[Secret]:
        data, found = _encoded(text), []
        line, counted = 1, 0
        for secret in self._scan(data):
            line, counted = line + data.count(b"\n", counted, secret.start), secret.start
            written = data[secret.start : secret.end].decode(errors="ignore")
            value = max(written.split("\n"), key=len).strip()
            found.append(Secret(secret.rule, line, value, _identity(secret, data)))
        return found

    def analyze(self, change: Change, files: Repository, read: Collection[str]) -> Examination:
        """A secret counts wherever it is, also in a file that members do not read."""
        hits: list[Hit] = []
        for file in change.files:
            if text := changed_text(file, files):
                hits += self._hits(file, _encoded(text))
        return Examination(findings(SECRETS_SCANNER, hits))

    def _scan(self, data: bytes) -> list[_Secret]:
        secrets = set(self._scan_as_written(data))
        if gaps := [escape.start() - n for n, escape in enumerate(ESCAPE.finditer(data))]:
            for secret in self._scan_as_written(ESCAPE.sub(b"", data)):
                start = secret.start + bisect_right(gaps, secret.start)
                end = secret.end + bisect_left(gaps, secret.end)
                secrets.add(secret._replace(start=start, end=end))
        return sorted(secrets)

    def _scan_as_written(self, data: bytes) -> list[_Secret]:
        secrets = []
        # Given NULs, the scanner may read the text as UTF-16 and count offsets in that.
        for found in self._scanner.scan(data.replace(b"\0", b" ")):
            rule = re.sub(r"^betterleaks\.|^.*/|\.\d+$", "", found.rule_id)
            if found.visible or SECRET_HALF.search(rule):
                start, end = found.location["start_offset"], found.location["end_offset"]
                secrets.append(_Secret(start, end, rule, second_half=not found.visible))
        if secrets:
            samples = [match.start("password") for match in SAMPLE_LOGIN.finditer(data)]
            secrets = [secret for secret in secrets if not _is_a_sample(secret, samples)]
        # Alone, a second half looks like any hash.
        vendors = {_vendor(secret) for secret in secrets if not secret.second_half}
        secrets = [secret for secret in secrets if _vendor(secret) in vendors]
        known_by_format = {secret.start for secret in secrets}
        secrets += (
            _Secret(start, end, PASSWORD_RULE)
            for start, end in _passwords(data)
            if start not in known_by_format
        )
        for value in self._known:
            if value in data:
                matches = re.finditer(re.escape(value), data)
                secrets += (_Secret(*match.span(), KNOWN_RULE) for match in matches)
        return secrets

    def _hits(self, file: ChangedFile, data: bytes) -> Iterator[Hit]:
        """One for each line on which a new secret starts, and one for a new pair."""
        secrets = self._scan(data)
        if not secrets:
            return
        breaks = [match.start() for match in re.finditer(b"\n", data)]
        lines = lines_of(_masked(data, secrets))
        starts, vendors = set(), set()
        for secret in sorted(secrets, key=lambda secret: secret.second_half):
            start, end = (bisect_left(breaks, at) + 1 for at in (secret.start, secret.end - 1))
            told = start in starts or (secret.second_half and _vendor(secret) in vendors)
            if not told and is_added(file, start, end):
                starts.add(start)
                vendors.add(_vendor(secret))
                identity, quote = _identity(secret, data), _around_mask(lines[start - 1])
                content = f"A secret is committed here ({secret.rule})."
                yield Hit(identity, file.path, start, end, quote, *RATING, content, REMEDY)


def _passwords(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each password starts and ends."""
    for found in _ASSIGNMENT.finditer(data.lower()):
        start, end = found.span("quoted" if found["quoted"] else "bare")
        value = data[start:end]
        if _looks_real(value) and (found["quoted"] or not _CODE.fullmatch(value)):
            yield start, end


def _looks_real(value: bytes) -> bool:
    if not value.isascii() or _PLACEHOLDER.search(value):
        return False
    kinds, numbers = sum(bool(kind.search(value)) for kind in _KINDS), len(_DIGITS.findall(value))
    return (kinds >= 3 and numbers >= 1) or (kinds == 2 and numbers >= 3 and len(value) >= 12)


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _identity(secret: _Secret, data: bytes) -> str:
    """With the value, so that dismissing a test key does not dismiss a real one in its place."""
    value = b"".join(data[secret.start : secret.end].split())
    return secret.rule + (repr(value) if len(value) >= UNGUESSABLE_LENGTH else "")


def _is_a_sample(secret: _Secret, samples: list[int]) -> bool:
    holds_one = bisect_left(samples, secret.start) < bisect_left(samples, secret.end)
    return holds_one and secret.rule.endswith(("-uri", "-connection-string"))


def _vendor(secret: _Secret) -> str:
    return secret.rule.partition("-")[0]


def _masked(data: bytes, secrets: list[_Secret]) -> str:
    """`secrets` are in order, and may overlap."""
    spans: list[list[int]] = []
    for start, end, *_ in secrets:
        # A rule counts bytes, so it can stop inside a character.
        while start > 0 and data[start] & 0xC0 == 0x80:
            start -= 1
        while end < len(data) and data[end] & 0xC0 == 0x80:
            end += 1
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    parts, done = [], 0
    for start, end in spans:
        parts += [data[done:start], re.sub(rb"[^\r\n]+", MASK.encode(), data[start:end])]
        done = end
    return b"".join([*parts, data[done:]]).decode("utf-8", "surrogatepass")


def _around_mask(line: str) -> str:
    at = line.find(MASK)
    return line[max(at - QUOTE_MARGIN, 0) : at + len(MASK) + QUOTE_MARGIN]
