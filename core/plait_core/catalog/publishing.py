"""A generation's passages: what searches are shown, with the vectors from which indexes are rebuilt."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any

import orjson
import sqlalchemy as sql
from pydantic_core import from_json
from sqlalchemy import Connection

from plait_core.access import Access, load_access
from plait_core.catalog.collections import GenerationRecord, generation_ids, read_generations
from plait_core.catalog.loading import load_records
from plait_core.catalog.queue import Lane, read_rows
from plait_core.catalog.rows import batched, fetch, insert, listed, upsert
from plait_core.catalog.schema import documents, generations, passages, publications, work
from plait_core.models.spec import ModelSpec

SLOT_BITS = 23
"""A passage's key is its document's key and this many more bits, so a match names its document for free."""


@dataclass
class Passage:
    key: int
    document_key: int
    label: str
    position: int
    id: str
    content_hash: str
    created_at: int
    start: int
    end: int
    page: int | None
    section: str
    table_header: str
    title: str
    text: str
    marks: bytes
    vector: bytes


@dataclass
class Publication:
    """One document as a generation shows it."""

    document_key: int
    access: Access = field(default_factory=Access)
    contents: dict[str, str] = field(default_factory=dict)
    """For each published version, what its passages were made from."""
    passages: list[Passage] = field(default_factory=list)
    passages_changed: bool = False
    kept: Collection[int] = ()
    """The keys of passages that stay as they are, and were not loaded."""

    @property
    def keys(self) -> set[int]:
        return {passage.key for passage in self.passages}.union(self.kept)


def _of(table: sql.Table, generation_id: int, document_keys: Collection[int]) -> sql.ColumnElement[bool]:
    return (table.c.generation_id == generation_id) & table.c.document_key.in_(document_keys)


def published_contents(connection: Connection, generation_id: int, keys: Collection[int]) -> dict[int, dict[str, str]]:
    query = sql.select(*publications.c["document_key", "contents"]).where(_of(publications, generation_id, keys))
    return {key: from_json(contents) for key, contents in fetch(connection, query)}


def versions_of_passages(
    connection: Connection, generation_id: int, keys: Collection[int]
) -> dict[int, dict[int, str]]:
    """By document, the key of each passage with the label of its version."""
    found: dict[int, dict[int, str]] = defaultdict(dict)
    query = sql.select(*passages.c["key", "label"]).where(_of(passages, generation_id, keys))
    for key, label in fetch(connection, query):
        found[key >> SLOT_BITS][key] = label
    return found


def _passages(connection: Connection, where: sql.ColumnElement[bool]) -> list[Passage]:
    query = sql.select(*(passages.c[column.name] for column in fields(Passage))).where(where)
    loaded = (Passage(*row) for row in connection.execute(query).all())
    return sorted(loaded, key=attrgetter("document_key", "label", "position"))


def load_passages(connection: Connection, generation_id: int, keys: Collection[int]) -> list[Passage]:
    """Those of one document come together."""
    return _passages(connection, (passages.c.generation_id == generation_id) & passages.c.key.in_(keys))


def load_publications(connection: Connection, generation_id: int, keys: Collection[int]) -> dict[int, Publication]:
    contents = published_contents(connection, generation_id, keys)
    found = {key: Publication(key, contents=contents.get(key, {})) for key in keys}
    for passage in _passages(connection, _of(passages, generation_id, keys)):
        found[passage.document_key].passages.append(passage)
    return found


def has_passages(connection: Connection, generation_id: int) -> bool:
    return (
        connection.scalar(sql.select(passages.c.key).where(passages.c.generation_id == generation_id).limit(1))
        is not None
    )


def count_passages(connection: Connection, generation_id: int) -> int:
    return connection.scalar(sql.select(sql.func.count()).where(passages.c.generation_id == generation_id)) or 0


def known_vectors(
    connection: Connection, generation: GenerationRecord, content_hashes: Collection[str]
) -> dict[str, bytes]:
    """From the generation itself, and then from the collection's others that embed as it does."""
    vectors = _vectors_in(connection, generation.id, content_hashes)
    if len(vectors) < len(content_hashes):
        others = (generations.c.collection_id == generation.collection_id) & (generations.c.id != generation.id)
        for other in read_generations(connection, others):
            if _embed_alike(other.recipe.model, generation.recipe.model):
                vectors |= _vectors_in(connection, other.id, (each for each in content_hashes if each not in vectors))
    return vectors


def _embed_alike(first: ModelSpec, second: ModelSpec) -> bool:
    same = all(vars(first)[name] == vars(second)[name] for name in ("version", "similarity", "document_prompt"))
    return same and first.agrees_with(second.pinned_vectors)


def _vectors_in(connection: Connection, generation_id: int, content_hashes: Iterable[str]) -> dict[str, bytes]:
    vectors: dict[str, bytes] = {}
    for some in batched(content_hashes, 500):
        wanted = listed(connection, some)
        # One row is read for each hash, however many documents share the text.
        same = (passages.c.generation_id == generation_id) & (passages.c.content_hash == wanted.c.value)
        query = sql.select(wanted.c.value, sql.select(passages.c.vector).where(same).limit(1).scalar_subquery())
        vectors.update((content_hash, vector) for content_hash, vector in connection.execute(query).all() if vector)
    return vectors


def _remove_passages(connection: Connection, generation_id: int, keys: Collection[int]) -> dict[int, set[int]]:
    removed: dict[int, set[int]] = defaultdict(set)
    for some in batched(keys):
        statement = passages.delete().where(_of(passages, generation_id, some)).returning(passages.c.key)
        for key in connection.scalars(statement):
            removed[key >> SLOT_BITS].add(key)
    return removed


def _stored(connection: Connection, generation_id: int, keys: Iterable[int]) -> dict[int, dict[str, Any]]:
    queries = (publications.select().where(_of(publications, generation_id, some)) for some in batched(keys))
    return {row.document_key: row._asdict() for query in queries for row in connection.execute(query)}


def _narrowed(access: Access, stored: Mapping[str, Any] | None) -> str:
    return (access.narrowed(load_access(stored["access"])) if stored else access).dumps()


def hold_back(connection: Connection, collection_id: int, last_access: Mapping[int, Access]) -> None:
    """Bind text that is being replaced to the last access it had, so that its successor's cannot undo a revoke.

    Only a document that still waits for a worker can have been published under another.
    """
    for generation_id in generation_ids(connection, collection_id) if last_access else ():
        waiting = read_rows(connection, generation_id, last_access)
        stored = _stored(connection, generation_id, waiting)
        rows = [
            stored.get(key, {"generation_id": generation_id, "document_key": key, "contents": "{}"})
            | {"access": _narrowed(last_access[key], stored.get(key))}
            for key in waiting
        ]
        upsert(connection, publications, rows)


def publish(
    connection: Connection, generation: GenerationRecord, batch: Sequence[Publication], edited: Collection[int]
) -> tuple[dict[int, set[int]], dict[int, set[int]]]:
    """Store the publications whose documents still exist. Gives the replaced and the live keys of each.

    `edited` names the documents that have been written since the worker took them.
    """
    loaded = load_records(connection, generation.collection_id, documents.c.key.in_(edited)) if edited else []
    records = {record.key: record for record in loaded}
    batch = [each for each in batch if each.document_key in records or each.document_key not in edited]
    # Text that was replaced while the worker held it may have been revoked first.
    outdated = [
        each.document_key for each in batch if (now := records.get(each.document_key)) and not now.holds(each.contents)
    ]
    held_back = _stored(connection, generation.id, outdated)
    rewritten = [each for each in batch if each.passages_changed]
    replaced = _remove_passages(connection, generation.id, [each.document_key for each in rewritten])
    owner = {"generation_id": generation.id}
    insert(connection, passages, [owner | vars(passage) for each in rewritten for passage in each.passages])
    rows = [
        {
            **owner,
            "document_key": each.document_key,
            "contents": orjson.dumps(each.contents).decode(),
            "access": _narrowed(each.access, held_back.get(each.document_key)),
        }
        for each in batch
    ]
    upsert(connection, publications, rows)
    return replaced, {each.document_key: each.keys for each in batch}


def withdraw(connection: Connection, collection_id: int, keys: Collection[int]) -> dict[int, dict[int, set[int]]]:
    """Remove deleted documents from every generation. Gives their passages' keys, by generation."""
    removed = {}
    for generation_id in generation_ids(connection, collection_id) if keys else ():
        removed[generation_id] = _remove_passages(connection, generation_id, keys)
        for some in batched(keys):
            connection.execute(publications.delete().where(_of(publications, generation_id, some)))
            # Nothing is left to embed, so it need not wait for a model.
            connection.execute(work.update().where(_of(work, generation_id, some)).values(lane=int(Lane.LABELS)))
    return removed
