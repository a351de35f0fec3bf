"""The embedded engines keep every acknowledged write when their process is killed in mid-write."""

import itertools
import multiprocessing
import random
import time
from contextlib import ExitStack

import pytest

from plait_core.predicates import has
from tests.contracts.engines import Engine, labels

BATCH = 200


def write_for_ever(name, overrides, first, pipe):
    engine = Engine(name, overrides, None, ExitStack())
    index = engine.open(hnsw_threshold=3 * BATCH)
    for batch in itertools.count(first):
        keys = range(batch * BATCH, (batch + 1) * BATCH)
        index.upsert([engine.entry(key, labels(tags=["draft"])) for key in keys])
        index.upsert([engine.entry(key, labels(document=[str(batch)], tags=["draft"])) for key in keys])
        index.relabel(dict.fromkeys(keys, labels(document=[str(batch)])))
        index.remove(keys[:1])
        pipe.send(batch)
        if not engine.is_keyword:
            index.optimize()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["tantivy", "edge"], indirect=True)
def test_acknowledged_writes_survive_a_kill(engine):
    engine.create().close()
    context, rng, done = multiprocessing.get_context("spawn"), random.Random(3), 0
    for _ in range(3):
        receiver, sender = context.Pipe(duplex=False)
        writer = context.Process(target=write_for_ever, args=(engine.name, engine.overrides, done, sender))
        writer.start()
        sender.close()
        try:
            done = receiver.recv() + 1
            time.sleep(rng.uniform(0, 0.15))  # Only chooses where the kill lands.
        finally:
            writer.kill()
            writer.join()
        with pytest.raises(EOFError):
            while True:
                done = receiver.recv() + 1

        index = engine.open()
        for batch in range(done):
            found = engine.find(index, has("document", [str(batch)]))
            assert sorted(found) == list(range(batch * BATCH + 1, (batch + 1) * BATCH))
        assert all(key >= done * BATCH for key in engine.find(index, has("tags", ["draft"])))
        index.close()


@pytest.mark.parametrize("engine", ["tantivy"], indirect=True)
def test_a_removal_that_died_just_before_its_commit_can_be_repeated(engine, tmp_path):
    index = engine.create()
    index.upsert([engine.entry(key, labels(tags=["draft"])) for key in range(3)])
    index.close()
    (commit,) = tmp_path.rglob("meta.json")
    before = commit.read_bytes()
    index.remove([1])
    index.close()
    commit.write_bytes(before)

    index = engine.open()
    assert index.count() == 3
    index.remove([2])
    assert sorted(engine.find(index, has("tags", ["draft"]))) == [0, 1]
