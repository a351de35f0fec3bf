"""Keeps a broad scope out of Tantivy's query, and tests the best matches against it afterwards.

Given the scope, Tantivy reads every posting of the caller's groups and scores every match. Sifting reads a few
columns of some hundred passages. The answer is the same: where too few pass, the scope goes into the query after all.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tantivy import DocAddress, Searcher

from plait_core.indexes.codes import codes_of
from plait_core.indexes.sifting import SHORTFALL_MARGIN, Shares, with_room_for_chance
from plait_core.indexes.tantivy_documents import CODE_COLUMNS, CODED_FIELDS, column, stored_codes
from plait_core.predicates import And, Condition, Has, Not, Or, Predicate, Reached, all_of, conjuncts

Hit = tuple[Any, DocAddress]
# What one more candidate costs, in passages that a filter admits.
_CANDIDATE_COST = 50
_FEWEST_CANDIDATES = 32  # Fewer would say too little of the share.
_MOST_LONG_LISTS = 48


class _TooManyLongLists(Exception):
    """Each has to be read from the store, which costs as much as fifty candidates."""


class Sifter:
    def __init__(self) -> None:
        self._shares = Shares()

    def hits(
        self, searcher: Searcher, where: Condition, limit: int, ask: Callable[[Predicate, int], list[Hit]]
    ) -> list[Hit]:
        """What `ask(where, limit)` gives, which is the first hits that meet a condition."""
        size, wanted = searcher.num_docs, max(with_room_for_chance(limit), _FEWEST_CANDIDATES)
        scope = all_of(part for part in conjuncts(where) if _is_in_columns(part))
        if isinstance(scope, bool) or size < wanted * _CANDIDATE_COST:
            return ask(where, limit)
        rest = all_of(part for part in conjuncts(where) if not _is_in_columns(part))
        share = self._shares.get(scope, size) or 1
        while (reach := math.ceil(wanted / share)) * _CANDIDATE_COST <= share * size:
            hits = ask(rest, reach)
            try:
                passed = list(compress(hits, _Candidates(searcher, hits).meeting(scope).tolist()))
            except _TooManyLongLists:
                self._shares.note(scope, size, 1 / size)
                break
            if len(hits) < reach:
                return passed[:limit]
            seen = self._shares.note(scope, size, max(len(passed), 1) / reach)
            if len(passed) >= limit:
                return passed[:limit]
            share = seen / SHORTFALL_MARGIN
        return ask(where, limit)


def _is_in_columns(condition: Condition) -> bool:
    match condition:
        case And(parts) | Or(parts):
            return all(map(_is_in_columns, parts))
        case Not(part):
            return _is_in_columns(part)
    return isinstance(condition, Reached) or (isinstance(condition, Has) and condition.field in CODED_FIELDS)


class _Candidates:
    def __init__(self, searcher: Searcher, hits: Sequence[Hit]) -> None:
        self._searcher = searcher
        self._addresses = [address for _, address in hits]

    def meeting(self, condition: Condition) -> NDArray[np.bool_]:
        match condition:
            case Has(field, values):
                lacking = map(codes_of(field, values).isdisjoint, self._codes)
                return ~np.fromiter(lacking, bool, len(self._addresses))
            case Reached(field, moment):
                return np.array(column(self._searcher, field, self._addresses), np.int64) <= moment
            case And(parts) | Or(parts):
                join = np.all if isinstance(condition, And) else np.any
                return np.asarray(join([self.meeting(part) for part in parts], axis=0))
        assert isinstance(condition, Not)
        return ~self.meeting(condition.part)

    @cached_property
    def _codes(self) -> list[Collection[int]]:
        columns = [column(self._searcher, CODE_COLUMNS[0], self._addresses)]
        for name in CODE_COLUMNS[1:]:
            if not any(values := column(self._searcher, name, self._addresses)):
                break
            columns.append(values)
        long = {first: at for first, at in zip(columns[0], self._addresses, strict=True) if first and first < 0}
        if len(long) > _MOST_LONG_LISTS:
            raise _TooManyLongLists
        stored = {first: stored_codes(self._searcher.doc(address)) for first, address in long.items()}
        return [stored.get(row[0], row) for row in zip(*columns, strict=True)]
