"""The cameras' figures, served for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamdenoise.errors import DenoiseError
from streamdenoise.live.camera import Camera

GAUGES = {
    "connected": "1 while video is coming in",
    "fps": "Frames encoded each second, lately",
    "delay_seconds": "From packet in to packet out, at the 95th percentile, lately",
    "noise_removed": "RMS change in luma, in 8-bit levels, lately",
    "failing_outputs": "Outputs that cannot be written now",
    "free_disk_bytes": "The least room on any disk that is recorded to",
}
COUNTERS = {
    "frames": "Frames encoded",
    "bypassed": "Frames encoded without denoising, to keep up",
    "dropped": "Frames left out of the denoised stream, to keep up",
    "damaged": "Frames that came in damaged",
    "unwritten": "Frames that an output missed",
    "reconnects": "Connections after the first",
}


class _Cameras(Collector):
    def __init__(self, cameras: list[Camera]) -> None:
        self._cameras = cameras

    def collect(self) -> Iterator[Metric]:
        figures = {camera.health.name: camera.figures() for camera in self._cameras}
        for key, meaning in (GAUGES | COUNTERS).items():
            kind = GaugeMetricFamily if key in GAUGES else CounterMetricFamily
            family = kind(f"streamdenoise_{key}", meaning, labels=["camera"])
            for name, values in figures.items():
                if values[key] is not None:
                    family.add_metric([name], values[key])
            yield family


def serve_metrics(cameras: list[Camera], host: str, port: int) -> None:
    registry = CollectorRegistry()
    registry.register(_Cameras(cameras))
    ProcessCollector(registry=registry)
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise DenoiseError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from error
