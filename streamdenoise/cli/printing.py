"""Lines for the user. They go to standard error, since standard output may carry video."""

import sys

from streamdenoise.addresses import without_secrets
from streamdenoise.errors import DenoiseError


def as_text(message: object) -> str:
    """With control characters spelt out, so that a file's name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(message))


def say(message: object) -> None:
    print(as_text(without_secrets(str(message))), file=sys.stderr, flush=True)


def refuse_video_on_terminal() -> None:
    if sys.stdout.isatty():
        raise DenoiseError("-o - writes video, so it needs a pipe and not a terminal")


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    """A command's result, so on standard output."""
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(as_text, row))
    console = Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000
    )
    console.print(table)
