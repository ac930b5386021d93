"""h5ad, h5mu and Zarr files."""

from pathlib import Path
from typing import TYPE_CHECKING

import anndata

from ablang_airr.atomic import atomic_path
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.errors import InputError

if TYPE_CHECKING:
    from mudata import MuData


def read_object(path: Path) -> "anndata.AnnData | MuData":
    """Read a file that scirpy or this package wrote."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    try:
        if path.suffix.lower() == ".h5ad":
            return anndata.read_h5ad(path)
        import mudata  # Slow to import.

        return mudata.read_h5mu(path) if path.suffix.lower() == ".h5mu" else mudata.read_zarr(path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a whole {path.suffix[1:]} file; copy it again, or correct its name") from error


def write_object(repertoire: Repertoire, path: Path) -> None:
    """Write an object, whole or not at all. Of a MuData, an h5ad takes the receptors' modality alone."""
    suffix = path.suffix.lower()
    with atomic_path(path) as draft:
        if suffix == ".h5ad":
            repertoire.adata.write_h5ad(draft)
        elif suffix == ".zarr":
            (repertoire.adata if repertoire.mdata is None else repertoire.mdata).write_zarr(draft)
        else:
            import mudata

            whole = mudata.MuData({"airr": repertoire.adata}) if repertoire.mdata is None else repertoire.mdata
            whole.write_h5mu(draft)
