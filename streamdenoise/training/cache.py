"""Records that take long to make, kept on disk under the recipe that made them."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from rich.progress import Progress

from streamdenoise.files import whole_file
from streamdenoise.training.config import DataConfig

SHARD_SEQUENCES = 250

# Makes the record with that number.
Maker = Callable[[int], np.ndarray]


def cached(
    recipe: list[object],
    prepare: Callable[[], Maker],
    total: int,
    data: DataConfig,
    progress: Progress,
) -> list[np.ndarray]:
    folder = data.cache / hashlib.sha256(str(recipe).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    shards = [range(total)[start:][:SHARD_SEQUENCES] for start in range(0, total, SHARD_SEQUENCES)]
    paths = {folder / f"{number}-{len(shard)}.npy": shard for number, shard in enumerate(shards)}
    if missing := [path for path in paths if not path.exists()]:
        make = prepare()
        with ThreadPoolExecutor(torch.get_num_threads()) as workers:
            for path in progress.track(missing, description="Making sequences"):
                with whole_file(path) as partial, partial.open("wb") as file:
                    np.save(file, np.stack(list(workers.map(make, paths[path]))))
    return [record for path in paths for record in np.load(path, mmap_mode="r")]
