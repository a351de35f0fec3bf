"""Permission-filtered hybrid search at size: Plait beside LanceDB and txtai, and beside a tuned LanceDB.

python -m bench.corpus REAL
python -m bench.peers_at_size REAL FOLDER [--only NAME]...

The peers are given the passage vectors that Plait stored, so nothing is embedded again. Each side encodes its own
queries, which is timed. Recall is that of its dense search, against NumPy on its own query vectors. Plait and txtai
fuse at least 100 candidates from each retriever, and LanceDB 10. FOLDER keeps the peers' indexes, settings and figures.
"""

import argparse
import json
import re
import subprocess
import sys
import zlib
from itertools import islice
from pathlib import Path

import numpy as np

from bench.contenders import TUNED, Row
from bench.contenders_at_size import CONTENDERS
from bench.corpus import MODEL, entries, groups_of
from bench.derived import stored
from bench.http_api import read_lines
from bench.peers import QUICKSTARTS, described
from bench.scale_place import say
from bench.scale_search import groups_for
from plait_core.models.cache import export_of
from plait_core.settings import load_settings

_QUERIES, _TRIALS = 200, 40
_SHORT_MEANING = re.compile(r" 1: ([a-z]+(?: [a-z]+){2,9})(?:;| 2:|$)")
_GOALS = {"the fastest quickstart": (QUICKSTARTS, 5), "the tuned peer": ([TUNED], 2)}


def short_queries(texts: list[str]) -> list[str]:
    """Meanings of three to ten words, as someone types who looks for a word. No passage holds one."""
    everything = "\n".join(texts)
    meanings = dict.fromkeys(found[1] for entry in entries()[len(texts) :] if (found := _SHORT_MEANING.search(entry)))
    return list(islice((each for each in meanings if each not in everything), _QUERIES + _TRIALS))


def share_data(real: Path, folder: Path) -> None:
    origin = folder / "origin.txt"
    if not origin.exists():
        folder.mkdir(parents=True, exist_ok=True)
        texts, vectors = stored(real)
        np.save(folder / "vectors.npy", vectors)
        np.save(folder / "allowed.npy", [groups_of(number) for number in range(len(texts))])
        (folder / "texts.json").write_text(json.dumps(texts))
        (folder / "queries.json").write_text(json.dumps(short_queries(texts)))
        origin.write_text(str(real))
    if origin.read_text() != str(real):
        sys.exit(f"{folder} was made from {origin.read_text()}. Name a new folder.")


def print_row(name: str, row: Row) -> None:
    say(
        f"| {row['seen']:.1%} | {row['groups']:,} | {name} | {row['p50']:.1f} | {row['p95']:.1f} | {row['recall']:.3f} "
        f"| {row['hits']:.1f} | {row['timed']} / {row['judged']} | {row['setting']} |"
    )


def run(name: str, python: str, folder: Path) -> list[Row] | None:
    rows = []
    with subprocess.Popen([python, "-m", "bench.contenders_at_size", name, folder], stdout=subprocess.PIPE) as process:
        for line in process.stdout or ():
            rows.append(json.loads(line))
            print_row(name, rows[-1])
    return None if process.returncode else rows


def print_ratios(results: dict[str, list[Row]]) -> None:
    say("\n| sees | against | p50 | p95 | goal | Plait's recall | that of the fastest by p50 |\n" + "| --- " * 7 + "|")
    for against, (names, goal) in _GOALS.items():
        for at, ours in enumerate(results.get("Plait", ())):
            if peers := {name: results[name][at] for name in names if name in results}:
                p50, p95 = (min(peer[figure] for peer in peers.values()) / ours[figure] for figure in ("p50", "p95"))
                fastest = min(peers, key=lambda name: peers[name]["p50"])
                say(
                    f"| {ours['seen']:.1%} | {against} | {p50:.1f}x | {p95:.1f}x | {goal}x | {ours['recall']:.3f} "
                    f"| {peers[fastest]['recall']:.3f} ({fastest}) |"
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("real", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", choices=CONTENDERS, help="The others' kept figures are shown.")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.01, 0.1, 0.5, 1])
    parser.add_argument("--recall", type=float, default=0.97, help="What the tuned peer must reach.")
    parser.add_argument("--seconds", type=float, default=25, help="For each caller. At least 20 searches are timed.")
    parser.add_argument("--queries", type=Path, help="Other queries: a queries.jsonl in BEIR's layout.")
    parser.add_argument("--peers-python", default=".venv-peers/bin/python")
    given = parser.parse_args()
    real, folder = given.real.resolve(), given.folder.resolve()
    share_data(real, folder)
    queries = json.loads((folder / "queries.json").read_text())
    if given.queries:
        queries = [each["text"] for each in read_lines(given.queries, _QUERIES + _TRIALS)]
    if len(queries) < 2 * _TRIALS:
        sys.exit(f"It takes at least {2 * _TRIALS} queries.")
    task = {
        "collection": str(real),
        "model": described(export_of(MODEL, load_settings())),
        "callers": [[f"group:{group}" for group in range(groups_for(share))] for share in given.shares],
        "trials": queries[:_TRIALS],
        "queries": queries[_TRIALS:],
        "stamp": f"{zlib.crc32(json.dumps(queries).encode()):08x}",
        "recall": given.recall,
        "seconds": given.seconds,
    }
    (folder / "task.json").write_text(json.dumps(task))
    file = folder / f"figures-{task['stamp']}-{given.recall}-{'-'.join(f'{each:g}' for each in given.shares)}.json"
    results: dict[str, list[Row]] = json.loads(file.read_text()) if file.exists() else {}

    say(f"{len(np.load(folder / 'allowed.npy')):,} passages. The peers are given Plait's stored vectors.\n")
    say("| sees | groups | system | p50 ms | p95 ms | dense recall@10 | hits | timed / judged | setting |")
    say("| --- " * 9 + "|")
    failed = []
    for name in CONTENDERS:
        if given.only and name not in given.only:
            for row in results.get(name, ()):
                print_row(f"{name} (an earlier run)", row)
        elif rows := run(name, sys.executable if name == "Plait" else given.peers_python, folder):
            results[name] = rows
            file.write_text(json.dumps(results))
        else:
            results.pop(name, None)
            failed.append(name)
    print_ratios(results)
    if given.only:
        say("These ratios compare different runs.")
    if failed:
        sys.exit(f"Failed, and left out of the ratios: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
