"""The chain table: the few columns that the pipeline reads, under AIRR's names and with clean values."""

import polars as pl

from ablang_airr.domain.sources import FIELDS
from ablang_airr.errors import InputError
from ablang_airr.tables import values
from ablang_airr.tables.dialects import DONOR_COLUMNS, GROUPING_COLUMNS, SAMPLE_COLUMNS, USED, airr_names, plain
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


def used_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Return each column in `USED` as clean text, all null where the table lacks it."""
    source = {ours: theirs for theirs, ours in airr_names(table.columns).items()}
    for ours in source.keys() & set(USED):
        if table.schema[source[ours]].is_nested() or table.schema[source[ours]] == pl.Object:
            raise InputError(f"column {source[ours]!r} holds lists or objects; it must hold one text per row")
    nothing = pl.repeat(None, len(table), dtype=pl.String)
    return table.select((values.text(pl.col(source[name])) if name in source else nothing).alias(name) for name in USED)


def _tagged(*names: str) -> pl.Expr:
    """The first of these columns that has a value, as `name=value`."""
    return pl.coalesce(f"{name}=" + pl.col(name) for name in names)


def cell_scope() -> list[pl.Expr]:
    """Over `used_columns`: what tells apart the cells that share a barcode."""
    return [
        pl.col("source_file"),
        pl.coalesce(DONOR_COLUMNS).alias("cell_donor"),
        *(pl.col(name) for name in SAMPLE_COLUMNS),
        pl.col("cell_id_unique"),
    ]


def _joined(*parts: pl.Expr) -> pl.Expr:
    return pl.concat_str([part.fill_null("") for part in parts], separator="\x1f")


def original_translation() -> pl.Expr:
    """Over `used_columns`: `sequence_aa` as it was before any `replace`."""
    replaced = pl.col("sequence_aa") == pl.col("sequence_aa_restored")
    has_other = pl.any_horizontal(pl.col(name).is_not_null() for name in _OTHER_SEQUENCES)
    return pl.coalesce("sequence_aa_original", pl.when(replaced & has_other).then(None).otherwise("sequence_aa"))


def donor_origins(donors: pl.Series) -> list[str]:
    """Return the columns that labels such as `subject=A` came from."""
    return donors.cast(pl.String).unique().str.extract("^([^=]+)=").drop_nulls().unique().sort().to_list()


def donor_column(table: pl.DataFrame, donor: str | None) -> str | None:
    """Return the column that the user named as the donor, now or when the table was last restored."""
    if donor is None:
        earlier = donor_origins(table["restore_donor"]) if "restore_donor" in table.columns else []
        return next((name for name in earlier if name in table.columns and name not in GROUPING_COLUMNS), None)
    matches = [name for name in table.columns if plain(name) == plain(donor)]
    if not matches:
        raise InputError(f"no column is named {donor!r}, so it cannot say who the donor is")
    return donor if donor in matches else matches[0]


def chain_table(table: pl.DataFrame, donor: str | None = None) -> pl.DataFrame:
    """Return the sequence fields, calls, `locus`, `productive`, and the labels `donor`, `clone` and `cell`.

    `donor` is empty where the table says nothing of it. `settle_donors` must see all of an input's rows after this.
    """
    used = used_columns(table)
    for name in FIELDS:
        if len(long := (used[name].str.len_bytes() > LONGEST_VALUE).arg_true()):
            row = used["sequence_id"][long[0]] or "one row"
            raise InputError(f"`{name}` of {row} is over {LONGEST_VALUE:,} letters; trim or drop it")
    if "sequence_aa_original" in airr_names(table.columns).values():
        used = used.with_columns(sequence_aa=original_translation())
    file = pl.col("source_file")
    sample = pl.concat_str(_tagged(*SAMPLE_COLUMNS), file, separator=" in ", ignore_nulls=True)
    stated = pl.coalesce(_tagged(*DONOR_COLUMNS), pl.when(_tagged(*SAMPLE_COLUMNS).is_not_null()).then(sample))
    if column := donor_column(table, donor):
        used = used.with_columns(table.select(named=values.text(pl.col(column))))
        stated = f"{column}=" + pl.col("named")
    return used.select(
        *FIELDS,
        "v_call",
        "j_call",
        "source_file",
        locus=pl.coalesce(values.called_locus(*map(pl.col, ("v_call", "j_call"))), values.named_locus(pl.col("locus"))),
        productive=values.boolean(pl.col("productive")),
        donor=pl.coalesce(
            stated, pl.when(~pl.col("restore_donor").str.starts_with("source_file=")).then("restore_donor")
        ),
        clone=pl.when(pl.col("clone_id").is_not_null()).then(_joined(file, pl.col("clone_id"))),
        cell=pl.when(pl.col("cell_id").is_not_null()).then(_joined(*cell_scope(), pl.col("cell_id"))),
    )


def settle_donors(labels: pl.DataFrame) -> pl.Series:
    """Return each row's donor: its own, else its file. A blank among a file's named donors could be anyone: null."""
    whole_file = ("source_file=" + pl.col("source_file")).fill_null("")
    unnamed = pl.col("donor").is_null().all().over("source_file")
    return labels.select(donor=pl.when(unnamed).then(whole_file).otherwise("donor")).to_series()
