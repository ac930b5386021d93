import logging
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from ablang_airr.analysis.embedding import Method
from ablang_airr.bars import progress_bars
from ablang_airr.cells.jobs import embed_repertoire
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.errors import InputError
from ablang_airr.model.loading import ModelLike, load_model
from ablang_airr.record import RESTORE_KEY
from ablang_airr.summary import describe_embedding

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData

logger = logging.getLogger("ablang_airr")


def embed(
    adata: "AnnData | MuData",
    *,
    model: ModelLike = "compact",
    chains: str = "both",
    pooling: str = "mean",
    relative: bool = False,
    germlines: str | PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    key_added: str = "X_ablang",
    inplace: bool = True,
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> np.ndarray | None:
    """Embed each cell's best heavy and light chain, restoring first if that has not been done.

    Parameters
    ----------
    adata
        Chains in scirpy's layout.
    model
        A name, a folder or a loaded model; see :func:`ablang_airr.load_model`, also for `device` and `precision`.
    chains
        `"both"` (the heavy seq-coding, then the light one), `"heavy"` or `"light"`. A missing chain's block is zero.
        A paired model gives one vector, from whichever of the chosen chains the cell has.
    pooling
        How res-codings become one vector: their `"mean"` or `"sum"`, or the mean over `"cdr3"`, all `"cdrs"` or the
        `"framework"`.
    relative
        Subtract the vector of the same chain with its mutations outside CDR3 undone. Cells then group by how they
        matured, not by their genes, and unmutated ones are at zero.
    germlines
        The FASTA file that restoration was given, if any. `relative` needs it, and chains that are not restored
        yet are restored with it.
    key_added
        The key in `obsm`. Without its `X_`, it also starts the names of the `obs` columns: `ablang_chains`,
        `ablang_status`, `ablang_n_filled`, `ablang_heavy_id`, `ablang_light_id`, `ablang_model` and `ablang_method`.
    inplace
        If false, leave `adata` as it is and return the embedding.
    airr_mod
        The modality of a MuData that holds the chains, and gets the results. If only one does, it is found.
    airr_key
        Their key in `obsm`.
    """
    repertoire = Repertoire(adata, airr_mod, airr_key)
    if key_added in (airr_key, "chain_indices", RESTORE_KEY):
        raise InputError(f"key_added={key_added!r} is taken; choose a name such as 'X_ablang'")
    method, loaded = Method(chains, pooling, relative), load_model(model, device=device, precision=precision)
    with progress_bars() as progress:
        embedded = embed_repertoire(repertoire, loaded, method, germlines, progress)
    logger.info("\n".join(describe_embedding(embedded.record)))
    if not inplace:
        return embedded.embedding.vectors
    embedded.store(repertoire, key_added)
    return None
