"""Dense optical flow between small grey copies of two frames."""

import math

import cv2
import numpy as np

# DIS builds a pyramid of 8-pixel patches and refuses, or crashes on, less than this.
SMALLEST_SIDE = 32
MATCH_WINDOW = (7, 7)
# Motion is believed only where it matches this much better than standing still.
MOTION_ADVANTAGE = 0.95


def shrink_for(luma: np.ndarray, most_pixels: int) -> int:
    return math.ceil((luma.size / most_pixels) ** 0.5)


def thumbnail(luma: np.ndarray, shrink: int) -> np.ndarray:
    """An 8-bit luma plane made `shrink` times smaller, which also averages its noise away."""
    height, width = luma.shape
    size = (max(width // shrink, SMALLEST_SIDE), max(height // shrink, SMALLEST_SIDE))
    return cv2.resize(luma, size, interpolation=cv2.INTER_AREA)


class FlowEstimator:
    """Not safe to share between threads."""

    def __init__(self, *, refine: bool = False) -> None:
        """`refine` is several times slower, which pays where flows are chained."""
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._dis.setFinestScale(0)
        self._dis.setVariationalRefinementIterations(3 if refine else 0)
        self._dis.setPatchStride(4 if refine else 6)
        self._dis.setGradientDescentIterations(12 if refine else 8)

    def __call__(self, current: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each pixel of the thumbnail `current` lies in `other`, and `other` moved there.

        The flow is (height, width, 2): x and y offsets as fractions of the width and height, so
        that it fits a plane of any size.
        """
        flow = self._dis.calc(current, other, None)  # type: ignore[call-overload]
        moved = cv2.remap(
            other,
            flow,
            None,
            cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        # Noise makes flow jitter on a still picture, and each needless resampling blurs it.
        moving = _mismatch(current, moved) < MOTION_ADVANTAGE * _mismatch(current, other)
        flow = cv2.copyTo(flow, moving.view(np.uint8))
        height, width = current.shape
        return cv2.multiply(flow, (1 / width, 1 / height, 0, 0)), moved


def _mismatch(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return cv2.boxFilter(cv2.absdiff(first, second), cv2.CV_32F, MATCH_WINDOW)
