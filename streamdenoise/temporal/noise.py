"""Estimating how noisy a picture is, from the picture alone.

The figure is the sigma of the white RGB noise that would be as strong as the noise found, at
wavelengths of 4 to 10 pixels. Demosaicing and compression empty the highest frequencies, so the
usual estimators, which look there, find far too little.
"""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamdenoise.colour import BT709, rgb_to_yuv_matrix
from streamdenoise.frames import transform
from streamdenoise.models.transforms import cosines
from streamdenoise.temporal.resampling import local_mean, pooled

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
        # The last picture's own curve.
        self.latest: Tensor | None = None

    def follow(self, picture: Tensor, *, afresh: bool) -> Tensor:
        """The sigma at each pixel of the next (1, channels, height, width) picture."""
        self.latest = curve = noise_curve(picture)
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
    halved = pooled(picture)
    chroma = _variances(
        transform(halved[0], 2 * TO_UNIT_YUV[1:])[None], halved.mean(1, keepdim=True)
    )
    return luma.lerp(chroma, CHROMA_SHARE).sqrt()


def unit_luma(picture: Tensor) -> Tensor:
    """A new plane of luma, scaled so that white noise keeps its sigma."""
    return (
        picture.clone() if picture.shape[1] == 1 else transform(picture[0], TO_UNIT_YUV[:1])[None]
    )


@functools.cache
def _kernels(device: torch.device) -> Tensor:
    return cosines(BLOCK, lapped=False)[CHOOSING + MEASURING].flatten(1).T.to(device)


def _variances(planes: Tensor, brightness: Tensor) -> Tensor:
    # Blocks straddle the codec's own, so that its blockiness counts as the noise that it is.
    shifted: Any = (
        0,
        ...,
        *(slice(min(BLOCK // 2, side - BLOCK), None) for side in planes.shape[2:]),
    )
    blocks, level = (
        x[shifted].unfold(1, BLOCK, BLOCK).unfold(2, BLOCK, BLOCK).reshape(x.shape[1], -1, BLOCK**2)
        for x in (planes, brightness)
    )
    energy, level = (blocks @ _kernels(planes.device)).square_().mean(0), level[0].mean(1)
    roughness, noise = energy[:, : len(CHOOSING)].mean(1), energy[:, len(CHOOSING) :].mean(1)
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
