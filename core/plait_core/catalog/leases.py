"""A worker's hold on a batch of documents, and each step that it records in the catalog.

A lease that has been taken over can no longer publish or acknowledge. Its worker may still have written to
the indexes, over newer entries, so each step queues such documents again.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any, Self

from sqlalchemy import Connection

from plait_core import clock
from plait_core.catalog import erasing, jobs, publishing, queue
from plait_core.catalog.collections import GenerationRecord, generation_ids, locked
from plait_core.catalog.database import Database
from plait_core.catalog.publishing import Publication
from plait_core.catalog.queue import Change, Lane, dump_strays, strays_of
from plait_core.catalog.rows import as_dicts, upsert
from plait_core.catalog.schema import work
from plait_core.catalog.statistics import refresh_statistics
from plait_core.settings import Settings

# By attempts made. Batches shrink after a failure, until the document at fault is alone.
_BATCH_DOCUMENTS = (256, 16, 1)
_LABEL_BATCH_DOCUMENTS = 2048  # They embed nothing, so each batch's commits would be much of their cost.
_BATCH_CHARACTERS = 400_000
_OUTAGE_PAUSE_SECONDS = 2
_LASTING_OUTAGE_PAUSE_SECONDS = 300

_Rows = dict[int, dict[str, Any]]


def _standby_order(connection: Connection, generation: GenerationRecord, lanes: Collection[Lane]) -> list[Lane]:
    """Each lane is sometimes first, or a steady trickle of writes would keep a new generation from being built."""
    if not queue.is_wanted(connection, generation.id):
        return [lane for lane in lanes if lane == Lane.LABELS]
    first = clock.now() % len(Lane)
    return sorted(lanes, key=lambda lane: (lane - first) % len(Lane))


class Lease:
    def __init__(self, database: Database, generation: GenerationRecord, settings: Settings) -> None:
        self._database = database
        self._generation = generation
        self._settings = settings
        self._token = secrets.token_hex(8)
        self._taken: _Rows = {}
        self._written: dict[int, set[int]] = defaultdict(set)
        self._renewed_at = clock.now()
        self.live = True
        """Whether searches used its generation when it was taken."""
        self.lane = Lane.LABELS

    @classmethod
    def take(
        cls, database: Database, generation: GenerationRecord, lanes: Collection[Lane], settings: Settings
    ) -> Self | None:
        lease = cls(database, generation, settings)
        refresh_statistics(database, generation.collection_id, generation.id)
        due = (
            work.select()
            .where(queue.unparked(generation.id), work.c.available_at <= clock.now())
            .order_by(work.c.revision)
        )
        with locked(database, generation.collection_id) as (connection, collection):
            lease.live = collection.generation_id == generation.id
            for lane in sorted(lanes) if lease.live else _standby_order(connection, generation, lanes):
                most = _LABEL_BATCH_DOCUMENTS if lane == Lane.LABELS and lease.live else _BATCH_DOCUMENTS[0]
                if rows := as_dicts(connection, due.where(work.c.lane == int(lane)).limit(most)):
                    rows.sort(key=itemgetter("revision"))
                    upsert(connection, work, lease._claim(rows))
                    lease.lane = lane
                    return lease
        return None

    def _claim(self, rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        attempts = rows[0]["attempts"]
        if attempts >= self._settings.max_attempts:
            # A failure that was caught would have parked it, so its workers died.
            error = f"A worker died on it {attempts} times. It may need more memory than the worker has."
            return [rows[0] | {"parked": True, "lease": None, "error": error}]
        size, most = 0, _BATCH_DOCUMENTS[min(attempts, 2)] if attempts else len(rows)
        held = self._held() | {"attempts": attempts + 1}
        for row in (row for row in rows if row["attempts"] == attempts):
            self._taken[row["document_key"]] = row | held
            size += row["size"]
            if size >= _BATCH_CHARACTERS or len(self._taken) >= most:
                break
        return list(self._taken.values())

    @property
    def document_keys(self) -> list[int]:
        return list(self._taken)

    def _held(self) -> dict[str, Any]:
        self._renewed_at = clock.now()
        return {
            "lease": self._token,
            "available_at": self._renewed_at + int(self._settings.lease_seconds * 1000),
        }

    @contextmanager
    def _step(self) -> Iterator[tuple[Connection, _Rows]]:
        """Gives the rows that are still ours, renewed if that is due, and stores the changes to those left in it."""
        with locked(self._database, self._generation.collection_id) as (connection, collection):
            rows = queue.read_rows(connection, self._generation.id, self._taken)
            renewal = self._held() if self._is_due() else {}
            ours = {key: row | renewal for key, row in rows.items() if row["lease"] == self._token}
            lost = [self._taken[key] for key in self._taken.keys() - ours.keys()]
            again = [
                Change(
                    row["document_key"],
                    row["tenant"],
                    row["document_id"],
                    collection.next_revision(),
                    Lane.LIVE,
                )
                for row in lost
                if row["document_key"] in self._written
            ]
            if again and self._generation.id in generation_ids(connection, collection.id):
                queue.merge(connection, self._generation.id, again, self._written)
                erasing.purge_again(connection, collection, again)
            yield connection, ours
            upsert(connection, work, [row for key, row in ours.items() if row != rows[key]])
        for row in lost:  # Only once it is committed, or a failed step would forget to queue them again.
            del self._taken[row["document_key"]]

    def _is_due(self) -> bool:
        return clock.now() - self._renewed_at > self._settings.lease_seconds * 1000 / 4

    def keep_alive(self) -> None:
        if self._is_due():
            with self._step():
                pass

    def still_held(self) -> set[int]:
        """Ask before each write. A document that was lost has been queued again once, and nothing mends a later one."""
        self.keep_alive()
        return set(self._taken)

    def announce(self, publications: Sequence[Publication]) -> list[Publication]:
        """Note the keys about to be written, so that a crash leaves none unknown. Gives what is still ours."""
        ours = self._taken
        # The others' keys are live, and whatever ends that notes them.
        if changed := [each for each in publications if each.passages_changed]:
            with self._step() as (_, ours):
                for each in changed:
                    if row := ours.get(each.document_key):
                        row["strays"] = dump_strays(strays_of(row) | each.keys)
        kept = [each for each in publications if each.document_key in ours]
        for key, row in ours.items():
            self._written[key].update(strays_of(row))
        for each in kept:
            self._written[each.document_key].update(each.keys)
        return kept

    def publish(self, publications: Sequence[Publication]) -> dict[int, set[int]]:
        """Switch searches to the new passages. Gives, by document, the keys to remove from the indexes."""
        with self._step() as (connection, ours):
            kept = [each for each in publications if each.document_key in ours]
            edited = {key for key, row in ours.items() if row["revision"] != self._taken[key]["revision"]}
            replaced, live = publishing.publish(connection, self._generation, kept, edited)
            strays = {
                key: (strays_of(row) | replaced.get(key, set())) - live.get(key, set()) for key, row in ours.items()
            }
            for key, row in ours.items():
                if strays[key]:  # Else it names only live keys, which no worker removes.
                    row["strays"] = dump_strays(strays[key])
        return strays

    def acknowledge(self, costs: Mapping[int, Mapping[str, int]]) -> None:
        """Acknowledge the revisions that were read, so that an edit made meanwhile stays pending."""
        with self._step() as (connection, ours):
            read = {key: self._taken[key]["revision"] for key in ours}
            jobs.complete(connection, self._generation.id, read, costs)
            if any(row["error"] for row in ours.values()):
                queue.forget_outage(connection, self._generation.id)
            done = [key for key, row in ours.items() if row["revision"] == read[key]]
            mine = work.c.generation_id == self._generation.id
            connection.execute(work.delete().where(mine, work.c.document_key.in_(done)))
            for key in done:
                del ours[key]
            for row in ours.values():
                row.update(lease=None, available_at=0, error=None)

    def fail(self, error: str) -> None:
        """The attempt counts. The document is tried again after a growing pause, or parked with the reason."""
        with self._step() as (_, ours):
            for row in ours.values():
                pause = self._settings.retry_seconds * 2 ** max(row["attempts"] - 1, 0)
                parked = row["attempts"] >= self._settings.max_attempts
                row.update(lease=None, parked=parked, available_at=clock.now() + int(pause * 1000))
                row["error"] = error if parked else None

    def give_back(self, outage: str | None = None, *, lasting: bool = False) -> None:
        """The attempt does not count: the worker is stopping, or something that all documents need is down."""
        with self._step() as (_, ours):
            pause = _LASTING_OUTAGE_PAUSE_SECONDS if lasting else _OUTAGE_PAUSE_SECONDS
            resume_at = clock.now() + pause * 1000 if outage else 0
            for row in ours.values():
                row.update(lease=None, attempts=max(row["attempts"] - 1, 0), available_at=resume_at, error=outage)
