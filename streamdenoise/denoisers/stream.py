"""Runs the real-time stream model, which gives each frame back at once."""

from collections.abc import Callable

from torch import Tensor

from streamdenoise.denoisers.view import Seen, View
from streamdenoise.frames import Planes
from streamdenoise.models.stream import State
from streamdenoise.settings import Settings

Step = Callable[[Seen, State | None], tuple[State, bool | Tensor]]


class StreamDenoiser:
    delay = 0

    def __init__(self, step: Step, view: View, settings: Settings) -> None:
        self._step, self.view = step, view
        self._temporal, self._strength = settings.temporal, settings.strength
        self._state: State | None = None

    def push(self, frame: Planes) -> list[Planes]:
        seen, state, _ = self.step(frame)
        return [self.view.restore(seen, state.luma, state.chroma, self._strength)]

    def step(self, frame: Planes) -> tuple[Seen, State, bool | Tensor]:
        """Also whether the frame follows on from the one before."""
        seen = self.view.see(frame)
        state, follows_on = self._step(seen, self._state)
        self._state = state if self._temporal else None
        return seen, state, follows_on

    def flush(self) -> list[Planes]:
        self._state = None
        return []
