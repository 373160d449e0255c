"""What a stream model practises: simulated sequences, a few frames at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamdenoise.models.blocks import BLOCK_CHANNELS, pack
from streamdenoise.models.stream import HIDDEN_CHANNELS, State, StreamNet
from streamdenoise.temporal.refining import refined
from streamdenoise.training.chance import Chance
from streamdenoise.training.config import TrainConfig
from streamdenoise.training.losses import decibels, loss_of, stream_errors
from streamdenoise.training.sequences import planes_of

# Many sequences are under way at once, so that consecutive steps see different ones.
LANES_PER_SAMPLE = 8
# Some sequences turn round at their end and play on, so that the model meets old states.
TURN_CHANCE = 0.3


class StreamTask:
    def __init__(
        self,
        network: StreamNet,
        config: TrainConfig,
        training: list[list[np.ndarray]],
        validation: Sequence[np.ndarray],
    ) -> None:
        self.network, self.config, self.steps = network, config, config.steps or 0
        self.training = [sequence for group in training for sequence in group]
        self.validation = validation
        self.device = next(network.parameters()).device
        lanes, size = config.batch * LANES_PER_SAMPLE, config.data.size
        # Each lane's sequence, its next frame (past the end it plays backwards) and its last one.
        self.places = torch.zeros(lanes, 3, dtype=torch.long)
        shapes = [
            (1, size),
            (2, size // 2),
            (HIDDEN_CHANNELS, size // 4),
            (BLOCK_CHANNELS, size // 4),
        ]
        self.states = State(
            *(
                torch.zeros(lanes, side, side, channels, device=self.device).permute(0, 3, 1, 2)
                for channels, side in shapes
            )
        )

    def loss(self, step: int) -> Tensor:
        chance = Chance(self.config.seed, step)
        lanes = chance.choice(len(self.places), self.config.batch, replace=False).tolist()
        state = State(*(part[lanes] for part in self.states))
        losses = []
        for _ in range(self.config.unroll):
            moments = [self._advance(lane, chance) for lane in lanes]
            state, error, _ = self._denoise(moments, state)
            losses.append(loss_of(error, self.config))
        for kept, part in zip(self.states, state, strict=True):
            kept[lanes] = part.detach()
        return torch.stack(losses).mean()

    def validate(self) -> float:
        """The mean PSNR of the held-out sequences."""
        scores = []
        for start in range(0, len(self.validation), self.config.batch):
            sequences = self.validation[start : start + self.config.batch]
            state, errors = None, []
            for time in range(self.config.data.frames):
                state, _, error = self._denoise([(sequence, time) for sequence in sequences], state)
                errors.append(error)
            scores.append(decibels(torch.stack(errors).mean(0)))
        return float(torch.cat(scores).mean())

    def state_dict(self) -> dict[str, Any]:
        return {"places": self.places, "states": list(self.states)}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.places = saved["places"]
        self.states = State(*(part.to(self.device) for part in saved["states"]))

    def _advance(self, lane: int, chance: Chance) -> tuple[np.ndarray, int]:
        index, time, end = self.places[lane].tolist()
        if time == end:
            index, time = chance.between(0, len(self.training) - 1), 0
            end = 1 + (self.config.data.frames - 1) * int(chance.geometric(1 - TURN_CHANCE))
        self.places[lane] = torch.tensor([index, time + 1, end])
        return self.training[index], time

    def _denoise(
        self, moments: list[tuple[np.ndarray, int]], state: State | None
    ) -> tuple[State, Tensor, Tensor]:
        """The new state, and each sample's weighted and plain mean square error."""
        frames = zip(*(_frame_at(*moment) for moment in moments), strict=True)
        noisy, clean, before, flow = (torch.from_numpy(np.stack(x)).to(self.device) for x in frames)
        known = torch.tensor([time > 0 for _, time in moments], device=self.device)
        known = (known & ~flow[:, 0, 0, 0].isnan()).view(-1, 1, 1, 1)
        (luma, chroma), flow = planes_of(noisy), flow.float().nan_to_num_()
        flow = flow if state is None else refined(flow, luma, state.luma)
        result = self.network(pack(luma, chroma), state, flow, known)
        return result, *stream_errors(
            (result.luma, result.chroma),
            planes_of(clean),
            planes_of(before),
            flow,
            known,
            self.config,
        )


def _frame_at(sequence: np.ndarray, time: int) -> tuple[np.ndarray, ...]:
    """The noisy and the clean frame, the clean one before, and the flow to that one."""
    last = len(sequence["clean"]) - 1
    now, before = (last - abs(moment % (2 * last) - last) for moment in (time, max(time - 1, 0)))
    flow = sequence["flow"][now] if now >= before else -sequence["flow"][before]
    return sequence["noisy"][now], sequence["clean"][now], sequence["clean"][before], flow
