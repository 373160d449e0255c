"""Things drawn into a scene, in place: moving objects, plates, rain and a burnt-in clock."""

import math
import string
from dataclasses import dataclass

import cv2
import numpy as np

from streamdenoise.training.chance import Chance

FONTS = [cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_PLAIN]


@dataclass(frozen=True)
class Track:
    """The path of a square window over a picture. Rates are per frame."""

    centre: np.ndarray
    velocity: np.ndarray
    spin: float = 0
    zoom: float = 0

    def view(
        self,
        picture: np.ndarray,
        time: float,
        size: int,
        shake: np.ndarray | float = 0,
        border: int = cv2.BORDER_REFLECT,
    ) -> np.ndarray:
        cos, sin = math.cos(self.spin * time), math.sin(self.spin * time)
        linear = math.exp(self.zoom * time) * np.array([[cos, -sin], [sin, cos]])
        origin = self.centre + self.velocity * time + shake - linear @ np.full(2, size // 2)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        matrix = np.column_stack([linear, origin])
        return cv2.warpAffine(picture, matrix, (size, size), flags=flags, borderMode=border)


def random_patch(still: np.ndarray, side: int, chance: Chance) -> np.ndarray:
    """Float RGB of at most `side` pixels each way, from the photo at a random scale."""
    shrink = chance.pick([1, 1, chance.uniform(1.2, 2.5)])
    height, width = (min(round(side * shrink), full) for full in still.shape[:2])
    top, left = (
        chance.between(0, still.shape[0] - height),
        chance.between(0, still.shape[1] - width),
    )
    patch = still[top : top + height, left : left + width][:, :: chance.pick([1, -1])]
    size = (math.ceil(width / shrink), math.ceil(height / shrink))
    return cv2.resize(patch, size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def add_object(scene: np.ndarray, still: np.ndarray, chance: Chance) -> None:
    """A cut-out of a photo, from a speck to half the picture, sometimes faint or fleeting."""
    side = round(chance.log_uniform(6, scene.shape[1]))
    texture = random_patch(still, side, chance)
    corners = chance.between(4, 10)
    angles = np.sort(chance.uniform(0, 2 * math.pi, corners))
    outline = np.column_stack([np.cos(angles), np.sin(angles)])
    outline = (outline * chance.uniform(0.5, 1, (corners, 1)) + 1) / 2 * texture.shape[1::-1]
    mask = np.zeros(texture.shape[:2], np.uint8)
    cv2.fillPoly(mask, [outline.astype(np.int32)], (255,), cv2.LINE_AA)
    opacity = chance.uniform(0.2, 0.7) if chance.happens(0.15) else 1
    _fly(scene, texture, mask.astype(np.float32) * (opacity / 255), chance)


def add_plate(scene: np.ndarray, chance: Chance) -> None:
    text = "".join(chance.pick(string.ascii_uppercase + string.digits) for _ in range(7))
    ink = _lettering(text, chance.pick(FONTS), chance.between(6, 18), chance.between(1, 2))
    paper, letters = chance.permutation([chance.uniform(0.5, 1, 3), chance.uniform(0, 0.3, 3)])
    plate = (paper + ink[..., None] * (letters - paper)).astype(np.float32)
    _fly(scene, plate, np.ones_like(ink), chance)


def add_specks(scene: np.ndarray, chance: Chance) -> None:
    """Small, faint things, too fast or too brief for flow to follow: birds, stones, far lights."""
    length, size = scene.shape[:2]
    for _ in range(chance.between(10, 50)):
        axes = (
            (np.array([1, chance.uniform(1, 2)]) * chance.log_uniform(1.5, 6)).round().astype(int)
        )
        tint = chance.pick([-1, 1]) * chance.log_uniform(0.05, 0.3) * chance.normal(1, 0.15, 3)
        place, middle = chance.uniform(0, size, 2), chance.between(0, length - 1)
        velocity, angle = chance.normal(size=2) * chance.uniform(3, 16), chance.uniform(0, 180)
        for index in [middle] if chance.happens(0.5) else range(length):
            centre = (place + velocity * (index - middle)).round().astype(int)
            if centre.min() >= 0 and centre.max() < size:
                mask = np.zeros((size, size), np.uint8)
                cv2.ellipse(mask, centre.tolist(), axes.tolist(), angle, 0, 360, (1,), -1)
                scene[index][mask > 0] += tint.astype(np.float32)
    scene.clip(0, 1, out=scene)


def add_rain(scene: np.ndarray, chance: Chance) -> None:
    size, brightness = scene.shape[1], chance.uniform(0.1, 0.6)
    streak = np.array([chance.normal(0, 4), chance.uniform(3, 25)])
    for frame in scene:
        drops = np.zeros((size, size), np.uint8)
        for start in chance.uniform(0, size, (chance.between(0, 8), 2)):
            ends = np.array([start, start + streak]).astype(np.int32)
            cv2.polylines(drops, [ends], False, (255,), 1, cv2.LINE_AA)
        frame += (1 - frame) * drops[..., None] * np.float32(brightness / 255)


def add_clock(scenes: list[np.ndarray], chance: Chance) -> None:
    """The same ticking text on each scene. Cameras draw it after the sensor, so it has no noise."""
    length, size = scenes[0].shape[:2]
    font, height, weight = chance.pick(FONTS), chance.between(7, 22), chance.between(1, 2)
    top, left = chance.between(0, size // 2), chance.between(0, size // 4)
    start, period = chance.between(0, 3599), chance.between(1, 8)
    colour, outlined = chance.pick([1.0, 1.0, 0.8, 0.0]), chance.happens(0.5)
    for index in range(length):
        minutes, seconds = divmod(start + index // period, 60)
        ink = _lettering(f"{minutes:02}:{seconds:02}", font, height, weight)
        ink = ink[: size - top, : size - left]
        outline = cv2.dilate(ink, np.ones((3, 3), np.uint8)) * outlined
        for scene in scenes:
            area = scene[index, top : top + ink.shape[0], left : left + ink.shape[1]]
            area += (1 - colour - area) * outline[..., None]
            area += (colour - area) * ink[..., None]


def _lettering(text: str, font: int, height: int, weight: int) -> np.ndarray:
    scale = cv2.getFontScaleFromHeight(font, height, weight)
    (width, height), _ = cv2.getTextSize(text, font, scale, weight)
    ink = np.zeros((height + 6, width + 6), np.uint8)
    cv2.putText(ink, text, (3, height + 2), font, scale, (255,), weight, cv2.LINE_AA)
    return ink.astype(np.float32) / 255


def _fly(scene: np.ndarray, texture: np.ndarray, opacity: np.ndarray, chance: Chance) -> None:
    length, size = scene.shape[:2]
    sprite = np.dstack([texture * opacity[..., None], opacity])
    track = Track(
        centre=np.array(opacity.shape[::-1]) / 2 + chance.uniform(-0.4, 0.4, 2) * size,
        velocity=chance.normal(size=2) * chance.log_uniform(0.3, 12),
        spin=chance.normal() * chance.log_uniform(0.001, 0.05),
        zoom=chance.normal() * chance.log_uniform(0.001, 0.02),
    )
    middle = chance.between(0, length - 1)
    for index in [middle] if chance.happens(0.06) else range(length):
        layer = track.view(sprite, index - middle, size, border=cv2.BORDER_CONSTANT)
        cover = cv2.cvtColor(layer[..., 3], cv2.COLOR_GRAY2RGB)
        scene[index] += cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB) - scene[index] * cover
