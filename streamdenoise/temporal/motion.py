"""What happened between two frames: movement, or a cut."""

from typing import NamedTuple

import cv2
import numpy as np

from streamdenoise.temporal.flow import FlowEstimator, shrink_for, thumbnail

# Flow is computed on at most about this many pixels: 360p at half size, 1080p at a sixth.
THUMBNAIL_PIXELS = 60_000
# Cuts are judged at this size, where noise has averaged out.
GLANCE_SIZE = (32, 18)
# A cut leaves a mismatch of at least so many levels, and such a share of the picture's contrast.
CUT_LEVELS, CUT_CONTRAST_SHARE = 5, 0.4


class Motion(NamedTuple):
    # As `FlowEstimator` gives it.
    flow: np.ndarray
    cut: bool


class MotionEstimator:
    def __init__(self, *, refine: bool = False) -> None:
        self._estimate = FlowEstimator(refine=refine)

    def thumbnail(self, brightness: np.ndarray) -> np.ndarray:
        shrink = max(2, shrink_for(brightness, THUMBNAIL_PIXELS))
        # OpenCV averages far faster over whole blocks, and the few pixels left over do not matter.
        height, width = (side - side % shrink or side for side in brightness.shape)
        return thumbnail(brightness[:height, :width], shrink)

    def between(self, current: np.ndarray, other: np.ndarray) -> Motion:
        """From the thumbnail `current` to the thumbnail `other`."""
        flow, moved = self._estimate(current, other)
        seen, expected = (
            cv2.resize(picture, GLANCE_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
            for picture in (current, moved)
        )
        contrast = max(np.abs(picture - picture.mean()).mean() for picture in (seen, expected))
        mismatch = np.abs(seen - expected).mean()
        return Motion(flow, bool(mismatch > max(CUT_LEVELS, CUT_CONTRAST_SHARE * contrast)))
