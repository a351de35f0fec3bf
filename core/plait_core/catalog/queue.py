"""The queue of documents whose index entries are behind. Being in the catalog, it survives any crash."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

import orjson
import sqlalchemy as sql
from pydantic_core import from_json
from sqlalchemy import Connection

from plait_core import clock
from plait_core.catalog.collections import CollectionRecord, generation_ids
from plait_core.catalog.database import Database
from plait_core.catalog.loading import OWN_VERSIONS
from plait_core.catalog.rows import as_dicts, batched, upsert
from plait_core.catalog.schema import collections, documents, generations, operations, versions, work
from plait_core.operations.base import UNFINISHED
from plait_core.operations.reindex import SWITCHING

EMBEDDING_COST = 20
"""Roughly how much more it costs to embed a text than to index it again."""
# The pause ends by itself, should the worker of the operation that asked for it die.
SWITCH_PAUSE_MILLIS = 5000


class Lane(IntEnum):
    """Lower goes first."""

    LABELS = 0
    """Access, metadata and deletes, which embed nothing."""
    LIVE = 1
    BULK = 2


@dataclass(frozen=True)
class Change:
    document_key: int
    tenant: str
    document_id: str
    revision: int
    lane: Lane
    size: int = 0


def read_rows(connection: Connection, generation_id: int, keys: Iterable[int]) -> dict[int, dict[str, Any]]:
    mine = work.select().where(work.c.generation_id == generation_id)
    return {
        row["document_key"]: row
        for some in batched(keys)
        for row in as_dicts(connection, mine.where(work.c.document_key.in_(some)))
    }


def strays_of(row: Mapping[str, Any]) -> set[int]:
    return set() if row["strays"] == "[]" else set(from_json(row["strays"]))


def dump_strays(keys: Iterable[int]) -> str:
    return orjson.dumps(list(keys)).decode()


def _tried_afresh(row: dict[str, Any]) -> dict[str, Any]:
    # A running lease stands. Its worker acknowledges only the revision it read.
    fresh = {"attempts": 0, "parked": False, "error": None}
    return row | fresh | ({} if row["lease"] else {"available_at": 0})


def merge(
    connection: Connection,
    generation_id: int,
    changes: Sequence[Change],
    strays: Mapping[int, Collection[int]],
) -> None:
    """Queue changes, joining each with what already waits for its document."""
    waiting = read_rows(connection, generation_id, (change.document_key for change in changes))
    rows = []
    for change in changes:
        row: dict[str, Any] = {"generation_id": generation_id, "lease": None, "strays": "[]"} | vars(change)
        if old := waiting.get(change.document_key):
            # Text that waits still needs embedding, but a label change moves it ahead of bulk work.
            lanes = (old["lane"], change.lane)
            lane = max(min(lanes), Lane.LIVE) if any(lanes) else Lane.LABELS
            row = old | {"revision": change.revision, "lane": lane, "size": max(old["size"], change.size)}
        row["lane"] = int(row["lane"])
        if more := strays.get(change.document_key):
            row["strays"] = dump_strays(strays_of(row).union(more))
        rows.append(_tried_afresh(row))
    upsert(connection, work, rows)


def enqueue(
    connection: Connection,
    collection: CollectionRecord,
    changes: Sequence[Change],
    resent: Collection[int],
    strays: Mapping[int, Mapping[int, Collection[int]]],
) -> dict[int, int]:
    """Queue changes for every generation. Gives the revision of each document that the live one awaits."""
    awaited = {change.document_key: change.revision for change in changes}
    for generation_id in generation_ids(connection, collection.id):
        merge(connection, generation_id, changes, strays.get(generation_id, {}))
        waiting = read_rows(connection, generation_id, resent)
        upsert(connection, work, [_tried_afresh(row) for row in waiting.values() if row["parked"]])
        if generation_id == collection.generation_id:
            awaited.update((key, row["revision"]) for key, row in waiting.items())
    return awaited


def enqueue_everything(connection: Connection, collection: CollectionRecord, generation_id: int) -> None:
    """Have every document written to the indexes again, from its stored passages."""
    # Text that waits will be written anyway. It keeps its attempts, or an index that stays empty is tried for ever.
    waits = sql.exists().where(
        work.c.generation_id == generation_id,
        work.c.document_key == documents.c.key,
        work.c.lease.is_(None),
        work.c.lane != int(Lane.LABELS),
    )
    size = sql.select(sql.func.sum(versions.c.size)).where(OWN_VERSIONS).scalar_subquery()
    query = sql.select(documents.c.key, documents.c.tenant, documents.c.id, size)
    revision = collection.next_revision()
    for rows in batched(connection.execute(query.where(documents.c.collection_id == collection.id, ~waits)).all()):
        changes = [Change(*row[:3], revision, Lane.BULK, int(row[3]) // EMBEDDING_COST) for row in rows]
        merge(connection, generation_id, changes, {})


def waiting_keys(connection: Connection, generation_id: int, tenant: str | None, prefix: str) -> set[int]:
    query = sql.select(work.c.document_key, work.c.document_id).where(work.c.generation_id == generation_id)
    rows = connection.execute(query if tenant is None else query.where(work.c.tenant == tenant))
    return {key for key, name in rows if name.startswith(prefix)}


def unparked(generation_id: int | sql.ColumnElement[int]) -> sql.ColumnElement[bool]:
    return (work.c.generation_id == generation_id) & (work.c.parked == sql.false())


_OF_A_COLLECTION = sql.select(generations.c.id).join(collections, collections.c.id == generations.c.collection_id)
_LIVE = generations.c.id == collections.c.generation_id
_UNDER_WAY = sql.exists().where(operations.c.state.in_(UNFINISHED), operations.c.collection == collections.c.name)
_BEING_BUILT = _UNDER_WAY.where(operations.c.kind == "reindex", operations.c.cancelling == sql.false())
_WANTED = _LIVE | generations.c.retired_at.is_not(None) | _BEING_BUILT


@cache
def _with_work(lanes: tuple[Lane, ...], due: bool, live: bool | None) -> sql.Executable:
    now = sql.bindparam("now", type_=sql.BigInteger)

    def waiting(lanes: Iterable[Lane]) -> sql.ColumnElement[bool]:
        # Asking for the first keeps PostgreSQL to the index. For EXISTS it may read the whole queue.
        found = sql.select(work.c.lane).where(
            unparked(generations.c.id), work.c.lane.in_([int(each) for each in lanes])
        )
        found = found.where(work.c.available_at <= now) if due else found
        return found.order_by(work.c.lane, work.c.revision).limit(1).scalar_subquery().is_not(None)

    query = _OF_A_COLLECTION.where(waiting(lanes), _WANTED | waiting({Lane.LABELS}.intersection(lanes)))
    if due:
        paused = _UNDER_WAY.where(operations.c.stage == SWITCHING, operations.c.updated_at > now - SWITCH_PAUSE_MILLIS)
        query = query.where(~_LIVE | ~paused)
    return query if live is None else query.where(_LIVE if live else ~_LIVE)


def generations_with_work(
    database: Database, lanes: Collection[Lane], *, due: bool = True, live: bool | None = None
) -> list[int]:
    """With `due`, only where a worker could start now: the rest is leased, or pauses before a retry or a switch.

    A candidate that no reindex is building has only its deletes and access changes done.
    """
    with database.reading() as connection:
        return list(connection.scalars(_with_work(tuple(lanes), due, live), {"now": clock.now()}))


def is_wanted(connection: Connection, generation_id: int) -> bool:
    """False for a generation that has been dropped, and for a candidate that has been set aside."""
    return connection.scalar(_OF_A_COLLECTION.where(generations.c.id == generation_id, _WANTED)) is not None


def try_afresh(connection: Connection, generation_id: int) -> None:
    """Give new attempts to all that has failed or waits out an outage."""
    held_up = (work.c.generation_id == generation_id) & work.c.lease.is_(None) & work.c.error.is_not(None)
    connection.execute(work.update().where(held_up).values(attempts=0, parked=False, error=None, available_at=0))


def waits(connection: Connection, generation_id: int, up_to_revision: int = 2**62) -> bool:
    # Naming the lanes lets the index find the revisions.
    lanes = work.c.lane.in_([int(lane) for lane in Lane])
    waiting = sql.exists().where(unparked(generation_id), lanes, work.c.revision <= up_to_revision)
    return bool(connection.scalar(sql.select(waiting)))


def room_below(connection: Connection, generation_id: int, limit: int) -> int:
    """At least how many more documents may wait. It is zero or less only if the limit has been reached."""
    # Keys are distinct, so their range bounds the count, and usually spares reading the queue.
    first, last = (
        sql.select(end(work.c.document_key)).where(work.c.generation_id == generation_id).scalar_subquery()
        for end in (sql.func.min, sql.func.max)
    )
    if (most := connection.scalar(sql.select(last - first + 1)) or 0) >= limit:
        most = connection.scalar(sql.select(sql.func.count()).where(unparked(generation_id))) or 0
    return limit - int(most)


def forget_outage(connection: Connection, generation_id: int) -> None:
    connection.execute(work.update().where(unparked(generation_id), work.c.error.is_not(None)).values(error=None))


def release_all_leases(database: Database) -> None:
    """For the one process that can hold a folder: any lease that it finds belongs to a dead one."""
    with database.writing() as connection:
        connection.execute(work.update().where(work.c.lease.is_not(None)).values(lease=None, available_at=0))
