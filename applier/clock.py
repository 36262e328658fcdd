"""Time as an argument, so that tests can run it forward."""

from __future__ import annotations

import random
import threading
import time


class Clock:
    def __init__(self) -> None:
        self._stopped = threading.Event()

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(seconds)

    def stop(self) -> None:
        """Ends every sleep, now and from now on."""
        self._stopped.set()

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()


def backoff(failures: int) -> float:
    """The pause after so many failures in a row: 100 ms, times 3 each time, with 10% jitter, at most about 8 s."""
    return float(0.1 * 3 ** min(failures - 1, 4) * random.uniform(0.9, 1.1))
