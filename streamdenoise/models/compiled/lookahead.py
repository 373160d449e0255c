"""`LookaheadNet`, compiled."""

from collections.abc import Sequence

import torch
from torch import Tensor

from streamdenoise.kernels.memory import Buffer
from streamdenoise.kernels.running import kernel
from streamdenoise.kernels.values import Value
from streamdenoise.models.blocks import BLOCK_CHANNELS, BLOCK_SIDE
from streamdenoise.models.compiled.context import CompiledContext, add_surroundings
from streamdenoise.models.compiled.convolution import (
    FEATURE,
    GATE,
    IN_STEPS,
    SIGNED,
    Layer,
    byte_layer,
    convolve,
    float_layer,
    layer_of,
    outputs_of,
    stem_of,
)
from streamdenoise.models.compiled.fusion import MATCH_CHANNELS, SHARE, CompiledFusion, Fused
from streamdenoise.models.compiled.gating import (
    Picture,
    analyse,
    blended,
    corrected,
    energies,
    keep_noise,
    mismatch_of,
    sway_of,
)
from streamdenoise.models.compiled.grids import FEATURE_ZERO, SIGNED_ZERO, Run, grid_of, runs_of
from streamdenoise.models.gating import BOLDEST_SHIFT, COARSE_BANDS, COARSE_SIDE, STEP
from streamdenoise.models.lookahead import LookaheadNet, Neighbour

COARSE_STEPS = range(-(COARSE_SIDE // 2), COARSE_SIDE // 2 + 1)


class CompiledLookaheadNet:
    """For pictures of one size."""

    def __init__(self, network: LookaheadNet, boldness: float, height: int, width: int) -> None:
        rows, columns, bands = height // BLOCK_SIDE, width // BLOCK_SIDE, network.shape["bands"]
        channels = network.shape["widths"][0]
        room = grid_of(rows, max(2 * channels, MATCH_CHANNELS), columns, FEATURE_ZERO)
        self._fuse, self._features = CompiledFusion(network, room), room.split(channels // 4, 1)[:2]
        self._bands = [grid_of(rows, n, columns, SIGNED_ZERO) for n in (bands, COARSE_BANDS)]

        parts = {
            network.from_pilot: FEATURE,
            network.from_removed: FEATURE,
            network.from_share: SHARE,
            network.from_mismatch: FEATURE,
            network.from_coarse: FEATURE,
            network.from_bands: FEATURE,
            network.from_means: SIGNED,
            network.from_mean_mismatch: SIGNED,
        }
        coarse = float_layer(network.coarse.band_kernels(), IN_STEPS)
        self._first_layers = self._fuse.analysis, coarse, stem_of(parts, FEATURE)
        self._before, self._after = (layer_of(x, IN_STEPS) for x in (network.before, network.after))
        self._context = CompiledContext(network.context, rows, columns)
        self._gates = layer_of(network.spatial_gates, GATE, boldness * BOLDEST_SHIFT)
        self._coarse_gates = layer_of(network.coarse_gates, GATE)
        self._sways = sway_of(network.own_weight, bands), sway_of(network.pilot_weight, bands)
        filters = (network.filters, network.coarse)
        syntheses = (byte_layer(x.synthesis, 0, SIGNED, IN_STEPS) for x in filters)
        self._last_layers = *syntheses, layer_of(network.pilot_gates, GATE)

    def __call__(
        self, noisy: Sequence[Tensor], pilot: Sequence[Tensor], neighbours: Sequence[Neighbour]
    ) -> tuple[Tensor, Tensor]:
        """Pictures are luma and chroma. The result takes the place of the `pilot`."""
        (features, wider), (bands, coarse) = self._features, self._bands
        result, (own_sway, pilot_sway) = Picture.of(*pilot), self._sways
        fused, rows = self._fuse(Picture.of(*noisy), result, neighbours), len(features)
        _perceive(rows, *self._first_layers, fused, bands, coarse, features)
        add_surroundings(rows, self._before, features, wider)
        self._context(wider)
        add_surroundings(rows, self._after, wider, features)
        keep_noise(rows, self._gates, features, bands, own_sway, ((fused.inputs, pilot_sway),))
        keep_noise(rows, self._coarse_gates, features, coarse, torch.zeros(COARSE_BANDS), ())
        _conclude(rows, *self._last_layers, fused, bands, coarse, features, result)
        return result.tensors()


@kernel
def _perceive(
    first: Value,
    end: Value,
    analysis: Layer,
    coarse_analysis: Layer,
    stem: Layer,
    fused: Fused,
    bands: Buffer,
    coarse: Buffer,
    features: Buffer,
) -> None:
    """Fills the last three."""
    inputs, known = Run.spare(stem.inputs, in_bytes=True), analysis.outputs + 2 * BLOCK_CHANNELS
    for place in runs_of(features, first, end):
        runs = [Run(grid, *place) for grid in (*fused, bands, coarse, features)]
        pilot, blocks, means, from_fusion, own_bands, coarse_bands, seen = runs
        for run in runs:
            run.prefetch(2 if run is blocks else 1)
        inputs.copy(from_fusion, known)
        mismatch = mismatch_of(pilot.get(0, BLOCK_CHANNELS), blocks.get(0, BLOCK_CHANNELS))
        inputs.put(known, energies(mismatch))
        start = known + BLOCK_CHANNELS
        # The last two only fill the word.
        signed = [*(x * (1 / STEP) for x in means.get(0, 3)), *mismatch[:5]]
        inputs.put(start + COARSE_BANDS + analysis.outputs, [x + SIGNED_ZERO for x in signed])
        analyse(coarse_analysis, means, COARSE_STEPS, coarse_bands, inputs, start)
        analyse(analysis, blocks, (0, 1), own_bands, inputs, start + COARSE_BANDS)
        convolve(stem, inputs.window(), seen)


@kernel
def _conclude(
    first: Value,
    end: Value,
    synthesis: Layer,
    coarse_synthesis: Layer,
    pilot_gates: Layer,
    fused: Fused,
    noise: Buffer,
    blotches: Buffer,
    features: Buffer,
    result: Picture,
) -> None:
    for place in runs_of(features, first, end):
        grids = (fused.pilot, fused.blocks, noise, blotches, features)
        pilot, average, bands, coarse, seen = runs = [Run(grid, *place) for grid in grids]
        for run in runs:
            run.prefetch()
        result.prefetch(*place)
        spatial = outputs_of(synthesis, bands.window(-1, 0))
        for plane, shift in enumerate(outputs_of(coarse_synthesis, coarse.window(*COARSE_STEPS))):
            spatial[plane] += shift
        from_pilot, blocks = outputs_of(pilot_gates, seen.window()), average.get(0, BLOCK_CHANNELS)
        mismatch = mismatch_of(pilot.get(0, BLOCK_CHANNELS), blocks)
        result.put(*place, corrected(blocks, blended(spatial, mismatch, from_pilot)))
