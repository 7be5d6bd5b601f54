"""The `gazezoo` program: finds its commands, and turns mendable errors into exit status 2."""

import io
import os
import pkgutil
import sys
import warnings
from importlib import import_module, metadata
from typing import Annotated, Any

import typer

from gazezoo._cache import keep_compilations_of_a_command
from gazezoo._cli import commands
from gazezoo._cli.help import EXAMPLES, GroupedCommand
from gazezoo._console import stderr

_INTERRUPTED = 130
app = typer.Typer(
    help="Bayesian models of where people look and what they say.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"gazezoo {metadata.version('gazezoo')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if context.invoked_subcommand not in ("example", "fixations", "words"):
        keep_compilations_of_a_command()


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    stderr.print(f"Warning: {message}")


class _Command(GroupedCommand):
    def invoke(self, ctx: Any) -> None:
        """Run the command, and show its warnings and mendable errors as plain messages."""
        from gazezoo.models import GazezooWarning, InputError

        with warnings.catch_warnings():
            warnings.simplefilter("always", GazezooWarning)
            warnings.showwarning = _show_warning
            try:
                super().invoke(ctx)
            except (InputError, OSError) as error:
                stderr.print(f"Error: {error}")
                raise typer.Exit(2) from None
            except KeyboardInterrupt:
                stderr.print("Stopped." + (" To go on, add --resume." if "resume" in ctx.params else ""))
                raise typer.Exit(_INTERRUPTED) from None


for _module in pkgutil.iter_modules(commands.__path__):
    _function = import_module(f"{commands.__name__}.{_module.name}").command
    app.command(_module.name, cls=_Command, epilog=EXAMPLES[_module.name])(_function)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A redirected one may have a code page that lacks a letter.
            stream.reconfigure(errors="backslashreplace")
    try:
        # The readers expand patterns themselves. On Windows, Typer would expand even quoted ones.
        app(windows_expand_args=False)
    except SystemExit as end:
        if end.code == _INTERRUPTED:  # XLA may still be compiling in a thread, and crash a normal exit.
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
