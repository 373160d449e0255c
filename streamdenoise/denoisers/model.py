"""A network loaded onto its device, from which any number of denoisers can be made."""

import copy
import functools
from pathlib import Path
from typing import Any, Self

import humanize
import torch

from streamdenoise.denoisers import Denoiser
from streamdenoise.denoisers.fields import FieldDenoiser
from streamdenoise.denoisers.frame import FrameDenoiser
from streamdenoise.denoisers.holding import HoldingDenoiser
from streamdenoise.denoisers.lookahead import LookaheadDenoiser
from streamdenoise.denoisers.steps import DeviceStep, HostStep
from streamdenoise.denoisers.stream import Step, StreamDenoiser
from streamdenoise.denoisers.tiles import seconds_per_pixel
from streamdenoise.denoisers.view import View
from streamdenoise.devices import fastest_precision, find_device, replays_steps
from streamdenoise.errors import DenoiseError
from streamdenoise.files import sha256_of
from streamdenoise.frames import FrameFormat
from streamdenoise.models.catalogue import CATALOGUE, SHIPPED, weights_file
from streamdenoise.models.dncnn import DnCNN
from streamdenoise.models.frame import FrameNet
from streamdenoise.models.rednet import REDNet
from streamdenoise.models.stream import StreamNet
from streamdenoise.models.weights import architecture_of, read_network
from streamdenoise.models.winograd import use_winograd
from streamdenoise.settings import Settings

# Just large enough to need every kernel.
WARMING_SIZE = (400, 400)


class Model:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # A cluster's workers choose their own devices.
        self.device = find_device("cpu" if settings.scheduler else settings.device)
        self._device_steps: dict[float, DeviceStep] = {}
        self.file = settings.weights or weights_file(settings.model)
        self.name = Path(settings.weights or settings.model).name
        network = read_network(self.file)
        architecture = architecture_of(network)
        if settings.weights and "model" in settings.model_fields_set:
            named = CATALOGUE.get(settings.model)
            if named is None or named.architecture != architecture:
                raise DenoiseError(
                    f"{self.file} holds {architecture} weights, not {settings.model}"
                )
        self.takes_sigma = isinstance(network, FrameNet) and network.takes_sigma
        self._check_sigma()
        if settings.passes:
            if not isinstance(network, REDNet):
                raise DenoiseError(f"passes are for rrednet and rednet, not {self.name}")
            network.shape["passes"] = settings.passes
        self.network = network.merged() if isinstance(network, DnCNN) else network
        self.network.eval().requires_grad_(False)
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        in_float32 = self.device.type == "cpu" and fastest_precision(self.device) == torch.float32
        if in_float32 and isinstance(self.network, FrameNet):
            use_winograd(self.network)

    def _check_sigma(self) -> None:
        if self.settings.sigma is not None and not self.takes_sigma:
            raise DenoiseError(f"{self.name} finds the noise level by itself and takes no sigma")

    @functools.cached_property
    def delay(self) -> int:
        return self.denoiser(FrameFormat(1, 1, "grey")).delay

    @functools.cached_property
    def weights_sha256(self) -> str:
        return sha256_of(self.file)

    @property
    def is_shipped(self) -> bool:
        return self.file.parent == SHIPPED

    def with_settings(self, settings: Settings) -> Self:
        """Another model that shares this one's network."""
        other = copy.copy(self)
        other.settings = settings
        vars(other).pop("delay", None)
        other._check_sigma()
        return other

    def summary(self) -> dict[str, Any]:
        device = "cluster" if self.settings.scheduler else str(self.device)
        return {"model": self.name, "strength": self.settings.strength, "device": device}

    def slowness_warning(self, work: list[tuple[FrameFormat, int]]) -> str | None:
        """How long a heavy model will take on a CPU, for so many frames of each format."""
        if not isinstance(self.network, FrameNet) or self.summary()["device"] != "cpu":
            return None
        # A grey network runs once on each plane.
        runs = 3 // self.network.channels
        pixels = sum(f.width * f.height * n * min(len(f.plane_shapes), runs) for f, n in work)
        duration = humanize.naturaldelta(max(pixels * self.seconds_per_pixel, 1))
        return f"{self.name} is heavy for a CPU: this will take roughly {duration}"

    @functools.cached_property
    def seconds_per_pixel(self) -> float:
        assert isinstance(self.network, FrameNet)
        return seconds_per_pixel(self.network)

    def warm_up(self) -> None:
        """Load the kernels now, or compile them, so that no live frame waits for that."""
        if not isinstance(self.network, FrameNet):
            frame_format = FrameFormat(*WARMING_SIZE[::-1], "grey")
            denoiser = self.denoiser(frame_format)
            planes = (torch.zeros(WARMING_SIZE, dtype=torch.uint8, device=self.device),)
            with torch.inference_mode():
                for _ in range(self.delay + 2):
                    denoiser.push(planes)

    def denoiser(self, frame_format: FrameFormat) -> Denoiser:
        if frame_format.interlaced:
            return FieldDenoiser(frame_format, self.denoiser)
        network, settings = self.network, self.settings
        if isinstance(network, FrameNet):
            return FrameDenoiser(network, frame_format, settings, self.device)
        view = View(frame_format, network.size_multiple, self.device)
        stream: Denoiser
        if isinstance(network, StreamNet):
            stream = StreamDenoiser(self._step(network, view), view, settings)
        else:
            first_look = StreamDenoiser(self._step(network.pilot, view), view, settings)
            stream = LookaheadDenoiser(network, first_look, settings, self.device)
        return HoldingDenoiser(stream, frame_format, self.device) if settings.temporal else stream

    def _step(self, network: StreamNet, view: View) -> Step:
        boldness = self.settings.boldness
        if replays_steps(self.device):
            return self._device_steps.setdefault(boldness, DeviceStep(network, boldness))
        return HostStep(network, boldness, *view.size)
