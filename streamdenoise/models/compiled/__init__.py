"""The stream models as kernels with 8-bit convolutions, for x86 processors.

Only estimates are bytes. The picture and what is blended into it stay float32, so nothing is lost
from deep footage. Each network's `forward` is the reference.
"""

from streamdenoise.kernels.processor import HAS_AVX2
from streamdenoise.models.lookahead import LookaheadNet
from streamdenoise.models.stream import StreamNet


def can_compile(network: StreamNet | LookaheadNet) -> bool:
    """The kernels make at least eight channels at a time."""
    return HAS_AVX2 and not any(n % 8 for n in (network.shape["bands"], *network.shape["widths"]))
