from typing import TYPE_CHECKING

import pandas as pd

from ablang_airr.analysis import choice, scores
from ablang_airr.bars import progress_bars
from ablang_airr.cells.jobs import restored_table
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.model.loading import ModelLike, load_model
from ablang_airr.record import new_record

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData


def score(
    adata: "AnnData | MuData",
    *,
    method: str = "pll",
    chains: str = "both",
    model: ModelLike = "compact",
    device: str = "auto",
    precision: str = "auto",
    key_added: str = "ablang",
    inplace: bool = True,
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> pd.DataFrame | None:
    """Score how natural each cell's best chains look, restoring first if that has not been done.

    A score is the mean log-probability of the observed residues: 0 at best. Filled residues are masked and not scored.
    `obs` gets `ablang_heavy_<method>`, `ablang_light_<method>` and, over both chains' residues,
    `ablang_paired_<method>`. They are NaN where the cell lacks the chain or it was made from gene calls.

    Parameters
    ----------
    adata
        Chains in scirpy's layout.
    method
        `"pll"`, the pseudo-log-likelihood, masks each residue in turn: about 120 passes a chain. `"fast_pll"` masks
        every eighth at once: 8 passes, and nearly the same result. `"one_pass"` masks nothing, as AbLang2's
        `confidence` does; it ranks chains similarly, on another scale.
    chains
        `"both"`, `"heavy"` or `"light"`. With both, a paired model scores each beside the other.
    model, device, precision
        See :func:`ablang_airr.load_model`.
    key_added
        What the columns' names start with. The record goes to `uns["ablang"]["<key_added>_<method>"]`.
    inplace
        If false, leave `adata` as it is and return the columns.
    airr_mod, airr_key
        Where the chains are.
    """
    scores.check_method(method)
    kinds, repertoire = choice.check_chains(chains), Repertoire(adata, airr_mod, airr_key)
    loaded = load_model(model, device=device, precision=precision)
    with progress_bars() as progress:
        table, restored = restored_table(repertoire, loaded, progress)
        best = choice.best_chains(table, repertoire.cell_of_chain, kinds)
        by_kind = scores.score_cells(best, repertoire.adata.n_obs, kinds, loaded, method, progress)
    columns = {f"{key_added}_{kind}_{method}": column for kind, column in by_kind.items()}
    if not inplace:
        return pd.DataFrame(columns, index=repertoire.adata.obs_names)
    if restored:
        restored.store(repertoire)
    repertoire.set_obs(columns)
    record = new_record(loaded.describe(), repertoire.germline_release(), {"method": method, "chains": chains})
    repertoire.set_record(f"{key_added}_{method}", record)
    return None
