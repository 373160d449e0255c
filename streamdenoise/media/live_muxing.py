"""Parcels into a container that can be read while it is written, and after its writer is killed."""

import heapq
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
from av.stream import Stream

from streamdenoise.errors import DenoiseError
from streamdenoise.media.carrying import Copy, carrier_for
from streamdenoise.media.containers import Container
from streamdenoise.media.opening import open_input
from streamdenoise.media.parcels import SOUND, TICK, VIDEO, Parcel, sequence_parameters

RTSP = Container("rtsp")
# Nothing waits for another track, nor in a buffer.
AT_ONCE = {"flush_packets": "1", "max_interleave_delta": "1"}
# Without a closing index, a muxer's memory stays flat. `frag_discont` keeps each track's start.
FRAGMENTS = {
    "movflags": "empty_moov+frag_discont+default_base_moof+skip_trailer",
    "frag_duration": "500000",
    "use_editlist": "0",
    "avoid_negative_ts": "disabled",
}
CLUSTERS = {"cluster_time_limit": "500"}
OPTIONS = {"mp4": FRAGMENTS, "mov": FRAGMENTS, "matroska": CLUSTERS, "webm": CLUSTERS}
OPTIONS |= {"rtsp": {"rtsp_transport": "tcp"}, "mpegts": {"max_delay": "0"}}
ENDLESS = {"matroska": {"live": "1"}, "webm": {"live": "1"}, "nut": {"write_index": "0"}}
REORDER_SECONDS = 0.04


class LiveMuxer:
    """Its clock starts at `first`, a keyframe, which is then to be written like any other."""

    def __init__(
        self,
        target: str,
        container: Container,
        first: Parcel,
        tags: dict[str, str],
        *,
        endless: bool = True,
    ) -> None:
        self.header = first.header
        depth = self.header.reorder_depth
        self._origin = first.seconds - depth * REORDER_SECONDS
        # With B-frames, the decoding times are the presentation times in order, `depth` behind.
        self._showings = [round(place * REORDER_SECONDS / TICK) for place in range(depth)]
        self._last_dts: dict[int, int] = {}
        # MP4 times a fragment by the lengths before it, so each packet waits to learn its own.
        self._held: dict[int, av.Packet[Any]] | None = {} if container.is_quicktime else None
        options = AT_ONCE | OPTIONS.get(container.format, {})
        options |= ENDLESS.get(container.format, {}) if endless else {}
        with ExitStack() as stack:
            self._sample = sample = stack.enter_context(self.header.open())
            self._output = container.open(target, **options)
            stack.callback(self._output.close)
            self._output.metadata.update(tags)
            self._video = self._add_video(sample.streams.video[0], container, first)
            self._sound: Copy | None = None
            for sound in sample.streams.audio:
                if container == RTSP:
                    self._sound = Copy(sound, self._output)
                else:
                    self._sound = carrier_for(sound, self._output, container, lossless=True)
            self._output.start_encoding()
            self._closing = stack.pop_all()

    def write(self, parcel: Parcel) -> None:
        if parcel.track == VIDEO:
            packet = parcel.packet(TICK, self._origin)
            packet.dts = heapq.heappushpop(self._showings, packet.pts or 0)
            self._mux(self._video, packet)
        elif self._sound:
            source = self._sample.streams[SOUND]
            self._carry(parcel.packet(cast(Fraction, source.time_base), self._origin))

    def close(self) -> None:
        with self._closing:
            self._carry(None)
            self._output.mux(list((self._held or {}).values()))

    def _add_video(self, source: Stream, container: Container, first: Parcel) -> Stream:
        codec = self.header.video_codec
        with suppress(ValueError):
            if container.plays(codec):
                video = self._output.add_stream_from_template(source, opaque=True)
                video.time_base = TICK
                # Apple's players need this tag, but it strips parameters out of the stream.
                in_band = sequence_parameters(codec, first.data)
                if container.is_quicktime and codec == "hevc" and not in_band:
                    video.codec_context.codec_tag = "hvc1"
                return video
        raise DenoiseError(f"{container.name} cannot hold {codec}; write to .mkv instead")

    def _carry(self, packet: "av.Packet[Any] | None") -> None:
        if self._sound:
            for carried in self._sound.carry(packet):
                self._mux(self._sound.stream, carried)

    def _mux(self, stream: Stream, packet: "av.Packet[Any]") -> None:
        tick = cast(Fraction, stream.time_base)
        pts, dts = (round((t or 0) * packet.time_base / tick) for t in (packet.pts, packet.dts))
        last = self._last_dts.get(stream.index, -1)
        self._last_dts[stream.index] = dts = max(dts, last + 1)
        packet.stream, packet.time_base = stream, tick
        packet.pts, packet.dts, packet.duration = max(pts, dts), dts, 0
        if self._held is None:
            self._output.mux(packet)
            return
        ready, self._held[stream.index] = self._held.get(stream.index), packet
        if ready is not None:
            ready.duration = dts - last
            # For the file's last packet, in case this is it.
            packet.duration = min(ready.duration, round(1 / tick))
            self._output.mux(ready)


def holds_video(path: Path) -> bool:
    with suppress(DenoiseError, av.FFmpegError), open_input(path) as file:
        return any(not p.is_corrupt and p.size and p.stream.type == "video" for p in file.demux())
    return False
