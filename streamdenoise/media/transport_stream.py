"""Finding the holes in an MPEG-TS file, which FFmpeg steps over without a word."""

from pathlib import Path
from typing import Any

import av

SYNC_BYTE = b"\x47"
# Plain, with a Blu-ray time code, and with error correction.
PACKET_SIZES = (188, 192, 204)
MOST_BYTES_CHECKED = 2**22


class HoleFinder:
    """Tells a hole from a pause in recording by whether the bytes skipped are still packets."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last: dict[int, tuple[int, int]] = {}

    def follows_hole(self, packet: "av.Packet[Any]") -> bool:
        if packet.dts is None or packet.pos is None:
            return False
        dts, position = self._last.get(packet.stream.index, (packet.dts, packet.pos))
        self._last[packet.stream.index] = (packet.dts, packet.pos)
        if packet.dts - dts <= 1.5 * (packet.duration or 0) or packet.pos <= position:
            return False
        with self._path.open("rb") as file:
            file.seek(position)
            skipped = file.read(min(packet.pos - position, MOST_BYTES_CHECKED))
        starts = (skipped[offset::size] for size in PACKET_SIZES for offset in (0, size - 188))
        return all(column.strip(SYNC_BYTE) for column in starts)
