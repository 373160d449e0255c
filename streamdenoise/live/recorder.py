"""Recording to files that never replace another."""

import itertools
import math
import re
import shutil
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from streamdenoise.files import place_of
from streamdenoise.live.health import Health
from streamdenoise.live.outlet import Outlet
from streamdenoise.media.containers import Container
from streamdenoise.media.live_muxing import LiveMuxer, holds_video
from streamdenoise.media.opening import location
from streamdenoise.media.parcels import SOUND, Parcel, utc

PATIENCE_SECONDS = 30
# MP4 cannot hold a gap of more than some hours.
LONGEST_GAP_SECONDS = 3600
# After a cut, sound from before it still goes to the old file for this long.
STRAGGLER_SECONDS = 1


class _File:
    def __init__(self, path: Path, first: Parcel, comment: str, *, endless: bool) -> None:
        self.path, self.start = path, first.seconds
        created = datetime.fromtimestamp(utc(first.seconds), UTC).isoformat()
        tags = {"comment": comment, "service_provider": comment, "creation_time": created}
        try:
            container = Container.for_output(path)
            self.muxer = LiveMuxer(location(path, 1), container, first, tags, endless=endless)
        except BaseException:
            path.unlink()
            raise

    def close(self) -> None:
        try:
            self.muxer.close()
        except OSError:
            # On a full disk, each new try would leave one of these.
            if not holds_video(self.path):
                self.path.unlink()
            raise


class Recorder(Outlet):
    def __init__(
        self,
        path: Path,
        health: Health,
        comment: str,
        segment: float | None,
        *,
        dated: bool,
        channel: str,
    ) -> None:
        """Unless `dated` or in segments, the first file is `path` itself, if that is free."""
        super().__init__(str(path), place_of(path), health, PATIENCE_SECONDS)
        self.path, self._segment, self._dated = path, segment, dated or bool(segment)
        self.mark = f"live segment of channel {channel}"
        self._comment = f"{comment}, {self.mark}" if segment else comment
        self.container = Container.for_output(path)
        self._file: _File | None = None
        self._previous: _File | None = None
        self._slot = self._latest = 0.0
        self.free_bytes = 0
        self._dated_name = re.compile(
            rf"{re.escape(path.stem)}-\d{{8}}T\d{{6}}Z(-\d+)?{re.escape(path.suffix)}"
        )

    def closed_files(self) -> list[Path]:
        """Those with names like this recorder's own."""
        found = [p for p in self.path.parent.iterdir() if self._dated_name.fullmatch(p.name)]
        open_paths = {file.path for file in (self._file, self._previous) if file}
        return [path for path in found if path not in open_paths]

    def _look_around(self) -> None:
        # On this thread, since asking a dead network disk blocks.
        with suppress(OSError):
            self.free_bytes = shutil.disk_usage(self.path.parent).free

    def _open(self, first: Parcel) -> None:
        # Not its parents too, or an unmounted disk would fill the one beneath.
        self.path.parent.mkdir(exist_ok=True)
        path = self._claim(first.seconds)
        self._file = _File(path, first, self._comment, endless=not self._segment)
        self._slot, self._latest = self._slot_of(first.seconds), first.seconds
        if not self._previous and not self.trouble.message:
            self._health.tell(f"recording to {path}")

    def _write(self, parcel: Parcel) -> None:
        assert self._file
        if parcel.can_begin and self._is_over(parcel.seconds):
            self._close_previous()
            self._previous, self._file = self._file, None
            self._open(parcel)
        assert self._file
        if parcel.seconds > self._file.start + STRAGGLER_SECONDS:
            self._close_previous()
        is_straggler = parcel.track == SOUND and parcel.seconds < self._file.start
        if file := self._previous if is_straggler else self._file:
            file.muxer.write(parcel)
        self._latest = max(parcel.seconds, self._latest)

    def _close(self) -> None:
        file, self._file = self._file, None
        try:
            self._close_previous()
        finally:
            if file:
                file.close()

    def _close_previous(self) -> None:
        file, self._previous = self._previous, None
        if file:
            file.close()

    def _is_stale(self) -> bool:
        now = time.monotonic()
        # Frames that are only late must not find their file closed.
        return now - self._latest > PATIENCE_SECONDS and self._is_over(now)

    def _is_over(self, seconds: float) -> bool:
        return self._slot_of(seconds) != self._slot or seconds - self._latest > LONGEST_GAP_SECONDS

    def _slot_of(self, seconds: float) -> float:
        return utc(seconds) // (self._segment or math.inf)

    def _claim(self, seconds: float) -> Path:
        dated = f"{self.path.stem}-{datetime.fromtimestamp(utc(seconds), UTC):%Y%m%dT%H%M%SZ}"
        stems = [self.path.stem] * (not self._dated) + [dated]
        for stem in itertools.chain(stems, (f"{dated}-{count}" for count in itertools.count(2))):
            with suppress(FileExistsError):
                (path := self.path.with_stem(stem)).touch(exist_ok=False)
                return path
        raise AssertionError("there is no last name")
