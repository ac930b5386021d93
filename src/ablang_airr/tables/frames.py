"""Convert and join frames."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    import pandas as pd


def from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    """Convert a frame without its index. A column of mixed Python objects becomes text."""
    import pandas as pd

    columns = {}
    for name, column in frame.items():
        mixed = pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer", "mixed-integer-float", "categorical")
        columns[str(name)] = pl.from_pandas(column.astype("string") if mixed else column)
    return pl.DataFrame(columns)


def categorical(column: pl.Series) -> "pd.Categorical":
    """Convert text to the one pandas type that h5ad stores with missing values, even if all are."""
    import pandas as pd

    return pd.Categorical(column.to_list(), pd.Index(column.drop_nulls().unique().sort().to_list(), dtype=object))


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
