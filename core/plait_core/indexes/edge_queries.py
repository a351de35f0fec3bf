"""Filters and queries for Qdrant Edge, which takes objects where the server takes JSON."""

from functools import lru_cache
from typing import Any

import qdrant_edge as edge

_MANY_VALUES = 64


def _any_of(key: str, values: frozenset[Any]) -> edge.FieldCondition:
    return edge.FieldCondition(key, match=edge.MatchAny(list(values)))


_any_of_many = lru_cache(maxsize=64)(_any_of)


def edge_filter(spec: dict[str, Any]) -> Any:
    if "match" in spec:
        # A caller's groups come again with the next search. Sets of documents do not.
        lasting = len(values := spec["match"]["any"]) >= _MANY_VALUES and spec["key"] != "document"
        return (_any_of_many if lasting else _any_of)(spec["key"], frozenset(values))
    if "range" in spec:
        return edge.FieldCondition(spec["key"], range=edge.RangeFloat(**spec["range"]))
    if "nested" in spec:
        return edge.NestedCondition(spec["nested"]["key"], edge_filter(spec["nested"]["filter"]))
    groups: dict[str, Any] = {name: [edge_filter(part) for part in parts] for name, parts in spec.items()}
    return edge.Filter(**groups)


def _params(spec: dict[str, Any]) -> edge.SearchParams:
    kinds = {"acorn": edge.AcornSearchParams, "quantization": edge.QuantizationSearchParams}
    options: dict[str, Any] = {name: kinds[name](**each) if name in kinds else each for name, each in spec.items()}
    return edge.SearchParams(**options)


def _stage(spec: dict[str, Any]) -> dict[str, Any]:
    stage = dict(spec)
    if isinstance(query := spec["query"], dict):
        stage["query"] = edge.Formula(edge.Expression.Condition(edge_filter(query["formula"])))
    else:
        stage["query"] = edge.Query.Nearest(query.tolist())
    if "filter" in spec:
        stage["filter"] = edge_filter(spec["filter"])
    if "params" in spec:
        stage["params"] = _params(spec["params"])
    if "prefetch" in spec:
        stage["prefetches"] = [edge.Prefetch(**_stage(stage.pop("prefetch")))]
    return stage


def ask(shard: edge.EdgeShard, spec: dict[str, Any]) -> list[Any]:
    if "prefetch" in spec:
        return shard.query(edge.QueryRequest(**_stage(spec), with_vector=False))
    return shard.search(edge.SearchRequest(**_stage(spec), with_vector=False))
