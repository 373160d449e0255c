"""Still pictures as a source and a sink for the pipeline.

OpenCV reads and writes them, because it carries EXIF, XMP and colour profiles across.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from streamdenoise.errors import DenoiseError
from streamdenoise.files import restrict_like, whole_file
from streamdenoise.frames import Planes
from streamdenoise.media.opening import check_size, open_input
from streamdenoise.media.video import EXACT, Picture, VideoTrack
from streamdenoise.report import Tally

FRAME_RATE = Fraction(25)
PACKED_FORMATS = {
    (1, 1): "gray",
    (3, 1): "bgr24",
    (4, 1): "bgra",
    (1, 2): "gray16le",
    (3, 2): "bgr48le",
    (4, 2): "bgra64le",
}
HOLDS_16_BITS = {".png", ".tif", ".tiff"}
MAY_HOLD_SEVERAL = HOLDS_16_BITS | {".webp"}
JPEG_OPTIONS = [cv2.IMWRITE_JPEG_QUALITY, 97]
JPEG_OPTIONS += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
BT709_TAG = 1


class Still(NamedTuple):
    # Grey, BGR or BGRA.
    pixels: np.ndarray
    metadata_kinds: Any = ()
    metadata: Any = ()


def read_still(path: Path) -> Still:
    # This checks the size before any pixel is allocated, and words the usual errors.
    open_input(path).close()
    data = np.fromfile(path, np.uint8)
    if (
        path.suffix.lower() in MAY_HOLD_SEVERAL
        and len(cv2.imdecodemulti(data, 0, None, (0, 2))[1]) > 1
    ):
        raise DenoiseError(f"{path} holds several pictures; save them as a video or a folder")
    pixels, kinds, metadata = cv2.imdecodeWithMetadata(data, cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise DenoiseError(f"{path}: damaged, or not a picture of 8 or 16 bits")
    check_size(pixels.shape[1], pixels.shape[0], path)
    return Still(pixels, kinds, metadata)


class StillSource:
    """Pictures of one size and kind, as the frames of a video at 25 a second."""

    def __init__(self, paths: list[Path], *, as_video: bool = False) -> None:
        self._paths, self._as_video = paths, as_video
        self._first = read_still(paths[0])
        self.videos = {0: VideoTrack.describe(self._frame(self._first), 1 / FRAME_RATE, FRAME_RATE)}

    def __iter__(self) -> Iterator[Picture]:
        for index, path in enumerate(self._paths):
            still = read_still(path) if index else self._first
            if still.pixels.shape[:2] != self._first.pixels.shape[:2]:
                raise DenoiseError(f"{path} is not the size of {self._paths[0]}")
            frame = self.videos[0].conform(self._frame(still))
            frame.pts, frame.duration, frame.time_base = index, 1, 1 / FRAME_RATE
            yield Picture(0, frame, still_metadata=still[1:])

    def _frame(self, still: Still) -> av.VideoFrame:
        kind = (np.atleast_3d(still.pixels).shape[2], still.pixels.itemsize)
        frame = av.VideoFrame.from_ndarray(still.pixels, PACKED_FORMATS[kind])
        if not self._as_video:
            return frame
        frame = frame.reformat(
            format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG", interpolation=EXACT
        )
        frame.colorspace = frame.color_primaries = frame.color_trc = BT709_TAG
        return frame


class StillSink:
    def __init__(
        self, path_of: Callable[[int], Path], track: VideoTrack, sources: list[Path]
    ) -> None:
        """`path_of` names each picture, from its number. All are as private as the `sources`."""
        self._path_of, self._track = path_of, track
        # Thousands of frames have only a few modes between them.
        self._sources = {path.stat().st_mode: path for path in sources}.values()
        self.tally, self.bytes_written = Tally(), 0

    def write_picture(self, picture: Picture, denoised: Planes) -> None:
        path = self._path_of(self.tally.frames)
        suffix = path.suffix.lower()
        deep = self._track.format.depth != 8 and suffix in HOLDS_16_BITS
        packed = PACKED_FORMATS[len(picture.frame.format.components), 1 + deep]
        pixels = picture.upright(picture.with_planes(denoised).bgr(packed))
        options = JPEG_OPTIONS if suffix in (".jpg", ".jpeg") else []
        _, data = cv2.imencodeWithMetadata(suffix, pixels, *picture.still_metadata, options)
        with whole_file(path) as partial:
            for source in self._sources:
                restrict_like(source, partial)
            self.bytes_written += partial.write_bytes(data.tobytes())
        self.tally.add(1, picture.removed)

    def write_packet(self, packet: Any) -> None:
        raise AssertionError("pictures are read without other tracks")


def still_kind(path: Path) -> tuple[object, ...]:
    """Equal for pictures that can be frames of one sequence."""
    with open_input(path) as container:
        codec = container.streams.video[0].codec_context
        return codec.width, codec.height, codec.pix_fmt
