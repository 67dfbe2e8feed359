"""The `ondol` command. Each subcommand imports what it needs when it runs, so that it starts quickly."""

import atexit
import gc
import sys
from pathlib import Path
from typing import IO, Any, get_args

import click

from ondol.cli import option_types
from ondol.errors import OndolError
from ondol.importers import DEFAULT_MODEL, Braces, TextRole

FOLDER = Path("prompts")
FIX_KINDS = ("declare", "constant", "move", "reference", "partial")

_EXISTING = click.Path(exists=True, path_type=Path)
_NUMBER = click.IntRange(min=1)
_format = click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
_label = click.option("--label", default="production", show_default=True)
_force = click.option(
    "--force", is_flag=True, help="Even if it needs a variable that callers need not send today."
)


class CommandError(click.ClickException):
    """The command could not do its job. Findings and refusals end with 1 instead."""

    exit_code = 2


class _Commands(click.Group):
    def __call__(self, *args: Any, **options: Any) -> Any:
        """As a process of its own, which would spend a third of a short run on collecting its imports."""
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OndolError as error:
            raise CommandError(error.detail) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise CommandError(f"{error.filename}: {error.strerror}.") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Prompt templates as files. Commands that need the server read ONDOL_URL and ONDOL_API_KEY."""


def _or_the_usual(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    if not (paths or FOLDER.is_dir()):
        raise CommandError(f"There is no folder `{FOLDER}` here. Name files or folders, or run `ondol pull`.")
    return paths or (FOLDER,)


@main.command()
@click.argument("paths", nargs=-1, type=_EXISTING)
@click.option("--format", "style", type=click.Choice(["text", "json", "github"]), default="text")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--fix", is_flag=True, help="Show each fix as a diff, and ask before applying it.")
@click.option(
    "--accept", multiple=True, type=click.Choice(FIX_KINDS), help="Apply such fixes without asking."
)
@click.option("--model", help="Check for this model instead of each file's own.")
def lint(
    paths: tuple[Path, ...], style: str, strict: bool, fix: bool, accept: tuple[str, ...], model: str | None
) -> None:
    """Check files, with no server. PATHS default to ./prompts."""
    from ondol.cli import findings
    from ondol.cli.linting import Linter, offer_fixes

    linter = Linter(_or_the_usual(paths), model)
    checked = [linter.check(path) for path in linter.files]
    if fix or accept:
        checked = [offer_fixes(linter, each, set(accept)) for each in checked]
    found = [diagnostic for each in checked for diagnostic in each.diagnostics]
    findings.PRINTERS[style](found, len(checked))
    sys.exit(any(strict or diagnostic.severity == "error" for diagnostic in found))


@main.command()
@click.argument("template")
@click.option("-v", "--var", "pairs", multiple=True, metavar="NAME=VALUE", help="One variable.")
@click.option("--vars", "values", type=click.File("rb"), help="A JSON object of variables; - reads stdin.")
@click.option("--examples", is_flag=True, help="Fill a file's other variables with their examples.")
@click.option("--tools", metavar="JSON", help="This call's tools, as a list of names and definitions.")
@click.option("--model", help="Render for another model.")
@click.option("--label", help="For a name: production by default.")
@click.option("--version", type=int, help="For a name.")
def render(
    template: str,
    pairs: tuple[str, ...],
    values: IO[bytes] | None,
    examples: bool,
    tools: str | None,
    **choice: Any,
) -> None:
    """Print the request for TEMPLATE: a file, or a name on the server."""
    from ondol.cli.rendering import print_request

    print_request(template, pairs, values, examples, tools, choice)


@main.command()
@click.argument("folder", default=FOLDER, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--only", multiple=True, metavar="PATTERN", help="Templates with such names, such as 'support.*'."
)
def pull(folder: Path, only: tuple[str, ...]) -> None:
    """Write the newest templates and partials to files. FOLDER defaults to ./prompts."""
    from ondol.cli.pulling import pull_into

    sys.exit(not pull_into(folder, only))


@main.command()
@click.argument("paths", nargs=-1, type=_EXISTING)
@click.option("-m", "--message", default="", help="The new versions' message.")
@click.option("-n", "--dry-run", is_flag=True, help="Say what would be saved, and save nothing.")
@click.option("--force", is_flag=True, help="Save on top of a newer version, which stays in the history.")
@click.option("--repin", is_flag=True, help="Also save templates whose only change is a newer partial.")
def push(paths: tuple[Path, ...], **options: Any) -> None:
    """Save each changed file as a new version. No label moves. PATHS default to ./prompts."""
    from ondol.cli.pushing import Options, push_files

    sys.exit(not push_files(_or_the_usual(paths), Options(**options)))


@main.command()
@click.argument("template")
@_label
@click.option("--version", type=_NUMBER, metavar="NUMBER", help="For a name.")
@click.option("--from", "source", metavar="LABEL", help="For a name: the version that this label is on.")
@click.option(
    "--canary",
    type=option_types.percents,
    metavar="PERCENTS",
    help="Send it only a share, such as 10, or steps that advance while it is healthy, such as 5,25,100.",
)
@click.option(
    "--step", type=option_types.duration, metavar="TIME", help="Each step's least time. By default, 10m."
)
@click.option(
    "--extra-cost", type=option_types.percent, metavar="PERCENT", help="How much dearer the canary may be."
)
@click.option("--no-guard", is_flag=True, help="Do not end the canary if it does worse.")
@click.option(
    "--wait",
    type=option_types.duration,
    metavar="TIME",
    help="Wait for the approval and the canary, such as 2h.",
)
@click.option("-m", "--note", default="", help="For the admin, if the label is protected.")
@click.option("--connection", help="The connection that the label is to name.")
@click.option("--no-warm", is_flag=True, help="Make no warm call first.")
@_force
@_format
def promote(template: str, label: str, style: str, **options: Any) -> None:
    """Point a label at a version, or ask an admin to if the label is protected.

    TEMPLATE is a name, or a file that has been pushed. It ends with 1 if the version is refused, declined or
    rolled back, and with 3 if that is not decided yet.
    """
    from ondol.cli import releasing

    sys.exit(releasing.promote(template, label, style, releasing.PromoteOptions(**options)))


@main.command()
@click.argument("template")
@_label
@click.option(
    "--version", type=_NUMBER, metavar="NUMBER", help="Only if the label or its canary serves this one."
)
@_force
@_format
def rollback(template: str, **options: Any) -> None:
    """Undo a label's last move, or end its canary.

    TEMPLATE is a name, or a file, which stands for its own --version.
    """
    from ondol.cli.releasing import roll_back

    sys.exit(roll_back(template, **options))


@main.command()
@click.argument("template", required=False)
@click.option("--version", type=_NUMBER, metavar="NUMBER", help="Only this version's calls.")
@click.option("--label", help="Only this label's calls.")
@click.option(
    "--since", type=option_types.moment, metavar="TIME", help="Such as 2h or 2027-01-04. By default, 7d."
)
@click.option(
    "--min-hit-rate", type=option_types.percent, metavar="PERCENT", help="Fail below this share of tokens."
)
@click.option("--max-cost", type=option_types.amount, metavar="USD", help="Fail above this cost per request.")
@click.option("--no-alerts", is_flag=True, help="Fail if an alert is open.")
@click.option(
    "--min-requests", type=_NUMBER, metavar="NUMBER", default=25, show_default=True, help="Judge no fewer."
)
@click.option(
    "--wait", type=option_types.duration, metavar="TIME", help="Wait for that many requests, such as 10m."
)
@_format
def stats(
    min_hit_rate: float | None, max_cost: float | None, no_alerts: bool, min_requests: int, **options: Any
) -> None:
    """Show hit rates and costs, and check them.

    TEMPLATE is a name, or a file, which stands for its own --version. Without one, it shows each template.
    It ends with 1 if a check fails, and with 3 if there are too few requests to tell.
    """
    from ondol.cli.statistics import Thresholds, print_stats

    sys.exit(print_stats(thresholds=Thresholds(min_hit_rate, max_cost, no_alerts, min_requests), **options))


@main.command()
@click.argument("templates", nargs=-1)
@click.option("--against", metavar="LABEL", help="The old side: a label or a number. production by default.")
@click.option("--version", type=click.IntRange(1), help="The new side, in place of the file or the newest.")
@click.option("--model", help="Send the new side to another model.")
@click.option("--connection", help="The new side's connection.")
@click.option(
    "--cases", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="CSV or JSON Lines."
)
@click.option(
    "--check",
    "checks",
    multiple=True,
    help="equals (the default), contains[=TEXT], field:PATH[=VALUE], schema, tool[=NAME] or judge[=RUBRIC].",
)
@click.option("--judge-model", help="The old side's model by default.")
@click.option("--cap", type=click.FloatRange(0, min_open=True), metavar="USD", help="For each template.")
@click.option("--limit", type=click.IntRange(1), help="Only the first so many cases.")
@click.option("--unchanged", is_flag=True, help="Also test a folder's templates that have not changed.")
@click.option("--strict", is_flag=True, help="Fail if any one case gets worse, or has no result.")
@click.option("-n", "--dry-run", is_flag=True, help="Say what it would cost, and store and send nothing.")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
def test(templates: tuple[str, ...], **options: Any) -> None:
    """Compare the answers of TEMPLATES with production's: files, folders or names. They default to ./prompts.

    It ends with 0 if they are as good, 1 if they are worse, and 3 if it cannot tell. The server stores the
    cases and the answers.
    """
    from ondol.cli.testing import ComparisonOptions, compare_all

    sys.exit(compare_all(templates or tuple(map(str, _or_the_usual(()))), ComparisonOptions(**options)))


@main.command("import")
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True, path_type=Path)
)
@click.option("--name", help="The template's name, for one file or for - (stdin).")
@click.option("--model", default=DEFAULT_MODEL, show_default=True, help="For prompts that name none.")
@click.option(
    "--role",
    type=click.Choice(get_args(TextRole)),
    help="Of plain text. By default, its file's name decides.",
)
@click.option(
    "--braces",
    type=click.Choice(get_args(Braces)),
    help="Read {name} as Python's format does, as a variable beside {{name}} (both), or as text.",
)
@click.option(
    "--settings", is_flag=True, help="Take an Ondol export's settings though the team has templates."
)
@click.option(
    "--waive", default="", metavar="REASON", help="As an admin, waive `variables_at_end`, so labels are set."
)
@_format
def import_(paths: tuple[Path, ...], name: str | None, style: str, **options: Any) -> None:
    """Bring in prompts from other tools.

    PATHS are exports of Langfuse or Ondol, LangChain's prompts, dotprompt and .prompty files, Jinja, text,
    or a provider's request.
    """
    from ondol.cli.importing import import_paths

    # An older server refuses a field that it does not know.
    options = {field: value for field, value in options.items() if value}
    sys.exit(not import_paths(paths, name, style, options))


@main.command()
@click.argument(
    "logs", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True, path_type=Path)
)
@click.option(
    "--write",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write each template there, as found and as fixed.",
)
@click.option(
    "--cases",
    default=0,
    type=click.IntRange(0),
    metavar="N",
    help="With --write: also write up to N requests' values as each template's test cases.",
)
@click.option("--model", help="For requests that name none.")
@click.option("--calls-per-hour", type=float, metavar="N", help="The whole log's rate, if it has no times.")
@click.option("--top", default=10, type=click.IntRange(1), metavar="N", help="Show N templates, not 10.")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
def audit(logs: tuple[Path, ...], **options: Any) -> None:
    """Find the templates behind a log of requests, and what caching would save.

    It needs no server, key or network. LOGS are files, folders, or - for stdin.
    """
    from ondol.cli.auditing import AuditOptions, audit_logs

    sys.exit(not audit_logs(logs, AuditOptions(**options)))


@main.command()
@click.argument("file", default="-", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option("--folder", help="Only the templates whose names start with FOLDER and a dot.")
@click.option("--newest", is_flag=True, help="Only each template's newest version, and no labels.")
def export(file: Path, **query: Any) -> None:
    """Write the library, with its history, to FILE or stdout."""
    from ondol.cli.exporting import export_to

    export_to(file, query)
