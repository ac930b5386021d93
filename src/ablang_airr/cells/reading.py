"""Tables, from files or frames, as one AnnData."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import anndata
import pandas as pd
import polars as pl

from ablang_airr.cells import convert
from ablang_airr.errors import InputError
from ablang_airr.record import RESTORE_KEY, UNS_KEY
from ablang_airr.tables import oas, read, sidecar, standard
from ablang_airr.tables.frames import from_pandas, stack

Source: TypeAlias = str | PathLike[str] | pd.DataFrame | pl.DataFrame


def read_cells(sources: Sequence[Source], donor: str | None) -> anndata.AnnData:
    """See :func:`ablang_airr.io.read_airr`."""
    if not sources:
        raise InputError("no input was given")
    paths = {
        index: Path(source).expanduser() for index, source in enumerate(sources) if isinstance(source, str | PathLike)
    }
    labels = dict(zip(paths, read.source_labels(list(paths.values()), len(sources) > 1), strict=True))
    tables = []
    for index, source in enumerate(sources):
        if isinstance(source, pd.DataFrame | pl.DataFrame):
            table = oas.unpair(source if isinstance(source, pl.DataFrame) else from_pandas(source))
            read.require_chains(table.columns, "the table")
        else:
            table = pl.concat(read.read_blocks(paths[index]), how="diagonal_relaxed")
        table = standard.for_scirpy(table)
        named = index in labels or len(sources) > 1
        tables.append(
            read.with_source(table, labels.get(index, f"table_{index + 1}"), len(sources) > 1) if named else table
        )
    adata = convert.to_anndata(stack(tables), donor)
    if len(sources) == 1 and paths and "restore_status" in tables[0] and (record := sidecar.read_record(paths[0])):
        adata.uns[UNS_KEY] = {RESTORE_KEY: record}
    return adata
