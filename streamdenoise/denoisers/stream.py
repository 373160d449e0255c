"""Runs the real-time stream model, which gives each frame back at once."""

import numpy as np
import torch
from torch import Tensor

from streamdenoise.denoisers.view import Seen, View
from streamdenoise.devices import fastest_precision, running_in
from streamdenoise.frames import Frame, FrameFormat, Planes
from streamdenoise.models.blocks import pack
from streamdenoise.models.byte_stream import ByteStreamNet, has_byte_arithmetic
from streamdenoise.models.stream import State, StreamNet
from streamdenoise.settings import Settings
from streamdenoise.temporal.motion import MotionEstimator


class StreamDenoiser:
    delay = 0

    def __init__(
        self,
        network: StreamNet,
        frame_format: FrameFormat,
        settings: Settings,
        device: torch.device,
        size_multiple: int | None = None,
    ) -> None:
        self._network, self._format, self._device = network, frame_format, device
        self._temporal, self._strength = settings.temporal, settings.strength
        self._boldness, self._precision = max(self._strength - 1, 0), fastest_precision(device)
        self._in_bytes = (
            ByteStreamNet(network, self._boldness) if has_byte_arithmetic(device) else None
        )
        self.view = View(frame_format, size_multiple or network.size_multiple, device)
        self._motion = MotionEstimator()
        self._state: State | None = None
        self._thumbnail: np.ndarray | None = None

    def push(self, frame: Frame) -> list[Planes]:
        seen, state, _ = self.step(frame)
        return [self.view.restore(seen, state.luma, state.chroma, self._strength)]

    def step(self, frame: Frame) -> tuple[Seen, State, bool]:
        """Also whether the frame follows on from the one before."""
        flow, seen = self._follow(frame), self.view.see(frame)
        noisy, before = pack(seen.luma, seen.chroma), self._state
        if self._in_bytes:
            state = self._in_bytes(noisy, before, flow)
        else:
            with running_in(self._precision, self._device):
                state = self._network(noisy, before, flow, boldness=self._boldness)
        self._state = state if self._temporal else None
        return seen, state, before is not None

    def flush(self) -> list[Planes]:
        self._state = self._thumbnail = None
        return []

    def _follow(self, frame: Frame) -> Tensor | None:
        """The flow to the frame before, over the whole canvas. A cut clears the state."""
        if not self._temporal:
            return None
        previous = self._thumbnail
        self._thumbnail = self._motion.thumbnail(self._format.brightness(frame))
        if previous is None:
            return None
        flow, cut = self._motion.between(self._thumbnail, previous)
        if cut:
            self._state = None
        return None if cut or not flow.any() else self.view.flow_on_canvas(flow)
