"""Scoring a denoiser on pairs, or on clean material with noise added."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from streamdenoise.arrays import Denoiser
from streamdenoise.errors import DenoiseError
from streamdenoise.training.chance import Chance
from streamdenoise.training.metrics import psnr, ssim
from streamdenoise.training.pairs import Pair, frames_of

Scores = dict[str, float]
# Each frame's noisy and clean picture.
Trial = Iterable[tuple[np.ndarray, np.ndarray]]


def paired_trial(pair: Pair, resize: int | None = None) -> Trial:
    for noisy, clean in itertools.zip_longest(*(_frames(path, resize) for path in pair)):
        if noisy is None or clean is None or noisy.shape != clean.shape:
            raise DenoiseError(f"{pair.noisy} and {pair.clean} differ in size or length")
        yield noisy, clean


def noised_trial(path: Path, sigma: float, chance: Chance, resize: int | None = None) -> Trial:
    """White Gaussian noise, neither clipped nor rounded, as the literature has it."""
    for clean in _frames(path, resize):
        yield (clean + chance.white(*clean.shape) * np.float32(sigma)) / 255, clean


def score(denoiser: Denoiser, trial: Trial) -> Scores:
    """The means over the frames. Results are rounded to 8 bits, as a file would hold them."""
    fed, kept = itertools.tee(trial)
    rows = []
    for result, (noisy, clean) in zip(denoiser.stream(x for x, _ in fed), kept, strict=True):
        if noisy.dtype != np.uint8:
            noisy, result = noisy * 255, (result * 255).round().clip(0, 255)
        before = {"input_psnr": psnr(noisy, clean), "input_ssim": ssim(noisy, clean)}
        rows.append(before | {"psnr": psnr(result, clean), "ssim": ssim(result, clean)})
    return mean_of(rows)


def mean_of(rows: list[Scores]) -> Scores:
    return {key: fmean(row[key] for row in rows) for key in rows[0]}


def _frames(path: Path, resize: int | None) -> Iterator[np.ndarray]:
    for frame in frames_of(path, keep_grey=True):
        yield cv2.resize(frame, (resize, resize)) if resize else frame
