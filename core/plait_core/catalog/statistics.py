"""Keeps PostgreSQL's planner from taking a new collection or generation for an empty one.

It would then read all of its rows to find a few, in every write and search. Autovacuum mends that only once the whole
table has grown by a tenth, which beside a large collection may be never.
"""

import time
from functools import cache

import sqlalchemy as sql
from sqlalchemy import Connection

from plait_core.catalog.database import Database
from plait_core.catalog.schema import documents, job_items, passages, publications, versions, work

_CHECK_SECONDS = 1
_HARMLESS_ROWS = 500
# With so many expected, the planner looks rows up by their keys, however many more there are.
_AMPLE_ROWS = 20_000


def refresh_statistics(database: Database, collection_id: int, generation_id: int | None) -> None:
    """Call it beside writes, outside any transaction. It does nothing on SQLite, whose plans follow the indexes."""
    now, owner = time.monotonic(), (collection_id, generation_id)
    if database.is_sqlite or generation_id is None or now < database.statistics_due.get(owner, 0):
        return
    database.statistics_due[owner] = now + _CHECK_SECONDS
    owners = {documents: collection_id, versions: collection_id}
    owners |= dict.fromkeys((publications, passages, work, job_items), generation_id)
    with database.reading() as connection:
        for table, owner_id in owners.items():
            if _is_outgrown(connection, table, owner_id):
                connection.exec_driver_sql(_analysing(table))
    # A sample of a huge table may go on missing a small collection. Then this takes at most a tenth of the time.
    database.statistics_due[owner] += (time.monotonic() - now) * 10


def _is_outgrown(connection: Connection, table: sql.Table, owner_id: int) -> bool:
    rows = f"SELECT 1 FROM {table.name} WHERE {table.c[0].name} = {owner_id:d}"
    expected = connection.exec_driver_sql(f"EXPLAIN (FORMAT JSON) {rows}").scalar_one()[0]["Plan"]["Plan Rows"]
    beyond = f"{rows} ORDER BY {table.c[1].name} OFFSET {2 * expected + _HARMLESS_ROWS} LIMIT 1"
    return bool(expected < _AMPLE_ROWS and connection.exec_driver_sql(beyond).first())


@cache
def _analysing(table: sql.Table) -> str:
    """Only the columns by which rows are found, which spares it the texts."""
    columns = (*table.primary_key.columns, *(column for index in table.indexes for column in index.columns))
    names = {column.name for column in columns}
    return f"ANALYZE (SKIP_LOCKED) {table.name} ({', '.join(sorted(names))})"
