"""Telling pictures from videos, and reading either as plain RGB arrays."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from streamdenoise.errors import DenoiseError
from streamdenoise.media.errors import ffmpeg_errors
from streamdenoise.media.mp4 import lacks_index
from streamdenoise.media.opening import open_input

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".flv", ".wmv", ".dav"}
VIDEO_SUFFIXES |= {
    ".ts",
    ".mts",
    ".m2ts",
    ".mpg",
    ".mpeg",
    ".264",
    ".h264",
    ".265",
    ".h265",
    ".hevc",
}
VIDEO_SUFFIXES |= {".mjpeg", ".mjpg"}
# FFmpeg opens these as video, though they hold one picture.
STILL_FORMATS = ("image2", "_pipe", "ico", "gif", "apng")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def may_be_video(path: Path) -> bool:
    """By name where the name says so, even if the file is broken, and otherwise by content."""
    if path.suffix.lower() in VIDEO_SUFFIXES or is_image(path):
        return not is_image(path)
    try:
        with open_input(path) as container:
            if container.format.name.endswith(STILL_FORMATS):
                is_motion_jpeg = container.format.name == "jpeg_pipe"
                return is_motion_jpeg and len(list(islice(container.demux(), 3))) == 3
            codecs = [stream.codec_context for stream in container.streams.video]
            return any(codec is not None and codec.width for codec in codecs)
    except DenoiseError:
        return os.access(path, os.R_OK) and lacks_index(path)


def rgb_frames(path: Path) -> Iterator[np.ndarray]:
    with ffmpeg_errors(path), open_input(path) as container:
        if not container.streams.video:
            raise DenoiseError(f"{path}: the file has no video track")
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24")
