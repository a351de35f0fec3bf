"""Where backups and exports lie: at a path on this machine, or by name in the place that `PLAIT_BACKUP_URL` gives."""

import errno
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from plait_core.disk import DiskFull, sync
from plait_core.errors import Conflict, EngineError, InvalidInput, InvalidSettings, NotFound, PlaitError, shown
from plait_core.operations.backup import FILE_NAME
from plait_core.settings import Settings

TRANSFER_PREFIX = "transfer-"
"""Of files that are only on their way between a caller and a worker."""
_PARTIAL = re.compile(r"\.plait-[0-9a-f]+-[0-9a-f]{8}\.partial")
_ABANDONED_SECONDS = 86_400


@contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise NotFound(f"{shown(place, 300)} is missing, or its folder is.", hint="Check the name.") from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f"The disk is too full for {shown(place, 300)}.", hint="Make room, and try again.") from None
        message = f"{shown(place, 300)} cannot be used: {str(error.strerror or error).rstrip('.')}."
        raise EngineError(message, hint="Check the place, and the right to use it.") from error


def _partial_name(writer: str) -> str:
    # A worker that was taken for dead may still be writing, so no two attempts share a name.
    return f".plait-{writer}-{secrets.token_hex(4)}.partial"


@dataclass(frozen=True)
class LocalFile:
    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    @contextmanager
    def reading(self) -> Iterator[BinaryIO]:
        with _explained(self.name):
            self._refuse_special()
            with self.path.open("rb") as stream:
                yield stream

    def _refuse_special(self) -> None:
        if self.path.exists() and not self.path.is_file():
            raise InvalidInput(f"{shown(self.name, 300)} is not a plain file.", hint="Name a file.")

    def size(self) -> int:
        with _explained(self.name):
            return self.path.stat().st_size

    @contextmanager
    def writing(self, writer: str = "0") -> Iterator[BinaryIO]:
        """The file gets its name only once it is whole and on disk. `writer` clears up its own earlier attempts."""
        folder = self.path.parent
        partial = folder / _partial_name(writer)
        with _explained(self.name):
            self._refuse_special()
            for earlier in folder.glob(f".plait-{writer}-*.partial") if writer != "0" else ():
                earlier.unlink(missing_ok=True)
            try:
                with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
                    yield stream
                    stream.flush()
                    os.fsync(stream.fileno())
                partial.replace(self.path)
            except BaseException:
                with suppress(OSError):
                    partial.unlink()
                raise
        with suppress(OSError):  # Some file systems cannot sync a folder.
            sync(folder)

    def remove(self) -> None:
        with _explained(self.name):
            self.path.unlink()


@dataclass(frozen=True)
class RemoteFile:
    system: Any
    folder: str
    name: str

    @property
    def _path(self) -> str:
        return f"{self.folder}/{self.name}"

    def exists(self) -> bool:
        with _explained(self.name):
            return bool(self.system.exists(self._path))

    @contextmanager
    def reading(self) -> Iterator[BinaryIO]:
        with _explained(self.name), self.system.open(self._path, "rb") as stream:
            yield stream

    def size(self) -> int:
        with _explained(self.name):
            return int(self.system.size(self._path))

    @contextmanager
    def writing(self, writer: str = "0") -> Iterator[BinaryIO]:
        partial = f"{self.folder}/{_partial_name(writer)}"
        with _explained(self.name):
            try:
                with self.system.open(partial, "wb") as stream:
                    yield stream
                self.system.mv(partial, self._path)
            except BaseException:
                with suppress(Exception):
                    self.system.rm_file(partial)
                raise

    def remove(self) -> None:
        self.size()  # An object store deletes a missing file without a word.
        with _explained(self.name):
            self.system.rm_file(self._path)


File = LocalFile | RemoteFile


@dataclass(frozen=True)
class KeptFile:
    file: str
    bytes: int
    written_at: datetime | None


class Shelf:
    """The folder or bucket that the API and the workers share."""

    def __init__(self, settings: Settings) -> None:
        import fsspec

        if (url := settings.backup_url) is None:
            hint = "Set PLAIT_BACKUP_URL for the server and its workers, to a folder or bucket that they share."
            raise InvalidSettings("The server has no place for backups and exports.", hint=hint)
        try:
            self._system, root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InvalidSettings(f"PLAIT_BACKUP_URL cannot be used: {str(error).rstrip('.')}.") from None
        self._root: str = root.rstrip("/")
        self._folder = Path(root) if "file" in self._system.protocol else None
        if self._folder:
            refuse_data_folder(self._folder, settings)
            with _explained(root):
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def file(self, name: str) -> File:
        check_name(name)
        return LocalFile(self._folder / name) if self._folder else RemoteFile(self._system, self._root, name)

    def _all(self) -> Iterator[KeptFile]:
        with _explained(self._root), suppress(FileNotFoundError):  # A bucket has no empty folders.
            for each in self._system.ls(self._root, detail=True):
                if each["type"] == "file":
                    moment = each.get("mtime") or each.get("LastModified") or each.get("last_modified")
                    moment = datetime.fromtimestamp(moment, UTC) if isinstance(moment, int | float) else moment
                    known = moment if isinstance(moment, datetime) else None
                    yield KeptFile(each["name"].rpartition("/")[2], each["size"], known)

    def kept(self) -> list[KeptFile]:
        return sorted((each for each in self._all() if re.fullmatch(FILE_NAME, each.file)), key=lambda each: each.file)

    def tidy(self) -> None:
        """Remove what killed callers and workers have left, since no purge would reach it."""
        with suppress(PlaitError):
            for each in list(self._all()):
                passing = re.fullmatch(f"{TRANSFER_PREFIX}[0-9a-f]{{32}}", each.file) or _PARTIAL.fullmatch(each.file)
                if passing and each.written_at and time.time() - each.written_at.timestamp() > _ABANDONED_SECONDS:
                    with suppress(OSError):
                        self._system.rm_file(f"{self._root}/{each.file}")


def check_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(FILE_NAME, name):
        hint = "Use up to 200 letters, digits, dots, hyphens and underscores, starting with a letter or digit."
        raise InvalidInput(f"{shown(name)} cannot name a file on the server.", value=name, hint=hint)


def refuse_data_folder(path: Path, settings: Settings) -> None:
    if path.resolve().is_relative_to(settings.data_dir.expanduser().resolve()):
        raise InvalidInput(
            f"{shown(str(path), 300)} is inside the data folder.",
            hint="Choose another place: there it would be lost with the data, and would outlive a purge unseen.",
        )


def file_named(name: str, settings: Settings) -> File:
    """An absolute path is on this machine, and anything else is on the shelf."""
    if Path(name).is_absolute():
        return LocalFile(Path(name))
    shelf = Shelf(settings)
    shelf.tidy()
    return shelf.file(name)


def refuse_existing(file: File, may_replace: bool) -> None:
    if not may_replace and file.exists():
        raise Conflict(f"{shown(file.name, 300)} exists.", hint="Choose another name, or give --overwrite.")
