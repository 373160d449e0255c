"""Estimating how noisy a picture is, from the picture alone.

The figure is the sigma of the white RGB noise that would be as strong as the noise found, at
wavelengths of 4 to 10 pixels. Demosaicing and compression empty the highest frequencies, so the
usual estimators, which look there, find far too little.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.colour import BT709, rgb_to_yuv_matrix
from streamdenoise.frames import transform
from streamdenoise.models.transforms import cosines

BLOCK = 8
# Of a block's cosines, from low to high: one half of the band finds the flat blocks, helped by the
# lowest ones, and the other half measures them. Choosing and measuring by the same would be biased.
CHOOSING, MEASURING = [1, *range(2, 32, 2)], list(range(3, 16, 2))
FLATTEST_SHARE = 0.2
CHROMA_SHARE = 0.25
# Noise is measured at these many brightnesses. Texture can inflate one, so each is held near the
# whole picture's figure.
BRIGHTNESSES, FEWEST_BLOCKS, MOST_SPREAD = 8, 60, 1.5
# How much of each new frame's estimate enters the running one.
FOLLOWING_RATE = 0.3

TO_UNIT_YUV = rgb_to_yuv_matrix(BT709, full_range=True) * [1, 1, 1, 0]
TO_UNIT_YUV /= np.linalg.norm(TO_UNIT_YUV, axis=1, keepdims=True)


class NoiseTracker:
    """Follows the noise of a video as the light changes."""

    def __init__(self) -> None:
        self._curve: Tensor | None = None

    def follow(self, picture: Tensor, *, afresh: bool) -> Tensor:
        """The sigma at each pixel of the next (1, channels, height, width) picture."""
        curve = noise_curve(picture)
        self._curve = (
            curve if afresh or self._curve is None else self._curve.lerp(curve, FOLLOWING_RATE)
        )
        place = (local_mean(picture.mean(1, keepdim=True), 5) * BRIGHTNESSES - 0.5).clamp_(
            0, BRIGHTNESSES - 1.001
        )
        below = place.long()
        return self._curve[below].lerp_(self._curve[below + 1], place - below)


def noise_curve(picture: Tensor) -> Tensor:
    """The sigma at each of BRIGHTNESSES, in the units of the picture, which spans 0 to 1."""
    if min(picture.shape[2:]) < 2 * BLOCK:
        return picture.new_zeros(BRIGHTNESSES)
    brightness = picture.mean(1, keepdim=True)
    if picture.shape[1] == 1:
        return _variances(picture, brightness).sqrt()
    luma = _variances(unit_luma(picture), brightness)
    # Chroma is mostly stored at half size. Halving also halves white noise, which this undoes.
    halved = functional.avg_pool2d(picture, 2)
    chroma = _variances(
        transform(halved[0], 2 * TO_UNIT_YUV[1:])[None], halved.mean(1, keepdim=True)
    )
    return luma.lerp(chroma, CHROMA_SHARE).sqrt()


def unit_luma(picture: Tensor) -> Tensor:
    """A new plane of luma, scaled so that white noise keeps its sigma."""
    return (
        picture.clone() if picture.shape[1] == 1 else transform(picture[0], TO_UNIT_YUV[:1])[None]
    )


def local_mean(values: Tensor, window: int) -> Tensor:
    values = functional.pad(values, [window // 2] * 4, mode="replicate")
    height, width = (side - window + 1 for side in values.shape[2:])
    rows = sum((values[..., i : i + height, :] for i in range(1, window)), values[..., :height, :])
    total = sum((rows[..., i : i + width] for i in range(1, window)), rows[..., :width])
    return total / window**2


def _variances(planes: Tensor, brightness: Tensor) -> Tensor:
    kernels = cosines(BLOCK, lapped=False)[CHOOSING + MEASURING, None].to(planes.device)
    # Blocks straddle the codec's own, so that its blockiness counts as the noise that it is.
    shifted: Any = (..., *(slice(min(BLOCK // 2, side - BLOCK), None) for side in planes.shape[2:]))
    energy = (
        functional.conv2d(planes[shifted].transpose(0, 1), kernels, stride=BLOCK)
        .square()
        .mean(0)
        .flatten(1)
    )
    roughness, noise = energy[: len(CHOOSING)].mean(0), energy[len(CHOOSING) :].mean(0)
    level = functional.avg_pool2d(brightness[shifted], BLOCK).flatten()
    # Black bars and blown highlights hold no noise, and say nothing of the rest.
    alive = roughness > 1e-9
    roughness, noise, level = roughness[alive], noise[alive], level[alive]
    if not len(noise):
        return planes.new_zeros(BRIGHTNESSES)

    def in_flattest(among: Tensor) -> Tensor:
        count = max(round(int(among.sum()) * FLATTEST_SHARE), 1)
        return noise[among][roughness[among].topk(count, largest=False).indices].mean()

    bins = (level * BRIGHTNESSES).long().clamp(0, BRIGHTNESSES - 1)
    overall = in_flattest(bins >= 0)
    members = [bins == index for index in range(BRIGHTNESSES)]
    found = [in_flattest(among) if among.sum() >= FEWEST_BLOCKS else overall for among in members]
    return torch.stack(found).clamp(overall / MOST_SPREAD**2, overall * MOST_SPREAD**2)
