"""`StreamNet` in 8-bit arithmetic, which on an x86 processor is nearly twice as fast.

Only the estimates are bytes. The picture, the mismatch and the blend stay float32, so nothing is
lost from deep footage. Arrays here are (height, width, channels).
"""

import platform
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from streamdenoise.models.fused import conv
from streamdenoise.models.gating import (
    BOLDEST_SHIFT,
    LEVELS_PER_UNIT,
    LOWEST_FEATURE,
    STEP,
    Context,
    energy_of,
)
from streamdenoise.models.stream import State, StreamNet, clues_of, recall

# The bytes that stand for zero, in features and in signed values.
FEATURE_ZERO, SIGNED_ZERO = round(-LOWEST_FEATURE / STEP), 128
# Without VNNI, two products are summed in 16 bits, which larger weights would overflow.
LARGEST_WEIGHT = 63


def has_byte_arithmetic(device: torch.device) -> bool:
    return (
        device.type == "cpu"
        and platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and torch.__version__ >= "2.8"
    )


class ByteConv:
    """`source` and `target` are each a step and a zero. With no target, results are float32."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        source: tuple[float, Any],
        target: tuple[float, int] | None,
        *,
        stride: int = 1,
        padding: int = 0,
        balanced: Tensor | None = None,
    ) -> None:
        self._scales = weight.flatten(1).abs().amax(1).clamp(min=1e-9) / (LARGEST_WEIGHT - 1)
        exact = weight / self._scales[:, None, None, None]
        whole = exact.round() if balanced is None else _rounded_in_balance(exact, balanced)
        self._bias = torch.zeros(len(weight)) if bias is None else bias
        step, zero = source
        if not padding:
            # It costs nothing here, and lets each channel have a zero of its own.
            offsets = (whole.sum((2, 3)) * zero).sum(1)
            self._bias, zero = self._bias - offsets * self._scales * step, 0
        self._source = (step, zero)
        self._geometry = ([stride] * 2, [padding] * 2, [1, 1], 1)
        self._target = (*target, None) if target else (1.0, 0, torch.float32)
        self._weight = torch.ops.onednn.qconv_prepack(
            whole.to(torch.int8).contiguous(), self._scales, step, zero, *self._geometry, None
        )
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, values: np.ndarray, limits: tuple[float, float] | None = None) -> np.ndarray:
        clamp = ("hardtanh", list(limits), None) if limits else ("none", [], None)
        rest = (self._bias, *self._geometry, *self._target, *clamp)
        return _array(torch.ops.onednn.qconv2d_pointwise(*self._operands(values), *rest))

    def onto(self, total: np.ndarray, step: float, zero: int, values: np.ndarray) -> np.ndarray:
        """Adds to the bytes `total`, in place."""
        adding: Any = (step, zero, "sum", None, None, [], None)
        rest = (_tensor(total), self._bias, *self._geometry, *self._target, *adding)
        return _array(torch.ops.onednn.qconv2d_pointwise.binary(*self._operands(values), *rest))

    def _operands(self, values: np.ndarray) -> tuple[Any, ...]:
        return _tensor(values), *self._source, self._weight, self._scales, self._zeros


FEATURE, SIGNED = (STEP, FEATURE_ZERO), (STEP, SIGNED_ZERO)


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
        coarse = self._before.onto(coarse.copy(), *FEATURE, coarse)
        coarse = self._inner(coarse) if self._inner else coarse
        coarse = self._after.onto(coarse.copy(), *FEATURE, coarse)
        detail = self._up(coarse).reshape(*coarse.shape[:2], 2, -1).swapaxes(1, 2)
        rows, detail = _rows(features), _as_items(detail).copy().view(np.uint8)
        cv2.addWeighted(rows, 1, detail.reshape(rows.shape), 2, -2 * SIGNED_ZERO, rows)
        return features


class ByteStreamNet:
    """It takes one frame at a time, and overwrites it."""

    def __init__(self, network: StreamNet, boldness: float) -> None:
        self._network, filters = network, network.filters
        masks, pixels = filters.masks.bool(), (1.0, 0)
        self._analysis = ByteConv(
            filters.band_kernels(), None, pixels, SIGNED, padding=1, balanced=masks
        )
        self._change = ByteConv(filters.averages[:1] / LEVELS_PER_UNIT, None, pixels, None)
        stems = (network.from_bands, network.from_mismatch, network.from_pilot, network.from_clues)
        weight = torch.cat([layer.weight for layer in stems], 1)
        zeros = torch.full((weight.shape[1],), FEATURE_ZERO)
        zeros[-network.from_clues.in_channels :] = SIGNED_ZERO
        self._stem = ByteConv(weight, network.from_bands.bias, (STEP, zeros), FEATURE)
        self._context = ByteContext(network.context)
        # A gate is a sixth of its score, plus a half, within 0 and 1.
        spatial, temporal, extras = network.spatial_gates, network.temporal_gates, network.extras
        self._own_weight = float(network.own_weight) / 6
        bias = (_bias(spatial) + boldness * BOLDEST_SHIFT) / 6 + 0.5
        bias += self._own_weight * LOWEST_FEATURE
        self._spatial_gates = ByteConv(spatial.weight / 6, bias, FEATURE, (1 / 255, 0))
        bias = _bias(temporal) / 6 + 0.5
        self._temporal_gates = ByteConv(temporal.weight / 6, bias, FEATURE, None)
        self._extras = ByteConv(extras.weight, extras.bias, FEATURE, None)
        self._synthesis = ByteConv(filters.synthesis, None, SIGNED, None)
        self._energies, self._signed_energies = (
            (energy_of((torch.arange(256) - zero) * STEP) / STEP + FEATURE_ZERO)
            .round()
            .byte()
            .numpy()
            for zero in (0, SIGNED_ZERO)
        )

    def __call__(self, noisy: Tensor, state: State | None, flow: Tensor | None) -> State:
        network, shape = self._network, _array(noisy).shape
        pixels = _bytes(_array(noisy), 1, 0)
        warped, hidden, previous = recall(noisy, state, flow)
        before = _rows(pixels if state is None else _array(previous))
        change = self._change(cv2.absdiff(_rows(pixels), before).reshape(shape))
        pilot = conv((network.pilot_dct, None), warped)
        mismatch = network.filters.to_dct(warped - noisy if state is None else warped.sub_(noisy))
        bands = self._analysis(pixels)[1:, 1:]
        bands[-1] = bands[:, -1] = SIGNED_ZERO
        energy = cv2.LUT(_rows(bands), self._signed_energies).reshape(bands.shape)
        clues = _bytes(_array(clues_of(hidden, mismatch, _tensor(change))), *SIGNED)
        inputs = [energy, self._energy_of(mismatch), self._energy_of(pilot), clues]
        features = self._context(self._stem(_side_by_side(inputs)))

        is_noise = self._spatial_gates.onto(energy, self._own_weight * STEP, 0, features)
        result = network.conclude(
            noisy,
            _tensor(self._synthesis(_gated(bands, is_noise))),
            mismatch,
            _tensor(self._temporal_gates(features, (0.0, 1.0))),
            _tensor(self._extras(features, (-1.0, 1.0))),
        )
        return State(*result, _tensor(pixels))

    def _energy_of(self, coefficients: Tensor) -> np.ndarray:
        values = _array(coefficients)
        sizes = cv2.convertScaleAbs(_rows(values), alpha=1 / STEP)
        return cv2.LUT(sizes, self._energies, sizes).reshape(values.shape)


def _gated(bands: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """Their product, with a row of zeros above it and a column to its left."""
    height, width, channels = bands.shape
    padded = np.empty((height + 1, width + 1, channels), np.uint8)
    padded[0] = padded[:, 0] = SIGNED_ZERO
    signed, halved = (_rows(bands) ^ SIGNED_ZERO).view(np.int8), _rows(gates)
    halved >>= 1
    cv2.multiply(signed, halved.view(np.int8), signed, 1 / 127)
    np.bitwise_xor(signed.view(np.uint8), SIGNED_ZERO, out=_rows(padded[1:, 1:]))
    return padded


def _rounded_in_balance(exact: Tensor, masks: Tensor) -> Tensor:
    """Whole numbers that still sum to zero over each plane, so that flat areas give no band."""
    whole = exact.floor()
    for mask in masks:
        remainders = (exact - whole)[:, mask]
        ranks = remainders.flatten(1).argsort(descending=True).argsort()
        rounded_up = ranks < remainders.flatten(1).sum(1, keepdim=True).round()
        whole[:, mask] += rounded_up.reshape(remainders.shape)
    return whole


def _bytes(values: np.ndarray, step: float, zero: int) -> np.ndarray:
    rows = cv2.addWeighted(_rows(values), 1 / step, _rows(values), 0, zero, dtype=cv2.CV_8U)
    return rows.reshape(values.shape)


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    joined = np.rec.fromarrays([_as_items(part) for part in parts])
    return np.asarray(joined)[..., None].view(np.uint8)


def _as_items(values: np.ndarray) -> np.ndarray:
    """NumPy copies each short run along the last axis far faster as a single item."""
    return values.view(f"V{values.shape[-1]}")[..., 0]


def _bias(layer: nn.Conv2d | nn.ConvTranspose2d) -> Tensor:
    assert layer.bias is not None
    return layer.bias


def _rows(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def _array(values: Tensor) -> np.ndarray:
    return values[0].permute(1, 2, 0).numpy()


def _tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values)[None].permute(0, 3, 1, 2)
