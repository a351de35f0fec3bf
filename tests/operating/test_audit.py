import csv
import json
import stat
from datetime import timedelta
from unittest.mock import patch

import pytest
import sqlalchemy as sql

import plait
from plait_core import clock
from plait_core.actors import current_actor
from plait_core.audit import AuditRequest
from plait_core.catalog import audit, audit_reads
from plait_core.catalog.schema import audit_callers, audit_documents, audit_records
from plait_core.documents import content_hash
from tests.conftest import MODEL
from tests.faces import serving
from tests.faults import generation_of, stalled, store_of
from tests.http.conftest import ask, refusal  # noqa: F401

ANA = plait.Caller(["user:ana", "group:hr"])
LEAVE = {
    "id": "hr/leave",
    "title": "Quokka policy",
    "text": "Staff get 25 days off, says the zebrafinch.",
    "metadata": {"owner": "wombat"},
    "allow": ["group:hr"],
    "version": "1",
}
MENU = {"id": "all/menu", "text": "Soup on Mondays.", "allow": ["everyone"]}


def told(page):
    """Oldest first."""
    return [(each.action, [document["id"] for document in each.documents]) for each in reversed(page.records)]


def stored_text(docs, table):
    with store_of(docs).database.reading() as connection:
        return [repr(row) for row in connection.execute(table.select())]


def test_every_read_and_write_is_recorded(docs):
    docs.add([LEAVE, MENU])
    docs.add([LEAVE])
    (hit,) = docs.search("zebrafinch", caller=ANA, k=1, filter={"owner": "wombat"}).hits
    docs.context("soup", caller=plait.Caller(["user:bo"]))
    docs.get("hr/leave", caller=ANA)
    docs.get("hr/leave", caller=plait.Caller())
    docs.list(caller=plait.OWNER)
    docs.set_access("hr/leave", allow=["group:legal"], deny=["user:ana"])
    docs.add([{**MENU, "text": "Stew.", "allow": []}])
    docs.delete(["hr/leave", "missing"])

    page = docs.audit()
    assert told(page) == [
        ("collection_create", []),
        ("add", ["hr/leave"]),
        ("add", ["all/menu"]),
        ("search", ["hr/leave"]),
        ("context", ["all/menu"]),
        ("get", ["hr/leave"]),
        ("get", []),
        ("list", ["all/menu", "hr/leave"]),
        ("access", ["hr/leave"]),
        ("update", ["all/menu"]),
        ("access", ["all/menu"]),
        ("delete", ["hr/leave"]),
    ]
    _, added, _, search, _, got, _, listed, access, *_, deleted = reversed(page.records)
    version = {"id": "hr/leave", "version": "1", "content_hash": content_hash(LEAVE["title"], LEAVE["text"])}
    assert got.documents == deleted.documents == [version]
    assert added.documents == [{**version, "state": "published"}]
    assert search.documents == [{"id": "hr/leave", "version": "1", "passage": hit.passage_id}]
    assert (search.principals, listed.principals) == (["everyone", "group:hr", "user:ana"], None)
    assert search.model == f"{MODEL}@{docs.status().model_version[:12]}"
    assert added.details["after"] == access.details["before"] == {"allow": ["group:hr"], "deny": [], "require": []}
    assert access.details["after"] == {"allow": ["group:legal"], "deny": ["user:ana"], "require": []}
    (actor,) = {each.actor for each in page.records}
    assert actor.startswith("key:") if search.request_id else actor == current_actor().name
    assert not [word for word in ("quokka", "zebrafinch", "wombat", "soup") if word in repr(page).lower()]

    assert told(docs.audit(principal="group:hr")) == [("search", ["hr/leave"]), ("get", ["hr/leave"])]
    assert told(docs.audit(principal="group:h")) == told(docs.audit(principal="GROUP:HR")) == []
    assert told(docs.audit(document="all/menu", action="list")) == [("list", ["all/menu"])]
    assert len(docs.audit(document="hr/leave", actor=actor).records) == 6
    assert told(docs.audit(actor="key:other")) == told(docs.audit(tenant="other")) == []
    for filters in ({}, {"document": "hr/leave"}):
        between = docs.audit(since=search.at, until=access.at, **filters).records
        assert search.id in [each.id for each in between]
        assert all(search.at <= each.at < access.at for each in between)
    first = docs.audit(document="hr/leave", limit=4)
    second = docs.audit(document="hr/leave", limit=4, after=first.next)
    assert (first.records + second.records, second.next) == (docs.audit(document="hr/leave").records, None)
    assert docs.audit(action="audit_read").records[0].details == {"document": "hr/leave", "records": 6}
    for wrong in ({"action": "serch"}, {"since": "yesterday"}, {"after": "x"}, {"prefix": "a"}):
        with pytest.raises(plait.InvalidInput):
            docs.audit(**wrong)


def test_a_change_and_its_record_commit_together(local):
    local.add([LEAVE])
    before = told(local.audit(document="hr/leave"))
    for failing in ("plait_core.catalog.audit.store", "plait_core.catalog.jobs.wait_for"):
        with patch(failing, side_effect=plait.Unavailable("Down.")):
            with pytest.raises(plait.Unavailable):
                local.set_access("hr/leave", allow=["everyone"])
            with pytest.raises(plait.Unavailable):
                local.delete(["hr/leave"])
    assert told(local.audit(document="hr/leave")) == before
    assert local.get("hr/leave", caller=plait.OWNER).allow == ["group:hr"]


def test_a_delete_can_carry_a_source_revision(docs):
    docs.add([{**MENU, "source_revision": 5}])
    assert docs.delete(["all/menu"], source_revision=4).deleted == 0
    assert docs.delete(["all/menu"], source_revision=7).deleted == 1
    assert docs.add([{**MENU, "source_revision": 6}]).added == 0


def test_query_text_is_kept_on_request_until_a_purge(tmp_path, engines):
    with plait.open(tmp_path, audit_queries=True, audit_flush_seconds=3600, **engines) as docs:
        docs.add([LEAVE, MENU])
        docs.search("soup\0 é", caller=ANA, k=1, filter={"x": {"$nin": {"a\0"}}})
        docs.search("zebrafinch", caller=ANA, k=1)
        with stalled():
            docs.operations.start("purge", ids=["hr/leave"])
        purged, kept = docs.audit(action="search").records
        assert (purged.query, kept.query) == (None, {"text": "soup  é", "filter": {"x": {"$nin": ["a\0"]}}})
        assert kept.generation == generation_of(docs).record.name


def test_operations_are_recorded(local):
    with (
        patch("plait_ingest.threads.run_next", return_value=False),
        patch("plait_core.catalog.operations.next_due", return_value=None),
    ):
        started = local.operations.start("verify", repair=True)
        local.operations.cancel(started.id)
    ended = local.operations.get(local.operations.cancel(started.id).id, wait=60)
    records = [each for each in reversed(local.audit().records) if each.details.get("operation") == started.id]
    assert [each.action for each in (*records[:2], records[-1])] == [
        "operation_start",
        "operation_cancel",
        "operation_end",
    ]
    assert records[0].details == {"operation": started.id, "kind": "verify", "options": {"repair": True}}
    assert (records[0].actor, records[-1].actor) == (current_actor().name, "system")
    assert records[-1].details["state"] == ended.state


def test_a_large_caller_is_kept_once_and_old_records_expire(local):
    groups = [f"group:{number}" for number in range(2000)]
    local.add([MENU])
    for _ in range(3):
        local.get("all/menu", caller=plait.Caller(groups))
    assert [len(each.principals) for each in local.audit(principal="group:1999").records] == [2001] * 3
    assert len(stored_text(local, audit_callers)) == 1
    assert len("".join(stored_text(local, audit_records))) < 3000
    with patch.object(audit_reads, "_PAGE_CHARACTERS", 30_000):
        short = local.audit(action="get")
        assert (len(short.records), len(local.audit(action="get", after=short.next).records)) == (2, 1)

    later = clock.now() + timedelta(days=3) // timedelta(milliseconds=1)
    with patch.object(clock, "now", return_value=later):
        local.get("all/menu", caller=ANA)
        assert len(local.audit(document="all/menu").records) == 5
        with store_of(local).database.writing() as connection:
            removed = audit.expire(connection, later)
    assert told(local.audit(document="all/menu")) == [("get", ["all/menu"])]
    assert local.audit(action="get").records[0].principals == sorted(ANA.principals)
    assert local.audit(collection=None, action="audit_expire").records[0].details["records"] == removed == 8
    assert [len(stored_text(local, table)) for table in (audit_callers, audit_documents)] == [1, 1]


@pytest.mark.parametrize("asked", ["actor", "principal", "document", "collection", "action", "tenant"])
def test_queries_use_their_index(tmp_path, asked):
    request = AuditRequest.parse({"tenant": "t", asked: "get"})
    with plait.open(tmp_path) as docs, store_of(docs).database.writing() as connection:
        for day in (0, 2):
            audit.store(connection, [audit.entry("get", documents=[{"id": "a"}])._replace(day=day)])
        query = audit_reads._query(connection, request).compile(connection, compile_kwargs={"literal_binds": True})
        plan = " ".join(
            row.detail for row in connection.execute(sql.text(f"EXPLAIN QUERY PLAN {query}".replace(":", r"\:")))
        )
    index = {"principal": "audit_by_caller", "document": "day=? AND document=?"}.get(asked, f"audit_by_{asked}")
    assert index in plan
    assert "SCAN audit_records" not in plan


def unwritable(docs):
    return patch.object(store_of(docs).database, "writing", side_effect=plait.Unavailable("The disk is full."))


def test_reads_are_refused_once_they_cannot_be_recorded(tmp_path, caplog):
    with plait.open(tmp_path, audit_buffer=3, audit_flush_seconds=0.01) as docs:
        with unwritable(docs):
            for _ in range(3):
                docs.get("a", caller=plait.OWNER)
            with pytest.raises(plait.Unavailable, match="audit log cannot be written"):
                docs.search("a", caller=plait.OWNER)
        assert caplog.text.count("Audit records wait in memory: The disk is full.") == 1
        assert len(docs.audit(action="get").records) == 3
        for _ in range(20):  # With a catalog that works, a full buffer only makes a read wait.
            docs.get("a", caller=plait.OWNER)
    with plait.open(tmp_path) as docs:
        assert len(docs.audit(action="get").records) == 23


def test_dropped_and_lost_records_are_counted(tmp_path, caplog):
    with plait.open(tmp_path, audit_buffer=3, audit_when_full="drop") as docs:
        with unwritable(docs):
            for _ in range(5):
                docs.get("a", caller=plait.OWNER)
        assert docs.audit(collection=None, action="audit_gap").records[0].details == {"dropped": 2}
        with unwritable(docs):
            docs.get("a", caller=plait.OWNER)
            docs.close()
    assert "The audit records of 1 reads are lost" in caplog.text


def test_a_batch_that_is_written_again_makes_no_duplicates(local):
    local.get("a", caller=ANA)
    trail, write = local._audit, local._audit._write

    def answer_lost(batch):
        write(batch)
        raise plait.Unavailable("The connection broke.")

    with patch.object(trail, "_write", answer_lost), pytest.raises(plait.Unavailable):
        local.get("b", caller=ANA)
        local.audit()
    assert len(local.audit(action="get").records) == 2


def test_a_read_does_not_wait_for_a_write(local):
    local.add([MENU])
    with store_of(local).database.writing():
        assert local.search("soup", caller=ANA).hits
    assert told(local.audit(action="search")) == [("search", ["all/menu"])]


def test_admins_see_only_what_their_keys_reach(tmp_path, ask):  # noqa: F811
    with serving(tmp_path, audit_queries=True) as served:
        root = served.key("operator")
        with plait.connect(served.url, root) as docs, plait.connect(served.url, root, "gone") as gone:
            docs.add([LEAVE, MENU, {**MENU, "id": "acme/menu", "tenant": "acme"}])
            docs.search("soup", caller=plait.OWNER, mode="dense")
            gone.add([{**MENU, "id": "gone/menu"}])
        ask(served, root, "DELETE", "/v1/collections/gone")
        made = ask(served, root, "POST", "/v1/keys", {"scopes": ["search"], "tenant": "acme"}).json()
        for _ in range(2):
            ask(served, root, "DELETE", f"/v1/keys/{made['id']}")

        def read(key, **query):
            return ask(served, key, "GET", "/v1/audit", params=query)

        def named(key, **query):
            return {each["id"] for record in read(key, **query).json()["records"] for each in record["documents"]}

        assert named(root) == {"hr/leave", "all/menu", "acme/menu", "gone/menu"}
        assert named(served.key("admin")) == {"hr/leave", "all/menu", "gone/menu"}
        assert named(served.key("admin", tenant="acme")) == named(root, tenant="acme") == {"acme/menu"}
        assert named(served.key("operator", collections=["gone"])) == {"gone/menu"}
        hr = served.key("admin", prefix="hr/")
        assert [(each["action"], each["query"]) for each in read(hr).json()["records"]] == [
            ("search", None),
            ("add", None),
        ]
        assert named(hr) == {"hr/leave"}
        assert "all/menu" not in ask(served, hr, "GET", "/v1/audit/export").text
        for key, query in (
            (served.key("write", "impersonate"), {}),
            (served.key("admin"), {"tenant": "acme"}),
            (served.key("admin", collections=["gone"]), {"collection": "default"}),
            (hr, {"document": "all/menu"}),
        ):
            assert refusal(read(key, **query)) == (403, "forbidden")
            assert refusal(ask(served, key, "GET", "/v1/audit/export", params=query)) == (403, "forbidden")
        assert refusal(read(hr, prefix="")) == (422, "invalid_input")

        acts = read(root, actor=f"key:{root.split('_')[1]}")
        admin_acts = [each for each in acts.json()["records"] if each["action"].startswith(("key", "collection"))]
        assert [(each["action"], each["details"].get("key", each["collection"])) for each in admin_acts[:3]] == [
            ("key_revoke", made["id"]),
            ("key_create", made["id"]),
            ("collection_delete", "gone"),
        ]
        assert made["key"] not in acts.text
        assert "operator" not in read(served.key("admin"), action="key_create").text


def test_exports_are_whole_and_safe_in_a_spreadsheet(docs, tmp_path):
    names = ["=cmd|' /c calc'!A1", " +1", "@a", "-2", 'a;=1,"b"', "é\u202e\x9b"]
    docs.add([{"id": name, "text": "x"} for name in names])
    for _ in range(2):
        docs.get("-2", caller=plait.OWNER)
    with patch("plait_serve.audit_export.MAX_PAGE", 1):
        assert docs.export_audit(tmp_path / "audit.jsonl") == 4
    text = (tmp_path / "audit.jsonl").read_text()
    records = [json.loads(line) for line in text.splitlines()]
    assert [each["action"] for each in records] == ["get", "get", "add", "collection_create"]
    assert [each["id"] for each in records[2]["documents"]] == names
    assert all(line.isprintable() for line in text.splitlines())
    assert stat.S_IMODE((tmp_path / "audit.jsonl").stat().st_mode) == 0o600

    docs.export_audit(tmp_path / "audit.csv", action="add")
    with (tmp_path / "audit.csv").open(encoding="utf-8-sig", newline="") as stream:
        cells = [row["document"] for row in csv.DictReader(stream)]
    assert cells == ["'=cmd|' /c calc'!A1", "' +1", "'@a", "'-2", 'a;\'=1,"b"', "é  "]
    with pytest.raises(plait.NotFound, match="its folder"):
        docs.export_audit(tmp_path / "no" / "a.csv")
    for file, options in ((tmp_path, {}), (tmp_path / "audit.jsonl", {"format": "xls"})):
        with pytest.raises(plait.InvalidInput):
            docs.export_audit(file, **options)
    assert (tmp_path / "audit.jsonl").read_text() == text
