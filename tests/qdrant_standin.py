"""A stand-in for the Qdrant server: the part of its REST API that Plait uses, on qdrant-client's local mode.

It searches exactly and in memory, so it says nothing about HNSW, replication or speed.
`python -m tests.qdrant_standin [--port N]` runs it alone, and prints its URL once it answers.
"""

import argparse
import json
import math
import socket
import threading
import time
import warnings
from functools import cache
from itertools import pairwise
from pathlib import Path

import jsonschema
import uvicorn
from pydantic_core import from_json
from qdrant_client import models
from qdrant_client.local.qdrant_local import QdrantLocal
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from infra.services import HOST, free_port

OPENAPI_FILE = Path(__file__).parents[2] / "shared/reference/qdrant-openapi.json"
MAX_BODY_BYTES = 32 * 2**20
COLLECTION = "/collections/{collection_name}"


def _tightened(schema):
    """OpenAPI's schema as JSON Schema that also refuses unknown fields, which the server would ignore."""
    if isinstance(schema, list):
        return [_tightened(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if schema == {"nullable": True}:  # As JSON Schema this would accept anything.
        return {"type": "null"}
    result = {key: _tightened(value) for key, value in schema.items()}
    if schema.get("nullable") and "type" in schema:
        result["type"] = [schema["type"], "null"]
    if schema.get("type") == "object" and "properties" in schema:
        result.setdefault("additionalProperties", False)
    return result


@cache
def _validators(path, method):
    """For an operation's query parameters and its body."""
    document = _tightened(json.loads(OPENAPI_FILE.read_text()))
    operation = document["paths"][path][method.lower()]
    known = {each["name"]: each["schema"] for each in operation.get("parameters", ()) if each["in"] == "query"}
    query = {"properties": known, "additionalProperties": False}
    body = (
        operation["requestBody"]["content"]["application/json"]["schema"] if method in ("PUT", "POST", "PATCH") else {}
    )
    return [jsonschema.Draft4Validator({**each, "components": document["components"]}) for each in (query, body)]


def _sampled(value, key=""):
    """Long lists cut to their ends, which keeps validation cheap. A filter keeps all its conditions."""
    if isinstance(value, dict):
        return {name: _sampled(each, name) for name, each in value.items()}
    if isinstance(value, list):
        whole = len(value) <= 2 or key in ("must", "must_not", "should")
        return [_sampled(each) for each in (value if whole else (value[0], value[-1]))]
    return value


def _violation(path, request, body):
    if not OPENAPI_FILE.exists():
        return None
    query = {
        name: json.loads(text) if text.isdigit() or text in ("true", "false") else text
        for name, text in request.query_params.items()
    }
    for validator, value in zip(_validators(path, request.method), (query, _sampled(body)), strict=True):
        if error := jsonschema.exceptions.best_match(validator.iter_errors(value)):
            return f"{request.method} {path} breaks Qdrant's API at {error.json_path}: {error.message[:300]}"
    return None


def _remember_filters(collection, masks):
    """Local mode tests a filter on each point in Python, 70 ms for 10,000. Do that once between writes."""
    compute = collection._payload_and_non_deleted_mask

    def remembered(payload_filter, vector_name=None):
        key = (id(collection), repr(payload_filter), vector_name)
        if key not in masks:
            masks[key] = compute(payload_filter, vector_name)
        return masks[key].copy()

    collection._payload_and_non_deleted_mask = remembered


def _refusal(status, message):
    return JSONResponse({"status": {"error": message}, "time": 0}, status)


class QdrantStandIn:
    """Handlers never yield while they use local mode, so its one thread serves requests in turn."""

    def __init__(self, port=None, *, api_key=None, version="1.19.0", **tls_files):
        self.port = port or free_port()
        self.url = f"{'https' if tls_files else 'http'}://{HOST}:{self.port}"
        self.violations = []
        self.before_upsert = lambda: None
        self._api_key = api_key
        self._version = version
        self._tls_files = tls_files
        self._local = QdrantLocal(":memory:")
        self._payload_indexes = {}
        self._configs = {}
        self._masks = {}
        self._server = self._thread = None

    def start(self):
        if self._server is not None:
            return
        handlers = {
            ("GET", "/"): None,
            ("GET", "/collections"): lambda *_: self._local.get_collections().model_dump(),
            ("GET", COLLECTION): self._describe,
            ("PUT", COLLECTION): self._create,
            ("PATCH", COLLECTION): self._configure,
            ("DELETE", COLLECTION): self._drop,
            ("PUT", f"{COLLECTION}/index"): self._index,
            ("PUT", f"{COLLECTION}/points"): self._upsert,
            ("POST", f"{COLLECTION}/points"): self._retrieve,
            ("POST", f"{COLLECTION}/points/batch"): self._update,
            ("POST", f"{COLLECTION}/points/delete"): self._delete,
            ("POST", f"{COLLECTION}/points/count"): self._count,
            ("POST", f"{COLLECTION}/points/query"): self._query,
            ("POST", f"{COLLECTION}/points/scroll"): self._scroll,
        }
        app = Starlette(routes=[self._route(*operation, handler) for operation, handler in handlers.items()])
        config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", **self._tls_files)
        self._server = uvicorn.Server(config)
        listener = socket.create_server((HOST, self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        while not self._server.started:
            assert self._thread.is_alive(), "The Qdrant stand-in did not start."
            time.sleep(0.01)

    def stop(self):
        """Refuse connections, keeping the port and the data for `start`."""
        if self._server is not None:
            self._server.should_exit = True
            self._thread.join()
            self._server = None

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _route(self, method, path, handler):
        async def answer(request):
            if handler is None:  # As on the server, the version needs no key.
                return JSONResponse({"title": "qdrant - vector search engine", "version": self._version})
            return self._answer(path, handler, request, await request.body())

        return Route(path, answer, methods=[method])

    def _answer(self, path, handler, request, content):
        if self._api_key and request.headers.get("api-key") != self._api_key:
            return _refusal(401, "Invalid API key or JWT")
        if len(content) > MAX_BODY_BYTES:
            return _refusal(400, "Payload error: JSON payload is larger than allowed")
        body = from_json(content) if content else None
        if violation := _violation(path, request, body):
            self.violations.append(violation)
            return _refusal(400, violation)
        name = request.path_params.get("collection_name")
        if handler == self._create:
            if self._local.collection_exists(name):
                return _refusal(409, f"Wrong input: Collection `{name}` already exists!")
        elif name and handler != self._drop and not self._local.collection_exists(name):
            return _refusal(404, f"Not found: Collection `{name}` doesn't exist!")
        if handler not in (self._query, self._count):
            self._masks.clear()
        try:
            result = handler(name, body)
        except (ValueError, AssertionError) as error:
            return _refusal(400, f"Wrong input: {error}")
        done = {
            "operation_id": 0,
            "status": "completed" if request.query_params.get("wait") == "true" else "acknowledged",
        }
        if handler == self._update:
            result = [done] * len(result)
        elif isinstance(result, models.UpdateResult):
            result = done
        return JSONResponse({"result": result, "status": "ok", "time": 0})

    def _create(self, name, body):
        self._payload_indexes[name] = {}
        self._configs[name] = {"optimizer_config": {}, "hnsw_config": {}, "vectors": {}}
        self._configure(name, body | {"vectors": {"": body["vectors"]}})
        self._local.create_collection(name, models.VectorParams(**body["vectors"]))
        _remember_filters(self._local.collections[name], self._masks)
        return True

    def _drop(self, name, _):
        """Dropping what is missing is no error: the result says whether anything went."""
        return self._payload_indexes.pop(name, None) is not None and self._local.delete_collection(name)

    def _describe(self, name, _):
        info = self._local.get_collection(name).model_dump(mode="json")
        config, given = info["config"], self._configs[name]
        config["params"]["vectors"] |= given["vectors"]
        config |= {part: config[part] | given[part] for part in ("optimizer_config", "hnsw_config")}
        config["quantization_config"] = given.get("quantization_config")
        return info | {"payload_schema": self._payload_indexes[name]}

    def _configure(self, name, body):
        config = self._configs[name]
        config["optimizer_config"] |= body.get("optimizers_config", {})
        config["hnsw_config"] |= body.get("hnsw_config", {})
        config["vectors"] |= body.get("vectors", {}).get("", {})
        if "quantization_config" in body:
            config["quantization_config"] = body["quantization_config"]
        return True

    def _count(self, name, body):
        return self._local.count(name, models.Filter(**body["filter"]) if "filter" in body else None).model_dump()

    def _scroll(self, name, body):
        options = {"with_payload": body["with_payload"], "with_vectors": body["with_vector"]}
        points, following = self._local.scroll(name, limit=body["limit"], offset=body["offset"], **options)
        return {"points": [point.model_dump(mode="json") for point in points], "next_page_offset": following}

    def _index(self, name, body):
        schema = body["field_schema"]
        entry = {"data_type": schema["type"], "params": schema, "points": 0}
        self._payload_indexes[name][body["field_name"]] = entry
        return models.UpdateResult(status="completed")

    def _upsert(self, name, body):
        self.before_upsert()
        return self._local.upsert(name, [models.PointStruct.model_construct(**each) for each in body["points"]])

    def _retrieve(self, name, body):
        points = self._local.retrieve(name, body["ids"], body["with_payload"], body["with_vector"])
        return [point.model_dump(mode="json") for point in points]

    def _update(self, name, body):
        return self._local.batch_update_points(name, models.UpdateOperations(**body).operations)

    def _delete(self, name, body):
        return self._local.delete(name, models.PointIdsList(**body))

    def _query(self, name, body):
        response = self._local.query_points(
            name,
            models.NearestQuery(nearest=body["query"]),
            prefetch=models.Prefetch(**body["prefetch"]) if "prefetch" in body else None,
            query_filter=models.Filter(**body["filter"]) if "filter" in body else None,
            limit=body.get("limit", 10),
            with_payload=body.get("with_payload", False),
        )
        # Local mode multiplies a matrix in blocks, so unlike a server it scores equal vectors a rounding error apart.
        for better, point in pairwise(response.points):
            if math.isclose(point.score, better.score, rel_tol=1e-6):
                point.score = better.score
        return response.model_dump(mode="json", exclude_none=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int)
    warnings.filterwarnings("ignore", "Local mode is not recommended")
    with QdrantStandIn(parser.parse_args().port) as standin:
        print(standin.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
