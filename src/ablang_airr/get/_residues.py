from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ablang_airr.analysis import choice, residues
from ablang_airr.analysis.residues import Aligned
from ablang_airr.bars import progress_bars
from ablang_airr.cells.jobs import restored_table
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.model.engine import Model
from ablang_airr.model.loading import ModelLike, load_model

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData


def _aligned(repertoire: Repertoire, chain: str, model: Model, lay_out: Callable[..., Aligned]) -> Aligned:
    choice.check_chain(chain)
    with progress_bars() as progress:
        table, _ = restored_table(repertoire, model, progress)
        best = choice.best_chains(table, repertoire.cell_of_chain)
        return lay_out(best, repertoire.adata.n_obs, chain, model, progress=progress)


def res_codings(
    adata: "AnnData | MuData",
    *,
    chain: str = "heavy",
    model: ModelLike = "compact",
    device: str = "auto",
    precision: str = "auto",
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> Aligned:
    """Return the res-codings of each cell's best chain, on IMGT positions that all cells share.

    With the default model they take about 140 kB a cell, so give a subset of a large repertoire.

    Parameters
    ----------
    adata
        Chains in scirpy's layout. Those that have not been restored are, without storing that.
    chain
        `"heavy"` or `"light"`. A paired model reads it beside the cell's other chain.
    model, device, precision
        See :func:`ablang_airr.load_model`.
    airr_mod, airr_key
        Where the chains are.
    """
    repertoire = Repertoire(adata, airr_mod, airr_key)
    return _aligned(repertoire, chain, load_model(model, device=device, precision=precision), residues.res_codings)


def likelihoods(
    adata: "AnnData | MuData",
    *,
    chain: str = "heavy",
    stepwise: bool = False,
    model: ModelLike = "compact",
    device: str = "auto",
    precision: str = "auto",
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> Aligned:
    """Return 20 probabilities per residue, in the order of `model.alphabet`, on IMGT positions that all cells share.

    The arguments not listed here are those of :func:`ablang_airr.get.res_codings`.

    Parameters
    ----------
    stepwise
        Mask each residue in a pass of its own, which is over a hundred times the work. Otherwise the model sees the
        residue that it predicts, and favours it.
    """
    repertoire, loaded = Repertoire(adata, airr_mod, airr_key), load_model(model, device=device, precision=precision)
    return _aligned(repertoire, chain, loaded, partial(residues.likelihoods, stepwise=stepwise))
