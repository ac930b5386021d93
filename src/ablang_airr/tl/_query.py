from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ablang_airr.analysis import neighbours
from ablang_airr.cells.embeddings import comparable
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.errors import InputError
from ablang_airr.record import EMBEDDING_KEY, UNS_KEY

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData

_OWN_COLUMNS = ("cell", "distance", "similar_cdr3")


def _labels(reference: Repertoire, names: str | Sequence[str] | None) -> pd.DataFrame:
    obs = reference.adata.obs
    if names is None:
        records = reference.adata.uns.get(UNS_KEY, {}).values()
        ours = {*_OWN_COLUMNS, *(name for record in records for name in record.get("wrote", ()))}
        return obs[[name for name in obs.columns if "ablang" not in str(name) and name not in ours]]
    names = [names] if isinstance(names, str) else list(names)
    if taken := set(names) & set(_OWN_COLUMNS):
        raise InputError(f"the result has a column {taken.pop()!r} of its own; rename the reference's")
    return pd.DataFrame({name: reference.label(name).array for name in names}, index=obs.index)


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
    cdr3_identity: float | None = 0.75,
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

    Reference cells with a similar heavy CDR3 come first, and the embedding's distance orders them and the rest. Cells
    are compared on the chains that both have, but not on the light chain alone where heavy chains can be. With a
    paired model, they are compared only with cells that have the same chains.

    `obs` gets `ablang_query_cell`, `ablang_query_distance`, `ablang_query_similar_cdr3` and `ablang_query_<label>`.

    Parameters
    ----------
    adata
        Cells that :func:`ablang_airr.tl.embed` has been through.
    reference
        Cells embedded with the same model and options; anything else is refused. Without it, each cell is searched
        among the others of `adata`.
    include_ref_cols
        The reference's `obs` columns or chain fields to transfer. By default, all `obs` columns of its receptors'
        modality but this package's own.
    n_neighbors
        With more than one, `obsm` also gets `ablang_query_indices` (-1 for none) and `ablang_query_distances`.
    cdr3_identity
        A CDR3 is similar if it has the same length and at least this share of its residues. `None` goes by the
        embedding alone, which says more of genes and mutations than of CDR3.
    max_distance
        Treat anything further as no match. Otherwise the nearest is given, however far it is.
    use_rep
        The embedding's key in both objects' `obsm`.
    key_added
        What the results' names start with. The parameters go to `uns["ablang"][key_added]`.
    inplace
        If false, return a frame with the columns `cell`, `distance`, `similar_cdr3` and the labels: `n_neighbors` rows
        for each cell of `adata`, best first.
    airr_mod, airr_mod_ref, airr_key, airr_key_ref
        Where the chains are.
    """
    if not isinstance(n_neighbors, int | np.integer) or n_neighbors < 1:
        raise InputError(f"n_neighbors must be a whole number from 1, not {n_neighbors!r}")
    if cdr3_identity is not None and not 0 < cdr3_identity <= 1:
        raise InputError(f"cdr3_identity is a share, above 0 and up to 1, or None; {cdr3_identity} is not")
    own = Repertoire(adata, airr_mod, airr_key)
    other = own if reference is None else Repertoire(reference, airr_mod_ref, airr_key_ref)
    labels, named = (
        _labels(other, include_ref_cols),
        {"adata": own} | ({} if other is own else {"the reference": other}),
    )
    (asking, *offered), has_blocks = comparable(named, use_rep, with_cdr3=cdr3_identity is not None)
    limits = {"cdr3_identity": cdr3_identity, "max_distance": max_distance}
    matches = neighbours.nearest(asking, offered[0] if offered else None, n_neighbors, has_blocks=has_blocks, **limits)

    rows, distances, similar = (
        array[:, : 1 if inplace else None].ravel() for array in (matches.rows, matches.distances, matches.by_cdr3)
    )
    columns = {"cell": _transferred(other.adata.obs_names.to_series(), rows), "distance": distances}
    columns |= {"similar_cdr3": similar} if cdr3_identity else {}
    columns |= {name: _transferred(column, rows) for name, column in labels.items()}
    if not inplace:
        return pd.DataFrame(columns, index=own.adata.obs_names.repeat(n_neighbors))
    own.drop_results(key_added)
    own.set_obs({f"{key_added}_{name}": column for name, column in columns.items()})
    arrays = (
        {f"{key_added}_indices": matches.rows, f"{key_added}_distances": matches.distances} if n_neighbors > 1 else {}
    )
    own.adata.obsm.update(arrays)
    params = {"use_rep": use_rep, "n_neighbors": n_neighbors} | {
        name: limit for name, limit in limits.items() if limit is not None
    }
    own.set_record(key_added, {"params": params, "wrote": [*(f"{key_added}_{name}" for name in columns), *arrays]})
    return None
