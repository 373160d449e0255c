"""Made-up scenes through the scorecard's camera and then a denoiser. Clips are as it has them."""

import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
from mosaics import SAMPLE
from scorecard import footage

import streamdenoise


def backdrop(width, height, seed=0):
    """Float RGB from 0 to 1: part of the sample at half size, which leaves little of its noise."""
    picture = cv2.VideoCapture(str(SAMPLE)).read()[1][..., ::-1]
    picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    picture = np.pad(picture, [(0, height), (0, width), (0, 0)], "symmetric")
    top, left = np.random.default_rng(seed).integers(0, (180, 320))
    return picture[top : top + height, left : left + width].astype("f4") / 255


def planar(scene):
    return np.stack([footage.from_rgb(frame) for frame in scene])


def noised(scene, condition, seed=0):
    gain, _ = footage.CONDITIONS[condition]
    rng = np.random.default_rng(seed)
    return [footage.add_sensor_noise(frame, gain, rng) for frame in scene]


def recorded(scene, condition):
    with tempfile.TemporaryDirectory() as folder:
        footage.write(Path(folder, "a.mkv"), planar(scene), footage.CONDITIONS[condition][1])
        return footage.read(Path(folder, "a.mkv"))


def filmed(scene, condition, seed=0):
    return recorded(noised(scene, condition, seed), condition)


def cleaned(clip, method):
    """`method` is one of our models, or `ffmpeg:` and a filter."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "a.mkv"), Path(folder, "b.mkv")
        footage.write(source, clip)
        if method.startswith("ffmpeg:"):
            how = ["-vf", method.removeprefix("ffmpeg:"), "-c:v", "ffv1"]
            subprocess.run(["ffmpeg", "-v", "error", "-i", source, *how, output], check=True)
        else:
            streamdenoise.denoise(source, output, model=method, lossless=True, preset="ultrafast")
        return footage.read(output)


def luma(clip):
    return clip[:, : clip.shape[1] * 2 // 3].astype("f4")
