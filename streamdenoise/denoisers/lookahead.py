"""Runs the stream model that looks ahead."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from streamdenoise.denoisers.dispatch import Dispatcher
from streamdenoise.denoisers.stream import StreamDenoiser
from streamdenoise.denoisers.view import Seen
from streamdenoise.devices import fastest_precision, replays_steps, running_in
from streamdenoise.frames import Planes
from streamdenoise.models.blocks import BLOCK_SIDE, pack, unpack, warp_and_pack
from streamdenoise.models.compiled import can_compile
from streamdenoise.models.compiled.lookahead import CompiledLookaheadNet
from streamdenoise.models.lookahead import AHEAD, BEHIND, LookaheadNet, Neighbour
from streamdenoise.models.strips import Parts, in_strips
from streamdenoise.settings import Settings
from streamdenoise.temporal.chains import chained_flows
from streamdenoise.temporal.flow import flows_both_ways

# Without kernels, a CPU takes larger pictures in strips, to save memory.
MOST_HOST_PIXELS = 3_000_000

# Luma and chroma.
Picture = Sequence[Tensor]


@dataclass
class _Waiting:
    seen: Seen
    pilot: Picture
    steps: dict[int, Tensor] = field(default_factory=dict)


class LookaheadDenoiser:
    def __init__(
        self,
        network: LookaheadNet,
        first_look: StreamDenoiser,
        settings: Settings,
        device: torch.device,
    ) -> None:
        self._first_look, self._strength = first_look, settings.strength
        self.delay = AHEAD if settings.temporal else 0
        self._flows = Dispatcher(lambda _, one, other: flows_both_ways(one, other))
        boldness, size = settings.boldness, first_look.view.size
        self._second_look: CompiledLookaheadNet | _SecondLook
        if can_compile(network) and not replays_steps(device):
            self._second_look = CompiledLookaheadNet(network, boldness, *size)
        else:
            self._second_look = _SecondLook(network, boldness, math.prod(size), device)
        # Bytes hold such a view exactly, and half floats its pilot well enough. It saves memory.
        form = first_look.view.format
        is_whole = form.depth == 8 and (form.layout == "grey" or form.chroma_step == (2, 2))
        self._kept_as = (torch.uint8, torch.float16) if is_whole else (torch.float32,) * 2
        self._window: list[_Waiting] = []
        self._last_pilot = torch.empty(0)
        self._waiting = 0

    def push(self, frame: Planes) -> list[Planes]:
        seen, pilot, follows_on = self._first_look.step(frame)
        luma, chroma = (x.to(self._kept_as[0], copy=True) for x in (seen.luma, seen.chroma))
        kept = seen._replace(luma=luma, chroma=chroma)
        self._window.append(_Waiting(kept, [x.to(self._kept_as[1]) for x in pilot[:2]]))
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
        index, neighbours = len(self._window) - self._waiting, []
        self._waiting -= 1
        for offset, flow in chained_flows([w.steps for w in self._window], index, BEHIND, AHEAD):
            other = self._window[index + offset].seen
            neighbours.append(Neighbour(offset, other.luma, other.chroma, flow))
        current = self._window[index]
        seen, pilot = current.seen, [x.to(torch.float32, copy=True) for x in current.pilot]
        current.pilot = ()
        luma, chroma = self._second_look((seen.luma, seen.chroma), pilot, neighbours)
        del self._window[: max(index + 1 - BEHIND, 0)]
        return self._first_look.view.restore(seen, luma, chroma, self._strength)


class _SecondLook:
    """In torch."""

    def __init__(
        self, network: LookaheadNet, boldness: float, pixels: int, device: torch.device
    ) -> None:
        self._network, self._boldness, self._device = network, boldness, device
        self._parts = Parts(-(-pixels // MOST_HOST_PIXELS) if device.type == "cpu" else 1)

    def __call__(self, noisy: Picture, pilot: Picture, neighbours: list[Neighbour]) -> Picture:
        offsets = [other.offset for other in neighbours]

        def work(noisy: Tensor, pilot: Tensor, *moved: Tensor) -> list[Tensor]:
            others = zip(offsets, moved, strict=True)
            return [self._network(noisy, pilot, others, boldness=self._boldness)]

        def attempt(strips: int) -> Tensor:
            blocks = [pack(*(plane.float() for plane in noisy)), pack(*pilot)]
            blocks += [warp_and_pack(x.luma.float(), x.chroma.float(), x.flow) for x in neighbours]
            return in_strips(work, blocks, strips, self._network.size_multiple // BLOCK_SIDE)[0]

        with running_in(fastest_precision(self._device), self._device):
            return unpack(self._parts.attempt(attempt))
