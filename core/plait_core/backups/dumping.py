"""From the catalog to a backup, whatever tables it has."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import sqlalchemy as sql
from sqlalchemy import Connection

from plait_core import clock
from plait_core.analysis.terms import ANALYSIS_VERSION
from plait_core.backups.format import Manifest, TableLayout, Writer
from plait_core.catalog import schema
from plait_core.catalog.collections import read_generations
from plait_core.catalog.database import Database
from plait_core.catalog.rows import streamed
from plait_core.catalog.schema import collections, documents, generations, passages
from plait_core.operations.backup import BackedUpCollection, BackupReport

_FRAME_BYTES = 4_000_000
_VALUE_BYTES = 50
_LIVE = sql.select(collections.c.generation_id).correlate(None)


def backed_up_tables() -> list[sql.Table]:
    """Those that give out ids come first. Operations and sessions belong to the installation that made them."""
    first, left_out = [collections, generations], [schema.operations, schema.sessions]
    return first + [table for table in schema.METADATA.tables.values() if table not in first + left_out]


def _rows_of(table: sql.Table) -> sql.Select[*tuple[Any, ...]]:
    if table is generations:
        return table.select().where(table.c.id.in_(_LIVE))
    if table is not collections and "generation_id" in table.c:
        return table.select().where(table.c.generation_id.in_(_LIVE))
    if table in (schema.searches, schema.feedback):  # Some may have been written while their collection was deleted.
        return table.select().where(table.c.collection_id.in_(sql.select(collections.c.id)))
    return table.select()


def _count(connection: Connection, query: sql.Select[*tuple[Any, ...]]) -> int:
    return connection.scalar(query.with_only_columns(sql.func.count(), maintain_column_froms=True)) or 0


def _collections(connection: Connection) -> Iterator[BackedUpCollection]:
    models = {each.id: each.recipe.model.name for each in read_generations(connection, generations.c.id.in_(_LIVE))}
    for row in connection.execute(collections.select().order_by(collections.c.name)).all():
        yield BackedUpCollection(
            row.name,
            models.get(row.generation_id),
            _count(connection, documents.select().where(documents.c.collection_id == row.id)),
            _count(connection, passages.select().where(passages.c.generation_id == row.generation_id)),
        )


def _layout(connection: Connection, table: sql.Table) -> TableLayout:
    binary = [column.name for column in table.c if isinstance(column.type, sql.LargeBinary)]
    return TableLayout([str(column.name) for column in table.c], binary, _count(connection, _rows_of(table)))


def in_frames(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    frame, size = [], 0
    for row in rows:
        frame.append(row)
        size += sum(len(value) if isinstance(value, str | bytes) else _VALUE_BYTES for value in row)
        if size >= _FRAME_BYTES:
            yield frame
            frame, size = [], 0
    if frame:
        yield frame


def dump(database: Database, stream: BinaryIO, name: str, pulse: Callable[[int, int], None]) -> BackupReport:
    """Write the catalog as it is at one moment. `pulse` gets the rows written, and their total."""
    taken_at = clock.now()  # Before the snapshot, so that all that was acknowledged by this date is in it.
    with database.snapshot() as connection:
        tables = {str(table.name): _layout(connection, table) for table in backed_up_tables()}
        manifest = Manifest(taken_at, schema.FORMAT, ANALYSIS_VERSION, list(_collections(connection)), tables)
        writer, done, total = Writer(stream, manifest), 0, sum(each.rows for each in tables.values())
        for table in backed_up_tables():
            with streamed(connection, _rows_of(table)) as rows:
                for frame in in_frames(rows):
                    pulse(done, total)
                    writer.write(table.name, frame)
                    done += len(frame)
    checksum = writer.finish()
    return BackupReport(name, clock.to_datetime(taken_at), writer.size, checksum, manifest.collections)
