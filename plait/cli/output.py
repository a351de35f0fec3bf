"""Printing. Users' text is never read as markup, and its control characters never reach the terminal."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TextIO

from plait.cli.logs import LogHandler as LogHandler
from plait.writing import Progress
from plait_core.errors import PlaitError
from plait_core.reports import Problem, Report
from plait_core.safe_text import json_line
from plait_core.safe_text import plain as plain

_PROBLEMS_SHOWN = 200
_LOGGED_PROGRESS_SECONDS = 5
StageProgress = Callable[[str, int, int], object]
"""Is told the stage, how much of it is done, and its total, which is 0 where that is not known."""


def say(text: str = "", stream: TextIO | None = None) -> None:
    print(plain(text), file=stream or sys.stdout)


def note(text: str) -> None:
    say(f"note: {text}", sys.stderr)


def print_json(result: Any) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(json_line(result).encode() + b"\n")


def print_error(error: PlaitError, *, as_json: bool = False) -> None:
    if as_json:
        print_json({"error": {"code": error.code, "message": plain(error.message), "hint": error.hint}})
    say(f"error: {error}", sys.stderr)


def print_problems(kind: str, problems: Sequence[Problem]) -> None:
    for problem in problems[:_PROBLEMS_SHOWN]:
        say(f"{kind}: {problem.place}: {problem.message}", sys.stderr)
    if len(problems) > _PROBLEMS_SHOWN:
        say(f"... and {len(problems) - _PROBLEMS_SHOWN:,} more, which --json lists.", sys.stderr)


def print_report(report: Report) -> None:
    print_problems("note", report.notes)
    print_problems("failed", report.failures)
    counts = {name: getattr(report, name) for name in ("added", "updated", "unchanged", "deleted", "pending")}
    counts["failed"] = len(report.failures)
    summary = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "Nothing changed"
    cost = (
        f" {report.passages:,} passages, {report.embedded:,} embedded ({report.tokens:,} tokens)."
        if report.passages
        else ""
    )
    say(f"{summary} in {report.seconds:.1f} s.{cost}")
    if report.blocked:
        say(f"Waiting: {report.blocked}", sys.stderr)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first column is set left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]))


@contextmanager
def stages(first: str) -> Iterator[StageProgress]:
    """A bar on a terminal, and elsewhere a line now and then."""
    if not sys.stderr.isatty():
        yield stage_lines()
        return
    from rich import progress
    from rich.console import Console

    name = progress.TextColumn("{task.description}", markup=False)
    columns = (name, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn(), "left")
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        current, task = first, bar.add_task(first, total=None)

        def draw(stage: str, done: int, total: int) -> None:
            nonlocal current, task
            if stage != current:  # A new task, since one that has had a total cannot lose it.
                bar.remove_task(task)
                current, task = stage, bar.add_task(plain(stage), total=None)
            bar.update(task, completed=done, total=total or None)

        yield draw


@contextmanager
def counting(activity: str) -> Iterator[Callable[[int, int], object]]:
    """For work of one stage. Is told how many are done, of how many."""
    with stages(activity) as show:
        yield lambda done, total: 0 < done < total and show(activity, done, total)


@contextmanager
def progress_display() -> Iterator[Progress]:
    with counting("Indexing") as count:
        yield lambda report: count(report.indexed, report.indexed + report.pending)


def stage_lines() -> StageProgress:
    """A line on standard error now and then, if there is news."""
    printed_at, printed = time.monotonic(), ""
    current, started, done_at_start = "", printed_at, 0

    def print_line(stage: str, done: int, total: int) -> None:
        nonlocal printed_at, printed, current, started, done_at_start
        now = time.monotonic()
        if stage != current:
            current, started, done_at_start = stage, now, done
        line = f"{stage}: {done:,} of {total:,}" if total else stage
        if line != printed and now - printed_at >= _LOGGED_PROGRESS_SECONDS:
            printed_at, printed = now, line
            if done_at_start < done < total:
                left = (now - started) * (total - done) / (done - done_at_start)
                line += f", about {timedelta(seconds=round(left))} left"
            say(line, sys.stderr)

    return print_line
