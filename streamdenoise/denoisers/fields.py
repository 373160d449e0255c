"""Interlaced video as two streams of fields, so that neither is blended into the other."""

from collections.abc import Callable
from dataclasses import replace

import torch

from streamdenoise.denoisers import Denoiser
from streamdenoise.frames import FrameFormat, Planes


class FieldDenoiser:
    def __init__(self, frame_format: FrameFormat, make: Callable[[FrameFormat], Denoiser]) -> None:
        field_format = replace(frame_format, height=-(-frame_format.height // 2), interlaced=False)
        self._frame_rows = [rows for rows, _ in frame_format.plane_shapes]
        self._field_rows = [rows for rows, _ in field_format.plane_shapes]
        self._fields = [make(field_format), make(field_format)]
        self.delay = self._fields[0].delay

    def push(self, frame: Planes) -> list[Planes]:
        results = [
            denoiser.push(self._field(frame, parity))
            for parity, denoiser in enumerate(self._fields)
        ]
        return list(map(self._weave, *results))

    def flush(self) -> list[Planes]:
        return list(map(self._weave, *(denoiser.flush() for denoiser in self._fields)))

    def _field(self, planes: Planes, parity: int) -> Planes:
        """A field that is a row short, in a plane of odd height, repeats its last one."""
        fields = (plane[parity::2] for plane in planes)
        return tuple(
            field if len(field) == rows else torch.cat([field, field[-1:]])
            for field, rows in zip(fields, self._field_rows, strict=True)
        )

    def _weave(self, top: Planes, bottom: Planes) -> Planes:
        return tuple(
            torch.stack(pair, 1).flatten(0, 1)[:rows]
            for *pair, rows in zip(top, bottom, self._frame_rows, strict=True)
        )
