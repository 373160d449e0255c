"""A live stream as plain data, which can wait, go to several outputs or leave the process.

Times are seconds on `time.monotonic`'s scale, so an outage is simply a gap.
"""

import io
import re
import time
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple, Self

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer, OutputContainer

VIDEO, SOUND = 0, 1
TICK = Fraction(1, 90_000)


@dataclass(frozen=True)
class Header:
    """What a decoder or a muxer must know. Streams with equal headers can share a file."""

    # A NUT file of one keyframe, from which FFmpeg finds out whatever a feed did not announce.
    sample: bytes = field(compare=False, repr=False)
    video_codec: str
    width: int
    height: int
    sound_codec: str | None
    details: tuple[Any, ...] = field(repr=False)
    reorder_depth: int = field(compare=False)

    def open(self, accelerator: HWAccel | None = None) -> InputContainer:
        return av.open(io.BytesIO(self.sample), "r", "nut", hwaccel=accelerator)

    @classmethod
    def of(cls, sample: bytes) -> Self | None:
        """None if the keyframe does not decode."""
        with av.open(io.BytesIO(sample), "r", "nut") as container:
            video = container.streams.video[0].codec_context
            if video is None or video.format is None:
                return None
            sounds = [stream.codec_context for stream in container.streams.audio]
            details: list[Any] = [video.extradata, video.format.name]
            details += [(sound.extradata, sound.rate, sound.channels) for sound in sounds]
            return cls(
                sample,
                video.codec.canonical_name,
                video.width,
                video.height,
                sounds[0].codec.canonical_name if sounds else None,
                tuple(details),
                video.reorder_depth,
            )


class HeaderDraft:
    """Add the video stream to `output`, then any sound, and `finish`."""

    def __init__(self) -> None:
        self._file = io.BytesIO()
        self.output: OutputContainer = av.open(self._file, "w", "nut")

    def finish(self, keyframe: bytes) -> Header | None:
        packet = av.Packet(keyframe)
        packet.stream, packet.time_base = self.output.streams[VIDEO], TICK
        packet.pts, packet.dts, packet.is_keyframe = 0, 0, True
        with self.output:
            self.output.mux(packet)
        return Header.of(self._file.getvalue())


class Parcel(NamedTuple):
    header: Header
    track: int
    data: bytes
    seconds: float
    is_keyframe: bool
    # When the packet that it was made from came in.
    arrived: float

    @property
    def can_begin(self) -> bool:
        return self.track == VIDEO and self.is_keyframe

    def packet(self, tick: Fraction, origin: float = 0) -> "av.Packet[Any]":
        packet = av.Packet(self.data)
        packet.pts = packet.dts = round((self.seconds - origin) / tick)
        packet.time_base, packet.is_keyframe = tick, self.is_keyframe
        return packet


def sequence_parameters(codec: str, keyframe: bytes) -> bytes | None:
    """The SPS that a keyframe of H.264 or HEVC carries itself, if it does."""
    kind = {"h264": rb"[\x27\x47\x67]", "hevc": rb"\x42\x01"}.get(codec)
    if kind and keyframe.startswith((b"\0\0\1", b"\0\0\0\1")):
        found = re.search(rb"\0\0\x01(" + kind + rb".*?)\0\0+\x01", keyframe, re.DOTALL)
        return found[1] if found else None
    return None


def utc(seconds: float) -> float:
    """Seconds since 1970. It follows the system's clock when that is set."""
    return seconds + time.time() - time.monotonic()
