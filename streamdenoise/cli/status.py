"""The state of live cameras: a table on a terminal, and plain lines elsewhere."""

import logging
import queue
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Self

import humanize
from rich.console import Console
from rich.live import Live
from rich.table import Table

from streamdenoise.cli.printing import as_text, say
from streamdenoise.live.camera import Camera

FIRST_SUMMARY_SECONDS, SUMMARY_SECONDS = 10, 600
FIRST_LOSS_SECONDS, LOSS_SECONDS = 2, 10
MOST_WAITING_LINES, LAST_LINES_SECONDS = 1000, 0.3
LOSSES = {
    "bypassed": "passed through undenoised to keep up",
    "dropped": "were dropped to keep up",
    "unwritten": "were missed by an output that failed or froze",
    "damaged": "came in damaged",
}


class StatusDisplay(logging.Handler):
    """It prints on a thread of its own, so that a blocked log never holds up a recording."""

    def __init__(self, cameras: list[Camera]) -> None:
        super().__init__()
        self._cameras, self._console = cameras, Console(stderr=True, markup=False, emoji=False)
        self._lines: queue.Queue[str | None] = queue.Queue(MOST_WAITING_LINES)
        self._printing = threading.Thread(target=self._print, daemon=True)
        self._told = {camera: dict.fromkeys(LOSSES, 0) for camera in cameras}
        self._losses_due = time.monotonic() + FIRST_LOSS_SECONDS
        self._summary_due = time.monotonic() + FIRST_SUMMARY_SECONDS

    def __enter__(self) -> Self:
        self._printing.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._tell_losses()
        for camera in self._cameras:
            if camera.health.frames:
                self._summarise(camera)
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._printing.join(LAST_LINES_SECONDS)

    def emit(self, record: logging.LogRecord) -> None:
        moment = datetime.fromtimestamp(record.created, UTC)
        with suppress(queue.Full):
            self._lines.put_nowait(f"{moment:%Y-%m-%dT%H:%M:%SZ} {record.getMessage()}")

    def tick(self) -> None:
        now = time.monotonic()
        if now > self._losses_due:
            self._losses_due = now + LOSS_SECONDS
            self._tell_losses()
        if now > self._summary_due and not self._console.is_terminal:
            self._summary_due = now + SUMMARY_SECONDS
            for camera in self._cameras:
                self._summarise(camera)

    def _tell_losses(self) -> None:
        for camera, told in self._told.items():
            figures = camera.figures()
            for key, fate in LOSSES.items():
                if count := figures[key] - told[key]:
                    camera.health.tell(f"{count} frames {fate}")
                told[key] = figures[key]

    def _summarise(self, camera: Camera) -> None:
        camera.health.tell(", ".join(f"{key} {value}" for key, value in _cells(camera).items()))

    def _print(self) -> None:
        table = Live(
            console=self._console,
            get_renderable=self._table,
            refresh_per_second=1,
            transient=True,
            redirect_stdout=False,
        )
        if self._console.is_terminal:
            table.start()
        for line in iter(self._lines.get, None):
            with suppress(OSError):
                say(line)
        table.stop()

    def _table(self) -> Table:
        rows = [{"camera": as_text(c.health.name)} | _cells(c) for c in self._cameras]
        table = Table(*rows[0], box=None, pad_edge=False)
        for row in rows:
            table.add_row(*map(str, row.values()))
        return table


def _cells(camera: Camera) -> dict[str, Any]:
    figures = camera.figures()
    state = "live" if figures["connected"] else "stopped" if camera.is_stopped else "waiting"
    free = figures["free_disk_bytes"]
    return {
        "state": "output failing" if figures["connected"] and figures["failing_outputs"] else state,
        "frames": figures["frames"],
        "fps": f"{figures['fps']:.1f}",
        "delay": f"{figures['delay_seconds'] * 1000:.0f} ms",
        "noise": f"{figures['noise_removed']:.1f}",
        **{key: figures[key] for key in ("bypassed", "dropped", "reconnects")},
        "free": "-" if free is None else humanize.naturalsize(free),
    }
