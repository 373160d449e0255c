"""A few short runs of frames from across a recording, without decoding the rest."""

import itertools
from collections.abc import Iterator
from typing import Any, cast

import av
import numpy as np
from av.video.stream import VideoStream

from streamdenoise.media.decoding import decode
from streamdenoise.media.reader import Reader
from streamdenoise.media.video import Picture

# A recording this short may have a single keyframe, and is quick to decode whole.
SHORT_FRAMES = 150


def extent(reader: Reader) -> tuple[float, dict[int, int]]:
    """The length in seconds, and each video track's frames."""
    if _has_index(reader):
        seconds = (reader.container.duration or 0) / av.time_base
        streams = reader.container.streams
        return seconds, {
            i: streams[i].frames or round(seconds * t.rate) for i, t in reader.videos.items()
        }
    with Reader(reader.path) as second_reader:
        times = second_reader.frame_times()
    seconds = float(max(time for track in times.values() for time in track))
    return seconds, {index: len(track) for index, track in times.items()}


def glimpses(
    reader: Reader, lengths: list[int], seconds: float, frames: int
) -> Iterator[tuple[int, float, list[Picture]]]:
    """Runs of the first video track, evenly spread: each one's number, time and pictures."""
    index, track = next(iter(reader.videos.items()))
    if frames <= SHORT_FRAMES:
        ends = np.linspace(0, frames - 1, len(lengths)).round().astype(int)
        recent: list[Picture] = []
        pictures = (item for item in reader if isinstance(item, Picture) and item.track == index)
        for place, picture in enumerate(pictures):
            recent = [*recent, picture][-max(lengths) :]
            for number in np.flatnonzero(ends == place).tolist():
                yield number, picture.frame.time, recent[-lengths[number] :]
        return
    stream = cast(VideoStream, reader.container.streams[index])
    packets = (packet for packet in reader.packets() if packet.stream.index == index)
    timed: Iterator[tuple[float, Any]] = (
        (float(count / track.rate if packet.pts is None else packet.pts * track.time_base), packet)
        for count, packet in enumerate(packets)
    )
    for number, length in enumerate(lengths):
        target = seconds * number / len(lengths)
        if _has_index(reader):
            reader.container.seek(round((target + reader.origin) / track.time_base), stream=stream)
            demuxed = reader.container.demux(stream)
            timed = ((float((p.pts or 0) * track.time_base - reader.origin), p) for p in demuxed)
        first = next(
            (x for x in timed if x[1].is_keyframe and (_has_index(reader) or x[0] >= target)), None
        )
        if first is None:
            return
        stream.codec_context.flush_buffers()
        decoded = (
            f
            for _, p in itertools.chain([first], timed)
            for f in decode(stream.codec_context, p) or []
        )
        if run := [Picture(index, track.conform(f)) for f in itertools.islice(decoded, length)]:
            yield number, first[0] + float((len(run) - 1) / track.rate), run


def _has_index(reader: Reader) -> bool:
    name = reader.container.format.name
    return ("mp4" in name or "matroska" in name) and bool(reader.container.duration)
