"""NV12 and P010, the layouts of NVDEC and NVENC, to and from planar tensors by DLPack."""

import threading
from collections import defaultdict
from typing import Any

import av
import torch
from av.video.frame import CudaContext
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.dlpack import from_dlpack, to_dlpack  # type: ignore[attr-defined]

from streamdenoise.frames import Planes

DEVICE_FORMATS = {"cuda"}
# By the planar format that has the same samples.
SURFACE_FORMATS = {"yuv420p": "nv12", "yuv420p10le": "p010le"}
# P010 keeps its ten bits at the top of sixteen.
P010_SHIFT, P010_MASK = 6, 0x3FF
# NVENC needs aligned rows.
PITCH_SAMPLES = 256


def is_on_device(frame: av.VideoFrame) -> bool:
    return frame.format.name in DEVICE_FORMATS


def sample_format(frame: av.VideoFrame) -> av.VideoFormat:
    """A CUDA frame's own format says only where it is."""
    return frame.sw_format or frame.format


def surface_planes(frame: av.VideoFrame) -> Planes:
    """Y, U and V, wherever the frame is."""
    # PyAV refuses the stream that torch would name if it were given the plane itself.
    luma, chroma = (from_dlpack(plane.__dlpack__()) for plane in frame.planes)
    planes = (luma, *chroma.unbind(2))
    if luma.dtype == torch.uint8:
        return planes
    # torch shifts signed samples only.
    return tuple((p.view(torch.int16) >> P010_SHIFT & P010_MASK).view(p.dtype) for p in planes)


class SurfacePool:
    """Memory for an encoder's input. It is never freed, since NVENC remembers it by address."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loans: dict[Any, dict[Tensor, StorageWeakRef]] = defaultdict(dict)

    def frame(self, planes: Planes, context: CudaContext | None) -> av.VideoFrame:
        """A frame with a copy of these samples, on their device."""
        height, width = planes[0].shape
        # NVENC is told only where luma begins, and takes chroma to follow it.
        surface = self._borrow(planes[0], (height * 3 // 2, width + -width % PITCH_SAMPLES))
        luma, chroma = surface[:, :width].split(height)
        is_deep = surface.dtype == torch.uint16
        for target, plane in zip((luma, chroma[:, ::2], chroma[:, 1::2]), planes, strict=True):
            target.copy_(
                (plane.view(torch.int16) << P010_SHIFT).view(plane.dtype) if is_deep else plane
            )
        # A tensor's own `__dlpack__` insists that its device is the thread's current one.
        capsules = (to_dlpack(luma), to_dlpack(chroma))
        return av.VideoFrame.from_dlpack(
            capsules, "p010le" if is_deep else "nv12", cuda_context=context
        )

    def _borrow(self, like: Tensor, shape: tuple[int, int]) -> Tensor:
        with self._lock:
            loans = self._loans[shape, like.dtype, like.device]
            surface = next((each for each, loan in loans.items() if loan.expired()), None)
            surface = like.new_empty(shape) if surface is None else surface
            # A second storage over the same memory, which ends when FFmpeg lets go of the frame.
            borrowed = from_dlpack(to_dlpack(surface))
            loans[surface] = StorageWeakRef(borrowed.untyped_storage())
            return borrowed
