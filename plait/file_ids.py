"""Reads local files for `add_files`, keeping each from taking another's id or defying an access file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from plait.backend import Backend
from plait_core.access import DEFAULT_TENANT, Access, Owner
from plait_core.catalog.rows import batched
from plait_core.documents import Document
from plait_core.errors import Conflict, shown
from plait_core.reports import Problem, StoredDocument
from plait_core.requests import MAX_PAGE, ListRequest
from plait_core.validation import MAX_NAME_LENGTH
from plait_ingest.files import JSON_LINES, FoundFile, Reading, find_files, holds_many, read_file
from plait_ingest.readers.finding import storable
from plait_ingest.readers.restrictions import Restriction, Restrictions
from plait_ingest.readers.table_rows import repeated_id

RESTRICTED = "restricted_by_access_file"
_LONGEST_URL = 2048


@dataclass
class _Holder:
    """Who holds an id: the stored document, with what this call has sent for it."""

    access: Access | None = None
    sources: dict[str | None, str | None] = field(default_factory=dict)
    """By version."""


def _path_of(source: str | None) -> Path | None:
    parts = urlsplit(source or "")
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


def _still_there(source: str | None) -> bool:
    path = _path_of(source)
    return os.path.exists(path) if path else source is not None  # noqa: PTH110 - pathlib's may raise.


def _access_of(stored: StoredDocument) -> Access:
    required = frozenset(map(frozenset, stored.require or ()))
    return Access(frozenset(stored.allow or ()), frozenset(stored.deny or ()), required)


def documents_in(
    paths: Iterable[str | os.PathLike[str]], reading: Reading, backend: Backend
) -> Iterator[Document | Problem]:
    """The documents of the files and folders, and a problem for each that may not be written."""
    return _Intake(list(paths), reading, backend).documents()


class _Intake:
    def __init__(self, paths: Sequence[str | os.PathLike[str]], reading: Reading, backend: Backend) -> None:
        self._paths = paths
        named = (path for path in paths if path and isinstance(path, str | os.PathLike))
        self._roots = {Path(os.path.realpath(Path(path).expanduser())) for path in named}
        self._reading = reading
        self._backend = backend
        self._tenant: str = reading.defaults.get("tenant", DEFAULT_TENANT)
        self._restrictions = Restrictions()
        self._holders: dict[str, _Holder] = {}
        self._row_files: dict[tuple[str, str | None], Path] = {}

    def documents(self) -> Iterator[Document | Problem]:
        for batch in batched(find_files(self._paths), MAX_PAGE // 4):
            singles = [each for each in batch if isinstance(each, FoundFile) and not self._holds_many(each)]
            kept_ids = self._stored_ids(singles)
            for each in batch:
                if isinstance(each, Problem):
                    yield each
                elif self._holds_many(each):
                    yield from self._many(each)
                else:
                    yield from self._single(replace(each, id=kept_ids.get(each, each.id)))

    def _holds_many(self, file: FoundFile) -> bool:
        return holds_many(file.path.name, self._reading)

    def _stored(self, tenant: str, **selection: list[str]) -> Iterator[StoredDocument]:
        after = None
        while any(selection.values()):
            request = ListRequest.parse({**selection, "all_versions": True, "limit": MAX_PAGE, "after": after})
            page = self._backend.list(Owner(tenant), request)
            yield from page.documents
            if (after := page.next) is None:
                return

    def _load(self, ids: Iterable[str]) -> None:
        new = {name: _Holder() for name in ids if name not in self._holders}
        for stored in self._stored(self._tenant, ids=[name for name in new if len(name) <= MAX_NAME_LENGTH]):
            new[stored.id].access = _access_of(stored)
            new[stored.id].sources[stored.version] = stored.source
        self._holders |= new

    def _stored_ids(self, files: Sequence[FoundFile]) -> dict[FoundFile, str]:
        """A file keeps the id that it got from its path, however it is named this time."""
        by_source = {file.path.resolve().as_uri(): file for file in files}
        kept = {}
        for stored in self._stored(self._tenant, sources=[each for each in by_source if len(each) <= _LONGEST_URL]):
            file = by_source.get(stored.source or "")
            # Any other id came from its rows or its front matter, and holds only while they still give it.
            if file and stored.id.endswith((storable(file.path.name), storable(file.path.resolve().name))):
                kept[file] = stored.id
        self._load(kept.get(file, file.id) for file in files if file.id.strip())
        return kept

    def _single(self, file: FoundFile) -> Iterator[Document | Problem]:
        for item in read_file(file, self._reading):
            if isinstance(item, Problem):
                yield item
                continue
            self._load([item.id])
            holder = self._holders[item.id]
            access = (holder.access or Access()).changed(item)
            conflict = self._path_conflict(item, holder) if item.id == file.id else self._stated_conflict(item, holder)
            if conflict:
                yield Problem(storable(file.path), Conflict.code, conflict)
            elif refusal := _defiance(file, access, self._restrictions.on(file.path)):
                yield refusal
            else:
                # An id's first access in this call stays, so that its other files are all held to the same one.
                holder.access = holder.access or access
                holder.sources[item.version] = item.source
                yield item

    def _path_conflict(self, document: Document, holder: _Holder) -> str | None:
        sources = holder.sources.values()
        other = None if document.source in sources else next(filter(_still_there, sources), None)
        if other:
            return (
                f"Its id {shown(document.id)} belongs to {other}. Ingest a folder above both, or delete that document."
            )
        return self._stated_conflict(document, holder) if document.version or len(sources) > 1 else None

    def _stated_conflict(self, document: Document, holder: _Holder) -> str | None:
        others = {version: source for version, source in holder.sources.items() if source != document.source}
        if holder.access is None or not others:
            return None
        if document.source in holder.sources.values():
            # Access belongs to the id, so one of its files changes it only together with the rest.
            differs = holder.access.changed(document) != holder.access and not all(map(self._is_named, others.values()))
        else:
            differs = holder.access != Access().changed(document)
        if differs:
            return (
                f"Its id {shown(document.id)} belongs to a document with other access. "
                "Give this file another id, or ingest it with that document's access."
            )
        # A write without a version replaces the one in force, whichever that is.
        for version, source in others.items():
            if document.version in (None, version) and self._still_gives(source, document.id, version):
                return f"Its id {shown(document.id)} also stands in {source}. Give each file its own id or version."
        return None

    def _still_gives(self, source: str | None, name: str, version: str | None) -> bool:
        """An old edition is often copied aside, while its first file moves on to the next version."""
        if (path := _path_of(source)) is None or not _still_there(source):
            return _still_there(source)
        items = read_file(FoundFile(path, name), self._reading)
        return any(isinstance(each, Document) and (each.id, each.version) == (name, version) for each in items)

    def _is_named(self, source: str | None) -> bool:
        path = _path_of(source)
        return path is not None and not self._roots.isdisjoint((path, *path.parents))

    def _many(self, file: FoundFile) -> Iterator[Document | Problem]:
        items, restrictions = read_file(file, self._reading), self._restrictions.on(file.path)
        refused = False
        for batch in batched(items, MAX_PAGE if restrictions else 1):
            stored = self._stored_access([each for each in batch if isinstance(each, Document)]) if restrictions else {}
            for item in batch:
                if isinstance(item, Problem):
                    yield item
                elif restrictions and (
                    refusal := _defiance(file, stored.get((item.tenant, item.id), Access()).changed(item), restrictions)
                ):
                    yield from [] if refused else [refusal]
                    refused = True
                else:
                    yield self._unless_repeated(item, file)

    def _stored_access(self, documents: Sequence[Document]) -> dict[tuple[str, str], Access]:
        return {
            (tenant, stored.id): _access_of(stored)
            for tenant in {each.tenant for each in documents}
            for stored in self._stored(tenant, ids=[each.id for each in documents if each.tenant == tenant])
        }

    def _unless_repeated(self, document: Document, file: FoundFile) -> Document | Problem:
        """Two tables often both count their rows from 1."""
        if file.path.suffix.lower() in JSON_LINES:
            return document
        first = self._row_files.setdefault((document.id, document.version), file.path)
        return document if first == file.path else repeated_id(storable(file.path), document, storable(first))


def _defiance(file: FoundFile, access: Access, restrictions: Iterable[Restriction]) -> Problem | None:
    for each in restrictions:
        if not each.permits(access):
            cause = "cannot be read" if each.broken else "allows fewer people than this would"
            message = f"{each.file} {cause}. Use `plait sync`, which applies access files."
            return Problem(storable(file.path), RESTRICTED, message)
    return None
