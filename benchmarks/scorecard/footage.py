"""Noisy copies of the clean clips, and the measures that compare a result with the clean clip.

A clip is a uint8 array (frames, height * 3 / 2, width): planar YUV 4:2:0, BT.709, limited range.
"""

import hashlib
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np

CLIPS = Path("data/eval/clips")
CACHE = Path(tempfile.gettempdir()) / "streamdenoise-scorecard"
# Each condition's sensor gain (None: white noise, sigma 25 in RGB) and H.264 CRF (0: none).
CONDITIONS = {
    "gauss": (None, 0),
    "sensor": (2, 0),
    "mild": (1, 23),
    "camera": (2, 23),
    "night": (4, 28),
}
RGB_TO_YUV = np.array(
    [[0.2126, 0.7152, 0.0722], [-0.114572, -0.385428, 0.5], [0.5, -0.454153, -0.045847]], "f4"
) * np.array([[219], [224], [224]], "f4")
YUV_OFFSET = np.array([16, 128, 128], "f4")


def read(path: Path) -> np.ndarray:
    with av.open(str(path)) as container:
        return np.stack([f.to_ndarray(format="yuv420p") for f in container.decode(video=0)])


def write(path: Path, clip: np.ndarray, crf: int = 0) -> None:
    options = {"crf": str(crf), "preset": "veryfast", "bf": "0", "g": "20", "threads": "1"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options=options)
        stream.height, stream.width = clip.shape[1] * 2 // 3, clip.shape[2]
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = codec.color_range = 1
        for frame in clip:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="yuv420p")))
        container.mux(stream.encode())


def planes(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    height, width = frame.shape[0] * 2 // 3, frame.shape[1]
    u, v = frame[height:].reshape(2, height // 2, width // 2)
    return frame[:height], u, v


def to_rgb(frame: np.ndarray) -> np.ndarray:
    y, u, v = planes(frame.astype("f4"))
    yuv = np.dstack([y, *(c.repeat(2, 0).repeat(2, 1) for c in (u, v))])
    return cv2.transform(yuv - YUV_OFFSET, np.linalg.inv(RGB_TO_YUV))


def from_rgb(rgb: np.ndarray) -> np.ndarray:
    yuv = cv2.transform(rgb, RGB_TO_YUV) + YUV_OFFSET
    chroma = cv2.resize(yuv[..., 1:], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    packed = np.vstack([yuv[..., 0], chroma.transpose(2, 0, 1).reshape(-1, rgb.shape[1])])
    return packed.round().clip(0, 255).astype("u1")


def add_sensor_noise(rgb: np.ndarray, gain: float, rng: np.random.Generator) -> np.ndarray:
    """Shot and read noise in linear light, correlated as demosaicing leaves it."""
    linear = rgb.clip(0, 1) ** 2.2
    white = rng.standard_normal(rgb.shape[:2], "f4")
    mosaic = (white * 4096 + 32768).clip(0, 65535).astype("u2")
    grain = (cv2.cvtColor(mosaic, cv2.COLOR_BayerRG2RGB).astype("f4") - 32768) / 4096
    noisy = linear + grain * gain * np.sqrt(4e-3 * linear + 1e-5)
    return rgb - rgb.clip(0, 1) + noisy.clip(0, 1) ** (1 / 2.2)


def degrade(clean: np.ndarray, gain: float | None, rng: np.random.Generator) -> np.ndarray:
    def noisy(rgb: np.ndarray) -> np.ndarray:
        if gain is None:
            return rgb + rng.standard_normal(rgb.shape, "f4") * (25 / 255)
        return add_sensor_noise(rgb, gain, rng)

    return np.stack([from_rgb(noisy(to_rgb(frame))) for frame in clean])


def noisy_file(clip: Path, condition: str) -> Path:
    """The clip under one of CONDITIONS, made once and then cached; "clean" is the clip itself."""
    if condition == "clean":
        return clip
    digest = hashlib.sha256(clip.read_bytes() + condition.encode()).hexdigest()[:8]
    path = CACHE / f"{clip.stem}-{condition}-{digest}.mkv"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        gain, crf = CONDITIONS[condition]
        noisy = degrade(read(clip), gain, np.random.default_rng(int(digest, 16)))
        partial = path.with_suffix(".partial.mkv")
        write(partial, noisy, crf)
        partial.replace(path)
    return path


def decibels(mean_square: np.ndarray) -> np.ndarray:
    return 10 * np.log10(255**2 / np.maximum(mean_square, 1e-3))


def psnr(result: np.ndarray, clean: np.ndarray) -> float:
    """Over all Y, U and V samples of all frames together."""
    return float(decibels(((result.astype("f4") - clean) ** 2).mean()))


def measure(result: np.ndarray, clean: np.ndarray) -> dict[str, float]:
    """psnr; moving: luma PSNR where the clean clip changes, which ghosts lower;
    flicker: RMS change of the luma error from frame to frame, in 8-bit levels."""
    if result.shape != clean.shape:
        raise ValueError(f"the result is {result.shape}, the clean clip {clean.shape}")
    height = clean.shape[1] * 2 // 3
    luma = clean[:, :height].astype("f4")
    error = result[:, :height] - luma
    moving = np.abs(np.diff(luma, axis=0)) > 12
    return {
        "psnr": psnr(result, clean),
        "moving": float(decibels((error[1:][moving] ** 2).mean())),
        "flicker": float(np.sqrt((np.diff(error, axis=0) ** 2).mean())),
    }
