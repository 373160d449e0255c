"""Packet times made to rise. Real gaps stay; only a clock that has plainly jumped is mended."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import av

LONGEST_GAP_SECONDS = 3600
# Backward steps shorter than this are jitter, and the packets are only nudged apart later.
JITTER_SECONDS = {"video": Fraction(1, 20), "audio": Fraction(1, 5)}
# To stay in step, a track takes over another's mend if that leaves it within these bounds.
SAME_JUMP_SECONDS, MOST_OVERLAP_SECONDS = 10, Fraction(1, 4)
# Tracks neither end nor resume at quite the same moment, so the first to jump leaves room.
ROOM_SECONDS = Fraction(1, 20)


class ClockJump(NamedTuple):
    """At `output_seconds`, the source's clock went from `from_seconds` to `to_seconds`."""

    track: int
    output_seconds: float
    from_seconds: float
    to_seconds: float


@dataclass
class _Clock:
    """One track's progress, in output seconds."""

    offset: Fraction
    decoded: Fraction | None = None
    shown_until: Fraction = Fraction(0)
    step: Fraction = Fraction(0)


class Timeline:
    def __init__(self, origin_seconds: Fraction) -> None:
        self.jumps: list[ClockJump] = []
        self._offset = -origin_seconds
        self._clocks: dict[int, _Clock] = {}

    def mend(self, packet: "av.Packet[Any]") -> None:
        tick, index = packet.time_base, packet.stream.index
        clock = self._clocks.setdefault(index, _Clock(self._offset))
        if packet.stream.type not in JITTER_SECONDS:
            # Subtitles and data are too sparse to judge, so they follow the other tracks.
            clock.offset = self._offset
        elif packet.dts is not None:
            decoded = packet.dts * tick
            shown = decoded if packet.pts is None else packet.pts * tick
            gap = 0 if clock.decoded is None else decoded + clock.offset - clock.decoded
            if not -JITTER_SECONDS[packet.stream.type] <= gap <= LONGEST_GAP_SECONDS:
                self._rejoin(index, decoded, shown)
            elif gap > 0:
                clock.step = min(Fraction(gap), clock.step or Fraction(gap))
            clock.decoded = decoded + clock.offset
            length = (packet.duration or 0) * tick
            length = length if 0 < length < SAME_JUMP_SECONDS else clock.step or tick
            clock.shown_until = max(clock.shown_until, shown + clock.offset + length)
        shift = round(clock.offset / tick)
        if packet.pts is not None:
            packet.pts += shift
        if packet.dts is not None:
            packet.dts += shift

    def _rejoin(self, index: int, decoded: Fraction, shown: Fraction) -> None:
        clock = self._clocks[index]
        before = (clock.decoded or 0) - clock.offset
        gap = shown + self._offset - clock.shown_until
        if not -MOST_OVERLAP_SECONDS <= gap <= SAME_JUMP_SECONDS:
            end = max(other.shown_until for other in self._clocks.values())
            end += ROOM_SECONDS * (len(self._clocks) > 1)
            near = end - clock.shown_until < SAME_JUMP_SECONDS and clock.offset == self._offset
            self._offset = (end if near else clock.shown_until) - shown
            times = (shown + self._offset, before, decoded)
            self.jumps.append(ClockJump(index, *(round(float(time), 6) for time in times)))
        clock.offset = self._offset
