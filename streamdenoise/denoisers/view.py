"""Frames of any format as the 4:2:0 that stream models see, and back again.

Grey gets neutral chroma, RGB becomes YUV, and finer chroma is averaged down and gets its own detail
back afterwards. Nothing is rounded until the end, so depth is kept too.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from streamdenoise.colour import BT709, inverse, rgb_to_yuv_matrix
from streamdenoise.denoisers import rgb_steps
from streamdenoise.denoisers.canvas import Canvas
from streamdenoise.denoisers.chroma import coarsened, with_fine_detail
from streamdenoise.frames import FrameFormat, Planes, chosen, signed, transform
from streamdenoise.models.stream import MARGIN

RGB_TO_YUV = rgb_to_yuv_matrix(BT709, full_range=True) / [255, 255, 255, 1]
YUV_TO_RGB = inverse(RGB_TO_YUV)
# The kernels take up to sixteen blocks at a time.
WIDTH_MULTIPLE = 64


class Seen(NamedTuple):
    """`luma` and `chroma` have mirrored margins, and last only until the next frame is seen."""

    frame: Planes
    luma: Tensor
    chroma: Tensor
    # The chroma at its own size, if that is finer than 4:2:0.
    full_chroma: Tensor | None


class View:
    def __init__(self, frame_format: FrameFormat, multiple: int, device: torch.device) -> None:
        self.format = frame_format
        height, width = frame_format.height, frame_format.width
        sides = zip((height, width), (multiple, max(multiple, WIDTH_MULTIPLE)), strict=True)
        down, across = (-(-(side + 2 * MARGIN) // n) * n for side, n in sides)
        self.size = down, across
        self._luma = Canvas(1, (height, width), (down, across), MARGIN, device)
        halved = (-(-height // 2), -(-width // 2))
        self._chroma = Canvas(2, halved, (down // 2, across // 2), MARGIN // 2, device)
        self._to_420 = (2 // frame_format.chroma_step[0], 2 // frame_format.chroma_step[1])
        self._rgb_in_kernels = rgb_steps.suits_kernels(frame_format, device)
        scale = frame_format.samples_per_level
        self._matrices = RGB_TO_YUV / [scale, scale, scale, 1], YUV_TO_RGB * scale

    def see(self, frame: Planes) -> Seen:
        full_chroma = self._load(frame)
        return Seen(frame, self._luma.mirror(), self._chroma.mirror(), full_chroma)

    def restore(self, seen: Seen, luma: Tensor, chroma: Tensor, strength: float) -> Planes:
        if strength < 1:
            luma = seen.luma.float().lerp(luma, strength)
            chroma = seen.chroma.float().lerp(chroma, strength)
        frame = seen.frame
        if self.format.layout == "grey":
            return self._colourless_result(frame, luma)
        if not luma.is_cpu:
            # Making both saves waiting for the answer.
            both = self._colourless_result(frame, luma), self._colour_result(seen, luma, chroma)
            return tuple(map(functools.partial(chosen, self._is_colourless(frame)), *both))
        # A glance at some rows settles it for nearly every frame that has colour.
        if self._is_colourless(tuple(x[::64] for x in frame)) and self._is_colourless(frame):
            return self._colourless_result(frame, luma)
        return self._colour_result(seen, luma, chroma)

    def _colour_result(self, seen: Seen, luma: Tensor, chroma: Tensor) -> Planes:
        if self._rgb_in_kernels:
            # The result's own margins are not to be trusted.
            chroma = self._chroma.mirror(chroma.clone())
            return rgb_steps.restored(seen.frame, self._matrices, seen.chroma, luma, chroma)
        luma, chroma = self._luma.crop(luma), self._chroma.crop(chroma)
        if seen.full_chroma is not None:
            coarse = self._chroma.crop(seen.chroma)
            chroma = with_fine_detail(seen.full_chroma, coarse, chroma, self._to_420)
        if self.format.layout == "rgb":
            rgb = transform(torch.cat([luma[0], chroma[0]]), YUV_TO_RGB)
            return self.format.to_samples(rgb[None])
        return self.format.to_samples(luma) + self.format.to_samples(chroma)

    def _load(self, planes: Planes) -> Tensor | None:
        """Fill the canvases. Returns the chroma at its own size, if that is finer than 4:2:0."""
        to_levels = self.format.to_levels
        if self._rgb_in_kernels:
            rgb_steps.fill_canvases(planes, self._matrices[0], self._luma.whole, self._chroma.whole)
            return None
        if self.format.layout == "rgb":
            yuv = transform(to_levels(planes)[0], RGB_TO_YUV)[None]
            self._luma.inside.copy_(yuv[:, :1])
            full_chroma = yuv[:, 1:]
        else:
            to_levels(planes[:1], out=self._luma.inside)
            if self.format.layout == "grey":
                return None
            if self._to_420 == (1, 1):
                to_levels(planes[1:], out=self._chroma.inside)
                return None
            full_chroma = to_levels(planes[1:])
        self._chroma.inside.copy_(coarsened(full_chroma, self._to_420))
        return full_chroma

    def _is_colourless(self, frame: Planes) -> Tensor:
        """Infrared footage is grey in a colour format, and must not gain a tint."""
        first, *others = map(signed, frame)
        grey = (first if self.format.layout == "rgb" else x[:1, :1] for x in others)
        return torch.stack([(a == b).all() for a, b in zip(others, grey, strict=True)]).all()

    def _colourless_result(self, frame: Planes, luma: Tensor) -> Planes:
        (grey,) = self.format.to_samples(self._luma.crop(luma))
        if self.format.layout == "rgb":
            return (grey,) * 3
        return grey, *(plane.clone() for plane in frame[1:])
