"""FFDNet (Zhang, Zuo and Zhang, 2018): a plain stack at half size, told the noise level."""

import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.models.frame import FrameNet, convolution_stack


class FFDNet(FrameNet):
    size_multiple = 2
    takes_sigma = True

    def __init__(self, channels: int = 3, depth: int = 12, width: int = 96) -> None:
        super().__init__()
        self.shape = dict(channels=channels, depth=depth, width=width)
        self.channels, self.widest = channels, max(width // 4, channels)
        self.model = convolution_stack([4 * channels + 1, *[width] * (depth - 1), 4 * channels])

    @property
    def reach(self) -> int:
        return 2 * int(self.shape["depth"])

    def forward(self, pictures: Tensor, sigma: Tensor) -> Tensor:
        halves = [functional.pixel_unshuffle(pictures, 2), functional.avg_pool2d(sigma, 2)]
        stacked = torch.cat(halves, 1).contiguous(memory_format=torch.channels_last)
        return functional.pixel_shuffle(self.model(stacked), 2).float()
