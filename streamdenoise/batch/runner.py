"""Working through a list of inputs with one loaded model."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple

import torch

from streamdenoise.batch.job import VideoJob
from streamdenoise.batch.naming import Task, Worklist
from streamdenoise.batch.stills import StillsJob
from streamdenoise.batch.workers import Workers, workers_for
from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError, NotVideoError, writing
from streamdenoise.files import sha256_of
from streamdenoise.media.pictures import is_image
from streamdenoise.provenance import treatment, treatment_of
from streamdenoise.report import Report, Watcher

Watch = Callable[[Task], AbstractContextManager[Watcher]]


class Outcome(NamedTuple):
    task: Task
    status: Literal["denoised", "already done", "not video", "failed"]
    report: Report | None = None
    error: str | None = None


def run_task(task: Task, model: Model, watcher: Watcher, workers: Workers | None) -> Report:
    try:
        if task.source.is_dir() or is_image(task.source) or is_image(task.output):
            return StillsJob(*task, model, watcher).run()
        return VideoJob(*task, model, watcher, workers).run()
    except (torch.OutOfMemoryError, MemoryError) as error:
        raise DenoiseError(f"{task.source}: out of memory on {model.device}") from error


def run_batch(work: Worklist, model: Model, watch: Watch) -> Iterator[Outcome]:
    """Each input's outcome, as it is reached. A bad input does not stop the others."""

    def attempt(task: Task) -> Outcome:
        try:
            if _is_done(task, model):
                return Outcome(task, "already done")
            with writing(task.output):
                task.output.parent.mkdir(parents=True, exist_ok=True)
            with watch(task) as watcher:
                return Outcome(task, "denoised", run_task(task, model, watcher, workers))
        except NotVideoError:
            return Outcome(task, "not video")
        except DenoiseError as error:
            return Outcome(task, "failed", error=str(error))
        except OSError as error:
            return Outcome(task, "failed", error=f"{task.source}: {error.strerror}")
        except Exception as error:
            # Nobody is watching a batch, so even a bug must not cost the files after this one.
            return Outcome(task, "failed", error=f"{task.source}: unexpected {error!r}")

    with workers_for(model) as workers:
        if workers is None:
            yield from map(attempt, work.tasks)
            return
        # These threads only plan, wait and join; one spare keeps the workers fed meanwhile.
        with ThreadPoolExecutor(workers.count + 1) as foremen:
            try:
                for future in as_completed([foremen.submit(attempt, task) for task in work.tasks]):
                    yield future.result()
            finally:
                workers.stopping.set()
                foremen.shutdown(cancel_futures=True)


def _is_done(task: Task, model: Model) -> bool:
    """Cameras reuse names, so the output must say that it came from these very bytes."""
    if not task.output.is_file() or not task.source.is_file():
        return False
    stated = treatment_of(task.output)
    is_done = stated is not None and stated == treatment(model, sha256_of(task.source))
    if stated is not None and not is_done and not model.settings.overwrite:
        raise DenoiseError(
            f"{task.output} was made from another recording or with other settings; "
            "pass --overwrite to replace it"
        )
    return is_done
