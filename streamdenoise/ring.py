"""The ring buffer: a fixed set of frame slots between the reader and the denoiser.

On CUDA a slot is device memory, filled from its own pinned buffer on a copy stream. Events order
the copy against the denoiser's work, so handing over a frame never makes the host wait. A frame
that NVDEC left on the card is copied on the default stream, behind its decoding.
"""

import torch

from streamdenoise.channel import Channel
from streamdenoise.frames import FrameFormat, Planes


class Slot:
    def __init__(self, frame_format: FrameFormat, device: torch.device) -> None:
        on_cuda = device.type == "cuda"
        self.staged = tuple(
            torch.empty(shape, dtype=frame_format.dtype, pin_memory=on_cuda)
            for shape in frame_format.plane_shapes
        )
        self.frame = tuple(plane.to(device) for plane in self.staged)
        if on_cuda:
            self.uploaded, self.consumed = torch.cuda.Event(), torch.cuda.Event()


class Ring:
    def __init__(self, frame_format: FrameFormat, size: int, device: torch.device) -> None:
        self._device = device
        self._copy_stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self.free: Channel[Slot] = Channel(size)
        for _ in range(size):
            self.free.put(Slot(frame_format, device))

    def fill(self, planes: Planes) -> Slot:
        """Copy a frame into the next slot, waiting until one is free."""
        slot = self.free.get()
        if planes[0].is_cuda:
            for target, plane in zip(self.read(slot), planes, strict=True):
                target.copy_(plane)
            return slot
        if self._copy_stream is not None:
            slot.uploaded.synchronize()
        for staged, plane in zip(slot.staged, planes, strict=True):
            staged.numpy()[:] = plane.numpy()
        if self._copy_stream is not None:
            with torch.cuda.stream(self._copy_stream):
                self._copy_stream.wait_event(slot.consumed)
                for target, staged in zip(slot.frame, slot.staged, strict=True):
                    target.copy_(staged, non_blocking=True)
                slot.uploaded.record(self._copy_stream)
        return slot

    def read(self, slot: Slot) -> Planes:
        if self._copy_stream is not None:
            torch.cuda.current_stream(self._device).wait_event(slot.uploaded)
        return slot.frame

    def release(self, slot: Slot) -> None:
        if self._copy_stream is not None:
            slot.consumed.record(torch.cuda.current_stream(self._device))
        self.free.put(slot)


class Download:
    """A result on its way to main memory. Only the thread that needs it waits."""

    def __init__(self, planes: Planes) -> None:
        self._planes = tuple(plane.to("cpu", non_blocking=True) for plane in planes)
        stream = torch.cuda.current_stream(planes[0].device) if planes[0].is_cuda else None
        self._arrived = None if stream is None else stream.record_event()

    def wait(self) -> Planes:
        if self._arrived is not None:
            self._arrived.synchronize()
        return self._planes
