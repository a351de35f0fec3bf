"""One worker's step: lease a batch, index it, publish it, clean up, acknowledge. Threads and Celery both run it."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from plait_core.catalog.leases import Lease
from plait_core.catalog.publishing import SLOT_BITS, Publication
from plait_core.catalog.queue import Lane, is_wanted
from plait_core.catalog.rows import batched
from plait_core.errors import EngineError, ModelError, ModelMismatch, NotFound, PlaitError, Unavailable
from plait_core.store import Generation, Store
from plait_ingest.building import Batch
from plait_ingest.pacing import Pace
from plait_ingest.relabelling import Relabelling

log = logging.getLogger("plait")
_PASSAGES_PER_WRITE = 4096
_WANTED_CHECK_SECONDS = 0.5


class _Stopping(Exception):
    pass


def index_batch(
    store: Store, generation_id: int, lanes: Collection[Lane], stopping: Callable[[], bool] = lambda: False
) -> bool:
    """Whether there was work. Its failures are recorded in the catalog. Only the catalog's own are raised."""
    with suppress(NotFound):  # The generation has been dropped, and its work with it.
        generation = store.generation(generation_id)
        with generation.in_use():
            if lease := Lease.take(store.database, generation.record, lanes, store.settings):
                _work_on(store, generation, lease, _Pulse(store, generation, lease, stopping))
                return True
    return False


class _Pulse:
    """Keeps the lease, gives way to searches, and ends a batch that nobody wants any more."""

    def __init__(self, store: Store, generation: Generation, lease: Lease, stopping: Callable[[], bool]) -> None:
        self._store = store
        self._generation = generation
        self._lease = lease
        self._stopping = stopping
        self._checked_at = time.monotonic()
        self.pace = Pace(store)

    def __call__(self) -> None:
        if self._stopping() or self._generation.dropped or self._set_aside():
            raise _Stopping
        self._lease.keep_alive()
        self.rest()

    def rest(self) -> None:
        """Between steps that hold the GIL, so that the searches which one has delayed can catch up."""
        if self._lease.live:
            self._store.note_demand()
        else:
            self.pace.give_way()

    def _set_aside(self) -> bool:
        if self._lease.live or self._lease.lane == Lane.LABELS:
            return False
        if time.monotonic() - self._checked_at < _WANTED_CHECK_SECONDS:
            return False
        self._checked_at = time.monotonic()
        with self._store.database.reading() as connection:
            return not is_wanted(connection, self._generation.record.id)


def _work_on(store: Store, generation: Generation, lease: Lease, pulse: _Pulse) -> None:
    try:
        _index(store, generation, lease, pulse)
    except (_Stopping, NotFound):
        lease.give_back()
    except (Unavailable, ModelError, ModelMismatch) as error:
        log.warning("Indexing waits: %s", error)
        generation.doubt()  # So that nothing more is embedded only to be thrown away.
        # The previous generation's model may be gone for good. A rollback tries again at once.
        lease.give_back(str(error), lasting=not lease.live and not isinstance(error, Unavailable))
    except (KeyboardInterrupt, SystemExit):
        lease.give_back()
        raise
    except BaseException as error:  # A panic in a library's native code is no `Exception`.
        log.warning("Indexing a batch failed: %s", error, exc_info=not isinstance(error, PlaitError))
        lease.fail(str(error) or repr(error))
        if isinstance(error, EngineError):
            with suppress(EngineError):
                generation.prepare(again=True)  # The cause may be an index that someone dropped.


def _index(store: Store, generation: Generation, lease: Lease, pulse: _Pulse) -> None:
    if not lease.document_keys:
        return
    generation.prepare()
    pulse.rest()
    relabelled = _relabel(store, generation, lease, pulse) if lease.lane == Lane.LABELS else None
    publications, costs = _write_whole(store, generation, lease, pulse) if relabelled is None else (relabelled, {})
    if strays := [key for keys in lease.publish(publications).values() for key in keys]:
        generation.keyword.remove(strays)
        generation.vector.remove(strays)
    pulse.rest()
    lease.acknowledge(costs)


def _write_whole(
    store: Store, generation: Generation, lease: Lease, pulse: _Pulse
) -> tuple[list[Publication], Mapping[int, Mapping[str, int]]]:
    """Gives what to publish, and what each document cost."""
    at_once = (lambda _: None) if lease.live else pulse.pace.passages_at_once
    batch = Batch(store.database, generation, lease.document_keys, pulse, at_once)
    publications = lease.announce(batch.publications())
    for entries in batched(batch.entries(publications), _PASSAGES_PER_WRITE):
        held = lease.still_held()
        if kept := [pair for pair in entries if pair[0].key >> SLOT_BITS in held]:
            generation.keyword.upsert([entry for entry, _ in kept])
            pulse.rest()
            generation.vector.upsert([entry for _, entry in kept])
            pulse.rest()
    return publications, batch.costs


def _relabel(store: Store, generation: Generation, lease: Lease, pulse: _Pulse) -> list[Publication] | None:
    """Gives what to publish, or None if more than labels has changed."""
    if not (batch := Relabelling.of(store.database, generation.record, lease.document_keys)):
        return None
    publications = lease.announce(batch.publications)
    for keys in batched(batch.labels, _PASSAGES_PER_WRITE):
        pulse()
        held = lease.still_held()
        if labels := {key: batch.labels[key] for key in keys if key >> SLOT_BITS in held}:
            if left := generation.keyword.relabel(labels):
                generation.keyword.upsert([entry for entry, _ in batch.entries(left)])
            pulse.rest()
            if left := generation.vector.relabel(labels):
                generation.vector.upsert([entry for _, entry in batch.entries(left)])
    return publications
