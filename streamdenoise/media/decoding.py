"""One video track's packets turned into timed pictures."""

import errno
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from streamdenoise.errors import DenoiseError
from streamdenoise.media.findings import Findings
from streamdenoise.media.spikes import LEAP_SECONDS
from streamdenoise.media.video import Picture, VideoTrack

# Frames read before and after a span, so that the denoiser is settled at its edges.
LEAD_FRAMES, TRAIL_FRAMES = 12, 8
# A stream with no keyframe for this long is decoded anyway, rather than held.
MOST_HELD_PACKETS = 3000


@dataclass(frozen=True)
class Span:
    """A stretch of the mended timeline, in seconds. None leaves that end open."""

    start: Fraction | None = None
    end: Fraction | None = None

    def __contains__(self, seconds: Fraction | float) -> bool:
        after_start = self.start is None or self.start <= seconds
        return after_start and (self.end is None or seconds < self.end)

    def ticks(self, time_base: Fraction) -> tuple[float, float]:
        return (
            -math.inf if self.start is None else math.ceil(self.start / time_base),
            math.inf if self.end is None else math.ceil(self.end / time_base),
        )


def stated_time(packet: "av.Packet[Any]") -> int | None:
    return packet.dts if packet.pts is None else packet.pts


def decode(codec: VideoCodecContext, packet: "av.Packet[Any] | None") -> list[av.VideoFrame] | None:
    """None if the packet is damaged. Without frame threads, that loses no other packet's frame."""
    try:
        return codec.decode(packet)
    except av.FFmpegError as error:
        # A full card is not damage, and would lose a sound frame.
        if error.errno == errno.ENOMEM and codec.pix_fmt == "cuda":
            raise DenoiseError("NVDEC has run out of memory; leave out --hardware") from error
        return None


class TrackDecoder:
    def __init__(
        self,
        stream: VideoStream,
        track: VideoTrack,
        span: Span,
        decode_lag: int | None,
        findings: Findings,
    ) -> None:
        """`decode_lag` is set where frames have no time of their own and take their packet's."""
        self._stream, self._track, self._decode_lag = stream, track, decode_lag
        self._start, self._end = span.ticks(track.time_base)
        self._step = max(1 / (track.rate * track.time_base), Fraction(1))
        self._lead = self._start - LEAD_FRAMES * self._step
        # Until the span is near, the packets since the last keyframe but one wait undecoded.
        self._held: list[list[av.Packet[Any]]] | None = None if span.start is None else [[]]
        self._last: Fraction | None = None
        # A frame whose time leaps waits for the next, which tells a gap from a spike.
        self._leaper: tuple[av.VideoFrame, int] | None = None
        self._leap = LEAP_SECONDS / track.time_base
        self._frames_past_end = 0
        self._findings = findings
        # Decoders drop frames whose references are gone without a word, so packets are ticked off.
        one_frame_each = (
            stream.codec_context.name in ("h264", "hevc") and not track.format.interlaced
        )
        self._awaited: set[int] | None = set() if one_frame_each and decode_lag is None else None

    @property
    def finished(self) -> bool:
        return self._frames_past_end >= TRAIL_FRAMES

    def push(self, packet: "av.Packet[Any] | None") -> Iterator[Picture]:
        """None marks the end."""
        packets = [packet]
        if self._held is not None:
            if packet is not None and self._hold(packet, self._held):
                return
            packets = [*(held for group in self._held for held in group), packet]
            self._held = None
        for each in packets:
            if self.finished:
                return
            if self._awaited is not None and each and each.pts is not None and not each.is_discard:
                self._awaited.add(each.pts)
            frames = decode(self._stream.codec_context, each)
            if frames is None or (each is not None and each.is_corrupt):
                self._note_damage(self._last if each is None or each.pts is None else each.pts)
            for frame in frames or []:
                yield from self._timed(frame)
        if packet is None and self._leaper is not None:
            yield from self._picture(*self._leaper)

    def _hold(self, packet: "av.Packet[Any]", groups: "list[list[av.Packet[Any]]]") -> bool:
        time = stated_time(packet)
        if time is None or time > self._lead or len(groups[-1]) > MOST_HELD_PACKETS:
            return False
        if packet.is_keyframe:
            groups[:] = [groups[-1], []]
        groups[-1].append(packet)
        return True

    def _timed(self, frame: av.VideoFrame) -> Iterator[Picture]:
        stated = frame.pts
        if self._awaited and stated is not None:
            passed = {time for time in self._awaited if time <= stated}
            self._awaited -= passed
            if lost := passed - {stated}:
                self._note_damage(min(lost))
        if self._decode_lag is not None:
            stated = None if frame.dts is None else frame.dts - self._decode_lag
        if self._leaper is not None:
            (leaper, leapt), self._leaper = self._leaper, None
            is_spike = stated is not None and stated < leapt
            yield from self._picture(leaper, None if is_spike else leapt)
        if stated and self._last is not None and stated - self._last > self._leap:
            self._leaper = frame, stated
        else:
            yield from self._picture(frame, stated)

    def _picture(self, frame: av.VideoFrame, stated: int | None) -> Iterator[Picture]:
        if self._last is None:
            self._last = Fraction(stated or 0)
        else:
            following = self._last + self._step if stated is None else Fraction(stated)
            self._last = max(following, self._last + 1)
        time = round(self._last)
        self._frames_past_end += time >= self._end
        if time < self._lead:
            return
        if frame.is_corrupt:
            self._note_damage(time)
        resized = (frame.height, frame.width) != self._track.format.plane_shapes[0]
        if resized and self._findings.resized_seconds is None:
            self._findings.resized_seconds = float(time * self._track.time_base)
        frame = self._track.conform(frame)
        frame.pts, frame.time_base = time, self._track.time_base
        if frame.duration <= 0 or stated is None:
            frame.duration = round(self._step)
        yield Picture(self._stream.index, frame, wanted=self._start <= time < self._end)

    def _note_damage(self, time: Fraction | int | None) -> None:
        if self._start <= (time or 0) < self._end:
            self._findings.damaged_seconds.append(float((time or 0) * self._track.time_base))
