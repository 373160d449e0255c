"""Short clean and noisy sequences with their flow, made once and kept on disk."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor

from streamdenoise.colour import BT709, rgb_to_yuv_matrix
from streamdenoise.errors import DenoiseError
from streamdenoise.files import sha256_of
from streamdenoise.temporal.flow import motion_between, pyramid_of
from streamdenoise.temporal.resampling import resized_flow
from streamdenoise.training.cache import SHARD_SEQUENCES, Maker, cached
from streamdenoise.training.camera import photograph, record, to_planar
from streamdenoise.training.chance import Chance
from streamdenoise.training.config import DataConfig
from streamdenoise.training.footage import find_sources, load_footage
from streamdenoise.training.pairs import Pair, random_crop, read_pair
from streamdenoise.training.props import add_specks
from streamdenoise.training.scenes import make_scene

# Raise this when the simulator changes, so that cached sequences are made anew.
SIMULATOR_VERSION = 3
STORED_FLOW_SHRINK = 4

# Makes one clean and one noisy recording, as `camera.record` does.
Recorder = Callable[[Chance], tuple[np.ndarray, np.ndarray]]


def simulated_sequences(data: DataConfig, seed: int, progress: Progress) -> list[np.ndarray]:
    """The training sequences and then the validation ones."""
    sources = find_sources(data.footage)

    def prepare() -> Recorder:
        footage = load_footage(progress.track(sources, description="Reading footage"))
        return lambda chance: record(make_scene(footage, data.frames, data.size, chance), chance)

    total = data.sequences + data.validation
    return cached(
        _recipe(sources, data, seed), lambda: _followed(prepare(), seed), total, data, progress
    )


def speckled_sequences(data: DataConfig, seed: int, progress: Progress) -> list[np.ndarray]:
    """Sequences full of what a denoiser is most tempted to erase."""
    sources = find_sources(data.footage)

    def prepare() -> Maker:
        footage = load_footage(progress.track(sources, description="Reading footage"))

        def film(chance: Chance) -> tuple[np.ndarray, np.ndarray]:
            scene = make_scene(footage, data.frames, data.size, chance)
            if chance.happens(0.5):
                scene[:] = scene[0]
            add_specks(scene, chance)
            return record(scene, chance)

        return _followed(film, seed + 1)

    return cached([*_recipe(sources, data, seed), "specks"], prepare, data.speckled, data, progress)


def slide_shows(data: DataConfig, seed: int, progress: Progress) -> list[np.ndarray]:
    """Sequences of unrelated photos, which teach a stream model to manage on one frame."""
    sources, matrix = find_sources(data.footage), rgb_to_yuv_matrix(BT709, full_range=True)

    def prepare() -> Maker:
        footage = load_footage(progress.track(sources, description="Reading footage"))

        def make(index: int) -> np.ndarray:
            chance = Chance(seed, index)
            scenes = (make_scene(footage, 1, data.size, chance) for _ in range(data.frames))
            photos = np.stack([photograph(scene, chance) for scene in scenes], 1)
            show = _record_of(*(to_planar(x.astype(np.float32) / 255, matrix) for x in photos))
            show["flow"] = np.nan
            return show

        return make

    recipe = [*_recipe(sources, data, seed), "photos"]
    return cached(recipe, prepare, -(-data.photos // data.frames), data, progress)


def paired_sequences(
    pairs: list[Pair], count: int, data: DataConfig, seed: int, progress: Progress
) -> list[np.ndarray]:
    matrix = rgb_to_yuv_matrix(BT709, full_range=False)

    def prepare() -> Recorder:
        videos = [read_pair(pair, data.size if data.resize else None, data.size) for pair in pairs]
        if min(video.shape[1] for video in videos) < data.frames:
            raise DenoiseError(f"a stream model needs pairs of at least {data.frames} frames")

        def cut(chance: Chance) -> tuple[np.ndarray, np.ndarray]:
            crop = random_crop(chance.pick(videos), data.frames, data.size, chance)
            clean, noisy = crop.astype(np.float32) / 255
            return to_planar(clean, matrix), to_planar(noisy, matrix)

        return cut

    recipe = _recipe([path for pair in pairs for path in pair], data, seed)
    return cached(recipe, lambda: _followed(prepare(), seed), count, data, progress)


def planes_of(planar: Tensor) -> tuple[Tensor, Tensor]:
    """A batch of recorded frames as float32 luma and chroma."""
    size = planar.shape[2]
    chroma = planar[:, size:].reshape(-1, 2, size // 2, size // 2)
    return planar[:, None, :size].float(), chroma.to(torch.float, memory_format=torch.channels_last)


def _recipe(sources: list[Path], data: DataConfig, seed: int) -> list[object]:
    facts = [SIMULATOR_VERSION, seed, data.frames, data.size, data.resize, bool(data.pairs)]
    return [*facts, *map(sha256_of, sources)]


def _followed(recorder: Recorder, seed: int) -> Maker:
    def make(index: int) -> np.ndarray:
        chance = Chance(seed, *divmod(index, SHARD_SEQUENCES))
        sequence = _record_of(*recorder(chance))
        luma, _ = planes_of(torch.from_numpy(sequence["noisy"]))
        # A task takes the last step, at full size, against its own previous result.
        pyramid = pyramid_of(luma)[1:]
        flow, _ = motion_between([x[1:] for x in pyramid], [x[:-1] for x in pyramid])
        sequence["flow"][1:] = resized_flow(flow, *sequence["flow"].shape[1:3])
        return sequence

    return make


def _record_of(clean: np.ndarray, noisy: np.ndarray) -> np.ndarray:
    """With room for the `flow` from each noisy frame to the one before, which is NaN at a cut."""
    length, _, size = noisy.shape
    side = size // STORED_FLOW_SHRINK
    frames, flows = ("u1", noisy.shape), ("f2", (length, side, side, 2))
    sequence = np.zeros((), [("clean", *frames), ("noisy", *frames), ("flow", *flows)])
    sequence["clean"], sequence["noisy"] = clean, noisy
    return sequence
