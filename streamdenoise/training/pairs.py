"""Finding and splitting pairs of noisy and clean recordings."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from streamdenoise.errors import DenoiseError
from streamdenoise.media.pictures import is_image, rgb_frames
from streamdenoise.media.stills import read_still
from streamdenoise.training.chance import Chance
from streamdenoise.training.footage import find_sources

# How the noisy file of a pair is marked, and the clean one: as a folder or at the end of the name.
MARKS = {"noisy": "clean", "real": "mean"}


class Pair(NamedTuple):
    noisy: Path
    clean: Path


def find_pairs(folder: Path) -> list[Pair]:
    if folder.is_file():
        raise DenoiseError(f"{folder} is one file; give a folder of pairs, or pass --noise")
    files = {path.with_suffix(""): path for path in find_sources([folder])}
    pairs = []
    for name, path in files.items():
        if partner := _clean_name(name, folder):
            if partner not in files:
                raise DenoiseError(f"{path} has no clean partner named {partner}")
            pairs.append(Pair(path, files[partner]))
    if not pairs:
        raise DenoiseError(
            f"{folder} holds no pairs: use noisy/NAME and clean/NAME, or NAME_noisy and NAME_clean"
        )
    return pairs


def _clean_name(name: Path, folder: Path) -> Path | None:
    top, *rest = name.relative_to(folder).parts
    if rest and top in MARKS:
        return folder.joinpath(MARKS[top], *rest)
    stem, _, mark = name.name.rpartition("_")
    return name.with_name(f"{stem}_{MARKS[mark]}") if mark in MARKS else None


def split_pairs(pairs: list[Pair], shares: Sequence[float], seed: int) -> list[list[Pair]]:
    """Training, validation and test pairs. The first two get at least one each."""
    if len(pairs) < 2:
        raise DenoiseError("training needs at least two pairs, one of them for validation")
    shuffled = [pairs[index] for index in Chance(seed).permutation(len(pairs))]
    first, second = (round(len(pairs) * sum(shares[:end]) / sum(shares)) for end in (1, 2))
    first = min(max(first, 1), len(pairs) - 1)
    second = max(second, first + 1)
    return [shuffled[:first], shuffled[first:second], shuffled[second:]]


def frames_of(path: Path, *, keep_grey: bool = False) -> Iterator[np.ndarray]:
    """uint8 RGB. Stills are decoded as the published figures had them, with smooth chroma."""
    if not is_image(path):
        yield from rgb_frames(path)
        return
    pixels = read_still(path).pixels
    pixels = (pixels / 257).round().astype(np.uint8) if pixels.itemsize == 2 else pixels
    if pixels.ndim == 2:
        yield pixels if keep_grey else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    else:
        yield cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGB)


def read_pair(pair: Pair, resize: int | None = None, least_side: int = 1) -> np.ndarray:
    """uint8 RGB (2, frames, height, width, 3): the clean recording and then the noisy one."""
    clean, noisy = (
        np.stack([cv2.resize(f, (resize, resize)) if resize else f for f in frames_of(path)])
        for path in (pair.clean, pair.noisy)
    )
    if clean.shape != noisy.shape:
        raise DenoiseError(f"{pair.noisy} and {pair.clean} differ in size or length")
    if min(clean.shape[1:3]) < least_side:
        raise DenoiseError(f"{pair.noisy} is smaller than the {least_side} pixels of `data.size`")
    return np.stack([clean, noisy])


def random_crop(pair: np.ndarray, frames: int, side: int, chance: Chance) -> np.ndarray:
    start, top, left = (
        chance.between(0, max(whole - part, 0))
        for whole, part in zip(pair.shape[1:4], (frames, side, side), strict=True)
    )
    return pair[:, start : start + frames, top : top + side, left : left + side]
