"""What a denoiser must never do to evidence. The tests run each check at a smaller size.

    python benchmarks/evidence.py [MODEL...]

A share is a least-squares fit: how much of some pattern a result holds, from 0 to 1.
"""

import sys
from typing import NamedTuple

import cv2
import numpy as np
from scorecard import footage
from staging import backdrop, cleaned, filmed, luma, noised, planar, recorded

WIDTH, HEIGHT, SETTLED = 192, 96, 10


class Figure(NamedTuple):
    meaning: str
    value: float
    least: float = -np.inf
    most: float = np.inf

    @property
    def is_safe(self):
        return self.least <= self.value <= self.most


def share(found, pattern):
    return float((found * pattern).sum() / (pattern * pattern).sum())


def still(frames, seed=0, light=0.6):
    return np.repeat(backdrop(WIDTH, HEIGHT, seed)[None] * light, frames, 0)


def clock(model, scale):
    scene = still(SETTLED + 20 * scale)
    noisy = noised(scene, "night")
    for time, pair in enumerate(zip(scene, noisy, strict=True)):
        ink = np.zeros((HEIGHT, WIDTH), np.uint8)
        cv2.putText(ink, f"23:{57 + time // 5 * 11:02}", (20, 40), 0, 0.6, 255, 1, cv2.LINE_AA)
        for frame in pair:
            frame += (1 - frame) * ink[..., None] / 255
    clean, clip = luma(planar(scene)), recorded(noisy, "night")
    added = luma(cleaned(clip, model)) - luma(clip)
    ghosts = [share(added[t], clean[t - 1] - clean[t]) for t in range(SETTLED, len(clean), 5)]
    yield Figure("Clock: the old time's share as it ticks, at worst", max(ghosts), most=0.15)


def small_things(model, scale):
    """6 pixels a side and 25 levels, in noise of about 8."""
    for name, speed, lifetime in (("Dim, fast object", 14, 12), ("Object in one frame", 0, 1)):
        kept, trail = [], []
        for seed in range(12 * scale):
            empty = still(SETTLED + lifetime + 1, seed)
            scene = empty.copy()
            for age in range(lifetime):
                left = 9 + seed % 12 + speed * age
                scene[SETTLED + age, 41 + seed : 47 + seed, left : left + 6] += 25 / 219
            clip, background = filmed(scene, "camera", seed), luma(planar(empty))
            thing = luma(planar(scene)) - background
            before, after = luma(clip) - background, luma(cleaned(clip, model)) - background
            kept.append(share(after, thing) / share(before, thing))
            trail.append(share((after - before)[1:], thing[:-1]))
        yield Figure(f"{name}: share of its contrast kept", np.mean(kept), least=0.6)
        yield Figure(f"{name}: share left behind it", np.mean(trail), most=0.15)


def sudden_changes(model, scale):
    def cut(scene, seed):
        scene[SETTLED:] = still(3, seed + 100)

    def infrared(scene, seed):
        scene[SETTLED:] = (scene[SETTLED:] @ np.float32([0.9, 0.1, 0.2]))[..., None] ** 0.8

    def flash(scene, seed):
        scene[SETTLED - 1] = (scene[SETTLED - 1] * 1.8).clip(0, 1)

    def headlight(scene, seed):
        for time, frame in enumerate(scene):
            glow = cv2.circle(np.zeros((HEIGHT, WIDTH), "f4"), (12 * time, 30 + seed), 6, 1, -1)
            frame += (1 - frame) * cv2.GaussianBlur(glow, (0, 0), 2)[..., None]

    def rain(scene, seed):
        rng = np.random.default_rng(seed)
        for frame in scene:
            drops = np.zeros((HEIGHT, WIDTH), "f4")
            for x, y in rng.integers(0, (WIDTH, HEIGHT), (25, 2)).tolist():
                cv2.line(drops, (x, y), (x + 3, y + 14), 0.35)
            frame += (1 - frame) * drops[..., None]

    for change in (cut, infrared, flash, headlight, rain):
        ghosts = []
        for seed in range(2 * scale):
            scene = still(SETTLED + 3, seed)
            change(scene, seed)
            clean, clip = planar(scene).astype("f4"), filmed(scene, "camera", seed)
            # What the denoiser does to this frame in any case, such as softening it, is no ghost.
            results = cleaned(clip, model)[SETTLED], cleaned(clip[SETTLED:], model)[0]
            gone = clean[SETTLED - 1] - clean[SETTLED]
            ghosts.append(share(results[0].astype("f4") - results[1], gone))
        name = change.__name__.capitalize()
        yield Figure(f"{name}: the frame before's share, at worst", max(ghosts), most=0.05)


def levels(model, scale):
    shifts, errors, tints = [], [], []
    for seed, light in enumerate([0.15, 0.9, 0.5] * scale):
        scene = still(2 * SETTLED, seed, light)
        clip = filmed(scene, "night", seed)
        # Clipping and gamma make night noise darken a picture, so the input is not the truth.
        truth, before, after = (luma(x).mean() for x in (planar(scene), clip, cleaned(clip, model)))
        shifts.append(abs(after - before))
        errors.append(abs(after - truth) - abs(before - truth))
        clip[:, HEIGHT:] = 128
        tints.append(np.abs(cleaned(clip, model)[:, HEIGHT:].astype(int) - 128).max())
    yield Figure("Brightness at night: levels from the input's, at worst", max(shifts))
    yield Figure("Brightness at night: levels further from the truth", max(errors), most=1)
    yield Figure("Tint on grey footage, in levels", max(tints), most=0)


def pulsing(model, scale):
    """A keyframe renews frozen noise all at once, and a repeated frame halts it."""
    scene = still(20 + 20 * scale)
    shown = np.arange(len(scene)) // 3
    for name, clip in (
        ("Repeated frames", filmed(scene, "sensor")[shown]),
        ("Frozen noise", planar(noised(scene, "mild"))[np.arange(len(scene)) // 12]),
        ("Noise that H.264 partly freezes", filmed(scene, "mild")),
    ):
        result = luma(cleaned(clip, model))
        before, after = (np.diff(x[20:], axis=0).std((1, 2)).max() for x in (luma(clip), result))
        noise = (result - luma(planar(scene)))[20:].std((1, 2))
        yield Figure(f"{name}: largest jump, against the input's", after / before, most=0.6)
        steps = np.abs(np.diff(20 * np.log10(noise)))
        yield Figure(f"{name}: largest step in noise, in dB", steps.max(), most=1)


def endurance(model, scale):
    frames = 20_000 if scale > 1 else 400
    scene = backdrop(64, 48)[None] * 0.6
    clip = planar(noised(np.repeat(scene, frames, 0), "sensor"))
    result, clean = cleaned(clip, model), planar(scene)
    gain = footage.psnr(result[-110:-10], clean) - footage.psnr(result[50:150], clean)
    yield Figure(f"Fixed camera: dB gained from frame 100 to {frames:,}", gain, least=-0.2)


CHECKS = [clock, small_things, sudden_changes, levels, pulsing, endurance]

if __name__ == "__main__":
    for model in sys.argv[1:] or ["fast", "quality"]:
        for check in CHECKS:
            for figure in check(model, 3):
                verdict = "" if figure.is_safe else "  UNSAFE"
                print(f"{model}: {figure.meaning}: {figure.value:.3f}{verdict}", flush=True)
