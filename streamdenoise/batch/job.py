"""One recording, from its name to a finished output and a report."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

from streamdenoise.batch.claims import check_output, claim
from streamdenoise.batch.pieces import Plan, divide, join_pieces, make_pieces
from streamdenoise.batch.workers import Workers
from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError, writing
from streamdenoise.files import date_like, restrict_like, sha256_of, whole_file
from streamdenoise.media.containers import Container
from streamdenoise.media.decoding import Span
from streamdenoise.media.encoding import Encoding, choose_encoding
from streamdenoise.media.errors import ffmpeg_errors
from streamdenoise.media.hardware import notices, nvdec
from streamdenoise.media.mp4 import has_private_gps
from streamdenoise.media.opening import PIPE, reading
from streamdenoise.media.piece_files import PIECE_FORMAT
from streamdenoise.media.reader import Reader
from streamdenoise.media.writer import Writer
from streamdenoise.pipeline import run_pipeline
from streamdenoise.provenance import provenance
from streamdenoise.report import Report, Watcher
from streamdenoise.settings import Settings

GPS_NOTE = "the camera's GPS data is in a private format, and stays in the original only"


def span_of(settings: Settings, source: Path) -> Span:
    start, duration = (
        None if seconds is None else Fraction(f"{seconds:.6f}")
        for seconds in (settings.start, settings.duration)
    )
    if duration and start is None and source.is_file():
        # Some recordings begin seconds into their own clock.
        with Reader(source) as reader:
            return Span(None, reader.beginning + duration)
    return Span(start, duration and (start or 0) + duration)


class VideoJob:
    def __init__(
        self, source: Path, output: Path, model: Model, watcher: Watcher, workers: Workers | None
    ) -> None:
        self._source, self._output, self._model = source, output, model
        self._watcher, self._workers, self._settings = watcher, workers, model.settings
        self._container, self._span = Container.for_output(output), span_of(model.settings, source)
        # A pipe can be read only once.
        self._is_file = source != PIPE and source.is_file()

    def run(self) -> Report:
        started = time.perf_counter()
        with (
            Reader(self._source, self._span, accelerator=nvdec(self._settings)) as reader,
            writing(self._output),
            ffmpeg_errors(self._output),
        ):
            if self._output != PIPE:
                check_output(self._source, self._output, overwrite=self._settings.overwrite)
            encodings = {
                index: choose_encoding(track, self._container, self._settings)
                for index, track in reader.videos.items()
            }
            fallbacks = notices(
                self._settings, reader.decoders(), [e.codec for e in encodings.values()]
            )
            with reading(self._source):
                digest = sha256_of(self._source) if self._is_file else None
            writer = self._write(reader, encodings, digest)
        gps = self._is_file and has_private_gps(self._source)
        return Report(
            input=self._source,
            output=self._output,
            **self._model.summary(),
            frames=writer.tally.frames,
            seconds=time.perf_counter() - started,
            noise_removed=writer.tally.noise_removed,
            input_bytes=self._source.stat().st_size if self._is_file else None,
            output_bytes=None if self._output == PIPE else self._output.stat().st_size,
            input_sha256=digest,
            input_start_seconds=float(reader.origin + (self._span.start or 0)),
            clock_jumps=[jump._asdict() for jump in reader.findings.jumps],
            gps_only_in_input=gps,
            notes=fallbacks + reader.findings.notes() + writer.notes + [GPS_NOTE] * gps,
        )

    def _write(self, reader: Reader, encodings: dict[int, Encoding], digest: str | None) -> Writer:
        cuts, frames = self._survey(reader)
        with self._destination() as (path, folder):
            plan = None
            if folder and digest and (cuts or self._workers):
                fingerprint = self._fingerprint(digest, cuts, encodings)
                source = self._source.absolute()
                plan = Plan(source, self._span, cuts, frames, encodings, folder, fingerprint)
                self._make_pieces(plan)
            tag, lossless = provenance(self._model, digest), self._settings.lossless
            with Writer(
                path, self._container, reader, encodings, provenance=tag, lossless=lossless
            ) as writer:
                if plan:
                    join_pieces(plan, reader, writer)
                else:
                    run_pipeline(reader, writer, self._model, self._watcher.advance)
                if not writer.tally.frames:
                    raise DenoiseError(
                        f"{self._source}: no frame lies within --start and --duration"
                    )
        return writer

    def _survey(self, reader: Reader) -> tuple[list[Fraction], list[int]]:
        """The cuts between pieces, and the frames in each."""
        if not self._is_file:
            self._watcher.expect(None)
            return [], []
        with Reader(self._source, self._span) as second_reader:
            times = second_reader.frame_times()
        self._watcher.expect(sum(map(len, times.values())))
        work = [(reader.videos[index].format, len(track)) for index, track in times.items()]
        if warning := self._model.slowness_warning(work):
            self._watcher.tell(warning)
        return divide(sorted(time for track in times.values() for time in track))

    @contextmanager
    def _destination(self) -> Iterator[tuple[Path, Path | None]]:
        """Where to write, and the work folder if the output is a file."""
        if self._output == PIPE:
            yield PIPE, None
            return
        with claim(self._output) as folder, whole_file(self._output, folder) as partial:
            if self._is_file:
                restrict_like(self._source, folder, partial)
            yield partial, folder
            if self._is_file:
                date_like(self._source, partial)
            check_output(self._source, self._output, overwrite=self._settings.overwrite)

    def _make_pieces(self, plan: Plan) -> None:
        plan.discard_strangers()
        done = sum(frames for piece, frames in enumerate(plan.frames) if plan.is_done(piece))
        if done:
            self._watcher.tell(f"carrying on: {done} of {sum(plan.frames)} frames are done")
            self._watcher.expect(sum(plan.frames), done)
        if self._workers:
            self._workers.make(plan, self._watcher)
        else:
            for pieces in plan.missing(len(plan.frames)):
                make_pieces(plan, pieces, self._model, self._watcher.advance)

    def _fingerprint(
        self, digest: str, cuts: list[Fraction], encodings: dict[int, Encoding]
    ) -> str:
        headers = [
            (e.codec, e.pixel_format, e.width, e.height, e.options) for e in encodings.values()
        ]
        parts = [
            PIECE_FORMAT,
            digest,
            self._model.weights_sha256,
            self._settings.choices,
            cuts,
            headers,
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
