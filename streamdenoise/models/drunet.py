"""DRUNet (Zhang and others, 2021): a residual U-Net without biases, told the noise level."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from streamdenoise.models.frame import FrameNet


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.res = nn.Sequential(_conv(width, width), nn.ReLU(inplace=True), _conv(width, width))

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.res(features).add_(features)
        return result


class DRUNet(FrameNet):
    """Attributes are named as in the published checkpoints."""

    size_multiple = 8
    takes_sigma = True

    def __init__(
        self, channels: int = 3, widths: Sequence[int] = (64, 128, 256, 512), blocks: int = 4
    ) -> None:
        super().__init__()
        self.shape = dict(channels=channels, widths=list(widths), blocks=blocks)
        self.channels, self.widest = channels, widths[0]

        def residual(level: int) -> list[nn.Module]:
            return [ResidualBlock(widths[level]) for _ in range(blocks)]

        def down(level: int) -> nn.Sequential:
            halve = nn.Conv2d(widths[level], widths[level + 1], 2, stride=2, bias=False)
            return nn.Sequential(*residual(level), halve)

        def up(level: int) -> nn.Sequential:
            double = nn.ConvTranspose2d(widths[level + 1], widths[level], 2, stride=2, bias=False)
            return nn.Sequential(double, *residual(level))

        self.m_head = _conv(channels + 1, widths[0])
        self.m_down1, self.m_down2, self.m_down3 = down(0), down(1), down(2)
        self.m_body = nn.Sequential(*residual(3))
        self.m_up3, self.m_up2, self.m_up1 = up(2), up(1), up(0)
        self.m_tail = _conv(widths[0], channels)

    @property
    def reach(self) -> int:
        # Each block reaches two pixels of its level, and all levels but the last are passed twice.
        return 2 * int(self.shape["blocks"]) * (2 * (1 + 2 + 4) + 8) + 16

    def forward(self, pictures: Tensor, sigma: Tensor) -> Tensor:
        stacked = torch.cat([pictures, sigma], 1).contiguous(memory_format=torch.channels_last)
        levels = [self.m_head(stacked)]
        for down in (self.m_down1, self.m_down2, self.m_down3):
            levels.append(down(levels[-1]))
        features = self.m_body(levels[-1])
        for up in (self.m_up3, self.m_up2, self.m_up1, self.m_tail):
            features = up(features + levels.pop())
        clean: Tensor = features.float()
        return clean


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
