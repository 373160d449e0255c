"""One call from file to file."""

import os
from pathlib import Path
from typing import Any

from streamdenoise.addresses import is_address
from streamdenoise.batch.naming import plan_work
from streamdenoise.batch.runner import run_task
from streamdenoise.batch.workers import workers_for
from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError, system_errors
from streamdenoise.report import Report, Watcher
from streamdenoise.settings import Settings


def denoise(
    source: str | os.PathLike[str], output: str | os.PathLike[str] | None = None, **options: Any
) -> Report:
    """Denoise a video, a picture or a folder of frames, as `streamdenoise run` does.

    `options` are the keys of configs/default.toml, and `config`, a file of them.
    Raises `DenoiseError` for anything that the caller can put right.
    """
    if is_address(source) or is_address(output):
        raise DenoiseError("denoise() is for files; live feeds need the command line")
    settings = Settings.from_options(**options)
    with system_errors():
        work = plan_work([Path(source)], None if output is None else os.fspath(output))
        if work.is_batch:
            raise DenoiseError(f"{source} is a folder of videos; call denoise() for each of them")
        model = Model(settings)
        with workers_for(model) as workers:
            return run_task(work.tasks[0], model, Watcher(), workers)
