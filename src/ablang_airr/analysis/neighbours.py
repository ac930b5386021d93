"""Each cell's nearest cells in a reference. Every search is exact, and runs in tiles."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ablang_airr.errors import InputError
from ablang_airr.letters import UNKNOWN, to_codes
from ablang_airr.terms import NOBODY

_PAIRS_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class Cells:
    """Embedded cells."""

    vectors: np.ndarray
    kinds: np.ndarray
    """Which chains each has: `paired`, `heavy`, `light` or `none`."""
    cdr3: np.ndarray
    """The heavy chain's, or an empty text."""


@dataclass(frozen=True)
class Matches:
    """A row per cell, best first. NaN, `NOBODY` and false pad."""

    distances: np.ndarray
    rows: np.ndarray
    by_cdr3: np.ndarray

    def offer(self, asking: np.ndarray, distances: np.ndarray, rows: np.ndarray, *, by_cdr3: bool) -> None:
        """Keep the best of what those cells have and what is offered. A distance of NaN offers nothing."""
        distances[(rows[:, :, None] == self.rows[asking, None]).any(2)] = np.nan
        offered = (distances, np.where(np.isnan(distances), NOBODY, rows), by_cdr3 & ~np.isnan(distances))
        own = (self.distances, self.rows, self.by_cdr3)
        joined = [np.hstack([old[asking], new]) for old, new in zip(own, offered, strict=True)]
        order = np.lexsort((joined[0], ~joined[2]))[:, : self.rows.shape[1]]
        for old, new in zip(own, joined, strict=True):
            old[asking] = np.take_along_axis(new, order, 1)


def _shared(own: str, other: str, reference_kinds: set[str], has_blocks: bool) -> str | None:
    """Return the chains on which two kinds of cell are compared, if any."""
    if "none" in (own, other) or {own, other} == {"heavy", "light"} or own != other and not has_blocks:
        return None
    # Unrelated cells often have the same light chain, which would win over any heavy chain's evidence.
    if (own, other) == ("paired", "light") and reference_kinds & {"paired", "heavy"}:
        return None
    return other if own == "paired" else own


def _one_hot(texts: np.ndarray) -> np.ndarray:
    return (to_codes(texts.tolist())[..., None] == np.arange(UNKNOWN)).reshape(len(texts), -1).astype(np.float32)


def _with_similar_cdr3(own: np.ndarray, others: np.ndarray, identity: float) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield tiles: some of `own`, some of `others`, and which pairs of them are similar."""
    own_lengths, other_lengths = np.strings.str_len(own), np.strings.str_len(others)
    for length in np.setdiff1d(np.intersect1d(own_lengths, other_lengths), 0):
        asking, offered = np.flatnonzero(own_lengths == length), np.flatnonzero(other_lengths == length)
        letters, at_once = _one_hot(others[offered]).T, max(1, _PAIRS_AT_ONCE // len(offered))
        for part in np.split(asking, range(at_once, len(asking), at_once)):
            similar = _one_hot(own[part]) @ letters >= identity * length - 1e-3
            rows, columns = similar.any(1), similar.any(0)
            if rows.any():
                yield part[rows], offered[columns], similar[rows][:, columns]


def _candidates(
    own: Cells, others: Cells, count: int, identity: float | None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, bool]]:
    """Yield some of `own`, the distances and places of their nearest `others`, and whether CDR3 chose those."""
    from sklearn.metrics import euclidean_distances  # Slow to import, and the rest of `tl` does not need it.
    from sklearn.neighbors import NearestNeighbors

    for part, offered, similar in _with_similar_cdr3(own.cdr3, others.cdr3, identity) if identity else ():
        distances = np.where(similar, euclidean_distances(own.vectors[part], others.vectors[offered]), np.nan)
        best = np.argpartition(distances, min(count, len(offered)) - 1, axis=1)[:, :count]
        yield part, np.take_along_axis(distances, best, 1), offered[best], True
    index = NearestNeighbors(n_neighbors=min(count, len(others.vectors)), algorithm="brute").fit(others.vectors)
    at_once = max(1, _PAIRS_AT_ONCE // count**2)
    for part in np.split(np.arange(len(own.vectors)), range(at_once, len(own.vectors), at_once)):
        distances, places = index.kneighbors(own.vectors[part])
        yield part, distances, places, False


def nearest(
    query: Cells,
    reference: Cells | None,
    count: int,
    *,
    has_blocks: bool,
    cdr3_identity: float | None = None,
    max_distance: float | None = None,
) -> Matches:
    """Find the `count` nearest, those with a similar CDR3 first. With no reference, search a cell's fellows.

    With `has_blocks`, a vector is a heavy half and a light half, and a distance is the root mean square over the halves
    compared, so that cells with one chain and with two can compete.
    """
    others, shape, half = reference or query, (len(query.kinds), count), query.vectors.shape[1] // 2
    halves = {"heavy": slice(half), "light": slice(half, None)} if has_blocks else {}
    matches = Matches(np.full(shape, np.nan), np.full(shape, NOBODY), np.zeros(shape, bool))
    asked, present = set(np.unique(query.kinds).tolist()), set(np.unique(others.kinds).tolist())
    pairs = {
        (own, other): _shared(own, other, present, has_blocks) for own in sorted(asked) for other in sorted(present)
    }
    if asked - {"none"} and not any(pairs.values()):
        raise InputError(
            f"the cells' chains ({', '.join(sorted(asked))}) cannot be compared with the reference's "
            f"({', '.join(sorted(present))}); embed both with a kind that they share, such as chains='heavy'"
        )
    for (own, other), shared in pairs.items():
        if shared:
            asking, offered = np.flatnonzero(query.kinds == own), np.flatnonzero(others.kinds == other)
            columns, sides = halves.get(shared, slice(None)), ((query, asking), (others, offered))
            first, second = (
                Cells(side.vectors[rows, columns], side.kinds[rows], side.cdr3[rows]) for side, rows in sides
            )
            for part, distances, places, by_cdr3 in _candidates(first, second, count + 1, cdr3_identity):
                distances = distances / np.sqrt(2 if has_blocks and shared == "paired" else 1)
                if reference is None:
                    distances[offered[places] == asking[part, None]] = np.nan
                if max_distance is not None:
                    distances[distances > max_distance] = np.nan
                matches.offer(asking[part], distances, offered[places], by_cdr3=by_cdr3)
    return matches
