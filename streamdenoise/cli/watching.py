"""Live feeds as the user sees them: a log, a status table, a report and an exit status."""

import logging
import os
import signal
import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

from streamdenoise import __version__
from streamdenoise.cli.printing import refuse_video_on_terminal
from streamdenoise.cli.status import StatusDisplay
from streamdenoise.errors import DenoiseError
from streamdenoise.files import write_json
from streamdenoise.live.health import log
from streamdenoise.live.settings import StationSettings
from streamdenoise.live.station import Station


def watch_and_tell(settings: StationSettings, report: Path | None) -> NoReturn:
    if any("-" in camera.output for camera in settings.cameras.values()):
        refuse_video_on_terminal()
    if report and (report.suffix.lower() != ".json" or not report.parent.is_dir()):
        raise DenoiseError(f"{report}: a report must be a .json file in a folder that exists")
    station = Station(settings.cameras)
    if settings.metrics:
        from streamdenoise.live.metrics import serve_metrics

        serve_metrics(station.cameras, *settings.metrics)
    stopping, began = threading.Event(), time.monotonic()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with StatusDisplay(station.cameras) as display:
        log.setLevel(logging.INFO)
        log.addHandler(display)
        station.run(stopping, display.tick)
        if report:
            try:
                _write_report(report, station, time.monotonic() - began)
            except DenoiseError as error:
                log.info("error: %s", error)
    statuses = [camera.failure.EXIT_STATUS for camera in station.cameras if camera.failure]
    # Threads that a frozen peer holds inside FFmpeg would hang or crash an orderly exit.
    os._exit(0 if stopping.is_set() else min(statuses, default=0))


def _write_report(path: Path, station: Station, seconds: float) -> None:
    cameras: dict[str, Any] = {
        camera.health.name: camera.figures() | {"error": camera.failure and str(camera.failure)}
        for camera in station.cameras
    }
    ended = datetime.now(UTC).isoformat(timespec="seconds")
    contents = {"version": __version__, "ended": ended, "seconds": seconds, "cameras": cameras}
    write_json(path, contents)
