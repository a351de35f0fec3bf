"""What the server adapters add: their settings, their failures, and what they ask the servers to keep."""

import json
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import httpx2
import pytest

from infra.services import HOST, free_port
from plait_core.errors import EngineError, InvalidSettings, Unavailable
from plait_core.indexes.factory import keyword_index, vector_index
from plait_core.metadata import tags_and_numbers
from plait_core.predicates import has
from plait_core.settings import load_settings
from tests.contracts.engines import TENANT, keys_of, labels, passage, vector, words
from tests.contracts.test_keyword_index import assert_ranked_as, bm25, random_passages

SECRET = "correct-horse"
CREDENTIALS = {"qdrant_api_key": SECRET, "opensearch_username": "plait", "opensearch_password": SECRET}
SERVERS = ["opensearch", "qdrant"]
on_opensearch = pytest.mark.parametrize(
    "engine", [pytest.param("opensearch", marks=pytest.mark.servers)], indirect=True
)
on_qdrant = pytest.mark.parametrize("engine", [pytest.param("qdrant", marks=pytest.mark.servers)], indirect=True)
on_both = pytest.mark.parametrize(
    "engine", [pytest.param(name, marks=pytest.mark.servers) for name in SERVERS], indirect=True
)


def adapter(name, url, **overrides):
    settings = load_settings(**{f"{name}_url": url}, **overrides)
    return closing(vector_index(settings, "notes", 2, "dot") if name == "qdrant" else keyword_index(settings, "notes"))


def search(name, index):
    return index.search(vector(1, 0) if name == "qdrant" else words("bonus"), TENANT, 1)


@contextmanager
def answering(status, body, headers=(), *, hang=False):
    """The URL of a server that gives one reply to everything."""
    content = (body if isinstance(body, str) else json.dumps(body)).encode()
    headers = {"Content-Type": "application/json", "Content-Length": len(content), **dict(headers)}
    finished = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if hang:
                finished.wait()
                return
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_PUT = do_GET

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            finished.set()
            server.shutdown()


def opensearch_call(engine, method, path, body=None):
    url = f"{engine.overrides['opensearch_url']}/{engine.overrides['index_prefix']}-notes-1{path}"
    return httpx2.request(method, url, json=body, trust_env=False).raise_for_status().json()


@pytest.mark.parametrize(("name", "module"), [("opensearch", "opensearchpy"), ("qdrant", "qdrant_client")])
def test_a_missing_client_names_the_extra(monkeypatch, name, module):
    monkeypatch.delitem(sys.modules, f"plait_core.indexes.{name}_index", raising=False)
    for loaded in [module, *(each for each in sys.modules if each.startswith(f"{module}."))]:
        monkeypatch.setitem(sys.modules, loaded, None)
    with pytest.raises(InvalidSettings, match=rf"PLAIT_{name.upper()}_URL is set.*plait-search\[servers\] @ git"):
        adapter(name, f"http://{HOST}:{free_port()}")


@pytest.mark.parametrize("setting", ["bm25_k1", "bm25_b"])
def test_tantivy_refuses_bm25_parameters_that_it_would_ignore(setting):
    with pytest.raises(InvalidSettings, match=f"PLAIT_{setting.upper()} is 0.5"):
        keyword_index(load_settings(**{setting: 0.5}), "notes")


@pytest.mark.parametrize(
    "override",
    [
        {"opensearch_url": f"https://plait:{SECRET}@search.example"},
        {"qdrant_url": f"https://search.example?api-key={SECRET}"},
        {"qdrant_url": "search.example:6333"},
        {"qdrant_api_key": f"{SECRET}\n"},
        {"index_prefix": "plait*"},
    ],
)
def test_a_bad_setting_is_named_without_its_value(override):
    with pytest.raises(InvalidSettings, match=next(iter(override))) as caught:
        load_settings(**override)
    assert SECRET not in str(caught.value)


@pytest.mark.servers
@pytest.mark.parametrize("name", SERVERS)
class TestFailures:
    @pytest.mark.parametrize(
        ("status", "headers", "kind"),
        [(429, {"Retry-After": "1"}, Unavailable)]
        + [(status, {}, Unavailable) for status in (429, 502, 503, 504)]
        + [(status, {}, EngineError) for status in (400, 401, 403, 404, 500)],
    )
    def test_only_a_passing_failure_is_unavailable(self, name, status, headers, kind):
        with (
            answering(status, f"Refused {SECRET}", headers) as url,
            adapter(name, url, **CREDENTIALS) as index,
        ):
            for use in (
                index.prepare,
                lambda: index.remove([1]),
                lambda: search(name, index),
                index.describe,
            ):
                with pytest.raises(EngineError) as caught:
                    use()
                assert type(caught.value) is kind
                assert SECRET not in str(caught.value)
                assert (f"PLAIT_{name.upper()}_" in caught.value.hint) == (status in (401, 403))

    def test_a_silent_server_is_unavailable(self, name):
        with (
            answering(200, "", hang=True) as url,
            adapter(name, url, retriever_timeout=0.05) as index,
            pytest.raises(Unavailable, match="timed out"),
        ):
            search(name, index)

    @pytest.mark.parametrize("body", ["<html>Welcome</html>", {"version": {"number": "8.1.0"}}, [1]])
    def test_another_kind_of_server_is_named(self, name, body):
        with answering(200, body) as url, adapter(name, url) as index:
            for use in (index.describe, index.count, lambda: index.remove([1]), lambda: search(name, index)):
                with pytest.raises(EngineError, match=f"Correct PLAIT_{name.upper()}_URL"):
                    use()

    def test_an_old_server_is_refused(self, name):
        version = "1.3.0" if name == "qdrant" else {"distribution": "opensearch", "number": "1.3.0"}
        with (
            answering(200, {"title": "qdrant", "version": version}) as url,
            adapter(name, url) as index,
            pytest.raises(EngineError, match=r"is version 1\.3\.0\. Upgrade it to"),
        ):
            index.describe()

    def test_certificates_are_verified(self, name, tmp_path):
        from tests.qdrant_standin import QdrantStandIn

        if not shutil.which("openssl"):
            pytest.skip("openssl makes the certificate.")
        key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
        subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        with QdrantStandIn(ssl_keyfile=key, ssl_certfile=certificate) as server:
            with (
                adapter(name, server.url) as index,
                pytest.raises(EngineError, match=r"not trusted.*_CA_FILE"),
            ):
                index.describe()
            with adapter(name, server.url, **{f"{name}_ca_file": certificate}) as index:
                if name == "qdrant":
                    assert index.describe() == "1.19.0"
                else:  # Past the handshake, it sees that this is not OpenSearch.
                    with pytest.raises(EngineError, match="does not answer as OpenSearch does"):
                        index.describe()


@pytest.mark.servers
@pytest.mark.parametrize(
    "reply",
    [
        {"timed_out": True, "_shards": {"total": 2, "successful": 2, "failed": 0}},
        {"timed_out": False, "_shards": {"total": 2, "successful": 1, "failed": 0}},
    ],
)
def test_a_partial_opensearch_result_is_never_used(reply):
    with answering(200, reply) as url, adapter("opensearch", url) as index, pytest.raises(Unavailable):
        search("opensearch", index)


@pytest.mark.servers
@pytest.mark.parametrize(("statuses", "kind"), [([429], Unavailable), ([429, 400], EngineError)])
def test_every_bulk_item_is_checked(statuses, kind):
    failed = [{"index": {"status": status, "error": {"type": "refused", "reason": "no"}}} for status in statuses]
    reply = {"errors": True, "items": [{"index": {"status": 201}}, *failed]}
    with (
        answering(200, reply) as url,
        adapter("opensearch", url) as index,
        pytest.raises(EngineError) as caught,
    ):
        index.upsert([passage(1, "bonus")])
    assert type(caught.value) is kind


@pytest.mark.servers
@pytest.mark.parametrize(
    ("status", "reply"),
    [
        (200, {"result": {"status": "acknowledged"}}),
        (200, {"result": {"status": "wait_timeout"}}),
        (500, {"status": {"error": "Service internal error: No space left on device"}}),
    ],
)
def test_a_qdrant_write_counts_only_once_applied(status, reply):
    with answering(status, reply) as url, adapter("qdrant", url) as index, pytest.raises(Unavailable):
        index.remove([1])


@pytest.mark.servers
def test_describe_proves_the_qdrant_key():
    from tests.qdrant_standin import QdrantStandIn

    with QdrantStandIn(api_key=SECRET) as server:
        with adapter("qdrant", server.url, qdrant_api_key=SECRET) as index:
            assert index.describe() == "1.19.0"
        with (
            adapter("qdrant", server.url, qdrant_api_key="wrong") as index,
            pytest.raises(EngineError, match="Check PLAIT_QDRANT_API_KEY"),
        ):
            index.describe()


@on_both
def test_describe_needs_no_index_and_makes_none(engine):
    index = engine.open()
    assert re.match(r"\d+\.\d+\.\d+", index.describe())
    assert index.prepare() is True


@on_both
def test_a_restart_is_only_ever_unavailable_and_loses_nothing(engine, request):
    server = request.getfixturevalue(engine.name)
    index = engine.create()
    index.upsert([engine.entry(1)])
    server.stop()
    with pytest.raises(Unavailable, match=f"correct PLAIT_{engine.name.upper()}_URL"):
        index.upsert([engine.entry(2)])
    starting = threading.Thread(target=server.start)
    starting.start()
    try:
        while starting.is_alive():
            with suppress(Unavailable):
                assert engine.find(index) == [1]
            with suppress(Unavailable):
                assert index.count() == 1
            with suppress(Unavailable):
                assert index.prepare() is False
            time.sleep(0.005)
    finally:
        starting.join()
    assert engine.find(index) == [1]


@on_both
def test_a_write_larger_than_one_request_is_split(engine):
    principals = [f"{number:0500}" for number in range(1000)]
    index = engine.create()
    index.upsert([engine.entry(key, labels(allow=principals)) for key in range(70)])
    assert index.count() == 70


@on_qdrant
def test_prepare_finishes_a_half_made_collection_and_refuses_a_foreign_one(engine):
    url = f"{engine.overrides['qdrant_url']}/collections/{engine.overrides['index_prefix']}-notes-1"
    httpx2.put(url, json={"vectors": {"size": 2, "distance": "Dot"}}, trust_env=False).raise_for_status()
    assert engine.open().prepare() is False
    schema = httpx2.get(url, trust_env=False).json()["result"]["payload_schema"]
    assert {"allow", "deny", "require", "tags", "valid_to", "numbers[].value"} <= set(schema)
    assert schema["tenant"]["params"]["is_tenant"] is True
    with pytest.raises(EngineError, match="another kind of vector"):
        engine.open(dimension=3).prepare()


@on_qdrant
def test_qdrant_takes_shards_and_replicas(engine):
    index = engine.create(qdrant_shards=2, qdrant_replicas=1)
    index.upsert([engine.entry(1)])
    assert engine.find(index) == [1]


@on_opensearch
def test_opensearch_scores_by_its_settings_across_shards(engine):
    passages = random_passages([f"w{n}" for n in range(20)], 60)
    index = engine.create(bm25_k1=2.0, bm25_b=0.3, opensearch_shards=3, opensearch_replicas=1)
    index.upsert(passages)
    query = words("w1 w2")
    assert_ranked_as(index.search(query, TENANT, 100), bm25(passages, query.terms, k1=2.0, b=0.3))
    (stored,) = (each["settings"]["index"] for each in opensearch_call(engine, "GET", "/_settings").values())
    assert (stored["number_of_shards"], stored["number_of_replicas"]) == ("3", "1")


@on_opensearch
def test_new_metadata_keys_do_not_grow_the_mapping(engine):
    index = engine.create()
    before = opensearch_call(engine, "GET", "/_mapping")
    labelled = (tags_and_numbers({f"key{key}": key}) for key in range(1500))
    index.upsert([passage(key, "bonus", tags=tags, numbers=numbers) for key, (tags, numbers) in enumerate(labelled)])
    assert opensearch_call(engine, "GET", "/_mapping") == before
    assert [each["mappings"]["dynamic"] for each in before.values()] == ["strict"]


@on_opensearch
def test_a_full_disk_makes_writes_wait_while_searches_go_on(engine):
    index = engine.create()
    index.upsert([passage(1, "bonus")])
    opensearch_call(engine, "PUT", "/_settings", {"index.blocks.read_only_allow_delete": True})
    with pytest.raises(Unavailable, match="disk"):
        index.upsert([passage(2, "bonus")])
    assert index.prepare() is False
    assert keys_of(search("opensearch", index)) == [1]


@on_qdrant
def test_labels_that_timed_out_and_arrive_late_are_undone_by_the_next(engine):
    index = engine.create()
    index.upsert([engine.entry(1, labels(allow=["hr"]))])
    write = index._write
    with patch.object(index, "_write", side_effect=Unavailable("Logged.")) as late, pytest.raises(Unavailable):
        index.relabel({1: labels(allow=["legal"], deny=["kim"])})
    with patch.object(index, "_write") as later:
        index.relabel({1: labels(allow=["hr"])})
    for call in (*late.call_args_list, *later.call_args_list):
        write(*call.args)
    assert [engine.find(index, has(*test)) for test in (("allow", ["hr"]), ("deny", ["kim"]))] == [[1], []]
