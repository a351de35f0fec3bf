"""Nothing acknowledged is lost and nothing is left behind, whatever happens to a worker or an index."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from unittest.mock import patch

import pytest
import sqlalchemy as sql

import plait
from plait_core import clock
from plait_core.catalog import matching
from plait_core.catalog.leases import Lease
from plait_core.catalog.queue import Lane
from plait_core.catalog.writes import writing
from plait_core.models.encoder import Encoder
from plait_core.requests import DeleteRequest
from plait_serve import service
from tests.faults import found, generation_of, meanwhile, settle, stalled, store_of, texts, work_once

ANA = plait.Caller(["hr"])
ANCHOR = {"id": "anchor", "text": "A policy that stays.", "allow": "everyone"}
PAUSES = [("encoder", "embed_passages"), ("keyword", "upsert"), ("vector", "upsert"), ("keyword", "remove")]


def memo(text, **fields):
    return {"id": "memo", "text": f"The policy is {text}.", "allow": "hr", **fields}


def notes(count, word="note"):
    return [{"id": f"{word}-{n:04}", "text": f"Policy {word} {n}.", "allow": "hr"} for n in range(count)]


@pytest.fixture
def docs(tmp_path, engines):
    """A collection that has its indexes, and is quick to retry and to give up."""
    with plait.open(tmp_path / "data", retry_seconds=0.001, wait_seconds=0.2, **engines) as collection:
        with stalled():  # So that no thread is still at its upkeep when the test begins.
            collection.add([ANCHOR], wait=False)
            work_once(collection)
        yield collection


def later(seconds):
    return patch.object(clock, "now", lambda real=clock.now: real() + seconds * 1000)


def expire_leases(docs):
    """Let another worker take over and finish, as it would once the first had stalled for long enough."""
    with later(1000):
        assert work_once(docs)


@pytest.mark.parametrize(("part", "method"), PAUSES)
def test_a_paused_worker_undoes_no_delete_and_no_edit(docs, part, method):
    target = getattr(generation_of(docs), part)
    docs.add([memo("first")])
    with stalled():
        docs.add([memo("second")], wait=False)
        with meanwhile(target, method, lambda: docs.add([memo("third")], wait=False)):
            work_once(docs)
        assert docs.get("memo", caller=plait.OWNER).indexing == "pending"
    assert settle(docs).passages == 2
    assert texts(docs, "policy", ANA) == {ANCHOR["text"], "The policy is third."}

    with stalled():
        docs.add([memo("fourth")], wait=False)
        with meanwhile(target, method, lambda: docs.delete(["memo"], wait=False)):
            work_once(docs)
        assert found(docs, "policy") == ["anchor"]
    assert settle(docs).passages == 1


@pytest.mark.parametrize(("part", "method"), PAUSES)
def test_a_worker_whose_lease_was_taken_over_damages_nothing(docs, part, method):
    target = getattr(generation_of(docs), part)

    def overtaken_by(write):
        docs.add([memo("first")])
        with stalled():
            docs.add([memo("second")], wait=False)
            with meanwhile(target, method, lambda: (write(), expire_leases(docs))):
                work_once(docs)
        return settle(docs).passages

    assert overtaken_by(lambda: docs.add([memo("first")], wait=False)) == 2
    assert "The policy is first." in docs.search("first", caller=ANA, mode="keyword").hits[0].text
    assert overtaken_by(lambda: docs.set_access("memo", allow="legal", wait=False)) == 2
    assert found(docs, "policy", plait.Caller("legal")) == ["anchor", "memo"]
    assert overtaken_by(lambda: docs.delete(["memo"], wait=False)) == 1


@pytest.mark.parametrize("part", ["keyword", "vector"])
def test_a_worker_that_is_overtaken_while_it_relabels_damages_nothing(docs, part):
    docs.add([memo("first")])
    for write, passages in (
        (lambda: docs.set_access("memo", allow="sales", wait=False), 2),
        (lambda: docs.add([memo("second")], wait=False), 2),
        (lambda: docs.delete(["memo"], wait=False), 1),
    ):
        with stalled():
            docs.set_access("memo", allow="legal", wait=False)
            index = getattr(generation_of(docs), part)
            with meanwhile(index, "relabel", lambda write=write: (write(), expire_leases(docs))):
                work_once(docs)
        assert settle(docs).passages == passages
        assert docs.verify().clean


def test_an_access_change_writes_a_passage_that_an_index_has_lost_and_no_other(docs):
    docs.add(notes(2))
    vector = generation_of(docs).vector
    lost = vector.scan(0, 2**63 - 1, 3)[-1].key
    vector.remove([lost])
    with patch.object(vector, "upsert", wraps=vector.upsert) as upsert:
        docs.job(docs.set_access(["note-0000", "note-0001"], allow="legal").job, wait=60)
    assert [entry.key for call in upsert.call_args_list for entry in call.args[0]] == [lost]
    assert found(docs, "policy", plait.Caller("legal")) == ["anchor", "note-0000", "note-0001"]


def test_documents_that_together_pass_sqlites_limit_on_a_value_can_be_revoked(tmp_path):
    with plait.open(tmp_path) as docs:
        docs.add({**note, "metadata": {"blob": "x" * 40_000}} for note in notes(4))
        engine = store_of(docs).database._engine
        sql.event.listen(engine, "checkout", lambda raw, *_: raw.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 100_000))
        assert docs.set_access([note["id"] for note in notes(4)], allow="legal").indexed == 4
        assert found(docs, "policy", ANA) == []


def test_a_worker_that_learns_it_lost_a_document_stops_writing_it(docs):
    real, calls = Lease.announce, []

    def announce_then_stall(lease, publications):
        kept = real(lease, publications)
        if not calls:
            calls.append(lease)
            docs.delete(["memo"], wait=False)
            expire_leases(docs)
            with later(1000):
                lease.keep_alive()
            assert work_once(docs)
        return kept

    with stalled(), patch.object(Lease, "announce", announce_then_stall):
        docs.add([memo("first")], wait=False)
        work_once(docs)
    assert settle(docs).passages == 1


def test_work_delivered_twice_leaves_one_copy_of_the_newest(docs):
    with stalled():
        first, second = (docs.add([memo(text)], wait=False) for text in ("first", "second"))
        assert [work_once(docs), work_once(docs)] == [True, False]
    assert [docs.job(report.job).indexed for report in (first, second)] == [1, 1]
    assert settle(docs).passages == 2
    assert "The policy is second." in texts(docs, "policy")


@pytest.mark.parametrize("part", ["keyword", "vector"])
def test_an_index_that_rejects_a_write_and_a_delete_completes_neither(docs, part):
    index, refusal = getattr(generation_of(docs), part), plait.EngineError("The disk is read-only.")
    docs.add([memo("first")])
    with patch.object(index, "upsert", side_effect=refusal), patch.object(index, "remove", side_effect=refusal):
        written, removed = docs.add(notes(1)), docs.delete(["memo"])
        docs.job(removed.job, wait=30)
        assert written.indexed == docs.job(removed.job).indexed == 0
        assert written.failures == [plait.Problem("note-0000", "indexing_failed", "The disk is read-only.")]
        assert docs.status().failed == 2
        assert docs.get("note-0000", caller=plait.OWNER).indexing == "failed"
        assert found(docs, "policy") == ["anchor"]
    assert settle(docs).passages == 2
    assert found(docs, "policy") == ["anchor", "note-0000"]
    assert docs.job(written.job).indexed == docs.job(removed.job).indexed == 1


def test_an_empty_index_that_rejects_everything_is_not_tried_for_ever(docs):
    vector = generation_of(docs).vector
    vector.drop()
    with stalled(), patch.object(vector, "upsert", side_effect=plait.EngineError("No.")):
        docs.add([memo("first")], wait=False)
        for step in range(1, 30):
            with later(step):
                work_once(docs)
        assert (docs.status().pending, docs.status().failed) == (0, 2)
    settle(docs)


def test_an_outage_parks_nothing_wastes_no_embedding_and_is_forgotten_when_it_ends(docs):
    generation, down = generation_of(docs), plait.Unavailable("The index cannot be reached.")
    with stalled():
        job = docs.add(({**note, "text": "Policy."} for note in notes(300)), wait=False).job
        with (
            patch.object(generation.keyword, "upsert", side_effect=down),
            patch.object(generation.keyword, "prepare", side_effect=down),
            patch.object(generation.encoder, "embed_passages", wraps=generation.encoder.embed_passages) as embedding,
        ):
            for step in range(8):
                with later(10 * step):
                    while work_once(docs):
                        pass
            assert embedding.call_count == 1
            assert (docs.job(job).pending, docs.job(job).blocked) == (300, down.message)
            with pytest.raises(plait.Unavailable, match="300 documents are stored"):
                docs.retry()
        with later(100):
            work_once(docs)
            assert (docs.job(job).pending, docs.job(job).blocked) == (44, None)
            work_once(docs)
    assert settle(docs).documents == 301


class Panic(BaseException):
    """As native libraries raise."""


@pytest.mark.parametrize("error", [RuntimeError("Boom."), plait.ModelError("Boom."), Panic("Boom.")])
def test_a_document_that_cannot_be_embedded_costs_only_itself(docs, error):
    real = Encoder.embed_passages

    def choking(encoder, inputs):
        if any("poison" in each.text for each in inputs):
            raise error
        return real(encoder, inputs)

    with patch.object(Encoder, "embed_passages", choking):
        report = docs.add([*notes(3), memo("poison"), *notes(3, "more")])
    assert (report.indexed, [(each.place, "Boom." in each.message) for each in report.failures]) == (
        6,
        [("memo", True)],
    )
    assert docs.add([memo("poison")]).indexed == 1
    assert settle(docs).passages == 8


def test_a_broken_model_parks_nothing_and_holds_up_no_access_change(docs):
    with patch.object(Encoder, "embed_passages", side_effect=plait.ModelError("The model is gone.")):
        with pytest.raises(plait.Unavailable, match="The model is gone"):
            docs.add(notes(2))
        assert (docs.status().pending, docs.status().failed) == (2, 0)
        assert docs.job(docs.set_access("anchor", allow="legal").job, wait=30).indexed == 1


def test_a_document_that_kills_its_workers_is_parked(docs):
    store, generation = store_of(docs), generation_of(docs)
    with stalled():
        docs.add([memo("huge")], wait=False)
        for death in range(store.settings.max_attempts + 1):
            with later(1000 * death):
                Lease.take(store.database, generation.record, tuple(Lane), store.settings)
        assert "A worker died on it 5 times" in docs.status().failures[0].message
    assert settle(docs).passages == 2


def test_access_changes_and_small_uploads_overtake_a_huge_job(docs):
    with stalled():
        huge = docs.add(notes(600), wait=False)
        small = docs.add([memo("urgent")], wait=False)
        grant = docs.set_access("anchor", allow="legal", wait=False)
        work_once(docs)
        assert [docs.job(each.job).pending for each in (huge, small, grant)] == [600, 1, 0]
        work_once(docs)
        waiting = docs.job(huge.job)
        assert (waiting.pending, waiting.failures, waiting.blocked) == (600, [], None)
        assert found(docs, "policy", ANA) == ["memo"]


def test_a_full_backlog_refuses_a_new_job_but_only_slows_its_own(tmp_path):
    with plait.open(tmp_path, max_backlog=3, wait_seconds=0.2) as docs:
        with stalled():
            docs.add(notes(2), wait=False)
            docs.add([memo("third")], wait=False)
            with pytest.raises(plait.BacklogFull, match="PLAIT_MAX_BACKLOG"):
                docs.add([ANCHOR])
            assert docs.delete(["memo"], wait=False).deleted == 1
        settle(docs)
        with patch("plait.writing._BATCH_DOCUMENTS", 4):
            assert docs.add(notes(8, "more")).indexed == 8
            down = patch.object(generation_of(docs).keyword, "upsert", side_effect=plait.Unavailable("It is down."))
            with down, pytest.raises(plait.Unavailable, match="It is down"):
                docs.add(notes(8, "late"))


KILLED = """
import json, os, signal, sys
import plait
from plait_core.catalog.leases import Lease

docs = plait.open(sys.argv[1], **json.loads(sys.argv[2]))
setattr(Lease, sys.argv[3], lambda *_: os.kill(os.getpid(), signal.SIGKILL))
docs.add(json.loads(sys.argv[4]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("step", ["announce", "publish", "acknowledge"])
def test_an_ingest_that_is_killed_goes_on_at_the_next_open(tmp_path, engines, step):
    with plait.open(tmp_path, **engines) as docs:
        docs.add([memo("first"), {**ANCHOR, "text": "An old text."}])
    settings, sent = engines | {"lease_seconds": 2}, [*notes(20), memo("second"), ANCHOR]
    arguments = [str(tmp_path), json.dumps(settings), step, json.dumps(sent)]
    assert subprocess.run([sys.executable, "-c", KILLED, *arguments], check=False).returncode == -signal.SIGKILL

    with plait.open(tmp_path, **engines) as docs:
        docs.delete(["memo"], wait=False)
        assert settle(docs).passages == 21
        assert found(docs, "policy", ANA) == ["anchor", *(note["id"] for note in notes(20))]
        assert docs.add(notes(20)).unchanged == 20


@pytest.mark.parametrize("lost", ["indexes", "indexes/*/keyword", "indexes/*/vector"])
def test_a_deleted_index_folder_is_refilled_without_embedding(tmp_path, lost):
    with plait.open(tmp_path) as docs:
        docs.add([*notes(3), memo("private", allow=[])])
    shutil.rmtree(next(tmp_path.glob(lost)))
    with patch.object(Encoder, "embed_passages") as embedding, plait.open(tmp_path) as docs:
        assert settle(docs).passages == 4
        assert found(docs, "policy", ANA) == ["note-0000", "note-0001", "note-0002"]
    embedding.assert_not_called()


def test_a_refill_is_known_until_it_ends_even_across_a_restart(tmp_path):
    with plait.open(tmp_path) as docs:
        docs.add({**note, "text": "Policy."} for note in notes(300))
    shutil.rmtree(tmp_path / "indexes")
    for after_one_batch in (True, False):
        with stalled(), plait.open(tmp_path) as docs:
            assert generation_of(docs).refilling()
            work_once(docs)
            assert generation_of(docs).refilling() == after_one_batch
    with stalled(), plait.open(tmp_path) as docs:
        docs.add([memo("pending")], wait=False)
    with stalled(), plait.open(tmp_path) as docs:
        assert (docs.status().pending, generation_of(docs).refilling()) == (1, False)


def test_a_delete_with_a_source_revision_is_ordered_among_the_adds(docs):
    def delete(revision):
        request = DeleteRequest(ids=["memo"])
        with writing(store_of(docs).database, docs._backend.id, None, None) as (write, _):
            write.delete("default", request.model_copy(update={"source_revision": revision}))
        return write.counts["deleted"], [note.code for note in write.notes]

    assert delete(3) == (0, ["not_found"])
    assert [docs.add([memo("any", source_revision=revision)]).added for revision in (2, 5)] == [0, 1]
    assert [delete(4), delete(7)] == [(0, ["late_revision"]), (1, [])]
    assert [docs.add([memo("any", source_revision=revision)]).added for revision in (6, 8)] == [0, 1]


def test_an_index_dropped_while_open_is_refilled_at_the_next_write(docs):
    generation_of(docs).keyword.drop()
    assert docs.add([memo("first")]).embedded == 1
    settle(docs)
    assert found(docs, "policy") == ["anchor", "memo"]


def test_a_request_that_is_too_large_is_split_until_only_the_large_document_fails(docs):
    real = docs._backend.add

    def limited(batch, job):
        plait.LimitExceeded.check("The body", sum(len(each.text) for each in batch), 50, "max_body_bytes")
        return real(batch, job)

    with patch.object(docs._backend, "add", limited):
        report = docs.add([*notes(5), memo("long " * 20), *notes(5, "more")])
    assert (report.indexed, [(each.place, each.code) for each in report.failures]) == (10, [("memo", "limit_exceeded")])


def test_a_delete_by_filter_lets_others_write_while_it_looks_and_spares_what_no_longer_matches(docs):
    docs.add({**note, "metadata": {"year": 2019}} for note in notes(3))
    real = service.ids_that_may_match

    def look_then_edit(*arguments):
        ids = real(*arguments)
        docs.add([{**notes(1)[0], "metadata": {"year": 2024}}], wait=False)
        return ids

    with patch.object(service, "ids_that_may_match", look_then_edit):
        assert docs.delete(filter={"year": 2019}, wait=False).deleted == 2
    settle(docs)
    assert found(docs, "policy") == ["anchor", "note-0000"]


def test_a_delete_by_filter_finds_nested_dotted_and_missing_keys_on_every_page(docs):
    metadata = [
        {"a": {"b": 1}},
        {"a.b": 1},
        {"a": [{"b": 1}], "z": 1},
        {"a": {"b": 2}},
        {"ab": 1},
        {"a": {"b": 1}, "keep": 1},
    ]
    docs.add({**note, "metadata": each} for note, each in zip(notes(6), metadata, strict=True))
    with patch.object(matching, "_PAGE", 2):
        docs.delete(filter={"$and": [{"a.b": 1}, {"keep": {"$exists": False}}]}, wait=False)
    settle(docs)
    assert found(docs, "policy") == ["anchor", "note-0003", "note-0004", "note-0005"]
