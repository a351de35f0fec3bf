"""The keyword index on an OpenSearch server."""

import json
import re
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from opensearchpy import OpenSearch, exceptions

from plait_core.errors import EngineError, InvalidSettings, Unavailable
from plait_core.indexes import opensearch_queries as queries
from plait_core.indexes.digests import KEYWORD_DIGESTS
from plait_core.indexes.opensearch_queries import Json
from plait_core.indexes.protocols import Damaged, KeywordEntry, KeywordQuery, Match, Pulse, StoredEntry, Weights
from plait_core.indexes.remote import Server, batches, encode, wait_until
from plait_core.predicates import Condition, Labels
from plait_core.settings import Settings

_OLDEST_VERSION = (2, 19)
_POOL_SIZE = 64
_CREDENTIALS = "PLAIT_OPENSEARCH_USERNAME and PLAIT_OPENSEARCH_PASSWORD"
# The server's defaults allow 1,024 clauses in a query, and 10,000 hits in a reply.
_MAX_CLAUSES = 1000
_MAX_HITS = 10_000
# A node that is stopping or recovering, or a full disk. These come with statuses from 403 to 500.
_PASSING = re.compile(
    "cluster_block|index_create_block|illegal_index_shard_state|shard_not_found|no_shard_available"
    "|unavailable_shards|node_closed|node_not_connected|node_disconnected|connect_transport|already_closed"
    "|search_context_missing|rejected_execution|circuit_breaking|task_cancelled|No space left"
)


class OpenSearchIndex:
    def __init__(self, settings: Settings, name: str) -> None:
        assert settings.opensearch_url is not None
        self._settings = settings
        # Writes go through an alias: one to the name of a dropped index would recreate it, with no mapping.
        self._alias = f"{settings.index_prefix}-{name}"
        username, password = settings.opensearch_username, settings.opensearch_password
        if bool(username) != bool(password):
            raise InvalidSettings(f"Only one of {_CREDENTIALS} is set.", hint="Set both, or neither.")
        self._server = Server(
            "OpenSearch",
            settings.opensearch_url,
            settings.opensearch_ca_file,
            password,
            _CREDENTIALS,
        )
        self._client = OpenSearch(
            [settings.opensearch_url],
            http_auth=(username, password.get_secret_value()) if username and password else None,
            ssl_context=self._server.tls(),
            pool_maxsize=_POOL_SIZE,
            max_retries=1,  # For a pooled connection that was closed meanwhile. Callers retry the rest.
            retry_on_status=(),
        )

    def describe(self) -> str:
        """The server's version, once it proves to be supported and to accept the credentials."""
        timeout = self._settings.retriever_timeout
        version = self._request("GET", "/", timeout=timeout).get("version")
        if not isinstance(version, dict) or version.get("distribution") != "opensearch":
            raise self._server.stranger()
        self._request("GET", f"/{self._alias}/_count", timeout=timeout, ignore_unavailable="true")
        return self._server.supported(version["number"], _OLDEST_VERSION)

    def prepare(self) -> bool:
        if self._request("GET", f"/{self._alias}/_alias", unless="index_not_found_exception"):
            return False
        settings = {
            "number_of_shards": self._settings.opensearch_shards,
            "number_of_replicas": self._settings.opensearch_replicas,
            "refresh_interval": "30s",  # Each write refreshes for itself.
            "max_terms_count": 2**31 - 1,  # Plait's own limits bound the lists in a filter.
            "merge.policy.expunge_deletes_allowed": 0,  # By default `expunge` would leave a tenth of them.
            "similarity": {"default": {"type": "BM25", "k1": self._settings.bm25_k1, "b": self._settings.bm25_b}},
        }
        body = encode({"settings": settings, "mappings": queries.MAPPING, "aliases": {self._alias: {}}})
        return bool(self._request("PUT", f"/{self._alias}_data", body, unless="resource_already_exists_exception"))

    def upsert(self, entries: Sequence[KeywordEntry]) -> None:
        self._bulk(b'{"index":{"_id":"%d"}}\n%b\n' % (e.key, encode(queries.document_of(e))) for e in entries)

    def relabel(self, labels: Mapping[int, Labels]) -> list[int]:
        """An update needs `_source`, which is not kept."""
        return list(labels)

    def remove(self, keys: Sequence[int]) -> None:
        self._bulk(b'{"delete":{"_id":"%d"}}\n' % key for key in keys)

    def _bulk(self, actions: Iterable[bytes]) -> None:
        for batch in batches(actions):
            reply = self._request(
                "POST",
                f"/{self._alias}/_bulk",
                b"".join(batch),
                refresh="true",  # `wait_for` would idle until the next scheduled refresh.
                require_alias="true",
                filter_path="errors,items.*.error,items.*.status",
            )
            if self._server.field(reply, "errors"):
                items = [item for action in reply["items"] for item in action.values() if "error" in item]
                errors = [self._refusal(item["status"], item["error"]) for item in items]
                # A lasting failure goes first, or the batch would wait for it for ever.
                raise min(errors, key=lambda error: isinstance(error, Unavailable))

    def search(self, query: KeywordQuery, where: Condition, limit: int) -> list[Match]:
        if not query.terms:
            return []
        deadline = time.monotonic() + self._settings.retriever_timeout
        filters = [queries.filter_of(where), *map(queries.any_phrase, query.choices)]
        room = _MAX_CLAUSES - queries.clauses_in(where) - sum(map(len, query.choices))
        if len(query.terms) + len(query.phrases) > room:
            return self._search_in_rounds(query, filters, max(room, 1), deadline)[:limit]
        if query.phrases:
            filters.append(queries.any_phrase(query.phrases))
        return self._search(queries.scored(query.terms, query.operator), filters, limit, deadline)

    def _search_in_rounds(self, query: KeywordQuery, filters: list[Json], room: int, deadline: float) -> list[Match]:
        """BM25 is a sum over terms, so a query with too many clauses is added up in parts.

        The first round picks the candidates. Where more than 10,000 match, its terms decide which.
        """
        terms = sorted(query.terms, key=lambda term: -term[1])
        first, rest = terms[:room], terms[room:]
        opening = queries.scored(first, query.operator)
        if rest and query.operator == "or":
            opening = queries.scored_or_holding(first, [term for term, _ in rest])
        if query.phrases:
            filters = [*filters, queries.any_term([run[0] for run in query.phrases])]
        scores = dict(self._search(opening, filters, _MAX_HITS, deadline))

        def among_candidates(part: Json) -> list[Match]:
            keys = {"terms": {"key": list(scores)}}
            return self._search(part, [keys], len(scores), deadline) if scores else []

        for start in range(0, len(rest), _MAX_CLAUSES):
            matches = among_candidates(queries.scored(rest[start : start + _MAX_CLAUSES], query.operator))
            sums = {key: scores[key] + score for key, score in matches}
            scores = sums if query.operator == "and" else scores | sums
        if query.phrases:
            scores = {
                key: scores[key]
                for start in range(0, len(query.phrases), _MAX_CLAUSES)
                for key, _ in among_candidates(queries.any_phrase(query.phrases[start : start + _MAX_CLAUSES]))
            }
        return sorted(scores.items(), key=lambda match: -match[1])

    def _search(self, scored: Json, filters: list[Json], limit: int, deadline: float) -> list[Match]:
        body = queries.listing({"bool": {"must": scored, "filter": filters}}, min(limit, _MAX_HITS))
        options = self._scoring()
        if self._settings.opensearch_replicas:  # Copies score a little apart, so one query keeps to one copy.
            options["preference"] = str(zlib.crc32(encode(scored)))
        reply = self._request(
            "POST",
            f"/{self._alias}/_search",
            encode(body),
            timeout=max(deadline - time.monotonic(), 0.001),
            unless="",
            allow_partial_search_results="false",
            filter_path="timed_out,_shards,hits.hits._score,hits.hits.fields",
            **options,
        )
        return self._matches(reply)

    def _scoring(self) -> dict[str, str]:
        """Each shard would otherwise weigh terms by itself."""
        return {"search_type": "dfs_query_then_fetch"} if self._settings.opensearch_shards > 1 else {}

    def _matches(self, reply: Json) -> list[Match]:
        self._require_whole(reply)
        return [(hit["fields"]["key"][0], hit.get("_score") or 0.0) for hit in reply.get("hits", {}).get("hits", ())]

    def holders(self, groups: Sequence[Sequence[str]], where: Condition, limit: int) -> list[list[int]]:
        allowed = queries.filter_of(where)
        holding = ({"bool": {"filter": [queries.any_term(terms), allowed]}} for terms in groups)
        answers = self._search_each([queries.listing(query, limit) | {"sort": ["key"]} for query in holding], {})
        return [[key for key, _ in matches] for matches in answers]

    def scores(self, groups: Sequence[Weights], keys: Sequence[int]) -> list[dict[int, float]]:
        among = {"terms": {"key": list(keys)}}
        scored = ({"bool": {"must": queries.scored(terms, "or"), "filter": among}} for terms in groups)
        bodies = [queries.listing(query, min(len(keys), _MAX_HITS)) for query in scored]
        return [dict(matches) for matches in self._search_each(bodies, self._scoring())]

    def _search_each(self, bodies: Sequence[Json], options: dict[str, str]) -> list[list[Match]]:
        """Several searches in one request."""
        if not bodies:
            return []
        reply = self._request(
            "POST",
            f"/{self._alias}/_msearch",
            b"".join(b"%b\n%b\n" % (encode(options), encode(body)) for body in bodies),
            timeout=self._settings.retriever_timeout,
        )
        answers = self._server.field(reply, "responses")
        for answer in answers:
            if "error" in answer:
                raise self._refusal(answer.get("status", 500), answer["error"])
        return [self._matches(answer) for answer in answers]

    def count(self) -> int:
        reply = self._request("GET", f"/{self._alias}/_count")
        self._require_whole(reply)
        return int(reply["count"])

    def check(self) -> None:
        """The server watches its own checksums, and a shard that fails them is unavailable."""
        if not self._request("GET", f"/{self._alias}/_alias", unless="index_not_found_exception"):
            raise Damaged(f"OpenSearch has no index {self._alias}.")

    def scan(self, first: int, last: int, limit: int) -> list[StoredEntry]:
        columns = ["key", *KEYWORD_DIGESTS]
        body = queries.listing({"range": {"key": {"gte": first, "lte": last}}}, limit, columns) | {"sort": ["key"]}
        reply = self._request("POST", f"/{self._alias}/_search", encode(body))
        self._require_whole(reply)
        return [StoredEntry(*(hit["fields"].get(name, [-1])[0] for name in columns)) for hit in reply["hits"]["hits"]]

    def expunge(self, pulse: Pulse) -> str:
        """A merge keeps a removed passage while a replica might need its history: about half a minute."""
        written = {shard: max(copy["seq_no"]["max_seq_no"] for copy in copies) for shard, copies in self._shards()}

        def history_is_released() -> bool:
            return all(
                lease["retaining_seq_no"] > written[shard]
                for shard, copies in self._shards()
                for copy in copies
                for lease in copy["retention_leases"]["leases"]
            )

        wait_until(history_is_released, pulse)
        self._flush()
        path = f"/{self._alias}/_forcemerge"
        task = self._request("POST", path, only_expunge_deletes="true", wait_for_completion="false")["task"]
        wait_until(lambda: bool(self._request("GET", f"/_tasks/{task}")["completed"]), pulse)
        merged = self._request("GET", f"/_tasks/{task}")
        if "error" in merged:
            raise self._refusal(500, merged["error"])
        self._require_whole(merged["response"], every_copy=False)
        self._flush()
        return "OpenSearch's snapshots, if you take any, are not changed."

    def _shards(self) -> Iterable[tuple[str, list[Json]]]:
        reply = self._request("GET", f"/{self._alias}/_stats/docs", level="shards")
        return [pair for index in self._server.field(reply, "indices").values() for pair in index["shards"].items()]

    def _flush(self) -> None:
        """Lets go of the log, and of the segments that searches and the last commit hold."""
        self._require_whole(self._request("POST", f"/{self._alias}/_refresh"), every_copy=False)
        self._require_whole(self._request("POST", f"/{self._alias}/_flush", force="true"), every_copy=False)

    def drop(self) -> None:
        self._request("DELETE", f"/{self._alias}_data", unless="index_not_found_exception")

    def close(self) -> None:
        self._client.close()

    def _require_whole(self, reply: Json, *, every_copy: bool = True) -> None:
        """The total of an action on all copies counts replicas that no node holds."""
        shards = self._server.field(reply, "_shards")
        if reply.get("timed_out") or shards["failed"] or (every_copy and shards["successful"] < shards["total"]):
            raise self._server.refusal(200, f"only part of the index was read: {shards}", passing=True)

    def _request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        timeout: float = 0,
        unless: str = "",
        **params: str,
    ) -> Json:
        """The reply, which is empty where the server reports an error of the type `unless`."""
        options = {**params, "request_timeout": timeout or self._settings.index_write_timeout}
        try:
            reply = self._client.transport.perform_request(method, path, options, body)
        except exceptions.ConnectionError as error:
            raise self._server.unreachable(error.args[2]) from None
        except exceptions.TransportError as error:
            if unless and error.error == unless:
                return {}
            detail = error.info.get("error", error.info) if isinstance(error.info, dict) else error.error
            raise self._refusal(int(error.status_code), detail) from None
        except exceptions.SerializationError:
            raise self._server.stranger() from None
        if not isinstance(reply, dict):
            raise self._server.stranger()
        return reply

    def _refusal(self, status: int, detail: Any) -> EngineError:
        text = detail if isinstance(detail, str) else json.dumps(detail)
        reason = text
        if isinstance(detail, dict):
            cause = (detail.get("root_cause") or [detail])[0]
            reason = f"{cause.get('type')}: {cause.get('reason')}"
        # A refused request may quote a user's words, which must not pass for the server's.
        return self._server.refusal(status, reason, passing=status != 400 and bool(_PASSING.search(text)))
