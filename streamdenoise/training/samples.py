"""Single pictures for frame models. A sample is uint8 RGB (2, side, side, 3): clean, then noisy."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from streamdenoise.colour import BT709, inverse, rgb_to_yuv_matrix
from streamdenoise.training.camera import photograph
from streamdenoise.training.chance import Chance
from streamdenoise.training.footage import Footage
from streamdenoise.training.pairs import random_crop
from streamdenoise.training.scenes import make_scene

PHOTO_SHARE = 0.6
# Scenes are composed for at least this size.
SMALLEST_SCENE = 64
YUV_TO_RGB = inverse(rgb_to_yuv_matrix(BT709, full_range=False))


@dataclass(frozen=True)
class SimulatedSamples:
    """Photos, made as they are needed, and frames of the cached video sequences."""

    footage: Footage
    sequences: Sequence[np.ndarray]
    side: int
    seed: int

    def __call__(self, index: int) -> np.ndarray:
        chance = Chance(self.seed, index)
        if chance.happens(PHOTO_SHARE):
            scene = make_scene(self.footage, 1, max(self.side, SMALLEST_SCENE), chance)
            pair = np.stack(photograph(scene, chance))
        else:
            sequence = chance.pick(self.sequences)
            time = chance.between(0, len(sequence["clean"]) - 1)
            pair = np.stack([_to_rgb(sequence[kind][time]) for kind in ("clean", "noisy")])
        return random_crop(pair[:, None], 1, self.side, chance)[:, 0]


@dataclass(frozen=True)
class PairedSamples:
    """Each epoch visits every pair once, in a new order."""

    pairs: Sequence[np.ndarray]
    side: int
    seed: int

    def __call__(self, index: int) -> np.ndarray:
        epoch, place = divmod(index, len(self.pairs))
        pair = self.pairs[Chance(self.seed, epoch).permutation(len(self.pairs))[place]]
        return random_crop(pair, 1, self.side, Chance(self.seed, epoch, place + 1))[:, 0]


def _to_rgb(planar: np.ndarray) -> np.ndarray:
    size = planar.shape[1]
    chroma = [cv2.resize(plane, (size, size)) for plane in planar[size:].reshape(2, size // 2, -1)]
    return cv2.transform(np.dstack([planar[:size], *chroma]), YUV_TO_RGB * 255)
