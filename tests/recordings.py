"""Making real media files for the tests, and reading them back."""

import functools
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from streamdenoise.media.video import plane_views

ROOT = Path(__file__).parents[1]


@functools.cache
def _scenery(seed):
    rng = np.random.default_rng(seed)
    picture = cv2.resize(rng.uniform(60, 190, (8, 8, 3)), (512, 512), interpolation=cv2.INTER_CUBIC)
    for _ in range(250):
        x, y, width, height = (*rng.integers(0, 512, 2).tolist(), *rng.integers(4, 40, 2).tolist())
        colour = (rng.uniform(50, 200) + rng.uniform(-25, 25, 3)).tolist()
        cv2.rectangle(picture, (x, y), (x + width, y + height), colour, -1)
    return cv2.GaussianBlur(picture, (0, 0), 0.7).clip(0, 255).astype(np.uint8)


def clean_frames(count, width=96, height=64, speed=1, seed=0):
    """RGB views of one scene, panning at `speed` pixels a frame."""
    scenery = _scenery(seed)
    return [np.roll(scenery, -i * speed, 1)[:height, :width].copy() for i in range(count)]


def with_noise(frames, sigma=15, seed=0):
    rng = np.random.default_rng(seed)
    return [(f + rng.normal(0, sigma, f.shape)).round().clip(0, 255).astype("u1") for f in frames]


def noisy_frames(count, width=96, height=64, seed=0):
    return with_noise(clean_frames(count, width, height, seed=seed), seed=seed)


def write_video(
    path,
    frames,
    *,
    codec="libx264",
    pixel_format="yuv420p",
    rate=25,
    times=None,
    time_base=None,
    options=None,
    audio=None,
    audio_start=0,
    container_format=None,
    container_options=None,
    prepare=None,
    **codec_attributes,
):
    """`prepare(container, video)` may add to the file, and may return packets to mux."""
    time_base = time_base or 1 / Fraction(rate)
    times = range(len(frames)) if times is None else times
    usual = {"libx264": {"crf": "16", "g": "12"}, "libx265": {"x265-params": "log-level=none"}}
    with av.open(
        f"file:{path}", "w", container_format, container_options=container_options
    ) as file:
        video = file.add_stream(
            codec, rate, usual.get(codec, {}) | (options or {}), time_base=time_base
        )
        video.height, video.width = frames[0].shape[:2]
        video.pix_fmt = pixel_format
        for name, value in codec_attributes.items():
            setattr(video.codec_context, name, value)
        sound = (
            file.add_stream(audio, 8000 if "law" in audio else 48000, layout="mono")
            if audio
            else None
        )
        packets = (prepare(file, video) if prepare else None) or []
        for time, rgb in zip(times, frames, strict=True):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(
                format=pixel_format, threads=1
            )
            frame.pts, frame.time_base = time, time_base
            frame.duration = max(round(1 / (rate * time_base)), 1)
            packets += video.encode(frame)
        packets += video.encode()
        if sound:
            packets += tone(sound, audio_start, float((times[-1] * time_base) + 1 / Fraction(rate)))
        file.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return Path(path)


def tone(stream, start, end):
    """A rising whistle, so that every moment sounds different."""
    seconds = np.arange(round(start * stream.rate), round(end * stream.rate)) / stream.rate
    wave = (np.sin(2 * np.pi * (300 + 10 * seconds) * seconds) * 12000).astype("i2")
    frame = av.AudioFrame.from_ndarray(wave[None], "s16", "mono")
    frame.rate, frame.time_base = stream.rate, Fraction(1, stream.rate)
    frame.pts = round(start * stream.rate)
    return stream.encode(frame) + stream.encode()


def frames_of(path, track=0):
    """Every frame that decodes."""
    frames = []
    with av.open(f"file:{path}", metadata_errors="replace") as file:
        for packet in file.demux(video=track):
            try:
                frames += packet.decode()
            except av.FFmpegError:
                continue
    return frames


def times_of(path, track=0):
    return [frame.pts * frame.time_base for frame in frames_of(path, track)]


def rgb_of(path):
    return np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in frames_of(path)])


def samples_of(path):
    return [[plane.tobytes() for plane in plane_views(frame)] for frame in frames_of(path)]


def packets_of(path, kind):
    with av.open(f"file:{path}") as file:
        packets = file.demux(**{kind: 0})
        return [(p.pts * p.time_base, bytes(p)) for p in packets if p.size]


def sound_of(path):
    """The time of the first sample, the rate, and the samples from -1 to 1."""
    with av.open(f"file:{path}") as file:
        frames = list(file.decode(audio=0))
    wave = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return frames[0].time, frames[0].rate, wave / (32768 if wave.dtype == np.int16 else 1)


def psnr(result, clean):
    error = np.mean((np.asarray(result, float) - np.asarray(clean, float)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-9))
