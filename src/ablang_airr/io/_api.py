from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import anndata
import pandas as pd
import polars as pl

from ablang_airr.cells import convert, merge
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.errors import InputError
from ablang_airr.record import RESTORE_KEY, UNS_KEY
from ablang_airr.tables import oas, read, standard, write
from ablang_airr.tables.dialects import SOURCE
from ablang_airr.tables.frames import from_pandas, stack

if TYPE_CHECKING:
    from mudata import MuData

Source: TypeAlias = str | PathLike[str] | pd.DataFrame | pl.DataFrame


def read_airr(path: Source | Sequence[Source], *, donor: str | None = None) -> anndata.AnnData:
    """Read rearrangements into scirpy's AnnData.

    Parameters
    ----------
    path
        A table from any producer in `docs/inputs.md` (delimited text, gzipped or not; Parquet; FASTA), a pandas or
        Polars frame, or several of these. `obs["ablang_source"]` says which one each cell came from.
    donor
        The column that names the donor, if it is not a usual one and donors may share barcodes.

    Returns
    -------
    One observation per cell, or per row where there is no `cell_id`, with the chains in `obsm["airr"]`.
    """
    sources = [path] if isinstance(path, str | PathLike | pd.DataFrame | pl.DataFrame) else list(path)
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
            table = pl.concat(read.read_blocks(paths[index]))
        table = standard.for_scirpy(table)
        named = index in labels or len(sources) > 1
        tables.append(
            read.with_source(table, labels.get(index, f"table_{index + 1}"), len(sources) > 1) if named else table
        )
    adata = convert.to_anndata(stack(tables), donor)
    if len(sources) == 1 and paths and "restore_status" in tables[0] and (record := write.read_record(paths[0])):
        adata.uns[UNS_KEY] = {RESTORE_KEY: record}
    return adata


def write_airr(
    adata: "anndata.AnnData | MuData", filename: str | PathLike[str], *, airr_mod: str = "airr", airr_key: str = "airr"
) -> None:
    """Write one row per chain as valid AIRR, with each cell's id, sample and donor.

    Parameters
    ----------
    adata
        Chains in scirpy's layout.
    filename
        Ends in `.tsv`, `.tsv.gz` or `.parquet`. The restoration's record goes beside it, with `.json` added.
    airr_mod, airr_key
        Where the chains are.
    """
    repertoire = Repertoire(adata, airr_mod, airr_key)
    path = Path(filename).expanduser()
    if path.exists() and read.lone_label(path) in set(repertoire.adata.obs.get(SOURCE, ())):
        raise InputError(f"{path}: these cells were read from it; write to another file")
    write.write_table([convert.to_table(repertoire)], path, repertoire.record(RESTORE_KEY))


def concat(
    adatas: Sequence[anndata.AnnData] | Mapping[str, anndata.AnnData], *, airr_key: str = "airr", **kwargs: Any
) -> anndata.AnnData:
    """Concatenate samples whose chains have different fields or types, which `anndata.concat` leaves unreadable.

    Parameters
    ----------
    adatas
        The samples, or a mapping from their names to them. The name goes to `obs["ablang_source"]`, and is added to the
        cells' names if samples share a barcode.
    airr_key
        The chains' key in `obsm`.
    kwargs
        For `anndata.concat`; `join` defaults to `"outer"`.
    """
    named = adatas if isinstance(adatas, Mapping) else {str(index): adata for index, adata in enumerate(adatas)}
    return merge.concat({str(name): Repertoire(adata, airr_key=airr_key) for name, adata in named.items()}, **kwargs)
