"""Frames through a lossy codec and back, in memory."""

from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext


def compress(frames: np.ndarray, codec: str, options: dict[str, str]) -> np.ndarray:
    """`frames` is uint8 (count, height * 3 / 2, width), planar 4:2:0; so is the result."""
    layout = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    encoder = cast(VideoCodecContext, av.CodecContext.create(codec, "w"))
    encoder.height, encoder.width = frames.shape[1] * 2 // 3, frames.shape[2]
    encoder.pix_fmt, encoder.time_base = layout, Fraction(1, 25)
    encoder.framerate = Fraction(25)
    encoder.options, encoder.thread_count = options, 1
    packets = []
    for index, planes in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(planes, format=layout)
        frame.pts = index
        packets += encoder.encode(frame)
    packets += encoder.encode(None)
    decoder = cast(VideoCodecContext, av.CodecContext.create(encoder.codec.canonical_name, "r"))
    decoder.thread_count = 1
    decoded = [frame for packet in [*packets, None] for frame in decoder.decode(packet)]
    return np.stack([frame.to_ndarray() for frame in decoded])
