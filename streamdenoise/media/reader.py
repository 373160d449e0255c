"""A recording as a stream of pictures, and of the packets that only pass through."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
from av.codec.hwaccel import HWAccel
from av.stream import Disposition
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from streamdenoise.errors import NotVideoError
from streamdenoise.media.decoding import Span, TrackDecoder, decode, stated_time
from streamdenoise.media.demuxing import demux
from streamdenoise.media.findings import Findings
from streamdenoise.media.opening import check_size, open_recording, unreadable
from streamdenoise.media.timeline import LONGEST_GAP_SECONDS
from streamdenoise.media.video import USUAL_RATE, Picture, VideoTrack

# How much is read in search of each video track's first frame.
MOST_PROBE_BYTES = 256 * 2**20
# These count from an arbitrary moment, so their start becomes zero. Others keep their times.
FREE_RUNNING_CLOCKS = {"mpegts", "mpeg", "flv", "dhav"}
# Tracks are stored no further apart than this.
INTERLEAVE_SECONDS = 30
HIGHEST_RATE = 1000


class Reader:
    """Read it once: by iterating, or through `packets` or `frame_times`."""

    def __init__(
        self,
        path: Path,
        span: Span | None = None,
        *,
        video_only: bool = False,
        accelerator: HWAccel | None = None,
    ) -> None:
        self.path, self.span, self._video_only = path, span or Span(), video_only
        self.container = open_recording(path, accelerator)
        self.videos: dict[int, VideoTrack] = {}
        self.findings = Findings()
        start = Fraction(self.container.start_time or 0, av.time_base)
        free_running = self.container.format.name in FREE_RUNNING_CLOCKS
        self.origin = start if free_running or start > LONGEST_GAP_SECONDS else Fraction(0)
        self.beginning = max(start - self.origin, Fraction(0))
        self._decode_lags: dict[int, int | None] = {}
        self._packets = demux(self.container, path, self.origin, self.findings)
        self._items: Any = self._read()
        try:
            self._probe()
        except BaseException:
            self.container.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A thread stuck on a silent pipe is abandoned; closing would free memory that it uses.
        if not self._items.gi_running:
            self.container.close()

    def __iter__(self) -> "Iterator[Picture | av.Packet[Any]]":
        return self._items

    def _read(self) -> "Iterator[Picture | av.Packet[Any]]":
        decoders = {
            index: TrackDecoder(
                self._video_stream(index), track, self.span, self._decode_lags[index], self.findings
            )
            for index, track in self.videos.items()
        }
        sounds = set() if self._video_only else {s.index for s in self.container.streams.audio}
        for packet in self._packets:
            index = packet.stream.index
            if index in decoders:
                yield from decoders[index].push(packet)
            elif not self._video_only and self.in_span(packet):
                yield packet
            elif (packet.pts or 0) >= self.span.ticks(packet.time_base)[1]:
                sounds.discard(index)
            if not sounds and all(decoder.finished for decoder in decoders.values()):
                break
        for decoder in decoders.values():
            yield from decoder.push(None)

    def decoders(self) -> list[VideoCodecContext]:
        return [self._video_stream(index).codec_context for index in self.videos]

    def packets(self) -> "Iterator[av.Packet[Any]]":
        """Every packet, undecoded, on the mended timeline."""
        return self._packets

    def frame_times(self) -> dict[int, list[Fraction]]:
        """Roughly when each track's frames in the span fall, in order, without decoding any."""
        times: dict[int, list[Fraction]] = {index: [] for index in self.videos}
        counts = dict.fromkeys(self.videos, 0)
        for packet in self._packets:
            if (index := packet.stream.index) in times:
                stated = stated_time(packet)
                counted = counts[index] / self.videos[index].rate
                counts[index] += 1
                time = counted if stated is None else stated * packet.time_base
                if time in self.span and not packet.is_discard:
                    times[index].append(time)
                elif self.span.end is not None and time > self.span.end + INTERLEAVE_SECONDS:
                    break
        return {index: sorted(track) for index, track in times.items()}

    def in_span(self, packet: "av.Packet[Any]") -> bool:
        start, end = self.span.ticks(packet.time_base)
        time = stated_time(packet)
        return time is None or (start < time + (packet.duration or 1) and time < end)

    def _video_stream(self, index: int) -> VideoStream:
        return next(stream for stream in self.container.streams.video if stream.index == index)

    def _probe(self) -> None:
        """Describe each video track from its first frame, and put the packets back."""
        streams = [
            s for s in self.container.streams.video if not s.disposition & Disposition.attached_pic
        ]
        if not streams:
            if self.container.streams.audio:
                raise NotVideoError(f"{self.path}: the file has sound but no video track")
            raise unreadable(self.path, "the file has no video track")
        pending = {stream.index: stream for stream in streams if stream.codec_context is not None}
        first_packets: dict[int, av.Packet[Any]] = {}
        read, size = [], 0
        for packet in self._packets if pending else ():
            read.append(packet)
            size += packet.size
            if (stream := pending.get(packet.stream.index)) is not None:
                first_packets.setdefault(stream.index, packet)
                if frames := decode(stream.codec_context, packet):
                    self._describe(
                        pending.pop(stream.index), frames[0], first_packets[stream.index]
                    )
            if not pending or size > MOST_PROBE_BYTES:
                break
        for index, stream in pending.items():
            if index in first_packets and (frames := decode(stream.codec_context, None)):
                self._describe(stream, frames[0], first_packets[index])
        if not self.videos:
            raise unreadable(self.path, "no frame of its video can be decoded")
        self.videos = dict(sorted(self.videos.items()))
        self._packets = itertools.chain(read, self._packets)

    def _describe(self, stream: VideoStream, frame: av.VideoFrame, first: "av.Packet[Any]") -> None:
        check_size(frame.width, frame.height, self.path)
        counted_rate = stream.average_rate if stream.frames else None
        rates = (counted_rate, stream.guessed_rate, stream.average_rate, USUAL_RATE)
        self.videos[stream.index] = VideoTrack.describe(
            frame,
            first.time_base,
            next(rate for rate in rates if rate and rate <= HIGHEST_RATE),
            aspect=stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio,
            field_order=stream.codec_context.field_order,
        )
        # AVI and raw streams have no presentation times, only the order of their packets.
        untimed = first.pts is None or self.container.format.name == "avi"
        lag = 0 if frame.dts is None or first.dts is None else frame.dts - first.dts
        self._decode_lags[stream.index] = lag if untimed else None
        stream.codec_context.flush_buffers()
