"""From the times that a camera states to times that can be trusted.

Stated times give the spacing of frames, which arrival would jitter. Arrival gives the long run, in
which a camera's clocks drift, from ours and from each other. The packet that came soonest in a
window is the one that the network delayed least, so that one is the measure of drift.
"""

import math
from dataclasses import dataclass

from streamdenoise.media.parcels import VIDEO

WINDOW_SECONDS = 5
# Drift below this is left alone, and above the other it is an outage that the camera hid.
LEAST_DRIFT_SECONDS, MOST_DRIFT_SECONDS = 0.02, 1
FASTEST_SLEW = 0.5
# How far a stated time may run ahead of the time that really passed, and back for B-frames.
LEAP_SECONDS, REORDER_SECONDS = 1, 0.5
# A server may open with this much of the past.
LONGEST_BURST_SECONDS = 5
SHORTEST_STEP_SECONDS, JITTER_SECONDS, REPEAT_SECONDS = 0.001, 0.1, 0.25


@dataclass
class _Track:
    seconds: float
    arrived: float
    window_end: float
    stated: float | None = None
    offset: float = 0
    # The last believable step of the stated time, and when it came.
    step: float = math.inf
    advanced: float = 0
    # Arrival less the time given, at its least: in the first window, and so far in this one.
    usual_lag: float | None = None
    least_lag: float = math.inf
    slew: float = 0
    is_late: bool = False

    @property
    def reorder_seconds(self) -> float:
        """B-frames lie within the last step forward."""
        return max(REORDER_SECONDS, self.step if math.isfinite(self.step) else 0)


class Clock:
    """For one connection, whose times all come after `earliest`."""

    def __init__(self, earliest: float = -math.inf) -> None:
        self.latest = earliest
        self._tracks: dict[int, _Track] = {}
        self._earliest = earliest

    def place(self, index: int, stated: float | None, arrived: float) -> float:
        if index not in self._tracks:
            self._tracks[index] = _Track(self._earliest, arrived, arrived + WINDOW_SECONDS)
        track = self._tracks[index]
        elapsed, track.arrived = arrived - track.arrived, arrived
        if stated is None or track.stated is None:
            seconds = self._guess(track, stated)
        elif -track.reorder_seconds < (step := stated - track.stated) < 0 and index == VIDEO:
            return stated + track.offset
        elif 0 < step <= elapsed + LEAP_SECONDS:
            track.step, track.advanced = step, arrived
            seconds = stated + track.offset + track.slew * min(step, WINDOW_SECONDS)
        elif step == 0 and math.isfinite(track.step) and arrived - track.advanced < REPEAT_SECONDS:
            # A coarse clock. Its next tick will make up for this one.
            track.seconds += min(track.step, JITTER_SECONDS) / 4
            return track.seconds
        else:
            seconds = self._guess(track, None)
        seconds = max(self._steered(track, seconds), track.seconds + SHORTEST_STEP_SECONDS)
        if stated is not None:
            track.stated, track.offset = stated, seconds - stated
        track.seconds, self.latest = seconds, max(seconds, self.latest)
        return seconds

    def _guess(self, track: _Track, first_stated: float | None) -> float:
        lag = track.least_lag if track.usual_lag is None else track.usual_lag
        by_arrival = track.arrived - (lag if math.isfinite(lag) else 0)
        for other in self._tracks.values():
            # Tracks start on one clock, if the camera is to be believed.
            if first_stated is not None and other.stated is not None:
                shared = first_stated + other.offset
                if abs(shared - by_arrival - other.seconds + other.arrived) < LEAP_SECONDS:
                    return shared
        by_rhythm = track.seconds + track.step
        return by_rhythm if abs(by_rhythm - by_arrival) < JITTER_SECONDS else by_arrival

    def _steered(self, track: _Track, seconds: float) -> float:
        track.least_lag = min(track.least_lag, track.arrived - seconds)
        if track.arrived < track.window_end:
            return seconds
        if track.usual_lag is None:
            track.usual_lag = max(track.least_lag, -LONGEST_BURST_SECONDS)
        drift = track.least_lag - track.usual_lag
        track.least_lag, track.window_end = math.inf, track.arrived + WINDOW_SECONDS
        # One late window may be a stall, whose packets are still to come in a burst.
        was_late, track.is_late = track.is_late, drift > MOST_DRIFT_SECONDS
        if track.is_late:
            track.slew, track.is_late = 0, not was_late
            return seconds + drift * was_late
        excess = drift - max(min(drift, LEAST_DRIFT_SECONDS), -LEAST_DRIFT_SECONDS)
        track.slew = max(excess / (2 * WINDOW_SECONDS), -FASTEST_SLEW)
        return seconds
