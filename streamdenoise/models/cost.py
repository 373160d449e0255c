"""A network's size, and the arithmetic that it needs."""

from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from streamdenoise.models.blocks import BLOCK_CHANNELS, BLOCK_SIDE
from streamdenoise.models.lookahead import OFFSETS, LookaheadNet
from streamdenoise.models.stream import StreamNet
from streamdenoise.models.weights import build_network


def cost_of(architecture: str, shape: dict[str, Any]) -> tuple[int, int]:
    """Parameters, and multiply-adds per pixel."""
    network = build_network(architecture, shape).eval()
    with FlopCounterMode(display=False) as counter:
        side = 256
        blocks = torch.zeros(1, BLOCK_CHANNELS, side // BLOCK_SIDE, side // BLOCK_SIDE)
        still = torch.zeros(1, *blocks.shape[2:], 2)
        if isinstance(network, StreamNet):
            network(blocks, None, still)
        elif isinstance(network, LookaheadNet):
            network.pilot(blocks, None, still)
            network(blocks, blocks, [(offset, blocks) for offset in OFFSETS])
        else:
            side = 8
            network(torch.zeros(1, network.channels, side, side), torch.zeros(1, 1, side, side))
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return parameters, round(counter.get_total_flops() / 2 / side**2)
