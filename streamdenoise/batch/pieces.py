"""A long file in pieces, each of which survives an interruption and can go to any worker.

Only video is made in pieces. The other tracks are taken from the source when the pieces are
joined, so sound has no seams.
"""

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from streamdenoise.denoisers.model import Model
from streamdenoise.files import whole_file
from streamdenoise.frames import Planes
from streamdenoise.media import piece_files
from streamdenoise.media.decoding import Span
from streamdenoise.media.encoding import Encoding
from streamdenoise.media.findings import Findings
from streamdenoise.media.hardware import nvdec
from streamdenoise.media.reader import Reader
from streamdenoise.media.video import Picture
from streamdenoise.media.writer import Writer
from streamdenoise.pipeline import run_pipeline
from streamdenoise.report import Tally

PIECE_SECONDS = 25
# A time lapse has few frames in that time, and a piece of a few frames compresses badly.
FEWEST_PIECE_FRAMES = 25


@dataclass(frozen=True)
class Plan:
    source: Path
    span: Span
    # Where each piece but the first begins.
    cuts: list[Fraction]
    frames: list[int]
    encodings: dict[int, Encoding]
    folder: Path
    # Names the source's contents and all settings that shape the result.
    fingerprint: str

    def path(self, piece: int, track: int) -> Path:
        return self.folder / f"{self.fingerprint}-{piece}-{track}.piece"

    def is_done(self, piece: int) -> bool:
        return all(self.path(piece, track).exists() for track in self.encodings)

    def span_of(self, pieces: range) -> Span:
        edges = [self.span.start, *self.cuts, self.span.end]
        return Span(edges[pieces.start], edges[pieces.stop])

    def missing(self, longest: int) -> list[range]:
        """The pieces still to make, as runs of at most `longest` neighbours."""
        runs = []
        for done, group in itertools.groupby(range(len(self.frames)), self.is_done):
            pieces = list(group)
            for start in [] if done else pieces[::longest]:
                runs.append(range(start, min(start + longest, pieces[-1] + 1)))
        return runs

    def discard_strangers(self) -> None:
        for path in self.folder.glob("*.piece"):
            if not path.name.startswith(self.fingerprint):
                path.unlink()


def divide(times: list[Fraction]) -> tuple[list[Fraction], list[int]]:
    """The cuts for frames at these sorted times, and the number of frames in each piece."""
    starts = [0]
    while times:
        following = bisect.bisect_left(times, times[starts[-1]] + PIECE_SECONDS)
        following = max(following, starts[-1] + FEWEST_PIECE_FRAMES)
        if following + FEWEST_PIECE_FRAMES > len(times):
            break
        starts.append(following)
    frames = [end - start for start, end in itertools.pairwise([*starts, len(times)])]
    return [times[start] for start in starts[1:]], frames


def make_pieces(plan: Plan, pieces: range, model: Model, on_frame: Callable[[], None]) -> None:
    """The denoiser runs on from one piece into the next; only the encoder starts afresh."""
    span, accelerator = plan.span_of(pieces), nvdec(model.settings)
    with (
        Reader(plan.source, span, video_only=True, accelerator=accelerator) as reader,
        ExitStack() as stack,
    ):
        tracks = {
            index: _TrackPieces(plan, index, pieces.start, reader.findings, stack)
            for index in plan.encodings
        }
        run_pipeline(reader, _PieceSink(tracks), model, on_frame)
        for track in tracks.values():
            track.finish_before(pieces.stop)


def join_pieces(plan: Plan, reader: Reader, writer: Writer) -> None:
    """Write the pieces and the source's other tracks, in order of time."""

    def video(track: int) -> Iterator[tuple[int | None, Any]]:
        for piece in range(len(plan.frames)):
            path = plan.path(piece, track)
            record = piece_files.read_record(path)
            writer.tally.add(record["frames"], record["removed"])
            reader.findings.damaged_seconds += record["damaged_seconds"]
            if reader.findings.resized_seconds is None:
                reader.findings.resized_seconds = record["resized_seconds"]
            for packet in piece_files.read_packets(path, plan.encodings[track].track.time_base):
                yield track, packet

    def seconds(entry: tuple[int | None, Any]) -> float:
        return float((entry[1].dts or 0) * entry[1].time_base)

    others = (
        (None, packet)
        for packet in reader.packets()
        if packet.stream.index not in plan.encodings and reader.in_span(packet)
    )
    for track, packet in heapq.merge(*map(video, plan.encodings), others, key=seconds):
        if track is None:
            writer.write_packet(packet)
        else:
            writer.write_encoded(track, packet)


class _TrackPieces:
    def __init__(
        self, plan: Plan, track: int, piece: int, findings: Findings, owner: ExitStack
    ) -> None:
        self._plan, self._track, self._piece, self._findings = plan, track, piece, findings
        self._encoding = plan.encodings[track]
        self._open_files = owner.enter_context(ExitStack())
        self._begun = False

    def write(self, picture: Picture, denoised: Planes) -> None:
        seconds = (picture.frame.pts or 0) * self._encoding.track.time_base
        self.finish_before(bisect.bisect_right(self._plan.cuts, seconds))
        self._begin()
        self._tally.add(1, picture.removed)
        for packet in self._encoder.encode(self._encoding.frame_for(picture, denoised)):
            piece_files.write_packet(self._file, packet)

    def finish_before(self, piece: int) -> None:
        while self._piece < piece:
            self._begin()
            for packet in self._encoder.encode(None):
                piece_files.write_packet(self._file, packet)
            span = self._plan.span_of(range(self._piece, self._piece + 1))
            damaged = [time for time in self._findings.damaged_seconds if time in span]
            found = {"damaged_seconds": damaged, "resized_seconds": self._findings.resized_seconds}
            piece_files.write_record(self._file, vars(self._tally) | found)
            self._open_files.close()
            self._piece, self._begun = self._piece + 1, False

    def _begin(self) -> None:
        if not self._begun:
            path = self._plan.path(self._piece, self._track)
            partial = self._open_files.enter_context(whole_file(path))
            self._file = self._open_files.enter_context(partial.open("wb"))
            self._encoder, self._tally, self._begun = self._encoding.open(), Tally(), True


@dataclass
class _PieceSink:
    tracks: dict[int, _TrackPieces]

    def write_picture(self, picture: Picture, denoised: Planes) -> None:
        self.tracks[picture.track].write(picture, denoised)

    def write_packet(self, packet: Any) -> None:
        raise AssertionError("pieces are read without their other tracks")
