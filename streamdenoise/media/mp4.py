"""Facts about an MP4 or MOV file that FFmpeg does not report."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

FIRST_BOXES = {b"ftyp", b"mdat", b"moov", b"wide", b"free", b"skip"}
# Where dashcams keep positions, by the names that ExifTool documents: Novatek's index in `moov`,
# and the top-level boxes of 70mai, Kenwood and others.
GPS_BOXES = {b"gps ", b"gps0", b"gpsa", b"GPS ", b"udat", b"nbmt"}
# BlackVue nests its `gps ` box in a top-level `free`.
PARENTS = {b"moov", b"udta", b"free"}
MOST_BOXES = 10_000


class Box(NamedTuple):
    kind: bytes
    body: int
    end: int


def lacks_index(path: Path) -> bool:
    """Whether the file starts as an MP4 but has no whole `moov` box."""
    if not path.is_file():
        return False
    size = path.stat().st_size
    with path.open("rb") as file:
        boxes = list(_boxes(file, 0, size))
    whole_index = any(box.kind == b"moov" and box.end <= size for box in boxes)
    return bool(boxes) and boxes[0].kind in FIRST_BOXES and not whole_index


def has_private_gps(path: Path) -> bool:
    def search(start: int, end: int, depth: int) -> bool:
        return any(
            box.kind in GPS_BOXES
            or (depth and box.kind in PARENTS and search(box.body, min(box.end, end), depth - 1))
            for box in _boxes(file, start, end)
        )

    with path.open("rb") as file:
        return search(0, path.stat().st_size, depth=2)


def _boxes(file: BinaryIO, start: int, end: int) -> Iterator[Box]:
    for _ in range(MOST_BOXES):
        if start + 8 > end:
            return
        file.seek(start)
        size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        header, size = (16, long_size) if size == 1 else (8, size or end - start)
        if size < header:
            return
        yield Box(kind, start + header, start + size)
        start += size
