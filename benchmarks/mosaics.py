"""Noisy footage of any size and length, made from the sample."""

import functools
from pathlib import Path

import av
import numpy as np

SAMPLE = Path(__file__).parents[1] / "samples/cam.mp4"


@functools.cache
def _there_and_back(layout):
    with av.open(SAMPLE) as sample:
        pictures = [frame.to_ndarray(format=layout) for frame in sample.decode(video=0)]
    return pictures + pictures[-2:0:-1]


def mosaic_frames(count, tiles, layout):
    """`tiles` by `tiles` moments of the sample, each 640x360, as yuv444p or rgb24."""
    pictures = _there_and_back(layout)
    down = int(layout == "yuv444p")
    for index in range(count):
        places = (index + 16 * np.arange(tiles**2).reshape(tiles, tiles)) % len(pictures)
        rows = [np.concatenate([pictures[place] for place in row], down + 1) for row in places]
        yield np.concatenate(rows, down)
