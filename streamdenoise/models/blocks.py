"""4:2:0 pictures as grids of blocks, the form in which the stream models see them.

A block is 4x4 luma samples and the 2x2 pairs of U and V beneath them: 24 channels, or six rows of
four values. Moving each row as one 16-byte number is what makes packing cheap.
"""

from typing import Any

import torch
from torch import Tensor

from streamdenoise.kernels.moving import move_blocks, suits_kernels
from streamdenoise.kernels.running import flow_rows, rows_of
from streamdenoise.temporal.warp import warp_with_kornia

BLOCK_SIDE = 4
BLOCK_CHANNELS = 24


def pack(luma: Tensor, chroma: Tensor) -> Tensor:
    """Float32 (batch, 1, H, W) and (batch, 2, H/2, W/2) as (batch, 24, H/4, W/4)."""
    blocks: Tensor = _Pack.apply(luma, chroma)  # type: ignore[no-untyped-call]
    return blocks


def unpack(blocks: Tensor) -> tuple[Tensor, Tensor]:
    planes: tuple[Tensor, Tensor] = _Unpack.apply(blocks)  # type: ignore[no-untyped-call]
    return planes


def warp_and_pack(luma: Tensor, chroma: Tensor, flow: Tensor) -> Tensor:
    """Each block fetched whole from where its own flow vector points."""
    if not suits_kernels(flow):
        return warp_and_pack_in_torch(luma, chroma, flow)
    blocks: Tensor = _WarpAndPack.apply(luma, chroma, flow)  # type: ignore[no-untyped-call]
    return blocks


def warp_and_pack_in_torch(luma: Tensor, chroma: Tensor, flow: Tensor) -> Tensor:
    return pack(
        warp_with_kornia(luma, flow, bicubic=True, in_blocks=True),
        warp_with_kornia(chroma, flow, in_blocks=True),
    )


def _rows_of_planes(luma: Tensor, chroma: Tensor) -> list[Tensor]:
    """Views of shape (batch, blocks down, blocks across, rows in a block)."""
    return [
        _as_rows(plane.permute(0, 2, 3, 1).flatten(2)).unflatten(1, (-1, rows)).transpose(2, 3)
        for plane, rows in ((luma, 4), (chroma, 2))
    ]


def _rows_of_blocks(blocks: Tensor) -> tuple[Tensor, ...]:
    return _as_rows(blocks.permute(0, 2, 3, 1)).tensor_split([4], 3)


def _as_rows(values: Tensor) -> Tensor:
    return values.contiguous().view(torch.complex128)


def _empty(like: Tensor, channels: int, height: int, width: int) -> Tensor:
    return like.new_empty(len(like), height, width, channels).permute(0, 3, 1, 2)


class _Pack(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, luma: Tensor, chroma: Tensor) -> Tensor:
        blocks = _empty(luma, BLOCK_CHANNELS, luma.shape[2] // 4, luma.shape[3] // 4)
        for target, row in zip(_rows_of_blocks(blocks), _rows_of_planes(luma, chroma), strict=True):
            target.copy_(row)
        return blocks

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        return unpack(*gradients)


class _Unpack(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, blocks: Tensor) -> tuple[Tensor, Tensor]:
        height, width = blocks.shape[2:]
        luma = _empty(blocks, 1, height * 4, width * 4)
        chroma = _empty(blocks, 2, height * 2, width * 2)
        for target, row in zip(_rows_of_planes(luma, chroma), _rows_of_blocks(blocks), strict=True):
            target.copy_(row)
        return luma, chroma

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> Tensor:
        return pack(*gradients)


class _WarpAndPack(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, luma: Tensor, chroma: Tensor, flow: Tensor) -> Tensor:
        context.flow = flow
        blocks = _empty(luma, BLOCK_CHANNELS, *flow.shape[1:3])
        for *planes, fractions, target in zip(luma, chroma, flow_rows(flow), blocks, strict=True):
            move_blocks(len(fractions), *map(rows_of, planes), fractions, target.permute(1, 2, 0))
        return blocks

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        # As in `warp`, moving back stands in for the true transpose.
        return *unpack(warp_and_pack(*unpack(*gradients), -context.flow)), None
