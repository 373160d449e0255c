"""Denoisers take frames in order and give them back in order. They know nothing of files."""

from typing import Protocol

from streamdenoise.frames import Planes


class Denoiser(Protocol):
    # How many frames later each frame comes back. A frame must stay unchanged until it has.
    delay: int

    def push(self, frame: Planes) -> list[Planes]: ...

    def flush(self) -> list[Planes]:
        """The frames still held. After this the denoiser starts afresh."""
