"""How a writer tells workers that there is work. The catalog holds the work, so a lost call only costs time."""

import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from plait_core.operations.base import Operation
from plait_core.reports import Report

Awaited = TypeVar("Awaited", Report, Operation)
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.01, 0.25
_SECONDS_PER_DOCUMENT = 0.001


class Dispatcher(Protocol):
    def wake(self) -> None:
        """Work or an operation has been committed. Never raises, and never waits long."""

    def progress(self) -> int:
        """A mark of how far the workers have come, for `pause`."""

    def pause(self, seconds: float, since: int) -> None:
        """Wait up to `seconds`, or less if the workers are known to have moved past the mark."""

    def close(self) -> None: ...


def awaited(dispatcher: Dispatcher, read: Callable[[], Awaited], seconds: float) -> Awaited:
    """What `read` gives once nothing is pending, or `seconds` have passed."""
    deadline, pause = time.monotonic() + seconds, _SHORTEST_PAUSE_SECONDS
    while True:
        since = dispatcher.progress()
        state, left = read(), deadline - time.monotonic()
        if not state.pending or left <= 0:
            return state
        # Looking often at a long job would only take time from it.
        pause = min(max(pause, state.pending * _SECONDS_PER_DOCUMENT), _LONGEST_PAUSE_SECONDS)
        dispatcher.pause(min(pause, left), since)
        pause *= 1.5
