"""The embedded vector index: Qdrant's engine, in process."""

import json
import logging
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qdrant_edge as edge

from plait_core.errors import EngineError
from plait_core.indexes import qdrant_shared as shared
from plait_core.indexes.edge_fields import check_filters, check_times, universal_values
from plait_core.indexes.edge_log import ShardLog
from plait_core.indexes.edge_points import POINTS_PER_CALL, create_shard, payloads_named, points_from, put_points
from plait_core.indexes.edge_queries import ask, edge_filter
from plait_core.indexes.edge_shards import (
    check_graph,
    current_shard,
    is_unmade,
    make_current,
    new_shard,
    other_shards,
    points_outside_graph,
    reserve,
    sync_all,
)
from plait_core.indexes.embedded import create_once, damage_errors, engine_errors, remove_folder, require_room
from plait_core.indexes.protocols import Match, Pulse, Similarity, StoredEntry, Vector, VectorEntry
from plait_core.indexes.qdrant_layout import Layout, layout_for
from plait_core.indexes.qdrant_plan import Json, Planner
from plait_core.predicates import Condition, Has, KeywordField, Labels, Predicate, all_of, conjuncts
from plait_core.settings.vectors import VectorSettings

if TYPE_CHECKING:
    from plait_core.indexes.edge_rebuild import Rebuild

log = logging.getLogger("plait")
_RETRY_SECONDS = 600
# Each build also rewrites the old points. Waiting for a share of new ones keeps that a fixed cost for each.
_SHARE_OUTSIDE_GRAPH = 0.04
_SHARE_OF_HOLES = 0.25
# In the log, in a segment, and in that segment's successor.
_BYTES_PER_NUMBER, _BYTES_PER_PAYLOAD = 14, 4000


class EdgeIndex:
    def __init__(self, folder: Path, dimension: int, similarity: Similarity, settings: VectorSettings) -> None:
        self.folder = folder
        self.dimension = dimension
        self.similarity = similarity
        self._settings = settings
        self._planner = Planner(self._ask, self._estimate)
        # Taken in this order. Searches need only the last, and a rebuild's thread never needs the first.
        self._rebuild_lock = threading.RLock()
        self.write_lock: AbstractContextManager[object] = threading.RLock()
        self._lock = threading.RLock()
        self._universal: dict[KeywordField, set[str | int]] = {}
        self._size = 0  # Zero until the next search counts again.
        self._shard: edge.EdgeShard | None = None
        self._log = ShardLog(folder)  # Replaced along with the shard.
        self._rebuild: Rebuild | None = None
        self._retry_at = 0.0

    def prepare(self) -> bool:
        if not is_unmade(self.folder):
            return False
        with self._alone(), engine_errors("vector"):
            if unmade := is_unmade(self.folder):
                self._create()
        return unmade

    def _create(self) -> None:
        """In its final place, so that it can stay open: closing and loading it would both hold the GIL."""
        self._shard = None  # It belongs to a folder that was deleted.
        remove_folder(self.folder)
        create_once("vector", self.folder, reserve)
        first = new_shard(self.folder)
        shard = create_shard(first, self.layout(0))
        if sys.platform == "linux":
            sync_all(first)
        else:
            shard.flush()
        make_current(first)
        self._shard, self._log, self._universal, self._size = shard, ShardLog(first), {}, 0

    @contextmanager
    def opened(self) -> Iterator[edge.EdgeShard]:
        with self._lock:
            if self._shard is None:
                with damage_errors("vector"):
                    path = current_shard(self.folder)
                    self.require_room(0)  # Loading writes too.
                    self._shard, self._universal = edge.EdgeShard.load(str(path)), {}
                    self._log = ShardLog(path)
                for litter in other_shards(path):
                    shutil.rmtree(litter, ignore_errors=True)
            with engine_errors("vector"):
                yield self._shard

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._rebuild_lock:
            if running := self._rebuild:
                running.stop()
            with self.write_lock, self._lock:
                yield

    @contextmanager
    def _writing(self, keys: Sequence[int], added: int = 0) -> Iterator[None]:
        with self.write_lock:
            self.require_room(added)
            if rebuild := self._rebuild:
                rebuild.changed.update(keys)
            yield
            with engine_errors("vector"):
                secured = self._log.secure(len(keys))
            if not secured:
                with self.opened() as shard:
                    shard.flush()

    def require_room(self, points: int) -> None:
        with engine_errors("vector"):
            require_room("vector", self.folder, points * (self.dimension * _BYTES_PER_NUMBER + _BYTES_PER_PAYLOAD))

    def upsert(self, entries: Sequence[VectorEntry]) -> None:
        shared.check_vectors((entry.vector for entry in entries), self.dimension)
        if not entries:
            return
        with self._writing([entry.key for entry in entries], len(entries)):
            for start in range(0, len(entries), POINTS_PER_CALL):
                some = entries[start : start + POINTS_PER_CALL]
                points = [(entry.key, entry.vector, shared.payload_of(entry.labels)) for entry in some]
                with self.opened() as shard:
                    for field, values in self._universal.items():
                        values.intersection_update(*(payload.get(field, ()) for _, _, payload in points))
                    self._size = 0
                    put_points(shard, points)

    def relabel(self, labels: Mapping[int, Labels]) -> list[int]:
        keys, missing = list(labels), set(labels)
        with self._writing(keys, len(keys)):
            for start in range(0, len(keys), POINTS_PER_CALL):
                with self.opened() as shard:
                    stored = payloads_named(shard, keys[start : start + POINTS_PER_CALL])
                    for alike, fields in shared.payload_changes(labels, stored):
                        for field, values in self._universal.items():
                            values.intersection_update(fields.get(field, values))
                        shard.update(edge.UpdateOperation.set_payload(list(alike), fields))
                missing.difference_update(stored)
        return list(missing)

    def remove(self, keys: Sequence[int]) -> None:
        with self._writing(keys), self.opened() as shard:
            self._size = 0
            shard.update(edge.UpdateOperation.delete_points(list(keys)))

    def search(self, vector: Vector, where: Condition, limit: int, *, exact: bool = False) -> list[Match]:
        shared.check_vectors([vector], self.dimension)
        with self.opened() as shard:
            needed = self._without_the_obvious(shard, where)
            size = self._size = self._size or _rough_count(shard)
            left = None if isinstance(needed, bool) else needed
            exact = exact or size < self._settings.hnsw_threshold  # With no graph, every other way scans too.
            return self._planner.search(self.layout(size), size, vector, left, limit, exact=exact)

    def layout(self, size: int) -> Layout:
        return layout_for(self._settings, self.dimension, self.similarity, size)

    def _ask(self, request: Json) -> list[Match]:
        sign = shared.score_sign(self.similarity)
        with self.opened() as shard:
            return [(point.id, sign * point.score) for point in ask(shard, request)]

    def _estimate(self, conditions: Json) -> int:
        with self.opened() as shard:
            return _rough_count(shard, edge_filter(conditions))

    def _without_the_obvious(self, shard: edge.EdgeShard, where: Condition) -> Predicate:
        """Testing a condition costs as much as comparing the vectors, so leave out those that every point meets."""
        universal = self._universal = self._universal or universal_values(shard)
        return all_of(
            part
            for part in conjuncts(where)
            if not isinstance(part, Has) or shared.stored_values(part).isdisjoint(universal.get(part.field, ()))
        )

    def count(self) -> int:
        with self.opened() as shard:
            return shard.count(edge.CountRequest())

    def check(self) -> None:
        """Edge keeps no checksums of its own. `scan` reads the vectors and payloads."""
        with self.write_lock, damage_errors("vector"):
            with self.opened() as shard, damage_errors("vector"):
                check_times(shard)
            path = current_shard(self.folder)
            check_graph(path)
            for file in path.glob("segments/*/segment.json"):
                json.loads(file.read_bytes())
            vectors = self._stored_config()["vectors"][""]
            if (vectors["size"], vectors["distance"]) != (self.dimension, shared.DISTANCES[self.similarity]):
                raise ValueError("it holds another model's kind of vector")

    def scan(self, first: int, last: int, limit: int) -> list[StoredEntry]:
        entries: list[StoredEntry] = []
        while (wanted := min(limit - len(entries), POINTS_PER_CALL)) > 0:
            with self.opened() as shard, damage_errors("vector"):
                points = [point for point in points_from(shard, first, wanted) if point[0] <= last]
                check_filters(shard, points)
            entries += (shared.stored_entry(*point) for point in points)
            if len(points) < wanted:
                break
            first = points[-1][0] + 1
        return entries

    def optimize(self, pulse: Pulse | None = None) -> None:
        """Build HNSW once enough vectors lack it. Below that, a scan is as quick and always exact."""
        with self._rebuild_lock:
            rebuild = self._rebuild
            if not rebuild and time.monotonic() >= self._retry_at:
                if self._lacks_graph():
                    rebuild = self._start_rebuild(graph=True, afresh=self._has_unwanted_quantization())
                elif self._graph_has_holes():
                    rebuild = self._start_afresh()
        if rebuild and pulse:
            with suppress(EngineError):  # It has been logged, and searches are right without a graph.
                rebuild.wait(pulse)

    def _has_unwanted_quantization(self) -> bool:
        """A shard can be given another kind, but cannot be told to have none."""
        with self.write_lock, damage_errors("vector"):
            return self.layout(0).quantization == "none" and bool(self._stored_config().get("quantization_config"))

    def _stored_config(self) -> Any:
        return json.loads((current_shard(self.folder) / "edge_config.json").read_bytes())

    def _lacks_graph(self) -> bool:
        with self.opened() as shard:
            info = shard.info()
            if info.points_count < self._settings.hnsw_threshold:
                return False
            new = info.points_count - info.indexed_vectors_count
            enough = max(self._settings.hnsw_threshold, info.points_count * _SHARE_OUTSIDE_GRAPH)
            return max(new, points_outside_graph(current_shard(self.folder))) >= enough

    def _graph_has_holes(self) -> bool:
        """A walk skips the points that were removed or written again, and among too many it loses its way."""
        with self.opened() as shard:
            info = shard.info()
            in_graph = info.points_count - points_outside_graph(current_shard(self.folder))
            return in_graph < info.indexed_vectors_count * (1 - _SHARE_OF_HOLES) and info.indexed_vectors_count > 0

    def expunge(self, pulse: Pulse) -> None:
        """Edge's log and its storage both keep removed points, and a fresh copy has never seen them."""
        with self._rebuild_lock:
            if running := self._rebuild:  # It may have copied them.
                running.stop()
            rebuild = self._start_afresh()
        rebuild.wait(pulse)

    def _start_afresh(self) -> "Rebuild":
        return self._start_rebuild(graph=self.count() >= self._settings.hnsw_threshold, afresh=True)

    def _start_rebuild(self, *, graph: bool, afresh: bool) -> "Rebuild":
        from plait_core.indexes.edge_rebuild import Rebuild

        rebuild = Rebuild(self, graph=graph, afresh=afresh, ended=self._rebuild_ended)
        with self.write_lock, self.opened():  # Opening it later would take the draft for litter.
            rebuild.thread.start()
            self._rebuild = rebuild
        return rebuild

    def _rebuild_ended(self, rebuild: "Rebuild") -> None:
        if rebuild.error and not rebuild.stopped:
            log.warning("Rebuilding the vector index failed, and the old one stays in use: %s", rebuild.error.message)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        with self.write_lock:
            self._rebuild = None

    def replace_shard(self, shard: edge.EdgeShard, shard_log: ShardLog) -> None:
        """With one that holds the same points."""
        with self._lock:
            old, self._shard, self._log = self._shard, shard, shard_log
        if old is not None:
            old.close()

    def drop(self) -> None:
        with self._alone():
            with suppress(EngineError):  # A damaged index must go too.
                self.close()
            with engine_errors("vector"):
                remove_folder(self.folder)

    def close(self) -> None:
        with self._alone(), engine_errors("vector"):
            if self._shard is not None:
                shard, self._shard = self._shard, None
                shard.close()


def _rough_count(shard: edge.EdgeShard, conditions: edge.Filter | None = None) -> int:
    return shard.count(edge.CountRequest(exact=False, filter=conditions))
