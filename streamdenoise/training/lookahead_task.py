"""What the lookahead model practises: single frames of sequences that its pilot has been over."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.torch
import torch
from rich.progress import Progress
from torch import Tensor

from streamdenoise.models.blocks import BLOCK_CHANNELS, BLOCK_SIDE, pack, unpack, warp_and_pack
from streamdenoise.models.lookahead import AHEAD, BEHIND, LookaheadNet
from streamdenoise.models.stream import StreamNet
from streamdenoise.temporal.chains import chained_flows
from streamdenoise.temporal.flow import flows_both_ways
from streamdenoise.temporal.refining import refined
from streamdenoise.training.cache import Maker, cached
from streamdenoise.training.chance import Chance
from streamdenoise.training.config import TrainConfig
from streamdenoise.training.losses import decibels, loss_of, stream_errors
from streamdenoise.training.sequences import SIMULATOR_VERSION, planes_of

# A sequence, its guide and a time in them.
Moment = tuple[np.ndarray, np.ndarray, int]


class LookaheadTask:
    def __init__(
        self,
        network: LookaheadNet,
        config: TrainConfig,
        training: list[list[np.ndarray]],
        validation: list[np.ndarray],
        progress: Progress,
    ) -> None:
        self.network, self.config, self.steps = network, config, config.steps or 0
        self.device = next(network.parameters()).device
        *groups, self.validation = (
            list(zip(group, _guides(network.pilot, group, config, progress), strict=True))
            for group in (*training, validation)
        )
        self.training = [pair for group in groups for pair in group]

    def loss(self, step: int) -> Tensor:
        chance, last = Chance(self.config.seed, step), self.config.data.frames - 1
        moments = [
            (*chance.pick(self.training), chance.between(0, last)) for _ in range(self.config.batch)
        ]
        return loss_of(self._errors(moments)[0], self.config)

    def validate(self) -> float:
        frames = self.config.data.frames
        times = range(frames // 4, frames, max(frames // 2, 1))
        errors = [self._errors([(*pair, t) for t in times])[1].mean() for pair in self.validation]
        return float(decibels(torch.stack(errors)).mean())

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Samples depend on the step alone, so there is nothing to restore."""

    def _errors(self, moments: list[Moment]) -> tuple[Tensor, Tensor]:
        last = self.config.data.frames - 1

        def gathered(key: str, offset: int = 0) -> Tensor:
            found = (
                (sequence if key in ("clean", "noisy") else guide)[key][
                    np.clip(t + offset, 0, last)
                ]
                for sequence, guide, t in moments
            )
            return torch.from_numpy(np.stack(list(found))).to(self.device)

        # A flow that is missing, at a cut or at either end, is NaN.
        reach = range(-BEHIND, AHEAD + 1)
        steps = [{-1: gathered("back", at), 1: gathered("forth", at)} for at in reach]
        usable = [{way: flow.float().nan_to_num_() for way, flow in s.items()} for s in steps]
        neighbours: dict[int, Tensor] = {}
        known: dict[int, Tensor] = {}
        for offset, flow in chained_flows(usable, BEHIND, BEHIND, AHEAD):
            way = 1 if offset > 0 else -1
            is_there = ~steps[BEHIND + offset - way][way][:, :1, :1, :1].isnan()
            known[offset] = is_there & known.get(offset - way, True)
            neighbours[offset] = warp_and_pack(*planes_of(gathered("noisy", offset)), flow)
        pilot = gathered("pilot").permute(0, 3, 1, 2).float()
        noisy = pack(*planes_of(gathered("noisy")))
        result = self.network(noisy, pilot, neighbours.items(), known)
        clean, before = planes_of(gathered("clean")), planes_of(gathered("clean", -1))
        return stream_errors(
            unpack(result), clean, before, usable[BEHIND][-1], known[-1], self.config
        )


def _guides(
    pilot: StreamNet, sequences: Sequence[np.ndarray], config: TrainConfig, progress: Progress
) -> list[np.ndarray]:
    """For each sequence: the `pilot`'s results, packed, and the flows `back` and `forth`."""
    digest = hashlib.sha256(
        safetensors.torch.save({k: v.cpu().contiguous() for k, v in pilot.state_dict().items()})
    )
    for sequence in sequences:
        digest.update(sequence["noisy"][0, 0].tobytes())

    def prepare() -> Maker:
        return lambda index: _guide(pilot, sequences[index])

    return cached(
        [digest.hexdigest(), SIMULATOR_VERSION], prepare, len(sequences), config.data, progress
    )


@torch.no_grad()
def _guide(pilot: StreamNet, sequence: np.ndarray) -> np.ndarray:
    length, _, size = sequence["noisy"].shape
    side, device = size // BLOCK_SIDE, next(pilot.parameters()).device
    flows = ("f2", (length, side, side, 2))
    guide = np.zeros(
        (),
        [
            ("pilot", "f2", (length, side, side, BLOCK_CHANNELS)),
            ("back", *flows),
            ("forth", *flows),
        ],
    )
    guide["back"] = guide["forth"] = np.nan
    luma, chroma = planes_of(torch.tensor(sequence["noisy"], device=device))
    state, before = None, torch.empty(0)
    for time in range(length):
        flow = torch.tensor(sequence["flow"][time], device=device).float()[None]
        follows_on = time > 0 and not flow.isnan().any()
        state = state if follows_on else None
        flow = flow if state is None else refined(flow, luma[time][None], state.luma)
        state = pilot(pack(luma[time][None], chroma[time][None]), state, flow)
        guide["pilot"][time] = pack(state.luma, state.chroma)[0].permute(1, 2, 0).cpu()
        if follows_on:
            back, forth = flows_both_ways(state.luma, before)
            guide["back"][time], guide["forth"][time - 1] = back[0].cpu(), forth[0].cpu()
        before = state.luma
    return guide
