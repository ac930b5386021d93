"""The chain table: the few columns that the pipeline reads, under AIRR's names and with clean values."""

from collections.abc import Sequence

import polars as pl

from ablang_airr.domain.sources import FIELDS
from ablang_airr.errors import InputError
from ablang_airr.tables import values
from ablang_airr.tables.dialects import DONOR_COLUMNS, GROUPING_COLUMNS, SAMPLE_COLUMNS, SOURCE, USED, airr_names, plain
from ablang_airr.tables.donors import donor_column, named_label, stated_label
from ablang_airr.text_files import LONGEST_VALUE

_OTHER_SEQUENCES = (
    "sequence",
    "sequence_alignment",
    "sequence_alignment_aa",
    "fwr3",
    "fwr3_aa",
    "junction",
    "junction_aa",
)


def used_columns(table: pl.DataFrame, names: Sequence[str] = USED) -> pl.DataFrame:
    """Return each named column of `USED` as clean text, all null where the table lacks it."""
    source = {ours: theirs for theirs, ours in airr_names(table.columns).items()}
    for ours in source.keys() & set(USED):
        if table.schema[source[ours]].is_nested() or table.schema[source[ours]] == pl.Object:
            raise InputError(f"column {source[ours]!r} holds lists or objects; it must hold one text per row")
    nothing = pl.repeat(None, len(table), dtype=pl.String)
    return table.select(
        (values.text(pl.col(source[name])) if name in source else nothing).alias(name) for name in names
    )


def sample_labels(table: pl.DataFrame, column: str | None = None) -> pl.Series:
    """Label each row for a plot: by a named column; else by its sample; else by its donor and input file."""
    if column:
        if not (matches := [name for name in table.columns if plain(name) == plain(column)]):
            raise InputError(f"no obs column or chain field is named {column!r}")
        return table.select(values.text(pl.col(matches[0])).fill_null("unlabelled")).to_series()
    # The mark of a lone file's folder means nothing to a reader.
    source = pl.col(SOURCE).str.replace(r"@[0-9a-f]{6}$", "")
    origin = pl.concat_str(pl.coalesce(DONOR_COLUMNS), source, separator=", ", ignore_nulls=True).replace("", "all")
    return used_columns(table, GROUPING_COLUMNS).select(pl.coalesce(*SAMPLE_COLUMNS, origin)).to_series()


def cell_scope() -> list[pl.Expr]:
    """Over `used_columns`: what tells apart the cells that share a barcode."""
    return [
        pl.col(SOURCE),
        pl.coalesce(DONOR_COLUMNS).alias("cell_donor"),
        *(pl.col(name) for name in SAMPLE_COLUMNS),
        pl.col("cell_id_unique"),
        pl.col("restore_donor"),
    ]


def _joined(*parts: pl.Expr) -> pl.Expr:
    return pl.concat_str([part.fill_null("") for part in parts], separator="\x1f")


def was_replaced() -> pl.Expr:
    """Over `used_columns` of a table with `sequence_aa_original`: whether `sequence_aa` holds an earlier filling."""
    has_other = pl.any_horizontal(pl.col(name).is_not_null() for name in _OTHER_SEQUENCES)
    only_filling = (
        pl.col("sequence_aa").eq_missing(pl.col("sequence_aa_restored")) & pl.col("sequence_aa").is_not_null()
    )
    return pl.col("sequence_aa_original").is_not_null() | only_filling & has_other


def chain_table(table: pl.DataFrame, donor: str | None = None) -> pl.DataFrame:
    """Return the sequence fields, calls, `locus`, `productive`, and the labels `donor`, `clone` and `cell`.

    `donor` is null where the table says nothing of it. `settle_donors` must see all of an input's rows after this.
    """
    used = used_columns(table)
    for name in FIELDS:
        if len(long := (used[name].str.len_bytes() > LONGEST_VALUE).arg_true()):
            row = used["sequence_id"][long[0]] or "one row"
            raise InputError(f"`{name}` of {row} is over {LONGEST_VALUE:,} letters; trim or drop it")
    if "sequence_aa_original" in airr_names(table.columns).values():
        used = used.with_columns(
            sequence_aa=pl.when(was_replaced()).then("sequence_aa_original").otherwise("sequence_aa")
        )
    label = stated_label()
    if donor:
        column = donor_column(table, donor)
        used = used.with_columns(table.select(named=values.text(pl.col(column))))
        label = named_label(column, pl.col("named"))
    return used.select(
        *FIELDS,
        "v_call",
        "j_call",
        SOURCE,
        locus=pl.coalesce(values.called_locus(*map(pl.col, ("v_call", "j_call"))), values.named_locus(pl.col("locus"))),
        productive=values.boolean(pl.col("productive")),
        donor=label,
        clone=pl.when(pl.col("clone_id").is_not_null()).then(_joined(pl.col(SOURCE), pl.col("clone_id"))),
        cell=pl.when(pl.col("cell_id").is_not_null()).then(_joined(*cell_scope(), pl.col("cell_id"))),
    )
