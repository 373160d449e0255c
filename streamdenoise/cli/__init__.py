"""The command line. Commands import their work when they run, so that `--help` is quick."""

import signal
import sys
from typing import Annotated

import typer

from streamdenoise import __version__
from streamdenoise.cli import evaluate, models, preview, run, train, watch
from streamdenoise.cli.printing import say
from streamdenoise.errors import DenoiseError, system_errors

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    run.run,
    watch.watch,
    preview.preview,
    models.models,
    train.train,
    evaluate.evaluate,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Remove noise from surveillance and dashcam video. Start with: streamdenoise run cam.mp4"""
    if version or context.invoked_subcommand is None:
        typer.echo(f"streamdenoise {__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with system_errors():
            sys.exit(app(standalone_mode=False))
    except DenoiseError as error:
        say(f"error: {error}")
        sys.exit(error.EXIT_STATUS)
    except typer.TyperException as error:
        say(f"error: {error.format_message()}")
        sys.exit(error.exit_code)
