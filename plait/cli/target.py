"""Where a command's data is, and how its result is shown."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from plait.cli import output
from plait.collection import Collection
from plait.opening import check_data_exists, open_with, resolved, shared_hub
from plait.operating import Operations
from plait_core.audit import AuditBackend
from plait_core.errors import InvalidInput
from plait_core.settings import Settings, load_settings

if TYPE_CHECKING:
    from plait.client_session import Session

FLAGS = {"data": "--data", "named_collections": "--collection", "url": "--url", "key": "--key"}
_SERVER_SETTINGS = ("database_url", "qdrant_url", "opensearch_url", "broker_url")

DataOption = Annotated[
    Path | None,
    typer.Option("--data", help="The data folder. [default: ./plait-data]", envvar="PLAIT_DATA_DIR"),
]


@dataclass(frozen=True)
class Target:
    """The options that every command takes."""

    data: DataOption = None
    named_collections: Annotated[
        list[str] | None,
        typer.Option("--collection", "-c", envvar="PLAIT_COLLECTION", help="The collection. [default: default]"),
    ] = None
    url: Annotated[str | None, typer.Option(envvar="PLAIT_URL", help="A Plait server, in place of a folder.")] = None
    key: Annotated[
        str | None, typer.Option(help="The server's key. Prefer PLAIT_KEY: other users can see a command line.")
    ] = field(default=None, repr=False)
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False
    typed: frozenset[str] = frozenset()
    """Which of `FLAGS` are on the command line. A variable is set for many commands, and may not apply to this one."""

    def refuse(self, flags: Iterable[str], because: str) -> None:
        for flag in flags:
            if flag in self.typed:
                raise InvalidInput(f"{flag} does not apply here: {because}.", value=flag, hint="Leave it out.")

    def check(self) -> None:
        if {"--data", "--url"} <= self.typed and self.url:
            raise InvalidInput("--data and --url name two places.", hint="Give one of them.")
        if "--key" in self.typed and not self.server:
            raise InvalidInput("--key is for a server, and none is in use.", hint="Add --url, or leave it out.")

    @property
    def settings(self) -> Settings:
        return load_settings(data_dir=self.data)

    @property
    def collection(self) -> str:
        first, *others = self.named_collections or ["default"]
        if others:
            raise InvalidInput("This command takes one collection.", hint="Give --collection once.")
        return first

    @property
    def server(self) -> str | None:
        """The server's URL, unless a folder is meant. An option wins over a variable, and else the folder does."""
        return self.url if self.data is None or "--url" in self.typed else None

    @property
    def uses_servers(self) -> bool:
        settings = self.settings
        return bool(self.server) or any(getattr(settings, name) for name in _SERVER_SETTINGS)

    def open(self, *, create: bool = False, model: str | None = None) -> Collection:
        if url := self.server:
            from plait.client import connect

            return connect(url, self.key, self.collection, model, create=create)
        return open_with(self.settings, self.collection, model, create=create)

    @contextmanager
    def scratch(self, model: str | None = None) -> Iterator[Collection]:
        """An empty collection on the embedded engines, which is gone afterwards."""
        with tempfile.TemporaryDirectory() as folder:
            settings = self.settings.model_copy(update={"data_dir": Path(folder), **dict.fromkeys(_SERVER_SETTINGS)})
            with open_with(settings, self.collection, model, create=True) as docs:
                yield docs

    def local_settings(self, *, create: bool = False) -> Settings:
        """Unless it is to `create` them, the data must exist."""
        settings = resolved(self.settings)
        if not create:
            check_data_exists(settings)
        return settings

    def _session(self, url: str) -> AbstractContextManager["Session"]:
        from plait.client_session import DEFAULT_TIMEOUT, Session

        return closing(Session(url, self.key, DEFAULT_TIMEOUT))

    @contextmanager
    def operations(self, *, create: bool = False) -> Iterator[Operations]:
        """For commands that need no collection."""
        if url := self.server:
            from plait.client_operations import HttpOperations

            with self._session(url) as session:
                yield Operations(lambda: nullcontext(HttpOperations(session)), None)
        else:
            with shared_hub(self.local_settings(create=create)) as hub:
                yield Operations(lambda: nullcontext(hub.operations), None)

    @contextmanager
    def audit_log(self) -> Iterator[AuditBackend]:
        if url := self.server:
            from plait.client_audit import HttpAudit

            with self._session(url) as session:
                yield HttpAudit(session)
        else:
            with shared_hub(self.local_settings()) as hub:
                yield hub.audit

    def show(self, result: Any, as_text: Callable[[Any], None]) -> None:
        (output.print_json if self.json else as_text)(result)
