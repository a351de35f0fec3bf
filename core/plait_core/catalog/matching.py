"""Finds documents by their metadata in the catalog itself, for a delete, which an index that lags must not decide."""

from collections.abc import Iterator, Mapping
from functools import cache, lru_cache

import orjson
import sqlalchemy as sql
from pydantic_core import from_json
from sqlalchemy import Connection

from plait_core.catalog.loading import page_of_ids
from plait_core.catalog.records import filterable
from plait_core.catalog.rows import fetch
from plait_core.catalog.schema import versions
from plait_core.documents import as_json
from plait_core.filters import metadata_matches
from plait_core.predicates import Predicate
from plait_core.requests import DeleteRequest

_PAGE = 2000
_VERDICTS_KEPT = 4096


def ids_that_may_match(
    connection: Connection, collection_id: int, tenant: str, request: DeleteRequest, predicate: Predicate
) -> set[str]:
    """Those with any version that matches. It reads them all, so call it outside the write, or revokes would wait."""
    names = set(_keys_in(request.filter))
    is_named = cache(lambda key: any(name == key or name.startswith(f"{key}.") for name in names))
    matches = lru_cache(_VERDICTS_KEPT)(lambda named: metadata_matches(predicate, from_json(named)))
    found, after = set(), ""
    while True:
        page = page_of_ids(collection_id, tenant, after, request.prefix, _PAGE).subquery()
        own = (versions.c.collection_id == collection_id) & (versions.c.document_key == page.c.key)
        rows = fetch(connection, sql.select(page.c.id, *versions.c["metadata", "language"]).where(own))
        for name, metadata, language in rows:
            named = {key: value for key, value in filterable(from_json(metadata), language).items() if is_named(key)}
            if matches(orjson.dumps(named)):
                found.add(name)
        after = max((row[0] for row in rows), default="")
        if not after or not after.startswith(request.prefix):
            return found


def _keys_in(value: object) -> Iterator[str]:
    for key, inner in value.items() if isinstance(value, Mapping) else ():
        yield as_json(str(key))  # As the parser reads it.
        for each in inner if isinstance(inner, list | tuple) else [inner]:
            yield from _keys_in(each)
