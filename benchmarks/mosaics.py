"""Noisy footage of any size and length, made from the sample."""

import functools
from pathlib import Path

import av
import numpy as np

SAMPLE = Path(__file__).parents[1] / "samples/cam.mp4"


@functools.cache
def _there_and_back(layout, fixed):
    with av.open(SAMPLE) as sample:
        pictures = [frame.to_ndarray(format=layout) for frame in sample.decode(video=0)]
    if fixed:
        rng, scene = np.random.default_rng(0), np.mean(pictures[:4], 0)
        pictures = [rng.normal(scene, 6).clip(0, 255).astype("u1") for _ in pictures]
    return pictures + pictures[-2:0:-1]


def mosaic_frames(count, tiles, layout, fixed=False):
    """`tiles` by `tiles` moments of the sample, each 640x360, as yuv444p or rgb24."""
    pictures = _there_and_back(layout, fixed)
    down = int(layout == "yuv444p")
    for index in range(count):
        places = (index + 16 * np.arange(tiles**2).reshape(tiles, tiles)) % len(pictures)
        rows = [np.concatenate([pictures[place] for place in row], down + 1) for row in places]
        yield np.concatenate(rows, down)


def mosaic_file(folder, frames, tiles=1, fixed=False, depth=8):
    """H.264 at 25 fps, and at 12 Mbit/s for 1080p. It is made once for each folder."""
    path = folder / f"{frames}-{tiles}-{fixed}-{depth}.mp4"
    if path.exists():
        return path
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "veryfast", "bf": "0"})
        stream.width, stream.height, stream.thread_type = 640 * tiles, 360 * tiles, "AUTO"
        stream.pix_fmt = "yuv420p" if depth == 8 else "yuv420p10le"
        stream.bit_rate = 12_000_000 * tiles**2 // 9
        for mosaic in mosaic_frames(frames, tiles, "yuv444p", fixed):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(mosaic, "yuv444p")))
        file.mux(stream.encode())
    return path
