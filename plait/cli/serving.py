"""`plait serve`, `plait login` and `plait keys`."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from plait.cli import output
from plait.cli.app import Tenant, app, command
from plait.cli.logs import log_as_service
from plait.cli.target import Target
from plait_core.catalog.database import Database
from plait_core.catalog.keys import ApiKey, all_keys
from plait_core.errors import InvalidInput
from plait_core.settings.http import is_loopback
from plait_serve.identity.grants import EVERYTHING, Grant
from plait_serve.identity.keyring import KeyRequest, Keyring, id_of
from plait_serve.identity.sessions import LINK_MINUTES, Sessions

if TYPE_CHECKING:
    from plait.client_keys import RemoteKeyring
    from plait_serve.http.gate import Api

log = logging.getLogger("plait")
keys = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Create, list and revoke API keys.")
app.add_typer(keys, name="keys")


@command(
    "serve",
    refuses=["--url", "--key", "--collection"],
    because="this is the server of every collection, at the address that --host and --port give",
)
def serve(
    target: Target,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
) -> None:
    """Serve the web page and every collection over HTTP. Requests need a key: see `plait keys create`."""
    from plait.serving import open_api
    from plait_serve.http.server import Server, listen, url_of, warm

    # uvicorn sends the signal again once it has stopped, and the engines must still be closed after that.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log_as_service(target.settings)
    with suppress(KeyboardInterrupt), listen(host, port) as listener, open_api(target.settings) as api:
        warm(api)
        server, url = Server(api), url_of(listener)
        if not (local := is_loopback(listener.getsockname()[0])):
            log.warning("This is plain HTTP. Put a TLS proxy before it, or keys travel in clear.")
        log.info("Serving on %s", url)
        link = _first_link(api, url) if local else None
        if target.json:
            output.print_json({"url": url, **({"sign_in": link} if link else {})})
        elif link:
            print(f"\nOpen the page as the operator. This link works once, within {LINK_MINUTES} minutes:\n  {link}\n")
        if not link:
            log.info("For a link that signs the operator in to the page, run: plait login")
        sys.stdout.flush()
        server.run([listener])


def _first_link(api: "Api", url: str) -> str | None:
    """Output that is no terminal may end in a log, so it gets a link only while there is no other way in."""
    settings = api.settings
    if sys.stdout.isatty() or not (settings.public_url or settings.oidc_issuer or all_keys(api.database)):
        return api.authenticator.sessions.new_link(settings.public_url or url).link
    return None


@command("login", refuses=["--collection"], because="the operator signs in to every collection")
def login(
    target: Target,
    port: Annotated[int, typer.Option(min=1, max=65535, help="That of `plait serve`, on this machine.")] = 8000,
) -> None:
    """Print a link that signs the operator in to the web page, once. PLAIT_PUBLIC_URL gives it another address."""
    if target.server:
        hint = "Run this where the server runs, or sign in to the page with a key."
        raise InvalidInput("A link is made in the catalog, and not through a server.", hint=hint)
    settings = target.local_settings()
    with closing(Database(settings)) as database:
        link = Sessions(database, settings).new_link(settings.public_url or f"http://127.0.0.1:{port}")
    target.show(link, lambda made: print(made.link))


@contextmanager
def _keyring(target: Target, *, create: bool = False) -> Iterator["Keyring | RemoteKeyring"]:
    if url := target.server:
        from plait.client_keys import RemoteKeyring

        with closing(RemoteKeyring(url, target.key)) as remote:
            yield remote
        return
    settings = target.local_settings(create=create)
    # Unlike the indexes, the catalog can be used beside the process that holds the folder.
    with closing(Database(settings)) as database:
        yield Keyring(database, settings, Grant(EVERYTHING))


@command("create", keys)
def create_key(
    target: Target,
    scope: Annotated[
        list[str], typer.Option(help="search, write, admin or operator, and impersonate beside any. Repeat for more.")
    ],
    principals: Annotated[list[str] | None, typer.Option("--as", help="A principal that it reads as.")] = None,
    tenant: Tenant = None,
    prefix: Annotated[str | None, typer.Option(help="Limit it to ids that start with this.")] = None,
    expires: Annotated[str | None, typer.Option(help="A date or time in UTC, such as 2030-01-31.")] = None,
    name: Annotated[str, typer.Option(help="A label for `plait keys list`.")] = "",
) -> None:
    """Create a key, and print it. It is shown only this once. Each --collection adds to those it is limited to."""
    fields = {
        "name": name,
        "scopes": list(dict.fromkeys(part.strip() for each in scope for part in each.split(","))),
        "principals": principals,
        "tenant": tenant,
        "collections": target.named_collections or None,
        "prefix": prefix,
        "expires_at": expires,
    }
    request = KeyRequest.parse({field: value for field, value in fields.items() if value is not None})
    with _keyring(target, create=True) as keyring:
        target.show(keyring.create(request), lambda created: print(created.key))


@command("list", keys, refuses=["--collection"], because="this lists the keys of every collection")
def list_keys(target: Target) -> None:
    """List keys, without their secrets."""
    with _keyring(target) as keyring:
        target.show({"keys": keyring.all()}, lambda found: _print_keys(found["keys"]))


@command("revoke", keys, refuses=["--collection"], because="a key is revoked for every collection")
def revoke_key(target: Target, id: Annotated[str, typer.Argument(help="A key's id, or the key itself.")]) -> None:
    """Revoke a key. It holds at once, on every server."""
    with _keyring(target) as keyring:
        target.show(keyring.revoke(id_of(id)), lambda key: output.say(f"Revoked {key.id}."))


def _state(key: ApiKey) -> str:
    ends = key.rights.expires_at
    if key.revoked_at:
        return "revoked"
    return "active" if ends is None else "expired" if ends <= datetime.now(UTC) else f"until {ends:%Y-%m-%d}"


def _print_keys(found: list[ApiKey]) -> None:
    rows = [
        [
            key.id,
            key.name or "-",
            _state(key),
            ",".join(key.rights.scopes),
            key.rights.tenant,
            ",".join(key.rights.principals) or "-",
            ",".join(key.rights.collections or ["all"]),
            key.rights.prefix or "-",
        ]
        for key in found
    ]
    output.print_table([["id", "name", "state", "scopes", "tenant", "as", "collections", "prefix"], *rows])
