"""The parts of a SARIF 2.1.0 log that the bot reads."""

import json
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from council_bot.errors import ConfigError, TooLarge

MAX_BYTES = 32 * 1024 * 1024  # some 30,000 results; read whole, it takes ten times that in memory
MAX_DEPTH = 200  # pydantic's JSON parser sets and enforces this

Level = Literal["error", "warning", "note", "none"]


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class Message(_Part):
    text: str | None = None
    id: str = ""
    arguments: tuple[str, ...] = ()


class ArtifactLocation(_Part):
    uri: str | None = None
    uri_base_id: str | None = None
    index: int = -1


class Artifact(_Part):
    location: ArtifactLocation = ArtifactLocation()


class Region(_Part):
    start_line: int = 0
    end_line: int = 0


class PhysicalLocation(_Part):
    artifact_location: ArtifactLocation = ArtifactLocation()
    region: Region = Region()


class Location(_Part):
    physical_location: PhysicalLocation = PhysicalLocation()


class Configuration(_Part):
    level: Level = "warning"


class Properties(_Part):
    tags: tuple[str, ...] = ()
    security_severity: object = Field(default=None, alias="security-severity")


class Rule(_Part):
    id: str = ""
    default_configuration: Configuration = Configuration()
    message_strings: dict[str, Message] = Field(default_factory=dict)
    properties: Properties = Properties()


class Suppression(_Part):
    status: str = "accepted"


class Result(_Part):
    rule_id: str | None = None
    rule_index: int = -1
    rule: Rule = Rule()
    kind: str = "fail"
    level: Level | None = None
    message: Message
    locations: tuple[Location, ...] | None = None
    suppressions: tuple[Suppression, ...] | None = None
    baseline_state: str | None = None

    @property
    def stands(self) -> bool:
        suppressed = any(entry.status == "accepted" for entry in self.suppressions or ())
        return self.kind == "fail" and self.baseline_state != "absent" and not suppressed


class Component(_Part):
    name: str
    rules: tuple[Rule, ...] | None = None


class Tool(_Part):
    driver: Component
    extensions: tuple[Component, ...] = ()


class Invocation(_Part):
    execution_successful: bool = True


class Run(_Part):
    tool: Tool
    results: tuple[Result, ...] | None = None
    artifacts: tuple[Artifact, ...] = ()
    invocations: tuple[Invocation, ...] = ()
    original_uri_base_ids: dict[str, ArtifactLocation] = Field(default_factory=dict)


class Log(_Part):
    version: Literal["2.1.0"]
    runs: tuple[Run, ...]


def read_log(content: bytes, name: str) -> Log:
    if len(content) > MAX_BYTES:
        raise TooLarge(f"{name} is over the limit of {MAX_BYTES >> 20} MB. Scan fewer files.")
    try:
        log = Log.model_validate_json(content.decode(json.detect_encoding(content), "replace"))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        if "recursion limit" in error["msg"]:
            raise TooLarge(
                f"{name} is nested over the limit of {MAX_DEPTH} levels. Give a tool's own output."
            ) from None
        problem = ": ".join(filter(None, [".".join(map(str, error["loc"])), error["msg"]]))
        raise ConfigError(
            f"{name} is not SARIF 2.1.0 ({problem}). Have the tool write that format."
        ) from None
    for run in log.runs:
        # No results from a tool that broke off must not read as a clean scan.
        if not run.results and not all(call.execution_successful for call in run.invocations):
            raise ConfigError(f"{name} says that its tool failed. Run the tool again.")
    return log
