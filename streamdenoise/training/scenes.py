"""Clean moving scenes: float32 RGB in [0, 1], shaped (frames, size, size, 3)."""

import cv2
import numpy as np

from streamdenoise.training import props
from streamdenoise.training.chance import Chance
from streamdenoise.training.footage import Footage


def make_scene(footage: Footage, length: int, size: int, chance: Chance) -> np.ndarray:
    scene = _shot(footage, length, size, chance)
    if length > 2 and chance.happens(0.05):
        cut = chance.between(1, length - 1)
        scene[cut:] = _shot(footage, length - cut, size, chance)
    return scene


def _shot(footage: Footage, length: int, size: int, chance: Chance) -> np.ndarray:
    clips = [clip for clip in footage.clips if len(clip) >= length]
    if clips and chance.happens(0.4):
        scene = _filmed(chance.pick(clips), length, size, chance)
        objects = chance.pick([0, 0, 0, 1])
    else:
        scene = _panned(chance.pick(footage.stills), length, size, chance)
        objects = chance.pick([0, 0, 1, 1, 2, 3, 5])
    for _ in range(objects):
        props.add_object(scene, chance.pick(footage.stills), chance)
    if chance.happens(0.12):
        props.add_plate(scene, chance)
    if chance.happens(0.05):
        props.add_rain(scene, chance)
    return _lit(_focused(scene, chance), chance).clip(0, 1)


def _filmed(clip: np.ndarray, length: int, size: int, chance: Chance) -> np.ndarray:
    _, height, width, _ = clip.shape
    side = min(round(size * chance.pick([1, 1, 1.4, 2])), height, width)
    stride = min(chance.pick([1, 1, 1, 2, 3]), len(clip) // length)

    def crop() -> np.ndarray:
        start = chance.between(0, len(clip) - length * stride)
        top, left = chance.between(0, height - side), chance.between(0, width - side)
        return clip[start : start + length * stride : stride, top : top + side, left : left + side]

    # Most of a fixed camera's picture is empty, so favour the crops where something happens.
    crops = [crop() for _ in range(chance.pick([1, 3, 6]))]
    frames = max(crops, key=lambda frames: cv2.absdiff(frames[0], frames[-1]).mean())
    frames = frames[:: chance.pick([1, -1]), :, :: chance.pick([1, -1])]
    resized = [cv2.resize(frame, (size, size), interpolation=cv2.INTER_AREA) for frame in frames]
    return np.stack(resized).astype(np.float32) / 255


def _panned(still: np.ndarray, length: int, size: int, chance: Chance) -> np.ndarray:
    """A photo seen by a camera that is fixed, or that pans, rolls, zooms and shakes."""
    picture = props.random_patch(still, 3 * size, chance)
    centre = np.array([chance.uniform(0.25, 0.75) * side for side in picture.shape[1::-1]]).round()
    if chance.happens(0.4):
        fixed = props.Track(centre, np.zeros(2)).view(picture, 0, size)
        return np.repeat(fixed[None], length, axis=0)
    track = props.Track(
        centre,
        velocity=chance.normal(size=2) * chance.log_uniform(0.1, 6),
        spin=chance.normal() * chance.log_uniform(0.0003, 0.01),
        zoom=chance.normal() * chance.log_uniform(0.0005, 0.02),
    )
    shake = chance.normal(size=(length, 2)) * chance.pick([0, 0, 0.2, 1])
    return np.stack([track.view(picture, i - length / 2, size, shake[i]) for i in range(length)])


def _focused(scene: np.ndarray, chance: Chance) -> np.ndarray:
    """Through a soft lens, a sharpening filter, or neither."""
    if chance.happens(0.65):
        return scene
    sigma, amount = chance.uniform(0.6, 1.5), chance.pick([-1, chance.uniform(0.3, 1.2)])
    blurred = np.stack([cv2.GaussianBlur(frame, (0, 0), sigma) for frame in scene])
    return scene + amount * (scene - blurred)


def _lit(scene: np.ndarray, chance: Chance) -> np.ndarray:
    """In other light: tinted, dull, dark, drifting in exposure or struck by a flash."""
    length = len(scene)
    if chance.happens(0.3):
        grey = scene.mean(axis=3, keepdims=True)
        scene = grey + (scene - grey) * chance.uniform(0.2, 1)
    gain = np.ones((length, 1, 1, 3), np.float32)
    if chance.happens(0.4):
        gain *= chance.uniform(0.8, 1.2, 3)
    if chance.happens(0.25):
        scene = scene.clip(0, 1) ** chance.uniform(1, 1.8)
        gain *= chance.log_uniform(0.2, 1)
    if chance.happens(0.12):
        gain *= np.exp(
            np.cumsum(chance.normal(chance.normal(0, 0.015), 0.01, (length, 1, 1, 1)), 0)
        )
    if chance.happens(0.04):
        start = chance.between(0, length - 1)
        gain[start : start + chance.pick([1, 2, length])] *= chance.log_uniform(0.5, 2.5)
    return scene * gain
