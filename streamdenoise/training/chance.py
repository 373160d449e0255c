"""Random draws, named as the simulator speaks of them."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class Chance(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.SFC64(seed))

    def happens(self, probability: float) -> bool:
        return self.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def between(self, low: int, high: int) -> int:
        """A whole number, both ends included."""
        return int(self.integers(low, high + 1))

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.integers(len(options)))]

    def white(self, *shape: int) -> np.ndarray:
        return self.standard_normal(shape, np.float32)
