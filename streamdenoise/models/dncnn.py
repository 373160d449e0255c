"""DnCNN (Zhang, Zuo, Chen, Meng and Zhang, 2017): a plain stack that predicts the noise."""

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from streamdenoise.models.frame import FrameNet, convolution_stack


class DnCNN(FrameNet):
    def __init__(
        self, channels: int = 3, depth: int = 20, width: int = 64, batch_norm: bool = True
    ) -> None:
        super().__init__()
        self.shape = dict(channels=channels, depth=depth, width=width, batch_norm=batch_norm)
        self.channels, self.widest = channels, width
        widths = [channels, *[width] * (depth - 1), channels]
        self.model = convolution_stack(widths, batch_norm=batch_norm)

    @property
    def reach(self) -> int:
        return int(self.shape["depth"])

    def forward(self, pictures: Tensor, sigma: Tensor) -> Tensor:
        noise: Tensor = self.model(pictures)
        return pictures - noise

    def merged(self) -> "DnCNN":
        """The same function with each batch norm folded into its convolution."""
        layers: list[nn.Module] = []
        for layer in self.eval().model:
            if isinstance(layer, nn.BatchNorm2d):
                layer = fuse_conv_bn_eval(layers.pop(), layer)  # type: ignore[type-var]
            layers.append(layer)
        merged = DnCNN(**self.shape | {"batch_norm": False})
        merged.model = nn.Sequential(*layers)
        return merged
