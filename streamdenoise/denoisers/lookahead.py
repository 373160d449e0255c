"""Runs the stream model that looks ahead."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from torch import Tensor

from streamdenoise.denoisers.stream import StreamDenoiser
from streamdenoise.denoisers.view import Seen
from streamdenoise.devices import fastest_precision, running_in
from streamdenoise.frames import Frame, FrameFormat, Planes
from streamdenoise.models.blocks import BLOCK_SIDE, pack, unpack
from streamdenoise.models.lookahead import AHEAD, BEHIND, LookaheadNet
from streamdenoise.models.stream import warp_and_pack
from streamdenoise.settings import Settings
from streamdenoise.temporal.chains import chained_flows
from streamdenoise.temporal.flow import FlowEstimator, shrink_for, thumbnail

# Flow is computed on at most about this many pixels: all of 360p, or 1080p at a third of its size.
FLOW_PIXELS = 260_000


@dataclass
class _Waiting:
    seen: Seen
    pilot: Tensor
    steps: dict[int, Tensor] = field(default_factory=dict)


class LookaheadDenoiser:
    def __init__(
        self,
        network: LookaheadNet,
        frame_format: FrameFormat,
        settings: Settings,
        device: torch.device,
    ) -> None:
        self._network, self._strength, self._device = network, settings.strength, device
        self.delay = AHEAD if settings.temporal else 0
        self._first_look = StreamDenoiser(
            network.pilot, frame_format, settings, device, network.size_multiple
        )
        self._estimate = FlowEstimator(refine=True)
        self._window: list[_Waiting] = []
        self._thumbnail = np.empty(0)
        self._waiting = 0

    def push(self, frame: Frame) -> list[Planes]:
        seen, pilot, follows_on = self._first_look.step(frame)
        kept = seen._replace(luma=seen.luma.clone(), chroma=seen.chroma.clone())
        self._window.append(_Waiting(kept, pack(pilot.luma, pilot.chroma)))
        if self.delay:
            self._follow(pilot.luma, follows_on)
        del self._window[: -BEHIND - AHEAD - 1]
        self._waiting += 1
        return [self._next()] if self._waiting > self.delay else []

    def flush(self) -> list[Planes]:
        results = [self._next() for _ in range(self._waiting)]
        self._window.clear()
        self._first_look.flush()
        return results

    def _follow(self, luma: Tensor, follows_on: bool) -> None:
        """Flow between pilots is truer than between noisy frames."""
        grey = luma[0, 0].clamp(0, 255).round_().byte().cpu().numpy()
        before, self._thumbnail = self._thumbnail, thumbnail(grey, shrink_for(grey, FLOW_PIXELS))
        if follows_on:
            blocks = [side // BLOCK_SIDE for side in grey.shape[::-1]]
            self._window[-1].steps[-1], self._window[-2].steps[1] = (
                torch.from_numpy(
                    cv2.resize(self._estimate(*pair)[0], blocks, interpolation=cv2.INTER_AREA)
                ).to(self._device)[None]
                for pair in ((self._thumbnail, before), (before, self._thumbnail))
            )

    def _next(self) -> Planes:
        index = len(self._window) - self._waiting
        self._waiting -= 1
        seen, neighbours = self._window[index].seen, {}
        for offset, flow in chained_flows([w.steps for w in self._window], index, BEHIND, AHEAD):
            other = self._window[index + offset].seen
            neighbours[offset] = warp_and_pack(other.luma, other.chroma, flow)
        with running_in(fastest_precision(self._device), self._device):
            result = self._network(
                pack(seen.luma, seen.chroma),
                self._window[index].pilot,
                neighbours,
                boldness=max(self._strength - 1, 0),
            )
        return self._first_look.view.restore(seen, *unpack(result), self._strength)
