"""What both kinds of index need to *sift*: to search with no filter, and keep the results that the filter admits."""

import math
import time

from plait_core.predicates import And, Condition, Not, Or, Reached

_SECONDS_KEPT = 300
_MOST_KEPT = 10_000
SHORTFALL_MARGIN = 1.25
"""After a sifting that fell short, the next reaches this much further than its share suggests."""


def with_room_for_chance(limit: int) -> float:
    """How many admitted results to aim for, so that sifting seldom falls short."""
    return limit + 3 * math.sqrt(limit)


def _timeless(condition: Condition) -> object:
    """Each search has its own moment, and the next one admits about as much."""
    match condition:
        case Reached(field, moment):
            return field, moment // 3_600_000
        case And(parts) | Or(parts):
            return type(condition), *map(_timeless, parts)
        case Not(part):
            return Not, _timeless(part)
    return condition


class Shares:
    """About how much of an index each recent filter admits. One that is wrong or old only makes a search slower."""

    def __init__(self) -> None:
        self._known: dict[int, float] = {}
        self._until = 0.0

    def get(self, where: Condition, size: int) -> float | None:
        if time.monotonic() > self._until or len(self._known) >= _MOST_KEPT:
            self._known, self._until = {}, time.monotonic() + _SECONDS_KEPT
        return self._known.get(_key(where, size))

    def note(self, where: Condition, size: int, share: float) -> float:
        self._known[_key(where, size)] = share
        return share


def _key(where: Condition, size: int) -> int:
    return hash((_timeless(where), size.bit_length()))
