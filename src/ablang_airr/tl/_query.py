from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ablang_airr.analysis import neighbours
from ablang_airr.cells.embeddings import comparable
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.errors import InputError
from ablang_airr.record import EMBEDDING_KEY

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData

_OWN_COLUMNS = ("cell", "distance")


def _labels(reference: Repertoire, names: str | Sequence[str] | None) -> pd.DataFrame:
    obs = reference.adata.obs
    if names is None:
        return obs[[name for name in obs.columns if "ablang" not in str(name) and name not in _OWN_COLUMNS]]
    names = [names] if isinstance(names, str) else list(names)
    if taken := set(names) & set(_OWN_COLUMNS):
        raise InputError(f"the result has a column {taken.pop()!r} of its own; rename the reference's")
    return pd.DataFrame({name: reference.obs_column(name).array for name in names}, index=obs.index)


def _transferred(column: pd.Series, rows: np.ndarray) -> object:
    """Take values in a type that has a missing value, and that h5ad can store."""
    storable = column.astype("category") if not pd.api.types.is_numeric_dtype(column) else column
    storable = storable.astype("boolean") if storable.dtype == bool else storable
    taken = pd.api.extensions.take(storable.values, rows, allow_fill=True)
    return taken.remove_unused_categories() if isinstance(taken, pd.Categorical) and (rows >= 0).any() else taken


def query(
    adata: "AnnData | MuData",
    reference: "AnnData | MuData | None" = None,
    *,
    include_ref_cols: str | Sequence[str] | None = None,
    n_neighbors: int = 1,
    max_distance: float | None = None,
    use_rep: str = EMBEDDING_KEY,
    key_added: str = "ablang_query",
    inplace: bool = True,
    airr_mod: str = "airr",
    airr_mod_ref: str = "airr",
    airr_key: str = "airr",
    airr_key_ref: str = "airr",
) -> pd.DataFrame | None:
    """Find each cell's nearest receptors in a reference, and transfer the nearest one's labels.

    `obs` gets `ablang_query_cell`, `ablang_query_distance` and `ablang_query_<label>`. Cells are compared on the chains
    that both have, but not on the light chain alone where heavy chains can be. The search is exact.

    Parameters
    ----------
    adata
        Cells that :func:`ablang_airr.tl.embed` has been through.
    reference
        Cells embedded with the same model and options; anything else is refused. Without it, each cell is searched
        among the others of `adata`.
    include_ref_cols
        The reference's `obs` columns to transfer. By default all, except this package's own.
    n_neighbors
        With more than one, `obsm` also gets `ablang_query_indices` (-1 for none) and `ablang_query_distances`.
    max_distance
        Treat anything further as no match. Otherwise the nearest is given, however far it is.
    use_rep
        The embedding's key in both objects' `obsm`.
    key_added
        What the results' names start with. The parameters go to `uns["ablang"][key_added]`.
    inplace
        If false, return a frame with the columns `cell`, `distance` and the labels: `n_neighbors` rows for each cell of
        `adata`, nearest first.
    airr_mod, airr_mod_ref, airr_key, airr_key_ref
        Where the chains are.
    """
    if not isinstance(n_neighbors, int | np.integer) or n_neighbors < 1:
        raise InputError(f"n_neighbors must be a whole number from 1, not {n_neighbors!r}")
    own = Repertoire(adata, airr_mod, airr_key)
    other = own if reference is None else Repertoire(reference, airr_mod_ref, airr_key_ref)
    labels, (asking, offered, has_blocks) = _labels(other, include_ref_cols), comparable(own, other, use_rep)
    distances, rows = neighbours.nearest(
        asking, None if reference is None else offered, n_neighbors, has_blocks=has_blocks
    )
    if max_distance is not None:
        rows[distances > max_distance], distances[distances > max_distance] = neighbours.NOBODY, np.nan

    shown = slice(1 if inplace else None)
    matches = rows[:, shown].ravel()
    columns = {
        "cell": _transferred(other.adata.obs_names.to_series(), matches),
        "distance": distances[:, shown].ravel(),
    }
    columns |= {name: _transferred(column, matches) for name, column in labels.items()}
    if not inplace:
        return pd.DataFrame(columns, index=own.adata.obs_names.repeat(n_neighbors))
    own.drop_results(key_added)
    own.set_obs({f"{key_added}_{name}": column for name, column in columns.items()})
    arrays = {f"{key_added}_indices": rows, f"{key_added}_distances": distances} if n_neighbors > 1 else {}
    own.adata.obsm.update(arrays)
    params = {"use_rep": use_rep, "n_neighbors": n_neighbors} | (
        {} if max_distance is None else {"max_distance": max_distance}
    )
    own.set_record(key_added, {"params": params, "wrote": [*(f"{key_added}_{name}" for name in columns), *arrays]})
    return None
