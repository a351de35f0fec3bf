"""The passages on a map. Which they are depends on nothing that the reader may not see."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from plait_core.catalog import sampling
from plait_core.catalog.checking import CheckedPassage
from plait_core.catalog.rows import batched
from plait_core.errors import EngineError
from plait_serve.sight import Sight

_BATCH = 400
_PAGE = 2000
_SMALL_SHARE = 0.1
_MOST_LISTED = 30_000


@dataclass(frozen=True)
class Sample:
    passages: list[CheckedPassage]
    partial: bool


def sample_of(sight: Sight, size: int) -> Sample:
    """The first `size` in the shuffled order. Copies of a text stand together there, so they get only spare room."""
    distinct: list[CheckedPassage] = []
    copies: list[CheckedPassage] = []
    for passage in _confirmed(sight):
        if not distinct or passage.text != distinct[-1].text:
            distinct.append(passage)
        elif len(copies) < size:
            copies.append(passage)
        if len(distinct) > size:
            break
    found = distinct + copies
    return Sample(sorted(found[:size], key=lambda passage: passage.id), partial=len(found) > size)


def _confirmed(sight: Sight) -> Iterator[CheckedPassage]:
    for batch in batched(_candidates(sight), _BATCH):
        found = sight.passages(batch)
        yield from (found[key] for key in batch if key in found)


def _candidates(sight: Sight) -> Iterator[int]:
    """Keys in the shuffled order. A reader of little would page through everything, so the index lists theirs."""
    database, generation = sight.store.database, sight.generation.record
    after: str | None = ""
    while after is not None:
        is_first = not after
        with database.reading() as connection:
            keys, after = sampling.shuffled_page(connection, generation, sight.view, after, _PAGE)
        yield from keys
        if is_first and after and len(keys) < _SMALL_SHARE * _PAGE and (listed := _all_keys(sight)) is not None:
            with database.reading() as connection:
                keys = sampling.shuffled(connection, generation, listed, after)
            yield from keys
            return


def _all_keys(sight: Sight) -> list[int] | None:
    """None if they are too many, or the index is down."""
    if isinstance(sight.where, bool):
        return []
    anywhere = np.ones(sight.generation.record.recipe.model.dimension, np.float32)
    try:
        matches = sight.generation.vector.search(anywhere, sight.where, _MOST_LISTED, exact=True)
    except EngineError:
        return None
    return [key for key, _ in matches] if len(matches) < _MOST_LISTED else None
