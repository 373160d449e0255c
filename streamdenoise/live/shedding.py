"""What to give up when the machine cannot keep up: first the denoising, and only then frames."""

import math
import time

from streamdenoise.media.video import Picture

BYPASS_SECONDS, CAUGHT_UP_SECONDS = 1, 0.1
SKIP_SECONDS = 3
# When even decoding is too slow, the backlog refuses frames until a keyframe.
BACKLOG_SECONDS = 5


class Shedder:
    def __init__(self) -> None:
        self._bypassing = False
        self._deadline = math.inf

    def finish_by(self, deadline: float) -> None:
        self._deadline = deadline

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def skips(self, picture: Picture) -> bool:
        return time.monotonic() - picture.arrived > SKIP_SECONDS

    def bypasses(self, picture: Picture) -> bool:
        """It goes on until it has caught up, since taking turns frame by frame would flicker."""
        now = time.monotonic()
        limit = CAUGHT_UP_SECONDS if self._bypassing else BYPASS_SECONDS
        self._bypassing = now - picture.arrived > limit or self._deadline - now < BYPASS_SECONDS
        return self._bypassing
