"""Single wrong timestamps, as a flipped bit leaves them.

A leap that the next timestamp takes back is a spike. One that it follows is a real gap.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import av

LEAP_SECONDS = 0.5
# A leap is taken as real if its track then falls silent for this many packets of the others.
MOST_HELD_PACKETS = 500


def without_spikes(packets: "Iterable[av.Packet[Any]]") -> "Iterator[av.Packet[Any]]":
    """The same packets in the same order, with each spike moved between its neighbours."""
    last: dict[int, int] = {}
    suspects: dict[int, av.Packet[Any]] = {}
    held: list[av.Packet[Any]] = []
    for packet in packets:
        held.append(packet)
        index, dts = packet.stream.index, packet.dts
        if dts is not None and packet.stream.type in ("video", "audio"):
            if (suspect := suspects.pop(index, None)) is not None:
                leapt = suspect.dts or 0
                if last[index] < dts and not last[index] < leapt <= dts:
                    _move(suspect, (last[index] + dts) // 2)
                last[index] = suspect.dts or 0
            if abs(dts - last.get(index, dts)) * packet.time_base > LEAP_SECONDS:
                suspects[index] = packet
            else:
                last[index] = dts
        if not suspects or len(held) > MOST_HELD_PACKETS:
            last |= {track: suspect.dts or 0 for track, suspect in suspects.items()}
            yield from held
            held, suspects = [], {}
    yield from held


def _move(packet: "av.Packet[Any]", dts: int) -> None:
    # Presentation and decode times are stored apart, so only one of them may be wrong.
    if packet.pts is not None and abs(packet.pts - dts) * packet.time_base > LEAP_SECONDS:
        packet.pts = dts
    packet.dts, packet.is_corrupt = dts, True
