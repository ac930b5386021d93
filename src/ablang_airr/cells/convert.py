"""Gather a table's chains into cells, and lay cells out as a table again."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

import anndata
import numpy as np
import pandas as pd
import polars as pl

from ablang_airr.cells import ragged
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.tables import values
from ablang_airr.tables.chains import cell_scope, used_columns
from ablang_airr.tables.dialects import DONOR_COLUMNS, GROUPING_COLUMNS, SAMPLE_COLUMNS, SOURCE
from ablang_airr.tables.donors import donor_column
from ablang_airr.tables.frames import categorical, from_pandas
from ablang_airr.tables.standard import shift_starts, standardise

ORIGINAL_CELL_ID = "cell_id_original"
"""In `obs`, where cells shared a barcode and had to be named anew."""
INPUT_ROW = "ablang_input_row"
"""A chain field, where gathering into cells changed the rows' order."""
_LABELS = (*GROUPING_COLUMNS, "cell_id", "cell_id_unique", "sequence_id", "restore_donor")


def _made_unique(names: pl.Series) -> pl.Series:
    index = anndata.utils.make_index_unique(pd.Index(names.to_list(), dtype=object), "_")
    return pl.Series("cell_id", index.to_list(), pl.String)


def _distinct_names(cells: pl.DataFrame) -> pl.Series:
    """Name cells by barcode and bulk rows by id. If names repeat, all get the labels that tell them apart."""
    numbered = "row_" + pl.int_range(1, pl.len() + 1).cast(pl.String)
    names = cells.select(name=pl.coalesce("cell_id", "sequence_id", numbered)).to_series()
    for label in (*SAMPLE_COLUMNS, *DONOR_COLUMNS, "named", SOURCE):
        if not names.is_duplicated().any():
            return names
        longer = (names + "_" + cells[label]).fill_null(names)
        names = longer if longer.n_unique() > names.n_unique() else names
    return _made_unique(names)


@dataclass(frozen=True)
class Gathered:
    """A table's cells, in the order of their first rows."""

    obs: pd.DataFrame
    order: np.ndarray
    """The rows, cell by cell."""
    counts: np.ndarray

    @cached_property
    def in_order(self) -> bool:
        return bool((self.order == np.arange(len(self.order))).all())


def cell_labels(table: pl.DataFrame, donor: str | None) -> pl.DataFrame:
    """Return the few columns that `gather` needs."""
    named = table[donor_column(table, donor)] if donor else None
    used = used_columns(table, _LABELS)
    return used.with_columns(named=values.text(pl.lit(named)))


def gather(labels: pl.DataFrame) -> Gathered:
    """Find the cells. A row without a `cell_id` is an observation of its own."""
    labels = labels.with_row_index("row")
    alone = pl.when(pl.col("cell_id").is_null()).then("row").alias("alone")
    first_row = labels.select(pl.col("row").min().over(*cell_scope(), "named", "cell_id", alone)).to_series().to_numpy()
    leaders, counts = np.unique(first_row, return_counts=True)
    cells = labels[leaders]
    names = _distinct_names(cells)

    obs = pd.DataFrame(index=pd.Index(names.to_list(), dtype=object, name="cell_id"))
    for name in GROUPING_COLUMNS:
        if cells[name].null_count() < len(cells):
            obs[name] = categorical(cells[name])
    if (names != cells["cell_id"]).any():
        obs[ORIGINAL_CELL_ID] = categorical(cells["cell_id"])
    return Gathered(obs, np.argsort(first_row, kind="stable"), counts)


def chain_fields(table: pl.DataFrame, input_rows: np.ndarray | None) -> pl.DataFrame:
    """Return what scirpy keeps of rows that stand cell by cell; with their earlier places, if they were moved."""
    chains = shift_starts(table.drop("cell_id", SOURCE, strict=False), -1)
    return chains if input_rows is None else chains.with_columns(pl.Series(INPUT_ROW, input_rows, pl.Int64))


def without_chains(obs: pd.DataFrame) -> anndata.AnnData:
    """Make scirpy's AnnData, but for its `obsm`."""
    return anndata.AnnData(obs=obs, uns={"scirpy_version": version("scirpy")})


def to_anndata(table: pl.DataFrame, donor: str | None = None) -> anndata.AnnData:
    """Make scirpy's AnnData from a standardised table."""
    cells = gather(cell_labels(table, donor))
    chains = chain_fields(table, None) if cells.in_order else chain_fields(table[cells.order], cells.order)
    adata = without_chains(cells.obs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", anndata.ExperimentalFeatureWarning)
        adata.obsm["airr"] = ragged.from_table(chains, cells.counts)
    return adata


def _cell_ids(repertoire: Repertoire, table: pl.DataFrame) -> pl.Series:
    """Return the oldest ids that, with the table's samples and donors, still tell all cells apart."""
    obs, cell = repertoire.adata.obs, repertoire.cell_of_chain
    names = pl.Series("cell_id", obs.index.to_list(), pl.String)
    originals = [column.cast(pl.String).fill_null(names) for column in from_pandas(obs.filter([ORIGINAL_CELL_ID]))]
    scope = used_columns(table, _LABELS).select(*cell_scope())
    for ids in (*originals, names):
        labelled = scope.with_columns(id=ids.gather(cell))
        if labelled.n_unique() == labelled.with_columns(cell=cell).n_unique():
            return ids.alias("cell_id").gather(cell)
    return _made_unique(names).gather(cell)


def to_table(repertoire: Repertoire, more_obs: Sequence[str] = ()) -> pl.DataFrame:
    """Return valid AIRR: one row per chain, with its cell, sample and donor, and starts that count from 1."""
    table = repertoire.with_obs(shift_starts(standardise(repertoire.table()), 1), [*GROUPING_COLUMNS, *more_obs])
    if SOURCE in table.columns and table[SOURCE].n_unique() == 1:
        table = table.drop(SOURCE)
    table = table.with_columns(_cell_ids(repertoire, table))
    if INPUT_ROW in table.columns:
        in_one_input = table[INPUT_ROW].null_count() == 0 and table[INPUT_ROW].is_unique().all()
        table = (table.sort(INPUT_ROW) if in_one_input else table).drop(INPUT_ROW)
    return table
