"""`plait mcp` and the examples, as processes of their own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.agents.clients import answer, found, refusal
from tests.agents.conftest import PUBLIC

pytestmark = [pytest.mark.slow, pytest.mark.anyio]
EXAMPLES = Path(__file__).parents[3] / "examples"
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
NOISY = """
import os, plait.cli
from plait.cli.target import Target

def noisily(target, open=Target.open):
    print("from Python")
    os.write(1, b"from native code")
    return open(target)

Target.open = noisily
plait.cli.main()
"""


def over_stdio(*options, mode="auto", **variables):
    arguments = ["-m", "plait", "mcp", *map(str, options)]
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env=os.environ | variables), mode=mode)


def python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, input="", env=os.environ | variables, timeout=600)


async def test_the_official_client_searches_a_folder_as_a_caller(served):
    async with over_stdio("--data", served.api.settings.data_dir, "--as", "user:ana") as client:
        assert await found(client) == PUBLIC
        assert "🎈" in (await answer(client, "fetch", id="all/drill"))["text"]
        missing = await refusal(client, "fetch", id="hr/none")
        assert await refusal(client, "fetch", id="hr/bonus") == missing.replace("none", "bonus")
        assert "has no field 'caller'" in await refusal(client, "search", query="staff", caller="group:hr")


async def test_it_searches_a_server_as_a_caller(served):
    key = served.key("impersonate")
    async with over_stdio("--url", served.url, "--as", "group:hr", mode="legacy", PLAIT_KEY=key) as client:
        assert await found(client) == [*PUBLIC, "hr/bonus"]


async def test_the_owner_reads_one_tenant(served):
    async with over_stdio("--data", served.api.settings.data_dir, "--owner", "--tenant", "acme") as client:
        assert await found(client) == ["acme/plan"]


@pytest.mark.parametrize("interrupted", [False, True])
def test_standard_output_holds_only_the_protocol_until_the_end(served, interrupted):
    command = [sys.executable, "-uc", NOISY, "mcp", "--owner", "--data", served.api.settings.data_dir]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        server.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}).encode() + b"\n"
        )
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "plait"
        if interrupted:
            server.send_signal(signal.SIGINT)
            server.wait(120)
        rest, errors = server.communicate(timeout=120)
    assert (rest, server.returncode) == (b"", -signal.SIGINT if interrupted else 0)
    assert b"from Python" in errors and b"from native code" in errors


def test_a_missing_folder_is_said_on_standard_error(tmp_path):
    result = python("-m", "plait", "mcp", "--owner", "--data", tmp_path / "none")
    assert (result.returncode, result.stdout) == (1, "")
    assert "There is no Plait data" in result.stderr


def test_no_other_command_imports_the_sdk_or_a_framework():
    loaded = python("-c", "import sys, plait.cli, plait_serve.http.app; print(*sys.modules)").stdout.split()
    assert "plait.cli.agents" in loaded and not {"mcp", "langchain_core", "llama_index"} & set(loaded)


@pytest.mark.parametrize(
    ("example", "line"),
    [
        ("mcp_search", "The annual bonus is 8% of salary. [Bonus plan]"),
        ("langchain_retriever", "Staff get 28 days of paid leave a year. [Annual leave]"),
        ("llamaindex_retriever", "Staff get 28 days of paid leave a year. [Annual leave]"),
    ],
)
def test_the_examples_on_a_folder(example, line):
    result = python(EXAMPLES / f"{example}.py")
    assert result.returncode == 0, result.stderr
    assert [each for each in result.stdout.splitlines() if each.endswith("]")] == [line]


def test_the_example_of_the_async_client(served):
    result = python(EXAMPLES / "async_client.py", served.url, PLAIT_KEY=served.key("write", "impersonate"))
    assert result.stdout == "HR finds: Bonus plan, Annual leave\nA rigger finds: Annual leave\n", result.stderr
