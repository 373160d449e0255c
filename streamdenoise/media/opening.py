"""Opening an input, and saying in one line why it cannot be done."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from streamdenoise.errors import DenoiseError
from streamdenoise.media.mp4 import lacks_index

PIPE = Path("-")
# Above anything that a camera makes.
MOST_PIXELS, LONGEST_SIDE, MOST_TRACKS = 100_000_000, 16_384, 64
# FFmpeg renders text files as video, and follows playlists to other files.
NOT_RECORDINGS = {"tty", "concat", "hls", "dash", "bin", "adf", "idf", "xbin"}
LONG_PROBE = {"probesize": "128M", "analyzeduration": "3600M", "scan_all_pmts": "1"}


def location(path: Path, pipe_number: int) -> str:
    """A name that FFmpeg cannot mistake for a protocol or an option."""
    return f"pipe:{pipe_number}" if path == PIPE else f"file:{path.absolute()}"


def open_recording(path: Path, accelerator: HWAccel | None = None) -> InputContainer:
    """As `open_input`, but reading further where a sound track has not begun by the usual point."""
    container = open_input(path, accelerator)
    codecs = [stream.codec_context for stream in container.streams.audio]
    if not path.is_file() or all(codec is None or codec.sample_rate for codec in codecs):
        return container
    container.close()
    return open_input(path, accelerator, **LONG_PROBE)


def open_input(
    path: Path, accelerator: HWAccel | None = None, /, **demuxer_options: str
) -> InputContainer:
    options = {"protocol_whitelist": "file,pipe", "pattern_type": "none"} | demuxer_options
    try:
        if path != PIPE and path.is_file() and not path.stat().st_size:
            raise DenoiseError(f"{path}: the file is empty")
        container = av.open(
            location(path, 0),
            "r",
            options={"max_pixels": str(MOST_PIXELS)},
            container_options=options,
            metadata_errors="surrogateescape",
            hwaccel=accelerator,
        )
    except OSError as error:
        raise DenoiseError(f"{path}: {os.strerror(error.errno or 0)}") from error
    except av.FFmpegError as error:
        raise unreadable(path, "not a video or picture in any known format") from error
    try:
        _check(container, path)
    except DenoiseError:
        container.close()
        raise
    return container


def unreadable(path: Path, cause: str) -> DenoiseError:
    if path != PIPE and lacks_index(path):
        cause = (
            "the recording was cut off before its index was written; "
            "untrunc may repair it, given a whole file from the same camera"
        )
    return DenoiseError(f"{path}: {cause}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DenoiseError(f"cannot read {path}: {error.strerror}") from error


def check_size(width: int, height: int, path: Path) -> None:
    if width * height > MOST_PIXELS or max(width, height) > LONGEST_SIDE:
        limits = f"{MOST_PIXELS // 10**6} megapixels and {LONGEST_SIDE} pixels a side"
        raise DenoiseError(f"{path}: {width}x{height} is past the limits of {limits}")


def _check(container: InputContainer, path: Path) -> None:
    if container.format.name in NOT_RECORDINGS:
        raise DenoiseError(f"{path}: this is text or a playlist, not a recording")
    if len(container.streams) > MOST_TRACKS:
        raise DenoiseError(f"{path}: {len(container.streams)} tracks; the limit is {MOST_TRACKS}")
    for stream in container.streams.video:
        if stream.codec_context is not None:
            check_size(stream.codec_context.width, stream.codec_context.height, path)
