"""Feedback from use in the Python API."""

import os
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path

from plait.backend import Backend
from plait.calling import Calling
from plait_core.access import OWNER, Reader
from plait_core.catalog.rows import batched
from plait_core.errors import InvalidInput
from plait_core.requests import MAX_PAGE, ListRequest
from plait_core.usage import Event, UsageReport
from plait_serve.calls.evaluation import Evaluation, ScoredSets
from plait_serve.calls.feedback import Feedback
from plait_serve.calls.usage import Marks, Usage


class Learning(Calling):
    @abstractmethod
    def _using(self) -> AbstractContextManager[Backend]: ...

    @abstractmethod
    def _reader(self, caller: Reader, tenant: str | None) -> Reader: ...

    def feedback(
        self, search_id: str | None, id: str, event: Event, *, caller: Reader, tenant: str | None = None
    ) -> None:
        """Report a click on a hit, or mark it, as the caller who searched. A mark shows the query to admins."""
        if search_id is None:
            hint = "Set PLAIT_USAGE=true, and leave `counted` out."
            raise InvalidInput("That search was not recorded, so it takes no feedback.", hint=hint)
        self._call(Feedback.parse({"search_id": search_id, "id": id, "event": event}), caller, tenant)

    def usage(
        self,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        top: int = 10,
        tenant: str | None = None,
    ) -> UsageReport:
        """How searches went, in whole days of UTC. By default in the last 30."""
        return self._call(Usage.parse({"since": since, "until": until, "top": top}), tenant=tenant)

    def export_judgments(self, folder: str | os.PathLike[str], *, tenant: str | None = None) -> int:
        """Write the marks to a new folder, for `plait eval` and `plait tune`. Gives the number of queries."""
        from plait.judged import write_judged

        judgments = self._call(Marks(), tenant=tenant).judgments
        if not judgments:
            hint = "Collect marks with `feedback`, and do not set PLAIT_USAGE_QUERIES=none."
            raise InvalidInput("No query has a document that is marked useful, so nothing was written.", hint=hint)
        write_judged(Path(folder), judgments)
        return len(judgments)

    def evaluation(self, *, limit: int = 50, tenant: str | None = None) -> ScoredSets:
        """How each mode ranks, on up to `limit` of the stored judged queries and as many marked ones."""
        return self._call(Evaluation.parse({"limit": limit}), tenant=tenant)

    def missing(self, ids: Iterable[str], *, tenant: str | None = None) -> set[str]:
        """Those of the ids that name no document."""
        absent = set(ids)
        with self._using() as backend:
            for some in batched(sorted(absent), MAX_PAGE):
                page = backend.list(self._reader(OWNER, tenant), ListRequest.parse({"ids": some, "limit": MAX_PAGE}))
                absent.difference_update(each.id for each in page.documents)
        return absent
