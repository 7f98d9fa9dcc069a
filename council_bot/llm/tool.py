"""What a model tool is, and the registry of those in `council_bot.llm.tools`."""

import asyncio
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from inspect import getdoc
from typing import ClassVar, Protocol

from pydantic import BaseModel, ValidationError

from council_bot.change.definitions import Outliner
from council_bot.change.listing import shown_path
from council_bot.change.source import Source, path_spellings, resolve_path
from council_bot.change.text import is_inside, is_under
from council_bot.domain.finding import Execution, Side
from council_bot.domain.model_call import Tool, ToolCall
from council_bot.errors import Refused
from council_bot.llm import tools
from council_bot.llm.parsing import cleaned, valid_unicode

LINE_WIDTH = 500


class Runner(Protocol):
    async def run(
        self, command: str, side: Side = "head", files: Mapping[str, str] | None = None
    ) -> Execution:
        """Run a shell command in a new copy of that side, with `files` written over it.

        It waits for the dependencies and for its turn. Raises `Refused` if it cannot run at all.
        """

    async def dependencies(self, side: Side = "head") -> Source:
        """The files that the setup has installed for that side. It waits for the setup."""


class NotInRepository(Refused):
    """What a tool was asked for is not in the repository, but may be in a dependency."""


@dataclass(frozen=True)
class Workspace:
    """What a tool may look at. All its text has secrets masked."""

    head: Source
    base: Source | None = None
    runner: Runner | None = None
    outliner: Outliner | None = None

    def source(self, side: Side) -> Source:
        if side == "head":
            return self.head
        if self.base is None:
            raise Refused("There is no base to compare with. Leave out `side`.")
        return self.base


def file_in(source: Source, path: str) -> tuple[str, list[str]]:
    """The name and the lines of the file that a model means."""
    name = resolve_path(source, path)
    if name is None and any(map(source.is_excluded, path_spellings(path))):
        raise Refused("The team has excluded this path, so no tool shows what is in it.")
    if name is None:
        raise NotInRepository("The repository has no such file to read. Try `list_files`.")
    return name, source.lines(name) or []


def place_in(source: Source, path: str, *, must_exist: bool = True) -> str:
    """The folder or file that a model means. For the whole repository it is empty."""
    spellings = [spelling.strip("/") for spelling in path_spellings(path)]
    if spellings[-1] in ("", "."):
        return ""
    paths = source.paths()
    for place in dict.fromkeys(spellings):
        if place in paths or any(is_under(path, place) for path in paths):
            return place
    if must_exist or not is_inside(spellings[-1]):
        raise NotInRepository(
            "The repository has no such file or folder. Try `list_files` with a `glob`."
        )
    return spellings[-1]


class ModelTool(BaseModel):
    """A subclass's fields are the tool's arguments, and its docstring is what the model reads."""

    name: ClassVar[str]

    def run(self, workspace: Workspace) -> str:
        """The text for the model. If it raises `Refused`, the model gets that as an error."""
        raise NotImplementedError

    async def run_async(self, workspace: Workspace) -> str:
        """A tool that waits for a process overrides this in place of `run`."""
        return await asyncio.to_thread(self.run, workspace)

    @classmethod
    def is_offered(cls, workspace: Workspace) -> bool:
        return True

    @classmethod
    def definition(cls) -> Tool:
        schema = cls.model_json_schema()
        for field in (schema, *schema["properties"].values()):
            field.pop("title", None)  # it repeats the name, and every call would pay for it
            field.pop("default", None)
        del schema["description"]
        return Tool(cls.name, " ".join((getdoc(cls) or "").split()), schema)


class SourceTool(ModelTool):
    """A tool that looks into the installed dependencies for what the repository lacks."""

    path: str = ""
    side: Side = "head"

    async def run_async(self, workspace: Workspace) -> str:
        try:
            return await super().run_async(workspace)
        except NotInRepository:
            if (found := await self.in_dependencies(workspace)) is None:
                raise
            return found

    async def in_dependencies(self, workspace: Workspace) -> str | None:
        """None where no dependency has the path."""
        if workspace.runner is None:
            return None
        installed = await workspace.runner.dependencies(self.side)
        path = await asyncio.to_thread(installed_path, installed, self.path)
        if path is None:
            return None
        tool = self.model_copy(update={"path": path, "side": "head"})
        found = await asyncio.to_thread(tool.run, Workspace(installed, outliner=workspace.outliner))
        return f"From the installed dependencies{path and f', {shown_path(path)}'}:\n{found}"


def installed_path(installed: Source, path: str) -> str | None:
    """The shortest path that ends so, since a model knows a package's name and not its place."""
    wanted = path_spellings(path)[-1].strip("/")
    if not wanted:
        return "" if installed.paths() else None
    cut = (f"/{each}/".partition(f"/{wanted}/") for each in installed.paths())
    return min((f"{above}/{wanted}"[1:] for above, found, _ in cut if found), key=len, default=None)


@cache
def registered() -> dict[str, type[ModelTool]]:
    """Sorted by name, so that every prompt begins with the same bytes and shares the cache."""
    for module in pkgutil.iter_modules(tools.__path__):
        import_module(f"{tools.__name__}.{module.name}")
    kinds = {*ModelTool.__subclasses__(), *SourceTool.__subclasses__()} - {SourceTool}
    return dict(sorted((tool.name, tool) for tool in kinds))


@cache
def all_definitions() -> dict[str, Tool]:
    return {name: tool.definition() for name, tool in registered().items()}


def definitions(workspace: Workspace) -> tuple[Tool, ...]:
    offered = (name for name, tool in registered().items() if tool.is_offered(workspace))
    return tuple(all_definitions()[name] for name in offered)


def read_call(workspace: Workspace, call: ToolCall) -> ModelTool:
    if call.name not in registered() or not registered()[call.name].is_offered(workspace):
        raise Refused(f"The tool {call.name} is not for your role.")
    given = {name: value for name, value in call.input.items() if value is not None}
    if any(isinstance(value, str) and "\0" in value for value in given.values()):
        raise Refused("An argument cannot hold a NUL character.")
    try:
        return registered()[call.name].model_validate(cleaned(given, valid_unicode))
    except ValidationError as error:
        raise Refused(" ".join(f"`{f['loc'][0]}`: {f['msg']}." for f in error.errors())) from None
