"""One frame through the real-time stream model: flow, cut and network. There is a way for a CPU
and a way for a GPU. Each gives the new state, and whether the frame follows on from the last.
"""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from streamdenoise.denoisers.dispatch import Dispatcher
from streamdenoise.denoisers.view import Seen, View
from streamdenoise.devices import fastest_precision, running_in
from streamdenoise.models.blocks import BLOCK_SIDE, pack
from streamdenoise.models.byte_conv import has_byte_arithmetic
from streamdenoise.models.byte_stream import ByteStreamNet, fits_in_bytes
from streamdenoise.models.stream import HIDDEN_CHANNELS, State, StreamNet
from streamdenoise.temporal.matching import matched_flow
from streamdenoise.temporal.motion import MotionEstimator
from streamdenoise.temporal.refining import refined, refined_by_half

# Flow from a thumbnail smaller than this by more is too rough to refine at full size at once.
MOST_SHRINK_FOR_ONE_STEP = 3


class HostStep:
    def __init__(self, network: StreamNet, boldness: float, view: View) -> None:
        self._network, self._boldness, self._view = network, boldness, view
        in_bytes = has_byte_arithmetic() and fits_in_bytes(network)
        self._in_bytes = ByteStreamNet(network, boldness) if in_bytes else None
        self._motion, self._thumbnail = MotionEstimator(), np.empty(0)

    def __call__(self, seen: Seen, state: State | None) -> tuple[State, bool]:
        flow = self._follow(seen, state)
        if flow is None:
            blocks = [side // BLOCK_SIDE for side in seen.luma.shape[2:]]
            state, flow = None, torch.zeros(1, *blocks, 2)
        if self._in_bytes:
            return self._in_bytes(seen.luma, seen.chroma, state, flow), state is not None
        with running_in(fastest_precision(flow.device), flow.device):
            noisy = pack(seen.luma, seen.chroma)
            return self._network(noisy, state, flow, boldness=self._boldness), state is not None

    def _follow(self, seen: Seen, state: State | None) -> Tensor | None:
        """Each block's flow to the result before, if there is one of the same scene."""
        brightness, previous = self._view.format.brightness(seen.frame), self._thumbnail
        self._thumbnail = self._motion.thumbnail(brightness)
        if state is None:
            return None
        coarse, cut = self._motion.between(self._thumbnail, previous)
        if cut:
            return None
        flow = self._view.flow_on_canvas(coarse)
        if brightness.shape[1] > MOST_SHRINK_FOR_ONE_STEP * coarse.shape[1]:
            flow = refined_by_half(flow, seen.luma, state.luma)
        return refined(flow, seen.luma, state.luma)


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
    flow, cut = matched_flow(luma, state.luma)
    known = known & ~cut
    with running_in(fastest_precision(luma.device), luma.device):
        state = network(pack(luma, chroma), state, flow, known.view(-1, 1, 1, 1), boldness, strips)
    return *state, known
