"""One step of work on a GPU, shared by cameras: batched, and replayed as a CUDA graph."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import torch
from torch import Tensor

from streamdenoise.models.strips import Parts

# Takes the number of strips and then tensors. All tensors, in and out, have the batch first.
Step = Callable[..., Sequence[Tensor]]
MOST_GRAPHS = 16


class Dispatcher:
    """Calls that arrive while it is busy run next, together. None waits for one that is late."""

    def __init__(self, step: Step) -> None:
        self._step, self._parts, self._busy = step, Parts(), threading.Lock()
        self._waiting: deque[tuple[Sequence[Tensor], Future[Sequence[Tensor]]]] = deque()
        self._graphs: dict[torch.Size, _Graph] = {}

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        own: Future[Sequence[Tensor]] = Future()
        self._waiting.append((inputs, own))
        with self._busy:
            if not own.done():
                self._serve(inputs[0].shape)
        return own.result()

    def _serve(self, shape: torch.Size) -> None:
        calls = [self._waiting.popleft() for _ in range(len(self._waiting))]
        self._waiting.extend(call for call in calls if call[0][0].shape != shape)
        given, futures = zip(*(call for call in calls if call[0][0].shape == shape), strict=True)
        try:
            batch = [x[0] if len(x) == 1 else torch.cat(x) for x in zip(*given, strict=True)]
            outputs = self._parts.attempt(lambda strips: self._run(strips, batch))
        except BaseException as error:
            for future in futures:
                future.set_exception(error)
            return
        for place, future in enumerate(futures):
            future.set_result([output[place : place + 1] for output in outputs])

    def _run(self, strips: int, batch: list[Tensor]) -> Sequence[Tensor]:
        shape = batch[0].shape
        # A graph holds on to its memory, so there are none once that has run short.
        if strips > 1 or len(self._graphs) > MOST_GRAPHS:
            self._graphs.clear()
        if strips > 1 or not batch[0].is_cuda:
            return self._step(strips, *batch)
        if shape not in self._graphs:
            self._graphs[shape] = _Graph(self._step, batch)
        return self._graphs[shape](batch)


class _Graph:
    def __init__(self, step: Step, batch: list[Tensor]) -> None:
        self._inputs, self._device = [tensor.clone() for tensor in batch], batch[0].device
        with torch.cuda.device(self._device):
            # cuDNN chooses its algorithms on a first run, which must not be recorded.
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                step(1, *self._inputs)
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=side, capture_error_mode="thread_local"):
                self._outputs = step(1, *self._inputs)

    def __call__(self, batch: list[Tensor]) -> list[Tensor]:
        for recorded, tensor in zip(self._inputs, batch, strict=True):
            recorded.copy_(tensor)
        with torch.cuda.device(self._device):
            self._graph.replay()
        return [output.clone() for output in self._outputs]
