"""How one camera is doing. Each figure has one writer, and anyone may read it."""

import logging
import time
from collections import deque
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from streamdenoise.errors import DenoiseError
from streamdenoise.media.video import Picture

RECENT_SECONDS, RECENT_FRAMES = 10, 1000

log = logging.getLogger("streamdenoise.live")


class _Moment(NamedTuple):
    sent: float
    delay: float
    removed: float


@dataclass
class Health:
    name: str
    is_connected: bool = False
    reconnects: int = 0
    frames: int = 0
    bypassed: int = 0
    skipped: int = 0
    damaged: int = 0
    # Why the camera has stopped for good.
    failure: DenoiseError | None = None
    _recent: deque[_Moment] = field(default_factory=lambda: deque(maxlen=RECENT_FRAMES))

    def tell(self, message: object) -> None:
        log.info("%s: %s", self.name, message)

    def count(self, picture: Picture) -> None:
        now = time.monotonic()
        self._recent.append(_Moment(now, now - picture.arrived, picture.removed))
        self.frames += 1
        self.bypassed += picture.bypassed

    def lately(self) -> dict[str, float]:
        """The rate, the 95th percentile of the delay, and the noise removed."""
        now = time.monotonic()
        moments = [moment for moment in self._recent.copy() if now - moment.sent < RECENT_SECONDS]
        if len(moments) < 2:
            return {"fps": 0, "delay_seconds": 0, "noise_removed": 0}
        delays = sorted(moment.delay for moment in moments)
        return {
            "fps": (len(moments) - 1) / (moments[-1].sent - moments[0].sent),
            "delay_seconds": delays[int(0.95 * len(delays))],
            "noise_removed": fmean(moment.removed for moment in moments) ** 0.5,
        }


class Trouble:
    """A problem that is told once when it begins or changes, however often it recurs."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self.message: str | None = None

    def note(self, message: str) -> None:
        if message != self.message:
            self._health.tell(message)
        self.message = message

    def clear(self, message: str) -> None:
        if self.message:
            self._health.tell(message)
        self.message = None


def cause_of(error: Exception) -> str:
    """Never `str` of one of FFmpeg's errors, which holds the URL."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
