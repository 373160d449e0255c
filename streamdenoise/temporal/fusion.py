"""Temporal fusion: each noisy frame averaged with its neighbours, wherever they match it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from streamdenoise.temporal.chains import chained_flows, reversed_flow
from streamdenoise.temporal.flow import motion_between, pyramid_of
from streamdenoise.temporal.noise import NoiseTracker, noise_curve, unit_luma
from streamdenoise.temporal.resampling import local_mean, pooled, resized
from streamdenoise.temporal.warp import warp_in_blocks

# A neighbour is compared over this many half-size pixels each way: by the power of its difference
# in luma, which shows misplaced detail, and by the mean difference in each colour, which shows a
# faint object or a change of light. Both count in units of what noise alone would give.
MATCH_WINDOW = 5
POWER_ALLOWANCE, POWER_PENALTY, MEAN_PENALTY = 0.15, 1.5, 0.06
# Even clean video is rounded to whole levels.
LEAST_SIGMA = 0.5 / 255


class Fused(NamedTuple):
    """Float32 (1, channels, height, width) pictures, and the sigma left at each pixel."""

    original: Tensor
    picture: Tensor
    sigma: Tensor


@dataclass
class _Neighbour:
    picture: Tensor
    sigma: Tensor
    # The noise measured in this picture alone, if it was.
    curve: Tensor | None
    pyramid: list[Tensor]
    # The flow to the frame before (-1) and after (1). There is none across a cut.
    flows: dict[int, Tensor]


class Fusion:
    """Gives each frame back `radius` frames later. A `sigma` overrides the estimated one."""

    def __init__(self, radius: int, sigma: float | None = None) -> None:
        self._radius, self._sigma = radius, sigma
        self._noise = NoiseTracker()
        self._window: list[_Neighbour] = []
        self._waiting = 0

    def push(self, picture: Tensor) -> list[Fused]:
        pyramid, flows = _pyramid(picture) if self._radius else [], {}
        if self._window and self._radius:
            last = self._window[-1]
            back = motion_between(pyramid, last.pyramid, thorough=True)
            if not back.cut:
                flows[-1] = back.flow
                last.flows[1] = reversed_flow(flows[-1])
        if self._sigma is None:
            sigma = self._noise.follow(picture, afresh=not flows)
        else:
            sigma = torch.full_like(picture[:, :1], self._sigma)
        self._window.append(_Neighbour(picture, sigma, self._noise.latest, pyramid, flows))
        del self._window[: -2 * self._radius - 1]
        self._waiting += 1
        return [self._next()] if self._waiting > self._radius else []

    def flush(self) -> list[Fused]:
        results = [self._next() for _ in range(self._waiting)]
        self._window.clear()
        return results

    def _next(self) -> Fused:
        index = len(self._window) - self._waiting
        self._waiting -= 1
        picture, sigma = self._window[index].picture, self._window[index].sigma
        differences = [warped.sub_(picture) for warped in self._warped_neighbours(index)]
        if not differences:
            return Fused(picture, picture, sigma)
        variance = pooled(sigma).clamp_(min=LEAST_SIGMA).square_()
        weights = torch.cat([_weight(difference, variance) for difference in differences], 1)
        weights = resized(weights, *picture.shape[2:])
        total = weights.sum(1, keepdim=True).add_(1)
        fused = picture.clone()
        for difference, weight in zip(differences, (weights / total).split(1, 1), strict=True):
            fused.addcmul_(difference, weight)
        averaged_away = 1 - (weights.square().sum(1, keepdim=True) + 1) / total.square()
        # An encoder that skips blocks repeats their noise, which averaging then leaves in place.
        # So the weights only say where noise went; how much went is measured.
        curve = self._window[index].curve
        curves = (noise_curve(picture) if curve is None else curve, noise_curve(fused))
        before, after = (curve.square().mean() for curve in curves)
        achieved = ((1 - after / (before + 1e-12)) / (averaged_away.mean() + 1e-6)).clamp(0, 1)
        return Fused(picture, fused, sigma * (1 - achieved * averaged_away).sqrt_())

    def _warped_neighbours(self, index: int) -> Iterator[Tensor]:
        steps = [neighbour.flows for neighbour in self._window]
        for offset, flow in chained_flows(steps, index, self._radius, self._radius):
            yield warp_in_blocks(self._window[index + offset].picture, flow)


def _pyramid(picture: Tensor) -> list[Tensor]:
    height, width = (-(-side // 4) * 4 for side in picture.shape[2:])
    return pyramid_of(resized(picture.mean(1, keepdim=True), height, width).mul_(255))


def _weight(difference: Tensor, variance: Tensor) -> Tensor:
    """At half size: from 1, where a neighbour matches, towards 0 at an occlusion."""
    # A difference holds two frames' noise. Halving the size leaves a quarter of that.
    power = local_mean(pooled(unit_luma(difference).square_()) / (2 * variance), MATCH_WINDOW)
    mean = local_mean(pooled(difference), MATCH_WINDOW).square_().mean(1, keepdim=True)
    mean *= 2 * MATCH_WINDOW**2 / variance
    return (POWER_PENALTY * (POWER_ALLOWANCE - power).clamp_(max=0) - MEAN_PENALTY * mean).exp_()
