"""Access and validity as the indexes see them: the labels of a version, and the condition of a reader."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from plait_core.access import Access, Caller, Reader
from plait_core.analysis.languages import ENGLISH
from plait_core.clock import ALWAYS, NEVER
from plait_core.metadata import prefix_tag, stemmer_tag, tags_and_numbers
from plait_core.predicates import Labels, Predicate, Reached, all_of, any_of, has, negate

_PREFIX_ENDS = "/:-_. "
_MOST_PREFIXES = 8


@dataclass(frozen=True)
class Traits:
    """Features that a collection has ever used. A search leaves out conditions that cannot yet matter."""

    denies: bool = False
    required_lists: int = 0
    dated: bool = False
    languages: Sequence[str] = ()
    """Those whose stemmers have made terms. A query is stemmed by each."""
    tenants: Sequence[str] = ()
    """The first two, which is enough to tell whether there is only one."""

    def including(
        self, tenant: str, access: Access, periods: Iterable[tuple[int, int]], languages: Iterable[str]
    ) -> Self:
        return type(self)(
            self.denies or bool(access.deny),
            max(self.required_lists, len(access.require)),
            self.dated or any(period != (ALWAYS, NEVER) for period in periods),
            sorted({*self.languages, *languages}),
            self.tenants if len(self.tenants) > 1 else sorted({*self.tenants, tenant}),
        )


def _prefixes(name: str) -> list[str]:
    return [name[:end] for end, last in enumerate(name, 1) if last in _PREFIX_ENDS][:_MOST_PREFIXES]


def prefix_scope(prefix: str) -> Predicate:
    """Holds for every id that starts with `prefix`. Unless that ends in a separator, it holds for others too."""
    labelled = _prefixes(prefix)
    return has("tags", [prefix_tag(labelled[-1])]) if labelled else True


def stemmed_as(language: str, traits: Traits) -> Predicate:
    """Holds for the passages whose terms this language's stemmer made. English ones, the usual case, have no label."""
    if language != ENGLISH:
        return has("tags", [stemmer_tag(language)])
    return negate(has("tags", (stemmer_tag(each) for each in traits.languages if each != ENGLISH)))


def labels_for(
    document_key: int,
    tenant: str,
    access: Access,
    period: tuple[int, int],
    metadata: Mapping[str, Any],
    document_id: str = "",
    stemmer: str = ENGLISH,
) -> Labels:
    tags, numbers = tags_and_numbers(metadata)
    tags += map(prefix_tag, _prefixes(document_id))
    if stemmer != ENGLISH:
        tags.append(stemmer_tag(stemmer))
    # Required list n is labelled "n" to say that it exists, and "n:principal" for each member.
    require = [str(slot) for slot in range(len(access.require))]
    require += [f"{slot}:{name}" for slot, names in enumerate(access.required_lists) for name in names]
    return Labels(
        {
            "document": [str(document_key)],
            "tenant": [tenant],
            "allow": sorted(access.allow),
            "deny": sorted(access.deny),
            "require": require,
            "tags": tags,
        },
        {"valid_from": period[0], "valid_to": period[1]},
        numbers,
    )


@lru_cache(maxsize=64)
def _as_members(slot: int, principals: frozenset[str]) -> frozenset[str]:
    return frozenset(f"{slot}:{name}" for name in principals)


def scope_of(reader: Reader, moment: int, traits: Traits) -> Predicate:
    """What the reader may be shown at `moment`."""
    # The owner keeps this condition, so that no scope is ever empty.
    alone = isinstance(reader, Caller) and list(traits.tenants) == [reader.tenant]
    parts = [alone or has("tenant", [reader.tenant])]
    if isinstance(reader, Caller):
        parts.append(has("allow", reader.principals))
        if traits.denies:
            parts.append(negate(has("deny", reader.principals)))
        for slot in range(traits.required_lists):
            member = has("require", _as_members(slot, reader.principals))
            parts.append(any_of([negate(has("require", [str(slot)])), member]))
    if traits.dated:
        parts += [Reached("valid_from", moment), negate(Reached("valid_to", moment))]
    return all_of(parts)
