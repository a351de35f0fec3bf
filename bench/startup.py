"""A warm `plait search` process, from start to exit.

python -m bench.startup CORPUS.jsonl [--data FOLDER]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

RUNS = 15


def run(*arguments: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of one command."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "plait", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"plait {' '.join(arguments)} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="the model must be in the cache already")
    parser.add_argument("--data", help="keep the corpus here, so that the next run embeds nothing")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed Plait has its bytecode, and a checkout may not.
    with tempfile.TemporaryDirectory() as scratch:
        data = arguments.data or scratch
        run("ingest", arguments.corpus, "--allow", "everyone", "--data", data)
        searches = [run("search", f"what causes disease {n}", "--as", "user:a", "--data", data) for n in range(RUNS)]
    times = [seconds for seconds, _ in searches]
    print(f"plait search: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s (target 1.5 s)")
    print(f"peak memory: {max(megabytes for _, megabytes in searches):.0f} MB")


if __name__ == "__main__":
    main()
