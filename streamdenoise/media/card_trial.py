"""A short clip through a card, each way, before any footage is trusted to it."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, cast

import av
import numpy as np
import torch
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext

from streamdenoise.frames import Planes
from streamdenoise.media.card import NVENC_BY_DEPTH, Card
from streamdenoise.media.surfaces import SURFACE_FORMATS, is_on_device
from streamdenoise.media.video import Picture, plane_views

# Not whole blocks, so that rows are padded and cropped. More frames than NVDEC has surfaces.
WIDTH, HEIGHT, FRAMES = 210, 162, 40
PATCH_SIDE = 16
# As a share of the full range. A frame or a plane in the wrong place is out by about a third.
MOST_MEAN_ERROR = 0.01
PLANAR = {8: "yuv420p", 10: "yuv420p10le"}
SOFTWARE = {8: "libx264", 10: "libx265"}
OPTIONS = {"qp": "10", "x265-params": "log-level=none"}


def passes_trial(card: Card) -> bool:
    """Whether decoded frames reach torch intact. The card is told which encoders pass too."""
    if not all(_holds(_decodes, card, depth) for depth in PLANAR):
        return False
    card.encoders = {NVENC_BY_DEPTH[depth] for depth in PLANAR if _holds(_encodes, card, depth)}
    return True


def _holds(check: Callable[[Card, int], bool], card: Card, depth: int) -> bool:
    try:
        return check(card, depth)
    except (av.FFmpegError, RuntimeError, ValueError, TypeError, BufferError):
        return False


def _decodes(card: Card, depth: int) -> bool:
    frames = (av.VideoFrame.from_dlpack(planes, PLANAR[depth]) for planes in _clip(depth))
    codec, packets = _encoded(SOFTWARE[depth], depth, frames, None)
    expected, found = (_decoded(codec, packets, way) for way in (None, card.accelerator()))
    # An older card leaves ten bits to software, which does no harm.
    return (depth > 8 or all(map(is_on_device, found))) and all(
        np.array_equal(plane.cpu().numpy(), view)
        for frame, reference in zip(found, expected, strict=True)
        for plane, view in zip(Picture(0, frame).planes, plane_views(reference), strict=True)
    )


def _encodes(card: Card, depth: int) -> bool:
    clip = _clip(depth)
    # Frames that the encoder must upload itself are mixed in, as they may be in a recording.
    frames = (
        card.frame(tuple(plane.to(card.device) for plane in planes))
        if number % 8
        else av.VideoFrame.from_dlpack(planes, PLANAR[depth])
        for number, planes in enumerate(clip)
    )
    found = _decoded(*_encoded(NVENC_BY_DEPTH[depth], depth, frames, card.accelerator()), None)
    return [frame.pts for frame in found] == list(range(FRAMES)) and all(
        np.abs(plane.numpy().astype(int) - view).mean() < MOST_MEAN_ERROR * 2**depth
        for planes, frame in zip(clip, found, strict=True)
        for plane, view in zip(planes, plane_views(frame), strict=True)
    )


def _clip(depth: int) -> list[Planes]:
    """Flat patches, which survive encoding, and differ in every plane of every frame."""
    random, side = np.random.default_rng(0), WIDTH // PATCH_SIDE + 1
    clip: list[Planes] = []
    for _ in range(FRAMES):
        frame = av.VideoFrame(WIDTH, HEIGHT, PLANAR[depth])
        for view in plane_views(frame):
            patches = random.integers(2**depth, size=(side, side))
            rows, columns = (np.arange(length) // PATCH_SIDE for length in view.shape)
            view[:] = patches[rows][:, columns]
        clip.append(tuple(map(torch.from_numpy, plane_views(frame))))
    return clip


def _encoded(
    codec: str, depth: int, frames: Iterable[av.VideoFrame], accelerator: HWAccel | None
) -> "tuple[str, list[av.Packet[Any]]]":
    """The name of the decoder, and the packets."""
    encoder = cast(VideoCodecContext, av.CodecContext.create(codec, "w", accelerator))
    encoder.width, encoder.height, encoder.pix_fmt = WIDTH, HEIGHT, PLANAR[depth]
    encoder.framerate, encoder.options = Fraction(25), dict(OPTIONS)
    if accelerator:
        encoder.sw_format = SURFACE_FORMATS[PLANAR[depth]]
    else:
        encoder.options["preset"] = "superfast"
    encoder.open()
    packets: list[av.Packet[Any]] = []
    for number, frame in enumerate(frames):
        frame.pts = number
        packets += encoder.encode(frame)
    return encoder.codec.canonical_name, packets + encoder.encode(None)


def _decoded(
    codec: str, packets: "list[av.Packet[Any]]", accelerator: HWAccel | None
) -> list[av.VideoFrame]:
    decoder = cast(VideoCodecContext, av.CodecContext.create(codec, "r", accelerator))
    return [frame for packet in [*packets, None] for frame in decoder.decode(packet)]
