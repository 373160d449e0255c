"""Jobs with still pictures at either end: a photo, or a folder of frames."""

import itertools
import re
import time
from pathlib import Path

from natsort import natsorted

from streamdenoise.batch.claims import check_output
from streamdenoise.batch.job import span_of
from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError, writing
from streamdenoise.files import date_like, restrict_like, sha256_of, whole_file
from streamdenoise.media.containers import Container
from streamdenoise.media.encoding import choose_encoding
from streamdenoise.media.errors import ffmpeg_errors
from streamdenoise.media.pictures import is_image
from streamdenoise.media.reader import Reader
from streamdenoise.media.stills import StillSink, StillSource, still_kind
from streamdenoise.media.writer import Writer
from streamdenoise.pipeline import run_pipeline
from streamdenoise.provenance import provenance
from streamdenoise.report import Report, Tally, Watcher

FRAME_NUMBER = re.compile(r"%(0\d)?d")


def frames_in(folder: Path) -> list[Path]:
    """In natural order, so that 10.png follows 9.png."""
    return natsorted(p for p in folder.iterdir() if is_image(p) and not p.name.startswith("."))


class StillsJob:
    def __init__(self, source: Path, output: Path, model: Model, watcher: Watcher) -> None:
        self._source, self._output, self._model, self._watcher = source, output, model, watcher
        self._settings, self._tally, self._bytes = model.settings, Tally(), 0
        self._notes: list[str] = []
        self._start_seconds = 0.0
        self._inputs = frames_in(source) if source.is_dir() else [source]

    def run(self) -> Report:
        started, source, output = time.perf_counter(), self._source, self._output
        self._refuse_unsuitable_settings()
        with writing(output), ffmpeg_errors(output):
            if not is_image(self._inputs[0]):
                self._video_to_frames()
            elif Container.suits(output):
                self._frames_to_video()
            else:
                self._frames_to_frames()
        files = [path for path in self._inputs if path.is_file()]
        return Report(
            input=source,
            output=output,
            **self._model.summary(),
            frames=self._tally.frames,
            seconds=time.perf_counter() - started,
            noise_removed=self._tally.noise_removed,
            input_bytes=sum(path.stat().st_size for path in files) if files else None,
            output_bytes=self._bytes,
            input_sha256=sha256_of(source) if source.is_file() else None,
            input_start_seconds=self._start_seconds,
            notes=self._notes,
        )

    def _refuse_unsuitable_settings(self) -> None:
        settings = self._settings
        if settings.side_by_side and not Container.suits(self._output):
            raise DenoiseError("--side-by-side needs a video as its output")
        if (settings.start or settings.duration) and (
            self._source.is_dir() or is_image(self._source)
        ):
            raise DenoiseError("--start and --duration need a video as their input")

    def _check(self, output: Path) -> Path:
        check_output(self._source, output, overwrite=self._settings.overwrite)
        if self._settings.lossless and output.suffix.lower() in (".jpg", ".jpeg"):
            raise DenoiseError(f"{output}: JPEG has no lossless mode; write a .png")
        return output

    def _begin(self, source: StillSource) -> None:
        self._watcher.expect(len(self._inputs))
        if warning := self._model.slowness_warning([(source.videos[0].format, len(self._inputs))]):
            self._watcher.tell(warning)

    def _numbered(self, index: int) -> Path:
        name, count = FRAME_NUMBER.subn(lambda m: m[0] % (index + 1), self._output.name, count=1)
        if not count:
            raise DenoiseError(
                f"{self._output}: many frames need a number in their name, as %05d.png"
            )
        return self._output.with_name(name)

    def _frames_to_frames(self) -> None:
        if not self._source.is_dir():
            if not is_image(self._output):
                raise DenoiseError(f"{self._output}: the name must end as a picture's or a video's")
            outputs = [self._output]
        elif is_image(self._output):
            outputs = [self._numbered(index) for index in range(len(self._inputs))]
        else:
            outputs = [self._output / path.name for path in self._inputs]
        if self._source.is_dir():
            outputs[0].parent.mkdir(parents=True, exist_ok=True)
        if clash := set(map(Path.resolve, self._inputs)) & set(map(Path.resolve, outputs)):
            raise DenoiseError(f"{min(clash)} is an input, which is never overwritten")
        targets = dict(zip(self._inputs, map(self._check, outputs), strict=True))
        self._begin(StillSource(self._inputs))
        for _, group in itertools.groupby(self._inputs, still_kind):
            paths = list(group)
            source = StillSource(paths)
            path_of = [targets[path] for path in paths].__getitem__
            self._run(source, StillSink(path_of, source.videos[0], [self._source, *paths]))
        for path, output in targets.items():
            date_like(path, output)

    def _video_to_frames(self) -> None:
        span = span_of(self._settings, self._source)
        with Reader(self._source, span, video_only=True) as reader:
            if len(reader.videos) > 1:
                raise DenoiseError(f"{self._source} has several video tracks; write it as a video")
            self._numbered(0).parent.mkdir(parents=True, exist_ok=True)
            self._watcher.expect(None)
            (track,) = reader.videos.values()
            files = [self._source] if self._source.is_file() else []
            self._run(reader, StillSink(lambda n: self._check(self._numbered(n)), track, files))
        if not self._tally.frames:
            raise DenoiseError(f"{self._source}: no frame lies within --start and --duration")
        self._notes = reader.findings.notes()
        self._start_seconds = float(reader.origin + (span.start or 0))

    def _frames_to_video(self) -> None:
        container = Container.for_output(self._check(self._output))
        lossless = self._settings.lossless
        source = StillSource(self._inputs, as_video=not lossless)
        self._begin(source)
        encodings = {0: choose_encoding(source.videos[0], container, self._settings)}
        tag = provenance(self._model, None)
        with whole_file(self._output) as partial:
            for path in {self._source, *self._inputs}:
                restrict_like(path, partial)
            with Writer(
                partial, container, None, encodings, provenance=tag, lossless=lossless
            ) as writer:
                run_pipeline(source, writer, self._model, self._watcher.advance)
            date_like(self._source, partial)
        self._tally, self._bytes = writer.tally, self._output.stat().st_size
        self._notes = writer.notes

    def _run(self, source: StillSource | Reader, sink: StillSink) -> None:
        run_pipeline(source, sink, self._model, self._watcher.advance)
        self._tally.add(sink.tally.frames, sink.tally.removed)
        self._bytes += sink.bytes_written
