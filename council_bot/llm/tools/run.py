"""The `run` tool."""

import asyncio
from typing import Literal

from pydantic import Field

from council_bot.domain.finding import Side
from council_bot.llm.tool import ModelTool, Workspace


class Run(ModelTool):
    """Run a short shell command offline, in a new copy of the code with `files` (path: text) laid
    over it. Nothing is kept."""

    name = "run"
    command: str
    side: Literal["head", "base", "both"] = "head"
    files: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def is_offered(cls, workspace: Workspace) -> bool:
        return workspace.runner is not None

    async def run_async(self, workspace: Workspace) -> str:
        if self.side != "both":
            return await self._on(self.side, workspace)
        workspace.source("base")  # refuses a review that has none
        head, base = await asyncio.gather(self._on("head", workspace), self._on("base", workspace))
        return f"On the head: {head}\n\nOn the base: {'The same.' if base == head else base}"

    async def _on(self, side: Side, workspace: Workspace) -> str:
        assert workspace.runner
        ended = await workspace.runner.run(self.command, side, self.files)
        status = "It did not finish." if ended.code is None else f"Exit code {ended.code}."
        return f"{status}\n{ended.output or '(no output)'}"
