"""`StreamNet` with 8-bit convolutions and compiled kernels between them, for x86 processors.

Only the estimates are bytes. The picture, the mismatch and the blend stay float32, so nothing is
lost from deep footage. Arrays here are (height, width, channels).
"""

import numpy as np
import torch
from torch import Tensor, nn

from streamdenoise.kernels.running import array_of, tensor_of
from streamdenoise.models import byte_steps
from streamdenoise.models.blocks import BLOCK_CHANNELS, BLOCK_SIDE
from streamdenoise.models.byte_conv import ByteConv
from streamdenoise.models.byte_steps import CLUES, ENERGIES, FEATURE_ZERO, SCORE_STEP, SIGNED_ZERO
from streamdenoise.models.gating import BOLDEST_SHIFT, STEP, Context
from streamdenoise.models.stream import HIDDEN_CHANNELS, State, StreamNet

FEATURE, SIGNED = (STEP, FEATURE_ZERO), (STEP, SIGNED_ZERO)


def fits_in_bytes(network: StreamNet) -> bool:
    """The kernels take sixteen channels at a time, of one block or of two."""
    shape = network.shape
    return not shape["bands"] % 16 and not any(width % 8 for width in shape["widths"])


class ByteContext:
    def __init__(self, context: Context) -> None:
        down, up = context.down, context.up
        self._down = ByteConv(down.weight, down.bias, FEATURE, FEATURE, stride=2)
        self._before, self._after = (
            ByteConv(layer.weight, layer.bias, FEATURE, FEATURE, padding=1)
            for layer in (context.before, context.after)
        )
        self._inner = ByteContext(context.inner) if context.inner else None
        # A transposed convolution is a 1x1 one that makes all four of its outputs side by side.
        weight = up.weight.permute(2, 3, 1, 0).flatten(0, 2)[..., None, None]
        self._up = ByteConv(weight, _bias(up).repeat(4), FEATURE, (2 * STEP, SIGNED_ZERO))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        coarse = self._down(features)
        coarse = self._before.plus_input(coarse)
        coarse = self._inner(coarse) if self._inner else coarse
        coarse = self._after.plus_input(coarse)
        byte_steps.add_detail(len(coarse), self._up(coarse), features)
        return features


class ByteStreamNet:
    """It takes one frame at a time, and keeps nothing between frames."""

    def __init__(self, network: StreamNet, boldness: float) -> None:
        filters = network.filters
        self._analysis = ByteConv(
            filters.band_kernels(), None, (1.0, 0), SIGNED, padding=1, balanced=filters.masks.bool()
        )
        stems = (network.from_mismatch, network.from_pilot, network.from_clues, network.from_bands)
        weight = torch.cat([layer.weight for layer in stems], 1)
        zeros = torch.full((weight.shape[1],), FEATURE_ZERO)
        zeros[CLUES:ENERGIES] = SIGNED_ZERO
        self._stem = ByteConv(weight, network.from_bands.bias, (STEP, zeros), FEATURE)
        self._inputs, self._context = weight.shape[1], ByteContext(network.context)
        # One convolution makes all that is decided, each part scaled to fill a byte.
        heads = [
            (network.temporal_gates, 255 / 6, 255 / 2),
            (network.extras, 127, 128),
            (network.spatial_gates, 1 / SCORE_STEP, 128 + boldness * BOLDEST_SHIFT / SCORE_STEP),
        ]
        weight = torch.cat([layer.weight * scale for layer, scale, _ in heads])
        bias = torch.cat([_bias(layer) * scale + zero for layer, scale, zero in heads])
        self._heads = ByteConv(weight, bias, FEATURE, (1.0, 0))
        self._own_weight = np.float32(network.own_weight.item())
        self._synthesis = ByteConv(filters.synthesis, None, SIGNED, None)

    def __call__(self, luma: Tensor, chroma: Tensor, state: State | None, flow: Tensor) -> State:
        rows, columns = (side // BLOCK_SIDE for side in luma.shape[2:])

        def empty(channels: int, dtype: type = np.uint8) -> np.ndarray:
            return np.empty((rows, columns, channels), dtype)

        noisy, pixels = (array_of(luma[0]), array_of(chroma[0])), empty(BLOCK_CHANNELS)
        if state is None:
            past = (*noisy, np.zeros((rows, columns, HIDDEN_CHANNELS), np.float32), pixels)
            flow = torch.zeros_like(flow)
        else:
            past = tuple(array_of(part[0]) for part in state)  # type: ignore[assignment]
        mismatch, inputs = empty(BLOCK_CHANNELS, np.float32), empty(self._inputs)
        given = (*noisy, *past, flow[0].contiguous().numpy())
        byte_steps.compare(rows, *given, pixels, mismatch, inputs)
        bands = self._analysis(pixels)
        byte_steps.add_energies(rows, bands, inputs)
        decisions = self._heads(self._context(self._stem(inputs)))
        bands[0] = bands[:, 0] = SIGNED_ZERO
        byte_steps.keep_noise(rows, decisions, inputs, self._own_weight, bands)
        result = (*map(np.empty_like, noisy), empty(HIDDEN_CHANNELS, np.float32))
        found = (self._synthesis(bands), mismatch, decisions)
        byte_steps.conclude(rows, *noisy, *found, *result)
        return State(*map(tensor_of, (*result, pixels)))


def _bias(layer: nn.Conv2d | nn.ConvTranspose2d) -> Tensor:
    assert layer.bias is not None
    return layer.bias
