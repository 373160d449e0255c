"""One connection to a camera."""

import time
from collections.abc import Callable, Iterator
from typing import Any, Self

import av
from av.audio.stream import AudioStream

from streamdenoise.errors import DenoiseError
from streamdenoise.media.carrying import codec_name
from streamdenoise.media.network import PROTOCOLS, FeedError, network_errors
from streamdenoise.media.opening import MOST_PIXELS, NOT_RECORDINGS
from streamdenoise.media.parcels import (
    SOUND,
    VIDEO,
    Header,
    HeaderDraft,
    Parcel,
    sequence_parameters,
)

# FFmpeg takes up to twice as long to give up on a read.
OPEN_SECONDS, READ_SECONDS = 5, 4
# Sound alone, or video without a keyframe, for this long is a frozen camera too.
PICTURELESS_SECONDS = 60
# RTSP announces its tracks. Other feeds must be listened to for a while.
RTSP_PROBE = {"probesize": "32", "analyzeduration": "1", "max_delay": "100000"}
OTHER_PROBE = {"analyzeduration": "1000000"}
# These have no times, and FFmpeg makes some up.
UNTIMED_FORMATS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}
STORABLE_SOUND = {"pcm_alaw", "pcm_mulaw", "pcm_s16le", "mp2", "mp3", "ac3"}
STORABLE_WITH_EXTRADATA = {"aac", "opus"}

# From a track, the time that the camera stated, and the time of arrival, to the time to use.
Placer = Callable[[int, float | None, float], float]


class Feed:
    """Its errors are `FeedError`, and never hold the URL."""

    def __init__(self, url: str, transport: str) -> None:
        probe = (
            RTSP_PROBE | {"rtsp_transport": transport} if url.startswith("rtsp") else OTHER_PROBE
        )
        with network_errors():
            self._container = av.open(
                url,
                "r",
                options={"max_pixels": str(MOST_PIXELS)},
                container_options=probe | {"fpsprobesize": "0", "protocol_whitelist": PROTOCOLS},
                timeout=(OPEN_SECONDS, READ_SECONDS),
                metadata_errors="replace",
            )
        sounds = (s for s in self._container.streams.audio if s.codec_context and s.rate)
        self._sound: AudioStream | None = next(sounds, None)
        self._parameters: bytes | None = None
        self._to_pcm: av.AudioResampler | None = None
        if self._sound and not _is_storable(self._sound):
            self._to_pcm = av.AudioResampler("s16", f"{self._sound.channels}c", self._sound.rate)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def parcels(self, place: Placer) -> Iterator[Parcel]:
        """From the first keyframe until the feed ends."""
        container, header = self._container, None
        is_download = container.duration and container.size and container.name.startswith("http")
        if is_download or container.format.name in NOT_RECORDINGS:
            raise DenoiseError("that address is a file or a playlist, not a live feed")
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise FeedError("it sends no video that can be decoded")
        is_timed, pictured = container.format.name not in UNTIMED_FORMATS, time.monotonic()
        wanted = filter(None, [container.streams.video[0], self._sound])
        tracks = {stream.index: track for track, stream in enumerate(wanted)}
        with network_errors():
            # Every track is read, since one that is not wanted can hide the lack of pictures.
            for packet in container.demux():
                arrived = time.monotonic()
                if arrived - pictured > PICTURELESS_SECONDS:
                    raise FeedError("it sends no pictures")
                if (track := tracks.get(packet.stream.index)) is None:
                    continue
                if header and packet.has_sidedata("new_extradata"):
                    raise FeedError("its format has changed")
                if track == VIDEO and packet.is_keyframe and packet.size:
                    header = self._header_for(bytes(packet), header)
                if header is None or not packet.size:
                    continue
                pictured = arrived if track == VIDEO else pictured
                known = is_timed and packet.pts is not None
                stated = float((packet.pts or 0) * packet.time_base) if known else None
                if data := self._pcm(packet) if self._to_pcm and track == SOUND else bytes(packet):
                    seconds = place(track, stated, arrived)
                    yield Parcel(header, track, data, seconds, packet.is_keyframe, arrived)

    def _header_for(self, keyframe: bytes, header: Header | None) -> Header | None:
        """The same `header`, unless the keyframe's parameters are new."""
        source = self._container.streams.video[0]
        parameters = sequence_parameters(codec_name(source), keyframe)
        if header and parameters in (None, self._parameters):
            return header
        self._parameters, draft = parameters, HeaderDraft()
        video = draft.output.add_stream_from_template(source, opaque=True)
        if header:
            # What was announced on connecting no longer holds.
            video.codec_context.extradata = None
        if not (video.width and video.height):
            # The muxer insists on a size. The keyframe will put it right.
            video.width = video.height = 16
        if self._sound and self._to_pcm:
            layout = f"{self._sound.channels}c"
            draft.output.add_stream("pcm_s16le", self._sound.rate, layout=layout)
        elif self._sound:
            draft.output.add_stream_from_template(self._sound, opaque=True)
        return draft.finish(keyframe)

    def _pcm(self, packet: "av.Packet[Any]") -> bytes:
        """Sound such as G.726, which few containers can describe, travels decoded."""
        assert self._to_pcm
        try:
            frames = [part for frame in packet.decode() for part in self._to_pcm.resample(frame)]
        except (av.FFmpegError, ValueError):
            return b""
        return b"".join(frame.to_ndarray().tobytes() for frame in frames)


def _is_storable(sound: AudioStream) -> bool:
    known = STORABLE_WITH_EXTRADATA if sound.codec_context.extradata else STORABLE_SOUND
    return codec_name(sound) in known
