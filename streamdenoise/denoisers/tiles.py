"""Running a frame model on pictures of any size, in tiles where memory demands it."""

import math
import timeit
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.devices import fastest_precision, running_in
from streamdenoise.models.frame import FrameNet
from streamdenoise.models.strips import spans_of

CPU_BUDGET_BYTES = 1_500_000_000
# About this many of the widest layer's outputs exist at once.
LIVE_LAYERS = 5
TIMED_SIDE = 96


def affordable_pixels(network: FrameNet, device: torch.device) -> int:
    on_cuda = device.type == "cuda"
    budget = torch.cuda.mem_get_info(device)[0] // 2 if on_cuda else CPU_BUDGET_BYTES
    sample_bytes = fastest_precision(device, wide_range=True).itemsize
    return budget // (network.widest * LIVE_LAYERS * sample_bytes)


def seconds_per_pixel(network: FrameNet) -> float:
    """Timed on a small picture on the CPU: the better of two runs, as the first warms up."""
    picture = torch.full((1, network.channels, TIMED_SIDE, TIMED_SIDE), 0.5)
    pixels = TIMED_SIDE**2
    runs = timeit.repeat(
        lambda: run_tiled(network, picture, picture[:, :1], pixels), number=1, repeat=2
    )
    return min(runs) / pixels


def run_tiled(network: FrameNet, pictures: Tensor, sigma: Tensor, most_pixels: int) -> Tensor:
    """Tiles overlap by the network's whole reach, so they agree with one run over everything."""
    height, width = pictures.shape[2:]
    multiple = network.size_multiple
    padding = [0, -width % multiple, 0, -height % multiple]
    pictures, sigma = (functional.pad(x, padding, mode="replicate") for x in (pictures, sigma))
    overlap = -(-network.reach // multiple) * multiple
    side = max(math.isqrt(most_pixels) - 2 * overlap, overlap)
    if height * width <= most_pixels:
        side = max(pictures.shape[2:])
    result = torch.empty_like(pictures)
    spans = [spans_of(length, side, overlap, multiple) for length in pictures.shape[2:]]
    for (rows, seen_rows, kept_rows), (columns, seen_columns, kept_columns) in product(*spans):
        seen = (..., seen_rows, seen_columns)
        tile = pictures[seen].contiguous(memory_format=torch.channels_last)
        with running_in(fastest_precision(tile.device, wide_range=True), tile.device):
            result[..., rows, columns] = network(tile, sigma[seen])[..., kept_rows, kept_columns]
    return result[..., :height, :width]
