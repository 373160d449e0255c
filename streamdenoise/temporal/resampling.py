"""Resizing and blurring float32 (batch, channels, height, width) pictures.

On a CPU, OpenCV does these to one picture several times faster than torch.
"""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def resized(picture: Tensor, height: int, width: int, mode: str = "bilinear") -> Tensor:
    """`mode` may also be nearest."""
    if not picture.is_cpu or len(picture) > 1:
        return functional.interpolate(picture, (height, width), mode=mode)
    method = cv2.INTER_LINEAR if mode == "bilinear" else cv2.INTER_NEAREST
    size = (width, height)
    return _in_opencv(picture, size, lambda x, out: cv2.resize(x, size, out, 0, 0, method))


def pooled(picture: Tensor, step: tuple[int, int] = (2, 2)) -> Tensor:
    """The mean of each one or two samples, down and across."""
    (height, width), (down, across) = picture.shape[2:], step
    if height % down or width % across:
        return functional.avg_pool2d(picture, step, ceil_mode=True)
    return resized(picture, height // down, width // across)


def local_mean(picture: Tensor, window: int) -> Tensor:
    if not picture.is_cpu:
        padded = functional.pad(picture, [window // 2] * 4, mode="replicate")
        return functional.avg_pool2d(padded, window, 1)
    mean, edges = np.full(window, 1 / window, np.float32), cv2.BORDER_REPLICATE
    return _in_opencv(
        picture,
        (picture.shape[3], picture.shape[2]),
        lambda x, out: cv2.sepFilter2D(x, -1, mean, mean, out, borderType=edges),
    )


def _in_opencv(
    picture: Tensor, size: tuple[int, int], write: Callable[[np.ndarray, np.ndarray], object]
) -> Tensor:
    """The result keeps the picture's layout: interleaved, or plane by plane."""
    channels, (width, height) = picture.shape[1], size
    if channels == 2 == picture.stride(3):
        result = torch.empty(1, height, width, channels)
        write(picture[0].permute(1, 2, 0).numpy(), result[0].numpy())
        return result.permute(0, 3, 1, 2)
    result = torch.empty(1, channels, height, width)
    for plane, target in zip(picture[0].numpy(), result[0].numpy(), strict=True):
        write(plane, target)
    return result


def resized_flow(flow: Tensor, height: int, width: int) -> Tensor:
    return resized(flow.permute(0, 3, 1, 2), height, width).permute(0, 2, 3, 1)
