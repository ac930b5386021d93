"""scirpy's ragged array of chains, to and from a flat table, through Arrow."""

from collections.abc import Callable, Collection
from typing import Any

import awkward as ak
import numpy as np
import polars as pl

from ablang_airr.tables.frames import stack, text_column


def chain_counts(airr: ak.Array) -> np.ndarray:
    """Return the number of chains in each cell."""
    if airr.ndim < 2:
        return np.zeros(len(airr), np.int64)
    return ak.to_numpy(ak.fill_none(ak.num(airr, axis=1), 0))


def _flat(airr: ak.Array) -> ak.Array:
    return ak.to_packed(ak.drop_none(ak.flatten(airr, axis=1), axis=0)) if airr.ndim > 1 else ak.Array([])


def _column(values: ak.Array, name: str) -> pl.Series:
    if values.layout.is_union:  # Text in some chains, numbers in others.
        return pl.Series(name, [None if value is None else str(value) for value in values.to_list()], pl.String)
    column = pl.Series(name, ak.to_arrow(values, extensionarray=False))
    return column.cast(pl.String) if column.dtype in (pl.Null, pl.Categorical) else column


def _records_table(records: ak.Array, fields: Collection[str] | None) -> pl.DataFrame:
    names = [name for name in records.fields if fields is None or name in fields]
    return pl.DataFrame(height=len(records)).with_columns(_column(records[name], name) for name in names)


def to_table(airr: ak.Array, fields: Collection[str] | None = None) -> pl.DataFrame:
    """Return one row per chain, with those of `fields` that exist (default: all)."""
    flat = _flat(airr)
    if not flat.layout.is_union:
        return _records_table(flat, fields)
    # `anndata.concat` of samples with different fields leaves one kind of record per sample.
    kinds = [_records_table(ak.Array(flat.layout.project(tag)), fields) for tag in range(len(flat.layout.contents))]
    return stack(kinds)[np.argsort(np.argsort(np.asarray(flat.layout.tags.data), kind="stable"))]


def _storable(column: pl.Series) -> pl.Series:
    plain = column.dtype in (pl.String, pl.Boolean) or column.dtype.is_integer() or column.dtype.is_float()
    return column if plain or column.dtype.is_nested() else text_column(column)


def _arrays(table: pl.DataFrame) -> dict[str, ak.Array]:
    arrow = (
        pl.DataFrame([_storable(column) for column in table]).rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    )
    chunks = (column.chunk(0) if column.num_chunks else column.combine_chunks() for column in arrow.columns)
    return dict(zip(table.columns, map(ak.from_arrow, chunks), strict=True))


def _ragged(columns: dict[str, ak.Array], counts: np.ndarray) -> ak.Array:
    return ak.unflatten(ak.zip(columns, depth_limit=1), counts)


def from_table(table: pl.DataFrame, counts: np.ndarray) -> ak.Array:
    """Cut a table into cells of `counts` chains."""
    return _ragged(_arrays(table), counts)


def _byte_masked(layout: ak.contents.Content, continuation: Callable[[], Any], **_: object) -> ak.contents.Content:
    inner = continuation()
    return inner.to_ByteMaskedArray(True) if inner.is_option else inner


def with_fixed_form(table: pl.DataFrame, counts: np.ndarray) -> ak.Array:
    """Like `from_table`, but the buffers depend on the types alone, not on which values are null, and can be joined."""
    optional = {name: ak.contents.UnmaskedArray.simplified(array.layout) for name, array in _arrays(table).items()}
    masked = {name: ak.transform(_byte_masked, ak.to_packed(layout)) for name, layout in optional.items()}
    return ak.to_packed(_ragged(masked, counts))


def with_columns(airr: ak.Array, columns: pl.DataFrame) -> ak.Array:
    """Return the array with these fields added or replaced; other fields, and `None` cells, stay as they are."""
    flat = _flat(airr)
    if flat.layout.is_union:
        kept = _arrays(to_table(airr))
    else:
        kept = {name: flat[name] for name in flat.fields}
    updated = _ragged(kept | _arrays(columns), chain_counts(airr))
    absent = ak.to_numpy(ak.is_none(airr, axis=0))
    return ak.mask(updated, ~absent) if absent.any() else updated
