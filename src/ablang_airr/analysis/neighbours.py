"""Each cell's nearest cells in a reference, compared only on chains that both have."""

from dataclasses import dataclass

import numpy as np

NOBODY = -1


@dataclass(frozen=True)
class Cells:
    """Embedded cells, and which chains each has: `paired`, `heavy`, `light` or `none`."""

    vectors: np.ndarray
    kinds: np.ndarray


def _shared(own: str, other: str, reference_kinds: set[str], has_blocks: bool) -> str | None:
    """Return the chains on which two kinds of cell are compared, if any."""
    if "none" in (own, other) or {own, other} == {"heavy", "light"} or own != other and not has_blocks:
        return None
    # Unrelated cells often have the same light chain, which would win over any heavy chain's evidence.
    if (own, other) == ("paired", "light") and reference_kinds & {"paired", "heavy"}:
        return None
    return other if own == "paired" else own


def _search(queries: np.ndarray, candidates: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.neighbors import NearestNeighbors  # Slow to import.

    # Exact, and in tiles: no all-against-all matrix is ever held.
    return NearestNeighbors(algorithm="brute").fit(candidates).kneighbors(queries, min(count, len(candidates)))


def nearest(query: Cells, reference: Cells | None, count: int, *, has_blocks: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and rows of the `count` nearest; NaN and `NOBODY` pad. With no reference, search the others.

    With `has_blocks`, a vector is a heavy half and a light half, and a distance is the root mean square over the halves
    compared, so that cells with one chain and with two can compete.
    """
    others = reference or query
    half = query.vectors.shape[1] // 2
    halves = {"heavy": slice(half), "light": slice(half, None)} if has_blocks else {}
    distances, rows = np.full((len(query.kinds), count), np.inf), np.full((len(query.kinds), count), NOBODY)
    present = set(np.unique(others.kinds))
    for own in np.unique(query.kinds):
        asking = np.flatnonzero(query.kinds == own)
        for other in sorted(present):
            if not (shared := _shared(own, other, present, has_blocks)):
                continue
            offered, columns = np.flatnonzero(others.kinds == other), halves.get(shared, slice(None))
            far, found = _search(query.vectors[asking, columns], others.vectors[offered, columns], count + 1)
            far = far / np.sqrt(2) if has_blocks and shared == "paired" else far
            if reference is None:
                far[offered[found] == asking[:, None]] = np.inf
            far, found = np.hstack([distances[asking], far]), np.hstack([rows[asking], offered[found]])
            order = np.argsort(far, axis=1, kind="stable")[:, :count]
            distances[asking], rows[asking] = np.take_along_axis(far, order, 1), np.take_along_axis(found, order, 1)
    return np.where(np.isinf(distances), np.nan, distances), np.where(np.isinf(distances), NOBODY, rows)
