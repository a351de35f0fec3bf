"""Payloads and filters for both forms of Qdrant, as the JSON of its REST API."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

import numpy as np
import orjson

from plait_core.errors import EngineError
from plait_core.indexes.codes import ACCESS_FIELDS, coded, codes_of
from plait_core.indexes.digests import coded_digests
from plait_core.indexes.protocols import Similarity, StoredEntry, Vector
from plait_core.predicates import (
    And,
    Between,
    Condition,
    Has,
    KeywordField,
    Labels,
    Not,
    Or,
    Reached,
    TimeField,
    split_negations,
)

Payload = dict[Any, Any]
DISTANCES: dict[Similarity, str] = {
    "cosine": "Cosine",
    "dot": "Dot",
    "euclidean": "Euclid",
    "manhattan": "Manhattan",
}
# HNSW links for each value of a field can double the time to build it, and add no recall to ACORN's.
_KEYWORD = {"type": "keyword", "enable_hnsw": False}
_RANGE = {"type": "integer", "lookup": False, "range": True, "enable_hnsw": False}
PAYLOAD_INDEXES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(get_args(KeywordField), _KEYWORD),
    **dict.fromkeys(get_args(TimeField), _RANGE),
    **dict.fromkeys(ACCESS_FIELDS, _RANGE | {"lookup": True, "range": False}),
    "tenant": {"type": "keyword", "is_tenant": True},
    "numbers[].key": _KEYWORD,
    "numbers[].value": {"type": "float", "enable_hnsw": False},
}
UNKNOWN_PAYLOAD: Payload = dict.fromkeys((*get_args(KeywordField), "numbers"))
"""Differs from any labels in every field."""


def score_sign(similarity: Similarity) -> int:
    """Qdrant reports these two as distances, where lower is better."""
    return -1 if similarity in ("euclidean", "manhattan") else 1


def check_vectors(vectors: Iterable[Vector], dimension: int) -> None:
    """Edge would accept NaN, which then spoils every ranking. Called before anything is written."""
    for vector in vectors:
        if vector.shape != (dimension,):
            raise EngineError(f"A vector has the shape {vector.shape}, and the index holds {dimension} numbers.")
        if not np.isfinite(vector).all():
            raise EngineError("A vector holds NaN or an infinity.", hint="Check the model that made it.")


def payload_of(labels: Labels) -> Payload:
    payload: Payload = {**coded(labels), **labels.times}
    if labels.numbers:
        payload["numbers"] = [{"key": key, "value": value} for key, value in labels.numbers]
    return payload


def payload_changes(labels: Mapping[int, Labels], known: Mapping[int, Payload]) -> list[tuple[list[int], Payload]]:
    """The fields to set, and on which of the `known` points. Those that change alike take one operation, as most do.

    A field is left out where the point is known to have that value already.
    """
    changes: dict[bytes, tuple[list[int], Payload]] = {}
    for key, old in known.items():
        new: Payload = {field: [] for field in old} | payload_of(labels[key])
        new.pop("document", None)  # It follows from the key.
        if changed := {field: value for field, value in new.items() if value != old.get(field)}:
            changes.setdefault(orjson.dumps(changed), ([], changed))[0].append(key)
    return list(changes.values())


def stored_entry(key: int, vector: Vector, payload: Payload) -> StoredEntry:
    try:
        numbers = [(number["key"], number["value"]) for number in payload.get("numbers", ())]
        return StoredEntry(key, *coded_digests(payload, payload, numbers), vector)
    except (KeyError, TypeError):  # Plait did not write this payload, and no checksum is negative.
        return StoredEntry(key, -1, -1, vector)


def stored_values(test: Has) -> frozenset[str] | frozenset[int]:
    return codes_of(test.field, test.values) if test.field in ACCESS_FIELDS else test.values


def filter_of(condition: Condition) -> dict[str, Any]:
    if isinstance(condition, Or):
        return {"should": [_clause(part) for part in condition.parts]}
    if isinstance(condition, And | Not):
        groups = zip(("must", "must_not"), split_negations(condition), strict=True)
        return {name: [_clause(part) for part in parts] for name, parts in groups if parts}
    return {"must": [_clause(condition)]}


def _clause(condition: Condition) -> dict[str, Any]:
    match condition:
        case Has(field):
            return {"key": field, "match": {"any": stored_values(condition)}}
        case Reached(field, moment):
            return {"key": field, "range": {"lte": moment}}
        case Between(key, low, high):
            tests = [
                {"key": "key", "match": {"any": frozenset([key])}},
                {"key": "value", "range": {"gte": low, "lte": high}},
            ]
            return {"nested": {"key": "numbers", "filter": {"must": tests}}}
        case _:
            return filter_of(condition)
