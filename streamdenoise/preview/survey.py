"""Trying the models on a few moments of a recording."""

import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError
from streamdenoise.frames import FrameFormat, Planes
from streamdenoise.media.glimpses import extent, glimpses
from streamdenoise.media.reader import Reader
from streamdenoise.media.video import Picture
from streamdenoise.models.catalogue import CATALOGUE
from streamdenoise.models.frame import FrameNet
from streamdenoise.models.stream import StreamNet
from streamdenoise.settings import Settings
from streamdenoise.temporal.noise import noise_curve

NOISE_SAMPLES = 16
# Which of those samples are shown, and the frames that a stream model gets to settle on each.
SHOWN, SETTLING_FRAMES = (3, 8, 13), 8
# A heavy model on a CPU is tried on as much of the picture's centre as it can do in this time.
HEAVY_SECONDS, SMALLEST_CROP = 1.0, 64
# Decoding and encoding, as a share of the default model's own time.
CODEC_SHARE = 0.4


@dataclass
class Trial:
    """One model's results. All pictures here are upright 8-bit BGR."""

    model: Model
    strengths: list[float]
    seconds_per_pixel: float = math.inf
    is_cropped: bool = False
    # For each moment, the result at each strength from 1 up. Lower ones are blends with the input.
    results: list[dict[float, np.ndarray]] = field(default_factory=list)


@dataclass
class Survey:
    source: Path
    seconds: float
    frames: int
    pixels: int
    trials: list[Trial]
    # The shape of a pixel, once upright.
    aspect: float = 1
    noise: list[tuple[float, float]] = field(default_factory=list)
    moments: list[tuple[float, np.ndarray]] = field(default_factory=list)

    def estimated_seconds(self, trial: Trial) -> float:
        codecs = CODEC_SHARE * min(other.seconds_per_pixel for other in self.trials)
        return self.pixels * (trial.seconds_per_pixel + codecs)


@torch.inference_mode()
def survey(source: Path, settings: Settings) -> Survey:
    with Reader(source, video_only=True) as reader:
        seconds, frames = extent(reader)
        index, track = next(iter(reader.videos.items()))
        pixels = sum(
            math.prod(reader.videos[i].format.plane_shapes[0]) * n for i, n in frames.items()
        )
        found = Survey(source, seconds, sum(frames.values()), pixels, _trials(settings))
        lengths = [SETTLING_FRAMES if number in SHOWN else 1 for number in range(NOISE_SAMPLES)]
        for number, moment, run in glimpses(reader, lengths, seconds, frames[index]):
            before = run[-1].upright(run[-1].bgr())
            rgb = torch.from_numpy(before).permute(2, 0, 1).flip(0)[None] / 255
            found.noise.append((moment, float(noise_curve(rgb).mean()) * 255))
            if number in SHOWN and moment not in dict(found.moments):
                found.moments.append((moment, before))
                aspect = float(track.aspect or 1)
                found.aspect = 1 / aspect if run[-1].frame.rotation % 180 else aspect
                for trial in found.trials:
                    _try(trial, run, track.format)
    if not found.moments:
        raise DenoiseError(f"{source}: too little of its video decodes to show")
    return found


def _trials(settings: Settings) -> list[Trial]:
    """The chosen model, and then every other colour model that needs no download."""
    models = [Model(settings)]
    shared = settings.model_dump(include={"temporal", "radius", "device"}, exclude_unset=True)
    for name, entry in CATALOGUE.items():
        is_ready = entry.path and entry.path.exists()
        if is_ready and entry.path != models[0].file and "gray" not in name:
            models.append(Model(Settings(model=name, **shared)))
    return [Trial(model, sorted({settings.strength, *_strengths(model)})) for model in models]


def _strengths(model: Model) -> tuple[float, ...]:
    """Each one above 1 costs another run, which only the quickest kind of model can afford."""
    return (0.5, 1.0, 1.5) if isinstance(model.network, StreamNet) else (0.5, 1.0)


def _affordable_part(model: Model, whole: FrameFormat) -> FrameFormat:
    if not isinstance(model.network, FrameNet) or model.device.type != "cpu":
        return whole
    side = math.isqrt(int(HEAVY_SECONDS / model.seconds_per_pixel))
    side = max(side, SMALLEST_CROP) // 4 * 4
    return replace(whole, width=min(side, whole.width), height=min(side, whole.height))


def _try(trial: Trial, run: list[Picture], whole: FrameFormat) -> None:
    model, part = trial.model, _affordable_part(trial.model, whole)
    if isinstance(model.network, FrameNet) or model.delay:
        run = run[-1 - model.delay :]
    trial.is_cropped = part != whole
    results = {}
    for strength in {max(strength, 1) for strength in trial.strengths}:
        planes = tuple(plane.clone() for plane in run[-1].planes)
        crops = [_centre(picture.planes, whole, part) for picture in run]
        cleaned, seconds = _last_denoised(model, strength, crops, part)
        for target, plane in zip(_centre(planes, whole, part), cleaned, strict=True):
            target.copy_(plane)
        trial.seconds_per_pixel = min(trial.seconds_per_pixel, seconds / part.width / part.height)
        results[strength] = run[-1].upright(run[-1].with_planes(planes).bgr())
    trial.results.append(results)


def _last_denoised(
    model: Model, strength: float, frames: list[Planes], frame_format: FrameFormat
) -> tuple[Planes, float]:
    """The last frame's result, and the seconds that a frame takes."""
    settings = model.settings.model_copy(update={"strength": strength})
    denoiser = model.with_settings(settings).denoiser(frame_format)
    # With a delay, the wanted frame goes first, and the others are its neighbours.
    ordered = frames[::-1] if denoiser.delay else frames
    results, started = [], time.perf_counter()
    for planes in ordered:
        results += denoiser.push(tuple(plane.to(model.device) for plane in planes))
    results = results or denoiser.flush()
    result = tuple(plane.cpu() for plane in results[0 if denoiser.delay else -1])
    return result, (time.perf_counter() - started) / len(results)


def _centre(planes: Planes, whole: FrameFormat, part: FrameFormat) -> Planes:
    top, left = (whole.height - part.height) // 8 * 4, (whole.width - part.width) // 8 * 4
    steps = [(1, 1), whole.chroma_step, whole.chroma_step]
    return tuple(
        plane[top // down :, left // across :][:rows, :columns]
        for plane, (down, across), (rows, columns) in zip(
            planes, steps, part.plane_shapes, strict=False
        )
    )
