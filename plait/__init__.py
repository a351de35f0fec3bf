"""Permission-aware hybrid search."""

import atexit
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

# A name is imported on first use, so nobody waits for an HTTP library that they do not need, and the command line can
# prepare for the slow imports.
_NAMES_BY_MODULE = {
    "plait.client": "connect",
    "plait.client_async": "AsyncCollection connect_async open_async",
    "plait.collection": "Collection",
    "plait.opening": "open",
    "plait_core.access": "OWNER Caller",
    "plait_core.audit": "AuditPage AuditRecord",
    "plait_core.disk": "DiskFull",
    "plait_core.documents": "Document",
    "plait_core.errors": (
        "BacklogFull Conflict EngineError Forbidden InvalidFilter InvalidInput InvalidSettings LimitExceeded "
        "ModelError ModelMismatch NotFound PlaitError Unauthorized Unavailable"
    ),
    "plait_core.operations.backup": "BackupReport ExportReport RestoreReport",
    "plait_core.operations.base": "Operation",
    "plait_core.operations.purge": "PurgeReport",
    "plait_core.operations.reindex": "ReindexReport RollbackReport",
    "plait_core.operations.verify": "VerifyReport",
    "plait_core.reports": "GenerationInfo Page Problem Report Status StoredDocument",
    "plait_ingest.rows": "Rows",
    "plait_ingest.sync.options": "FileChange SyncReport",
    "plait_serve.results": "Context Hit SearchResult",
}

if TYPE_CHECKING:
    from plait.client import connect
    from plait.client_async import AsyncCollection, connect_async, open_async
    from plait.collection import Collection
    from plait.opening import open
    from plait_core.access import OWNER, Caller
    from plait_core.audit import AuditPage, AuditRecord
    from plait_core.disk import DiskFull
    from plait_core.documents import Document
    from plait_core.errors import (
        BacklogFull,
        Conflict,
        EngineError,
        Forbidden,
        InvalidFilter,
        InvalidInput,
        InvalidSettings,
        LimitExceeded,
        ModelError,
        ModelMismatch,
        NotFound,
        PlaitError,
        Unauthorized,
        Unavailable,
    )
    from plait_core.operations.backup import BackupReport, ExportReport, RestoreReport
    from plait_core.operations.base import Operation
    from plait_core.operations.purge import PurgeReport
    from plait_core.operations.reindex import ReindexReport, RollbackReport
    from plait_core.operations.verify import VerifyReport
    from plait_core.reports import GenerationInfo, Page, Problem, Report, Status, StoredDocument
    from plait_ingest.rows import Rows
    from plait_ingest.sync.options import FileChange, SyncReport
    from plait_serve.results import Context, Hit, SearchResult
else:

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(module), name))
        raise AttributeError(f"module 'plait' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


@atexit.register  # Here, so that it runs after the handlers of the program that imports Plait.
def _close_at_exit() -> None:
    if opening := sys.modules.get("plait.opening"):
        opening.close_all()


__all__ = [
    "OWNER",
    "AsyncCollection",
    "AuditPage",
    "AuditRecord",
    "BacklogFull",
    "BackupReport",
    "Caller",
    "Collection",
    "Conflict",
    "Context",
    "DiskFull",
    "Document",
    "EngineError",
    "ExportReport",
    "FileChange",
    "Forbidden",
    "GenerationInfo",
    "Hit",
    "InvalidFilter",
    "InvalidInput",
    "InvalidSettings",
    "LimitExceeded",
    "ModelError",
    "ModelMismatch",
    "NotFound",
    "Operation",
    "Page",
    "PlaitError",
    "Problem",
    "PurgeReport",
    "ReindexReport",
    "Report",
    "RestoreReport",
    "RollbackReport",
    "Rows",
    "SearchResult",
    "Status",
    "StoredDocument",
    "SyncReport",
    "Unauthorized",
    "Unavailable",
    "VerifyReport",
    "connect",
    "connect_async",
    "open",
    "open_async",
]
