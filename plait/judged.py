"""Judged queries in BEIR's layout."""

import hashlib
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from plait_core.access import DEFAULT_TENANT
from plait_core.errors import InvalidInput, shown
from plait_core.reports import Problem
from plait_core.safe_text import json_line
from plait_core.settings import Settings, load_settings
from plait_core.usage import Judgment
from plait_ingest.files import decode, json_lines

_LAYOUT = (
    "A BEIR folder holds queries.jsonl, qrels/test.tsv and, unless the collection has the documents, corpus.jsonl."
)
_JUDGMENT = re.compile(r"(?P<query>[^\t,;]+)[\t,;]+(?P<document>.+?)[\t,;]+(?P<grade>-?\d+)(\.0*)?[\t,;]*")


@dataclass(frozen=True)
class JudgedSet:
    corpus: Path
    """Where it would be. See `has_corpus`."""
    queries: dict[str, str]
    """Only those that have judgments."""
    grades: dict[str, dict[str, int]]

    @property
    def has_corpus(self) -> bool:
        return self.corpus.is_file()

    @property
    def relevant(self) -> set[str]:
        """The documents that answer some query."""
        return {name for grades in self.grades.values() for name, grade in grades.items() if grade > 0}

    def require(self, fewest: int, purpose: str) -> None:
        """Refuse unless that many queries have a relevant document."""
        answered = sum(max(grades.values()) > 0 for grades in self.grades.values())
        if answered < fewest:
            raise InvalidInput(
                f"Too few judgments: {purpose} needs {fewest} queries with a relevant document, and has {answered}.",
                value=answered,
                hint="Judge more queries. A relevant document has a grade of 1 or more.",
            )

    def distinct(self) -> Self:
        """Queries with the same words become one, or a split could put one on each side."""
        firsts: dict[str, str] = {}
        grades: dict[str, dict[str, int]] = {}
        for name, query in self.queries.items():
            merged = grades.setdefault(firsts.setdefault(gist_of(query), name), {})
            for document, grade in self.grades[name].items():
                merged[document] = max(grade, merged.get(document, grade))
        return replace(self, queries={name: self.queries[name] for name in grades}, grades=grades)

    def known(
        self, unknown: Collection[str], skipping: Callable[[str], object] | None = None, place: str = "The collection"
    ) -> Self:
        """Refuse the relevant documents that `place` lacks. With `skipping`, tell it of them and leave them out."""
        if not (names := sorted(unknown)):
            return self
        problem = f"{place} lacks {len(names):,} of the {len(self.relevant):,} relevant documents: {shown(names, 200)}."
        if skipping is None:
            hint = "Check the ids and the tenant. On the command line, --skip-unknown leaves their judgments out."
            raise InvalidInput(f"Unknown ids. {problem}", value=names, hint=hint)
        skipping(f"{problem} Their judgments are left out.")
        return self.without(unknown)

    def without(self, documents: Collection[str]) -> Self:
        """A query goes with its last relevant document."""
        grades = {}
        for query, judged in self.grades.items():
            kept = {name: grade for name, grade in judged.items() if name not in documents}
            if kept == judged or max(kept.values(), default=0) > 0:
                grades[query] = kept
        return replace(self, queries={query: self.queries[query] for query in grades}, grades=grades)


def gist_of(query: str) -> str:
    return " ".join(query.casefold().split()).strip(".?! ")


def load_judged(folder: Path, settings: Settings, split: str = "test") -> JudgedSet:
    return JudgedSet(folder / "corpus.jsonl", *_queries_and_grades(folder, settings, split))


def corpus_ids(judged: JudgedSet, settings: Settings) -> Iterator[str]:
    """A line that cannot be read is left for the ingest to report."""
    with judged.corpus.open("rb") as stream:
        for line in json_lines(stream, str(judged.corpus), settings):
            if not isinstance(line, Problem):
                yield from (str(line[1][name]) for name in ("_id", "id") if name in line[1])


def judged_queries(
    folder: str | os.PathLike[str], *, split: str = "test", tenant: str = DEFAULT_TENANT
) -> list[dict[str, Any]]:
    """A BEIR folder's judgments, as a reindex takes them. The folder needs no corpus."""
    queries, grades = _queries_and_grades(Path(folder), load_settings(), split)
    return [{"query": text, "relevant": grades[name], "tenant": tenant} for name, text in queries.items()]


def write_judged(folder: Path, judgments: Sequence[Judgment]) -> None:
    """Into a new or empty folder. Only its owner can read the files, and they appear once they are whole."""
    queries, qrels = [], ["query-id\tcorpus-id\tscore"]
    for each in judgments:
        name = hashlib.sha256(each.query.casefold().encode()).hexdigest()[:16]  # The same in every export.
        queries.append(json_line({"_id": name, "text": each.query}))
        qrels += (f"{name}\t{_quoted(document)}\t{grade}" for document, grade in each.grades.items())
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InvalidInput(f"{folder} is not empty.", value=str(folder), hint="Name a new folder.")
        with tempfile.TemporaryDirectory(prefix=".plait-", dir=folder) as scratch:
            Path(scratch, "qrels").mkdir()
            for name, lines in (("queries.jsonl", queries), ("qrels/test.tsv", qrels)):
                Path(scratch, name).touch(0o600)
                Path(scratch, name).write_bytes("".join(f"{line}\n" for line in lines).encode())
            for name in ("qrels", "queries.jsonl"):
                Path(scratch, name).rename(folder / name)
    except OSError as error:
        hint = "Name a new folder in a place that you can write to."
        raise InvalidInput(f"{folder} cannot be written: {error.strerror}.", value=str(folder), hint=hint) from None


def _present(file: Path) -> Path:
    if not file.is_file():
        raise InvalidInput(f"{file} is missing.", value=str(file), hint=_LAYOUT)
    return file


def _queries_and_grades(
    folder: Path, settings: Settings, split: str
) -> tuple[dict[str, str], dict[str, dict[str, int]]]:
    queries_file, qrels = _present(folder / "queries.jsonl"), _present(folder / "qrels" / f"{split}.tsv")
    grades, queries = _read_grades(qrels), _read_queries(queries_file, settings)
    if unknown := sorted(grades.keys() - queries.keys()):
        hint = "Add it there, or remove its judgments."
        raise InvalidInput(
            f"{qrels} judges query {shown(unknown[0])}, which {queries_file} lacks.",
            value=unknown[0],
            hint=hint,
        )
    return {name: queries[name] for name in grades}, grades


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if re.search(r'[",;\s]', cell) else cell


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if len(cell) > 2 and cell[0] == cell[-1] == '"' else cell


def _read_grades(file: Path) -> dict[str, dict[str, int]]:
    grades: dict[str, dict[str, int]] = defaultdict(dict)
    for number, line in enumerate(decode(file.read_bytes()).split("\n"), 1):
        if found := _JUDGMENT.fullmatch(line.strip()):
            grades[_unquoted(found["query"])][_unquoted(found["document"])] = int(found["grade"])
        elif grades and line.strip("\t,; "):  # Whatever stands above the first judgment is a header.
            hint = "Write the query's id, the document's id and a whole number, with tabs between them."
            raise InvalidInput(f"{file}:{number} is not a judgment: {shown(line)}.", value=line, hint=hint)
    if not grades:
        raise InvalidInput(f"{file} holds no judgments.", hint="Each line is: query id, document id, grade.")
    return dict(grades)


def _read_queries(file: Path, settings: Settings) -> dict[str, str]:
    queries = {}
    with file.open("rb") as stream:
        for line in json_lines(stream, str(file), settings):
            if isinstance(line, Problem):
                raise InvalidInput(f"{line.place}: {line.message}")
            place, fields = line
            name, text = fields.get("_id", fields.get("id")), fields.get("text")
            if name is None or not isinstance(text, str) or not text.strip():
                raise InvalidInput(f"{place} is not a query.", hint='Write {"_id": "...", "text": "..."}.')
            queries[str(name)] = text
    return queries
