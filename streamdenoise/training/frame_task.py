"""What a frame model practises: single pictures."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamdenoise.models.frame import FrameNet
from streamdenoise.training.config import TrainConfig
from streamdenoise.training.losses import decibels, loss_of


class FrameTask:
    def __init__(
        self,
        network: FrameNet,
        config: TrainConfig,
        steps: int,
        sample: Callable[[int], np.ndarray],
        validation: list[np.ndarray],
    ) -> None:
        self.network, self.config, self.steps = network, config, steps
        self.sample, self.validation = sample, validation
        self.device = next(network.parameters()).device

    def loss(self, step: int) -> Tensor:
        indices = range((step - 1) * self.config.batch, step * self.config.batch)
        return loss_of(self._errors([self.sample(index) for index in indices]), self.config)

    def validate(self) -> float:
        return float(decibels(torch.cat([self._errors([pair]) for pair in self.validation])).mean())

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Samples depend on the step alone, so there is nothing to restore."""

    def _errors(self, samples: list[np.ndarray]) -> Tensor:
        pairs = torch.from_numpy(np.stack(samples, 1)).to(self.device).permute(0, 1, 4, 2, 3) / 255
        clean, noisy = pairs if self.network.channels == 3 else pairs.mean(2, keepdim=True)
        sigma = (noisy - clean).square().mean((1, 2, 3), keepdim=True).sqrt()
        result: Tensor = self.network(noisy, sigma.expand_as(noisy[:, :1]))
        return (result - clean).square().mean((1, 2, 3)) * 255**2
