"""A stretch of a feed in one form, as a source for the pipeline."""

import time
from collections.abc import Iterator

from streamdenoise.live.backlog import Backlog
from streamdenoise.live.health import Health
from streamdenoise.live.shedding import Shedder
from streamdenoise.media.live_decoding import LiveDecoder
from streamdenoise.media.parcels import SOUND, VIDEO, Parcel
from streamdenoise.media.video import Picture, VideoTrack

POLL_SECONDS = 0.2


class Stretch:
    """It ends with its connection, or when the pictures change size. `videos` is empty if it ended
    before any frame decoded."""

    def __init__(
        self,
        first: Parcel,
        decoder: LiveDecoder,
        backlog: Backlog,
        shedder: Shedder,
        health: Health,
    ) -> None:
        self.header, self.is_abandoned = first.header, False
        self._backlog, self._shedder, self._health = backlog, shedder, health
        self.decoder = decoder
        backlog.put_back([first])
        self._items = self._read()
        self._opening: list[Picture | Parcel] = []
        self.videos: dict[int, VideoTrack] = {}
        for item in self._items:
            if self.decoder.track:
                self._opening, self.videos = [item], {VIDEO: self.decoder.track}
                break

    def __iter__(self) -> Iterator[Picture | Parcel]:
        if self._opening:
            yield self._opening.pop()
        yield from self._items

    def _read(self) -> Iterator[Picture | Parcel]:
        while not (self.is_abandoned or self._backlog.is_spent or self._shedder.is_out_of_time):
            parcel = self._backlog.get(POLL_SECONDS)
            if parcel is None:
                if not self._health.is_connected:
                    break
            elif parcel.header is not self.header:
                self._backlog.put_back([parcel])
                break
            elif parcel.track == SOUND:
                yield parcel
            else:
                yield from self._decode(parcel, parcel.arrived)
                if self.decoder.left_over is not None:
                    self._backlog.put_back(self.decoder.left_over)
                    return
        yield from self._decode(None, time.monotonic())

    def _decode(self, parcel: Parcel | None, arrived: float) -> Iterator[Picture]:
        for picture in self.decoder.push(parcel, arrived):
            if self._shedder.skips(picture):
                self._health.skipped += 1
            else:
                yield picture
        self._health.damaged += self.decoder.damaged
        self.decoder.damaged = 0
