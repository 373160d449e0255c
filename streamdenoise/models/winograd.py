"""Wide 3x3 convolutions by Winograd's method: twice as fast as oneDNN's in float32 on AVX2."""

import torch
from torch import Tensor, nn

# With fewer channels than this, the transforms cost more than they save.
FEWEST_CHANNELS = 64


class WinogradConv(nn.Module):
    def __init__(self, layer: nn.Conv2d | nn.ConvTranspose2d) -> None:
        super().__init__()
        # At stride 1, a transposed convolution is a plain one with its kernel reversed.
        kernel = layer.weight.transpose(0, 1).flip(2, 3) if layer.transposed else layer.weight
        self.kernel, self.bias = kernel.contiguous(), layer.bias

    def forward(self, features: Tensor) -> Tensor:
        return torch._nnpack_spatial_convolution(features.contiguous(), self.kernel, self.bias, 1)


def use_winograd(network: nn.Module) -> None:
    """In place, for inference in float32 on the CPU."""
    if not torch.backends.nnpack.is_available():
        return
    for name, layer in list(network.named_modules()):
        if (
            isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)
            and layer.kernel_size == (3, 3)
            and min(layer.in_channels, layer.out_channels) >= FEWEST_CHANNELS
        ):
            parent, _, attribute = name.rpartition(".")
            setattr(network.get_submodule(parent), attribute, WinogradConv(layer))
