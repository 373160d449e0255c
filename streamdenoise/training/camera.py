"""A random camera: it turns a clean scene into what it should and what it does record."""

import cv2
import numpy as np

from streamdenoise.colour import BT601, BT709, rgb_to_yuv_matrix
from streamdenoise.media.roundtrip import compress
from streamdenoise.training import props, sensor
from streamdenoise.training.chance import Chance

JPEG_SAMPLINGS = [
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
]


def record(scene: np.ndarray, chance: Chance) -> tuple[np.ndarray, np.ndarray]:
    """The clean and the noisy recording: uint8 (frames, height * 3 / 2, width), planar 4:2:0."""
    monochrome = chance.happens(0.1)
    if monochrome:
        # Infrared sees colours at brightnesses that the eye does not.
        weights = chance.dirichlet([2, 2, 1]).astype(np.float32)
        scene = np.repeat((scene @ weights)[..., None], 3, axis=3)
    kind = chance.choice(["none", "white", "sensor"], p=[0.07, 0.18, 0.75])
    noisy = scene.copy()
    if kind != "none":
        noise = sensor.white_noise if kind == "white" else sensor.sensor_noise
        noisy += noise(scene, chance, monochrome=monochrome)
    if chance.happens(0.12):
        props.add_clock([scene, noisy], chance)
    matrix = rgb_to_yuv_matrix(chance.pick([BT601, BT709, BT709]), full_range=chance.happens(0.25))
    clean, noisy = to_planar(scene, matrix), to_planar(noisy, matrix)
    if chance.happens(0.05):
        shown = np.maximum.accumulate(np.arange(len(scene)) * (chance.random(len(scene)) < 0.6))
        clean, noisy = clean[shown], noisy[shown]
    if chance.happens(0.68 if kind == "sensor" else 0.3):
        noisy = compress(noisy, *_encoder(chance))
    # A recording that never had noise should come out as it went in.
    return (noisy if kind == "none" else clean), noisy


def photograph(scene: np.ndarray, chance: Chance) -> tuple[np.ndarray, np.ndarray]:
    """A still camera's clean and noisy picture of a one-frame scene: uint8 RGB."""
    size = scene.shape[1]
    if chance.happens(0.6):
        # At the full size of a large sensor, the lens resolves less than the pixels do.
        zoom = chance.uniform(1.2, 3)
        zoomed = cv2.resize(scene[0], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        scene = zoomed[None, :size, :size].clip(0, 1)
    if chance.happens(0.75):
        noise = sensor.photo_noise(scene, chance)
    else:
        noise = chance.pick([sensor.sensor_noise, sensor.white_noise])(
            scene, chance, monochrome=False
        )
    clean, noisy = (
        (x[0] * 255).round().clip(0, 255).astype(np.uint8) for x in (scene, scene + noise)
    )
    if chance.happens(0.7):
        options = [cv2.IMWRITE_JPEG_QUALITY, chance.between(82, 99)]
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, chance.pick(JPEG_SAMPLINGS)]
        _, jpeg = cv2.imencode(".jpg", noisy[..., ::-1], options)
        noisy = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
    return clean, noisy


def to_planar(rgb: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    length, height, width, _ = rgb.shape
    yuv = cv2.transform(rgb.reshape(-1, width, 3), matrix)
    half = cv2.resize(yuv, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    planes = [yuv[..., 0], half[..., 1], half[..., 2]]
    planar = np.hstack([plane.reshape(length, -1) for plane in planes])
    return planar.round().clip(0, 255).astype(np.uint8).reshape(length, height * 3 // 2, width)


def _encoder(chance: Chance) -> tuple[str, dict[str, str]]:
    codec = chance.choice(["libx264", "libx265", "mjpeg", "mpeg4"], p=[0.72, 0.14, 0.11, 0.03])
    group = str(chance.pick([5, 8, 12, 25, 50, 250]))
    if codec in ("mjpeg", "mpeg4"):
        quantiser = str(round(chance.log_uniform(2, 12)))
        return codec, {"qmin": quantiser, "qmax": quantiser, "g": group}
    options = {"crf": f"{chance.triangular(14, 25, 35):.1f}", "g": group}
    options["bf"] = chance.pick(["0", "0", "0", "2"])
    if codec == "libx265":
        quiet = "log-level=none:pools=none:frame-threads=1"
        return codec, options | {"preset": "ultrafast", "x265-params": quiet}
    presets = ["ultrafast", "superfast", "veryfast", "veryfast", "veryfast", "faster"]
    return codec, options | {"preset": chance.pick(presets)}
