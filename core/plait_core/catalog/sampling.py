"""Finding passages for a sample. These only narrow the search: `checking.py` decides what is shown.

The order of the passages' content digests is a shuffle that is already indexed, and that no other document moves.
"""

from collections.abc import Collection

import sqlalchemy as sql
from sqlalchemy import Connection

from plait_core.access import load_access
from plait_core.catalog.checking import Viewpoint
from plait_core.catalog.collections import GenerationRecord
from plait_core.catalog.rows import batched
from plait_core.catalog.schema import documents, passages


def _of(generation: GenerationRecord) -> sql.ColumnElement[bool]:
    return passages.c.generation_id == generation.id


def shuffled_page(
    connection: Connection, generation: GenerationRecord, view: Viewpoint, after: str, length: int
) -> tuple[list[int], str | None]:
    """Of about `length` passages past a digest, the keys of those that admit the reader, and where to go on."""
    place = passages.c.content_hash
    onward = (_of(generation), place > after)
    last = connection.scalar(sql.select(place).where(*onward).order_by(place).offset(length - 1).limit(1))
    own = (documents.c.collection_id == generation.collection_id) & (documents.c.key == passages.c.document_key)
    # With an inner join, or with the tenant in the query, SQLite may start from all the documents.
    query = sql.select(*passages.c["content_hash", "id", "key"], *documents.c["tenant", "id", "access"])
    query = query.outerjoin_from(passages, documents, own).where(*onward, *([place <= last] if last else []))
    admitted = [
        (digest, passage, key)
        for digest, passage, key, tenant, name, access in connection.execute(query).all()
        if tenant == view.reader.tenant and name.startswith(view.prefix) and load_access(access).admits(view.reader)
    ]
    return [key for _, _, key in sorted(admitted)], last


def shuffled(connection: Connection, generation: GenerationRecord, keys: Collection[int], after: str) -> list[int]:
    """Those of the keys that lie past a digest, in the order in which the pages would give them."""
    query = sql.select(*passages.c["content_hash", "id", "key"]).where(_of(generation))
    rows = [
        (digest, passage, key)
        for some in batched(sorted(keys))
        for digest, passage, key in connection.execute(query.where(passages.c.key.in_(some))).all()
        if digest > after
    ]
    return [key for _, _, key in sorted(rows)]


def passage_keys(
    connection: Connection, generation: GenerationRecord, tenant: str, named: Collection[tuple[str, str]]
) -> list[int]:
    """Of the passages that are named by their document's id and their own."""
    column = documents.c
    mine = sql.select(column.key).where(column.collection_id == generation.collection_id, column.tenant == tenant)
    keys = connection.scalars(mine.where(column.id.in_({document for document, _ in named}))).all()
    theirs = sql.select(passages.c.key).where(_of(generation), passages.c.document_key.in_(keys))
    return list(connection.scalars(theirs.where(passages.c.id.in_([passage for _, passage in named]))))
