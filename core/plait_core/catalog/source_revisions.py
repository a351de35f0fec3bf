"""The senders' own counters, by which a late event is told from a new one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection

from plait_core.catalog.rows import batched, upsert
from plait_core.catalog.schema import source_revisions

TenantAndId = tuple[str, str]


def load(connection: Connection, collection_id: int, names: Iterable[TenantAndId]) -> dict[TenantAndId, int]:
    table = source_revisions.c
    ids: dict[str, list[str]] = defaultdict(list)
    for tenant, name in names:
        ids[tenant].append(name)
    queries = (
        source_revisions.select().where(
            table.collection_id == collection_id, table.tenant == tenant, table.id.in_(some)
        )
        for tenant in ids
        for some in batched(ids[tenant])
    )
    return {(row.tenant, row.id): row.revision for query in queries for row in connection.execute(query)}


def store(connection: Connection, collection_id: int, latest: Mapping[TenantAndId, int]) -> None:
    rows = [
        {"collection_id": collection_id, "tenant": tenant, "id": name, "revision": revision}
        for (tenant, name), revision in latest.items()
    ]
    upsert(connection, source_revisions, rows)
