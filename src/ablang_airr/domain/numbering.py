"""IMGT positions for the residues of a domain."""

from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np

from ablang_airr.domain.domains import Domains
from ablang_airr.domain.reference import Reference
from ablang_airr.domain.template import REGION_STARTS, V_SLOTS

# Each CDR's first and last position, and the position after which IMGT inserts.
_CDR1, _CDR2, _CDR3 = (27, 38, 32), (56, 65, 60), (105, 117, 111)


def _cdr(length: int, first: int, last: int, apex: int) -> list[str]:
    """Number a loop from both ends towards its apex."""
    extra = length - (last - first + 1)
    if extra <= 0:
        return [str(p) for p in (*range(first, first + (length + 1) // 2), *range(last - length // 2 + 1, last + 1))]
    rising = [f"{apex}.{n}" for n in range(1, extra // 2 + 1)]
    falling = [f"{apex + 1}.{n}" for n in range((extra + 1) // 2, 0, -1)]
    return [*map(str, range(first, apex + 1)), *rising, *falling, *map(str, range(apex + 1, last + 1))]


@lru_cache(maxsize=4096)
def _positions(v_columns: bytes, cdr3_length: int, length: int) -> tuple[str, ...]:
    """`v_columns` has each V residue's IMGT column, or 0 for an insertion."""
    positions, columns, inserted = [], np.maximum.accumulate(np.frombuffer(v_columns, np.uint8)), 0
    for own, column in zip(v_columns, columns, strict=True):
        inserted = 0 if own else inserted + 1
        positions.append(f"{column}.{inserted}" if inserted else str(column))
    for first, last, apex in (_CDR1, _CDR2):
        inserted_before = (columns == first - 1) & (np.frombuffer(v_columns, np.uint8) == 0)
        places = np.flatnonzero((columns >= first) & (columns <= last) | inserted_before)
        for place, position in zip(places, _cdr(len(places), first, last, apex), strict=True):
            positions[place] = position
    positions += _cdr(cdr3_length, *_CDR3)
    return (*positions, *(str(REGION_STARTS["fwr4"] + place) for place in range(length - len(positions))))


def imgt_positions(domains: Domains, reference: Reference) -> list[tuple[str, ...]]:
    """Return each residue's IMGT position, such as `"23"` or `"111.1"`."""
    columns = np.take_along_axis(reference.v.columns[domains.v_alleles[:, 0]], domains.slots, 1) + 1
    columns[domains.slots >= V_SLOTS] = 0
    shapes = zip(columns, domains.cys.tolist(), domains.cdr3_length.tolist(), domains.lengths.tolist(), strict=True)
    return [_positions(row[: cys + 1].tobytes(), cdr3_length, length) for row, cys, cdr3_length, length in shapes]


@cache
def region_of(position: str) -> str:
    """Return AIRR's name for the region of an IMGT position."""
    return [name for name, start in REGION_STARTS.items() if start <= max(float(position), 1)][-1]


def in_order(positions: Iterable[str]) -> list[str]:
    """Sort IMGT positions as they lie in a chain. Past a loop's apex, insertions count down."""
    past_apex = {apex + 1 for _, _, apex in (_CDR1, _CDR2, _CDR3)}

    def place(position: str) -> tuple[int, int]:
        number, _, insertion = position.partition(".")
        return int(number), int(insertion or 0) * (-1 if int(number) in past_apex else 1)

    return sorted(positions, key=place)
