"""How often Tesseract reads a moving number plate at night, before and after denoising.

    python benchmarks/plates.py [MODEL | ffmpeg:FILTER ...]

It needs tesseract and ffmpeg on PATH. A plate counts as read only if all of it is right.
"""

import argparse
import csv
import os
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
from staging import backdrop, cleaned, filmed, luma

# Without the letters and digits that are taken for each other even in a clean picture.
LETTERS, DIGITS = "ACEFHKLMNPRTUVWXY", "234679"
WIDTH, HEIGHT, FRAMES, SEEN_IN = 640, 360, 11, 7
PLATE_WIDTH, PLATE_HEIGHT, PLATES_A_CLIP = 72, 18, 20
# Plates are drawn and placed at this many times the size, so that they move by parts of a pixel.
FINE = 4
CONFIDENT = 80
METHODS = ["ffmpeg:hqdn3d=16:12:24:18", "ffmpeg:nlmeans=s=12", "fast", "quality"]


def plate(text, paper):
    ink = np.zeros((PLATE_HEIGHT * FINE, PLATE_WIDTH * FINE), np.uint8)
    for place, character in enumerate(text):
        cv2.putText(ink, character, (18 + 43 * place, 56), 0, 1.85, 255, 2, cv2.LINE_AA)
    return paper * (1 - 0.85 * ink.astype("f4")[..., None] / 255)


def street(speed, seed, paper):
    """A scene, and the text and place of each plate in the frame `SEEN_IN`."""
    rng = np.random.default_rng([seed, speed])
    scenery = cv2.resize(backdrop(WIDTH, HEIGHT, seed) * 0.4, None, fx=FINE, fy=FINE)
    cars, truth = [], []
    for index in range(PLATES_A_CLIP):
        text = "".join([*rng.choice(list(LETTERS), 3), *rng.choice(list(DIGITS), 3)])
        left, top = 160 + 230 * (index % 2) + rng.integers(20), 8 + 35 * (index // 2)
        # The back of a car surrounds each plate, and moves with it.
        car = backdrop((PLATE_WIDTH + 40) * FINE, (PLATE_HEIGHT + 14) * FINE, seed + index) * 0.3
        car[7 * FINE : -7 * FINE, 20 * FINE : -20 * FINE] = plate(text, paper)
        cars.append((car, left - 20, top - 7, speed * rng.uniform(0.9, 1)))
        truth.append((text, left, top))
    scene = []
    for time in range(FRAMES):
        frame = scenery.copy()
        for car, left, top, pace in cars:
            x, y = round((left + pace * (time - SEEN_IN)) * FINE), top * FINE
            frame[y : y + car.shape[0], x : x + car.shape[1]] = car
        scene.append(cv2.resize(frame, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA))
    return scene, truth


def read(crops):
    """Each crop's text, and Tesseract's confidence in its least certain word."""
    with tempfile.TemporaryDirectory() as folder:
        larger = (cv2.resize(c, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC) for c in crops)
        pages = [cv2.normalize(page, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U) for page in larger]
        cv2.imwritemulti(str(Path(folder, "pages.tif")), pages)
        command = ["tesseract", Path(folder, "pages.tif"), "-", "--psm", "7", "tsv"]
        alone = os.environ | {"OMP_THREAD_LIMIT": "1"}
        table = subprocess.run(
            command, capture_output=True, text=True, check=True, env=alone
        ).stdout
    readings = [["", 100.0] for _ in crops]
    for row in csv.DictReader(table.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE):
        if word := "".join(filter(str.isalnum, row["text"] or "")).upper():
            reading = readings[int(row["page_num"]) - 1]
            reading[:] = reading[0] + word, min(reading[1], float(row["conf"]))
    return readings


def rates(methods, speed, plates, paper=0.5):
    """For the noisy input and each method: the shares read rightly, and wrongly with confidence."""
    texts, crops = [], {method: [] for method in ["noisy", *methods]}
    for seed in range(-(-plates // PLATES_A_CLIP)):
        scene, truth = street(speed, seed, paper)
        clip = filmed(scene, "night", seed)
        texts += [text for text, *_ in truth]
        for method, found in crops.items():
            frame = luma(clip if method == "noisy" else cleaned(clip, method))[SEEN_IN]
            found += [
                frame[y + 1 :, x + 1 :][: PLATE_HEIGHT - 2, : PLATE_WIDTH - 2] for _, x, y in truth
            ]
    return {
        method: np.mean(
            [
                (text == truth, text not in ("", truth) and confidence >= CONFIDENT)
                for (text, confidence), truth in zip(read(found), texts, strict=True)
            ],
            0,
        )
        for method, found in crops.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS)
    parser.add_argument("--plates", type=int, default=200, help="at each speed")
    parser.add_argument("--speeds", type=int, nargs="+", default=[0, 3, 10, 20])
    arguments = parser.parse_args()
    for speed in arguments.speeds:
        for method, (right, wrong) in rates(arguments.methods, speed, arguments.plates).items():
            print(f"{speed} px a frame, {method}: {right:.1%} read, {wrong:.1%} confidently wrong")
