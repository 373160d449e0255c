"""A container's packets on a mended timeline, with what is missing from them noted."""

import os
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from streamdenoise.errors import DenoiseError
from streamdenoise.media.findings import Findings
from streamdenoise.media.spikes import without_spikes
from streamdenoise.media.timeline import Timeline
from streamdenoise.media.transport_stream import HoleFinder

# A header's idea of the length may be out by this much in a whole file.
LENGTH_TOLERANCE_SECONDS = 0.5


def demux(
    container: InputContainer, path: Path, origin: Fraction, findings: Findings
) -> "Iterator[av.Packet[Any]]":
    timeline, counts, reached = Timeline(origin), Counter[int](), 0.0
    findings.jumps = timeline.jumps
    holes = HoleFinder(path) if container.format.name == "mpegts" and path.is_file() else None
    try:
        for packet in without_spikes(_stored_packets(container, findings)):
            if holes and packet.stream.type == "video" and holes.follows_hole(packet):
                packet.is_corrupt = True
            timeline.mend(packet)
            counts[packet.stream.index] += 1
            end = (packet.pts or packet.dts or 0) + (packet.duration or 0)
            reached = max(reached, float(end * packet.time_base))
            yield packet
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise DenoiseError(f"{path}: cannot read past {reached:.1f} s: {cause}") from error
    unread = any(
        counts[stream.index] < len(stream.index_entries) for stream in container.streams.video
    )
    shortfall = _promised_seconds(container) - origin - reached
    if (
        findings.ended_in_error
        or unread
        or (shortfall > LENGTH_TOLERANCE_SECONDS and not timeline.jumps)
    ):
        findings.cut_short_seconds = reached


def _stored_packets(container: InputContainer, findings: Findings) -> "Iterator[av.Packet[Any]]":
    try:
        yield from (packet for packet in container.demux() if packet.size)
    except IndexError:
        # PyAV skips a track that begins midway, and trips over it when the file ends.
        findings.unannounced_track = True
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        findings.ended_in_error = True


def _promised_seconds(container: InputContainer) -> float:
    """The length in the header, for the formats whose index is lost with the file's end."""
    if container.format.name == "avi":
        return max(
            (float(s.frames * (s.time_base or 0)) for s in container.streams.video), default=0
        )
    return (container.duration or 0) / av.time_base if "matroska" in container.format.name else 0
