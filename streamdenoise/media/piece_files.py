"""A piece of one encoded video track on disk: its packets, and then a record of how it went.

Containers round or re-derive decode times, so pieces have a plain format of their own.
"""

import json
import struct
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av

PIECE_FORMAT = 1
# Presentation time, decode time, duration, size, and whether it is a keyframe.
HEADER = struct.Struct("<qqqI?")
RECORD_SIZE = struct.Struct("<I")


def write_packet(file: BinaryIO, packet: "av.Packet[Any]") -> None:
    times = (packet.pts, packet.pts if packet.dts is None else packet.dts, packet.duration or 0)
    file.write(HEADER.pack(*times, packet.size, packet.is_keyframe))
    file.write(packet)


def write_record(file: BinaryIO, record: dict[str, Any]) -> None:
    text = json.dumps(record).encode()
    file.write(HEADER.pack(0, 0, 0, 0, False) + text + RECORD_SIZE.pack(len(text)))


def read_packets(path: Path, time_base: Fraction) -> "Iterator[av.Packet[Any]]":
    with path.open("rb") as file:
        while True:
            pts, dts, duration, size, is_keyframe = HEADER.unpack(file.read(HEADER.size))
            if not size:
                return
            packet = av.Packet(size)
            file.readinto(packet)
            packet.pts, packet.dts, packet.duration = pts, dts, duration
            packet.is_keyframe, packet.time_base = is_keyframe, time_base
            yield packet


def read_record(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        end = file.seek(-RECORD_SIZE.size, 2)
        (size,) = RECORD_SIZE.unpack(file.read())
        file.seek(end - size)
        return dict(json.loads(file.read(size)))
