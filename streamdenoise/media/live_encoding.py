"""The denoised stream, encoded once for all of its outputs."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import av
from av.video.frame import PictureType

from streamdenoise.errors import DenoiseError
from streamdenoise.frames import Planes
from streamdenoise.media.carrying import Packets
from streamdenoise.media.containers import Container
from streamdenoise.media.encoder_options import without_delay
from streamdenoise.media.encoding import Encoding, choose_encoding
from streamdenoise.media.parcels import SOUND, TICK, VIDEO, Header, HeaderDraft, Parcel, utc
from streamdenoise.media.steady_sound import SteadySound
from streamdenoise.media.video import USUAL_RATE, Picture, VideoTrack
from streamdenoise.settings import Settings

KEYFRAME_SECONDS = 2
# Every live output can hold these, and browsers play them.
COPIED_SOUND = {"aac", "opus"}


def live_encoding(track: VideoTrack, container: Container, settings: Settings) -> Encoding:
    encoding = choose_encoding(track, container, settings)
    return replace(
        encoding, options=without_delay(encoding.codec, encoding.options), global_header=True
    )


def strictest(containers: list[Container], settings: Settings) -> Container:
    """The one to encode for. A wrong setting is refused here, before the camera first answers."""
    order = ["webm", "mpegts", "mov", "mp4", "nut", "matroska"]
    chosen = min(containers, key=lambda container: order.index(container.format))
    track = VideoTrack.describe(av.VideoFrame(256, 256, "yuv420p"), TICK, USUAL_RATE)
    codec = live_encoding(track, chosen, settings).codec
    for container in containers:
        if not container.holds(codec):
            raise DenoiseError(f"{chosen.name} and {container.name} outputs cannot share a codec")
    return chosen


class LiveEncoder:
    """A sink for the pipeline. A keyframe starts each stretch of `segment` seconds on the clock."""

    def __init__(
        self,
        source: Header,
        encoding: Encoding,
        segment: float | None,
        deliver: Callable[[Parcel], None],
        count: Callable[[Picture], None],
    ) -> None:
        self._encoding, self._deliver, self._count = encoding, deliver, count
        self._periods = [KEYFRAME_SECONDS, *filter(None, [segment])]
        self._slots: list[float] = []
        self._draft, self._header = HeaderDraft(), cast(Header | None, None)
        self._video = encoding.add_to(self._draft.output).codec_context
        self._conversion: SteadySound | None = None
        with source.open() as sample:
            for sound in sample.streams.audio:
                if source.sound_codec in COPIED_SOUND:
                    self._draft.output.add_stream_from_template(sound, opaque=True)
                else:
                    self._conversion = SteadySound(sound.codec_context, self._draft.output)
        self._draft.output.start_encoding()

    def write_picture(self, picture: Picture, denoised: Planes) -> None:
        frame = self._encoding.frame_for(picture, denoised)
        slots = [utc(frame.time) // period for period in self._periods]
        if slots != self._slots:
            frame.pict_type, self._slots = PictureType.I, slots
        self._send(VIDEO, iter(self._video.encode(frame)), picture.arrived)
        self._count(picture)

    def write_packet(self, parcel: Parcel) -> None:
        if self._conversion:
            self._send(SOUND, self._conversion.convert(parcel), parcel.arrived)
        elif self._header:
            self._deliver(parcel._replace(header=self._header))

    def finish(self, arrived: float) -> None:
        self._send(VIDEO, iter(self._video.encode(None)), arrived)
        if self._conversion:
            self._send(SOUND, self._conversion.finish(), arrived)

    def _send(self, track: int, packets: Packets, arrived: float) -> None:
        for packet in packets:
            data, seconds = bytes(packet), float((packet.pts or 0) * packet.time_base)
            if self._header is None and track == VIDEO:
                self._header = self._draft.finish(data)
            if self._header:
                self._deliver(
                    Parcel(self._header, track, data, seconds, packet.is_keyframe, arrived)
                )
