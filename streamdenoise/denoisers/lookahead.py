"""Runs the stream model that looks ahead."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from streamdenoise.denoisers.dispatch import Dispatcher
from streamdenoise.denoisers.stream import StreamDenoiser
from streamdenoise.denoisers.view import Seen
from streamdenoise.devices import fastest_precision, running_in
from streamdenoise.frames import Planes
from streamdenoise.models.blocks import BLOCK_SIDE, pack, unpack, warp_and_pack
from streamdenoise.models.lookahead import AHEAD, BEHIND, LookaheadNet
from streamdenoise.models.strips import Parts, in_strips
from streamdenoise.settings import Settings
from streamdenoise.temporal.chains import chained_flows
from streamdenoise.temporal.flow import flows_both_ways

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
        self._flows = Dispatcher(lambda _, one, other: flows_both_ways(one, other))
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
