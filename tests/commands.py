"""Running the command line as a user would."""

import contextlib
import io
import signal
import subprocess
import sys
import time
from types import SimpleNamespace
from unittest import mock

from streamdenoise.cli import main

COMMAND = [sys.executable, "-m", "streamdenoise"]


def cli(*words):
    """In this process, which saves importing torch again."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["streamdenoise", *map(str, words)]),
        mock.patch.object(signal, "signal"),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ending:
            return SimpleNamespace(status=ending.code or 0, out=out.getvalue(), err=err.getvalue())


def refusal(*words):
    """The one line with which the command fails."""
    result = cli(*words)
    assert result.status != 0
    (line,) = result.err.splitlines()
    return line


@contextlib.contextmanager
def running(*words, **options):
    process = subprocess.Popen(list(map(str, words)), stderr=subprocess.PIPE, text=True, **options)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
