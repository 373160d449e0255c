"""The matrices between RGB and YUV."""

import numpy as np

# The shares of red and blue in luma.
BT601 = (0.299, 0.114)
BT709 = (0.2126, 0.0722)
BT2020 = (0.2627, 0.0593)


def rgb_to_yuv_matrix(shares: tuple[float, float], *, full_range: bool) -> np.ndarray:
    """A 3x4 affine matrix from RGB in [0, 1] to YUV in 8-bit levels."""
    red, blue = shares
    luma = np.array([red, 1 - red - blue, blue])
    u = (np.array([0, 0, 1]) - luma) / (2 * (1 - blue))
    v = (np.array([1, 0, 0]) - luma) / (2 * (1 - red))
    black, luma_span, chroma_span = (0, 255, 255) if full_range else (16, 219, 224)
    linear = np.stack([luma * luma_span, u * chroma_span, v * chroma_span])
    return np.column_stack([linear, [black, 128, 128]])


def inverse(affine: np.ndarray) -> np.ndarray:
    linear = np.linalg.inv(affine[:, :-1])
    return np.column_stack([linear, -linear @ affine[:, -1]])
