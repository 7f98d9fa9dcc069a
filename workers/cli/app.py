"""The commands and their flags. Each imports its own work, so that `--help` is quick."""

import atexit
import gc
import os
import sys
import traceback
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from council_bot import __version__
from council_bot.domain.member import Depth, FailOn, OutputMode, ProtocolName, Scoring
from council_bot.errors import ConfigError, CouncilError
from council_bot.reports.text import safe
from workers.cli import BacktestFormat, Format
from workers.credentials import masked

if TYPE_CHECKING:
    from workers.cli.session import Session
    from workers.wiring import Wiring

LOOPBACK = "127.0.0.1"


def option(help: str, metavar: str | None = None, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, **limits)


def switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def choice(help: str, *names: str) -> Any:
    return typer.Option(*names, case_sensitive=False, help=help)


FormatOption = Annotated[Format, choice("The output format.", "--format")]
ConfigOption = Annotated[Path | None, option("The config file. Default: $COUNCIL_CONFIG.", "FILE")]
NoModelOption = Annotated[bool, switch("--no-model", "Call no model. This needs no API key.")]
HostOption = Annotated[
    str, option("The address to listen on. All but loopback need COUNCIL_WEB_TOKEN.", "HOST")
]
PortOption = Annotated[
    int | None, option("The port, or 0 for any. Default: $PORT or 8000.", "N", min=0, max=65535)
]
TargetArgument = Annotated[
    str | None, typer.Argument(help="A path, a pull request (URL or owner/name:12) or a ticket.")
]
PresetOption = Annotated[str | None, option("The kind of review, such as quick or auto.", "NAME")]
ChangedOnlyOption = Annotated[
    bool, switch("--changed-only", "For a path, review only what differs from --diff-base.")
]
DiffBaseOption = Annotated[
    str | None, option("The commit to compare with. Default: the main branch.", "REF")
]
ResumeOption = Annotated[str | None, option("Continue a stopped or incomplete run.", "ID")]
MembersOption = Annotated[
    list[str] | None, option("Ask these members, separated by commas.", "NAMES")
]


def names(values: list[str] | None) -> tuple[str, ...]:
    return tuple(name for value in values or () for name in value.replace(",", " ").split())


app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"council-bot {__version__}")
        raise typer.Exit


@app.callback()
def before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """A council of specialist AI reviewers for the pull requests of a Jira ticket."""


def wired(config: Path | None) -> "Wiring":
    from workers.wiring import Wiring

    return Wiring(os.environ, config)


def session_of(config: Path | None, form: Format, **given: Any) -> "Session":
    """Each value goes to the field of its name, in the options or in their flags."""
    from pydantic import ValidationError

    from workers.cli.session import CommandOptions, Session

    try:
        options = CommandOptions.model_validate(given | {"flags": given})
    except ValidationError as error:
        fault = error.errors()[0]
        raise ConfigError(f"--{fault['loc'][-1]} {fault['input']}: {fault['msg']}.") from None
    return Session(wired(config), options, form)


@app.command()
def review(
    command: typer.Context,
    target: Annotated[
        list[str] | None,
        typer.Argument(
            help="Paths, a commit, a range of commits, a pull request (a URL or owner/name:12) or "
            "a ticket's key. Leave it out to review what your branch has changed."
        ),
    ] = None,
    preset: PresetOption = None,
    protocol: Annotated[ProtocolName | None, choice("How the members discuss the change.")] = None,
    depth: Annotated[Depth | None, choice("How much effort each member spends.")] = None,
    members: MembersOption = None,
    lead: Annotated[str | None, option("The member who settles disagreements.", "NAME")] = None,
    threshold: Annotated[
        float | None, option("The score needed for approval, from 0 to 1.", "SCORE")
    ] = None,
    scoring: Annotated[Scoring | None, choice("How scope scores count toward approval.")] = None,
    timeout: Annotated[
        float | None, option("The time that each member has in the first round.", "SECONDS")
    ] = None,
    output: Annotated[OutputMode | None, choice("What --post puts on a pull request.")] = None,
    changed_only: ChangedOnlyOption = False,
    diff_base: DiffBaseOption = None,
    staged: Annotated[
        bool, switch("--staged", "Review your branch as it would be if you committed now.")
    ] = False,
    committed: Annotated[
        bool, switch("--committed", "Review your branch as it is in its last commit.")
    ] = False,
    pre_push: Annotated[
        bool, switch("--pre-push", "In a pre-push hook, read the commits that are being pushed.")
    ] = False,
    form: FormatOption = "text",
    sarif: Annotated[list[Path] | None, option("Add the findings in a SARIF file.", "FILE")] = None,
    config: ConfigOption = None,
    no_model: NoModelOption = False,
    dry_run: Annotated[
        bool, switch("--dry-run", "Show the plan and its likely cost, and call no model.")
    ] = False,
    post: Annotated[bool, switch("--post", "Post on the pull request and the ticket.")] = False,
    auto_fix: Annotated[
        bool, switch("--auto-fix", "Apply the simple fixes that pass the checks.")
    ] = False,
    fix_dry_run: Annotated[
        bool, switch("--fix-dry-run", "Show what --auto-fix would change.")
    ] = False,
    resume: ResumeOption = None,
    fresh: Annotated[bool, switch("--fresh", "Review it all, ignoring earlier reviews.")] = False,
    fail_on: Annotated[
        FailOn | None, choice("Exit with 1 on this decision or a worse one.")
    ] = None,
) -> None:
    """Review a change, and print the verdict.

    The exit code is 0 if it is approved, 1 if it is not, and 2 if the review is incomplete or
    there is an error.
    """
    from workers.cli.review import run_review

    if staged and (committed or pre_push):
        raise ConfigError("--staged does not go with --committed or --pre-push. Choose one.")
    reads = "staged" if staged else "committed" if committed or pre_push else "work tree"
    # A flag sets the option of its name, except for these, which are worked out.
    given: dict[str, Any] = command.params | {
        "config": config,
        "target": target[0] if target else None,
        "more_paths": (target or [])[1:],
        "reads": reads,
        "members": names(members),
        "plan_only": dry_run and not no_model,
        "changed_only": changed_only or diff_base is not None or reads != "work tree",
        "sarif": [path.absolute() for path in sarif or ()],
    }
    raise typer.Exit(run_review(session_of(**given).resuming("review", resume), pre_push))


@app.command()
def iterate(
    target: TargetArgument = None,
    words: Annotated[
        list[str] | None,
        typer.Argument(help="The findings' ids or a pull request ('#12'), then an instruction."),
    ] = None,
    preset: PresetOption = None,
    changed_only: ChangedOnlyOption = False,
    diff_base: DiffBaseOption = None,
    form: FormatOption = "text",
    config: ConfigOption = None,
    no_model: NoModelOption = False,
    dry_run: Annotated[
        bool, switch("--dry-run", "Test and show the fixes, but write nothing.")
    ] = False,
    resume: ResumeOption = None,
) -> None:
    """Fix the findings, run the checks, push and review again.

    For a path, it edits your files, and commits nothing.
    """
    from workers.cli.iterate import run_iterate

    session = session_of(
        config,
        form,
        target=target,
        preset=preset,
        changed_only=changed_only or diff_base is not None,
        diff_base=diff_base,
        no_model=no_model,
        post=not dry_run,
        words=" ".join(words or ()),
    )
    raise typer.Exit(run_iterate(session, resume))


@app.command()
def ship(
    key: Annotated[str | None, typer.Argument(help="The ticket, such as PAY-12.")] = None,
    words: Annotated[
        list[str] | None, typer.Argument(help="An instruction for the Builder, in your own words.")
    ] = None,
    repository: Annotated[
        list[str] | None, option("Where to build. Repeat it for several repositories.", "NAME")
    ] = None,
    config: ConfigOption = None,
    no_model: NoModelOption = False,
    dry_run: Annotated[bool, switch("--dry-run", "Only check the setup, at no cost.")] = False,
    resume: ResumeOption = None,
) -> None:
    """Take a ticket from its description to a reviewed pull request."""
    from workers.cli.ship import run_ship

    flags = {"no_model": no_model, "dry_run": dry_run, "plan_only": dry_run and not no_model}
    session = session_of(config, "text", target=key, post=True, **flags).resuming("ship", resume)
    raise typer.Exit(run_ship(session, names(repository), words or ()))


@app.command()
def consult(
    question: Annotated[
        str | None, typer.Argument(help="A question or a plan. Leave it out to be prompted.")
    ] = None,
    members: MembersOption = None,
    config: ConfigOption = None,
) -> None:
    """Ask the council about a plan or a design.

    Each member of the preset `builder` gives a risk, a concern and a recommendation.
    """
    from workers.cli.consult import run_consult

    raise typer.Exit(run_consult(wired(config), question, names(members)))


@app.command()
def history(
    form: Annotated[Literal["text", "json"], choice("The output format.", "--format")] = "text",
    limit: Annotated[int | None, option("Show only the newest N runs.", "N", min=1)] = None,
    config: ConfigOption = None,
) -> None:
    """List every run and consultation, newest first."""
    from workers.cli.show import show_history

    show_history(wired(config), form, limit)


@app.command()
def rules(
    repository: Annotated[
        str | None, typer.Argument(help="The repository, as owner/name. Default: all of them.")
    ] = None,
    form: Annotated[
        Literal["text", "json", "yaml"],
        choice("The output format. yaml gives `instructions` for the config.", "--format"),
    ] = "text",
    config: ConfigOption = None,
) -> None:
    """List the rules that people have told the bot to remember."""
    from workers.cli.show import show_rules

    show_rules(wired(config), form, repository)


@app.command()
def show(
    run: Annotated[str, typer.Argument(help="The id of a run, or the start of it.")],
    form: FormatOption = "text",
    config: ConfigOption = None,
) -> None:
    """Print a past run again."""
    from workers.cli.show import show_run

    show_run(wired(config), run, form)


@app.command()
def backtest(
    path: Annotated[
        Path | None, typer.Argument(help="A clone of the repository. Default: this folder.")
    ] = None,
    since: Annotated[
        str | None, option("Use the bugs fixed since this day. Default: a year ago.", "YYYY-MM-DD")
    ] = None,
    limit: Annotated[int | None, option("Try the newest N bugs. Default: 20.", "N", min=1)] = None,
    controls: Annotated[
        int | None, option("Add N changes that needed no fix. Default: one per bug.", "N", min=0)
    ] = None,
    preset: Annotated[
        list[str] | None, option("A preset to try. Repeat it to compare presets.", "NAME")
    ] = None,
    max_usd: Annotated[
        float | None,
        option("The most US dollars to spend in all. Default: limits.usd_per_day.", "USD", min=0),
    ] = None,
    dry_run: Annotated[
        bool, switch("--dry-run", "List the cases and the most they can cost, and call no model.")
    ] = False,
    resume: Annotated[str | None, option("Continue a backtest, or print it again.", "ID")] = None,
    overrule: Annotated[
        list[str] | None,
        option("With --resume, set a case to caught, missed, ignore or undo.", "COMMIT=ANSWER"),
    ] = None,
    form: Annotated[BacktestFormat, choice("The output format.", "--format")] = "text",
    config: ConfigOption = None,
) -> None:
    """Show which of your past bugs the council would have caught."""
    from workers.cli.backtest import BacktestCommand

    asked = path, since, limit, controls, names(preset), max_usd, dry_run, resume, overrule or ()
    BacktestCommand(wired(config), *asked).run(form)


@app.command()
def init(
    project: Annotated[str | None, option("The Jira project, such as PAY.", "KEY")] = None,
    status: Annotated[str | None, option("The Jira status that starts a review.", "NAME")] = None,
    repository: Annotated[list[str] | None, option("A repository. Can be repeated.", "URL")] = None,
    forge: Annotated[
        str | None, option("The kind of code host, such as gitlab, if it is not detected.", "KIND")
    ] = None,
    forge_url: Annotated[
        str | None, option("The code host's home page, if it is not detected.", "URL")
    ] = None,
    config: Annotated[
        Path | None,
        option("The file to write. Default: $COUNCIL_CONFIG or council-config.yaml.", "FILE"),
    ] = None,
    lead: Annotated[
        list[str] | None, option("A lead's login on the first code host. Can be repeated.", "LOGIN")
    ] = None,
    read_images: Annotated[
        bool, switch("--read-images", "Let the model see a ticket's screenshots.")
    ] = False,
) -> None:
    """Write a first config.

    It asks for each value that you do not give. The config is in shadow mode, so the bot reviews
    but posts nothing.
    """
    from workers.cli.init import InitFlags, run_init

    flags = InitFlags(project, status, repository or (), forge, forge_url, lead or (), read_images)
    run_init(wired(config), flags)


@app.command()
def doctor(
    config: ConfigOption = None,
    checks: Annotated[
        bool, switch("--checks", "Also run each repository's setup and checks on its main branch.")
    ] = False,
) -> None:
    """Check the config, the logins and the sandbox.

    It makes one small call to the model. The exit code is 2 if a check fails.
    """
    from workers.cli.doctor import run_doctor

    raise typer.Exit(run_doctor(wired(config), with_checks=checks))


@app.command()
def up(
    host: HostOption = LOOPBACK,
    port: PortOption = None,
    config: ConfigOption = None,
    no_model: NoModelOption = False,
) -> None:
    """Run the whole service: poll, work and web together.

    Without REDIS_URL, it starts its own Valkey or Redis server.
    """
    from workers import service

    service.up(wired(config), host, port, with_model=not no_model)


@app.command()
def web(host: HostOption = LOOPBACK, port: PortOption = None, config: ConfigOption = None) -> None:
    """Serve the pages, /healthz, /metrics and the webhooks."""
    from workers import service

    service.web(wired(config), host, port)


@app.command()
def poll(config: ConfigOption = None) -> None:
    """Watch Jira and the forges, and queue the work. It needs REDIS_URL."""
    from workers import service

    service.poll(wired(config))


@app.command()
def work(config: ConfigOption = None, no_model: NoModelOption = False) -> None:
    """Do the work that is in the queue. It needs REDIS_URL."""
    from workers import service

    service.work(wired(config), with_model=not no_model)


@app.command()
def demo(
    once: Annotated[bool, switch("--once", "Print the ticket's comments, then exit.")] = False,
    no_model: NoModelOption = False,
    flow: Annotated[Literal["review", "iterate", "ship"], choice("What to show.")] = "review",
) -> None:
    """Run the whole service against stand-ins for Jira and GitHub."""
    from workers.demo.run import run_demo

    run_demo(os.environ, flow, once=once, no_model=no_model)


def main() -> None:
    # Imports make a million long-lived objects. Sweeping them then and at exit only costs time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a narrow encoding must not cost a paid review
    try:
        app(prog_name="council-bot")
    except CouncilError as error:
        _fail(str(error))
    except Exception as error:  # noqa: BLE001 - a command's outer edge
        if os.environ.get("COUNCIL_DEBUG"):
            _fail(traceback.format_exc())
        _fail(f"{error!r}. This is a fault in council-bot. Set COUNCIL_DEBUG=1 to see where.")


def _fail(message: str) -> None:
    said = safe(masked(message, os.environ))
    print(f"error: {said} (council-bot {__version__})", file=sys.stderr)
    sys.exit(2)
