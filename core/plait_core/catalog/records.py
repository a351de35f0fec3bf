"""A stored document with its versions, and the rules by which a write changes it."""

from dataclasses import dataclass, field, replace
from typing import Any

import orjson
from pydantic_core import from_json

from plait_core import clock
from plait_core.access import Access
from plait_core.analysis.languages import detect_language
from plait_core.clock import ALWAYS, NEVER
from plait_core.documents import Document, State
from plait_core.errors import Conflict, shown
from plait_core.metadata import DAY

UNLABELLED = ""


@dataclass
class Version:
    label: str
    position: int
    """The order of arrival, which decides between versions of the same date."""
    state: State
    valid_from: int
    valid_to: int = field(compare=False)
    updated_at: int = field(compare=False)
    content_hash: str
    size: int
    language: str | None
    source: str | None
    sync_stamp: str | None
    url: str | None
    metadata: str
    title: str
    text: str | None = field(default=None, compare=False)
    """None unless it was asked for, or has just been written."""

    @property
    def period(self) -> tuple[int, int]:
        return self.valid_from, self.valid_to

    @property
    def contents(self) -> str | None:
        """Changes exactly when the version's passages must be made again. None if it has none."""
        return f"{self.content_hash}:{self.language}" if self.state == "published" else None

    @property
    def filterable(self) -> dict[str, Any]:
        return filterable(from_json(self.metadata), self.language)


def language_of(document: Document) -> str | None:
    return document.language or detect_language(f"{document.title} {document.text}")


def filterable(metadata: dict[str, Any], language: str | None) -> dict[str, Any]:
    """What filters see: the metadata, and the language unless the metadata has its own."""
    return {"language": language, **metadata}


@dataclass
class Record:
    key: int
    tenant: str
    id: str
    revision: int = 0
    sync_root: str | None = None
    access_file: str | None = None
    access: Access = field(default_factory=Access)
    versions: dict[str, Version] = field(default_factory=dict)

    def in_force(self, moment: int) -> Version | None:
        published = (version for version in self.versions.values() if version.state == "published")
        return next((each for each in published if each.valid_from <= moment < each.valid_to), None)

    def in_force_or_latest(self, moment: int) -> Version:
        return self.in_force(moment) or max(self.versions.values(), key=lambda version: version.position)

    def history(self) -> list[Version]:
        return sorted(self.versions.values(), key=lambda version: (version.valid_from, version.position))

    @property
    def contents(self) -> dict[str, str]:
        return {label: version.contents for label, version in self.versions.items() if version.contents}

    def holds(self, contents: dict[str, str]) -> bool:
        """Whether none of these texts has been replaced or withdrawn."""
        return contents.items() <= self.contents.items()

    def copy(self) -> "Record":
        return replace(self, versions={label: replace(version) for label, version in self.versions.items()})

    def write(self, document: Document, language: str | None, now: int) -> None:
        """`language` is what `language_of` gives."""
        current = self.in_force(now)
        label = document.version or (current.label if current else UNLABELLED)
        old = self.versions.get(label)
        new = self._version_from(document, language, label, old, now)
        if new != old:
            self.versions[label] = new
            self._end_periods()
        access = self.access.changed(document)
        if document.synced:  # A sync works access out for the whole document, and always sends all of it.
            self.access = access
            self.sync_root, self.access_file = document.synced.root, document.synced.access_file
            return
        if label and not document.version and self.in_force(now) is not self.versions[label]:
            # Sent again, the same write would overwrite the next version in force, and so on through them all.
            raise Conflict(
                f"With no label it would replace version {shown(label)}, and take that out of force.",
                value=self.id,
                hint=f"Give it a `version` of its own, or {shown(label)} to replace that one.",
            )
        self.access = access if self._is_newest(self.versions[label], document, now) else self.access.narrowed(access)

    def _is_newest(self, version: Version, document: Document, now: int) -> bool:
        """Access covers every version, so a draft, an old edition or a future one must not open the others."""
        if len(self.versions) == 1:
            return True
        if self.in_force(now) is not version or version.valid_to != NEVER:
            return False
        # An edition dated before an undated one was written displaces it, yet may well be the older.
        return not document.valid_from or not any(
            other.period == (ALWAYS, version.valid_from) and version.valid_from + DAY < other.updated_at
            for other in self.versions.values()
        )

    def _version_from(
        self, document: Document, language: str | None, label: str, old: Version | None, now: int
    ) -> Version:
        if document.valid_from:
            valid_from = clock.to_millis(document.valid_from)
        elif old and document.synced and old.valid_from != ALWAYS:
            # The file is the whole truth, so a date that it no longer gives holds only where it orders versions.
            valid_from = min(old.valid_from, now) if len(self.versions) > 1 else ALWAYS
        elif old and (old.state == "published" or document.state != "published" or old.valid_from != ALWAYS):
            valid_from = old.valid_from
        else:
            # With no date, a version takes over when it is published, and the first has always held.
            takes_over = document.state == "published" and self.contents.keys() - {label}
            valid_from = now if takes_over else ALWAYS
        content_hash = document.content_hash
        keeps_language = not (document.language or document.synced) and old and old.content_hash == content_hash
        return Version(
            label=label,
            position=old.position if old else max((v.position for v in self.versions.values()), default=0) + 1,
            state=document.state,
            valid_from=valid_from,
            valid_to=NEVER,
            updated_at=now,
            content_hash=content_hash,
            size=len(document.text),
            language=old.language if old and keeps_language else language,
            source=document.source,
            sync_stamp=document.synced.stamp if document.synced else None,
            url=document.url,
            metadata=orjson.dumps(document.metadata, option=orjson.OPT_SORT_KEYS).decode(),
            title=document.title,
            text=document.text,
        )

    def remove(self, label: str) -> None:
        self.versions.pop(label, None)
        self._end_periods()

    def _end_periods(self) -> None:
        """A version ends where the next published one begins."""
        end = NEVER
        for version in reversed(self.history()):
            version.valid_to = end if version.state == "published" else NEVER
            if version.state == "published":
                end = version.valid_from
