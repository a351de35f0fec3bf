"""Loads documents with their versions. One statement does it, so they are always consistent."""

from collections.abc import Iterable, Iterator
from dataclasses import fields

import sqlalchemy as sql
from sqlalchemy import Connection

from plait_core.access import load_access
from plait_core.catalog.records import Record, Version
from plait_core.catalog.rows import batched, fetch
from plait_core.catalog.schema import documents, versions

Condition = sql.ColumnElement[bool]
_PAGE = 1000
_VERSION_COLUMNS = [versions.c[field.name] for field in fields(Version)]
_DOCUMENT_COLUMNS = [documents.c[field.name] for field in fields(Record) if field.name != "versions"]
OWN_VERSIONS = (versions.c.collection_id == documents.c.collection_id) & (versions.c.document_key == documents.c.key)


def load_records(connection: Connection, collection_id: int, *where: Condition, text: bool = False) -> list[Record]:
    query = (
        sql.select(*_DOCUMENT_COLUMNS, *(_VERSION_COLUMNS if text else _VERSION_COLUMNS[:-1]))
        .join_from(documents, versions, OWN_VERSIONS)
        .where(documents.c.collection_id == collection_id, *where)
    )
    records: dict[int, Record] = {}
    rows = connection.execute(query).all() if text else fetch(connection, query)
    for key, tenant, name, revision, root, access_file, access, *version in rows:
        if key not in records:
            records[key] = Record(key, tenant, name, revision, root, access_file, load_access(access))
        records[key].versions[version[0]] = Version(*version)
    return sorted(records.values(), key=lambda record: record.id)


def load_by_id(
    connection: Connection, collection_id: int, tenant: str, ids: Iterable[str], *where: Condition
) -> Iterator[Record]:
    """In order of id."""
    # The keys come from a query of their own. With the ids in the join, SQLite reads every version instead.
    named = documents.alias("named").c
    keys = sql.select(named.key).where(named.collection_id == collection_id, named.tenant == tenant)
    for some in batched(sorted(set(ids)), _PAGE):
        yield from load_records(connection, collection_id, documents.c.key.in_(keys.where(named.id.in_(some))), *where)


def page_of_ids(collection_id: int, tenant: str, after: str, prefix: str, size: int) -> sql.Select[int, str]:
    """The next keys and ids from the prefix on. They may run past it."""
    return (
        sql.select(documents.c.key, documents.c.id)
        .where(documents.c.collection_id == collection_id, documents.c.tenant == tenant)
        .where(documents.c.id > after if after >= prefix else documents.c.id >= prefix)
        .order_by(documents.c.id)
        .limit(size)
    )


def scan(
    connection: Connection,
    collection_id: int,
    tenant: str,
    *where: Condition,
    after: str = "",
    prefix: str = "",
    expected: int = _PAGE,
) -> Iterator[Record]:
    """A tenant's documents in order of id, loaded a page at a time. The first page has `expected` of them."""
    size = expected
    while True:
        page = page_of_ids(collection_id, tenant, after, prefix, size).where(*where)
        rows = [row for row in connection.execute(page) if row.id.startswith(prefix)]
        yield from load_records(connection, collection_id, documents.c.key.in_([row.key for row in rows]))
        if len(rows) < size:
            return
        after, size = rows[-1].id, min(size * 4, _PAGE)
