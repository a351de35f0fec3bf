"""Chooses how Qdrant searches, from how much a filter admits. Both forms get the same requests, as REST's JSON.

HNSW that skips the points a filter refuses loses its way, even at half of them. So it is never used. Instead:

- A *scan* compares the query with every admitted point.
- *Sifting* walks plain HNSW with no filter, far enough to meet enough admitted points, and keeps those.
- *ACORN* walks the admitted points, and looks through the others. It is for filters that admit many points, but
  few near the query.

An estimate decides only what is tried first. If it is wrong or old, a search is slower and as complete.
"""

import math
from collections.abc import Callable
from typing import Any

from plait_core.indexes.protocols import Match, Vector
from plait_core.indexes.qdrant_layout import Layout
from plait_core.indexes.qdrant_shared import filter_of
from plait_core.indexes.sifting import SHORTFALL_MARGIN, Shares, with_room_for_chance
from plait_core.predicates import Condition

Json = dict[str, Any]

# What one more candidate costs, in points scanned. Measured on vectors of 384 numbers.
_SIFTING_COST, _ACORN_COST = 17, 150
_ACORN = {"enable": True, "max_selectivity": 1.0}
_ACORN_BEAMS = 1.5  # Far from the query the admitted points all score alike, and a narrow beam stops early.
_LONGEST_REACH_IN_BEAMS = 20  # Past this, ACORN is quicker.


class Planner:
    """`ask` runs a query, and `estimate` counts roughly what a filter admits."""

    def __init__(self, ask: Callable[[Json], list[Match]], estimate: Callable[[Json], int]) -> None:
        self._ask = ask
        self._estimate = estimate
        self._shares = Shares()

    def search(
        self, layout: Layout, size: int, vector: Vector, where: Condition | None, limit: int, *, exact: bool
    ) -> list[Match]:
        """`size` is about how many points there are."""
        conditions = filter_of(where) if where else None
        request = {"query": vector, "limit": limit, "with_payload": False}
        filtered = request | {"filter": conditions} if conditions else request
        scan = filtered | {"params": {"exact": True}}
        wanted = math.ceil(max(limit * layout.oversampling, with_room_for_chance(limit)))
        beam = max(wanted, layout.ef_search)
        if exact or size <= wanted * _SIFTING_COST:
            return self._ask(scan)
        quantization = {"rescore": layout.rescore, "oversampling": beam / limit}
        if not (where and conditions):
            found = self._ask(request | {"params": {"hnsw_ef": beam, "quantization": quantization}})
            return found if len(found) == limit else self._ask(scan)

        share = self._share(where, conditions, size)
        admitted = share * size
        while (reach := math.ceil(wanted / share)) <= min(admitted / _SIFTING_COST, beam * _LONGEST_REACH_IN_BEAMS):
            if len(found := self._ask(request | _sifting(layout, vector, conditions, reach))) == limit:
                return found
            share = min(max(len(found), 1) / reach, share) / SHORTFALL_MARGIN  # As it turned out to be near this query.

        beam = math.ceil(beam * _ACORN_BEAMS)
        params = {"hnsw_ef": beam, "acorn": _ACORN, "quantization": quantization}
        # Asked for ACORN, the engine counts for itself, and scans if few are admitted. Unlike an exact scan, that
        # one reads the quantized vectors.
        engine_chooses = wanted * 2 < admitted <= layout.scan_limit or admitted > beam * _ACORN_COST
        found = self._ask(filtered | {"params": params}) if engine_chooses else []
        return found if len(found) == limit else self._ask(scan)

    def _share(self, where: Condition, conditions: Json, size: int) -> float:
        """Estimating costs a microsecond for each of a caller's groups, and on a server a request."""
        known = self._shares.get(where, size)
        return known or self._shares.note(where, size, min(max(self._estimate(conditions), 1) / size, 1))


def _sifting(layout: Layout, vector: Vector, conditions: Json, reach: int) -> Json:
    """A query's filter would be pushed down into the walk. As a formula, it scores each candidate 1 or 0."""
    rough = {"quantization": {"rescore": False}}
    walk = {"query": vector, "limit": reach, "params": rough | {"hnsw_ef": max(reach, layout.ef_search)}}
    admitted = {"prefetch": walk, "query": {"formula": conditions}, "score_threshold": 0.5, "limit": reach}
    return {"prefetch": admitted, "params": {"exact": True} if layout.rescore else rough}
