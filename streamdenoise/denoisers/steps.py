"""One frame through the real-time stream model: flow, cut and network. There is a way for a CPU
and a way for a GPU. Each gives the new state, and whether the frame follows on from the last.
"""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from streamdenoise.denoisers.dispatch import Dispatcher
from streamdenoise.denoisers.view import Seen
from streamdenoise.devices import fastest_precision, running_in
from streamdenoise.models.blocks import BLOCK_SIDE, pack, unpack
from streamdenoise.models.compiled import can_compile
from streamdenoise.models.compiled.stream import CompiledStreamNet
from streamdenoise.models.stream import HIDDEN_CHANNELS, State, StreamNet
from streamdenoise.temporal.flow import Motion, motion_between, pyramid_of


class HostStep:
    def __init__(self, network: StreamNet, boldness: float, height: int, width: int) -> None:
        self._network, self._boldness = network, boldness
        self._compiled = (
            CompiledStreamNet(network, boldness, height, width) if can_compile(network) else None
        )
        self._no_flow = torch.zeros(1, height // BLOCK_SIDE, width // BLOCK_SIDE, 2)
        self._pyramid: list[Tensor] = []

    def __call__(self, seen: Seen, state: State | None) -> tuple[State, bool]:
        flow, pyramid = self._no_flow, pyramid_of(seen.luma)
        before, self._pyramid = self._pyramid, pyramid
        if state is not None:
            found, cut = _motion(pyramid, before, state)
            state, flow = (None, flow) if cut else (state, found)
        if self._compiled:
            return self._compiled(seen.luma, seen.chroma, state, flow), state is not None
        with running_in(fastest_precision(flow.device), flow.device):
            noisy = pack(seen.luma, seen.chroma)
            return self._network(noisy, state, flow, boldness=self._boldness), state is not None


class DeviceStep:
    """One serves every camera that shares the network and the boldness."""

    def __init__(self, network: StreamNet, boldness: float) -> None:
        self._dispatch = Dispatcher(functools.partial(step_on_device, network, boldness))

    def __call__(self, seen: Seen, state: State | None) -> tuple[State, Tensor]:
        known = seen.luma.new_full((1,), state is not None, dtype=torch.bool)
        if state is None:
            noisy = pack(seen.luma, seen.chroma)
            state = State(seen.luma, seen.chroma, noisy[:, :HIDDEN_CHANNELS] * 0, noisy)
        *parts, follows_on = self._dispatch(seen.luma, seen.chroma, known, *state)
        return State(*parts), follows_on


def step_on_device(
    network: StreamNet,
    boldness: float,
    strips: int,
    luma: Tensor,
    chroma: Tensor,
    known: Tensor,
    *past: Tensor,
) -> Sequence[Tensor]:
    """Nothing in it depends on a value, so that it can be recorded once and replayed."""
    state = State(*past)
    flow, cut = _motion(pyramid_of(luma), pyramid_of(unpack(state.noisy)[0]), state)
    known = known & ~cut
    with running_in(fastest_precision(luma.device), luma.device):
        state = network(pack(luma, chroma), state, flow, known.view(-1, 1, 1, 1), boldness, strips)
    return *state, known


def _motion(pyramid: list[Tensor], before: list[Tensor], state: State) -> Motion:
    """Only the last step looks at the previous result, which differs a little between devices.

    The steps before it choose between flows, and a different choice would be a large difference.
    """
    return motion_between(pyramid, [state.luma, *before[1:]])
