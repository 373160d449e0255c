"""Video tracks and their decoded pictures, as the rest of the package sees them."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, cast

import av
import numpy as np
import torch
from av.video.reformatter import ColorRange, Interpolation

from streamdenoise.colour import BT601, BT709, BT2020
from streamdenoise.frames import FrameFormat, Planes
from streamdenoise.media.hdr import hdr_parameters
from streamdenoise.media.surfaces import (
    SURFACE_FORMATS,
    is_on_device,
    sample_format,
    surface_planes,
)

COLOUR_TAGS = ("colorspace", "color_primaries", "color_trc", "color_range")
RGB_MATRIX, UNSPECIFIED = 0, 2
LUMA_SHARES = {1: BT709, 4: BT601, 5: BT601, 6: BT601, 7: BT709, 9: BT2020, 10: BT2020}
# Players take untagged video of this height or more for BT.709.
HIGH_DEFINITION_ROWS = 720
PROGRESSIVE_FIELD_ORDERS = (0, 1)
# For video that states no believable rate.
USUAL_RATE = Fraction(25)
EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


@dataclass(frozen=True)
class VideoTrack:
    format: FrameFormat
    # FFmpeg's name for the planar format of the track's pictures in main memory.
    pixel_format: str
    time_base: Fraction
    rate: Fraction
    colour: dict[str, int]
    aspect: Fraction | None = None
    field_order: int = 0
    display_matrix: list[int] | None = None
    # Encoder parameters that carry the mastering display and the light levels.
    hdr: dict[str, str] | None = None

    @classmethod
    def describe(
        cls, first: av.VideoFrame, time_base: Fraction, rate: Fraction, **container_facts: Any
    ) -> "VideoTrack":
        pixel_format = _planar_format(sample_format(first))
        planar = av.VideoFormat(pixel_format)
        colour = {tag: int(getattr(first, tag)) for tag in COLOUR_TAGS}
        layout: Literal["grey", "yuv", "rgb"] = "rgb" if planar.is_rgb else "yuv"
        layout = "grey" if pixel_format.startswith("gray") else layout
        if layout == "rgb":
            colour |= {"colorspace": RGB_MATRIX, "color_range": int(ColorRange.JPEG)}
        elif colour["colorspace"] == RGB_MATRIX:
            colour["colorspace"] = UNSPECIFIED
        usual_shares = BT709 if first.height >= HIGH_DEFINITION_ROWS else BT601
        order = container_facts.get("field_order", 0)
        interlaced = first.interlaced_frame or order not in PROGRESSIVE_FIELD_ORDERS
        frame_format = FrameFormat(
            first.width,
            first.height,
            layout,
            depth=planar.components[0].bits,
            chroma_step=(2 // planar.chroma_height(2), 2 // planar.chroma_width(2)),
            full_range=colour["color_range"] == ColorRange.JPEG or "yuvj" in pixel_format,
            luma_shares=LUMA_SHARES.get(colour["colorspace"], usual_shares),
            interlaced=interlaced and first.height >= 4,
        )
        side_data = {kind.name: bytes(data) for kind, data in first.side_data.items()}
        if matrix := side_data.get("DISPLAYMATRIX"):
            container_facts["display_matrix"] = np.frombuffer(matrix, np.int32).tolist()
        hdr = hdr_parameters(side_data)
        return cls(frame_format, pixel_format, time_base, rate, colour, hdr=hdr, **container_facts)

    @property
    def surface_format(self) -> str | None:
        """The layout of its pictures on a card, if they can stay there."""
        is_even = self.format.width % 2 == self.format.height % 2 == 0
        is_ordinary = is_even and not self.format.interlaced
        return SURFACE_FORMATS.get(self.pixel_format) if is_ordinary else None

    def conform(self, frame: av.VideoFrame) -> av.VideoFrame:
        """The frame at this track's size, pixel format and range. One that has them stays put."""
        stays = (
            is_on_device(frame)
            and sample_format(frame).name == self.surface_format
            and (frame.width, frame.height) == (self.format.width, self.format.height)
            and frame.color_range == self.colour["color_range"]
        )
        return frame if stays else self.in_main_memory(frame)

    def in_main_memory(self, frame: av.VideoFrame) -> av.VideoFrame:
        """As `conform`, but always planar and off the card."""
        size = (self.format.width, self.format.height)
        if (frame.width, frame.height, frame.format.name) == (*size, self.pixel_format):
            return frame
        return frame.reformat(
            *size,
            self.pixel_format,
            interpolation=EXACT,
            dst_color_range=self.colour["color_range"],
        )


@dataclass
class Picture:
    track: int
    # Timed in its track's time base. Its flags and side data travel on to the encoder with it.
    frame: av.VideoFrame
    # False for a picture that is read only to give the denoiser its neighbours.
    wanted: bool = True
    # Once denoised: the mean square change in the first plane, in 8-bit levels.
    removed: float = 0
    # For a live picture: when it came in, and whether it went past the denoiser to keep up.
    arrived: float = 0
    bypassed: bool = False
    # For a still picture: the kinds of metadata that OpenCV found, and their contents.
    still_metadata: tuple[Any, Any] = ((), ())

    @property
    def planes(self) -> Planes:
        if is_on_device(self.frame):
            return surface_planes(self.frame)
        # torch cannot step backwards through memory.
        views = plane_views(self.frame)[:3]
        return tuple(torch.from_numpy(v if v.strides[0] > 0 else v.copy()) for v in views)

    def with_planes(self, planes: Planes) -> "Picture":
        """A copy that holds other samples."""
        size, name = (self.frame.width, self.frame.height), self.frame.format.name
        frame = labelled_like(self.frame, av.VideoFrame(*size, name))
        samples = [plane.numpy() for plane in planes] + plane_views(self.frame)[3:]
        for target, plane in zip(plane_views(frame), samples, strict=True):
            target[:] = plane
        return Picture(self.track, frame)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        """An array of this picture, turned as a player would turn it."""
        return np.ascontiguousarray(np.rot90(pixels, round(self.frame.rotation / 90)))

    def bgr(self, packed_format: str = "bgr24") -> np.ndarray:
        return self.frame.to_ndarray(format=packed_format, interpolation=EXACT)


def labelled_like(source: av.VideoFrame, frame: av.VideoFrame) -> av.VideoFrame:
    """`frame`, given the times, flags and colour tags of `source`. PyAV cannot set side data."""
    for label in ("pts", "duration", "time_base", "key_frame", *COLOUR_TAGS):
        if (value := getattr(source, label)) is not None:
            setattr(frame, label, value)
    return frame


def plane_views(frame: av.VideoFrame) -> list[np.ndarray]:
    """Arrays that share a planar frame's memory: grey, YUV or RGB, and then any alpha."""
    dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    views = []
    for component in frame.format.components:
        plane = frame.planes[component.plane]
        rows = np.frombuffer(cast(bytes, plane), dtype).reshape(plane.height, -1)
        # Some raw video is stored from the bottom up.
        views.append(rows[:: 1 if plane.line_size > 0 else -1, : plane.width])
    return views


def _planar_format(source: av.VideoFormat) -> str:
    """The planar format that holds every sample of `source`."""
    if source.has_palette:
        return "gbrap"
    bits = max(component.bits for component in source.components)
    depth = "" if bits <= 8 else "10le" if bits <= 10 else "12le" if bits <= 12 else "16le"
    alpha = "a" if len(source.components) in (2, 4) else ""
    if source.is_rgb or source.is_bayer or len(source.components) == 2:
        return f"gbr{alpha}p{depth}"
    if len(source.components) == 1:
        return f"gray{depth}"
    narrow, short = source.chroma_width(4) < 4, source.chroma_height(4) < 4
    sampling = "444" if not narrow else "420" if short else "422"
    return f"yuv{'j' if 'yuvj' in source.name else alpha}{sampling}p{depth}"
