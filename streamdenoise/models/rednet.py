"""R-REDNet, and the REDNet that it builds on. docs/papers.md says how the paper was read."""

from itertools import pairwise
from typing import Literal, Self

import torch
from torch import Tensor, nn

from streamdenoise.models.frame import FrameNet

# Each encoder layer's width is the full width divided by this.
ENCODER_NARROWING = (1, 1, 1, 1, 2, 2, 4)
# After these decoder layers, the output of these encoder layers is merged in. Both count from 0.
SKIPS = {0: 3, 1: 1}
# Fixed gains, which the first and last layers could absorb, keep activations near unit size.
INPUT_GAIN, RESIDUAL_GAIN = 4, 1 / 32


class REDNet(FrameNet):
    def __init__(
        self,
        depth: int = 7,
        skip: Literal["average", "add"] = "average",
        passes: int = 1,
        width: int = 256,
        channels: int = 3,
    ) -> None:
        super().__init__()
        if not 4 <= depth <= len(ENCODER_NARROWING) or skip not in ("average", "add"):
            raise ValueError("depth must be 4 to 7, and skip 'average' or 'add'")
        self.shape = dict(depth=depth, skip=skip, passes=passes, width=width, channels=channels)
        self.channels, self.widest = channels, width
        down = [channels, *(width // narrowing for narrowing in ENCODER_NARROWING[:depth])]
        up = [down[-1], width, width, width, channels]
        self.encoder = nn.ModuleList(nn.Conv2d(*sides, 3, padding=1) for sides in pairwise(down))
        self.decoder = nn.ModuleList(
            nn.ConvTranspose2d(*sides, 3, padding=1) for sides in pairwise(up)
        )
        for name, parameter in self.named_parameters():
            if parameter.ndim == 1 or name.startswith("decoder.3"):
                nn.init.zeros_(parameter)
            else:
                inputs = "fan_in" if name.startswith("encoder") else "fan_out"
                nn.init.kaiming_uniform_(parameter, mode=inputs, nonlinearity="relu")  # type: ignore[arg-type]

    @property
    def reach(self) -> int:
        return (len(self.encoder) + len(self.decoder)) * int(self.shape["passes"])

    def forward(self, pictures: Tensor, sigma: Tensor) -> Tensor:
        for _ in range(self.shape["passes"]):
            pictures = pictures + self._residual(pictures)
        return pictures

    def _residual(self, pictures: Tensor) -> Tensor:
        features, kept = (pictures - 0.5) * INPUT_GAIN, {}
        for index, layer in enumerate(self.encoder):
            features = layer(features).relu_()
            if index in SKIPS.values():
                kept[index] = features
        *inner, last = self.decoder
        for index, layer in enumerate(inner):
            features = layer(features).relu_()
            if index in SKIPS:
                skipped = kept.pop(SKIPS[index])
                averaged = self.shape["skip"] == "average"
                features = features.lerp(skipped, 0.5) if averaged else features + skipped
        residual: Tensor = last(features) * RESIDUAL_GAIN
        return residual

    @torch.no_grad()
    def grow_from(self, narrow: Self) -> None:
        """Compute what a narrower network does: the added channels start with no say in it."""
        for name, old in narrow.state_dict().items():
            new: Tensor = self.get_parameter(name)
            if old.ndim == 1:
                new[: len(old)] = old
                continue
            if name.startswith("decoder"):
                new, old = new.transpose(0, 1), old.transpose(0, 1)
            new[: len(old)] = 0
            new[: len(old), : old.shape[1]] = old
