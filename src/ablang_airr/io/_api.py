from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anndata
import pandas as pd
import polars as pl

from ablang_airr.cells import convert, merge
from ablang_airr.cells.reading import Source, read_cells
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.errors import InputError
from ablang_airr.record import RESTORE_KEY
from ablang_airr.tables import read, write
from ablang_airr.tables.dialects import SOURCE

if TYPE_CHECKING:
    from mudata import MuData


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
    return read_cells(sources, donor)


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
