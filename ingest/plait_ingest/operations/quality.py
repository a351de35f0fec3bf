"""Compares two generations on the same queries. Each retriever is measured alone, so neither can hide the other."""

import math
import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import sqlalchemy as sql
from sqlalchemy import Connection

from plait_core import clock
from plait_core.access import Owner
from plait_core.analysis.languages import ENGLISH
from plait_core.analysis.terms import terms_of, tokens_of
from plait_core.catalog import judgments
from plait_core.catalog.loading import OWN_VERSIONS
from plait_core.catalog.publishing import SLOT_BITS
from plait_core.catalog.rows import batched
from plait_core.catalog.schema import documents, versions
from plait_core.errors import EngineError, ModelError, ModelMismatch, Unavailable
from plait_core.indexes.protocols import KeywordQuery, Match
from plait_core.operations.reindex import Comparison, JudgedQuery, Quality
from plait_core.predicates import Condition
from plait_core.scope import Traits, scope_of
from plait_core.store import Generation
from plait_ingest.operations.task import Task
from plait_ingest.pacing import Pace

CUTOFF = 10
_MOST_JUDGED = 500
_PROBES = 200
_PROBE_WORDS = 10
_PROBE_WINDOW = 3000
_MATCHES = 20 * CUTOFF
# Probes are only a stand-in for real questions, so they must show a larger fall.
_TOLERATED_FALL = {"judged queries": 0.1, "probes": 0.2}
_STANDARD_ERRORS = 2

Question = tuple[str, str, dict[int, int]]
"""A tenant, a query, and the grades of its relevant documents by key."""
_Retriever = Callable[[Generation, str, Condition, Traits], list[Match]]


def answerable(connection: Connection, collection_id: int, judged: Sequence[JudgedQuery]) -> list[Question]:
    """The judged queries that have a relevant document in the collection."""
    named: dict[str, set[str]] = defaultdict(set)
    for each in judged:
        named[each.tenant].update(name for name, grade in each.relevant.items() if grade > 0)
    mine = sql.select(documents.c.id, documents.c.key).where(documents.c.collection_id == collection_id)
    keys = {
        (tenant, name): key
        for tenant, names in named.items()
        for some in batched(names)
        for name, key in connection.execute(mine.where(documents.c.tenant == tenant, documents.c.id.in_(some)))
    }
    graded = (
        (
            each,
            {
                keys[each.tenant, n]: grade
                for n, grade in each.relevant.items()
                if grade > 0 and (each.tenant, n) in keys
            },
        )
        for each in judged
    )
    return [(each.tenant, each.query, grades) for each, grades in graded if grades]


def _probes(task: Task, collection_id: int, chance: random.Random, pace: Pace) -> list[Question]:
    """Known-item searches: a few words of a document, which should find it."""
    now = clock.now()
    in_force = (versions.c.state == "published") & (versions.c.valid_from <= now) & (versions.c.valid_to > now)
    shown = sql.select().select_from(documents.join(versions, OWN_VERSIONS))
    shown = shown.where(documents.c.collection_id == collection_id, in_force)
    shuffled = (documents.c.key * 1_103_515_245) % 2_147_483_647
    sample = shown.add_columns(documents.c.key, documents.c.tenant, versions.c.size).order_by(shuffled).limit(_PROBES)
    with task.store.database.reading() as connection:
        rows = connection.execute(sample).all()
    probes = []
    for number, (key, tenant, size) in enumerate(rows):
        pace.give_way()
        start = sql.cast(chance.randint(1, max(size - _PROBE_WINDOW, 1)), sql.Integer)
        window = shown.add_columns(sql.func.substr(versions.c.text, start, _PROBE_WINDOW)).where(documents.c.key == key)
        with task.store.database.reading() as connection:
            text = connection.scalar(window) or ""
        if query := _probe(text, chance, scattered=number % 2 == 1):
            probes.append((tenant, query, {key: 1}))
    return probes


def _probe(text: str, chance: random.Random, *, scattered: bool) -> str:
    """A run of words favours short passages, and scattered words favour long ones, so there are both."""
    spans = [(start, end) for _, start, end in tokens_of(text, ENGLISH)]
    if not spans:
        return ""
    count = min(_PROBE_WORDS, (len(spans) + 1) // 2)
    if scattered:
        return " ".join(text[start:end] for start, end in sorted(chance.sample(spans, count)))
    first = chance.randint(0, len(spans) - count)
    return text[spans[first][0] : spans[first + count - 1][1]]


def _by_keyword(generation: Generation, text: str, where: Condition, traits: Traits) -> list[Match]:
    terms: Counter[str] = Counter()
    for language in traits.languages or (ENGLISH,):
        terms |= Counter(terms_of(text, language))
    return generation.keyword.search(KeywordQuery(list(terms.items())), where, _MATCHES)


def _by_meaning(generation: Generation, text: str, where: Condition, _: Traits) -> list[Match]:
    return generation.vector.search(generation.encoder.embed_query(text), where, _MATCHES)


def _ndcg(matches: Sequence[Match], grades: dict[int, int]) -> float:
    """Documents with equal scores share their ranks' gain, so that an engine's inner order decides nothing."""
    best = {key >> SLOT_BITS: score for key, score in reversed(matches)}
    ranked = sorted(best, key=best.__getitem__, reverse=True)
    tied: dict[float, list[int]] = defaultdict(list)
    for document in ranked:
        tied[best[document]].append(grades.get(document, 0))

    def discounted(gains: Sequence[float]) -> float:
        return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains[:CUTOFF]))

    gains = [statistics.fmean(tied[best[document]]) for document in ranked[:CUTOFF]]
    return discounted(gains) / discounted(sorted(grades.values(), reverse=True))


def clearly_worse(before: Sequence[float], after: Sequence[float], tolerated: float) -> bool:
    """The mean falls by more than the tolerated share, and by more than chance would explain."""
    falls = [old - new for old, new in zip(before, after, strict=True)]
    error = statistics.stdev(falls) / math.sqrt(len(falls)) if len(falls) > 1 else 0
    return statistics.fmean(falls) > max(tolerated * statistics.fmean(before), _STANDARD_ERRORS * error)


def compare(task: Task, live: Generation, target: Generation) -> Quality:
    collection, pace = task.collection(), Pace(task.store)
    chance = random.Random(0)  # So that asking again cannot get a regression through.
    task.progress("checking quality")
    with task.store.database.reading() as connection:
        judged = answerable(connection, collection.id, judgments.read(connection, collection.id))
    questions = chance.sample(judged, min(len(judged), _MOST_JUDGED)) or _probes(task, collection.id, chance, pace)
    quality = Quality("judged queries" if judged else "probes", len(questions), [])
    retrievers: dict[str, _Retriever] = {"keyword": _by_keyword, "dense": _by_meaning}
    moment, asked = clock.now(), 0

    def scores(generation: Generation, retriever: _Retriever) -> list[float]:
        nonlocal asked
        found = []
        for tenant, text, grades in questions:
            task.progress("checking quality", asked := asked + 1, 2 * len(retrievers) * len(questions))
            pace.give_way()
            where = scope_of(Owner(tenant), moment, collection.traits)
            assert not isinstance(where, bool)
            found.append(_ndcg(retriever(generation, text, where, collection.traits), grades))
        return found

    for name, retriever in retrievers.items() if questions else ():
        after = scores(target, retriever)
        try:
            before = scores(live, retriever)
        except Unavailable:
            raise
        except (ModelError, ModelMismatch, EngineError):  # A reindex is the way out of a lost model or index.
            quality.retrievers.append(Comparison(name, None, statistics.fmean(after), False))
            continue
        worse = clearly_worse(before, after, _TOLERATED_FALL[quality.basis])
        quality.retrievers.append(Comparison(name, statistics.fmean(before), statistics.fmean(after), worse))
    return quality
