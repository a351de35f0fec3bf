"""Metadata as index labels.

Keys and values are hashed into one field of tags and one of numbers. So an index's schema never grows, mixed
types cannot clash, and no user's text reaches an engine's query syntax or its limits on length.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from plait_core import clock
from plait_core.validation import in_utc

Scalar = str | int | float | bool

DAY = 86_400_000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.{0,20})?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Period:
    """The first and last millisecond that a date stands for: a whole day, or one instant."""

    first: int
    last: int


def period_of(value: object) -> Period | None:
    """The period that ISO 8601 text names. JSON has no other way to write a date."""
    if not isinstance(value, str) or not (match := _ISO_DATE.fullmatch(value)):
        return None
    try:
        first = clock.to_millis(in_utc(datetime.fromisoformat(value)))
    except ValueError:
        return None
    return Period(first, first if match[1] else first + DAY - 1)


@lru_cache(maxsize=4096, typed=True)
def _label(kind: str, key: str, value: object = "") -> str:
    return hashlib.blake2b(f"{kind}:{len(key)}:{key}:{value}".encode(), digest_size=16).hexdigest()


def presence_tag(key: str) -> str:
    return _label("present", key)


def prefix_tag(id_prefix: str) -> str:
    return _label("prefix", id_prefix)


def stemmer_tag(language: str) -> str:
    return _label("stemmer", language)


def equality_tag(key: str, value: Scalar) -> str:
    """The tag that every equal value carries: 2 equals 2.0, but neither "2" nor true."""
    if isinstance(value, bool):
        return _label("boolean", key, value)
    if not isinstance(value, str):
        return _label("number", key, int(value) if value == int(value) else value)
    if period := period_of(value):
        return _label("instant" if period.first == period.last else "day", key, period.first)
    return _label("string", key, value)


def number_key(key: str) -> str:
    return _label("numbers", key)


def date_key(key: str) -> str:
    return _label("dates", key)


def _entries(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Every value at every depth, under its dotted key."""
    if value is not None:
        yield key, value
    if isinstance(value, dict):
        for inner, each in value.items():
            yield from _entries(f"{key}.{inner}", each)
    elif isinstance(value, list):
        for each in value:
            yield from _entries(key, each)


def values_under(metadata: Mapping[str, Any], key: str) -> list[Scalar]:
    entries = (entry for item in metadata.items() for entry in _entries(*item))
    return [value for name, value in entries if name == key and not isinstance(value, dict | list)]


def tags_and_numbers(metadata: Mapping[str, Any]) -> tuple[list[str], list[tuple[str, float]]]:
    tags: set[str] = set()
    numbers: set[tuple[str, float]] = set()
    for key, value in (entry for item in metadata.items() for entry in _entries(*item)):
        tags.add(presence_tag(key))
        if isinstance(value, dict | list):
            continue
        if period := period_of(value):
            tags.add(_label("instant", key, period.first))
            tags.add(_label("day", key, period.first - period.first % DAY))
            numbers.add((date_key(key), float(period.first)))
            continue
        tags.add(equality_tag(key, value))
        if not isinstance(value, str | bool):
            numbers.add((number_key(key), float(value)))
    return sorted(tags), sorted(numbers)
