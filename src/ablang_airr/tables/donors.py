"""Whose chain a row is. A donor's label, such as `subject=A`, says which column it came from."""

import polars as pl

from ablang_airr.errors import InputError
from ablang_airr.tables.dialects import DONOR_COLUMNS, SAMPLE_COLUMNS, SOURCE, plain

_NAMED = " (named)"
_NOBODY = ["unknown", "no", "not available", "not provided", "unassigned"]


def donor_origins(donors: pl.Series) -> list[str]:
    """Return the columns that labels came from."""
    return donors.cast(pl.String).unique().str.extract("^([^=]+)=").drop_nulls().unique().sort().to_list()


def donor_column(table: pl.DataFrame, donor: str) -> str:
    """Return the column that the user means."""
    matches = [name for name in table.columns if plain(name) == plain(donor)]
    if not matches:
        raise InputError(f"no column is named {donor!r}, so it cannot say who the donor is")
    return donor if donor in matches else matches[0]


def _first_label(names: tuple[str, ...]) -> pl.Expr:
    columns = {name: pl.col(name) for name in names}
    return pl.coalesce(
        pl.when(~c.str.to_lowercase().is_in(_NOBODY)).then(f"{name}=" + c) for name, c in columns.items()
    )


def named_label(column: str, value: pl.Expr) -> pl.Expr:
    """The label from a column that the user named."""
    return f"{column}=" + value + _NAMED


def stated_label() -> pl.Expr:
    """Over `used_columns`: the label that a row gives itself, or null.

    What an earlier restoration wrote counts, so that rewriting or joining outputs never pools their donors.
    """
    earlier, sample, file = pl.col("restore_donor"), _first_label(SAMPLE_COLUMNS), pl.col(SOURCE)
    # Samples of different files may share a name.
    within = pl.when(sample.is_null() | earlier.str.starts_with(sample)).then(earlier).fill_null(sample)
    placed = pl.when(within.str.ends_with(file).fill_null(True)).then(within).otherwise(within + " in " + file)
    return pl.coalesce(pl.when(earlier.str.ends_with(_NAMED)).then(earlier), _first_label(DONOR_COLUMNS), placed)


def settle_donors(labels: pl.DataFrame) -> pl.Series:
    """Return each row's donor: its own, else its file. A blank among a file's named donors could be anyone: null."""
    whole_file = (f"{SOURCE}=" + pl.col(SOURCE)).fill_null("")
    unnamed = pl.col("donor").is_null().all().over(SOURCE)
    return labels.select(donor=pl.when(unnamed).then(whole_file).otherwise("donor")).to_series()
