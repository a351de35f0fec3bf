"""`plait mcp`."""

import os
import signal
import sys
from typing import Annotated, TextIO

import typer

from plait.cli.app import Tenant, command
from plait.cli.target import Target
from plait_core.access import OWNER, Caller
from plait_core.errors import InvalidInput


def _take_standard_output() -> TextIO:
    """The only way left to it. What a library or a child process prints goes to standard error from now on."""
    taken = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8", newline="\n")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return taken


@command("mcp")
def mcp(
    target: Target,
    principals: Annotated[
        list[str] | None, typer.Option("--as", help="The agent reads as a caller who holds this principal.")
    ] = None,
    owner: Annotated[
        bool, typer.Option("--owner", help="The agent reads everything, or with --url all that the key may.")
    ] = False,
    tenant: Tenant = None,
) -> None:
    """Serve the tools `search` and `fetch` to an agent, by MCP over standard input and output."""
    if target.json:
        raise typer.BadParameter("standard output is for the protocol alone.", param_hint="--json")
    if owner == bool(principals):
        hint = "Give either --as PRINCIPAL, or --owner to let it read everything."
        raise InvalidInput("Say whom the agent reads as.", hint=hint)

    import asyncio

    from plait_serve.agents.tools import Library
    from plait_serve.agents.transports import serve_stdio

    with _take_standard_output() as output, target.open() as docs:
        caller = Caller(principals, tenant or docs.tenant) if principals else OWNER
        library = Library(
            search=lambda fields: asyncio.to_thread(docs.search, **fields, caller=caller, tenant=tenant),
            get=lambda fields: asyncio.to_thread(docs.get, **fields, caller=caller, tenant=tenant),
        )
        # The SDK reads its input in a thread that cannot be interrupted, so Ctrl+C would wait for the next line.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.run(serve_stdio(library, output))
