"""Several cameras in one process, sharing their networks' weights."""

import gc
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping

import torch

from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError
from streamdenoise.live.camera import Camera
from streamdenoise.live.settings import CameraSettings

TICK_SECONDS = 0.1
# From the order to stop until the last frame is decoded, is encoded, and the outputs are given up.
DECODING_SECONDS, ENCODING_SECONDS, CLOSING_SECONDS = 1.2, 1.5, 2.2


class Station:
    def __init__(self, cameras: Mapping[str, CameraSettings]) -> None:
        loaded: dict[object, Model] = {}
        self.cameras = []
        for name, settings in cameras.items():
            network = (settings.model, settings.weights, settings.passes, settings.device)
            try:
                model = loaded[network] = loaded.get(network) or Model(settings)
                self.cameras.append(Camera(name, settings, model.with_settings(settings)))
            except DenoiseError as error:
                raise DenoiseError(f"{name}: {error}") from None
        self._refuse_shared_outputs()
        for model in loaded.values():
            model.warm_up()
        # Each camera's thread would otherwise claim every core.
        torch.set_num_threads(max(torch.get_num_threads() // len(self.cameras), 1))

    def run(self, stopping: threading.Event, on_tick: Callable[[], None]) -> None:
        """Until `stopping` is set or no camera is left. Threads stuck on a peer stay behind."""
        running, endings = list(self.cameras), []
        # So that a collection need not walk through all of torch while frames wait.
        gc.freeze()
        for camera in running:
            camera.start()
        while running and not stopping.is_set():
            time.sleep(TICK_SECONDS)
            on_tick()
            for camera in [camera for camera in running if camera.is_over]:
                running.remove(camera)
                if camera.failure:
                    camera.health.tell(f"stopped: {camera.failure}")
                endings.append(threading.Thread(target=_stop, args=[[camera]], daemon=True))
                endings[-1].start()
        _stop(running)
        for ending in endings:
            ending.join()

    def _refuse_shared_outputs(self) -> None:
        places = Counter(o.place for camera in self.cameras for o in camera.outlets)
        for camera in self.cameras:
            for outlet in camera.outlets:
                if places[outlet.place] > 1:
                    raise DenoiseError(f"two outputs go to {outlet.label}; give each its own")


def _stop(cameras: list[Camera]) -> None:
    now = time.monotonic()
    for camera in cameras:
        camera.stop_receiving(now + DECODING_SECONDS)
    for camera in cameras:
        camera.close_outlets(now + ENCODING_SECONDS)
    for camera in cameras:
        camera.wait_for_outlets(now + CLOSING_SECONDS)
