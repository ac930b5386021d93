"""`replace`: the restored domain in `sequence_aa`, and the old value beside it."""

import polars as pl

from ablang_airr.tables.chains import used_columns, was_replaced
from ablang_airr.tables.dialects import airr_names


def with_translation(table: pl.DataFrame, added: pl.DataFrame, *, replace: bool) -> pl.DataFrame:
    """Add the two columns to `added`, if any row needs them.

    A row that was replaced once is replaced again, or its old filling would later pass for observed.
    """
    names = {ours: theirs for theirs, ours in airr_names(table.columns).items()}
    again = "sequence_aa_original" in names
    if not (replace or again):
        return added
    current, original = (
        table[names[name]].cast(pl.String) if name in names else pl.Series(name, [None] * len(table), pl.String)
        for name in ("sequence_aa", "sequence_aa_original")
    )
    earlier = used_columns(table).select(was_replaced() & again).to_series()
    original = original.zip_with(earlier | (not replace), current)
    return added.with_columns(
        added["sequence_aa_restored"].fill_null(original).zip_with(earlier | replace, current).alias(current.name),
        original,
    )
