"""What recording use costs a search, and how quick the report is: python -m bench.usage [SEARCHES]

It runs on a scratch folder, or on an empty catalog named by PLAIT_DATABASE_URL.
"""

import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any
from unittest.mock import patch

import plait
from plait_core import clock
from plait_core.catalog import usage
from plait_core.catalog.rows import batched
from plait_core.catalog.usage import Outcome, Search
from plait_core.metadata import DAY
from plait_core.requests import SearchRequest
from plait_core.search_ids import new_search_id

_DAYS = 29
_OUTCOMES = {0: 55, Outcome.CLICKED: 35, Outcome.WEAK: 7, Outcome.EMPTY: 3}


def history(collection_id: int, count: int) -> Iterator[tuple[Search, str]]:
    chance, start = random.Random(0), clock.now() - _DAYS * DAY
    shown = [f"handbook/page-{n}.md" for n in range(10)]
    for number, outcome in enumerate(chance.choices(list(_OUTCOMES), list(_OUTCOMES.values()), k=count)):
        search_id = new_search_id(start + number * _DAYS * DAY // count)
        query = f"how do I find subject {int(chance.paretovariate(0.3))}"
        search = Search(collection_id, search_id, "default", f"key:{number % 5}", outcome, "", query, shown)
        yield search, str(chance.randrange(1000))


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.thread_time()
    work()
    return time.thread_time() - started


def cost_of_a_search(service: Any, count: int = 200) -> dict[str, float]:
    """CPU milliseconds on top of the audit log's own."""
    caller, request = plait.Caller(["user:ana"]), SearchRequest(query="how do I find a page", collapse=False)
    result, witness = service.unrecorded_search(caller, request), service.witness
    spent: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    for counting in [False, True] * 9:
        with patch.object(witness, "counting", counting):
            noting = cpu_seconds(lambda: [witness.searched(caller, request, None, result) for _ in range(count)])
        spent[counting].append((noting, cpu_seconds(witness.flush)))
    without, recording = ([median(part) * 1000 / count for part in zip(*each, strict=True)] for each in spent.values())
    names = ("on_its_own_thread_ms", "in_the_background_cpu_ms")
    return {name: round(more - less, 4) for name, less, more in zip(names, without, recording, strict=True)}


def main(count: int = 1_000_000) -> None:
    with tempfile.TemporaryDirectory() as folder, plait.open(folder, audit_flush_seconds=3600) as docs:
        service: Any = docs._backend
        docs.add([{"id": f"handbook/page-{n}.md", "text": f"Page {n}.", "allow": ["everyone"]} for n in range(10)])
        for batch in batched(history(service.id, count)):
            usage.store(service.store.database, batch, "all")
        figures: dict[str, float] = {"searches": count}
        for name, top in (("counts", 0), ("with_queries", 10)):
            started, cpu = time.perf_counter(), time.thread_time()
            assert docs.usage(top=top).totals.searches == count
            figures[f"{name}_seconds"] = round(time.perf_counter() - started, 3)
            figures[f"{name}_cpu_seconds"] = round(time.thread_time() - cpu, 3)
        print(json.dumps(figures | cost_of_a_search(service), indent=1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
