"""One output of a camera, on a thread of its own, so that its trouble reaches no other."""

import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from streamdenoise.errors import DenoiseError, WrongPasswordError
from streamdenoise.live.backlog import Backlog
from streamdenoise.live.health import Health, Trouble, cause_of
from streamdenoise.media.containers import Container
from streamdenoise.media.live_muxing import LiveMuxer
from streamdenoise.media.parcels import VIDEO, Header, Parcel

IDLE_SECONDS, RETRY_SECONDS = 1, 1
# Failures show some time after a new start, so only this long without one is a recovery.
PROVEN_SECONDS = 3


class Outlet(ABC):
    container: Container

    def __init__(self, label: str, place: str, health: Health, patience_seconds: float) -> None:
        """`label` may be shown. `place` may not; two outlets clash if theirs are equal."""
        self.place = place
        self.label, self.trouble, self._health = label, Trouble(health), health
        self.backlog = Backlog(patience_seconds)
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.failure: DenoiseError | None = None
        self._missed_frames = 0
        # The header of what is open, if anything is.
        self._header: Header | None = None
        self._opened_at = self._retry_at = 0.0

    @property
    def lost_frames(self) -> int:
        return self.backlog.refused_frames + self._missed_frames

    @property
    def is_failing(self) -> bool:
        return bool(self.trouble.message) or self.backlog.is_refusing

    @abstractmethod
    def _open(self, first: Parcel) -> None: ...

    @abstractmethod
    def _write(self, parcel: Parcel) -> None: ...

    @abstractmethod
    def _close(self) -> None:
        """It may find nothing open."""

    def _is_stale(self) -> bool:
        """Whether to close while nothing comes."""
        return False

    def _look_around(self) -> None:  # noqa: B027
        """Called at each keyframe, and while nothing comes."""

    def abandon(self) -> None:  # noqa: B027
        """From another thread, when this one has not finished in time."""

    def _run(self) -> None:
        while not self.backlog.is_spent:
            parcel = self.backlog.get(IDLE_SECONDS)
            if parcel is None or parcel.can_begin:
                self._look_around()
            try:
                if parcel is not None:
                    self._take(parcel)
                if self.backlog.is_spent or (parcel is None and self._is_stale()):
                    self._end()
            except Exception as error:
                self._fail(error)
            self._missed_frames += bool(parcel and parcel.track == VIDEO and not self._header)
        with suppress(Exception):
            self._end()

    def _take(self, parcel: Parcel) -> None:
        now = time.monotonic()
        if parcel.header != self._header:
            if not parcel.can_begin or now < self._retry_at or self.failure:
                return
            self._end()
            self._open(parcel)
            self._header, self._opened_at = parcel.header, now
        self._write(parcel)
        if self.trouble.message and now - self._opened_at > PROVEN_SECONDS:
            self.trouble.clear(f"{self.label} is working again")

    def _end(self) -> None:
        self._header = None
        self._close()

    def _fail(self, error: Exception) -> None:
        with suppress(Exception):
            self._end()
        self._retry_at = time.monotonic() + RETRY_SECONDS
        problem = f"cannot write {self.label} ({cause_of(error)})"
        if self._is_final(error):
            kind = WrongPasswordError if isinstance(error, WrongPasswordError) else DenoiseError
            self.failure = kind(problem)
        self.trouble.note(f"{problem}; {'giving it up' if self.failure else 'trying again'}")

    def _is_final(self, error: Exception) -> bool:
        return isinstance(error, WrongPasswordError)


class StandardOutput(Outlet):
    """MPEG-TS, in which a stream of another form can simply follow."""

    PATIENCE_SECONDS = 5
    container = Container("mpegts")

    def __init__(self, health: Health, provenance: str) -> None:
        super().__init__("standard output", "-", health, self.PATIENCE_SECONDS)
        self._tags = {"service_provider": provenance}
        self._muxer: LiveMuxer | None = None

    def _open(self, first: Parcel) -> None:
        self._muxer = LiveMuxer("pipe:1", self.container, first, self._tags)

    def _write(self, parcel: Parcel) -> None:
        assert self._muxer
        self._muxer.write(parcel)

    def _close(self) -> None:
        muxer, self._muxer = self._muxer, None
        if muxer:
            muxer.close()

    def _is_final(self, error: Exception) -> bool:
        return isinstance(error, BrokenPipeError | DenoiseError)
