"""A changed lock file as the dependency-auditor reads it: one line for each change.

It leaves out only what a new version always brings: its number in an address, and another hash.

A reader drops nothing: it takes the packages out of the document, and gives the rest to `_others`.
"""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import yaml

from council_bot.change.diff import MAX_LINE_BYTES, ChangedFile, Hunk, Line
from council_bot.change.listing import shown_path

MAX_YAML_DEPTH = 50
_YAML = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_SOURCE_KEYS = (
    "resolved",
    "resolution",
    "source",
    "dist",
    "index",
    "git",
    "path",
    "url",
    "tarball",
)
_HASH_KEYS = ("integrity", "checksum", "hashes", "contentHash", "files", "sdist", "wheels")
MAX_CHANGES = 2_000
TITLE = (
    "A summary of this lock file's changes, in place of its lines. "
    "For a finding, find the entry with `search` and quote the file itself."
)
_COMMENT = re.compile(r"^(?:.*[ \t\]\"'])?#.*", re.MULTILINE)
_ADDRESS = re.compile(r'(\b[a-z+]+://[^\s"]+)|"file": "([^"]+)"')
_HASH_FOLDER = re.compile(r"/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}(?=/)")  # as PyPI has them
_ALGORITHM = re.compile(r"\b(?:sha\d+|md5)(?=[-:=])")


class Package(NamedTuple):
    """Without a version, it may be any other part of the file."""

    name: str
    version: str
    source: str = ""
    hash: str = ""
    rest: tuple[tuple[str, str], ...] = ()  # its other fields, such as what it depends on
    place: str = ""  # where a file can list one package in several places


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, sort_keys=True, default=str, ensure_ascii=False)


def _leaves(entry: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, str]]:
    for key, value in entry.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{above}{key} > ")
        else:
            yield f"{above}{key}", _text(value)


def _package(
    name: str, entry: Mapping[str, Any], place: str = "", version_key: str = "version"
) -> Package:
    fields = {key: value for key, value in entry.items() if (key, value) != ("name", name)}
    version, source, digest = (
        " ".join(_text(fields.pop(key)) for key in keys if key in fields)
        for keys in ((version_key,), _SOURCE_KEYS, _HASH_KEYS)
    )
    return Package(_text(name), version, source, digest, tuple(sorted(_leaves(fields))), place)


def _others(document: Mapping[str, Any], name: str = "") -> Iterator[Package]:
    """An entry for each section, named by the keys that lead to it."""
    sections = {key: value for key, value in document.items() if isinstance(value, dict)}
    fields = {key: value for key, value in document.items() if key not in sections}
    if fields or (name and not sections):
        yield Package(name or "(top of the file)", "", rest=tuple(sorted(_leaves(fields))))
    for key, section in sections.items():
        yield from _others(section, f"{name} > {key}" if name else key)


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """A repeated key would hide the lines of its first value."""
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError
    return mapping


def _json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _yaml(text: str) -> list[Any]:
    """No package manager writes aliases or deep nesting, and both can exhaust the memory."""

    def value(node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return _without_repeats([(value(key), value(inner)) for key, inner in node.value])
        return list(map(value, node.value)) if isinstance(node, yaml.SequenceNode) else node.value

    depth = 0
    for event in yaml.parse(text, _YAML):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent) or depth > MAX_YAML_DEPTH:
            raise ValueError
    return list(map(value, yaml.compose_all(text, _YAML)))


def _split_at(spec: str) -> tuple[str, str]:
    """`@scope/name@1.0` is a name and a version."""
    name, _, version = spec[1:].partition("@")
    return spec[:1] + name, version


def _npm(text: str) -> Iterator[Package]:
    def nested(entries: Mapping[str, Any], place: str) -> Iterator[Package]:
        for name, entry in entries.items():
            yield from nested(entry.pop("dependencies", {}), f"{place} > {name}")
            yield _package(name, entry, place)

    lock = _json(text)
    for path, entry in lock.pop("packages", {}).items():
        name = path.rpartition("node_modules/")[2] or "(this project)"
        yield _package(name, entry, "" if path == f"node_modules/{name}" else path)
    yield from nested(lock.pop("dependencies", {}), "dependencies")
    yield from _others(lock)


def _yarn(text: str) -> Iterator[Package]:
    if not re.search(r"^__metadata:", text, re.MULTILINE):
        # The first format is YAML without the colon after a field's name.
        text = re.sub(r'^( +(?:"[^"\n]*"|[^\s":]+)) (?=\S)', r"\1: ", text, flags=re.MULTILINE)
        text = re.sub(r"^([^\s#].*):$", lambda m: f"? {json.dumps(m[1])}\n:", text, flags=re.M)
    [lock] = _yaml(text) or [{}]
    yield from _others({"__metadata": lock.pop("__metadata", {})})
    for specs, entry in lock.items():
        url, _, digest = entry.pop("resolved", "").partition("#")
        package = _package(_split_at(specs.lstrip('"'))[0], entry | {"for": specs})
        yield package._replace(source=url + package.source, hash=package.hash + digest)


def _pnpm(text: str) -> Iterator[Package]:
    for number, lock in enumerate(_yaml(text), 1):
        place = f"document {number}" if number > 1 else ""
        for key, entry in lock.pop("packages", {}).items():
            name, version = _split_at(key.lstrip("/"))
            if float(lock["lockfileVersion"]) < 6:
                name, _, version = key.lstrip("/").rpartition("/")
            fields = [*entry.pop("resolution", {}).items(), *entry.items()]
            fields += [("key" if "version" in entry else "version", version)]
            # A package with peers has its snapshots under other keys, so they stay in the rest.
            if (needs := lock.get("snapshots", {}).pop(key, None)) is not None:
                fields += [("snapshot", needs)]
            yield _package(name, _without_repeats(fields), place)
        yield from _others(lock, place)


def _toml(text: str) -> Iterator[Package]:
    lock = tomllib.loads(text)
    yield from (_package(entry["name"], entry) for entry in lock.pop("package", []))
    yield from _others(lock)


def _pipenv(text: str) -> Iterator[Package]:
    lock = _json(text)
    yield _package("(package indexes)", {"source": lock["_meta"].pop("sources", None)})
    yield from _others({"_meta": lock.pop("_meta")})
    for group, entries in lock.items():
        yield from (_package(name, entry, group) for name, entry in entries.items())


def _composer(text: str) -> Iterator[Package]:
    lock = _json(text)
    for group in ("packages", "packages-dev"):
        yield from (_package(entry["name"], entry, group) for entry in lock.pop(group, None) or ())
    yield from _others(lock)


def _nuget(text: str) -> Iterator[Package]:
    lock = _json(text)
    for framework, entries in lock.pop("dependencies").items():
        yield from (_package(name, entry, framework, "resolved") for name, entry in entries.items())
    yield from _others(lock)


def _pub(text: str) -> Iterator[Package]:
    [lock] = _yaml(text)
    for name, entry in lock.pop("packages").items():
        address = entry.pop("description")
        digest = address.pop("sha256", "") if isinstance(address, dict) else ""
        fields = [*entry.items(), ("url", address), ("checksum", digest)]
        yield _package(name, _without_repeats(fields))
    yield from _others(lock)


def _go(text: str) -> Iterator[Package]:
    for name, version, digest in map(str.split, filter(str.strip, text.splitlines())):
        yield Package(name, version, hash=digest)


def _gradle(text: str) -> Iterator[Package]:
    for line in filter(str.strip, text.splitlines()):
        coordinates, _, used_in = line.partition("=")
        if coordinates == "empty":
            yield from _others({coordinates: used_in})
        elif not line.startswith("#"):
            group, name, version = coordinates.split(":")
            yield _package(f"{group}:{name}", {"version": version, "configurations": used_in})


def _bundler(text: str) -> Iterator[Package]:
    spec = re.compile(r"^    (\S+) \((\S+)\)$((?:\n      .+)*)", re.MULTILINE)
    option = re.compile(r"^  (\w+:.*)$", re.MULTILINE)
    packages, others = [], []
    for section in re.split(r"\n(?=\S)", text):
        title, _, body = section.partition("\n")
        if found := spec.findall(body):
            source = " ".join([title, *option.findall(body)])
            for name, version, needs in found:
                fields = {"version": version, "source": source, "needs": " ".join(needs.split())}
                packages.append(_package(name, {key: v for key, v in fields.items() if v}))
            body = option.sub("", spec.sub("", body))
        others += [f"{title} > {line.strip()}" for line in body.split("\n") if line.strip()]
    digests = dict(line.rpartition(" ")[::2] for line in others if line.startswith("CHECKSUMS > "))
    told = set()
    for package in packages:
        digest = digests.get(key := f"CHECKSUMS > {package.name} ({package.version})", "")
        told.add(f"{key} {digest}")
        yield package._replace(hash=digest)
    yield from (Package(line, "") for line in others if line not in told)


READERS: dict[str, Callable[[str], Iterator[Package]]] = {
    **dict.fromkeys(["package-lock.json", "npm-shrinkwrap.json"], _npm),
    **dict.fromkeys(["poetry.lock", "uv.lock", "pdm.lock", "cargo.lock"], _toml),
    "yarn.lock": _yarn,
    "pnpm-lock.yaml": _pnpm,
    "pipfile.lock": _pipenv,
    "composer.lock": _composer,
    "packages.lock.json": _nuget,
    "pubspec.lock": _pub,
    "go.sum": _go,
    "gradle.lockfile": _gradle,
    "gemfile.lock": _bundler,
}
# What a reader raises on a file that is not of its format.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, yaml.YAMLError)


def summarised(
    file: ChangedFile, before: bytes | None, after: bytes | None, mask: Callable[[str], str]
) -> ChangedFile:
    """The file with its summary for lines. Without one, `too_large` says why it is unread."""

    def unread(why: str) -> ChangedFile:
        return replace(file, hunks=(), too_large=f"{why}, so a person must check it")

    if not (reader := READERS.get(PurePosixPath(file.path).name.lower())):
        return unread("the bot cannot summarise this kind of lock file")
    try:
        old, new = (_entries(reader, content) for content in (before, after))
    except MALFORMED:
        return unread("it is not a valid lock file of its kind, before or after the change")
    changes = list(_changes(old, new))
    if not changes:
        return unread("it changed, but none of the packages in it did")
    if len(changes) > MAX_CHANGES:
        return unread(f"it has more than {MAX_CHANGES:,} changes to packages")
    rows = mask("\n".join("; ".join(map(shown_path, change)) for change in changes)).split("\n")
    if any(len(row.encode()) > MAX_LINE_BYTES for row in rows):
        return unread("the change to one of its entries is too long for a summary")
    lines = tuple(Line(" ", row, None, None) for row in rows)
    return replace(file, hunks=(Hunk(lines, TITLE),), decoded_hunks=(), summary=True)


def _entries(reader: Callable[[str], Iterator[Package]], content: bytes | None) -> set[Package]:
    """With each line that may hold a comment, which the parsers drop."""
    if not content:
        return set()
    text = content.decode("utf-8-sig").replace("\r\n", "\n")
    return {*reader(text), *(Package(f"the line {line}", "") for line in _COMMENT.findall(text))}


def _changes(old: set[Package], new: set[Package]) -> Iterator[list[str]]:
    gone, come, known = _by_name(old - new), _by_name(new - old), _by_name(old)
    for name in sorted({*gone, *come}):
        left, versions = gone[name], {(package.version, package.place) for package in come[name]}
        for package in come[name]:
            here = [p for p in left if p.place == package.place]
            same = [p for p in here if p.version == package.version]
            if not (earlier := same or [p for p in here if (p.version, p.place) not in versions]):
                yield [f"added: {_label(package)}", *_as_new(package, known[name])]
                continue
            was = min(earlier, key=lambda p: len(_differences(p, package)))
            left.remove(was)
            what = f"changed version: {name} {was.version} -> {package.version}"
            if same:
                warning = "SAME VERSION, " if package.version or package.source else ""
                what = f"{warning}changed: {name} {package.version}".strip()
            yield [what, *_differences(was, package)]
        yield from ([f"removed: {_label(package)}"] for package in left)


def _as_new(package: Package, known: list[Package]) -> list[str]:
    said = _differences(Package(package.name, ""), package)
    hashes = {each.hash for each in known if each.version == package.version}
    if hashes and package.hash not in hashes:
        said.append("another entry has the SAME VERSION with another hash")
    return said


def _differences(old: Package, new: Package) -> list[str]:
    same_version = old.version == new.version
    expected = old.source.replace(old.version, new.version) if old.version else old.source
    said = []
    if new.source not in (expected, old.source):
        said += [f"source: {new.source or 'none'}", *([f"was: {old.source}"] if old.source else [])]
    if old.hash != new.hash and (same_version or not new.hash):
        fate = "changed" if old.hash else "added"
        said.append(f"hash {fate if new.hash else 'removed'}")
    said += sorted(_beside_the_hash(new) - _beside_the_hash(old))
    was, now = dict(old.rest), dict(new.rest)
    said += [
        f"{key}: {value}" + (f" (was {was[key]})" if key in was else "")
        for key, value in now.items()
        if was.get(key) != value
    ]
    return said + [f"{key} removed" for key in was if key not in now]


def _beside_the_hash(package: Package) -> set[str]:
    """Its kind, and the downloads that some formats list with it, but for the usual names."""
    usual = re.sub(r"[-_.]+", "-", f"{package.name}-{package.version}-").lower()
    facts = {f"hashed with {algorithm}" for algorithm in _ALGORITHM.findall(package.hash)}
    for url, file in _ADDRESS.findall(package.hash):
        folder, slash, name = (url or file).rpartition("/")
        if folder:
            facts.add(f"downloads from: {_HASH_FOLDER.sub('', folder + slash)}")
        if not re.sub(r"[-_.]+", "-", name).lower().startswith(usual):
            facts.add(f"downloads the file: {name}")
    return facts


def _label(package: Package) -> str:
    words = (package.name, package.version, package.place and f"in {package.place}")
    return " ".join(filter(None, words))


def _by_name(packages: set[Package]) -> defaultdict[str, list[Package]]:
    named = defaultdict(list)
    for package in sorted(packages):
        named[package.name].append(package)
    return named
