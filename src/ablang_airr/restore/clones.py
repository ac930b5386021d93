"""Who is whose clonal relative. This is the only stage that looks across rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ablang_airr.domain.domains import Domains, Outcome
from ablang_airr.letters import BLANK, UNKNOWN, between, from_codes, windows
from ablang_airr.terms import NOBODY

MOST_RELATIVES = 12
# Chains are sorted by CDR3 from each of these places on, and compared with this many on either side.
_SORT_FROM, _REACH = (2, 5, 8), 8
_JUNCTION, _QUERIES_AT_ONCE = 32, 4096
# The most differences in CDR3, without and with a shared clone_id, and in the whole domain.
_CDR3_LIMIT, _CDR3_LIMIT_IN_CLONE, _DOMAIN_LIMIT = 0.25, 0.45, 0.3
_LABELS = ("donor", "clone", "cell", "sequenced", "needy", "locus", "cys", "cdr3_length", "length")


@dataclass
class Members:
    """What relatedness needs of each chain, small enough to hold for a whole donor."""

    labels: pl.DataFrame
    """`donor`, `clone`, `cell` (each may be null), and those of `describe_members`."""
    observed: np.ndarray


def describe_members(domains: Domains) -> pl.DataFrame:
    """Return the labels that come from the domains themselves."""
    sequenced = domains.outcome == Outcome.found
    shape = {"locus": domains.locus, "cys": domains.cys, "cdr3_length": domains.cdr3_length, "length": domains.lengths}
    return pl.DataFrame({"sequenced": sequenced, "needy": (domains.observed == UNKNOWN).any(1), **shape})


def _differences(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    both = (first < UNKNOWN) & (second < UNKNOWN)
    return (both & (first != second)).sum(1, dtype=np.int16), both.sum(1, dtype=np.int16)


class _Candidates:
    """The distinct chains of groups that may hold relatives, in an order that does not depend on the input's."""

    def __init__(self, members: Members, labels: pl.DataFrame, keys: list[str]) -> None:
        keys = [*keys, "locus", "cys", "cdr3_length", "length"]
        labels = labels.filter(pl.len().over(keys) > 1)
        rows = labels["row"].to_numpy()
        texts = (pl.Series(from_codes(members.observed[batch]), dtype=pl.String) for batch in _batches(rows))
        labels = labels.with_columns(text=pl.concat([pl.Series(dtype=pl.String), *texts]))
        distinct = labels.group_by(*keys, "text").agg("row", named=pl.col("clone").first().is_not_null())
        distinct = distinct.sort(*keys, "text").with_columns(group=pl.struct(keys).rle_id())
        self.of_row = np.full(len(members.labels), NOBODY)
        self.of_row[distinct["row"].explode().to_numpy()] = np.repeat(
            np.arange(len(distinct)), distinct["row"].list.len()
        )
        self.rows = distinct["row"].list.first().to_numpy()
        self.observed, self.group = members.observed[self.rows], distinct["group"].to_numpy()
        self.cdr3_length = distinct["cdr3_length"].to_numpy()
        self.limit = np.where(distinct["named"], _CDR3_LIMIT_IN_CLONE, _CDR3_LIMIT)
        starts, cdr3 = distinct["cys"].to_numpy() + 1, np.empty((len(distinct), _JUNCTION), np.uint8)
        for batch in _batches(np.arange(len(distinct))):
            cdr3[batch] = windows(self.observed[batch], starts[batch], _JUNCTION, BLANK)
        self.cdr3 = np.where(between(0, self.cdr3_length, _JUNCTION), cdr3, np.uint8(BLANK))

        # A clone's few whole chains would be lost among its truncated ones, so they are also searched apart.
        self._pools = []
        text, cys = pl.col("text"), pl.col("cys").cast(pl.Int64)
        for place in _SORT_FROM:
            key = text.str.slice(cys + 1 + place) + text.str.head(cys + 1 + place).str.reverse()
            order = distinct.select(pl.arg_sort_by("group", key)).to_series().to_numpy()
            whole = self.observed[order, 0] < UNKNOWN
            rank = np.argsort(order)
            self._pools.append((order, rank))
            if whole.any() and not whole.all():
                self._pools.append((order[whole], (np.cumsum(whole) - whole)[rank]))

    def related(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return related pairs of distinct chains, and the share of residues at which they differ."""
        reach = np.arange(-_REACH, _REACH + 1)
        near = np.hstack([pool.take(rank[queries, None] + reach, mode="clip") for pool, rank in self._pools])
        near.sort(1)
        fresh = np.diff(near, prepend=-1) > 0
        index, column = np.nonzero(fresh & (self.group[near] == self.group[queries, None]) & (near != queries[:, None]))
        query, other = queries[index], near[index, column]
        different, compared = _differences(self.cdr3.take(query, 0), self.cdr3.take(other, 0))
        enough = 2 * compared > self.cdr3_length[query].clip(max=_JUNCTION)
        similar = enough & (different <= self.limit[query] * compared)
        query, other = query[similar], other[similar]
        distance = np.divide(*_differences(self.observed.take(query, 0), self.observed.take(other, 0)))
        close = distance <= _DOMAIN_LIMIT
        return query[close], other[close], distance[close]


def _batches(queries: np.ndarray) -> list[np.ndarray]:
    return [queries[first : first + _QUERIES_AT_ONCE] for first in range(0, len(queries), _QUERIES_AT_ONCE)]


def _nearest(candidates: _Candidates, needy: np.ndarray, relatives: np.ndarray) -> None:
    rows = np.flatnonzero(needy & (candidates.of_row >= 0))
    best = np.full((len(candidates.rows), MOST_RELATIVES), NOBODY, np.int32)
    for queries in _batches(np.unique(candidates.of_row[rows])):
        query, other, distance = candidates.related(queries)
        helps = ((candidates.observed[query] == UNKNOWN) & (candidates.observed[other] < UNKNOWN)).sum(1)
        # Relatives that cover only a little of the gap must not crowd out the one that covers it all.
        lacking = 1 - helps / (candidates.observed[query] == UNKNOWN).sum(1)
        order = np.lexsort((other, distance + 0.1 * lacking, query))
        order = order[helps[order] > 0]
        query, other = query[order], other[order]
        rank = np.arange(len(query)) - np.searchsorted(query, query)
        kept = rank < MOST_RELATIVES
        best[query[kept], rank[kept]] = candidates.rows[other[kept]]
    relatives[rows] = best[candidates.of_row[rows]]


def _lineages(candidates: _Candidates, heavy: pl.DataFrame) -> pl.DataFrame:
    """Give each cell the label of its heavy chain's clone."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and bulk data never needs it.

    count = len(candidates.rows)
    query, other = np.hstack(
        [np.array(candidates.related(queries)[:2], np.int32) for queries in _batches(np.arange(count))]
    )
    labels = csgraph.connected_components(coo_array((np.ones(len(query), bool), (query, other)), (count, count)))[1]
    distinct = candidates.of_row[heavy["row"].to_numpy()]
    cells = heavy.select("donor", "cell", lineage=labels[distinct]).filter(distinct >= 0)
    # A cell with heavy chains of two clones is a doublet: its light chain could belong to either.
    return cells.drop_nulls("cell").unique().filter(pl.len().over("donor", "cell") == 1)


def find_relatives(members: Members) -> np.ndarray:
    """Return, for each chain with a gap, the rows of its nearest relatives that can help; `NOBODY` pads."""
    relatives = np.full((len(members.labels), MOST_RELATIVES), NOBODY, np.int32)
    needy = members.labels["needy"].to_numpy()
    labels = members.labels.select(_LABELS).with_row_index("row").filter("sequenced").drop_nulls("donor")
    labels = labels.filter(pl.col("needy").any().over("donor"))
    heavy = labels.filter(locus=0)
    if not heavy.select(pl.struct("donor", "clone", "cys", "length").is_duplicated().any()).item():
        return relatives
    candidates = _Candidates(members, heavy, ["donor", "clone"])
    _nearest(candidates, needy, relatives)

    # Unrelated cells often share a light chain, so only their heavy chains can relate them.
    light = labels.filter(pl.col("locus") > 0).drop_nulls("cell")
    if light["needy"].any():
        light = light.join(_lineages(candidates, heavy), on=["donor", "cell"]).with_columns(clone=pl.col("lineage"))
        del candidates
        if light.select(pl.struct("lineage", "locus", "cys", "length").is_duplicated().any()).item():
            _nearest(_Candidates(members, light, ["lineage"]), needy, relatives)
    return relatives
