"""Convert and join frames."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_AS_TEXT = ("mixed", "mixed-integer", "mixed-integer-float", "categorical", "complex", "period", "interval")


def from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    """Convert a frame without its index. A column that Arrow may be unable to hold becomes text."""
    import pandas as pd

    columns = {}
    for name, column in frame.items():
        plain = pd.api.types.infer_dtype(column) not in _AS_TEXT and not isinstance(column.dtype, pd.SparseDtype)
        plain &= column.dtype != object or pd.api.types.infer_dtype(column) != "integer"
        columns[str(name)] = pl.from_pandas(column if plain else column.astype(object).astype("string"))
    return pl.DataFrame(columns)


def from_strings(strings: pl.Series) -> pl.DataFrame:
    """Make a table of plain sequences, in which `*` is an unknown residue and each is a donor of its own."""
    sequence = pl.lit(strings).cast(pl.String).str.replace_all("*", "X", literal=True)
    return pl.select(sequence=sequence).with_columns(subject_id=pl.int_range(pl.len()))


def categorical(column: pl.Series) -> "pd.Categorical":
    """Convert text to the one pandas type that h5ad stores with missing values, even if all are."""
    import pandas as pd

    categories = column.drop_nulls().unique().sort()
    codes = (column.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(codes, pd.Index(categories.to_list(), dtype=object))


def obs_columns(table: pl.DataFrame) -> dict[str, "pd.Categorical | np.ndarray"]:
    """Convert columns to types that `obs` can store."""
    return {column.name: categorical(column) if column.dtype == pl.String else column.to_numpy() for column in table}


def text_column(column: pl.Series) -> pl.Series:
    """Spell any column's values as an AIRR file would."""
    values = column.alias("values")  # Polars takes some names for patterns.
    if values.dtype == pl.Boolean:
        values = values.replace_strict({True: "T", False: "F"}, return_dtype=pl.String)
    elif values.dtype.is_nested() or values.dtype in (pl.Duration, pl.Binary, pl.Object):
        spell = partial(json.dumps, default=str) if values.dtype.is_nested() else str
        values = pl.Series([None if value is None else spell(value) for value in values.to_list()], dtype=pl.String)
    return values.cast(pl.String).replace("", None).alias(column.name)


def as_text(table: pl.DataFrame) -> pl.DataFrame:
    """Make every column text."""
    return pl.DataFrame({column.name: text_column(column) for column in table})


def stack(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Join tables row after row. A column whose types disagree becomes numbers if all are, else text."""
    tables = list(tables)
    kinds = defaultdict(set)
    for column in (column for table in tables for column in table if column.null_count() < len(column)):
        kinds[column.name].add(column.dtype)
    common = {name: next(iter(found)) if len(found) == 1 else _widest(found) for name, found in kinds.items()}
    typed = (table.cast({name: common[name] for name in table.columns if name in common}) for table in tables)
    return pl.concat(typed, how="diagonal_relaxed")


def _widest(kinds: set[pl.DataType]) -> pl.DataType:
    if all(kind.is_integer() for kind in kinds):
        return pl.Int64()
    return pl.Float64() if all(kind.is_numeric() for kind in kinds) else pl.String()
