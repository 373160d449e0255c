"""Short clean and noisy sequences with their flow, made once and kept on disk."""

import functools
import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from rich.progress import Progress

from streamdenoise.colour import BT709, rgb_to_yuv_matrix
from streamdenoise.errors import DenoiseError
from streamdenoise.files import sha256_of, whole_file
from streamdenoise.temporal.flow import FlowEstimator, thumbnail
from streamdenoise.training.camera import record, to_planar
from streamdenoise.training.chance import Chance
from streamdenoise.training.config import DataConfig
from streamdenoise.training.footage import find_sources, load_footage
from streamdenoise.training.pairs import Pair, random_crop, read_pair
from streamdenoise.training.scenes import make_scene

# Raise this when the simulator changes, so that cached sequences are made anew.
SIMULATOR_VERSION = 1
SHARD_SEQUENCES = 250
STORED_FLOW_SHRINK = 4

# Makes one clean and one noisy recording, as `camera.record` does.
Recorder = Callable[[Chance], tuple[np.ndarray, np.ndarray]]


def simulated_sequences(data: DataConfig, seed: int, progress: Progress) -> list[np.ndarray]:
    """The training sequences and then the validation ones."""
    sources = find_sources(data.footage)

    def prepare() -> Recorder:
        footage = load_footage(progress.track(sources, description="Reading footage"))
        return lambda chance: record(make_scene(footage, data.frames, data.size, chance), chance)

    return _cached(sources, prepare, data.sequences + data.validation, data, seed, progress)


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

    return _cached([path for pair in pairs for path in pair], prepare, count, data, seed, progress)


def _cached(
    sources: list[Path],
    prepare: Callable[[], Recorder],
    total: int,
    data: DataConfig,
    seed: int,
    progress: Progress,
) -> list[np.ndarray]:
    recipe = [SIMULATOR_VERSION, seed, data.frames, data.size, data.resize, bool(data.pairs)]
    fingerprint = hashlib.sha256(str([*recipe, *map(sha256_of, sources)]).encode()).hexdigest()
    folder = data.cache / fingerprint[:16]
    folder.mkdir(parents=True, exist_ok=True)
    counts = [min(SHARD_SEQUENCES, total - start) for start in range(0, total, SHARD_SEQUENCES)]
    paths = [folder / f"{shard}-{count}.npy" for shard, count in enumerate(counts)]
    if missing := [shard for shard, path in enumerate(paths) if not path.exists()]:
        make = functools.partial(_with_flow, prepare())
        with ThreadPoolExecutor(torch.get_num_threads()) as workers:
            for shard in progress.track(missing, description="Making sequences"):
                made = workers.map(make, [Chance(seed, shard, i) for i in range(counts[shard])])
                with whole_file(paths[shard]) as partial, partial.open("wb") as file:
                    np.save(file, np.stack(list(made)))
    return [sequence for path in paths for sequence in np.load(path, mmap_mode="r")]


def _with_flow(recorder: Recorder, chance: Chance) -> np.ndarray:
    """One record of `clean`, `noisy`, and the `flow` from each noisy frame to the one before."""
    clean, noisy = recorder(chance)
    length, _, size = noisy.shape
    side = size // STORED_FLOW_SHRINK
    frames, flows = ("u1", noisy.shape), ("f2", (length, side, side, 2))
    sequence = np.zeros((), [("clean", *frames), ("noisy", *frames), ("flow", *flows)])
    sequence["clean"], sequence["noisy"] = clean, noisy
    shrink, estimate = chance.pick([2, 2, 4]), FlowEstimator()
    thumbnails = [thumbnail(frame[:size], shrink) for frame in noisy]
    for index in range(1, length):
        flow, _ = estimate(thumbnails[index], thumbnails[index - 1])
        sequence["flow"][index] = cv2.resize(flow, (side, side), interpolation=cv2.INTER_AREA)
    return sequence
