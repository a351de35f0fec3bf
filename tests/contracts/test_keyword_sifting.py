"""A large embedded keyword index tests a broad scope after the search. The answer must be the filter's own."""

import random
from unittest.mock import patch

import pytest

from plait_core.clock import ALWAYS, NEVER
from plait_core.indexes import tantivy_queries
from plait_core.indexes.tantivy_index import TantivyIndex
from plait_core.predicates import Reached, all_of, any_of, has, holds, negate
from tests.contracts.engines import TENANT, keys_of, passage, words

GROUPS = [f"group:{number}" for number in range(100)]
VOCABULARY = ["leave", "bonus", "travel", "salary", "laptop", "badge"]


def random_passage(key, chance):
    crowd = GROUPS[key % 7 :: 4] if key % 5 == 0 else []  # More than the columns hold.
    return passage(
        key,
        " ".join(chance.choices(VOCABULARY, k=chance.randint(2, 25))) + (" rare" if key % 400 == 0 else ""),
        tenant=["other" if key % 20 == 1 else "default"],
        allow=crowd or chance.sample(GROUPS, chance.choice([0, 1, 2, 3, 3, 3, 15])),
        deny=chance.sample(GROUPS, key % 9 == 0),
        require=["0", f"0:{chance.choice(GROUPS)}"] if key % 6 == 0 else [],
        tags=["even"] if key % 2 == 0 else [],
        period=(ALWAYS, 5 if key % 11 == 0 else NEVER),
    )


def scope(held):
    member = any_of([negate(has("require", ["0"])), has("require", [f"0:{name}" for name in held])])
    return all_of([TENANT, has("allow", held), negate(has("deny", held)), member, negate(Reached("valid_to", 7))])


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    chance = random.Random(5)
    passages = [random_passage(key, chance) for key in range(12_000)]
    index = TantivyIndex(tmp_path_factory.mktemp("large") / "keyword")
    index.prepare()
    index.upsert(passages[:9000])
    index.upsert(passages[9000:])
    yield index, passages
    index.close()


@pytest.mark.parametrize("groups", [100, 60, 30, 8, 1])
@pytest.mark.parametrize("narrowed", [True, has("tags", ["even"])])
def test_any_scope_gets_the_best_of_what_it_admits(large, groups, narrowed):
    index, passages = large
    where = all_of([scope(GROUPS[:groups]), narrowed])
    admitted = {each.key for each in passages if holds(where, each.labels)}
    for query in (words("leave bonus badge"), words("rare"), words("travel laptop", operator="and")):
        everything = index.search(query, has("tenant", ["default", "other"]), len(passages))
        scores = {key: score for key, score in everything if key in admitted}
        matches = index.search(query, where, 10)
        assert [score for _, score in matches] == pytest.approx(list(scores.values())[:10], rel=1e-5)
        assert dict(matches) == pytest.approx({key: scores[key] for key in keys_of(matches)}, rel=1e-5)
    lowest = [
        [each.key for each in passages if each.key in admitted and term in each.terms] for term in ("rare", "leave")
    ]
    assert index.holders([["rare"], ["leave"]], where, 5) == [keys[:5] for keys in lowest]


def test_only_a_narrow_scope_reaches_the_engine(large):
    index, _ = large
    for held, filtered in ((GROUPS[1:], False), (["group:nobody"], True)):
        with patch.object(tantivy_queries, "filter_of", wraps=tantivy_queries.filter_of) as translation:
            index.search(words("leave bonus"), scope(held), 10)
        assert translation.called is filtered


def test_the_best_matches_may_all_be_hidden_or_have_long_lists_of_their_own(tmp_path):
    index = TantivyIndex(tmp_path / "keyword")
    index.prepare()
    index.upsert([passage(key, "bonus other other", allow=["staff"]) for key in range(8000)])
    index.upsert([passage(key, "bonus", allow=[*GROUPS[:20], f"user:{key}"]) for key in range(8000, 8300)])
    assert index.search(words("bonus"), has("allow", ["staff", "user:8299"]), 40)[0][0] == 8299
    assert [key < 8000 for key in keys_of(index.search(words("bonus"), has("allow", ["staff"]), 3))] == [True] * 3
    index.close()


def test_equal_passages_score_alike(large):
    index, passages = large
    scores = {}
    for key, score in index.search(words(" ".join(VOCABULARY)), TENANT, 150):
        scores.setdefault(tuple(sorted(passages[key].terms)), set()).add(score)
    assert len(scores) < 150
    assert {len(each) for each in scores.values()} == {1}
