"""Where pieces are made when not in this process: on local processes, or on a Dask cluster."""

import functools
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import cv2
import torch

from streamdenoise.batch.pieces import Plan, make_pieces
from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError
from streamdenoise.report import Watcher
from streamdenoise.settings import Settings

# Each run of pieces reads its way in from the file's start, so there should not be too many.
RUNS_PER_WORKER = 4
POLL_SECONDS = 0.5


@dataclass
class Workers:
    executor: futures.Executor
    count: int
    settings: Settings
    stopping: threading.Event = field(default_factory=threading.Event)

    def make(self, plan: Plan, watcher: Watcher) -> None:
        runs = plan.missing(max(len(plan.frames) // (self.count * RUNS_PER_WORKER), 1))
        awaited = {piece for run in runs for piece in run}
        with _failures_explained():
            pending = {self.executor.submit(_work, plan, run, self.settings) for run in runs}
        try:
            while pending:
                done, pending = futures.wait(pending, POLL_SECONDS)
                if self.stopping.is_set():
                    raise DenoiseError("interrupted")
                with _failures_explained():
                    for future in done:
                        future.result()
                finished = set(filter(plan.is_done, awaited))
                watcher.advance(sum(plan.frames[piece] for piece in finished))
                awaited -= finished
        finally:
            for future in pending:
                future.cancel()
        if awaited:
            raise DenoiseError(f"the workers' results are not in {plan.folder}; is it shared?")


@contextmanager
def workers_for(model: Model) -> Iterator[Workers | None]:
    """None if the settings leave the work to this process."""
    settings = model.settings
    # Workers may have another working folder, and no way to download.
    portable = settings.model_dump(exclude={"model", "scheduler"})
    portable["weights"] = model.file.absolute()
    if settings.scheduler:
        with _cluster(settings.scheduler) as (executor, count):
            # Another machine has the package, and its weights, somewhere else.
            if model.is_shipped:
                portable = settings.model_dump(exclude={"scheduler"})
            yield Workers(executor, count, Settings.checked(portable))
    elif settings.jobs > 1:
        with _processes(settings.jobs) as executor:
            yield Workers(executor, settings.jobs, Settings.checked(portable))
    else:
        yield None


@contextmanager
def _processes(count: int) -> Iterator[futures.Executor]:
    context = multiprocessing.get_context("spawn")
    lifeline, held_end = context.Pipe(duplex=False)
    arguments = (lifeline, context.Value("i", 0), max(torch.get_num_threads() // count, 1))
    with futures.ProcessPoolExecutor(count, context, _start_process, arguments) as executor:
        try:
            yield executor
        finally:
            held_end.close()


@contextmanager
def _cluster(address: str) -> Iterator[tuple[futures.Executor, int]]:
    try:
        from distributed import Client
    except ImportError:
        raise DenoiseError("--scheduler needs Dask; install streamdenoise's `dask` extra") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DenoiseError(f"cannot reach a Dask scheduler at {address}") from error
    with client:
        threads = sum(client.nthreads().values())
        if not threads:
            raise DenoiseError(f"the Dask scheduler at {address} has no workers")
        yield client.get_executor(pure=False), threads


def _start_process(lifeline: Connection, started: Any, threads: int) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError):
            lifeline.recv()
        os._exit(0)

    # The parent answers Ctrl-C. However it ends, even by `kill -9`, the lifeline closes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    with started.get_lock():
        started.value += 1
        if torch.cuda.is_available():
            torch.cuda.set_device(started.value % torch.cuda.device_count())


@functools.lru_cache(maxsize=1)
def _model(settings: Settings) -> Model:
    return Model(settings)


def _work(plan: Plan, pieces: range, settings: Settings) -> None:
    # A run that is repeated after its worker died carries on where that one stopped.
    missing = [piece for piece in pieces if not plan.is_done(piece)]
    if missing:
        make_pieces(plan, range(missing[0], pieces.stop), _model(settings), lambda: None)


@contextmanager
def _failures_explained() -> Iterator[None]:
    try:
        yield
    except (futures.BrokenExecutor, futures.CancelledError) as error:
        raise DenoiseError("a worker died, perhaps out of memory; run again to carry on") from error
    except (DenoiseError, OSError):
        raise
    except Exception as error:
        # Whatever went wrong on another machine, the other files can still be tried.
        raise DenoiseError(f"a worker failed: {error!r}") from error
