"""The audit log in the Python API."""

import os
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import Any

from plait_core.audit import Action, AuditBackend, AuditPage, AuditRequest
from plait_core.backups.files import LocalFile
from plait_serve.audit_export import Exporter, ExportFormat, export_format


def write_export(backend: AuditBackend, request: AuditRequest, file: str | os.PathLike[str], format: str | None) -> int:
    """The file is private to its owner, and appears only once it is whole. Gives the number of records."""
    target = Path(file).resolve()
    exporter = Exporter(backend, request, export_format(format or ("csv" if target.suffix.lower() == ".csv" else None)))
    with LocalFile(target).writing() as stream:
        stream.writelines(exporter)
    return exporter.count


class Auditing(ABC):
    name: str

    @abstractmethod
    def _auditing(self) -> AbstractContextManager[AuditBackend]: ...

    def audit(
        self,
        /,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        actor: str | None = None,
        principal: str | None = None,
        action: Action | None = None,
        document: str | None = None,
        **options: Any,
    ) -> AuditPage:
        """A page of this collection's audit log, newest first. `options` are `tenant`, `after` and `limit`.

        `collection=None` takes in all collections, and the acts that belong to none, such as those on keys.
        """
        named = {"actor": actor, "principal": principal, "action": action, "document": document}
        request = AuditRequest.of({"collection": self.name, "since": since, "until": until, **named, **options})
        with self._auditing() as backend:
            return backend.page(request)

    def export_audit(
        self, /, file: str | os.PathLike[str], *, format: ExportFormat | None = None, **filters: Any
    ) -> int:
        """Write all the records that `audit` would find as JSON Lines, or to a `.csv` as CSV. Gives their number."""
        with self._auditing() as backend:
            return write_export(backend, AuditRequest.of({"collection": self.name, **filters}), file, format)
