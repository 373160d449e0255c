"""The output file: denoised video, and everything else that the source held."""

import contextlib
from fractions import Fraction
from pathlib import Path
from typing import Any, Self, cast

import av
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from streamdenoise.frames import Planes
from streamdenoise.media.carrying import Copy, carrier_for, codec_name
from streamdenoise.media.containers import Container
from streamdenoise.media.decoding import Span
from streamdenoise.media.encoding import Encoding
from streamdenoise.media.opening import PIPE, location
from streamdenoise.media.reader import Reader
from streamdenoise.media.tags import chapters_within, file_tags, needs_free_tags, track_tags
from streamdenoise.media.video import Picture
from streamdenoise.report import Tally
from streamdenoise.tuning import start_encoder


class Writer:
    """A sink for the pipeline. The file is whole once the `with` block ends without an error."""

    def __init__(
        self,
        path: Path,
        container: Container,
        reader: Reader | None,
        encodings: dict[int, Encoding],
        *,
        provenance: str,
        lossless: bool,
    ) -> None:
        self.notes = [note for encoding in encodings.values() for note in encoding.notes()]
        self._encodings, self._span = encodings, reader.span if reader else Span()
        self._start = self._span.start or Fraction(0)
        self.tally = Tally()
        self._videos: dict[int, VideoStream] = {}
        self._carriers: dict[int, Copy] = {}
        self._last_dts: dict[int, int] = {}
        tags = file_tags(
            reader.container.metadata if reader else {}, self._span, provenance, container
        )
        options = self._muxer_options(path, container, tags)
        self._output = container.open(location(path, 1), **options)
        self._output.metadata.update(tags)
        if reader is None:
            self._add_video(0, container)
        else:
            self._add_tracks(reader, container, lossless)
        start_encoder(self._output.start_encoding)

    def _add_tracks(self, reader: Reader, container: Container, lossless: bool) -> None:
        self._output.set_chapters(chapters_within(reader.container.chapters(), reader.span))
        left_out = []
        for source in reader.container.streams:
            if source.index in self._encodings:
                self._copy_labels(source, self._add_video(source.index, container))
            elif not _is_rebuilt(source, reader) and not self._carry(source, container, lossless):
                left_out.append(f"{source.type} track {source.index} ({codec_name(source)})")
        if left_out:
            self.notes.append(
                f"left out, as empty or unfit for {container.name}: {', '.join(left_out)}"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self._finish()
        finally:
            with contextlib.suppress(av.FFmpegError):
                self._output.close()

    def write_picture(self, picture: Picture, denoised: Planes) -> None:
        self.tally.add(1, picture.removed)
        frame = self._encodings[picture.track].frame_for(picture, denoised)
        for packet in self._videos[picture.track].codec_context.encode(frame):
            self.write_encoded(picture.track, packet)

    def write_encoded(self, track: int, packet: "av.Packet[Any]") -> None:
        self._mux(self._videos[track], packet)

    def write_packet(self, packet: "av.Packet[Any]") -> None:
        if carrier := self._carriers.get(packet.stream.index):
            if packet.stream.type != "audio":
                _clip(packet, *self._span.ticks(packet.time_base))
            for carried in carrier.carry(packet):
                try:
                    self._mux(carrier.stream, carried)
                except av.InvalidDataError:
                    note = f"some {carrier.stream.type} is damaged beyond use, and is left out"
                    self.notes += [note] * (note not in self.notes)

    def _finish(self) -> None:
        for stream in self._videos.values():
            for packet in stream.codec_context.encode(None):
                self._mux(stream, packet)
        for carrier in self._carriers.values():
            for carried in carrier.carry(None):
                self._mux(carrier.stream, carried)
        self._output.close()

    def _mux(self, stream: Stream, packet: "av.Packet[Any]") -> None:
        tick, out_tick = packet.time_base, cast(Fraction, stream.time_base)
        last = self._last_dts.get(stream.index)
        following = 0 if last is None else last + 1
        pts, dts = (
            None if time is None else round((time * tick - self._start) / out_tick)
            for time in (packet.pts, packet.dts)
        )
        dts = next(time for time in (dts, pts, following) if time is not None)
        # Muxers refuse times that repeat, as jitter and a coarser time base can make them.
        self._last_dts[stream.index] = dts = dts if last is None else max(dts, following)
        duration = round((packet.duration or 0) * tick / out_tick)
        packet.stream, packet.time_base = stream, out_tick
        packet.pts, packet.dts, packet.duration = (
            dts if pts is None else max(pts, dts),
            dts,
            duration,
        )
        self._output.mux(packet)

    def _muxer_options(
        self, path: Path, container: Container, tags: dict[str, str]
    ) -> dict[str, str]:
        if not container.is_quicktime:
            return {}
        flags = "+faststart" * (path != PIPE) + "+use_metadata_tags" * needs_free_tags(tags)
        # The first frame's time is stored on the movie's clock, by default to the millisecond.
        ticks = max(encoding.track.time_base.denominator for encoding in self._encodings.values())
        return {"movflags": flags, "movie_timescale": str(ticks * -(-1000 // ticks))}

    def _add_video(self, index: int, container: Container) -> Stream:
        encoding = self._encodings[index]
        track = encoding.track
        self._videos[index] = stream = encoding.add_to(self._output)
        if track.display_matrix:
            stream.set_display_matrix(track.display_matrix)
            if not container.is_quicktime and container.format not in ("matroska", "webm"):
                self.notes.append(f"{container.name} cannot hold the picture's rotation")
        if container.is_quicktime and encoding.codec in ("libx265", "hevc_nvenc"):
            # Apple's players refuse the default, hev1.
            stream.codec_context.codec_tag = "hvc1"
        return stream

    def _carry(self, source: Stream, container: Container, lossless: bool) -> bool:
        carrier = carrier_for(source, self._output, container, lossless=lossless)
        if carrier is None:
            return False
        self._carriers[source.index] = carrier
        self._copy_labels(source, carrier.stream)
        if source.type == "video" and not source.disposition & Disposition.attached_pic:
            self.notes.append(f"video track {source.index} does not decode, and is copied as it is")
        if carrier.converted_to:
            self.notes.append(
                f"the {codec_name(source)} {source.type} is converted to {carrier.converted_to}, "
                f"which suits {container.name}"
            )
        return True

    def _copy_labels(self, source: Stream, target: Stream) -> None:
        target.metadata.update(track_tags(source.metadata, self._span))
        target.disposition = source.disposition


def _clip(packet: "av.Packet[Any]", start: float, end: float) -> None:
    """A subtitle that began before the span would otherwise push every track later."""
    if packet.pts is not None and packet.duration:
        first, last = max(packet.pts, start), min(packet.pts + packet.duration, end)
        packet.dts = packet.dts if first == packet.pts else int(first)
        packet.pts, packet.duration = int(first), int(last - first)


def _is_rebuilt(stream: Stream, reader: Reader) -> bool:
    """Chapter and timecode tracks, whose contents travel as chapters and tags."""
    if stream.type != "data" or "mp4" not in reader.container.format.name:
        return False
    is_chapters = (
        stream.metadata.get("handler_name") == "SubtitleHandler" or stream.discard.name == "all"
    )
    is_timecode = "timecode" in stream.metadata and stream.frames <= 1
    return is_timecode or (is_chapters and bool(reader.container.chapters()))
