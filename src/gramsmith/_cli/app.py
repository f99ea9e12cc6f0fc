"""The table of commands. Each module imports what is slow inside its function, so that --help is quick."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from gramsmith._cli.commands import (
    approximate,
    check,
    combine,
    complete,
    entry_range,
    estimate,
    pairs,
    pca,
    repair,
    stress,
    verify,
)
from gramsmith._cli.common import guarded
from gramsmith._cli.demo.command import demo
from gramsmith._cli.flags import as_command


def _mark_switches(command: Any, context: Any) -> None:
    """Keep the help from showing a type beside a switch, as if it took a value."""
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _mark_switches(subcommand, context)


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _mark_switches(self, ctx)
        ctx.obj = tuple(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with guarded(ctx.obj):
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode="markdown",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"gramsmith {version('gramsmith')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Turn a similarity matrix with holes or errors into a valid kernel, prove how close it is, and learn from it.

    Start with `gramsmith demo`, or with `gramsmith check FILE` on a matrix of your own.

    Exit codes: 0 done, 1 invalid (check, verify), 2 bad input or usage, 3 infeasible, 4 not converged.
    """


app.command("demo")(as_command(demo))
app.command("check")(as_command(check.check))
app.command("repair")(as_command(repair.repair))
app.command("combine")(as_command(combine.combine))
app.command("complete")(as_command(complete.complete))
app.command("estimate")(as_command(estimate.estimate))
app.command("verify")(as_command(verify.verify))
app.command("stress")(as_command(stress.stress))
app.command("range")(as_command(entry_range.entry_range))
app.command("approximate")(as_command(approximate.approximate))
app.command("pca")(as_command(pca.pca))

_pairs = typer.Typer(no_args_is_help=True, help="Learn from labelled pairs of objects and a similarity for each side.")
_pairs.command("fit")(as_command(pairs.fit))
_pairs.command("predict")(as_command(pairs.predict))
app.add_typer(_pairs, name="pairs")
