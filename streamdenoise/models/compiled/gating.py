"""What the kernels of both models do alike: DCTs, energies and gates."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamdenoise.kernels.memory import Buffer, Index
from streamdenoise.kernels.moving import CHROMA, LUMA, blocks_at, moved_blocks, prefetch_below
from streamdenoise.kernels.running import kernel, picture_of, rows_of
from streamdenoise.kernels.values import Value, at_most, clamped, total
from streamdenoise.models.compiled.convolution import GATE, Layer, groups_of
from streamdenoise.models.compiled.grids import FEATURE_ZERO, SIGNED_ZERO, Run, runs_of
from streamdenoise.models.compiled.instructions import rough_root
from streamdenoise.models.gating import ENERGY_FLOOR, LARGEST_BAND, LEVELS_PER_UNIT, STEP
from streamdenoise.models.transforms import block_dct, dct_along_rows

# The block DCT is two sparse steps, along the rows and then down the columns.
ACROSS = dct_along_rows().numpy()
# Coefficients are in units of `STEP`, as bands are.
DCT = block_dct().numpy() / (LEVELS_PER_UNIT * STEP)


class Picture(NamedTuple):
    """Rows of interleaved samples, a whole number of runs wide."""

    luma: Any
    chroma: Any

    @classmethod
    def of(cls, luma: Tensor, chroma: Tensor) -> "Picture":
        return cls(rows_of(luma[0]), rows_of(chroma[0]))

    def another(self) -> "Picture":
        return Picture(*map(torch.empty_like, self))

    def tensors(self) -> tuple[Tensor, Tensor]:
        return picture_of(self.luma, 1), picture_of(self.chroma, 2)

    def blocks(self, row: Index, column: Index) -> list[Value]:
        luma = blocks_at(self.luma, LUMA, row, column)
        return luma + blocks_at(self.chroma, CHROMA, row, column)

    def moved_blocks(self, flow: Sequence[Value], row: Value, column: Value) -> list[Value]:
        luma = moved_blocks(self.luma, LUMA, flow, row, column)
        return luma + moved_blocks(self.chroma, CHROMA, flow, row, column)

    def put(self, row: Value, column: Value, blocks: Sequence[Value]) -> None:
        lines = [(self.luma, 4 * row + n) for n in range(4)]
        lines += [(self.chroma, 2 * row + n) for n in range(2)]
        for number, (plane, line) in enumerate(lines):
            plane.put_dealt(line, 4 * column, blocks[4 * number : 4 * number + 4])

    def prefetch(self, row: Value, column: Value) -> None:
        prefetch_below(self.luma, LUMA, row, column)
        prefetch_below(self.chroma, CHROMA, row, column)


def transformed(blocks: Sequence[Value], matrix: np.ndarray = DCT) -> list[Value]:
    return _product(matrix @ ACROSS.T, _product(ACROSS, blocks))


def mismatch_of(other: Sequence[Value], blocks: Sequence[Value]) -> list[Value]:
    """The coefficients that would correct `blocks` into the `other`."""
    return transformed([a - b for a, b in zip(other, blocks, strict=True)])


def corrected(blocks: Sequence[Value], coefficients: Sequence[Value]) -> list[Value]:
    changes = _product(ACROSS.T, _product(ACROSS @ np.linalg.inv(DCT), coefficients))
    return [a + b for a, b in zip(blocks, changes, strict=True)]


def blended(start: Sequence[Value], end: Sequence[Value], gates: Sequence[Value]) -> list[Value]:
    return [a + (b - a) * clamped(gate, 0, 1) for a, b, gate in zip(start, end, gates, strict=True)]


def energies(steps: Sequence[Value], largest: float = math.inf) -> list[Value]:
    """`energy_of`, from values in units of `STEP` to features' bytes."""
    sizes = (abs(x) if largest == math.inf else at_most(abs(x), largest / STEP) for x in steps)
    roots = (rough_root(size + ENERGY_FLOOR / STEP) for size in sizes)
    return [root * math.sqrt(2 / STEP) - math.sqrt(2 * ENERGY_FLOOR) / STEP for root in roots]


def analyse(
    layer: Layer, source: Run, steps: Sequence[int], bands: Run | None, energy: Run, first: int
) -> None:
    """Makes bands, and their energies from the channel `first` on. A window that reaches past the
    picture gives none."""
    for channel, values in groups_of(layer, source.window(*steps)):
        values = [source.inside(x, 0, -steps[0], steps[-1]) for x in values]
        energy.put(first + channel, energies(values, LARGEST_BAND))
        if bands:
            bands.put(channel, [x + SIGNED_ZERO for x in values])


def sway_of(weights: Tensor, bands: int) -> Tensor:
    """How far one step of each band's energy opens its gate."""
    return weights.expand(bands) * (STEP / GATE.step)


@kernel
def keep_noise(
    first: Value,
    end: Value,
    gates: Layer,
    features: Buffer,
    bands: Buffer,
    own_sway: Buffer,
    others: Sequence[tuple[Buffer, Buffer]],
) -> None:
    """In place. `others` are grids of further energies that count, each with its sway."""
    for place in runs_of(features, first, end):
        seen, noise = Run(features, *place), Run(bands, *place)
        for run in (seen, noise):
            run.prefetch()
        for channel, opening in groups_of(gates, seen.window()):
            values = [x - SIGNED_ZERO for x in noise.get(channel, gates.size)]
            terms = [(Run(grid, *place).get(channel, gates.size), sway) for grid, sway in others]
            for energy, sway in [(energies(values), own_sway), *terms]:
                for n in range(gates.size):
                    opening[n] += (energy[n] - FEATURE_ZERO) * sway.number(channel + n)
            kept = zip(values, opening, strict=True)
            noise.put(channel, [x * clamped(gate, 0, 1) + SIGNED_ZERO for x, gate in kept])


def _product(matrix: np.ndarray, values: Sequence[Value]) -> list[Value]:
    least = 1e-5 * np.abs(matrix).max()
    terms = (zip(values, line, strict=True) for line in matrix)
    return [total(x * weight for x, weight in line if abs(weight) > least) for line in terms]
