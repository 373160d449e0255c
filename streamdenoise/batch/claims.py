"""The right to write one output, and a folder in which to work on it."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from streamdenoise.errors import DenoiseError, writing


def check_output(source: Path, output: Path, *, overwrite: bool) -> None:
    with writing(output):
        if output.exists() and source.exists() and output.samefile(source):
            raise DenoiseError(f"{output} is the input, which is never overwritten")
        if output.is_dir():
            raise DenoiseError(f"{output} is a folder")
        if os.path.lexists(output) and not overwrite:
            raise DenoiseError(f"{output} already exists; pass --overwrite to replace it")
        if not output.parent.is_dir():
            raise DenoiseError(f"cannot write {output}: there is no folder {output.parent}")


@contextmanager
def claim(output: Path) -> Iterator[Path]:
    """Lock `output` and give its work folder, which stays behind only for finished pieces."""
    name = hashlib.sha256(os.fsencode(output.name)).hexdigest()[:16]
    folder = output.absolute().with_name(f".streamdenoise-{name}")
    folder.mkdir(exist_ok=True)
    lock = FileLock(folder / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise DenoiseError(f"another run is writing {output}") from None
    succeeded = False
    try:
        _remove_partial_files(folder)
        yield folder
        succeeded = True
    finally:
        _remove_partial_files(folder)
        lock.release()
        if succeeded or not any(folder.glob("*.piece")):
            shutil.rmtree(folder, ignore_errors=True)


def _remove_partial_files(folder: Path) -> None:
    for path in folder.glob(".*.partial"):
        path.unlink(missing_ok=True)
