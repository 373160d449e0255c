"""A live stream's parcels turned into pictures."""

from collections import deque
from collections.abc import Iterator

import av
from av.codec.hwaccel import HWAccel

from streamdenoise.media.decoding import decode
from streamdenoise.media.parcels import TICK, Header, Parcel
from streamdenoise.media.surfaces import sample_format
from streamdenoise.media.video import USUAL_RATE, Picture, VideoTrack

HIGHEST_RATE = 240
# No decoder holds back more frames than this.
MOST_REORDERED = 17


class LiveDecoder:
    """Decodes for as long as the pictures keep the form of the first."""

    def __init__(self, header: Header, accelerator: HWAccel | None = None) -> None:
        with header.open(accelerator) as sample:
            self.codec = sample.streams.video[0].codec_context
        self.track: VideoTrack | None = None
        self._form: tuple[object, ...] = ()
        self._last, self._keyframe_is_out = -1, False
        self._since_keyframe: deque[Parcel] = deque(maxlen=MOST_REORDERED)
        # Once the form has changed: the parcels with which the next decoder must begin.
        self.left_over: list[Parcel] | None = None
        self.damaged = 0

    def push(self, parcel: Parcel | None, arrived: float) -> Iterator[Picture]:
        """None marks the end."""
        if parcel is not None:
            if parcel.is_keyframe:
                self._since_keyframe.clear()
                self._keyframe_is_out = False
            self._since_keyframe.append(parcel)
        frames = decode(self.codec, None if parcel is None else parcel.packet(TICK))
        self.damaged += frames is None
        for frame in frames or []:
            form = (frame.width, frame.height, sample_format(frame).name)
            if self.track is None:
                self.track, self._form = self._describe(frame), form
            if form != self._form:
                # If the new form's keyframe was lost, the next decoder must wait for another.
                self.left_over = (
                    list(self._since_keyframe)
                    if frame.key_frame and not self._keyframe_is_out
                    else []
                )
                return
            self.damaged += frame.is_corrupt
            self._keyframe_is_out |= frame.key_frame
            self._last = max(frame.pts or 0, self._last + 1)
            frame = self.track.conform(frame)
            frame.pts, frame.time_base = self._last, TICK
            yield Picture(0, frame, arrived=arrived)

    def _describe(self, frame: av.VideoFrame) -> VideoTrack:
        stated = self.codec.framerate
        rate = stated if stated and 1 <= stated <= HIGHEST_RATE else USUAL_RATE
        return VideoTrack.describe(frame, TICK, rate, aspect=self.codec.sample_aspect_ratio)
