"""The clean photos and clips that training scenes are cut from."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from streamdenoise.errors import DenoiseError
from streamdenoise.media.pictures import IMAGE_SUFFIXES, VIDEO_SUFFIXES, rgb_frames

MOST_CLIP_FRAMES = 400
LONGEST_CLIP_SIDE = 640
LONGEST_STILL_SIDE = 1024
# Sources are compressed; shrinking them hides the artefacts, which are no clean target.
LEAST_CLIP_SHRINK = 1.5
LEAST_STILL_SHRINK = 1.25


@dataclass(frozen=True)
class Footage:
    """8-bit RGB: stills as (height, width, 3), clips as (frames, height, width, 3)."""

    stills: list[np.ndarray]
    clips: list[np.ndarray]


def find_sources(folders: Iterable[Path]) -> list[Path]:
    found = []
    for folder in folders:
        if not folder.exists():
            raise DenoiseError(f"{folder}: no such file or folder")
        paths = _visible_files(folder) if folder.is_dir() else [folder]
        media = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES]
        if not media:
            raise DenoiseError(f"{folder} holds no photo or video")
        found += media
    return found


def _visible_files(folder: Path) -> list[Path]:
    names = (path.relative_to(folder) for path in folder.rglob("*"))
    return sorted(folder / name for name in names if all(part[0] != "." for part in name.parts))


def load_footage(sources: Iterable[Path]) -> Footage:
    footage = Footage([], [])
    for path in sources:
        frames = islice(rgb_frames(path), MOST_CLIP_FRAMES)
        if path.suffix.lower() in IMAGE_SUFFIXES:
            footage.stills.append(_shrunk(next(frames), LEAST_STILL_SHRINK, LONGEST_STILL_SIDE))
        else:
            shrunk = [_shrunk(frame, LEAST_CLIP_SHRINK, LONGEST_CLIP_SIDE) for frame in frames]
            footage.clips.append(np.stack(shrunk))
    if not footage.stills:
        footage.stills.extend(clip[len(clip) // 2] for clip in footage.clips)
    return footage


def _shrunk(picture: np.ndarray, least_shrink: float, longest_side: int) -> np.ndarray:
    scale = min(1 / least_shrink, longest_side / max(picture.shape))
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
