"""What a run did, and how it is followed while it runs."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamdenoise import __version__


@dataclass
class Tally:
    frames: int = 0
    # The sum of each picture's `removed`.
    removed: float = 0

    def add(self, frames: int, removed: float) -> None:
        self.frames += frames
        self.removed += removed

    @property
    def noise_removed(self) -> float:
        return round(float((self.removed / max(self.frames, 1)) ** 0.5), 3)


@dataclass(kw_only=True)
class Report:
    """docs/usage.md explains each field."""

    version: str = __version__
    input: Path
    output: Path
    model: str
    strength: float
    device: str
    frames: int
    seconds: float
    fps: float = field(init=False)
    noise_removed: float
    input_bytes: int | None
    output_bytes: int | None
    input_sha256: str | None = None
    input_start_seconds: float = 0
    clock_jumps: list[dict[str, float]] = field(default_factory=list)
    gps_only_in_input: bool = False
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.fps, self.seconds = round(self.frames / self.seconds, 3), round(self.seconds, 3)

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"input": str(self.input), "output": str(self.output)}


class Watcher:
    """Follows one input's progress. This one does nothing with it."""

    def expect(self, frames: int | None, done: int = 0) -> None: ...

    def advance(self, frames: int = 1) -> None: ...

    def tell(self, message: str) -> None: ...
