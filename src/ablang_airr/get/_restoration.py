from os import PathLike
from typing import TYPE_CHECKING

import pandas as pd

from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.restore import readback

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData


def restoration(
    adata: "AnnData | MuData",
    *,
    germlines: str | PathLike[str] | None = None,
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> pd.DataFrame:
    """Return one row per filled residue.

    Parameters
    ----------
    adata
        Chains that :func:`ablang_airr.pp.restore` has been through.
    germlines
        The FASTA file that restoration was given, if any.
    airr_mod, airr_key
        Where the chains are.

    Returns
    -------
    The columns `cell_id`, `sequence_id`, `locus`, `position` (from 1, in `sequence_aa_restored`), `imgt_position`,
    `region`, `residue`, `probability`, `evidence` and `germline_residue`.
    """
    repertoire = Repertoire(adata, airr_mod, airr_key)
    filled = readback.filled_residues(
        readback.checked(repertoire.table(readback.FIELDS)), repertoire.reference(germlines)
    )
    frame = filled.drop("row").to_pandas()
    frame.insert(0, "cell_id", repertoire.adata.obs_names[repertoire.cell_of_chain[filled["row"].to_numpy()]])
    return frame
