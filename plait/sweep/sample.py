"""What a sweep works on. It is read from the catalog in one snapshot, and nothing is written there."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from plait.opening import check_data_exists
from plait_core import clock
from plait_core.access import EVERYONE, Caller, Owner, Reader
from plait_core.catalog.collections import GenerationRecord, Recipe, find_collection, read_generations
from plait_core.catalog.database import Database
from plait_core.catalog.loading import load_records
from plait_core.catalog.rows import batched
from plait_core.catalog.schema import documents, generations, passages
from plait_core.errors import InvalidInput, NotFound, shown
from plait_core.indexes.protocols import STORED_VECTOR, Similarity, Vector, VectorEntry
from plait_core.models.encoder import Encoder
from plait_core.models.spec import normalized
from plait_core.predicates import Condition, holds
from plait_core.scope import Traits, labels_for, scope_of
from plait_core.settings import Settings

NEIGHBOURS = 10
_HELD_OUT = 100
_SHARES = (0.01, 0.1, 0.35, 0.65)
_OVERSHOOT = 1.5


@dataclass(frozen=True)
class Audience:
    name: str
    where: Condition
    admitted: NDArray[np.bool_]


@dataclass
class Sample:
    recipe: Recipe
    size: int
    """Of the whole collection, in passages."""
    entries: list[VectorEntry]
    """Each has its place in this list as its key."""
    queries: Vector
    scores: Vector
    """Of each query with each entry, by NumPy."""
    audiences: list[Audience]

    def add_audience(self, name: str, where: Condition) -> bool:
        """Unless it sees too few passages to have a recall."""
        admitted = np.array([holds(where, entry.labels) for entry in self.entries])
        if enough := bool(admitted.sum() >= NEIGHBOURS):
            self.audiences.append(Audience(name, where, admitted))
        return enough

    def recall(self, audience: Audience, found: Sequence[Sequence[int]]) -> float:
        """`found` has the keys for each query, best first. One that ties with the last true neighbour counts."""
        right = 0
        for scores, keys in zip(self.scores, found, strict=True):
            last = np.partition(scores[audience.admitted], -NEIGHBOURS)[-NEIGHBOURS]
            right += sum(bool(audience.admitted[key] and scores[key] >= last - 1e-6) for key in keys[:NEIGHBOURS])
        return right / NEIGHBOURS / len(found)


def read_sample(
    settings: Settings,
    name: str,
    most: int,
    queries: Sequence[str] = (),
    principals: Sequence[str] = (),
    tenant: str | None = None,
) -> Sample:
    """With no `queries`, some passages are held out to serve as them."""
    check_data_exists(settings)
    with closing(Database(settings, inspecting=True)) as database:
        if not (collection := find_collection(database, name)):
            raise NotFound(f"There is no collection {shown(name)}.", value=name, hint="Name one with --collection.")
        with database.snapshot() as connection:
            live = read_generations(connection, generations.c.id == collection.generation_id)
            size, entries = _read(connection, live[0], most + _HELD_OUT) if live else (0, [])
    held_out = 0 if queries else min(_HELD_OUT, len(entries) // 10)
    asked, entries = [entry.vector for entry in entries[len(entries) - held_out :]], entries[: len(entries) - held_out]
    if len(entries := entries[:most]) < NEIGHBOURS:
        raise InvalidInput(f"The collection has only {size} passages, so every search is exact.", hint="Add more.")
    model = live[0].recipe.model
    if queries:
        with closing(Encoder(model, settings)) as encoder:
            asked = [encoder.embed_query(query) for query in queries]
    scores = _scores(np.array(asked), np.array([entry.vector for entry in entries]), model.similarity)
    sample = Sample(live[0].recipe, size, entries, np.array(asked), scores, [])
    _add_audiences(sample, collection.traits, principals, tenant)
    return sample


def _read(connection: sql.Connection, generation: GenerationRecord, most: int) -> tuple[int, list[VectorEntry]]:
    mine = passages.c.generation_id == generation.id
    keys = connection.scalars(sql.select(passages.c.key).where(mine).order_by(passages.c.key)).all()
    chosen = random.Random(1).sample(keys, min(most, len(keys)))
    columns = sql.select(passages.c.key, passages.c.document_key, passages.c.label, passages.c.vector)
    found = {}
    for some in batched(sorted(chosen)):
        rows = connection.execute(columns.where(mine, passages.c.key.in_(some))).all()
        named = documents.c.key.in_({row.document_key for row in rows})
        records = {record.key: record for record in load_records(connection, generation.collection_id, named)}
        for key, document, label, vector in rows:
            if (record := records.get(document)) and (version := record.versions.get(label)):
                labels = labels_for(document, record.tenant, record.access, version.period, {})
                found[key] = (np.frombuffer(vector, STORED_VECTOR), labels)
    return len(keys), [VectorEntry(at, *found[key]) for at, key in enumerate(key for key in chosen if key in found)]


def _scores(queries: Vector, rows: Vector, similarity: Similarity) -> Vector:
    if similarity in ("cosine", "dot"):
        return normalized(queries) @ normalized(rows).T if similarity == "cosine" else queries @ rows.T
    return -np.array([np.linalg.norm(rows - query, 2 if similarity == "euclidean" else 1, 1) for query in queries])


def _add_audiences(sample: Sample, traits: Traits, principals: Sequence[str], tenant: str | None) -> None:
    tenant = tenant or Counter(entry.labels.keywords["tenant"][0] for entry in sample.entries).most_common(1)[0][0]

    def add(name: str, reader: Reader) -> bool:
        where = scope_of(reader, clock.now(), traits)
        return not isinstance(where, bool) and sample.add_audience(name, where)

    asked: dict[str, Reader] = {"the owner": Owner(tenant)}
    if principals:
        asked["your caller"] = Caller(principals, tenant)
    for name, reader in asked.items():
        if not add(name, reader):
            raise InvalidInput(
                f"In tenant {shown(tenant)}, {name} may read fewer than {NEIGHBOURS} of the sampled passages.",
                hint="Check --tenant and --as, or sample more with --passages.",
            )
    for held in dict.fromkeys(_principals_for_shares(sample.entries, tenant)):
        add(f"{len(held):,} principal{'s' * (len(held) != 1)}", Caller(held, tenant))


def _principals_for_shares(entries: Sequence[VectorEntry], tenant: str) -> Iterator[frozenset[str]]:
    """Sets of the collection's own principals that are allowed about each share, as far as there are such."""
    opened: dict[str, set[int]] = defaultdict(set)
    for entry in entries:
        for principal in entry.labels.keywords["allow"] if tenant in entry.labels.keywords["tenant"] else ():
            opened[principal].add(entry.key)
    public = opened.pop(EVERYONE, set())
    names = random.Random(1).sample(sorted(opened), len(opened))
    for share in _SHARES:
        held, seen, wanted = [], set(public), share * len(entries)
        for name in names:
            if len(seen) >= wanted:
                break
            if len(seen) + len(opened[name] - seen) <= wanted * _OVERSHOOT:
                held.append(name)
                seen |= opened[name]
        yield frozenset(held)
