"""Moving a picture along optical flow."""

from typing import Any

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.kernels.moving import move_plane, suits_kernels
from streamdenoise.kernels.running import flow_rows, rows_of
from streamdenoise.temporal.resampling import resized_flow


def warp(pictures: Tensor, flow: Tensor, *, bicubic: bool = False) -> Tensor:
    """Each pixel fetched from where `flow` points, with the edge repeated beyond the border.

    `pictures` is float32 (batch, up to 4 channels, height, width). `flow` is (batch, any height,
    any width, 2), in fractions of the picture's width and height, on the same device.
    """
    if not pictures.is_cpu:
        return warp_with_kornia(pictures, flow, bicubic)
    warped: Tensor = _OpenCVWarp.apply(pictures, flow, bicubic)  # type: ignore[no-untyped-call]
    return warped


def warp_in_blocks(picture: Tensor, flow: Tensor) -> Tensor:
    """A quicker bicubic `warp` of one picture, moving 4x4 pixels as one if its size allows."""
    height, width = picture.shape[2:]
    if height % 4 or width % 4:
        return warp(picture, flow, bicubic=True)
    flow = resized_flow(flow, height // 4, width // 4)
    if not suits_kernels(flow):
        return warp_with_kornia(picture, flow, bicubic=True, in_blocks=True)
    moved = torch.empty(picture.shape)
    for plane, target in zip(picture[0, :, None], moved[0], strict=True):
        move_plane(height // 4, rows_of(plane), flow_rows(flow[0]), target)
    return moved


def warp_with_kornia(
    pictures: Tensor, flow: Tensor, bicubic: bool = False, *, in_blocks: bool = False
) -> Tensor:
    """`in_blocks` moves the area under each flow vector as one piece."""
    # Kornia takes 0.4 s to import, and the CPU has no use for it.
    from kornia.geometry import remap

    height, width = pictures.shape[2:]
    spreading = "nearest" if in_blocks else "bilinear"
    offsets = functional.interpolate(flow.permute(0, 3, 1, 2), (height, width), mode=spreading)
    x = offsets[:, 0] * width + torch.arange(width, device=flow.device)
    y = offsets[:, 1] * height + torch.arange(height, device=flow.device)[:, None]
    mode = "bicubic" if bicubic else "bilinear"
    return remap(pictures, x, y, mode=mode, padding_mode="border", align_corners=True)


class _OpenCVWarp(torch.autograd.Function):
    """Several times faster on a CPU than `grid_sample`."""

    @staticmethod
    def forward(context: Any, pictures: Tensor, flow: Tensor, bicubic: bool) -> Tensor:
        context.flow = flow
        sources = pictures.detach().permute(0, 2, 3, 1).contiguous()
        height, width = sources.shape[1:3]
        warped = sources.new_empty(sources.shape)
        method = (cv2.INTER_CUBIC if bicubic else cv2.INTER_LINEAR) | cv2.WARP_RELATIVE_MAP
        for source, fractions, target in zip(
            sources.numpy(), flow.numpy(), warped.numpy(), strict=True
        ):
            offsets = cv2.resize(cv2.multiply(fractions, (width, height, 0, 0)), (width, height))
            cv2.remap(source, offsets, None, method, target, cv2.BORDER_REPLICATE)
        return warped.permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        # Flow is smooth, so warping back is close to the true transpose, and far cheaper.
        return warp(gradients[0], -context.flow), None, None
