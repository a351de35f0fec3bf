"""What keyword and vector indexes both promise: writes, and conditions on labels."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plait_core.clock import ALWAYS, NEVER
from plait_core.errors import EngineError, Unavailable
from plait_core.metadata import equality_tag, number_key, tags_and_numbers
from plait_core.predicates import Between, Reached, all_of, any_of, has, holds, negate
from tests.contracts.engines import KEYWORD_ENGINES, TENANT, VECTOR_ENGINES, labels

pytestmark = pytest.mark.parametrize("engine", KEYWORD_ENGINES + VECTOR_ENGINES, indirect=True)
YEAR, PRICE = number_key("year"), number_key("price")


def test_prepare_creates_once_and_keeps_what_is_there(engine):
    index = engine.create()
    assert (index.count(), engine.find(index)) == (0, [])
    index.upsert([engine.entry(1)])
    assert index.prepare() is False
    assert engine.find(index) == [1]


def test_writes_are_visible_on_return(engine):
    index = engine.create()
    index.upsert([engine.entry(key, strength=key) for key in (1, 2, 3)])
    assert (index.count(), engine.find(index), engine.find(index, limit=1)) == (3, [3, 2, 1], [3])
    index.remove([2, 404])
    assert (index.count(), engine.find(index)) == (2, [3, 1])
    index.upsert([])
    index.remove([])
    assert index.count() == 2


def test_upsert_replaces_the_whole_passage(engine):
    index = engine.create()
    index.upsert([engine.entry(1, labels(allow=["hr"], deny=["kim"], numbers=[(YEAR, 1.0)])), engine.entry(2, None, 5)])
    index.upsert([engine.entry(1, labels(allow=["legal"]), strength=9)])
    assert (index.count(), engine.find(index)) == (2, [1, 2])
    assert engine.find(index, has("allow", ["legal"])) == [1]
    assert engine.find(index, any_of([has("allow", ["hr"]), has("deny", ["kim"]), Between(YEAR, 0, 2)])) == []


def relabel(engine, index, changes, strength=1):
    """As a worker does it."""
    left = index.relabel(changes)
    index.upsert([engine.entry(key, changes[key], strength) for key in left])
    return left


def test_relabelling_gives_what_writing_it_whole_would(engine):
    before = labels(allow=["hr"], deny=["kim"], require=["0", "0:x"], tags=["old"], numbers=[(YEAR, 1.0)])
    after = {
        1: labels(allow=["legal"]),
        2: labels(allow=["legal"]),
        3: labels(allow=[f"group:{n}" for n in range(40)], tags=["new"], numbers=[(PRICE, 2.0)], period=(3, 9)),
        4: before,
    }
    index, whole = engine.create(), engine.create(name="whole-1")
    index.upsert([engine.entry(key, before, 5) for key in (*after, 5)])
    assert sorted(engine.find(index, has("allow", ["hr"]))) == [1, 2, 3, 4, 5]
    whole.upsert([engine.entry(key, each, 5) for key, each in (after | {5: before}).items()])
    assert relabel(engine, index, after, 5) == (list(after) if engine.name == "opensearch" else [])
    index.close()
    index = engine.open()
    for where, expected in (
        (has("allow", ["hr"]), [4, 5]),
        (has("allow", ["legal", "group:39"]), [1, 2, 3]),
        (any_of([has("deny", ["kim"]), has("require", ["0"]), has("tags", ["old"]), Between(YEAR, 0, 2)]), [4, 5]),
        (all_of([has("tags", ["new"]), Between(PRICE, 2, 2), Reached("valid_to", 9)]), [3]),
    ):
        assert sorted(engine.find(index, where)) == expected
    assert repr(index.scan(0, 9, 9)) == repr(whole.scan(0, 9, 9))


def test_a_principal_that_all_passages_had_is_asked_for_again_once_one_has_lost_it(engine):
    index = engine.create()
    index.upsert([engine.entry(key, labels(allow=["everyone"])) for key in (1, 2)])
    assert sorted(engine.find(index, has("allow", ["everyone"]))) == [1, 2]
    relabel(engine, index, {1: labels()})
    assert engine.find(index, has("allow", ["everyone"])) == [2]


def test_relabelling_creates_no_passage(engine):
    index = engine.create()
    assert index.relabel({1: labels(allow=["hr"])}) == [1]
    assert index.count() == 0


def test_the_last_of_two_entries_with_one_key_wins(engine):
    index = engine.create()
    index.upsert([engine.entry(1, labels(allow=["hr"])), engine.entry(1, labels(allow=["legal"]))])
    assert index.count() == 1
    assert (engine.find(index, has("allow", ["hr"])), engine.find(index, has("allow", ["legal"]))) == (
        [],
        [1],
    )


def test_writes_survive_reopening(engine):
    index = engine.create()
    index.upsert([engine.entry(key, strength=key) for key in (1, 2, 3)])
    index.remove([3])
    index.close()
    reopened = engine.open()
    assert reopened.prepare() is False
    assert (reopened.count(), engine.find(reopened)) == (2, [2, 1])


def test_drop_deletes_the_index_and_can_be_repeated(engine):
    engine.open().drop()
    index = engine.create()
    index.upsert([engine.entry(1)])
    index.drop()
    index.drop()
    with pytest.raises(EngineError):
        index.upsert([engine.entry(2)])  # A late write must not bring it back.
    again = engine.create()
    assert (again.count(), engine.find(again)) == (0, [])


def test_drop_leaves_an_index_whose_name_starts_alike(engine):
    index, neighbour = engine.create(), engine.create(name="notes-10")
    neighbour.upsert([engine.entry(1)])
    index.drop()
    assert (neighbour.prepare(), engine.find(neighbour)) == (False, [1])


def test_large_keys_stay_exact(engine):
    keys = [0, 2**53 + 1, 2**63 - 2, 2**63 - 1]
    index = engine.create()
    index.upsert([engine.entry(key, strength=9 - place) for place, key in enumerate(keys)])
    assert engine.find(index) == keys
    index.remove([2**63 - 1, 2**53])
    assert engine.find(index) == keys[:3]


def test_only_prepare_creates_the_index(engine):
    index = engine.open()
    for use in (
        lambda: index.upsert([engine.entry(1)]),
        lambda: index.relabel({1: labels()}) and engine.name == "opensearch" and index.count(),  # It asks nothing.
        lambda: index.remove([1]),
        lambda: engine.find(index),
        index.count,
    ):
        with pytest.raises(EngineError) as caught:
            use()
        assert not isinstance(caught.value, Unavailable)
    assert index.prepare() is True
    index.upsert([engine.entry(1)])
    assert engine.find(index) == [1]


def test_a_late_write_does_not_recreate_a_dropped_index(engine):
    late = engine.create()
    late.upsert([engine.entry(1)])
    engine.drop()
    with pytest.raises(EngineError):
        late.upsert([engine.entry(2)])
    with suppress(EngineError):
        late.close()
    assert engine.create().count() == 0


def test_prepare_mends_an_index_that_was_dropped_while_open(engine):
    index = engine.create()
    index.upsert([engine.entry(1)])
    engine.drop()
    assert index.prepare() is True
    index.upsert([engine.entry(2)])
    assert (index.count(), engine.find(index)) == (1, [2])


def test_threads_share_an_index(engine):
    index = engine.open()

    def write_and_read(key):
        created = index.prepare()
        index.upsert([engine.entry(key, labels(document=[str(key)]))])
        return created, engine.find(index, has("document", [str(key)]))

    with ThreadPoolExecutor(6) as pool:
        created, found = zip(*pool.map(write_and_read, range(18)), strict=True)
    assert (sum(created), list(found), index.count()) == (1, [[key] for key in range(18)], 18)


def test_thousands_of_better_forbidden_matches_hide_nothing(engine):
    forbidden = [
        labels(allow=["finance"]),
        labels(allow=["hr"], deny=["ana"]),
        labels(allow=["hr"], tenant=["other"]),
        labels(allow=["hr"], period=(ALWAYS, 5)),
        labels(),
    ]
    index = engine.create()
    index.upsert([engine.entry(key, forbidden[key % 5], strength=9) for key in range(10, 3010)])
    index.upsert([engine.entry(key, labels(allow=["hr"])) for key in range(10)])
    held = ["ana", "hr"]
    where = all_of([TENANT, has("allow", held), negate(has("deny", held)), negate(Reached("valid_to", 5))])
    assert sorted(engine.find(index, where, limit=10)) == list(range(10))


def test_ten_thousand_principals_on_a_passage_or_a_caller(engine):
    many = [f"group:{number}" for number in range(10_000)]
    index = engine.create()
    index.upsert([engine.entry(1, labels(allow=many), 3), engine.entry(2, labels(allow=many[-1:], deny=["x"]), 2)])
    index.upsert([engine.entry(3, labels(allow=["other"], deny=many[-1:]))])
    assert engine.find(index, has("allow", ["group:9998"])) == [1]
    assert engine.find(index, has("allow", many)) == [1, 2]
    assert engine.find(index, negate(has("deny", many))) == [1, 2]


def test_labels_are_opaque_and_case_sensitive(engine):
    values = [
        "hr",
        "HR",
        "hr ",
        "h r",
        "*",
        "h?",
        'a"b',
        "a\\b",
        "a,b",
        "a.b",
        "{x}",
        "a\nb",
        "\x00",
        "1",
        "01",
        "true",
    ]
    values += ["é", "e\u0301", "员工", "🙂" * 512, "x" * 512, "x" * 511 + "y"]
    values += ["6f1ed002-ab5a-4c1e-9d3b-1a2b3c4d5e6f", "6F1ED002-AB5A-4C1E-9D3B-1A2B3C4D5E6F"]
    index = engine.create()
    index.upsert([engine.entry(key, labels(allow=[value])) for key, value in enumerate(values)])
    for key, value in enumerate(values):
        assert engine.find(index, has("allow", [value])) == [key]
        assert engine.find(index, has("allow", [value, "nobody"])) == [key]


def test_number_bounds_are_exact_to_the_ends_of_the_floats(engine):
    top = sys.float_info.max
    numbers = [-top, -1.0, -5e-324, -0.0, 0.0, 5e-324, 0.1, math.nextafter(0.1, 1), 2.0**53, 2.0**53 + 2, top]
    index = engine.create()
    index.upsert([engine.entry(key, labels(numbers=[(YEAR, number)])) for key, number in enumerate(numbers)])
    index.upsert([engine.entry(99, labels(numbers=[(PRICE, 0.1)]))])
    for bound in numbers:
        for low, high in ((bound, bound), (-top, bound), (bound, top), (top, bound)):
            expected = [key for key, number in enumerate(numbers) if low <= number <= high]
            assert sorted(engine.find(index, Between(YEAR, low, high))) == expected, (low, high)


def test_every_passage_may_bring_a_new_metadata_key(engine):
    index = engine.create()
    labelled = (tags_and_numbers({f"key{key}": key}) for key in range(1500))
    index.upsert(
        [engine.entry(key, labels(tags=tags, numbers=numbers)) for key, (tags, numbers) in enumerate(labelled)]
    )
    assert index.count() == 1500
    assert engine.find(index, has("tags", [equality_tag("key1499", 1499)])) == [1499]
    assert engine.find(index, Between(number_key("key1200"), 0, 2000)) == [1200]


def test_deep_and_wide_conditions(engine):
    index = engine.create()
    index.upsert([engine.entry(key, labels(tags=[str(key)], numbers=[(YEAR, float(key))])) for key in range(3)])
    deep = has("tags", ["1"])
    for _ in range(8):
        deep = all_of([TENANT, any_of([has("tags", ["none"]), deep])])
    assert engine.find(index, deep) == [1]
    assert engine.find(index, any_of(Between(YEAR, year, year) for year in range(2, 402))) == [2]
    assert engine.find(index, has("tags", map(str, range(2, 70_000)))) == [2]


NAME = st.sampled_from("abc")
NAMES = st.lists(NAME, max_size=2, unique=True)
MOMENTS = st.sampled_from([ALWAYS, -1, 0, 1, 1_800_000_000_000, 1_800_000_000_001, NEVER])
NUMBER_KEYS = st.sampled_from([YEAR, PRICE])
NUMBERS = st.sampled_from([-2.5, -0.0, 0.0, 1.0, 2.5, 1e300])
LABELS = st.builds(
    labels,
    period=st.tuples(MOMENTS, MOMENTS),
    numbers=st.lists(st.tuples(NUMBER_KEYS, NUMBERS), max_size=3),
    allow=NAMES,
    deny=NAMES,
    tags=NAMES,
)
CONDITIONS = st.recursive(
    st.builds(has, st.sampled_from(["allow", "deny", "tags", "require"]), st.sets(NAME, min_size=1))
    | st.builds(Reached, st.sampled_from(["valid_from", "valid_to"]), MOMENTS)
    | st.builds(Between, NUMBER_KEYS, NUMBERS, NUMBERS),
    lambda inner: (
        inner.map(negate)
        | st.lists(inner, min_size=2, max_size=3).map(all_of)
        | st.lists(inner, min_size=2, max_size=3).map(any_of)
    ),
    max_leaves=8,
)


def test_conditions_agree_with_their_definition(engine):
    index = engine.create()

    @settings(
        max_examples=20,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(LABELS, min_size=12, max_size=12), st.lists(CONDITIONS, min_size=10, max_size=10))
    def check(all_labels, conditions):
        index.upsert([engine.entry(key, each) for key, each in enumerate(all_labels)])
        for condition in conditions:
            expected = [key for key, each in enumerate(all_labels) if holds(condition, each)]
            assert sorted(engine.find(index, condition)) == expected, condition

    check()
