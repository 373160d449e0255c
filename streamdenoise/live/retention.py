"""Deleting a camera's oldest segments, and nothing else."""

import time
from contextlib import suppress
from pathlib import Path

from streamdenoise.errors import DenoiseError
from streamdenoise.live.recorder import Recorder
from streamdenoise.media.tags import read_tags

DAY_SECONDS, GIGABYTE = 86_400, 10**9


class Retention:
    """A file counts only if both its name and its tag say that it is one of these recorders'."""

    def __init__(
        self, recorders: list[Recorder], days: float | None, gigabytes: float | None
    ) -> None:
        self._recorders, self._days, self._gigabytes = recorders, days, gigabytes
        # By time of change, size and path, so that each file is opened once.
        self._is_ours: dict[tuple[float, int, Path], bool] = {}

    def sweep(self) -> None:
        known, self._is_ours = self._is_ours, {}
        for recorder in self._recorders:
            for path in recorder.closed_files():
                with suppress(FileNotFoundError):
                    status = path.lstat()
                    file = (status.st_mtime, status.st_size, path)
                    self._is_ours[file] = (
                        known[file] if file in known else _is_segment(path, recorder.mark)
                    )
        total = 0
        for changed, size, path in sorted(filter(self._is_ours.get, self._is_ours), reverse=True):
            total += size
            too_old = self._days and time.time() - changed > self._days * DAY_SECONDS
            if too_old or (self._gigabytes and total > self._gigabytes * GIGABYTE):
                path.unlink(missing_ok=True)


def _is_segment(path: Path, mark: str) -> bool:
    with suppress(DenoiseError):
        tags = read_tags(path) if path.is_file() and not path.is_symlink() else {}
        comment = tags.get("comment", "")
        return "streamdenoise" in comment and comment.endswith(mark)
    return False
