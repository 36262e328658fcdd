"""Time and cancellation as arguments, so that a caller can end a run and a test can run it forward."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable
from queue import Queue
from typing import TypeVar

T = TypeVar("T")


class Cancellation:
    """A signal to stop, which any thread may give or read. Cancelling the `parent` cancels this one too."""

    def __init__(self, parent: Cancellation | None = None) -> None:
        self._event = threading.Event()
        self._listeners: list[Callable[[], None]] = []
        if parent:
            parent.on_cancel(self.cancel)

    @property
    def cancelled(self) -> bool:
        return self._event.is_set()

    def cancel(self) -> None:
        self._event.set()
        for listener in list(self._listeners):
            listener()

    def on_cancel(self, listener: Callable[[], None]) -> None:
        """The listener may be called more than once, and on any thread."""
        self._listeners.append(listener)
        if self.cancelled:
            listener()

    def wait(self, seconds: float) -> None:
        self._event.wait(seconds)


class Clock:
    """Every pause and every deadline of a run is measured here. It has no state, so threads may share it."""

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float, unless: Cancellation) -> None:
        unless.wait(seconds)

    def receive(self, queue: Queue[T], seconds: float) -> T:
        """Raises `queue.Empty` if nothing comes in time.

        A SimpleQueue will not do: before Python 3.13, its `get` can miss a short timeout, and then waits for ever.
        """
        return queue.get(timeout=max(seconds, 0))


def backoff(failures: int) -> float:
    """The pause after so many failures in a row: 100 ms, times 3 each time, with 10% jitter, at most about 8 s."""
    return float(0.1 * 3 ** min(failures - 1, 4) * random.uniform(0.9, 1.1))
