"""Qdrant Edge's own objects: shards and points."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import qdrant_edge as edge

from plait_core.cores import usable_cores
from plait_core.indexes import qdrant_shared as shared
from plait_core.indexes.protocols import Vector
from plait_core.indexes.qdrant_layout import Layout

# Edge holds the GIL, so long work goes in slices between which searches can run.
POINTS_PER_CALL = 256
_BREATH_SECONDS = 0.002  # Each call holds the GIL, and searches need a turn between them.
Point = tuple[int, Vector, dict[str, Any]]


def _quantization(layout: Layout) -> Any:
    options = (layout.quantization_config() or {}).get(layout.quantization, {})
    match layout.quantization:
        case "scalar":
            return edge.ScalarQuantizationConfig(**options | {"type": edge.ScalarType.Int8})
        case "product":
            compression = getattr(edge.CompressionRatio, options["compression"].upper())
            return edge.ProductQuantizationConfig(**options | {"compression": compression})
        case "binary":
            return edge.BinaryQuantizationConfig(**options)
    return None


def shard_config(layout: Layout) -> edge.EdgeConfig:
    # A scan waits for memory, so half the bytes nearly halve it. Only unit vectors are sure to fit.
    halved = layout.similarity == "cosine"
    vectors = edge.EdgeVectorParams(
        layout.dimension,
        getattr(edge.Distance, shared.DISTANCES[layout.similarity]),
        datatype=edge.VectorStorageDatatype.Float16 if halved else None,
        memory=edge.Memory.Cold if layout.on_disk else edge.Memory.Cached,
    )
    return edge.EdgeConfig(
        vectors=vectors,
        hnsw_config=edge.HnswIndexConfig(**layout.hnsw_config(2 if halved else 4), max_indexing_threads=usable_cores()),
        quantization_config=_quantization(layout),
        # Plait decides when to build. One graph is searched in half the time of two.
        optimizers=edge.EdgeOptimizersConfig(indexing_threshold=1, default_segment_number=1, max_segment_size=2**40),
    )


def create_shard(folder: Path, layout: Layout) -> edge.EdgeShard:
    shard = edge.EdgeShard.create(str(folder), shard_config(layout))
    for field, schema in shared.PAYLOAD_INDEXES.items():
        # Mapped, they are as quick, and a shard opens in half the time, for which it holds the GIL.
        options: dict[str, Any] = schema | {"memory": edge.Memory.Cached}
        # Spares a range from reading each payload. The pinned server lacks this option.
        if "[]" in field:
            options["nested"] = field.partition("[]")[0]
        kind = getattr(edge, f"{options.pop('type').capitalize()}IndexParams")
        shard.update(edge.UpdateOperation.create_field_index(field, kind(**options)))
        time.sleep(_BREATH_SECONDS)
    return shard


def put_points(shard: edge.EdgeShard, points: Iterable[Point]) -> None:
    if made := [edge.Point(key, vector.tolist(), payload) for key, vector, payload in points]:
        shard.update(edge.UpdateOperation.upsert_points(made))


def _points(records: Any) -> list[Point]:
    return [(record.id, np.array(record.vector, np.float32), record.payload) for record in records]


def points_from(shard: edge.EdgeShard, start: int, limit: int = POINTS_PER_CALL) -> list[Point]:
    """In order of key."""
    return _points(shard.scroll(edge.ScrollRequest(start, limit, with_payload=True, with_vector=True))[0])


def points_named(shard: edge.EdgeShard, keys: Iterable[int]) -> list[Point]:
    return _points(shard.retrieve(list(keys), with_payload=True, with_vector=True))


def payloads_named(shard: edge.EdgeShard, keys: Iterable[int]) -> dict[int, shared.Payload]:
    records: Any = shard.retrieve(list(keys), with_payload=True, with_vector=False)
    return {record.id: record.payload or {} for record in records}
