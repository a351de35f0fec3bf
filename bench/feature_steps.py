"""What `bench.features` times. A feature prepares its input, which is not timed, and gives the step that is."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from http.client import HTTPConnection
from itertools import count, cycle
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args
from urllib.parse import urlsplit

import plait
from bench.corpus import groups_of
from bench.scale_search import groups_for
from plait.evaluate import evaluate, load_judged
from plait_core.ranking import Grader
from plait_core.settings import load_settings

Face = Literal["Python", "HTTP", "CLI"]
GROUPS = [f"group:{group}" for group in range(groups_for(0.1))]
CALLER = plait.Caller(GROUPS)
_AS_CALLER = [f"--as={group}" for group in GROUPS]
_MCP_VERSION = "2025-11-25"
_SYNCED_FILES = 20


class Step(NamedTuple):
    call: Callable[[], Any]
    command: Sequence[object] | None = None
    """What the command line does in its place."""


@dataclass
class Site:
    """One copy of a collection, reached through one interface."""

    face: Face
    size: int
    folder: Path
    judged: Path
    docs: Any = None
    url: str = ""
    agents_key: str = ""
    reindexed: bool = False
    held: ExitStack = field(default_factory=ExitStack)
    """Closed after each feature."""

    def __post_init__(self) -> None:
        self.data = self.folder / "data"
        self.judgments = load_judged(self.judged, load_settings())
        self._numbers, self._victims = count(), count(self.size // 2)
        self.start_over()

    def start_over(self) -> None:
        """So that each feature, size and interface gets the same queries."""
        self.queries = cycle(self.judgments.queries.values())
        self.readable = (f"e{n}" for n in cycle(range(self.size // 2)) if CALLER.principals.intersection(groups_of(n)))

    def victim(self) -> int:
        """A document that nothing else uses."""
        return next(self._victims)

    def new_text(self) -> str:
        return f"Note {next(self._numbers)} says that a leave request needs the approval of a manager within ten days."

    def new_path(self, suffix: str = "") -> Path:
        return self.folder / f"file{next(self._numbers)}{suffix}"

    def command(self, *words: object) -> list[str]:
        return [sys.executable, "-m", "plait", *map(str, words), "--data", str(self.data)]

    def run(self, step: Step) -> None:
        if self.face != "CLI" or not step.command:
            return _check(step.call())
        done = subprocess.run(self.command(*step.command, "--json"), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return _check(json.loads(done.stdout))

    @cached_property
    def agent(self) -> Callable[[bytes], bytes]:
        """Sends a message by MCP, and gives the answer."""
        if self.face == "HTTP":
            connection = self.held.enter_context(closing(HTTPConnection(urlsplit(self.url).netloc)))
            headers = {
                "Authorization": f"Bearer {self.agents_key}",
                "Content-Type": "application/json",
                "Accept": "application/json, text/event-stream",
                "MCP-Protocol-Version": _MCP_VERSION,
            }
            return lambda message: (
                connection.request("POST", "/mcp", message, headers) or connection.getresponse().read()
            )
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.held.enter_context(subprocess.Popen(self.command("mcp", *_AS_CALLER), **pipes))

        def ask(message: bytes) -> bytes:
            process.stdin.write(message + b"\n")
            process.stdin.flush()
            return process.stdout.readline()

        client = {"name": "bench", "version": "1"}
        ask(_rpc("initialize", protocolVersion=_MCP_VERSION, capabilities={}, clientInfo=client))
        process.stdin.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        return ask


def _rpc(method: str, **params: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


def _check(result: Any) -> None:
    """A step that did only part of its job would look quick."""
    read = result.get if isinstance(result, dict) else lambda name, missing: getattr(result, name, missing)
    faults = [name for name in ("failures", "degraded", "pending", "absent") if read(name, None)]
    faults += [f"no {name}" for name in ("hits", "results", "points", "records", "clean") if not read(name, True)]
    if faults or not result or (read("quality", None) and read("embedded", 0)):
        raise RuntimeError(f"{faults}: {str(result)[:500]}")


def _search(site: Site, caller: Any = CALLER, misspelt: bool = False, **options: Any) -> Step:
    query = next(site.queries)
    if misspelt:
        word = max(query.split(), key=len)
        query = query.replace(word, word[:2] + word[3] + word[2] + word[4:])
    typed = ["-o", json.dumps(options), *(_AS_CALLER if caller is CALLER else ())]
    return Step(lambda: site.docs.search(query, caller=caller, **options), ["search", query, *typed])


def _read(method: str, site: Site, command: str | None = None, **options: Any) -> Step:
    name = next(site.readable)
    typed = [command, name, *(_AS_CALLER if command != "access" else ())] if command else None
    return Step(lambda: getattr(site.docs, method)(name, caller=CALLER, **options), typed)


def _ask(method: str, site: Site, **options: Any) -> Step:
    query = next(site.queries)
    return Step(lambda: getattr(site.docs, method)(query, **options))


def _plain(method: str, site: Site, **options: Any) -> Step:
    typed = (f"--{name}={value}" for name, value in options.items())
    return Step(lambda: getattr(site.docs, method)(**options), [method, *typed])


def _mcp_search(site: Site) -> Step:
    """In Python it is the search that the tool makes. On the command line, the process is already running."""
    if site.face == "Python":
        return _search(site)
    message = _rpc("tools/call", name="search", arguments={"query": next(site.queries), "k": 10})
    agent = site.agent
    return Step(lambda: json.loads(agent(message))["result"]["structuredContent"])


def _feedback(site: Site) -> Step:
    found = site.docs.search(next(site.queries), caller=CALLER)
    return Step(lambda: site.docs.feedback(found.search_id, found.hits[0].id, "useful", caller=CALLER) is None)


def _add(site: Site) -> Step:
    file = site.new_path(".jsonl")
    rows = [{"id": f"{file.stem}-{n}", "text": site.new_text(), "allow": GROUPS[:2]} for n in range(10)]
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return Step(lambda: site.docs.add(rows), ["ingest", file])


def _write_files(site: Site, folder: Path, suffixes: Sequence[str]) -> Path:
    folder.mkdir(exist_ok=True)
    for number, suffix in enumerate(suffixes):
        (folder / f"{number}{suffix}").write_text(site.new_text())
    return folder


def _add_files(site: Site) -> Step:
    folder = _write_files(site, site.new_path(), [".md", ".txt", ".html"])
    return Step(lambda: site.docs.add_files(folder, allow=GROUPS[:1]), ["ingest", folder, "--allow", GROUPS[0]])


def _sync(site: Site) -> Step:
    folder = site.folder / "synced"
    step = Step(lambda: site.docs.sync(folder, allow=GROUPS[:1]), ["sync", folder, "--allow", GROUPS[0]])
    if not folder.exists():
        _write_files(site, folder, [".md"] * _SYNCED_FILES)
        site.run(step)
    _write_files(site, folder, [".md"])
    return step


def _set_access(site: Site) -> Step:
    name = f"e{site.victim()}"
    return Step(lambda: site.docs.set_access(name, allow=["group:new"]), ["access", name, "--allow", "group:new"])


def _remove(method: str, site: Site) -> Step:
    name = f"e{site.victim()}"
    return Step(lambda: getattr(site.docs, method)([name]), [method, name])


def _delete_by_filter(site: Site) -> Step:
    one = {"number": site.victim()}
    return Step(lambda: site.docs.delete(filter=one).deleted == 1, ["delete", "--filter", json.dumps(one)])


def _to_file(method: str, site: Site) -> Step:
    file = site.folder / method
    return Step(lambda: getattr(site.docs, method)(file, overwrite=True), [method, file, "--overwrite"])


def _restore(site: Site) -> Step:
    if not (file := site.folder / "backup").exists():
        site.run(_to_file("backup", site))
    return Step(lambda: site.docs.restore(file, overwrite=True), ["restore", file, "--overwrite"])


def _rollback(site: Site) -> Step:
    if not site.reindexed:
        site.run(_reindex(site))
    return _plain("rollback", site)


def _reindex(site: Site) -> Step:
    site.reindexed = True
    return _plain("reindex", site)


def _evaluate(site: Site) -> Step:
    return Step(lambda: evaluate(site.docs, site.judgments, candidates=True), ["eval", site.judged])


def _tune(site: Site) -> Step:
    return Step(lambda: site.docs.tune(site.judged, save=False), ["tune", site.judged, "--dry-run"])


class Feature(NamedTuple):
    prepare: Callable[[Site], Step]
    linear: bool = False
    """Whether the job has to grow with the collection."""
    cli: bool = True
    length: Literal["short", "long", "very long"] = "short"
    """Only short ones are warmed up and repeated."""


def _searching(**options: Any) -> Feature:
    return Feature(partial(_search, **options))


FEATURES = {
    "search": _searching(),
    "search as the owner": _searching(caller=plait.OWNER),
    **{f"search, {mode}": _searching(mode=mode) for mode in ("keyword", "dense", "cascade")},
    "search, exact": Feature(partial(_search, exact=True), linear=True),
    "search, filter": _searching(filter={"kind": {"$in": ["k1", "k2", "k3"]}, "year": {"$gte": 2005}}),
    "search, as of a date": _searching(as_of="2100-01-01"),
    "search, facets": _searching(facets=["kind", "year"]),
    "search, fifth page": _searching(offset=40),
    "search, explained": _searching(explain=True, neighbours=1),
    "search, misspelt": _searching(misspelt=True),
    "ranking, min-max fusion": _searching(fusion="minmax"),
    **{
        f"ranking, {name}": _searching(weights={name: 1})
        for name in ("vector_feedback", "term_feedback", "related_terms")
    },
    "ranking, all graders": _searching(weights=dict.fromkeys(get_args(Grader), 0.1)),
    "ranking, boosts": _searching(weights={"freshness": 0.1, "authority": 0.1}, freshness_field="updated"),
    "ranking, collapse and diversity": _searching(collapse=True, diversity=0.3),
    "ranking, rerank": _searching(rerank=True),
    "MCP search": Feature(_mcp_search),
    "context": Feature(partial(_ask, "context", caller=CALLER), cli=False),
    "similar": Feature(partial(_read, "similar", command="similar")),
    "get": Feature(partial(_read, "get", command="access")),
    "history": Feature(partial(_read, "history", command="history")),
    "visibility": Feature(partial(_read, "visibility"), cli=False),
    "list": Feature(lambda site: Step(lambda: site.docs.list(caller=CALLER, limit=20).documents), cli=False),
    "map of 1,500": Feature(partial(_ask, "map", caller=plait.OWNER), cli=False),
    "map of 100, for a caller": Feature(partial(_ask, "map", caller=CALLER, size=100), cli=False),
    "feedback": Feature(_feedback, cli=False),
    "usage": Feature(partial(_plain, "usage"), linear=True),
    "audit": Feature(partial(_plain, "audit")),
    "audit of one document": Feature(partial(_plain, "audit", document="e1")),
    "status": Feature(partial(_plain, "status")),
    "jobs": Feature(partial(_plain, "jobs"), cli=False),
    "eval": Feature(_evaluate, length="long"),
    "tune": Feature(_tune, length="very long"),
    "add 10 documents": Feature(_add),
    "add 3 files": Feature(_add_files),
    f"sync 1 edit in {_SYNCED_FILES} files": Feature(_sync),
    "set_access": Feature(_set_access),
    "delete": Feature(partial(_remove, "delete")),
    "delete by filter": Feature(_delete_by_filter),
    "verify": Feature(partial(_plain, "verify"), linear=True, length="long"),
    "export": Feature(partial(_to_file, "export"), linear=True, length="long"),
    "backup": Feature(partial(_to_file, "backup"), linear=True, length="long"),
    # It has to write every file anew.
    "purge": Feature(partial(_remove, "purge"), linear=True, length="very long"),
    "reindex, embedding nothing": Feature(_reindex, linear=True, length="very long"),
    "rollback": Feature(_rollback, linear=True, length="very long"),  # It counts what the other generation holds.
    # Last, since it leaves a graph being built.
    "restore": Feature(_restore, linear=True, length="very long"),
}
