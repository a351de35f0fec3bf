"""Times every feature through Python, HTTP and the command line at two sizes, and prints the worst ratio first.

python -m bench.corpus REAL
python -m bench.features REAL FOLDER [--size 2000] [--only WORD]... [--through Python HTTP CLI] [--thorough]

The ratio is how much a feature slowed down, divided by how much its job grew: not at all for a search, and tenfold for
a backup. So 1 is as it should be. The caller sees a tenth of the documents. FOLDER keeps both collections, which are
made from REAL's stored vectors. Each interface works on its own copy.
"""

import argparse
import math
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path
from typing import Any, get_args
from unittest.mock import patch

import plait
from bench.corpus import MODEL
from bench.derived import Derived
from bench.feature_steps import CALLER, FEATURES, GROUPS, Face, Feature, Site
from bench.http_api import server
from bench.scale_place import finish_graph, say
from plait.judged import write_judged
from plait.tuning.tuner import FEWEST_QUERIES
from plait_core.catalog.database import Database
from plait_core.settings import load_settings
from plait_core.usage import Judgment
from plait_serve.identity.grants import EVERYTHING, Grant
from plait_serve.identity.keyring import KeyRequest, Keyring

GROWTH = 10
SMALLEST = 1500  # A map shows as many.
_FEWEST_RUNS, _MOST_RUNS, _SECONDS = 3, 20, 0.4
_DOCUMENTS_PER_SEARCH = 10
_LONG_JOBS = ("verify", "export", "backup", "purge", "reindex", "rollback", "restore")

Times = dict[Face, list[float]]
"""Seconds at the smaller size and, if it was run, at the larger."""


def _metadata(number: int) -> dict[str, Any]:
    year = 2000 + number % 25
    return {"number": number, "kind": f"k{number % 7}", "year": year, "updated": f"{year}-06-01", "authority": year % 5}


def build(derived: Callable[[], Derived], folder: Path, size: int) -> None:
    """The log of searches grows with the collection too."""
    if folder.exists():
        return
    started, draft = time.perf_counter(), folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    rows = [row | {"metadata": _metadata(number)} for number, row in enumerate(derived().documents(0, size))]
    readable = (row for row in rows if CALLER.principals.intersection(row["allow"]))
    worded = ((row["id"], re.findall(r"\b[a-z]{4,}\b", row["text"])[1:6]) for row in readable)
    judgments = list(
        islice((Judgment(" ".join(words), {name: 1}) for name, words in worded if len(words) == 5), FEWEST_QUERIES)
    )
    write_judged(draft / "judged", judgments)
    with derived().as_encoder(), plait.open(draft / "data", model=MODEL) as docs:
        if failures := docs.add(rows).failures:
            raise RuntimeError(failures)
        finish_graph(docs)
        for each in islice(cycle(judgments), size // _DOCUMENTS_PER_SEARCH):
            docs.search(each.query, caller=CALLER, mode="keyword")
    draft.rename(folder)
    say(f"Made {size:,} documents in {time.perf_counter() - started:.0f} s")


@contextmanager
def site_of(kept: Path, size: int, face: Face) -> Iterator[Site]:
    with ExitStack() as stack:
        site = Site(
            face, size, Path(stack.enter_context(tempfile.TemporaryDirectory(dir=kept.parent))), kept / "judged"
        )
        shutil.copytree(kept / "data", site.data)
        if face == "Python":
            site.docs = stack.enter_context(plait.open(site.data))
        elif face == "HTTP":
            settings = load_settings(data_dir=site.data)
            with closing(Database(settings)) as database:
                keyring = Keyring(database, settings, Grant(EVERYTHING))
                key = keyring.create(KeyRequest.parse({"scopes": ["operator", "impersonate"]})).key
                site.agents_key = keyring.create(KeyRequest.parse({"scopes": ["search"], "principals": GROUPS})).key
            with patch.dict(os.environ, PLAIT_BACKUP_URL=str(site.folder / "on-server")):
                site.url, _ = stack.enter_context(server(site.data))
            site.docs = stack.enter_context(plait.connect(site.url, key))
        if site.docs:
            site.docs.search("load the model", caller=CALLER)
        yield site


def _once(feature: Feature, site: Site) -> float:
    step = feature.prepare(site)
    started = time.perf_counter()
    site.run(step)
    return time.perf_counter() - started


def measure(feature: Feature, sites: list[Site], thorough: bool) -> list[float]:
    """The sizes take turns, so that a drifting machine touches both alike."""
    with ExitStack() as stack:
        for site in sites:
            stack.enter_context(site.held)
            site.start_over()
        rounds = [[_once(feature, site) for site in sites]]
        starts_a_process = sites[0].face == "CLI" and feature is not FEATURES["MCP search"]
        if feature.length == "short" and (thorough or not starts_a_process):
            rounds, deadline = [], time.perf_counter() + _SECONDS
            while len(rounds) < _FEWEST_RUNS or (len(rounds) < _MOST_RUNS and time.perf_counter() < deadline):
                rounds.append([_once(feature, site) for site in sites])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _milliseconds(times: list[float]) -> str:
    return " / ".join(f"{each * 1000:,.{1 if abs(each) < 0.1 else 0}f}" for each in times)


def print_table(results: dict[str, Times], size: int) -> None:
    def worst(name: str) -> tuple[float, str]:
        needed = GROWTH if FEATURES[name].linear else 1
        ratios = [(times[1] / times[0] / needed, face) for face, times in results[name].items() if len(times) == 2]
        return max(ratios, default=(-math.inf, ""))

    say(f"\nMilliseconds at {size:,} / {size * GROWTH:,} documents.\n")
    say(
        "| feature | worst ratio | through | needs | Python | HTTP | CLI | HTTP adds | CLI adds |\n"
        + "| --- " * 9
        + "|"
    )
    for name in sorted(results, key=worst, reverse=True):
        times, (ratio, face) = results[name], worst(name)
        cells = [_milliseconds(times.get(each, [])) for each in get_args(Face)]
        for each in ("HTTP", "CLI"):
            pairs = zip(times.get(each, ()), times.get("Python", ()), strict=False)
            cells.append(_milliseconds([theirs - own for theirs, own in pairs]))
        needs = "linear" if FEATURES[name].linear else "constant"
        say(f"| {name} | {f'{ratio:.2f}' if face else ''} | {face} | {needs} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("real", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=2000, help=f"The smaller size. At least {SMALLEST}.")
    parser.add_argument("--only", action="append", help="Only the features whose names hold this.")
    parser.add_argument("--through", nargs="+", choices=get_args(Face), default=get_args(Face))
    parser.add_argument(
        "--thorough", action="store_true", help="Repeat commands, and run the longest jobs at both sizes everywhere."
    )
    given = parser.parse_args()
    chosen = {name: each for name, each in FEATURES.items() if any(word in name for word in given.only or [""])}
    if not chosen or given.size < SMALLEST:
        parser.error(f"give a size of at least {SMALLEST}, and choose among: {'; '.join(FEATURES)}")
    kept = {size: given.folder.resolve() / str(size) for size in (given.size, given.size * GROWTH)}
    derived = cache(lambda: Derived(given.real))
    for size, folder in kept.items():
        build(derived, folder, size)
    derived.cache_clear()
    for module in ("plait.backups", "ir_measures", *(f"plait_ingest.operations.{kind}" for kind in _LONG_JOBS)):
        import_module(module)  # Long jobs run once, and the smaller size would pay for it.

    results: dict[str, Times] = defaultdict(dict)
    failed = []
    for face in given.through:
        with ExitStack() as stack:
            sites = [stack.enter_context(site_of(folder, size, face)) for size, folder in kept.items()]
            for name, feature in chosen.items():
                if face == "CLI" and not feature.cli:
                    continue
                # The same code does the work behind each interface, so the smaller size shows what each adds.
                both = given.thorough or face == given.through[0] or feature.length != "very long"
                try:
                    results[name][face] = times = measure(feature, sites if both else sites[:1], given.thorough)
                except Exception as error:
                    failed.append(f"{name} through {face}")
                    say(f"{face}: {name}: FAILED: {error!r}")
                else:
                    say(f"{face}: {name}: {_milliseconds(times)} ms")
    print_table(results, given.size)
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
