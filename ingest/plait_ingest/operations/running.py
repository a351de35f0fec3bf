"""One worker's turn at an operation. Threads and Celery both run it."""

import importlib
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from plait_core import clock
from plait_core.actors import SYSTEM, acting_as
from plait_core.catalog.operations import Claim, ClaimLost
from plait_core.errors import EngineError, PlaitError
from plait_core.operations.kinds import request_of
from plait_core.store import Store
from plait_ingest.operations.task import Cancelled, Later, Task

log = logging.getLogger("plait")
_MOST_DEATHS = 20


def run_next(store: Store, wake: Callable[[], None], stopping: Callable[[], bool]) -> bool:
    """Whether an operation was due. Its outcome is recorded in the catalog."""
    claim = Claim.take(store.database, store.settings.lease_seconds)
    if claim is None:
        return False
    with suppress(ClaimLost), acting_as(SYSTEM):
        with _kept_alive(claim):
            outcome = _outcome(claim, Task(store, claim, wake, stopping))
        _record(claim, outcome, stopping)
    return True


def _outcome(claim: Claim, task: Task) -> dict[str, Any]:
    try:
        if claim.deaths >= _MOST_DEATHS:
            raise EngineError(f"A worker died on it {claim.deaths} times.", hint="It may need more memory.")
        module = importlib.import_module(f"{__package__}.{claim.kind}")
        return {"state": "done", "result": module.run(task, request_of(claim.kind, claim.request))}
    except Later as later:
        return {"available_at": clock.now() + int(later.seconds * 1000)}
    except Cancelled:
        return {"state": "cancelled"}
    except (ClaimLost, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a library's native code is no `Exception`.
        known = error if isinstance(error, PlaitError) else EngineError(f"The {claim.kind} failed: {error!r}.")
        level = logging.WARNING if isinstance(known, EngineError) else logging.INFO  # A refusal is for who asked.
        log.log(level, "The %s failed: %s", claim.kind, error, exc_info=known is not error)
        return {"state": "failed", "error": {"code": known.code, "message": known.message, "hint": known.hint}}


def _record(claim: Claim, outcome: dict[str, Any], stopping: Callable[[], bool]) -> None:
    """The catalog may be what failed, as on a full disk, and the claim would otherwise stand until it expires."""
    pause = threading.Event()
    while True:
        try:
            return claim.record(lease=None, deaths=0, **outcome)
        except EngineError:
            if stopping():
                raise
            pause.wait(0.5)


@contextmanager
def _kept_alive(claim: Claim) -> Iterator[None]:
    """Some steps, such as exporting a model, are one long call."""
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(claim.lease_millis / 4000):
            with suppress(PlaitError, ClaimLost):
                claim.record()

    thread = threading.Thread(target=renew, name="plait-renew", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
