"""The noise that a sensor and its image processor add to a scene."""

import cv2
import numpy as np

from streamdenoise.training.chance import Chance

BAYER_PATTERNS = [cv2.COLOR_BayerRG2RGB, cv2.COLOR_BayerGR2RGB, cv2.COLOR_BayerBG2RGB]
EDGE_AWARE_PATTERNS = [cv2.COLOR_BayerRG2RGB_EA, cv2.COLOR_BayerGR2RGB_EA]
# OpenCV demosaics integers only, so unit noise goes through it scaled and centred.
MOSAIC_SCALE, MOSAIC_ZERO = 4096, 32768


def white_noise(scene: np.ndarray, chance: Chance, *, monochrome: bool) -> np.ndarray:
    """Gaussian noise that ignores the signal, as analogue links and test sets have it."""
    sigma = chance.pick([chance.log_uniform(2, 50), chance.uniform(12, 40)]) / 255
    channels = 1 if monochrome or chance.happens(0.1) else 3
    return chance.white(*scene.shape[:3], channels) * np.float32(sigma * (channels / 3) ** 0.5)


def sensor_noise(scene: np.ndarray, chance: Chance, *, monochrome: bool) -> np.ndarray:
    """Shot, read and row noise in linear light, as it looks after gamma and processing."""
    length, height, width, _ = scene.shape
    gamma = chance.uniform(1.9, 2.5)
    shot = chance.pick([chance.log_uniform(1e-4, 1e-2), *[chance.log_uniform(2e-3, 9e-2)] * 2])
    read = shot * chance.log_uniform(5e-4, 2e-2)
    linear = scene**gamma
    grain = _grain(length, height, width, chance, monochrome)
    noise = grain * np.sqrt(shot * linear + read)
    if chance.happens(0.1):
        noise += chance.white(length, height, 1, 1) * (read**0.5 * chance.uniform(0.1, 0.6))
    # Some cameras lift the black level, which keeps the noise in the shadows from clipping.
    lift = chance.pick([0, 0, chance.log_uniform(1e-3, 3e-2)])
    noisy = (linear + noise + lift).clip(0, 1 + lift) ** (1 / gamma)
    return _processed(noisy - (linear + lift) ** (1 / gamma), chance)


def photo_noise(scene: np.ndarray, chance: Chance) -> np.ndarray:
    """The faint, soft, blotchy noise that a still camera's own noise reduction leaves."""
    length, height, width, _ = scene.shape
    grain = _grain(length, height, width, chance, monochrome=False).reshape(-1, width, 3)
    grey = cv2.transform(grain, np.array([[0.3, 0.59, 0.11]] * 3))

    def blurred(noise: np.ndarray, finest: float, coarsest: float) -> np.ndarray:
        noise = cv2.GaussianBlur(noise, (0, 0), chance.log_uniform(finest, coarsest))
        unit: np.ndarray = noise / noise.std()
        return unit

    grain = blurred(grey, 0.3, 1.2) + blurred(grey, 1, 3) * chance.uniform(0, 0.4)
    colour = _grain(length, height, width, chance, monochrome=False).reshape(-1, width, 3)
    colour -= colour.mean(axis=2, keepdims=True)
    grain += blurred(colour, 0.6, 6) * chance.log_uniform(0.25, 1.3)
    if chance.happens(0.6):
        # The camera smooths only where it sees no detail, so edges and texture stay noisier.
        picture = scene.reshape(grain.shape)
        detail = np.abs(picture - cv2.GaussianBlur(picture, (0, 0), 2)).mean(2)
        detail = cv2.GaussianBlur(detail, (0, 0), chance.uniform(1, 3))[..., None]
        spared = detail / (detail + chance.log_uniform(0.003, 0.03))
        smooth = cv2.GaussianBlur(grain, (0, 0), chance.uniform(0.5, 2)) * chance.uniform(0.4, 1)
        grain = smooth + (1.6 * grain - smooth) * spared
    # After the tone curve, noise is strongest in the shadows.
    shading = ((scene + 0.15) / 0.5) ** -chance.uniform(0, 0.7)
    return grain.reshape(scene.shape) * shading * np.float32(chance.log_uniform(1.2, 10) / 255)


def _grain(length: int, height: int, width: int, chance: Chance, monochrome: bool) -> np.ndarray:
    """Noise of about unit size with the texture that demosaicing and colour gains give it."""
    if monochrome and chance.happens(0.5):
        return chance.white(length, height, width, 1) * np.float32(0.6)
    if chance.happens(0.15):
        grain = chance.white(length * height, width, 3)
    else:
        mosaic = chance.white(length * height, width) * MOSAIC_SCALE + MOSAIC_ZERO
        pattern = chance.pick(BAYER_PATTERNS * 2 + EDGE_AWARE_PATTERNS)
        colour = cv2.cvtColor(mosaic.clip(0, 65535).astype(np.uint16), pattern)
        grain = (colour.astype(np.float32) - MOSAIC_ZERO) / MOSAIC_SCALE
    if monochrome:
        grain = cv2.transform(grain, np.full((3, 3), 1 / 3))
    elif chance.happens(0.5):
        gains = np.diag([chance.uniform(1, 1.6), 1, chance.uniform(1, 1.6)])
        saturation = chance.uniform(0.3, 1.5)
        matrix = saturation * np.eye(3) + (1 - saturation) * np.array([[0.3, 0.55, 0.15]] * 3)
        grain = cv2.transform(grain, matrix @ gains * 0.85)
    return grain.reshape(length, height, width, 3)


def _processed(noise: np.ndarray, chance: Chance) -> np.ndarray:
    """After the camera's own scaling, smoothing and sharpening, each of which it may skip."""
    shape = noise.shape
    strip = noise.reshape(-1, *shape[2:])
    if chance.happens(0.12):
        zoom = chance.uniform(1.1, 2.2)
        zoomed = [
            cv2.resize(f, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC) for f in noise
        ]
        strip = np.vstack([frame[: shape[1], : shape[2]] for frame in zoomed])
    if chance.happens(0.2):
        grey = cv2.transform(strip, np.array([[0.3, 0.59, 0.11]] * 3))
        sigma = chance.log_uniform(0.7, 4)
        strip = grey + cv2.GaussianBlur(strip - grey, (0, 0), sigma) * chance.uniform(
            1, 1 + sigma / 2
        )
    if chance.happens(0.15):
        smooth = cv2.GaussianBlur(strip, (0, 0), chance.uniform(0.5, 1.4))
        strip = strip + (smooth - strip) * chance.uniform(0.5, 1)
    if chance.happens(0.15):
        blurred = cv2.GaussianBlur(strip, (0, 0), chance.uniform(0.7, 1.8))
        strip = strip + (strip - blurred) * chance.uniform(0.3, 1.2)
    noise = strip.reshape(shape)
    if chance.happens(0.1):
        memory = chance.uniform(0.2, 0.7)
        for index in range(1, len(noise)):
            noise[index] = memory * noise[index - 1] + (1 - memory**2) ** 0.5 * noise[index]
    return noise
