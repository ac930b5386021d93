"""Gather a table's chains into cells, and lay cells out as a table again."""

import warnings
from collections.abc import Sequence
from importlib.metadata import version

import anndata
import numpy as np
import pandas as pd
import polars as pl

from ablang_airr.cells import ragged
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.tables.chains import cell_scope, used_columns
from ablang_airr.tables.dialects import DONOR_COLUMNS, GROUPING_COLUMNS, SAMPLE_COLUMNS
from ablang_airr.tables.frames import categorical, from_pandas
from ablang_airr.tables.standard import shift_starts

ORIGINAL_CELL_ID, BULK = "cell_id_original", ""
"""In `obs`, where observations had to be named anew: the input's `cell_id`, empty for a bulk row."""
INPUT_ROW = "input_row"
"""A chain field, where gathering into cells changed the rows' order."""


def _distinct_names(cells: pl.DataFrame) -> pl.Series:
    """Name cells by barcode and bulk rows by id. If names repeat, all get the labels that tell them apart."""
    numbered = "row_" + pl.int_range(1, pl.len() + 1).cast(pl.String)
    names = cells.select(name=pl.coalesce("cell_id", "sequence_id", numbered)).to_series()
    for label in (*SAMPLE_COLUMNS, *DONOR_COLUMNS, "source_file"):
        if not names.is_duplicated().any():
            return names
        longer = (names + "_" + cells[label]).fill_null(names)
        names = longer if longer.n_unique() > names.n_unique() else names
    return pl.Series(
        anndata.utils.make_index_unique(pd.Index(names.to_list(), dtype=object), "_").to_list(), dtype=pl.String
    )


def to_anndata(table: pl.DataFrame) -> anndata.AnnData:
    """Make scirpy's AnnData from a standardised table. A row without a `cell_id` is an observation of its own."""
    used = used_columns(table).with_row_index("row")
    alone = pl.when(pl.col("cell_id").is_null()).then("row").alias("alone")
    first_row = used.select(pl.col("row").min().over(*cell_scope(), "cell_id", alone)).to_series().to_numpy()
    leaders, counts = np.unique(first_row, return_counts=True)
    order = np.argsort(first_row, kind="stable")
    cells = used[leaders]
    names = _distinct_names(cells)

    obs = pd.DataFrame(index=pd.Index(names.to_list(), dtype=object, name="cell_id"))
    for name in GROUPING_COLUMNS:
        if cells[name].null_count() < len(cells):
            obs[name] = categorical(cells[name])
    if not names.equals(cells["cell_id"]):
        obs[ORIGINAL_CELL_ID] = categorical(cells["cell_id"].fill_null(BULK))
    chains = shift_starts(table.drop("cell_id", "source_file", strict=False), -1)
    if (order != np.arange(len(order))).any():
        chains = chains.with_columns(pl.int_range(pl.len()).alias(INPUT_ROW))[order]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", anndata.ExperimentalFeatureWarning)
        airr = ragged.from_table(chains, counts)
        return anndata.AnnData(obs=obs, obsm={"airr": airr}, uns={"scirpy_version": version("scirpy")})


def to_table(repertoire: Repertoire, more_obs: Sequence[str] = ()) -> pl.DataFrame:
    """Return one row per chain, with its cell, sample and donor, and starts that count from 1."""
    obs, cell = repertoire.adata.obs, repertoire.cell_of_chain
    table = repertoire.with_obs(shift_starts(repertoire.table(), 1), [*GROUPING_COLUMNS, *more_obs])
    if "source_file" in table.columns and table["source_file"].n_unique() == 1:
        table = table.drop("source_file")
    ids = pl.Series("cell_id", obs.index.to_list(), pl.String)
    if ORIGINAL_CELL_ID in obs:
        original = from_pandas(obs[[ORIGINAL_CELL_ID]]).to_series().cast(pl.String).fill_null(ids).replace(BULK, None)
        # Cells that a later merge renamed may share their old names; then only the new ones tell them apart.
        scope = used_columns(table).select(*cell_scope(), original.gather(cell), cell=cell).drop_nulls(ORIGINAL_CELL_ID)
        if scope.drop("cell").n_unique() == scope.n_unique():
            ids = original.alias("cell_id")
    table = table.with_columns(ids.gather(cell))
    if INPUT_ROW in table.columns:
        in_one_input = table[INPUT_ROW].null_count() == 0 and table[INPUT_ROW].is_unique().all()
        table = (table.sort(INPUT_ROW) if in_one_input else table).drop(INPUT_ROW)
    return table.drop("cell_id") if len(table) and table["cell_id"].null_count() == len(table) else table
