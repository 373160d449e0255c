"""Runs a frame model over frames of any format, behind the temporal fusion."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.colour import inverse, rgb_to_yuv_matrix
from streamdenoise.denoisers.chroma import coarsened, refined
from streamdenoise.denoisers.tiles import affordable_pixels, run_tiled
from streamdenoise.frames import FrameFormat, Planes, transform
from streamdenoise.models.frame import FrameNet
from streamdenoise.models.strips import Parts
from streamdenoise.settings import Settings
from streamdenoise.temporal.fusion import Fused, Fusion
from streamdenoise.temporal.resampling import resized

# What stays out of range when averaged over so many pixels each way is picture, not noise.
EXCESS_WINDOW = 8


class FrameDenoiser:
    def __init__(
        self, network: FrameNet, frame_format: FrameFormat, settings: Settings, device: torch.device
    ) -> None:
        self._network, self._format, self._settings = network, frame_format, settings
        self._most_pixels = affordable_pixels(network, device) // settings.jobs
        self._parts = Parts()
        self.delay = settings.radius if settings.temporal else 0
        self._fusion = Fusion(self.delay, None if settings.sigma is None else settings.sigma / 255)
        self._to_unit = _to_unit_matrix(frame_format)

    def push(self, frame: Planes) -> list[Planes]:
        planes = [self._format.to_levels((plane,)) for plane in frame]
        step, shape = self._format.chroma_step, planes[0].shape
        levels = torch.cat(
            [planes[0], *(refined(x, step, shape, "nearest") for x in planes[1:])], 1
        )
        picture = transform(levels[0], self._to_unit)[None]
        return list(map(self._denoise, self._fusion.push(picture)))

    def flush(self) -> list[Planes]:
        return list(map(self._denoise, self._fusion.flush()))

    def _denoise(self, fused: Fused) -> Planes:
        picture, strength = fused.picture, self._settings.strength
        # Networks pull values back into [0, 1], so they are shown the picture without its excess.
        excess = _excess(picture) if self._format.depth else 0
        sigma = fused.sigma * max(strength, 1)
        cleaned = self._run(picture - excess, sigma) + excess
        cleaned = fused.original.lerp(cleaned, min(strength, 1))
        first, *others = transform(cleaned[0], inverse(self._to_unit))[:, None, None]
        planes = [first, *(coarsened(plane, self._format.chroma_step) for plane in others)]
        return tuple(self._format.to_samples(plane)[0] for plane in planes)

    def _run(self, picture: Tensor, sigma: Tensor) -> Tensor:
        if self._network.channels == 1:
            planes = picture.split(1, dim=1)
            return torch.cat([self._tiled(plane, sigma) for plane in planes], 1)
        if picture.shape[1] == 3:
            return self._tiled(picture, sigma)
        # The same noise in all three channels is, in brightness, this much stronger than white.
        colour, sigma = picture.expand(-1, 3, -1, -1), sigma * 3**0.5
        return self._tiled(colour, sigma).mean(1, keepdim=True)

    def _tiled(self, picture: Tensor, sigma: Tensor) -> Tensor:
        pixels = min(self._most_pixels, picture[0, 0].numel())
        return self._parts.attempt(
            lambda parts: run_tiled(self._network, picture, sigma, pixels // parts)
        )


def _to_unit_matrix(frame_format: FrameFormat) -> np.ndarray:
    """From the frame's planes in levels to RGB or grey in [0, 1]."""
    if frame_format.layout == "yuv":
        shares, full_range = frame_format.luma_shares, frame_format.full_range
        return inverse(rgb_to_yuv_matrix(shares, full_range=full_range))
    count = len(frame_format.plane_shapes)
    return np.eye(count, count + 1) / 255


def _excess(picture: Tensor) -> Tensor:
    smooth = functional.avg_pool2d(picture, [min(EXCESS_WINDOW, s) for s in picture.shape[2:]])
    return resized(smooth - smooth.clamp(0, 1), *picture.shape[2:])
