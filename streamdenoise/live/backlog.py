"""A queue of parcels that never blocks the one who fills it."""

import threading
import time
from collections import deque

from streamdenoise.media.parcels import SOUND, Parcel

# Sound is small, so it may wait this many times longer than video.
SOUND_PATIENCE = 4
MOST_BYTES = 128 * 2**20


class Backlog:
    """When `seconds` behind, it refuses video until there is room again at a keyframe."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._waiting: deque[tuple[float, Parcel]] = deque()
        self._changed = threading.Condition()
        self._bytes = 0
        self.is_refusing = False
        self.refused_frames = 0
        self.is_closed = False

    def put(self, parcel: Parcel) -> None:
        with self._changed:
            now = time.monotonic()
            behind = now - self._waiting[0][0] if self._waiting else 0
            if parcel.track == SOUND:
                refused = behind > SOUND_PATIENCE * self._seconds or self._bytes > 2 * MOST_BYTES
            else:
                is_full = behind > self._seconds or self._bytes > MOST_BYTES
                refused = self.is_refusing = is_full or (
                    self.is_refusing and not parcel.is_keyframe
                )
                self.refused_frames += refused
            if not refused:
                self._waiting.append((now, parcel))
                self._bytes += len(parcel.data)
                self._changed.notify()

    def put_back(self, parcels: list[Parcel]) -> None:
        with self._changed:
            self._waiting.extendleft((time.monotonic(), parcel) for parcel in reversed(parcels))
            self._bytes += sum(len(parcel.data) for parcel in parcels)

    def get(self, timeout: float) -> Parcel | None:
        """None if nothing came in time, or nothing more will."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.is_closed, timeout)
            if not self._waiting:
                return None
            _, parcel = self._waiting.popleft()
            self._bytes -= len(parcel.data)
            return parcel

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()

    @property
    def is_spent(self) -> bool:
        return self.is_closed and not self._waiting
