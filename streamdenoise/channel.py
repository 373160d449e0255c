"""A bounded queue between threads that can be broken off from either end."""

import threading
from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")


class BrokenOffError(Exception):
    """Another stage has stopped, so there is no point in going on."""


class Channel(Generic[T]):
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._items: deque[T] = deque()
        self._changed = threading.Condition()
        self._broken = False

    def is_half_full(self) -> bool:
        return 2 * len(self._items) >= self._capacity

    def put(self, item: T) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._broken or len(self._items) < self._capacity)
            self._carry_on()
            self._items.append(item)

    def get(self) -> T:
        with self._changed:
            self._changed.wait_for(lambda: self._broken or self._items)
            self._carry_on()
            return self._items.popleft()

    def break_off(self) -> None:
        with self._changed:
            self._broken = True
            self._changed.notify_all()

    def _carry_on(self) -> None:
        if self._broken:
            raise BrokenOffError
        self._changed.notify_all()
