"""A denoiser for arrays and tensors, for use inside someone else's loop."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from streamdenoise import denoisers
from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError
from streamdenoise.frames import FrameFormat, Planes
from streamdenoise.kernels.planes import join_planes, split_planes
from streamdenoise.settings import Settings

Image = TypeVar("Image", np.ndarray, Tensor)


class Denoiser:
    """Denoises the frames of one video, in order.

    A frame is a NumPy array or a tensor: (height, width, 3), (3, height, width), or grey with one
    channel or none; of uint8, of uint16, or of floats from 0 to 1. Results are of the same kind.
    `options` are those of `denoise`.
    """

    def __init__(self, *, order: Literal["rgb", "bgr"] = "rgb", **options: Any) -> None:
        if order not in ("rgb", "bgr"):
            raise DenoiseError(f"order should be 'rgb' or 'bgr', not {order!r}")
        self._step = 1 if order == "rgb" else -1
        self._model = Model(Settings.from_options(**options))
        self._denoiser: denoisers.Denoiser | None = None
        self._kind: tuple[Any, ...] = ()

    @property
    def delay(self) -> int:
        """How many frames later `push` gives each frame back. It is 0 for the default model."""
        return self._model.delay

    @property
    def takes_sigma(self) -> bool:
        """Whether the model can be told the noise level."""
        return self._model.takes_sigma

    def __call__(self, frame: Image) -> Image:
        """The frame denoised at once, which needs a `delay` of 0."""
        if self.delay:
            raise DenoiseError(f"{self._model.name} looks ahead: use stream(), or temporal=False")
        return self.push(frame)[0]

    def stream(self, frames: Iterable[Image]) -> Iterator[Image]:
        """Yields one result for each frame, and then starts afresh."""
        try:
            for frame in frames:
                yield from self.push(frame)
            yield from self.flush()
        finally:
            self._denoiser, self._kind = None, ()

    @torch.no_grad()
    def push(self, frame: Image) -> list[Image]:
        """The results that this frame completes. A frame of another size or kind starts afresh."""
        tensor = _as_tensor(frame)
        kind = (isinstance(frame, Tensor), tensor.shape, tensor.dtype, tensor.device)
        results = self.flush() if kind != self._kind else []
        planes = _channels_first(tensor)
        if self._denoiser is None:
            layout: Literal["grey", "rgb"] = "rgb" if len(planes) == 3 else "grey"
            depth = None if tensor.is_floating_point() else 8 * tensor.element_size()
            height, width = planes.shape[1:]
            self._denoiser = self._model.denoiser(FrameFormat(width, height, layout, depth))
            self._kind = kind
        # A copy either way, because callers such as OpenCV reuse their buffers.
        ordered = split_planes(planes.to(self._model.device), *_inner_form(planes))[:: self._step]
        return results + [self._restored(result) for result in self._denoiser.push(ordered)]

    @torch.no_grad()
    def flush(self) -> list[Any]:
        """The results still held back. Call it at the end of a video, or between two."""
        held = self._denoiser.flush() if self._denoiser else []
        results = [self._restored(planes) for planes in held]
        self._denoiser, self._kind = None, ()
        return results

    def _restored(self, planes: Planes) -> Any:
        is_tensor, shape, dtype, device = self._kind
        result = torch.empty(shape, dtype=dtype, device=device)
        join_planes(planes[:: self._step], _channels_first(result), 1 / _inner_form(result)[1])
        return result if is_tensor else result.numpy()


def _inner_form(frame: Tensor) -> tuple[torch.dtype, float]:
    """The type of its planes inside, and what its values are multiplied by."""
    return (torch.float32, 255) if frame.is_floating_point() else (frame.dtype, 1)


def _as_tensor(frame: object) -> Tensor:
    if isinstance(frame, np.ndarray) and frame.dtype.kind in "uif":
        frame = torch.from_numpy(np.require(frame, frame.dtype.newbyteorder("="), ["C", "W"]))
    if not isinstance(frame, Tensor):
        raise DenoiseError(
            f"a frame should be a NumPy array or a tensor, not {type(frame).__name__}"
        )
    if not (frame.is_floating_point() or frame.dtype in (torch.uint8, torch.uint16)):
        raise DenoiseError(f"a frame should hold uint8, uint16 or floats, not {frame.dtype}")
    if len(_channels_first(frame)) not in (1, 3) or not frame.numel():
        raise DenoiseError(
            f"a frame should have 1 or 3 channels, not the shape {tuple(frame.shape)}"
        )
    # Noise can carry values a little past 0 and 1. One NaN would spoil every later frame.
    if frame.is_floating_point() and not frame.abs().max() <= 4:
        raise DenoiseError("a frame of floats should hold values from 0 to 1")
    return frame.detach()


def _channels_first(tensor: Tensor) -> Tensor:
    if tensor.ndim not in (2, 3):
        raise DenoiseError(f"a frame should have 2 or 3 dimensions, not {tensor.ndim}")
    if tensor.ndim == 2:
        return tensor[None]
    return tensor.permute(2, 0, 1) if tensor.shape[2] in (1, 3) else tensor
