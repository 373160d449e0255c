"""One camera, from its address to its outputs."""

import gc
import math
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

from streamdenoise import __version__
from streamdenoise.addresses import is_address
from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError, writing
from streamdenoise.live.backlog import Backlog
from streamdenoise.live.health import Health, Trouble, cause_of
from streamdenoise.live.outlet import Outlet, StandardOutput
from streamdenoise.live.publisher import Publisher
from streamdenoise.live.receiver import Receiver
from streamdenoise.live.recorder import Recorder
from streamdenoise.live.retention import Retention
from streamdenoise.live.settings import CameraSettings
from streamdenoise.live.shedding import BACKLOG_SECONDS, Shedder
from streamdenoise.live.stretch import POLL_SECONDS, Stretch
from streamdenoise.media.hardware import notices, nvdec
from streamdenoise.media.live_decoding import LiveDecoder
from streamdenoise.media.live_encoding import LiveEncoder, live_encoding, strictest
from streamdenoise.media.parcels import VIDEO, Parcel
from streamdenoise.pipeline import run_pipeline
from streamdenoise.provenance import provenance

NAME_PLACEHOLDER = "{name}"
LONGEST_SWEEP_SECONDS, LEAST_PATIENCE_SECONDS = 30, 15


class Camera:
    def __init__(self, name: str, settings: CameraSettings, model: Model) -> None:
        self.settings, self.health, self._model = settings, Health(name), model
        self._stopping, self._trouble = threading.Event(), Trouble(self.health)
        self._backlog, self._shedder = Backlog(BACKLOG_SECONDS), Shedder()
        address = settings.address()
        self._channel = address.channel
        self._receiver = Receiver(
            address, settings.transport, self.health, self._receive, self._stopping
        )
        tag = provenance(model, None)
        self._denoised = [self._outlet(output, tag) for output in settings.output]
        self._denoised = self._denoised or [self._recorder(f"{name}.mp4", tag, dated=True)]
        untouched = f"Recorded untouched by streamdenoise {__version__}"
        self._originals = [self._recorder(p, untouched) for p in filter(None, [settings.original])]
        self.outlets = [*self._denoised, *self._originals]
        self.recorders = [outlet for outlet in self.outlets if isinstance(outlet, Recorder)]
        if settings.segment and not self.recorders:
            raise DenoiseError("segments need an output that is a file")
        kept = settings.keep_days or settings.keep_gigabytes
        if kept and any(recorder.path.suffix.lower() == ".ts" for recorder in self.recorders):
            raise DenoiseError("MPEG-TS has no tag to mark a segment as ours to delete; use .mp4")
        self._container = strictest([outlet.container for outlet in self._denoised], settings)
        self._denoising = threading.Thread(target=self._denoise, daemon=True)
        # When it was started, and when its first frame came.
        self._started = math.inf
        self._began: float | None = None
        self._has_served_its_time = False

    def start(self) -> None:
        self._started = time.monotonic()
        for recorder in self.recorders:
            with writing(recorder.path):
                recorder.path.parent.mkdir(parents=True, exist_ok=True)
        for thread in (self._denoising, *(outlet.thread for outlet in self.outlets)):
            thread.start()
        threading.Thread(target=self._receiver.run, daemon=True).start()
        if self.settings.keep_days or self.settings.keep_gigabytes:
            threading.Thread(target=self._sweep, daemon=True).start()

    @property
    def failure(self) -> DenoiseError | None:
        failures = [outlet.failure for outlet in self.outlets]
        patience = max(self.settings.duration or math.inf, LEAST_PATIENCE_SECONDS)
        if self._began is None and time.monotonic() - self._started > patience:
            return DenoiseError("no video came within the duration")
        return self.health.failure or (failures[0] if all(failures) else None)

    @property
    def is_over(self) -> bool:
        duration = self.settings.duration
        # The second of grace is for the frames that are still on their way.
        is_due = duration and self._began and time.monotonic() > self._began + duration + 1
        return bool(self.failure or self._has_served_its_time or is_due)

    @property
    def is_stopped(self) -> bool:
        return self._stopping.is_set()

    def stop_receiving(self, deadline: float) -> None:
        """What has come in is still written, as far as that can be done by `deadline`."""
        self._stopping.set()
        self._shedder.finish_by(deadline)
        self._backlog.close()

    def close_outlets(self, deadline: float) -> None:
        self._denoising.join(deadline - time.monotonic())
        for outlet in self.outlets:
            outlet.backlog.close()

    def wait_for_outlets(self, deadline: float) -> None:
        for outlet in self.outlets:
            outlet.thread.join(deadline - time.monotonic())
            outlet.abandon()

    def figures(self) -> dict[str, Any]:
        health = self.health
        return health.lately() | {
            "connected": health.is_connected and not self._stopping.is_set(),
            "frames": health.frames,
            "bypassed": health.bypassed,
            "dropped": health.skipped + self._backlog.refused_frames,
            "damaged": health.damaged,
            "unwritten": sum(outlet.lost_frames for outlet in self.outlets),
            "reconnects": health.reconnects,
            "failing_outputs": sum(outlet.is_failing for outlet in self.outlets),
            "free_disk_bytes": min((r.free_bytes for r in self.recorders), default=None),
        }

    def _outlet(self, output: str, tag: str) -> Outlet:
        if output == "-":
            return StandardOutput(self.health, tag)
        if is_address(output):
            target = self.settings.target(output.replace(NAME_PLACEHOLDER, quote(self.health.name)))
            return Publisher(target, self.health, tag)
        return self._recorder(output, tag)

    def _recorder(self, output: str, tag: str, *, dated: bool = False) -> Recorder:
        path = Path(output.replace(NAME_PLACEHOLDER, self.health.name))
        if output.endswith("/") or path.is_dir():
            path, dated = path / f"{self.health.name}.mp4", True
        return Recorder(
            path, self.health, tag, self.settings.segment, dated=dated, channel=self._channel
        )

    def _receive(self, parcel: Parcel) -> None:
        self._began = self._began or parcel.seconds
        if self.settings.duration and parcel.seconds >= self._began + self.settings.duration:
            self._has_served_its_time |= parcel.track == VIDEO
            return
        for backlog in (self._backlog, *(outlet.backlog for outlet in self._originals)):
            backlog.put(parcel)

    def _denoise(self) -> None:
        while not (self._backlog.is_spent or self._shedder.is_out_of_time):
            first = self._backlog.get(POLL_SECONDS)
            if first and first.can_begin:
                try:
                    decoder = LiveDecoder(first.header, nvdec(self.settings))
                    self._run(Stretch(first, decoder, self._backlog, self._shedder, self.health))
                except Exception as error:
                    self._trouble.note(f"cannot denoise ({cause_of(error)}); trying again")
                # PyAV's objects form cycles, and each old encoder holds threads and frames.
                gc.collect()
            elif first:
                self.health.skipped += first.track == VIDEO

    def _run(self, stretch: Stretch) -> None:
        if not stretch.videos:
            return
        encoding = live_encoding(stretch.videos[VIDEO], self._container, self.settings)
        for notice in notices(self.settings, [stretch.decoder.codec], [encoding.codec]):
            self.health.tell(notice)
        segment = self.settings.segment
        encoder = LiveEncoder(stretch.header, encoding, segment, self._send, self.health.count)
        try:
            run_pipeline(stretch, encoder, self._model, self._recover, self._shedder.bypasses)
        finally:
            stretch.is_abandoned = True
        encoder.finish(time.monotonic())

    def _send(self, parcel: Parcel) -> None:
        for outlet in self._denoised:
            outlet.backlog.put(parcel)

    def _recover(self) -> None:
        self._trouble.clear("denoising again")

    def _sweep(self) -> None:
        settings, trouble = self.settings, Trouble(self.health)
        retention = Retention(self.recorders, settings.keep_days, settings.keep_gigabytes)
        while not self._stopping.is_set():
            try:
                retention.sweep()
            except OSError as error:
                trouble.note(f"cannot delete old segments ({cause_of(error)})")
            self._stopping.wait(min((settings.segment or 0) / 2, LONGEST_SWEEP_SECONDS))
