"""What every frame model offers, so that callers need not tell them apart."""

from typing import Any

from torch import Tensor, nn


class FrameNet(nn.Module):
    """Denoises single RGB or grey pictures with values in [0, 1]."""

    # The arguments that build this network again.
    shape: dict[str, Any]
    channels: int
    # The largest number of values held for one pixel in one layer, which sizes tiles.
    widest: int
    size_multiple = 1
    takes_sigma = False

    @property
    def reach(self) -> int:
        """How far, in pixels, a pixel's result depends on its neighbours."""
        raise NotImplementedError

    def forward(self, pictures: Tensor, sigma: Tensor) -> Tensor:
        """`sigma` is (batch, 1, height, width), in the pictures' units. Blind models ignore it."""
        raise NotImplementedError


def convolution_stack(widths: list[int], *, batch_norm: bool = False) -> nn.Sequential:
    """3x3 convolutions with ReLUs between, numbered as the published checkpoints number them."""
    layers: list[nn.Module] = [nn.Conv2d(widths[0], widths[1], 3, padding=1)]
    for index in range(2, len(widths)):
        layers += [nn.ReLU(inplace=True), nn.Conv2d(widths[index - 1], widths[index], 3, padding=1)]
        if batch_norm and index < len(widths) - 1:
            layers.append(nn.BatchNorm2d(widths[index], eps=1e-4))
    return nn.Sequential(*layers)
