"""What every index promises to `verify` and `purge`."""

import numpy as np
import pytest

from plait_core.indexes.digests import as_stored, label_digests
from plait_core.indexes.protocols import LAST_KEY, Damaged
from plait_core.indexes.remote import encode
from plait_core.metadata import number_key
from plait_core.predicates import Between, has
from tests.contracts.engines import KEYWORD_ENGINES, VECTOR_ENGINES, labels
from tests.traces import in_files

pytestmark = pytest.mark.parametrize("engine", KEYWORD_ENGINES + VECTOR_ENGINES, indirect=True)
YEAR = number_key("year")
SECRET = "qzx7wvk"


def holds_a_trace(engine, index):
    """A term's frequency counts removed passages too. None for Qdrant, whose stand-in has no files."""
    if engine.name == "opensearch":
        body = encode({"doc": {"tags": SECRET}, "term_statistics": True})
        reply = index._request("POST", f"/{index._alias}/_termvectors", body)
        return reply["term_vectors"]["tags"]["terms"][SECRET].get("doc_freq", 0) > 0
    return None if engine.name == "qdrant" else bool(in_files(engine.overrides["data_dir"], [SECRET.encode()]))


def test_scan_gives_what_was_written_in_order_of_key(engine):
    keys = [0, *range(5, 305), 2**53 + 1, LAST_KEY]
    entries = [
        engine.entry(key, labels(allow=["hr", str(key)], numbers=[(YEAR, key / 7)], period=(-5, key % 9)), key % 9 + 1)
        for key in keys
    ]
    index = engine.create()
    index.upsert(entries[100:][::-1])
    index.upsert([*entries[:100], engine.entry(3)])
    index.remove([3])
    index.check()
    for entry, stored in zip(entries, index.scan(0, LAST_KEY, 1000), strict=True):
        assert stored[:3] == (entry.key, *label_digests(entry.labels))
        assert np.array_equal(stored.content, as_stored(entry).content if engine.is_keyword else entry.vector)
    assert [each.key for each in index.scan(1, 7, 1000)] == [5, 6, 7]
    assert [each.key for each in index.scan(6, LAST_KEY, 2)] == [6, 7]
    assert [each.key for each in index.scan(2**53 + 2, LAST_KEY, 9)] == [LAST_KEY]
    engine.drop()
    with pytest.raises(Damaged):
        index.check()


def test_expunging_keeps_the_other_passages_and_the_writes_made_meanwhile(engine):
    index = engine.create()
    kept = [engine.entry(key, labels(allow=["hr"], numbers=[(YEAR, key)]), key) for key in range(1, 6)]
    index.upsert([*kept, engine.entry(6, labels(tags=[SECRET]))])
    index.remove([6])
    assert holds_a_trace(engine, index) in (True, None)
    writes = [
        lambda: (
            index.remove([1]),
            index.upsert([engine.entry(2, labels(allow=["legal"]), 2), engine.entry(9, None, 9)]),
        )
    ]
    index.expunge(lambda: writes and writes.pop()())
    assert not writes and not holds_a_trace(engine, index)
    index.close()
    index = engine.open()
    index.check()
    assert engine.find(index) == [9, 5, 4, 3, 2]
    assert engine.find(index, has("allow", ["hr"])) == [5, 4, 3]
    assert engine.find(index, Between(YEAR, 4, 6)) == [5, 4]
