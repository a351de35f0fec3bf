"""What an Edge shard's indexes of its fields hold, and whether they still agree with its payloads."""

from collections.abc import Sequence
from typing import Any, get_args

import qdrant_edge as edge

from plait_core.clock import ALWAYS, NEVER
from plait_core.indexes.edge_points import Point
from plait_core.indexes.edge_queries import edge_filter
from plait_core.predicates import KeywordField, TimeField

_CANDIDATES = 4


def universal_values(shard: edge.EdgeShard) -> dict[KeywordField, set[str | int]]:
    """The tenant and the principals that all points share. Any one point holds every candidate."""
    records: Any = shard.scroll(edge.ScrollRequest(limit=1, with_payload=True, with_vector=False))[0]
    total = shard.count(edge.CountRequest())

    def on_every_point(field: KeywordField, value: str | int) -> bool:
        holding = edge_filter({"must": [{"key": field, "match": {"any": [value]}}]})
        return shard.count(edge.CountRequest(filter=holding)) == total

    fields: tuple[KeywordField, ...] = ("tenant", "allow")
    return {
        field: {value for value in record.payload.get(field, [])[:_CANDIDATES] if on_every_point(field, value)}
        for record in records
        for field in fields
    }


def check_times(shard: edge.EdgeShard) -> None:
    for field in get_args(TimeField):
        dated = edge_filter({"must": [{"key": field, "range": {"gte": ALWAYS, "lte": NEVER}}]})
        if shard.count(edge.CountRequest(filter=dated)) != shard.count(edge.CountRequest()):
            raise ValueError(f"its index of the field {field} has lost entries")


def check_filters(shard: edge.EdgeShard, points: Sequence[Point]) -> None:
    """Filters read an index of each field, which can lose what the payloads still hold."""
    for field in (*get_args(KeywordField), *get_args(TimeField)):
        kind = int if field in get_args(TimeField) else list
        held = {
            key: payload[field] for key, _, payload in points if type(payload.get(field)) is kind and payload[field]
        }
        if not held:
            continue
        if kind is int:
            test: dict[str, Any] = {"range": {"gte": min(held.values()), "lte": max(held.values())}}
        else:
            test = {"match": {"any": list({values[0] for values in held.values()})}}
        # A negation makes it look each point up, as a search does.
        failing = edge.Filter(must=[edge.HasIdCondition(set(held))], must_not=[edge_filter({"key": field, **test})])
        if shard.count(edge.CountRequest(filter=failing)):
            raise ValueError(f"its index of the field {field} has lost entries")
