"""Staying connected to a camera."""

import math
import threading
import time
from collections.abc import Callable

from streamdenoise.addresses import Address
from streamdenoise.errors import DenoiseError
from streamdenoise.live.clock import Clock
from streamdenoise.live.health import Health, Trouble, cause_of
from streamdenoise.media.feed import Feed
from streamdenoise.media.parcels import VIDEO, Parcel

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 1.6
# A connection that lasted this long was a good one, and the pauses start afresh.
GOOD_CONNECTION_SECONDS = 2
# A longer wait between two frames is logged, even if the connection held.
GAP_SECONDS = 2


class Receiver:
    """Its thread is abandoned at the end rather than joined, as a read cannot be cancelled."""

    def __init__(
        self,
        address: Address,
        transport: str,
        health: Health,
        deliver: Callable[[Parcel], None],
        stopping: threading.Event,
    ) -> None:
        self._address, self._transport, self._health = address, transport, health
        self._deliver, self._stopping = deliver, stopping
        self._trouble = Trouble(health)
        self._clock = Clock()
        self._last_frame: float | None = None
        self._frame_spacing = math.inf

    def run(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while not self._stopping.is_set():
            began, cause = time.monotonic(), "the stream ended"
            try:
                self._listen()
            except DenoiseError as error:
                self._health.failure = type(error)(f"{self._address}: {error}")
                return
            except Exception as error:
                cause = cause_of(error)
            if self._health.is_connected and time.monotonic() - began > GOOD_CONNECTION_SECONDS:
                pause = FIRST_PAUSE_SECONDS
            self._health.is_connected = False
            if not self._stopping.is_set():
                self._trouble.note(f"no video from {self._address} ({cause}); trying again")
            self._stopping.wait(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _listen(self) -> None:
        self._clock = Clock(self._clock.latest)
        with Feed(self._address.url, self._transport) as feed:
            for parcel in feed.parcels(self._clock.place):
                if self._stopping.is_set():
                    return
                self._deliver(parcel)
                if parcel.track == VIDEO:
                    self._note_frame(parcel)

    def _note_frame(self, parcel: Parcel) -> None:
        health, header = self._health, parcel.header
        gap = None if self._last_frame is None else parcel.seconds - self._last_frame
        if not health.is_connected:
            health.is_connected, self._trouble.message = True, None
            health.reconnects += gap is not None
            sound = f" and {header.sound_codec}" if header.sound_codec else ""
            outage = "" if gap is None else f", after a gap of {gap:.1f} s"
            health.tell(
                f"receiving {header.width}x{header.height} {header.video_codec}{sound}{outage}"
            )
        elif gap is not None:
            # A time lapse has nothing but gaps.
            if gap > max(GAP_SECONDS, 2 * self._frame_spacing):
                health.tell(f"the camera left a gap of {gap:.1f} s")
            self._frame_spacing = gap
        self._last_frame = parcel.seconds
