"""How often the top passage of a long file without headings is the paragraph that answers the question.

Run as `python -m bench.chunk_sizes XQUAD_FOLDER`. The folder's paragraphs are joined into long files. A hit is
*right* when it and the judged paragraph each lie mostly (over half) in the other, and *overlaps* when they share
any text, which favours long passages.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import plait
from plait.evaluate import JudgedSet, load_judged
from plait_core.catalog.rows import batched
from plait_core.settings import load_settings
from plait_ingest import chunking

Places = dict[str, tuple[str, int, int]]


def joined(corpus: Path, per_file: int) -> tuple[list[plait.Document], Places]:
    """The files, and each paragraph's file and offsets."""
    paragraphs = [json.loads(line) for line in corpus.read_text(encoding="utf-8").splitlines()]
    files, places = [], {}
    for number, some in enumerate(batched(paragraphs, per_file)):
        name, text = f"file-{number}", ""
        for paragraph in some:
            places[paragraph["_id"]] = (name, len(text), len(text) + len(paragraph["text"]))
            text += paragraph["text"] + "\n\n"
        files.append(plait.Document(id=name, text=text))
    return files, places


def outcome(hit: plait.Hit, place: tuple[str, int, int]) -> tuple[bool, bool, bool]:
    name, start, end = place
    shared = min(end, hit.end) - max(start, hit.start) if hit.id == name else 0
    inside = 2 * shared > hit.end - hit.start
    return inside and 2 * shared > end - start, inside, shared > 0


def measure(judged: JudgedSet, questions: list[str], per_file: int, model: str | None, chunk_tokens: int) -> str:
    files, places = joined(judged.corpus, per_file)
    with tempfile.TemporaryDirectory() as folder, plait.open(folder, model=model, chunk_tokens=chunk_tokens) as docs:
        report = docs.add(files)
        outcomes = []
        for name in questions:
            (hit,) = docs.search(judged.queries[name], caller=plait.OWNER, k=1).hits
            outcomes.append(outcome(hit, places[next(iter(judged.grades[name]))]))
    shares = " | ".join(f"{mean(column):.3f}" for column in zip(*outcomes, strict=True))
    return f"{shares} | {report.passages} | {report.tokens / report.embedded:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--questions", type=int, default=1190)
    parser.add_argument("--paragraphs-per-file", type=int, default=40)
    parser.add_argument(
        "--sizes",
        nargs="+",
        default=["512:250", "512:500", "512:1000", "512:2000", "256:500", "128:500"],
        help="Each is the most tokens in a passage, a colon, and the bytes towards which paragraphs are run together.",
    )
    options = parser.parse_args()
    judged = load_judged(options.folder, load_settings())
    questions = random.Random(0).sample(sorted(judged.queries), min(options.questions, len(judged.queries)))
    default = (load_settings().chunk_tokens, chunking.RUN_BYTES)
    print("| most tokens | run bytes | right | mostly inside it | overlaps it | passages | mean tokens |")
    print("| --- " * 7 + "|")
    for size in options.sizes:
        tokens, run = map(int, size.split(":"))
        with patch.object(chunking, "RUN_BYTES", run):
            figures = measure(judged, questions, options.paragraphs_per_file, options.model, tokens)
        print(f"| {tokens} | {run}{' (default)' * ((tokens, run) == default)} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
