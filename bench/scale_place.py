"""Where a run at size keeps its collection and its notes."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sql

import plait
from bench.corpus import MODEL
from plait.opening import shared_hub
from plait_core.store import Generation, Store
from plait_serve.service import CollectionService


def say(text: str) -> None:
    print(text, flush=True)


@dataclass(frozen=True)
class Place:
    folder: Path
    on_servers: bool = False

    @property
    def _name(self) -> str:
        return f"bench{zlib.crc32(bytes(self.folder)):08x}"

    @contextmanager
    def _postgres(self) -> Iterator[sql.Connection]:
        engine = sql.create_engine(os.environ["PLAIT_TEST_POSTGRES_URL"], isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            yield connection
        engine.dispose()

    def open(self) -> plait.Collection:
        if not self.on_servers:
            return plait.open(self.folder, model=MODEL)
        with self._postgres() as connection:
            if self._name not in connection.scalars(sql.text("SELECT datname FROM pg_database")).all():
                connection.exec_driver_sql(f"CREATE DATABASE {self._name}")
            url = connection.engine.url.set(database=self._name).render_as_string(hide_password=False)
        keywords = os.environ["PLAIT_TEST_OPENSEARCH_URL"]
        return plait.open(self.folder, model=MODEL, database_url=url, opensearch_url=keywords, index_prefix=self._name)

    def drop(self) -> None:
        with self.open() as docs, shared_hub(docs.settings) as hub:
            hub.delete(docs.name)
        if self.on_servers:
            with self._postgres() as connection:
                connection.exec_driver_sql(f"DROP DATABASE {self._name}")

    @property
    def notes(self) -> dict[str, Any]:
        file = self.folder / "bench.json"
        return json.loads(file.read_text()) if file.exists() else {}

    def note(self, **facts: Any) -> None:
        (self.folder / "bench.json").write_text(json.dumps(self.notes | facts))


@contextmanager
def insides(docs: plait.Collection) -> Iterator[tuple[Store, Generation]]:
    """For what is not timed: the true neighbours, and waiting for the graph."""
    with shared_hub(docs.settings) as hub:
        service = hub.collection(docs.name, create=False, model=None)
        assert isinstance(service, CollectionService), "Another process holds the folder."
        generation = service.current()[1]
        assert generation
        yield service.store, generation


def finish_graph(docs: plait.Collection) -> None:
    with insides(docs) as (_, generation):
        for _ in range(2):  # The first may be a build that began before the last write.
            generation.vector.optimize(lambda: None)
