"""The stream model: a small U-Net steers a spatial and a temporal filter.

The U-Net never paints pixels. It looks at how much energy each frequency band holds and sets two
kinds of gate: how much of each band of the frame is noise, and how much of each band to take from
the previous output instead. Multiplying by gates is what lets so small a network cope with every
noise level. The temporal gates blend in an orthonormal basis and lie in [0, 1], so the recursion
cannot amplify anything, however long it runs.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamdenoise.models.blocks import BLOCK_CHANNELS, BLOCK_SIDE, pack, unpack
from streamdenoise.models.fused import add_conv
from streamdenoise.models.transforms import block_dct, lapped_dct, plane_masks
from streamdenoise.temporal.warp import warp

# The outermost blocks lack neighbours and come out wrong: callers pad by this many pixels.
MARGIN = BLOCK_SIDE
HIDDEN_CHANNELS = 4
# 8-bit levels in one unit of the features, which keeps them near unit size.
LEVELS_PER_UNIT = 16
# A gate goes from shut to open over six units of its score.
BOLDEST_SHIFT = 1.5


class State(NamedTuple):
    """One frame's result, and all that the next frame needs. Values are float32 8-bit levels."""

    luma: Tensor
    chroma: Tensor
    hidden: Tensor
    noisy: Tensor


class Context(nn.Module):
    """A U-Net with additive skips. Its finest level only passes through, to save time."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        outer, width = widths[:2]
        self.down = nn.Conv2d(outer, width, 2, stride=2)
        self.before = nn.Conv2d(width, width, 3, padding=1)
        self.inner = Context(widths[1:]) if len(widths) > 2 else nn.Identity()
        self.after = nn.Conv2d(width, width, 3, padding=1)
        self.up = nn.ConvTranspose2d(width, outer, 2, stride=2)

    def forward(self, features: Tensor) -> Tensor:
        coarse = self.down(features).relu_()
        coarse = self.inner(add_conv(coarse, self.before, coarse, relu=True))
        coarse = add_conv(coarse, self.after, coarse, relu=True)
        result: Tensor = self.up(coarse).add_(features).relu_()
        return result


class StreamNet(nn.Module):
    to_dct: Tensor
    from_dct: Tensor
    masks: Tensor
    averages: Tensor

    def __init__(self, bands: int = 48, widths: Sequence[int] = (24, 32, 48)) -> None:
        super().__init__()
        self.shape = {"bands": bands, "widths": list(widths)}
        self.size_multiple = BLOCK_SIDE * 2 ** (len(widths) - 1)
        self.analysis = nn.Parameter(lapped_dct(bands))
        # The synthesis starts as the analysis reversed, and answers in the block DCT's basis.
        reverse = torch.einsum("kc,bcyx->kbyx", block_dct(), lapped_dct(bands).flip(2, 3))
        self.synthesis = nn.Parameter(-0.5 * reverse.contiguous())
        self.from_bands = nn.Conv2d(bands, widths[0], 1)
        self.from_mismatch = nn.Conv2d(BLOCK_CHANNELS, widths[0], 1, bias=False)
        self.from_clues = nn.Conv2d(HIDDEN_CHANNELS + 4, widths[0], 1, bias=False)
        self.context = Context(widths)
        self.spatial_gates = nn.Conv2d(widths[0], bands, 1)
        self.temporal_gates = nn.Conv2d(widths[0], BLOCK_CHANNELS, 1)
        self.extras = nn.Conv2d(widths[0], HIDDEN_CHANNELS + 3, 1)
        self.own_weight = nn.Parameter(torch.full((bands,), -1.0))
        for head in (self.spatial_gates, self.temporal_gates, self.extras):
            head.weight.data *= 0.1
        self.register_buffer("masks", plane_masks(), persistent=False)
        for name, matrix in {
            "to_dct": block_dct() / LEVELS_PER_UNIT,
            "from_dct": block_dct().T * LEVELS_PER_UNIT,
            "averages": self.masks / self.masks.sum(1, keepdim=True),
        }.items():
            self.register_buffer(name, matrix.contiguous()[..., None, None], persistent=False)

    def forward(
        self,
        noisy: Tensor,
        state: State | None,
        flow: Tensor | None,
        known: Tensor | None = None,
        boldness: float = 0,
    ) -> State:
        """Denoise packed frames, helped by the `state` of the frames before, if there are any.

        `flow` is None when nothing moved. `known` marks the samples of a batch whose state counts.
        `boldness`, from 0 to 1, has more of what is doubtful taken for noise.
        """
        if state is None:
            hidden = noisy.new_zeros(len(noisy), HIDDEN_CHANNELS, *noisy.shape[2:])
            mismatch, change = torch.zeros_like(noisy), torch.zeros_like(hidden[:, :1])
        else:
            luma, chroma, hidden, previous = state
            if flow is not None:
                luma = warp(luma, flow, bicubic=True)
                chroma, hidden = warp(chroma, flow), warp(hidden, flow)
            mismatch = pack(luma, chroma) - noisy
            # An encoder that skips a block repeats its noise, which averaging cannot then remove.
            change = functional.conv2d((noisy - previous).abs_(), self.averages[:1] / 16).sqrt()
            if known is not None:
                mismatch, hidden, change = (x * known for x in (mismatch, hidden, change))
        correction, hidden = self._correct(noisy, mismatch, hidden, change, boldness)
        return State(*unpack(correction.float().add_(noisy)), hidden.float(), noisy)

    def _correct(
        self, noisy: Tensor, mismatch: Tensor, hidden: Tensor, change: Tensor, boldness: float
    ) -> tuple[Tensor, Tensor]:
        # Half precision cannot hold pixel values exactly, so whatever reads them stays float32.
        with torch.autocast(noisy.device.type, enabled=False):
            bands = functional.conv2d(noisy, self._band_filters(), padding=1)[..., 1:, 1:]
            means = functional.conv2d(noisy, self.averages / 64, self.masks.new_full((3,), -2))
        bands[..., -1, :] = bands[..., -1] = 0
        mismatch = functional.conv2d(mismatch, self.to_dct)
        bands = bands.to(mismatch.dtype)
        energy = bands.abs()
        clues = torch.cat([x.permute(0, 2, 3, 1) for x in (hidden, means, change)], 3)
        features = add_conv(self.from_bands(energy), self.from_mismatch, mismatch.abs())
        features = add_conv(features, self.from_clues, clues.permute(0, 3, 1, 2), relu=True)
        features = self.context(features)

        own_weight = self.own_weight.to(energy.dtype)[:, None, None]
        bias = cast(Tensor, self.spatial_gates.bias) + boldness * BOLDEST_SHIFT
        scores = functional.conv2d(features, self.spatial_gates.weight, bias)
        is_noise = _gate(scores.addcmul_(energy, own_weight))
        spatial = functional.conv2d(is_noise.mul_(bands), self.synthesis, padding=1)[..., :-1, :-1]
        extras = self.extras(features)
        spatial[:, :3] += extras[:, HIDDEN_CHANNELS:]
        correction = spatial.lerp(mismatch, _gate(self.temporal_gates(features)))
        correction = functional.conv2d(correction, self.from_dct)
        hidden = extras[:, :HIDDEN_CHANNELS].contiguous(memory_format=torch.channels_last)
        return correction, hidden.tanh_()

    def _band_filters(self) -> Tensor:
        """The analysis with no response to a flat picture of any colour."""
        means = self.analysis.mean((2, 3)) @ self.averages.flatten(1).T @ self.masks
        return (self.analysis - means[..., None, None]) / LEVELS_PER_UNIT


def _gate(scores: Tensor) -> Tensor:
    return functional.hardsigmoid(scores, inplace=not scores.requires_grad)
