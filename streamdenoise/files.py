"""Files that appear under their name only when whole."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
