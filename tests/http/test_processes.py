"""`plait serve`, the command line and Python, as separate processes on one folder."""

import json
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import ANY

import pytest

import plait
from tests.faces import serving
from tests.http.conftest import ids

# With "stuck" it embeds nothing, so that a guest's write is sure to be in flight when it ends.
HOLDER = """
import sys, threading, plait
from plait_core.models.encoder import Encoder
if sys.argv[2] == "stuck":
    Encoder.embed_passages = lambda *_: print("embedding", flush=True) or threading.Event().wait()
docs = plait.open(sys.argv[1])
print("holding", flush=True)
sys.stdin.read()
assert not {"fastapi", "uvicorn"} & sys.modules.keys()
"""
LEAVE = {"id": "leave", "text": "Staff get 25 days off a year.", "allow": ["group:hr"], "metadata": {"year": 2024}}


@contextmanager
def started(*arguments):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def holder(folder, mode="working"):
    with started("-c", HOLDER, folder, mode) as process:
        assert process.stdout.readline() == "holding\n"
        yield process


def cli(*arguments, status=0, **variables):
    command = [sys.executable, "-m", "plait", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == status, done.stderr
    return done.stdout


def found(docs, caller=plait.OWNER, **options):
    return [hit.id for hit in docs.search("holiday", caller=caller, **options).hits]


@pytest.mark.slow
def test_a_guest_can_do_everything_and_outlives_the_holder(tmp_path, ask):
    folder = tmp_path / ("long" * 30)
    with holder(folder) as process, plait.open(folder) as docs, serving(folder) as server:
        assert stat.S_IMODE((folder / "plait.sock").stat().st_mode) == 0o600
        assert docs.add([LEAVE, {"id": "gone", "text": "x", "tenant": "t"}]).indexed == 2
        assert found(docs, plait.Caller(["group:hr"]), filter={"year": {"$in": {2024}}}) == ["leave"]
        assert docs.set_access("leave", deny=["user:kim"]).updated == 1
        assert found(docs, plait.Caller(["group:hr", "user:kim"])) == []
        assert docs.get("leave", caller=plait.OWNER).allow == ["group:hr"]
        assert [each.id for each in docs.list(caller=plait.OWNER, tenant="t").documents] == ["gone"]
        assert docs.context("holiday", caller=plait.OWNER).text.endswith(LEAVE["text"])
        assert (docs.delete(["gone"], tenant="t").deleted, docs.retry().pending, docs.status().documents) == (1, 0, 1)
        with pytest.raises(plait.NotFound, match="no document 'missing'"):
            docs.set_access("missing", allow=[])
        with pytest.raises(plait.InvalidFilter):
            found(docs, filter={"year": float("nan")})
        with server.connect("operator", collection="second") as remote:
            assert (remote.add([LEAVE]).indexed, found(remote)) == (1, ["leave"])
        assert ask(server, server.key("operator"), "DELETE", "/v1/collections/second").status_code == 200

        with server.connect("write") as remote, ThreadPoolExecutor(2) as pool:

            def search_until_it_has_gone(through):
                while process.poll() is None:
                    assert found(through) == ["leave"]
                return found(through)

            searches = pool.map(search_until_it_has_gone, [docs, remote])
            process.stdin.close()
            assert list(searches) == [["leave"], ["leave"]]
        assert process.returncode == 0
    assert not (folder / "plait.sock").exists()


def test_a_write_in_flight_survives_the_holder_being_killed(tmp_path):
    with holder(tmp_path, "stuck") as process, plait.open(tmp_path) as docs, ThreadPoolExecutor(1) as pool:
        adding = pool.submit(docs.add, [LEAVE])
        adding.add_done_callback(lambda _: process.kill())  # Or a write that fails leaves the next line waiting.
        assert process.stdout.readline() == "embedding\n"
        process.kill()
        assert (adding.result().indexed, adding.result().failures) == (1, [])
        assert found(docs) == ["leave"]
        assert json.loads(cli("status", "--data", tmp_path, "--json"))["documents"] == 1


@pytest.mark.slow
def test_the_command_line_works_beside_a_server_that_ingests(tmp_path, ask):
    data = ("--data", tmp_path / "data")
    with started("-m", "plait", "serve", "--port", 0, "--json", *data) as process:
        server = SimpleNamespace(**json.loads(process.stdout.readline()))
        assert server.url.startswith("http://127.0.0.1:")
        (admin,) = cli("keys", "create", "--scope", "admin", *data).splitlines()
        remote = {"PLAIT_URL": server.url, "PLAIT_KEY": admin}
        (reader,) = cli("keys", "create", "--scope", "search", "--as", "group:hr", "-c", "default", **remote).split()

        with plait.connect(server.url, key=admin) as docs, ThreadPoolExecutor(1) as pool:
            docs.add([LEAVE])
            searching = pool.submit(cli, "search", "holiday", "--as", "group:hr", "--json", *data)
            written = 1
            while not searching.done():
                written += docs.add({"id": f"{written}-{n}", "text": f"note {written} {n}"} for n in range(5)).added
            status = docs.status()
            assert (status.documents, status.passages, status.pending) == (written, written, 0)

        answer = ask(server, reader, "POST", "/v1/collections/default/search", {"query": "holiday"})
        assert ids(answer) == ["leave"]
        same = answer.json() | {"search_id": ANY}
        assert json.loads(searching.result()) == same
        assert json.loads(cli("search", "holiday", "--json", "--url", server.url, "--key", reader)) == same

        cli("keys", "revoke", reader, **remote)
        assert ask(server, reader, "GET", "/v1/me").status_code == 401
        rows = [line.split() for line in cli("keys", "list", *data).splitlines()[1:]]
        assert [row[2:4] + row[5:7] for row in rows] == [
            ["active", "admin", "-", "all"],
            ["revoked", "search", "group:hr", "default"],
        ]
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    assert not (tmp_path / "data" / "plait.sock").exists()
