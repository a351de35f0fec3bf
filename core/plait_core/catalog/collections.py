"""Collections and their generations."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import lru_cache

import orjson
import sqlalchemy as sql
from pydantic_core import from_json
from sqlalchemy import Connection

from plait_core import clock
from plait_core.catalog import audit, schema
from plait_core.catalog.database import Database
from plait_core.catalog.schema import collections, generations
from plait_core.errors import InvalidInput, NotFound, shown
from plait_core.models.spec import ModelSpec
from plait_core.reports import GenerationInfo
from plait_core.scope import Traits

COLLECTION_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
DROPPED = 0
"""The `collection_id` of a generation that is gone, but whose indexes may not be yet."""
_CREATION_LOCK = int.from_bytes(b"create")


@dataclass(frozen=True)
class Recipe:
    """How a generation turns documents into passages, vectors and terms. It never changes."""

    model: ModelSpec
    chunk_tokens: int
    chunk_overlap: int
    analysis: int
    index: dict[str, bool | int | float | str] = field(default_factory=dict)
    """Settings that override the process's own when its indexes are made."""


@dataclass(frozen=True)
class GenerationRecord:
    id: int
    collection_id: int
    name: str
    """Unique everywhere, so that it can name folders and indexes on shared servers."""
    recipe: Recipe

    @property
    def info(self) -> GenerationInfo:
        recipe, model = self.recipe, self.recipe.model
        chunking = (recipe.chunk_tokens, recipe.chunk_overlap)
        return GenerationInfo(self.name, model.name, model.version, *chunking, recipe.analysis, recipe.index)


@dataclass
class CollectionRecord:
    id: int
    name: str
    revision: int
    generation_id: int | None
    traits: Traits
    ranking: str | None

    def next_revision(self) -> int:
        """Only inside `locked`, which stores the count."""
        self.revision += 1
        return self.revision


def _dumps(value: Traits | Recipe) -> str:
    return orjson.dumps(asdict(value)).decode()


def _read(connection: Connection, query: sql.Select[*tuple[object, ...]]) -> list[CollectionRecord]:
    return [
        CollectionRecord(
            row.id, row.name, row.revision, row.generation_id, Traits(**from_json(row.traits)), row.ranking
        )
        for row in connection.execute(query)
    ]


def all_collections(database: Database) -> list[CollectionRecord]:
    with database.reading() as connection:
        return _read(connection, collections.select().order_by(collections.c.name))


def find_collection(database: Database, name: str) -> CollectionRecord | None:
    if not isinstance(name, str) or not re.fullmatch(COLLECTION_NAME, name):
        hint = "Use up to 63 letters, digits, dots, hyphens and underscores, starting with a letter or digit."
        raise InvalidInput(f"{shown(name)} cannot name a collection.", value=name, hint=hint)
    with database.reading() as connection:
        return next(iter(_read(connection, collections.select().where(collections.c.name == name))), None)


def create_collection(database: Database, name: str) -> CollectionRecord:
    """The collection of this name, made if it is missing."""
    if found := find_collection(database, name):
        return found
    named = collections.select().where(collections.c.name == name)
    with database.writing() as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_CREATION_LOCK)))
        if not _read(connection, named):
            values = {"name": name, "revision": 0, "traits": _dumps(Traits()), "created_at": clock.now()}
            connection.execute(collections.insert(), values)
            audit.record(connection, "collection_create", collection=name)
        return _read(connection, named)[0]


def read_collection(connection: Connection, collection_id: int, *, lock: bool = False) -> CollectionRecord:
    query = collections.select().where(collections.c.id == collection_id)
    for collection in _read(connection, query.with_for_update() if lock else query):
        return collection
    raise NotFound("The collection has been deleted.", hint="Open it again to make a new one.")


@contextmanager
def locked(database: Database, collection_id: int) -> Iterator[tuple[Connection, CollectionRecord]]:
    """The transaction of every write. One runs at a time in a collection, so revisions commit in order."""
    with database.writing() as connection:
        collection = read_collection(connection, collection_id, lock=True)
        before = vars(collection).copy()
        yield connection, collection
        if vars(collection) != before:
            connection.execute(
                collections.update().where(collections.c.id == collection_id),
                {
                    "revision": collection.revision,
                    "generation_id": collection.generation_id,
                    "traits": _dumps(collection.traits),
                    "ranking": collection.ranking,
                },
            )


@lru_cache(maxsize=256)
def _load_recipe(stored: str) -> Recipe:
    fields = from_json(stored)
    return Recipe(**{**fields, "model": ModelSpec(**fields["model"])})


def read_generations(connection: Connection, *conditions: sql.ColumnElement[bool]) -> list[GenerationRecord]:
    rows = connection.execute(generations.select().where(*conditions))
    return [GenerationRecord(row.id, row.collection_id, row.name, _load_recipe(row.recipe)) for row in rows]


def generation_ids(connection: Connection, collection_id: int) -> list[int]:
    return list(connection.scalars(sql.select(generations.c.id).where(generations.c.collection_id == collection_id)))


def new_generation_name(collection_id: int) -> str:
    return f"{collection_id}-{secrets.token_hex(6)}"


def add_generation(connection: Connection, collection_id: int, recipe: Recipe) -> GenerationRecord:
    """Inside `locked`. Every later write is queued for it too."""
    name = new_generation_name(collection_id)
    values = {"collection_id": collection_id, "name": name, "recipe": _dumps(recipe), "created_at": clock.now()}
    made = connection.execute(generations.insert().returning(generations.c.id), values)
    return GenerationRecord(int(made.scalar_one()), collection_id, name, recipe)


def start_first_generation(database: Database, collection_id: int, recipe: Recipe) -> int:
    """The id of the live generation, which has this recipe unless another writer came first."""
    with locked(database, collection_id) as (connection, collection):
        if collection.generation_id is None:
            collection.generation_id = add_generation(connection, collection_id, recipe).id
        return collection.generation_id


def delete_contents(connection: Connection, collection_id: int, dropped: list[GenerationRecord]) -> None:
    """Every row of the collection but its own, and those of its generations, which must be `DROPPED` by now."""
    for table in schema.METADATA.tables.values():
        if "collection_id" in table.c:
            connection.execute(table.delete().where(table.c.collection_id == collection_id))
        elif "generation_id" in table.c and table is not collections:
            connection.execute(table.delete().where(table.c.generation_id.in_([each.id for each in dropped])))


def delete_collection(database: Database, collection_id: int) -> list[GenerationRecord]:
    """Remove every row of the collection, and give the generations whose indexes are now to be dropped."""
    with locked(database, collection_id) as (connection, collection):
        audit.record(connection, "collection_delete", collection=collection.name)
        dropped = read_generations(connection, generations.c.collection_id == collection_id)
        connection.execute(
            generations.update().where(generations.c.collection_id == collection_id).values(collection_id=DROPPED)
        )
        delete_contents(connection, collection_id, dropped)
        connection.execute(collections.delete().where(collections.c.id == collection_id))
        return dropped
