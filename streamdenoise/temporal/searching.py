"""Giving each block of 4x4 pixels the best of several flows, judged over the blocks around it.

Costs are sums of absolute differences, as (batch, rows, choices, columns).
"""

import functools
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.kernels.memory import Buffer, Variable, runs, span
from streamdenoise.kernels.moving import LUMA, blocks_at, flow_at, moved_blocks, suits_kernels
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.running import flow_rows, kernel, rows_of
from streamdenoise.kernels.values import Value, clamped, constant, picked, total, unzipped, where
from streamdenoise.temporal.warp import warp_with_kornia

# Shifts are searched this many pixels each way.
REACH_ACROSS, REACH_DOWN = 12, 8
# Of two shifts that match alike, the shorter wins: by this share of the cost for each pixel.
SHIFT_COST = 0.015
# So that it does in a flat picture too.
LEAST_COST = 1.0
# In blocks: the sides of the areas over which costs are summed, and how far off a neighbour is.
SEARCH_WINDOW, CHOICE_WINDOW, NEIGHBOUR = 5, 3, 3


def searched(luma: Tensor, other: Tensor) -> Tensor:
    """The best shift by whole pixels. Shapes and units are those of `warp`."""
    (height, width), (shifts, penalties) = luma.shape[2:], _shifts(luma.device)
    padded = functional.pad(other, [REACH_ACROSS] * 2 + [REACH_DOWN] * 2, "replicate")
    flow = luma.new_empty(len(luma), height // 4, width // 4, 2)
    if suits_kernels(flow):
        costs = _room_for_costs(flow, len(shifts))
        for one, two, target in zip(luma, padded, costs, strict=True):
            _shift_costs(len(target), rows_of(one), rows_of(two), target)
        best = _cheapest(costs, penalties, SEARCH_WINDOW)
    else:
        shifted = padded[:, 0].unfold(1, height, 1).unfold(2, width, 1).flatten(1, 2)
        best = _cheapest_in_torch(shifted, luma, penalties, SEARCH_WINDOW)
    found = functional.embedding(best, shifts)
    return torch.stack([found[..., 0] / width, found[..., 1] / height], 3)


def borrowed(flow: Tensor, luma: Tensor, other: Tensor) -> Tensor:
    """The best of a block's own flow, none, and that of a neighbour on each side.

    Flow from a smaller picture is blurred across the edges of moving things, which this mends.
    """
    (rows, columns), far = flow.shape[1:3], 2 * NEIGHBOUR
    padded = functional.pad(flow, [0, 0, *[NEIGHBOUR] * 4])
    corners = [(0, NEIGHBOUR), (far, NEIGHBOUR), (NEIGHBOUR, 0), (NEIGHBOUR, far)]
    others = [padded[:, y : y + rows, x : x + columns] for y, x in corners]
    choices = torch.stack([flow, torch.zeros_like(flow), *others], 1)
    penalties = flow.new_ones(choices.shape[1])
    if suits_kernels(flow):
        costs = _room_for_costs(flow, len(penalties))
        for one, two, flows, target in zip(luma, other, flow_rows(choices), costs, strict=True):
            _flow_costs(rows, rows_of(one), rows_of(two), flows, target)
        best = _cheapest(costs, penalties, CHOICE_WINDOW)
    else:
        repeated = other.expand(-1, len(penalties), -1, -1)
        pictures, flows = repeated.flatten(0, 1)[:, None], choices.flatten(0, 1)
        moved = warp_with_kornia(pictures, flows, bicubic=True, in_blocks=True)
        best = _cheapest_in_torch(moved.reshape(repeated.shape), luma, penalties, CHOICE_WINDOW)
    pairs = torch.view_as_complex(choices).gather(1, best[:, None].long())
    return torch.view_as_real(pairs[:, 0])


@functools.cache
def _shifts(device: torch.device) -> tuple[Tensor, Tensor]:
    """As x and y, and what each multiplies its cost by."""
    reaches = (range(-reach, reach + 1) for reach in (REACH_DOWN, REACH_ACROSS))
    with torch.inference_mode(False):
        shifts = torch.tensor([(x, y) for y, x in product(*reaches)], device=device).float()
        return shifts, 1 + SHIFT_COST * shifts.norm(dim=1)


def _cheapest_in_torch(moved: Tensor, luma: Tensor, penalties: Tensor, window: int) -> Tensor:
    costs = functional.avg_pool2d((moved - luma).abs_(), 4, divisor_override=1)
    costs = functional.avg_pool2d(costs, window, 1, window // 2, divisor_override=1)
    return ((costs + LEAST_COST) * penalties[:, None, None]).argmin(1)


def _room_for_costs(flow: Tensor, choices: int) -> Tensor:
    """Reading runs on past either side."""
    batch, rows, columns, _ = flow.shape
    return torch.empty(batch, rows, choices + 2, columns)[:, :, 1:-1]


def _cheapest(costs: Tensor, penalties: Tensor, window: int) -> Tensor:
    best = torch.empty(costs[:, :, 0].shape, dtype=torch.int32)
    for one, target in zip(costs, best, strict=True):
        _find_cheapest(len(one), one, penalties, window, target)
    return best


@kernel
def _shift_costs(first: Value, end: Value, luma: Buffer, padded: Buffer, costs: Buffer) -> None:
    places, across = list(product(range(4), range(0, 4 * LANES, LANES))), 2 * REACH_ACROSS + 1
    for row in span(first, end):
        for column in runs(costs.shape[2]):
            own = [luma.moved_to(4 * row, 4 * column)[place] for place in places]
            for y in span(0, 2 * REACH_DOWN + 1):
                for x in span(0, across):
                    there = padded.moved_to(4 * row + y, 4 * column + x)
                    errors = [abs(there[place] - a) for place, a in zip(places, own, strict=True)]
                    lines = [total(errors[part::4]) for part in range(4)]
                    costs[row, y * across + x, column] = total(unzipped(lines, 4))


@kernel
def _flow_costs(
    first: Value, end: Value, luma: Buffer, other: Buffer, flows: Buffer, costs: Buffer
) -> None:
    for row in span(first, end):
        for column in runs(costs.shape[2]):
            own = blocks_at(luma, LUMA, row, column)
            for choice in span(0, costs.shape[1]):
                flow = flow_at(flows.at(choice), row, column)
                moved = moved_blocks(other, LUMA, flow, row, column)
                costs[row, choice, column] = total(
                    abs(a - b) for a, b in zip(own, moved, strict=True)
                )


@kernel
def _find_cheapest(
    first: Value, end: Value, costs: Buffer, penalties: Buffer, window: int, best: Buffer
) -> None:
    (rows, choices, columns), reach = costs.shape, window // 2
    for row in span(first, end):
        places = [row + step for step in range(-reach, reach + 1)]
        lines = [
            (costs.at(clamped(y, 0, rows - 1)), where((y >= 0) & (y < rows), 1.0, 0))
            for y in places
        ]
        for column in runs(columns):
            lowest, chosen = (Variable(constant([x] * LANES)) for x in (float("inf"), 0))
            for choice in span(0, choices):
                sums = []
                for start in (column - reach, column - reach + LANES):
                    x = start + constant(range(LANES))
                    down = total(line[choice, start] * is_there for line, is_there in lines)
                    sums.append(where((x >= 0) & (x < columns), down, 0))
                cost = total(picked(range(step, step + LANES), *sums) for step in range(window))
                cost = (cost + LEAST_COST) * penalties.number(choice)
                is_lower = cost < lowest.value
                lowest.value = where(is_lower, cost, lowest.value)
                chosen.value = where(is_lower, choice, chosen.value)
            best[row, column] = chosen.value
