"""Plait at size. Each part runs by itself, keeps what it made in FOLDER, and prints as it goes.

python -m bench.corpus REAL                        100,000 real passages, embedded for real
python -m bench.scale search REAL                  recall, latency and memory for callers who see each share
python -m bench.scale load FOLDER --real REAL      1,000,000 passages with derived vectors; goes on where it stopped
python -m bench.scale search FOLDER
python -m bench.scale ingest FOLDER                the whole pipeline beside the bare encoder
python -m bench.scale access FOLDER                an access change on what `ingest` made, or on 10,000 of any other

With --servers the catalog and the keyword index are on PLAIT_TEST_POSTGRES_URL and PLAIT_TEST_OPENSEARCH_URL, which
`python -m infra.services up` prints. `drop FOLDER --servers` removes them there.
"""

import argparse
from pathlib import Path

from bench import scale_search, scale_writes
from bench.scale_place import Place


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["search", "load", "ingest", "access", "drop"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--real", type=Path, help="The folder of bench.corpus.")
    parser.add_argument("--count", type=int, help="Documents: 1,000,000 for load, and 10,000 for ingest.")
    parser.add_argument("--entries", type=int, default=1, help="For ingest, dictionary entries in each document.")
    parser.add_argument("--queries", type=int, default=200, help=f"At most {scale_search.QUERIES}.")
    parser.add_argument("--servers", action="store_true")
    given = parser.parse_args()
    if given.part == "load" and not given.real:
        parser.error("load needs --real")
    place = Place(given.folder.resolve(), given.servers)
    {
        "search": lambda: scale_search.search(place, given.queries),
        "load": lambda: scale_writes.load(place, given.real, given.count or 1_000_000),
        "ingest": lambda: scale_writes.ingest(place, given.count or 10_000, given.entries),
        "access": lambda: scale_writes.access(place),
        "drop": place.drop,
    }[given.part]()


if __name__ == "__main__":
    main()
