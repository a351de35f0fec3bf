"""The catalog's part in a purge."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import orjson
import sqlalchemy as sql
from pydantic_core import from_json
from sqlalchemy import Connection

from plait_core.access import DEFAULT_TENANT
from plait_core.catalog import schema
from plait_core.catalog.collections import CollectionRecord, generation_ids
from plait_core.catalog.database import Database
from plait_core.catalog.rows import batched
from plait_core.catalog.schema import documents, judgments, operations, work

if TYPE_CHECKING:
    from plait_core.catalog.queue import Change

_CHECKPOINT_WAIT_MILLIS = 1000


def note_absent(connection: Connection, operation_id: str, ids: Sequence[str]) -> None:
    """For the report: a mistyped id leaves the real document in place."""
    checkpoint = orjson.dumps({"absent": ids}).decode()
    connection.execute(operations.update().where(operations.c.id == operation_id).values(checkpoint=checkpoint))


def purge_again(connection: Connection, collection: CollectionRecord, written_late: Sequence["Change"]) -> None:
    """A worker that has lost its lease may have written these after their purge, which must then start over."""
    if not written_late:
        return
    names = {(change.tenant, change.document_id) for change in written_late}
    purges = (operations.c.kind == "purge") & (operations.c.collection == collection.name)
    for row in connection.execute(operations.select().where(purges, operations.c.state != "cancelled")).all():
        if any((row.tenant, name) in names for name in from_json(row.request)["ids"]):
            note_absent(connection, row.id, from_json(row.checkpoint).get("absent", []))
            afresh = {"state": "queued", "lease": None, "available_at": 0, "result": None, "error": None}
            connection.execute(operations.update().where(operations.c.id == row.id).values(afresh))


def removals(connection: Connection, collection_id: int, tenant: str, ids: Collection[str]) -> list[sql.Row[Any]]:
    """The queue's rows for deleted documents of these ids, in all generations. One added again is another."""
    exists = sql.exists().where(documents.c.collection_id == collection_id, documents.c.key == work.c.document_key)
    mine = work.c.generation_id.in_(generation_ids(connection, collection_id))
    query = work.select().where(mine, work.c.tenant == tenant, ~exists)
    return [row for some in batched(ids) for row in connection.execute(query.where(work.c.document_id.in_(some)))]


def present(connection: Connection, collection_id: int, tenant: str, ids: Collection[str]) -> list[str]:
    mine = sql.select(documents.c.id).where(documents.c.collection_id == collection_id, documents.c.tenant == tenant)
    return sorted(name for some in batched(ids) for name in connection.scalars(mine.where(documents.c.id.in_(some))))


def forget_requested_judgments(connection: Connection, collection: str, tenant: str, ids: Collection[str]) -> None:
    """A reindex keeps a copy of those that it was given, and would store them again if it were resumed."""
    purged = set(ids)
    reindexes = (operations.c.kind == "reindex") & (operations.c.collection == collection)
    for operation_id, stored in connection.execute(sql.select(*operations.c["id", "request"]).where(reindexes)).all():
        request = from_json(stored)
        judged = request.get("judged") or []
        kept = [q for q in judged if q.get("tenant", DEFAULT_TENANT) != tenant or purged.isdisjoint(q["relevant"])]
        if len(kept) < len(judged):
            without = orjson.dumps(request | {"judged": kept}).decode()
            connection.execute(operations.update().where(operations.c.id == operation_id).values(request=without))


def forget_judgments(connection: Connection, collection_id: int, tenant: str, ids: Collection[str]) -> None:
    """A judged query may quote the documents that answer it."""
    mine = (judgments.c.collection_id == collection_id) & (judgments.c.tenant == tenant)
    rows = connection.execute(sql.select(judgments.c.position, judgments.c.relevant).where(mine))
    purged = set(ids)
    places = [position for position, relevant in rows if not purged.isdisjoint(from_json(relevant))]
    for some in batched(places):
        connection.execute(judgments.delete().where(mine, judgments.c.position.in_(some)))


def vacuum(database: Database) -> str | None:
    """Drop what deleted rows have left in the files. Says what may remain."""
    with database.reading() as connection:
        if connection.dialect.name == "postgresql":
            # FULL would stop searches. The planner's statistics hold samples of values, so they are taken anew.
            connection.exec_driver_sql(f"VACUUM (ANALYZE) {', '.join(schema.METADATA.tables)}")
            return (
                "PostgreSQL may keep the deleted rows' bytes in free space until it is reused or you run "
                "VACUUM FULL, and in its WAL, replicas and backups."
            )
    # Even with `secure_delete`, a row that once moved between pages can leave a copy behind.
    _between_writes(database, "VACUUM")
    return None


def empty_log(database: Database) -> bool:
    """Whether SQLite's log is now empty. A long read, such as a backup's, prevents that."""
    with database.reading() as connection:
        if connection.dialect.name == "postgresql":
            return True
    busy, _, _ = _between_writes(database, "PRAGMA wal_checkpoint(TRUNCATE)")[0]
    return not busy


def _between_writes(database: Database, statement: str) -> list[Any]:
    """Takes a writer's turn for a statement that SQLite refuses inside a transaction."""
    with database.writing() as connection:
        connection.exec_driver_sql("COMMIT")
        usual = connection.exec_driver_sql("PRAGMA busy_timeout").scalar()
        connection.exec_driver_sql(f"PRAGMA busy_timeout={_CHECKPOINT_WAIT_MILLIS}")
        try:
            result = connection.exec_driver_sql(statement)
            rows = list(result) if result.returns_rows else []
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={usual}")
        connection.exec_driver_sql("BEGIN")
    return rows
