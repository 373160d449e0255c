"""FFmpeg's exceptions, kept inside this package."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av

from streamdenoise.errors import DenoiseError


@contextmanager
def ffmpeg_errors(path: Path) -> Iterator[None]:
    """The system's refusals pass through, since `OSError` says more about them."""
    try:
        yield
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise DenoiseError(f"{path}: {error.strerror}") from error
