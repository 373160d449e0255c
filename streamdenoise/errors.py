"""The exceptions that the package raises on purpose."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class DenoiseError(Exception):
    """A problem that the user can act on. Its message is one line that names the cause."""

    EXIT_STATUS = 1


class NotVideoError(DenoiseError):
    """The input is a whole file of some other kind."""


class WrongPasswordError(DenoiseError):
    """Trying again could lock the account, so a service manager should not either."""

    EXIT_STATUS = 77


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusals, such as a full disk, into a `DenoiseError`."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise DenoiseError(f"cannot write {path}: {cause}") from error


@contextmanager
def system_errors() -> Iterator[None]:
    """The last resort, for a refusal that nothing nearer to it has put into words."""
    try:
        yield
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise DenoiseError(f"{place}{error.strerror or error}") from error
