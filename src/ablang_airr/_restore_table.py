"""Restoration of data frames and plain strings."""

import logging
from collections.abc import Iterable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from ablang_airr.bars import progress_bars
from ablang_airr.errors import InputError
from ablang_airr.model.loading import ModelLike, load_model
from ablang_airr.pipeline import Restoration
from ablang_airr.record import UNS_KEY
from ablang_airr.restore.options import EVIDENCE, Options
from ablang_airr.summary import describe_restoration
from ablang_airr.tables.frames import from_pandas, from_strings
from ablang_airr.tables.oas import unpair
from ablang_airr.tables.read import require_chains

logger = logging.getLogger("ablang_airr")


def restore_table(
    table: pd.DataFrame | pl.DataFrame | Iterable[str],
    *,
    model: ModelLike = "compact",
    evidence: Iterable[str] = EVIDENCE,
    donor: str | None = None,
    germlines: str | PathLike[str] | None = None,
    trim_start: int = 0,
    min_confidence: float = 0.0,
    replace: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> Any:
    """Restore the chains of a table, or plain sequences.

    The options are those of :func:`ablang_airr.pp.restore`.

    Parameters
    ----------
    table
        A pandas or Polars frame with AIRR's columns or a known producer's. Or strings, protein or nucleotide, in which
        `*` and `X` mean an unknown residue; strings are not taken to be from one donor.

    Returns
    -------
    A new frame of the same type, with the restoration's fields added. Strings give a pandas frame with them in
    `sequence`. A pandas frame has the record of the run in `attrs["ablang"]`.
    """
    options = Options(evidence, donor, germlines, trim_start, min_confidence, replace)
    table = table.collect() if isinstance(table, pl.LazyFrame) else table
    if isinstance(table, pl.DataFrame | pd.DataFrame):
        given = table if isinstance(table, pl.DataFrame) else from_pandas(table)
        chains = unpair(given)
        require_chains(chains.columns, "the table")
        if isinstance(table, pd.DataFrame) and chains is not given:
            table = chains.to_pandas()
    else:
        table = _strings_frame(table)
        chains = from_strings(from_pandas(table)["sequence"])

    with progress_bars() as progress:
        restoration = Restoration(load_model(model, device=device, precision=precision), options, progress)
        added = restoration.added_columns(chains)
    logger.info("\n".join(describe_restoration(restoration.record)))
    if isinstance(table, pl.DataFrame):
        return chains.with_columns(added)
    if "subject_id" in chains.columns and "subject_id" not in table.columns:
        added = added.drop("restore_donor")
    restored = table.assign(**{name: column.to_numpy() for name, column in added.to_pandas().items()})
    restored.attrs = {**table.attrs, UNS_KEY: restoration.record}
    return restored


def _strings_frame(strings: Iterable[str]) -> pd.DataFrame:
    if isinstance(strings, PathLike) or isinstance(strings, str) and strings.lower().endswith((".tsv", ".csv", ".gz")):
        raise InputError(f"{strings} looks like a file; read it with io.read_airr, or run `ablang-airr restore`")
    values = [strings] if isinstance(strings, str) else list(strings)
    if not all(isinstance(value, str) or value is None or value is pd.NA or value != value for value in values):
        raise TypeError("expected a pandas or Polars frame, or strings; pp.restore takes an AnnData")
    index = strings.index if isinstance(strings, pd.Series) else None
    return pd.DataFrame({"sequence": np.array(values, object)}, index=index)
