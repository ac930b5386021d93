"""Any table of chains under AIRR's names and types, as scirpy and the `airr` package need it."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from ablang_airr.domain.domains import Outcome
from ablang_airr.domain.find import find_domains
from ablang_airr.domain.reference import load_reference
from ablang_airr.domain.sources import choose_sources
from ablang_airr.domain.template import LOCI, LONGEST_CDR3
from ablang_airr.domain.translate import UNREAD_CODON, spell, translate_from_start
from ablang_airr.letters import BLANK, between, from_codes, windows
from ablang_airr.tables import values
from ablang_airr.tables.chains import chain_table
from ablang_airr.tables.dialects import USED, airr_names

_CASTS = {"boolean": values.boolean, "integer": values.integer, "number": values.number}
OUR_NUMBERS = ("restore_confidence", "germline_fill_identity")
_ROWS_AT_ONCE = 20_000


@cache
def _schema() -> Any:
    from airr.schema import RearrangementSchema  # Parses a large YAML file.

    return RearrangementSchema


def _typed(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, set[str]]:
    """Return the table under AIRR's names, the same with its types, and the columns in which a value fits none."""
    schema = _schema()
    renames = airr_names(table.columns, [*schema.properties, *USED])
    table = table.rename(renames | ({"": "unnamed_1"} if "" in table.columns else {}))
    absent = [name for name in (*schema.required, "locus") if name not in table.columns]
    table = table.with_columns(pl.repeat(None, len(table), dtype=pl.String).alias(name) for name in absent)

    casts = {name: _CASTS.get(schema.type(name), values.text) for name in table.columns if name in schema.properties}
    casts |= {name: values.number for name in OUR_NUMBERS if name in table.columns}
    casts |= {"locus": values.named_locus, "sequence_id": lambda column: column.cast(pl.String)}
    typed = table.with_columns(cast(pl.col(name)).alias(name) for name, cast in casts.items())
    misfits = set()
    for name in casts:
        if casts[name] is not values.text and typed[name].null_count() > table[name].null_count():
            given = table.select(values.text(pl.col(name))).to_series()
            if given.null_count() < typed[name].null_count():
                misfits.add(name)
    return table, typed, misfits


def misfit_columns(table: pl.DataFrame) -> set[str]:
    """Name the columns that hold a value which fits no AIRR type."""
    return _typed(table)[2]


def standardise(table: pl.DataFrame, misfits: Collection[str] = ()) -> pl.DataFrame:
    """Rename and type the columns, and add AIRR's required ones.

    A column with a misfit, here or among the `misfits` of the file's other blocks, keeps its text in `*_original`.
    """
    table, typed, own = _typed(table)
    typed = typed.with_columns(
        table[name].alias(f"{name}_original") for name in table.columns if name in {*own, *misfits}
    )
    calls = map(pl.col, [name for name in ("j_call", "v_call", "c_call") if name in table.columns])
    return typed.with_columns(locus=pl.coalesce("locus", values.called_locus(*calls)))


def shift_starts(table: pl.DataFrame, by: int) -> pl.DataFrame:
    """Move the integer `*_start` columns: AIRR files count from 1 and scirpy from 0."""
    starts = [name for name, kind in table.schema.items() if name.endswith("_start") and kind.is_numeric()]
    return table.with_columns(pl.col(name) + by for name in starts if _schema().type(name) == "integer")


def for_scirpy(table: pl.DataFrame, misfits: Collection[str] = ()) -> pl.DataFrame:
    """Standardise a table, and give it the locus, junction and `productive` that it lacks and its sequences show."""
    table = standardise(table, misfits)
    # scirpy cannot look up a junction in lower case.
    table = table.with_columns(pl.col("junction", "junction_aa").str.to_uppercase())
    lacking = (
        (table["junction_aa"].is_null() & (table["junction"].str.len_bytes() % 3 == 0)).fill_null(False).arg_true()
    )
    if len(lacking):
        junctions = table["junction"][lacking].str.replace_all("[^A-Z]", "N")
        table = table.with_columns(table["junction_aa"].scatter(lacking, translate_from_start(junctions)))
    needed = ("locus", "junction", "junction_aa", "productive")
    rows = table.select(pl.any_horizontal(pl.col(*needed).is_null())).to_series().arg_true()
    if not len(rows):
        return table
    shown = pl.concat(
        _shown(table[rows[first : first + _ROWS_AT_ONCE]]) for first in range(0, len(rows), _ROWS_AT_ONCE)
    )
    return table.with_columns(
        table[name].clone().scatter(rows, table[name][rows].fill_null(shown[name])) for name in needed
    )


def _shown(table: pl.DataFrame) -> pl.DataFrame:
    domains = find_domains(load_reference(), choose_sources(chain_table(table)))
    width = LONGEST_CDR3 + 2
    inside = between(0, domains.cdr3_length + 2, width)
    junction = np.where(inside, windows(domains.residues, domains.cys, width, BLANK), np.uint8(BLANK))
    codons = np.where(inside, windows(domains.codons, domains.cys, width, UNREAD_CODON), UNREAD_CODON)
    facts = pl.DataFrame({"locus": domains.locus, "junction": from_codes(junction), "outcome": domains.outcome})
    facts = facts.with_columns(bases=pl.Series(spell(codons)), all_read=(inside <= (codons != UNREAD_CODON)).all(1))
    read = (pl.col("outcome") == Outcome.found) & ~pl.col("junction").str.contains("^X|X$")
    broken = pl.col("outcome").is_in([Outcome.stop_codon.value, Outcome.frameshift.value])
    return facts.select(
        locus=pl.col("locus").replace_strict(dict(enumerate(LOCI)), default=None),
        junction=pl.when(read & pl.col("all_read")).then("bases"),
        junction_aa=pl.when(read).then("junction"),
        productive=pl.when(read).then(True).when(broken).then(False),
    )
