"""Opens collections. All those in one folder share one set of engines, which closes with the last of them."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plait.collection import Collection
from plait.runtime import FolderInUse, running, uses_folder
from plait.sharing.guest import GuestHub
from plait_core.catalog.database import CATALOG_FILE
from plait_core.errors import InvalidSettings, NotFound
from plait_core.settings import Settings, load_settings
from plait_serve.identity.collections import Collections


@dataclass
class _Shared:
    hub: Collections
    settings: Settings
    resources: ExitStack
    users: int = 0


_folders: dict[Path, _Shared] = {}
_folders_lock = threading.Lock()
# Held here, or the garbage collector would close a forgotten collection: in any thread, and under any lock.
_unclosed: set[ExitStack] = set()
_forgotten: deque[ExitStack] = deque()
"""Those whose `Collection` is gone. The next `open` closes them."""


def _enter_folder(settings: Settings) -> _Shared:
    resources = ExitStack()
    try:
        return _Shared(resources.enter_context(running(settings)), settings, resources)
    except FolderInUse:
        return _Shared(resources.enter_context(closing(GuestHub(settings))), settings, resources)


@contextmanager
def shared_hub(settings: Settings) -> Iterator[Collections]:
    if not uses_folder(settings):
        with running(settings) as hub:
            yield hub
        return
    with _folders_lock:
        if settings.data_dir not in _folders:
            _folders[settings.data_dir] = _enter_folder(settings)
        shared = _folders[settings.data_dir]
        if differing := [name for name, value in settings if value != getattr(shared.settings, name)]:
            raise InvalidSettings(
                f"{settings.data_dir} is already open in this process with another {' and '.join(differing)}.",
                hint="Open it with the same settings, or close it first.",
            )
        shared.users += 1
    try:
        yield shared.hub
    finally:
        with _folders_lock:
            shared.users -= 1
            if not shared.users:
                _folders.pop(settings.data_dir).resources.close()


def close_all() -> None:
    """Workers must leave native code before the interpreter is torn down."""
    for shared in list(_folders.values()):
        shared.resources.close()
    for resources in list(_unclosed):
        resources.close()


def open(
    path: str | os.PathLike[str] | None = None,
    collection: str = "default",
    model: str | os.PathLike[str] | None = None,
    *,
    create: bool = True,
    **settings: Any,
) -> Collection:
    """Open a collection in the folder `path`, or on the servers that the settings name.

    `model` is for a new collection, and an existing one with another model is refused. Other keyword
    arguments are settings, and override the `PLAIT_` environment variables.
    """
    return open_with(load_settings(**{"data_dir": path, **settings}), collection, model, create=create)


def resolved(settings: Settings) -> Settings:
    """With one spelling for each folder, which a later change of directory does not move."""
    if settings.data_dir.parts[:1] in (("http:",), ("https:",)):
        raise InvalidSettings("That is a URL, not a folder.", hint="Use plait.connect, or --url.")
    return settings.model_copy(update={"data_dir": settings.data_dir.expanduser().resolve()})


def check_data_exists(settings: Settings) -> None:
    if not settings.database_url and not (settings.data_dir / CATALOG_FILE).exists():
        hint = "Name its folder with --data or PLAIT_DATA_DIR, or ingest something first."
        raise NotFound(f"There is no Plait data in {settings.data_dir}.", value=str(settings.data_dir), hint=hint)


def open_with(settings: Settings, collection: str, model: str | os.PathLike[str] | None, *, create: bool) -> Collection:
    with suppress(IndexError):
        while True:
            _forgotten.popleft().close()
    settings = resolved(settings)
    if not create:
        check_data_exists(settings)
    with ExitStack() as resources:
        hub = resources.enter_context(shared_hub(settings))
        service = hub.collection(collection, create=create, model=None if model is None else os.fspath(model))
        _unclosed.add(kept := resources.pop_all())
        kept.callback(_unclosed.discard, kept)
        opened = Collection(collection, service, hub.operations, hub.audit, settings, kept.close)
        weakref.finalize(opened, _forgotten.append, kept).atexit = False
        return opened
