from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import polars as pl

from ablang_airr.analysis.choice import FIELDS, best_chains
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.restore import readback
from ablang_airr.terms import CHAINS

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData


def mutations(
    adata: "AnnData | MuData",
    *,
    germlines: str | PathLike[str] | None = None,
    key_added: str = "ablang",
    inplace: bool = True,
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> pd.DataFrame | None:
    """Count amino-acid changes from the germline V (IMGT 1-104) in each cell's best heavy and light chain.

    Only observed residues count, never filled ones. For `heavy` and `light`, `obs` gets `ablang_heavy_substitutions`,
    `_compared` (their denominator), `_mutation_rate`, and the residues `_inserted` and `_deleted`. They are NaN where
    the cell lacks the chain or it was made from gene calls.

    Parameters
    ----------
    adata
        Chains that :func:`ablang_airr.pp.restore` has been through.
    germlines
        The FASTA file that restoration was given, if any.
    key_added
        What the columns' names start with.
    inplace
        If false, return the columns instead.
    airr_mod, airr_key
        Where the chains are.
    """
    repertoire = Repertoire(adata, airr_mod, airr_key)
    best = best_chains(repertoire.table(FIELDS), repertoire.cell_of_chain)
    reference = repertoire.reference(germlines)
    columns = {}
    for chain in CHAINS:
        chosen = best.filter(chain=chain)
        counts = readback.count_mutations(chosen, reference)
        for count in counts.with_columns(mutation_rate=pl.col("substitutions") / pl.col("compared")):
            columns[f"{key_added}_{chain}_{count.name}"] = column = np.full(repertoire.adata.n_obs, np.nan)
            column[chosen["cell"].to_numpy()] = count.to_numpy()
    if not inplace:
        return pd.DataFrame(columns, index=repertoire.adata.obs_names)
    repertoire.set_obs(columns)
    return None
