"""A collection's judged queries, by which each reindex is checked."""

from collections.abc import Sequence

import orjson
from pydantic_core import from_json
from sqlalchemy import Connection

from plait_core.catalog.rows import insert
from plait_core.catalog.schema import judgments
from plait_core.operations.reindex import JudgedQuery


def replace(connection: Connection, collection_id: int, queries: Sequence[JudgedQuery]) -> None:
    connection.execute(judgments.delete().where(judgments.c.collection_id == collection_id))
    rows = [
        {
            "collection_id": collection_id,
            "position": position,
            "tenant": each.tenant,
            "query": each.query,
            "relevant": orjson.dumps(each.relevant).decode(),
        }
        for position, each in enumerate(queries)
    ]
    insert(connection, judgments, rows)


def read(connection: Connection, collection_id: int) -> list[JudgedQuery]:
    query = judgments.select().where(judgments.c.collection_id == collection_id).order_by(judgments.c.position)
    return [
        JudgedQuery(tenant=row.tenant, query=row.query, relevant=from_json(row.relevant))
        for row in connection.execute(query)
    ]
