"""The vector index on a Qdrant server."""

import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qdrant_client.common.client_exceptions import ResourceExhaustedResponse
from qdrant_client.http import ApiClient
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from plait_core.errors import Unavailable
from plait_core.indexes import qdrant_shared as shared
from plait_core.indexes.protocols import Damaged, Match, Pulse, Similarity, StoredEntry, Vector, VectorEntry
from plait_core.indexes.qdrant_layout import Layout, layout_for
from plait_core.indexes.qdrant_plan import Json, Planner
from plait_core.indexes.remote import Server, batches, encode, wait_until
from plait_core.predicates import Condition, Labels
from plait_core.settings import Settings

_OLDEST_VERSION = (1, 17)  # The first with `enable_hnsw`.
# Passing states that Qdrant reports as internal errors.
_PASSING = re.compile(r"no space left|disk space|active replica|not ready|timed out|timeout", re.IGNORECASE)
# When a segment is rewritten without its deleted points: as soon as the server allows, and by its defaults.
_EAGER_VACUUM = {"deleted_threshold": 0.0, "vacuum_min_vector_number": 100}
_USUAL_VACUUM = {"deleted_threshold": 0.2, "vacuum_min_vector_number": 1000}
_QUIET_POLLS = 3
# It holds for each segment, and a server keeps those to some hundred thousand points however many there are.
_SCAN_LIMIT = 25_000
_SIZE_SECONDS = 10


class QdrantIndex:
    """Uses the client's transport with ready-made JSON: its models cost more than a small search does."""

    def __init__(self, settings: Settings, name: str, dimension: int, similarity: Similarity) -> None:
        assert settings.qdrant_url is not None
        self._settings = settings
        self._name = f"{settings.index_prefix}-{name}"
        self._path = f"/collections/{self._name}"
        self._dimension = dimension
        self._similarity = similarity
        self._vectors = {"size": dimension, "distance": shared.DISTANCES[similarity]}
        self._planner = Planner(self._ask, self._estimate)
        self._size = (0, 0.0)
        key = settings.qdrant_api_key
        self._server = Server("Qdrant", settings.qdrant_url, settings.qdrant_ca_file, key, "PLAIT_QDRANT_API_KEY")
        headers = {"content-type": "application/json"} | ({"api-key": key.get_secret_value()} if key else {})
        self._client = ApiClient(settings.qdrant_url, headers=headers, verify=self._server.tls() or True)

    def describe(self) -> str:
        """The server's version, once it proves to be supported and to accept the key."""
        timeout = self._settings.retriever_timeout
        about = self._request("GET", "/", timeout=timeout)
        if "qdrant" not in str(about.get("title")):
            raise self._server.stranger()
        self._request("GET", "/collections", timeout=timeout)  # The version is open to anyone.
        return self._server.supported(about["version"], _OLDEST_VERSION)

    def prepare(self) -> bool:
        found = self._request("GET", self._path, unless=404)
        created = not found and self._create()
        info = self._server.field(found or self._request("GET", self._path), "result")
        self._check_kind(info)
        # Checked every time, since a process may die between making the collection and its indexes.
        for field, schema in shared.PAYLOAD_INDEXES.items():
            if field not in info["payload_schema"]:
                self._write("PUT", "index", encode({"field_name": field, "field_schema": schema}))
        return created

    def _check_kind(self, info: dict[str, Any]) -> None:
        if not self._vectors.items() <= info["config"]["params"]["vectors"].items():
            raise Damaged(
                f"Qdrant's collection {self._name} holds another kind of vector.",
                value=self._name,
                hint="Give each installation its own PLAIT_INDEX_PREFIX.",
            )

    def _create(self) -> bool:
        copies, layout = self._settings.qdrant_replicas + 1, self._layout(0)
        body = {
            "vectors": self._vectors | {"on_disk": layout.on_disk},
            "hnsw_config": layout.hnsw_config(4),
            "quantization_config": layout.quantization_config(),
            "shard_number": self._settings.qdrant_shards,
            "replication_factor": copies,
            "write_consistency_factor": copies // 2 + 1,
        }
        return bool(self._request("PUT", self._path, encode(body), unless=409))

    def upsert(self, entries: Sequence[VectorEntry]) -> None:
        shared.check_vectors((entry.vector for entry in entries), self._dimension)
        points = ({"id": e.key, "vector": e.vector, "payload": shared.payload_of(e.labels)} for e in entries)
        self._write_points("PUT", "points", points)

    def relabel(self, labels: Mapping[int, Labels]) -> list[int]:
        body = {"ids": list(labels), "with_payload": False, "with_vector": False}
        points = self._server.field(self._request("POST", f"{self._path}/points", encode(body)), "result")
        # What a read shows cannot be built on: a write that timed out may yet be applied, or be on one replica only.
        stored = {point["id"]: shared.UNKNOWN_PAYLOAD for point in points}
        # By filter, since naming a point that has just been removed would fail the whole request.
        operations = (
            {"set_payload": {"payload": fields, "filter": {"must": [{"has_id": keys}]}}}
            for keys, fields in shared.payload_changes(labels, stored)
        )
        for batch in batches(map(encode, operations)):
            self._write("POST", "points/batch", b'{"operations":[%b]}' % b",".join(batch))
        return [key for key in labels if key not in stored]

    def remove(self, keys: Sequence[int]) -> None:
        self._write_points("POST", "points/delete", keys)

    def _write_points(self, method: str, action: str, points: Iterable[object]) -> None:
        for batch in batches(map(encode, points)):
            self._write(method, action, b'{"points":[%b]}' % b",".join(batch))

    def _write(self, method: str, action: str, body: bytes) -> None:
        # Without a leader, replicas could apply two workers' writes to one point in different orders.
        ordering = "medium" if self._settings.qdrant_replicas else "weak"
        reply = self._request(method, f"{self._path}/{action}?wait=true&ordering={ordering}", body)
        results = self._server.field(reply, "result")
        for result in results if isinstance(results, list) else [results]:
            if (status := self._server.field(result, "status")) != "completed":
                raise Unavailable(f"Qdrant has not applied a write yet: its status is {status}.")

    def search(self, vector: Vector, where: Condition, limit: int, *, exact: bool = False) -> list[Match]:
        shared.check_vectors([vector], self._dimension)
        size = self._rough_size()
        return self._planner.search(self._layout(size), size, vector, where, limit, exact=exact)

    def _layout(self, size: int) -> Layout:
        return replace(layout_for(self._settings, self._dimension, self._similarity, size), scan_limit=_SCAN_LIMIT)

    def _rough_size(self) -> int:
        size, until = self._size
        if time.monotonic() > until:
            size = self._estimate(None)
            self._size = (size, time.monotonic() + _SIZE_SECONDS)
        return size

    def _read(self, action: str, body: Json, *fields: str) -> Any:
        timeout = self._settings.retriever_timeout
        path = f"{self._path}/points/{action}?timeout={math.ceil(timeout)}"
        return self._server.field(self._request("POST", path, encode(body), timeout=timeout), "result", *fields)

    def _ask(self, request: Json) -> list[Match]:
        sign = shared.score_sign(self._similarity)
        return [(point["id"], sign * point["score"]) for point in self._read("query", request, "points")]

    def _estimate(self, conditions: Json | None) -> int:
        return int(self._read("count", {"exact": False} | ({"filter": conditions} if conditions else {}), "count"))

    def count(self) -> int:
        reply = self._request("POST", f"{self._path}/points/count", b'{"exact":true}')
        return int(self._server.field(reply, "result", "count"))

    def check(self) -> None:
        if not (found := self._request("GET", self._path, unless=404)):
            raise Damaged(f"Qdrant has no collection {self._name}.")
        self._check_kind(self._server.field(found, "result"))

    def scan(self, first: int, last: int, limit: int) -> list[StoredEntry]:
        body = {"offset": first, "limit": limit, "with_payload": True, "with_vector": True}
        reply = self._request("POST", f"{self._path}/points/scroll", encode(body))
        return [
            shared.stored_entry(point["id"], np.array(point["vector"], np.float32), point.get("payload") or {})
            for point in self._server.field(reply, "result", "points")
            if isinstance(point["id"], int) and point["id"] <= last
        ]

    def expunge(self, pulse: Pulse) -> str:
        """Qdrant has no such call, so its vacuum is made eager for a while."""
        config = self._server.field(self._request("GET", self._path), "result", "config", "optimizer_config")
        usual = {name: config.get(name, default) for name, default in _USUAL_VACUUM.items()}
        statuses: list[str] = []

        def stays_idle() -> bool:
            """It is also green just before its optimizers start."""
            info = self._server.field(self._request("GET", self._path), "result")
            if info["status"] == "red":
                raise self._server.refusal(200, f"its optimizer failed: {info['optimizer_status']}")
            statuses.append(info["status"])
            return statuses[-_QUIET_POLLS:] == ["green"] * _QUIET_POLLS

        self._request("PATCH", self._path, encode({"optimizers_config": _EAGER_VACUUM}))
        try:
            wait_until(stays_idle, pulse)
        finally:
            restored = _USUAL_VACUUM if usual == _EAGER_VACUUM else usual  # A worker may have died here before.
            self._request("PATCH", self._path, encode({"optimizers_config": restored}))
        return (
            "Qdrant may keep vectors and labels, but never text, in its log and in segments of under 100 points "
            "until later writes replace them, and in its snapshots."
        )

    def optimize(self, pulse: Pulse | None = None) -> None:
        """The server builds HNSW by itself, and only has to be told when the index has outgrown its layout."""
        info = self._server.field(self._request("GET", self._path), "result")
        size, config = info.get("points_count") or 0, info["config"]
        first, now = self._layout(0), self._layout(size)
        change: Json = {}
        if now.on_disk > first.on_disk and not config["params"]["vectors"].get("on_disk"):
            change["vectors"] = {"": {"on_disk": True}}
        before, wanted, held = first.hnsw_config(4), now.hnsw_config(4), config["hnsw_config"]
        if grown := {name: value for name, value in wanted.items() if value > max(before[name], held[name])}:
            change["hnsw_config"] = grown
        if change:
            self._request("PATCH", self._path, encode(change))

    def drop(self) -> None:
        self._request("DELETE", self._path, unless=404)

    def close(self) -> None:
        self._client.close()

    def _request(
        self, method: str, path: str, body: bytes | None = None, *, timeout: float = 0, unless: int = 0
    ) -> dict[str, Any]:
        """The reply, which is empty where its status is `unless`."""
        timeout = timeout or self._settings.index_write_timeout
        try:
            return self._client.request(type_=dict, method=method, url=path, content=body, timeout=timeout)
        except ResourceExhaustedResponse as error:
            raise self._server.refusal(429, str(error)) from None
        except UnexpectedResponse as error:
            if error.status_code == unless:
                return {}
            status, reason = error.status_code or 0, error.content.decode(errors="replace")
            passing = status == 500 and bool(_PASSING.search(reason))
            raise self._server.refusal(status, reason, passing=passing) from None
        except ResponseHandlingException as error:
            if isinstance(error.source, ValueError):
                raise self._server.stranger() from None
            raise self._server.unreachable(error.source) from None
        except ValueError:
            raise self._server.stranger() from None
