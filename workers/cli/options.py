"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def choice(help: str, *names: str) -> Any:
    return typer.Option(*names, case_sensitive=False, help=help)


Format = Literal["text", "markdown", "json", "sarif"]
FormatOption = Annotated[Format, choice("How the result is written.", "--format")]
ConfigOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The operator's config. Default: $COUNCIL_CONFIG."),
]
NoModelOption = Annotated[
    bool, typer.Option("--no-model", help="Run the analyzers alone. Needs no key.")
]
HostOption = Annotated[
    str, typer.Option(metavar="H", help="The pages' address. Past loopback: COUNCIL_WEB_TOKEN.")
]
PortOption = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, max=65535, help="Default: $PORT or 8000. 0: any free one."),
]
TargetArgument = Annotated[
    str | None,
    typer.Argument(help="A path, a pull request's URL, repo:number or an issue key."),
]
PresetOption = Annotated[
    str | None, typer.Option(help="quick, standard, security, full, single, auto and more.")
]
ChangedOnlyOption = Annotated[
    bool, typer.Option("--changed-only", help="For a path: only what differs from the base.")
]
DiffBaseOption = Annotated[
    str | None, typer.Option(metavar="REF", help="The base. Default: the main branch.")
]
ResumeOption = Annotated[
    str | None, typer.Option(metavar="ID", help="Continue a killed or incomplete run.")
]
MembersOption = Annotated[
    list[str] | None, typer.Option(metavar="NAMES", help="Seat these members, comma-separated.")
]


def names(values: list[str] | None) -> tuple[str, ...]:
    return tuple(name for value in values or () for name in value.replace(",", " ").split())
