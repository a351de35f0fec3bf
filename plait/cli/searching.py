"""Commands that read."""

import sys
from typing import Annotated, Any

import typer

from plait.cli import output
from plait.cli.app import FAILED, FilterOption, Tenant, command, parse_filter_option
from plait.cli.options import parse_options
from plait.cli.target import Target
from plait.collection import Collection
from plait_core.access import OWNER, Caller, Reader
from plait_core.errors import NotFound, shown
from plait_core.indexes.protocols import Operator
from plait_core.reports import StoredDocument
from plait_core.requests import Mode, SearchRequest
from plait_serve.results import Hit, SearchResult

As = Annotated[
    list[str] | None,
    typer.Option("--as", help="Read as a caller who holds this principal, not as the owner."),
]
HowMany = Annotated[int, typer.Option("-k", "--k", help="How many hits.")]
Offset = Annotated[int, typer.Option(help="How many hits to skip.")]
AsOf = Annotated[str | None, typer.Option(help="Search the versions in force on this date.")]
_EXCERPT_CHARACTERS = 300
_LEAD_CHARACTERS = 60


def _reader(docs: Collection, principals: list[str] | None, tenant: str | None) -> Reader:
    return Caller(principals, tenant or docs.tenant) if principals else OWNER


@command("search")
def search(
    target: Target,
    text: Annotated[list[str], typer.Argument(help="The query.")],
    principals: As = None,
    mode: Mode = "hybrid",
    k: HowMany = 10,
    offset: Offset = 0,
    filter: FilterOption = None,
    as_of: AsOf = None,
    operator: Annotated[Operator, typer.Option(help="Whether any keyword must match, or all.")] = "or",
    facet: Annotated[list[str] | None, typer.Option(help="Count the values of this metadata key.")] = None,
    rerank: Annotated[bool | None, typer.Option(help="Have the reranker look at the best hits.")] = None,
    min_score: Annotated[float | None, typer.Option(help="Leave out hits that score less.")] = None,
    option: Annotated[
        list[str] | None, typer.Option("--option", "-o", help="Another option, as fusion=minmax or weights.dense=2.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Compare with every vector.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show each retriever's part, and the timings.")] = False,
    tenant: Tenant = None,
) -> None:
    """Find the best passages."""
    named: dict[str, Any] = {
        "mode": mode,
        "k": k,
        "offset": offset,
        "filter": parse_filter_option(filter),
        "as_of": as_of,
    }
    named |= {"operator": operator, "facets": facet or (), "exact": exact, "explain": explain}
    options = named | {"rerank": rerank, "min_score": min_score} | parse_options(" ".join(option or ()))
    request = SearchRequest.parse(options | {"query": " ".join(text)})
    with target.open() as docs:
        result = docs.search(caller=_reader(docs, principals, tenant), tenant=tenant, **dict(request))
    _show_result(target, result, offset)


@command("similar")
def similar(
    target: Target,
    id: str,
    principals: As = None,
    k: HowMany = 10,
    offset: Offset = 0,
    filter: FilterOption = None,
    as_of: AsOf = None,
    tenant: Tenant = None,
) -> None:
    """Find the documents that are most like one."""
    with target.open() as docs:
        caller, where = _reader(docs, principals, tenant), parse_filter_option(filter)
        result = docs.similar(id, caller=caller, k=k, offset=offset, filter=where, as_of=as_of, tenant=tenant)
    _show_result(target, result, offset)


def _show_result(target: Target, result: SearchResult, offset: int) -> None:
    target.show(result, lambda result: _print_result(result, offset))
    if result.degraded:
        output.say(f"warning: the answer is degraded: {', '.join(result.degraded)}", sys.stderr)
        raise typer.Exit(FAILED)


def _print_result(result: SearchResult, offset: int) -> None:
    if result.query and result.query.suggestion:
        output.say(f"{'Showing hits for' if result.query.corrected else 'Did you mean'}: {result.query.suggestion}")
    for number, hit in enumerate(result.hits, offset + 1):
        output.say(f"{number}. {hit.citation}  [{hit.id}]")
        print(f"   {_excerpt(hit)}")
        if hit.duplicates:
            output.say(f"   also in: {', '.join(hit.duplicates)}")
        for retriever, signal in (hit.explanation or {}).items():
            score = "" if signal.score is None else f", score {signal.score:.3f}"
            output.say(f"   {retriever}: rank {signal.rank}{score}, adds {signal.contribution:.4f}")
            if signal.terms:
                output.say(f"      {', '.join(f'{word} {share:.0%}' for word, share in signal.terms.items())}")
    for key, values in result.facets.items():
        output.say(f"{key}: {', '.join(f'{each.value} ({each.count})' for each in values)}")
    if result.weak or not result.hits:
        output.say("Nothing matched well." if result.hits else "No hits.")
    if result.timings:
        output.say(", ".join(f"{stage} {milliseconds:.2f} ms" for stage, milliseconds in result.timings.items()))


def _excerpt(hit: Hit) -> str:
    """The stretch of the passage with the most highlights, which are bold on a terminal."""
    text = output.plain(hit.text)
    reach = _EXCERPT_CHARACTERS - _LEAD_CHARACTERS
    starts = [start for start, _ in hit.highlights]
    densest = max(starts, key=lambda first: sum(first <= other < first + reach for other in starts), default=0)
    start = text.rfind(" ", 0, max(min(densest - _LEAD_CHARACTERS, len(text) - _EXCERPT_CHARACTERS), 0)) + 1
    end = start + _EXCERPT_CHARACTERS
    pieces, at = [], start
    for first, last in hit.highlights if sys.stdout.isatty() else ():
        if start <= first and last <= end:
            pieces += [text[at:first], typer.style(text[first:last], bold=True)]
            at = last
    shown_text = " ".join("".join([*pieces, text[at:end]]).split())
    return f"{'...' if start else ''}{shown_text}{'...' if end < len(text) else ''}"


@command("history")
def history(target: Target, id: str, principals: As = None, tenant: Tenant = None) -> None:
    """List a document's versions."""
    with target.open() as docs:
        versions = docs.history(id, caller=_reader(docs, principals, tenant), tenant=tenant)
    if not versions:
        raise NotFound(f"There is no document {shown(id)}.", value=id, hint="Check the id and the tenant.")
    target.show(versions, _print_history)


def _print_history(versions: list[StoredDocument]) -> None:
    rows = [
        [
            each.version or "-",
            each.state,
            *(str(day.date()) if day else "-" for day in (each.valid_from, each.valid_to)),
        ]
        for each in versions
    ]
    output.print_table([["version", "state", "from", "until"], *rows])
