"""Runs the stream model that looks ahead."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from torch import Tensor

from streamdenoise.denoisers.dispatch import Dispatcher
from streamdenoise.denoisers.stream import StreamDenoiser
from streamdenoise.denoisers.view import Seen
from streamdenoise.devices import fastest_precision, finds_flow_itself, running_in
from streamdenoise.frames import Planes
from streamdenoise.models.blocks import BLOCK_SIDE, pack, unpack, warp_and_pack
from streamdenoise.models.lookahead import AHEAD, BEHIND, LookaheadNet
from streamdenoise.models.strips import Parts, in_strips
from streamdenoise.settings import Settings
from streamdenoise.temporal.chains import chained_flows
from streamdenoise.temporal.flow import FlowEstimator, shrink_for, thumbnail
from streamdenoise.temporal.matching import matched_flow
from streamdenoise.temporal.refining import refined

# DIS runs on at most about this many pixels: all of 360p, or 1080p at a third of its size.
FLOW_PIXELS = 260_000
# Chained flows must be smooth, which on a GPU takes this many refinements at each size.
REFINEMENTS = 3
# A CPU takes larger pictures in strips, to save memory.
MOST_HOST_PIXELS = 9_000_000


@dataclass
class _Waiting:
    seen: Seen
    pilot: Tensor
    steps: dict[int, Tensor] = field(default_factory=dict)


class LookaheadDenoiser:
    def __init__(
        self,
        network: LookaheadNet,
        first_look: StreamDenoiser,
        settings: Settings,
        device: torch.device,
    ) -> None:
        self._network, self._first_look = network, first_look
        self._settings, self._device = settings, device
        self.delay = AHEAD if settings.temporal else 0
        self._match = Dispatcher(lambda _, one, other: matched_flow(one, other, REFINEMENTS))
        self._estimate = FlowEstimator(refine=True)
        pixels = first_look.view.format.width * first_look.view.format.height
        self._parts = Parts(-(-pixels // MOST_HOST_PIXELS) if device.type == "cpu" else 1)
        self._window: list[_Waiting] = []
        self._last_pilot = torch.empty(0)
        self._waiting = 0

    def push(self, frame: Planes) -> list[Planes]:
        seen, pilot, follows_on = self._first_look.step(frame)
        kept = seen._replace(luma=seen.luma.clone(), chroma=seen.chroma.clone())
        self._window.append(_Waiting(kept, pack(pilot.luma, pilot.chroma)))
        # Flow between pilots is truer than between noisy frames.
        before, self._last_pilot = self._last_pilot, pilot.luma
        if follows_on:
            self._window[-1].steps[-1], self._window[-2].steps[1] = self._flows(pilot.luma, before)
        self._waiting += 1
        return [self._next()] if self._waiting > self.delay else []

    def flush(self) -> list[Planes]:
        results = [self._next() for _ in range(self._waiting)]
        self._window.clear()
        self._first_look.flush()
        return results

    def _flows(self, luma: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        """There and back."""
        if finds_flow_itself(self._device):
            return self._match(luma, other)[0], self._match(other, luma)[0]
        small = _thumbnail(luma), _thumbnail(other)
        return self._host_flow(luma, other, small), self._host_flow(other, luma, small[::-1])

    def _host_flow(self, luma: Tensor, other: Tensor, small: tuple[np.ndarray, ...]) -> Tensor:
        coarse, _ = self._estimate(*small)
        blocks = [side // BLOCK_SIDE for side in luma.shape[:1:-1]]
        flow = torch.from_numpy(cv2.resize(coarse, blocks, interpolation=cv2.INTER_AREA))[None]
        # DIS at full size is already better than refining would leave it.
        return refined(flow, luma, other) if luma.numel() > FLOW_PIXELS else flow

    def _next(self) -> Planes:
        index = len(self._window) - self._waiting
        self._waiting -= 1
        current = self._window[index]
        with running_in(fastest_precision(self._device), self._device):
            result = self._parts.attempt(lambda strips: self._second_look(index, strips))
        current.pilot = torch.empty(0)
        del self._window[: max(index + 1 - BEHIND, 0)]
        return self._first_look.view.restore(current.seen, *unpack(result), self._settings.strength)

    def _second_look(self, index: int, strips: int) -> Tensor:
        current, boldness = self._window[index], self._settings.boldness
        noisy, neighbours = pack(current.seen.luma, current.seen.chroma), self._neighbours(index)
        if strips == 1:
            return self._network(noisy, current.pilot, neighbours, boldness=boldness)
        moved = dict(neighbours)

        def work(noisy: Tensor, pilot: Tensor, *others: Tensor) -> list[Tensor]:
            return [self._network(noisy, pilot, zip(moved, others, strict=True), boldness=boldness)]

        multiple = self._network.size_multiple // BLOCK_SIDE
        return in_strips(work, [noisy, current.pilot, *moved.values()], strips, multiple)[0]

    def _neighbours(self, index: int) -> Iterator[tuple[int, Tensor]]:
        """One at a time, to save memory."""
        for offset, flow in chained_flows([w.steps for w in self._window], index, BEHIND, AHEAD):
            other = self._window[index + offset].seen
            yield offset, warp_and_pack(other.luma, other.chroma, flow)


def _thumbnail(luma: Tensor) -> np.ndarray:
    grey = cv2.convertScaleAbs(luma[0, 0].numpy())
    return thumbnail(grey, shrink_for(grey, FLOW_PIXELS))
