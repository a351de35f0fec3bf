"""What a keyword index promises beyond `test_any_index.py`."""

import math
import random

import pytest

from plait_core.indexes.protocols import KeywordQuery
from plait_core.predicates import all_of, has, negate
from tests.contracts.engines import KEYWORD_ENGINES, TENANT, keys_of, passage, words

pytestmark = pytest.mark.parametrize("engine", KEYWORD_ENGINES, indirect=True)


def bm25(passages, terms, k1=1.2, b=0.75):
    """Robertson's formula with Lucene's idf. Engines round lengths above 40 terms, so stay below."""
    mean_length = sum(len(each.terms) for each in passages) / len(passages)
    scores = {}
    for term, weight in terms:
        holders = [each for each in passages if term in each.terms]
        idf = math.log(1 + (len(passages) - len(holders) + 0.5) / (len(holders) + 0.5))
        for each in holders:
            count = each.terms.count(term)
            saturation = count / (count + k1 * (1 - b + b * len(each.terms) / mean_length))
            scores[each.key] = scores.get(each.key, 0) + weight * idf * saturation
    return scores


def assert_ranked_as(matches, expected):
    """Engines differ by the constant factor k1 + 1, so scores are compared with the best."""
    best = max(expected.values())
    assert [score for _, score in matches] == sorted((score for _, score in matches), reverse=True)
    relative = {key: score / matches[0][1] for key, score in matches}
    assert relative == pytest.approx({key: score / best for key, score in expected.items()}, rel=1e-4)


def random_passages(vocabulary, count):
    rng = random.Random(7)
    return [passage(key, " ".join(rng.choices(vocabulary, k=rng.randint(3, 30)))) for key in range(count)]


def filled(engine, *texts):
    index = engine.create()
    index.upsert([passage(key, text) for key, text in enumerate(texts)])
    return index


def found(index, query):
    return sorted(keys_of(index.search(query, TENANT, 100)))


@pytest.mark.parametrize("weights", [(1, 1, 1), (0.25, 3, 1)])
def test_ranks_by_bm25(engine, weights):
    passages = random_passages([f"w{n}" for n in range(40)] + ["w1"] * 8, 80)
    terms = list(zip(["w1", "w2", "w3"], weights, strict=True))
    index = engine.create()
    index.upsert(passages)
    expected = bm25(passages, terms)
    assert_ranked_as(index.search(KeywordQuery(terms), TENANT, 100), expected)
    best = keys_of(index.search(KeywordQuery(terms), TENANT, 5))
    assert [expected[key] for key in best] == pytest.approx(sorted(expected.values(), reverse=True)[:5])


def test_or_needs_one_term_and_and_needs_all(engine):
    index = filled(engine, "annual leave", "sick leave", "annual report", "parking", "")
    assert found(index, words("annual leave")) == [0, 1, 2]
    assert found(index, words("annual leave", operator="and")) == [0]
    assert found(index, words("annual unheard", operator="and")) == []
    assert found(index, words("unheard")) == []
    assert found(index, words("")) == found(index, words("", operator="and", phrases=[["leave"]])) == []


def test_terms_are_taken_as_given(engine):
    terms = [
        "c++",
        "c",
        "C",
        "pol-2024-017",
        "a:b",
        "*",
        '"',
        "\\",
        "AND",
        "the",
        "年假",
        "𠀀" * 64,
        "x" * 64,
    ]
    index = filled(engine, *terms)
    for key, term in enumerate(terms):
        assert found(index, words(term)) == found(index, words(term, phrases=[[term]])) == [key]


def test_phrases_narrow_without_scoring(engine):
    index = filled(engine, "pol 2024 017 leave", "pol 017 2024 leave", "pol 2024 x 017", "2024 017", "leave form")
    plain = dict(index.search(words("pol leave"), TENANT, 10))
    narrowed = index.search(words("pol leave", phrases=[["2024", "017"]]), TENANT, 10)
    assert narrowed == [(0, pytest.approx(plain[0]))]
    assert found(index, words("leave", phrases=[["form"]])) == [4]
    assert found(index, words("leave", phrases=[["2024", "017"], ["form"]])) == [0, 4]


@pytest.mark.parametrize("size", [1500, 5000])
def test_thousands_of_terms_under_or(engine, size):
    vocabulary = [f"w{n}" for n in range(size)]
    passages = [*random_passages(vocabulary, 30), passage(30, vocabulary[-1]), passage(31, "unrelated")]
    hidden = passage(32, "w0 w1", tenant=["other"])
    index = engine.create()
    index.upsert([*passages, hidden])
    query = words(" ".join(vocabulary))
    expected = bm25([*passages, hidden], query.terms)
    del expected[hidden.key]
    matches = index.search(query, TENANT, 100)
    assert_ranked_as(matches, expected)
    assert keys_of(index.search(query, TENANT, 3)) == keys_of(matches[:3])


@pytest.mark.parametrize("size", [1500, 5000])
def test_thousands_of_terms_under_and(engine, size):
    vocabulary = [f"w{n}" for n in range(size)]
    index = filled(engine, *(" ".join(part) for part in (vocabulary, vocabulary[:-1], vocabulary[1:], ["w0"])))
    assert found(index, words(" ".join(vocabulary), operator="and")) == [0]
    assert found(index, words(" ".join([*vocabulary, "unheard"]), operator="and")) == []


def test_thousands_of_phrases(engine):
    index = filled(engine, "form a0 b0", "form a1499 b1499", "form b7 a7", "a3 b3")
    assert found(index, words("form", phrases=[[f"a{n}", f"b{n}"] for n in range(1500)])) == [0, 1]


def test_many_terms_beside_many_conditions(engine):
    index = filled(engine, "w0", "w899", "other")
    where = all_of([TENANT, *(negate(has("tags", [str(n), "x"])) for n in range(400))])
    assert sorted(keys_of(index.search(words(" ".join(f"w{n}" for n in range(900))), where, 10))) == [0, 1]


def test_a_term_that_is_no_phrase_matches_nothing_by_itself_whether_or_not_any_passage_has_it(engine):
    index = filled(engine, "leave", "pay")
    query = words("leave ~eave", phrases=[["leave"], ["pay"], ["~leav", "~eave"]])
    assert found(index, query) == [0]
    index.upsert([passage(2, "~eave"), passage(3, "~leav ~eave")])
    assert found(index, query) == [0, 3]
