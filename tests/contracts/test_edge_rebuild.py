"""Edge builds HNSW in another process, beside searches and writes, and leaves nothing behind however it ends."""

import multiprocessing
import os
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from plait_core.indexes import edge_rebuild
from plait_core.indexes.edge_child import ChildBuilder
from plait_core.indexes.protocols import Damaged
from plait_core.indexes.qdrant_layout import Layout
from plait_core.predicates import has
from tests.contracts.engines import Engine, labels

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("engine", ["edge"], indirect=True)]


def filled(engine):
    index = engine.create(hnsw_threshold=100)
    index.upsert([engine.entry(key, labels(allow=["hr"])) for key in range(600)])
    return index


def shards(index):
    return list(index.folder.glob("shard-*"))


def in_graph(index):
    with index.opened() as shard:
        return shard.info().indexed_vectors_count


@contextmanager
def held_in_mid_copy(index):
    """Starts a build, whose builder gets its copy and then no order until the block ends or it is interrupted."""
    reached, go_on, builders = threading.Event(), threading.Event(), []

    class Held(ChildBuilder):
        def send(self, message):
            super().send(message)
            if isinstance(message, Layout):
                builders.append(self)
                reached.set()
                go_on.wait()

        def interrupt(self):
            super().interrupt()
            go_on.set()

    with patch.object(edge_rebuild, "ChildBuilder", Held):
        index.optimize()
        reached.wait()
        try:
            yield builders[0]._process
        finally:
            go_on.set()


def test_searches_and_writes_go_on_during_a_build_and_are_kept(engine):
    index = filled(engine)
    with held_in_mid_copy(index):
        index.upsert([engine.entry(key, labels(allow=["legal"])) for key in (599, *range(700, 1000))])
        index.relabel({1: labels(allow=["legal"])})
        index.remove([2, 598])
        assert (len(engine.find(index, has("allow", ["legal"]))), in_graph(index)) == (302, 0)
    index.optimize(lambda: None)
    assert len(shards(index)) == 1
    index.close()
    index = engine.open()
    assert in_graph(index) >= 596
    assert sorted(engine.find(index, has("allow", ["hr"]))) == [0, *range(3, 598)]
    assert sorted(engine.find(index, has("allow", ["legal"]))) == [1, 599, *range(700, 1000)]
    index.check()
    with max(index.folder.glob("*/segments/*/vector_index/*.bin"), key=os.path.getsize).open("ab") as graph:
        graph.write(b"damage")
    with pytest.raises(Damaged, match="HNSW"):
        index.check()


def test_the_graph_is_built_again_only_once_many_points_have_left_it(engine):
    index = filled(engine)
    index.optimize(lambda: None)
    built = shards(index)
    for count, is_kept in ((50, True), (200, False)):
        index.upsert([engine.entry(key, labels(allow=["legal"])) for key in range(count)])
        index.close()
        index.optimize(lambda: None)
        assert (shards(index) == built) == is_kept


def test_a_graph_that_has_lost_many_points_is_built_again_once(engine):
    index = filled(engine)
    index.optimize(lambda: None)
    for keys, is_kept in ((range(50), True), (range(250), False), ((), True)):
        built = shards(index)
        index.remove(keys)
        index.optimize(lambda: None)
        assert (shards(index) == built) == is_kept
    assert index.count() == 350


def test_a_damaged_graph_is_not_built_upon(engine, caplog):
    index = filled(engine)
    index.optimize(lambda: None)
    with max(index.folder.glob("*/segments/*/vector_index/*.bin"), key=os.path.getsize).open("ab") as graph:
        graph.write(b"damage")
    index.upsert([engine.entry(key) for key in range(600, 800)])
    index.optimize(lambda: None)
    assert "fails its checksum" in caplog.text
    with pytest.raises(Damaged, match="HNSW"):
        index.check()


def test_closing_ends_the_build(engine):
    index = filled(engine)
    with held_in_mid_copy(index) as child:
        assert len(shards(index)) == 2
        index.close()
        assert (child.returncode, len(shards(index))) == (0, 1)
    assert engine.open().count() == 600


def test_a_failed_build_leaves_the_index_in_use(engine, caplog):
    index = filled(engine)
    with held_in_mid_copy(index) as child:
        child.terminate()
    index.optimize(lambda: None)
    assert "the old one stays in use" in caplog.text
    assert (len(shards(index)), len(engine.find(index)), in_graph(index)) == (1, 600, 0)


def build_until_killed(overrides, pipe):
    index = filled(Engine("edge", overrides, None, ExitStack()))
    with held_in_mid_copy(index) as child:
        pipe.send(child.pid)
        threading.Event().wait()


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="It watches processes through /proc.")
def test_the_build_ends_and_tidies_up_when_plait_is_killed(engine):
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    parent = context.Process(target=build_until_killed, args=(engine.overrides, sender))
    parent.start()
    sender.close()
    try:
        minder = receiver.recv()
    finally:
        parent.kill()
        parent.join()
    while is_running(minder):
        threading.Event().wait(0.01)
    index = engine.open()
    assert (len(shards(index)), index.count()) == (1, 600)
