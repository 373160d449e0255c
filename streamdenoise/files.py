"""Writing files safely: whole or not at all, and with their source's privacy and time."""

import hashlib
import json
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamdenoise.errors import writing


@contextmanager
def whole_file(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """A hidden file in `folder`, or beside `path`, which becomes `path` if the block succeeds."""
    partial = (folder or path.parent) / f".streamdenoise-{secrets.token_hex(6)}.partial"
    partial.touch(exist_ok=False)
    try:
        yield partial
        # Without this a power cut could leave the name in place and the contents lost.
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, contents: object) -> None:
    with writing(path), whole_file(path) as partial:
        partial.write_text(json.dumps(contents, indent=2) + "\n")


def restrict_like(source: Path, *paths: Path) -> None:
    """Whoever may not read `source` may not read what is made from it either."""
    mode = source.stat().st_mode
    shut_out = stat.S_IRWXG * (not mode & stat.S_IRGRP) | stat.S_IRWXO * (not mode & stat.S_IROTH)
    # Memory cards have no permissions to set.
    with suppress(PermissionError):
        for path in paths if shut_out else ():
            path.chmod(path.stat().st_mode & ~shut_out)


def date_like(source: Path, path: Path) -> None:
    status = source.stat()
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def place_of(path: Path) -> str:
    """Equal for names that may be one file. Memory cards and many disks ignore capitals."""
    return os.path.realpath(path).casefold()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
