"""Brings the rows of an older backup to today's format, by the migrations that a stored catalog goes through."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

import sqlalchemy as sql

from plait_core.backups.dumping import backed_up_tables, in_frames
from plait_core.backups.format import Reader, Row
from plait_core.catalog import schema
from plait_core.catalog.database import migrate
from plait_core.catalog.rows import insert, streamed


def current_frames(reader: Reader) -> Iterator[tuple[str, list[Row]]]:
    if reader.manifest.format == schema.FORMAT:
        yield from reader.frames()
        return
    # With no name, SQLite uses a file that is already unlinked, so not even a kill leaves a copy behind.
    with closing(sqlite3.connect("")) as scratch:
        engine = sql.create_engine("sqlite://", creator=lambda: scratch, poolclass=sql.NullPool, hide_parameters=True)
        with engine.begin() as connection:
            migrate(connection, reader.manifest.format)
            older = sql.MetaData()
            older.reflect(connection)
            for name, rows in reader.frames():
                insert(connection, older.tables[name], rows)
            migrate(connection)
            for table in backed_up_tables():
                with streamed(connection, table.select()) as migrated:
                    for frame in in_frames(migrated):
                        yield table.name, [dict(zip(table.c.keys(), row, strict=True)) for row in frame]
