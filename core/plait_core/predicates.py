"""The small condition language that every index translates, and that the catalog evaluates itself.

Build compound conditions with `all_of`, `any_of` and `negate`. They fold constants away, so an engine never
sees an empty list of clauses, which some read as "everything" and others as "nothing".
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

KeywordField = Literal["document", "tenant", "allow", "deny", "require", "tags"]
TimeField = Literal["valid_from", "valid_to"]


@dataclass(frozen=True, slots=True)
class Labels:
    """What conditions are tested against. All passages of a version carry the same labels."""

    keywords: Mapping[KeywordField, Sequence[str]]
    times: Mapping[TimeField, int]
    """Both fields, always, in milliseconds since 1970."""
    numbers: Sequence[tuple[str, float]] = ()
    """Metadata that can be compared: a key of 32 hexadecimal digits, and a finite value."""


@dataclass(frozen=True, slots=True)
class Has:
    """The field holds at least one of the values, of which there is at least one."""

    field: KeywordField
    values: frozenset[str]


@dataclass(frozen=True, slots=True)
class Reached:
    """The field's time is at or before `moment`."""

    field: TimeField
    moment: int


@dataclass(frozen=True, slots=True)
class Between:
    """One of the numbers under `key` lies between two finite bounds, both included."""

    key: str
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class And:
    parts: tuple["Condition", ...]


@dataclass(frozen=True, slots=True)
class Or:
    parts: tuple["Condition", ...]


@dataclass(frozen=True, slots=True)
class Not:
    part: "Condition"


Condition = Has | Reached | Between | And | Or | Not
Predicate = Condition | bool


def has(field: KeywordField, values: Iterable[str]) -> Predicate:
    wanted = frozenset(values)
    return Has(field, wanted) if wanted else False


def _join(kind: type[And] | type[Or], parts: Iterable[Predicate], *, neutral: bool) -> Predicate:
    kept: list[Condition] = []
    for part in list(parts):  # Read to the end, so that a lazy parser reports every mistake.
        if isinstance(part, bool):
            if part != neutral:
                return part
        elif isinstance(part, kind):
            kept += part.parts
        else:
            kept.append(part)
    if len(kept) > 1:
        return kind(tuple(kept))
    return kept[0] if kept else neutral


def all_of(parts: Iterable[Predicate]) -> Predicate:
    return _join(And, parts, neutral=True)


def any_of(parts: Iterable[Predicate]) -> Predicate:
    return _join(Or, parts, neutral=False)


def negate(part: Predicate) -> Predicate:
    if isinstance(part, bool):
        return not part
    return part.part if isinstance(part, Not) else Not(part)


def conjuncts(condition: Condition) -> tuple[Condition, ...]:
    """The parts that must all hold."""
    return condition.parts if isinstance(condition, And) else (condition,)


def split_negations(condition: And | Not) -> tuple[list[Condition], list[Condition]]:
    """A conjunction as engines want it: what must hold, and what must not."""
    parts = conjuncts(condition)
    return [p for p in parts if not isinstance(p, Not)], [p.part for p in parts if isinstance(p, Not)]


def holds(predicate: Predicate, labels: Labels) -> bool:
    match predicate:
        case bool():
            return predicate
        case Has(field, values):
            return not values.isdisjoint(labels.keywords.get(field, ()))
        case Reached(field, moment):
            return labels.times[field] <= moment
        case Between(key, low, high):
            return any(name == key and low <= number <= high for name, number in labels.numbers)
        case And(parts):
            return all(holds(part, labels) for part in parts)
        case Or(parts):
            return any(holds(part, labels) for part in parts)
        case Not(part):
            return not holds(part, labels)
