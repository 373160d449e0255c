"""`StreamNet` as a few kernels with 8-bit convolutions, for x86 processors.

Only the estimates are bytes. The picture, the mismatch and the blend stay float32, so nothing is
lost from deep footage.
"""

import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.kernels.processor import HAS_AVX2
from streamdenoise.kernels.running import flow_rows, picture_of, rows_of
from streamdenoise.models import byte_steps
from streamdenoise.models.blocks import BLOCK_CHANNELS, BLOCK_SIDE
from streamdenoise.models.byte_context import FEATURE, FEATURE_ZERO, ByteContext, grid_of
from streamdenoise.models.byte_conv import layer_of
from streamdenoise.models.byte_steps import CLUES, ENERGIES, SIGNED_ZERO, Memory, Picture
from streamdenoise.models.gating import BOLDEST_SHIFT, STEP
from streamdenoise.models.stream import HIDDEN_CHANNELS, State, StreamNet

# A gate is a sixth of its score, plus a half.
GATE = (6, 0.5)


def fits_in_bytes(network: StreamNet) -> bool:
    """The kernels make at least eight channels at a time."""
    return HAS_AVX2 and not any(n % 8 for n in (network.shape["bands"], *network.shape["widths"]))


class ByteStreamNet:
    """For one video, of one size. A state's `noisy` is in a form of its own."""

    def __init__(self, network: StreamNet, boldness: float, height: int, width: int) -> None:
        filters, masks = network.filters, network.filters.masks.bool()
        self._analysis = layer_of(filters.band_kernels(), 0, (1, 0), (STEP, 0), masks)
        stems = (network.from_mismatch, network.from_pilot, network.from_clues, network.from_bands)
        weight = torch.cat([layer.weight for layer in stems], 1)
        self._inputs, zeros = weight.shape[1], torch.full((weight.shape[1],), FEATURE_ZERO)
        zeros[CLUES:ENERGIES] = SIGNED_ZERO
        self._stem = layer_of(weight, network.from_bands.bias, (STEP, zeros), FEATURE)
        spatial = network.spatial_gates
        bias = torch.as_tensor(spatial.bias) + boldness * BOLDEST_SHIFT
        self._gates = layer_of(spatial.weight, bias, FEATURE, GATE)
        self._own_weight = network.own_weight * STEP / GATE[0]
        self._synthesis = layer_of(filters.synthesis, 0, (STEP, SIGNED_ZERO), (1, 0))
        # One unused output fills the last group.
        temporal, extras = network.temporal_gates, network.extras
        weight = torch.cat([temporal.weight, extras.weight, extras.weight[:1]])
        biases = [torch.as_tensor(layer.bias) for layer in (temporal, extras)]
        steps, zeros = torch.tensor([GATE] * BLOCK_CHANNELS + [(1, 0)] * 8).T
        self._heads = layer_of(
            weight, functional.pad(torch.cat(biases), [0, 1]), FEATURE, (steps, zeros)
        )

        rows, columns = height // BLOCK_SIDE, width // BLOCK_SIDE
        self._context = ByteContext(network.context, rows, columns)
        self._features = grid_of(rows, network.shape["widths"][0], columns, FEATURE_ZERO)
        self._bands = grid_of(rows, network.shape["bands"], columns, SIGNED_ZERO)
        self._pixels = [grid_of(rows, BLOCK_CHANNELS, columns, 0) for _ in range(2)]

    def __call__(self, luma: Tensor, chroma: Tensor, state: State | None, flow: Tensor) -> State:
        features, bands, (rows, _, columns) = self._features, self._bands, self._features.shape
        noisy, hidden = (
            Picture(rows_of(luma[0]), rows_of(chroma[0])),
            torch.empty(rows, HIDDEN_CHANNELS * columns),
        )
        self._pixels.reverse()
        new = Memory(Picture(*map(torch.empty_like, noisy)), hidden, self._pixels[0])
        if state is None:
            past = Memory(noisy, hidden.zero_(), new.pixels)
        else:
            *planes, past_hidden = (rows_of(part[0]) for part in state[:3])
            past = Memory(Picture(*planes), past_hidden, state.noisy)
        layers = (self._analysis, self._stem, self._inputs)
        byte_steps.perceive(rows, noisy, past, flow_rows(flow[0]), *layers, new, bands, features)
        self._context(features)
        byte_steps.keep_noise(rows, self._gates, self._own_weight, features, bands)
        byte_steps.conclude(rows, self._synthesis, self._heads, features, bands, noisy, new)
        luma, chroma = map(picture_of, new.picture, (1, 2))
        return State(luma, chroma, picture_of(hidden, HIDDEN_CHANNELS), new.pixels)
