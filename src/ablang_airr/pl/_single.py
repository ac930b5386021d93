from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from ablang_airr.analysis import choice, residues
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.domain.template import REGION_STARTS
from ablang_airr.errors import InputError
from ablang_airr.model.loading import ModelLike, load_model
from ablang_airr.pl._axes import given_or_new
from ablang_airr.plots import single
from ablang_airr.plots.style import literal

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData


def _best_of(repertoire: Repertoire, cell: str | int, chain: str) -> pl.DataFrame:
    choice.check_chain(chain)
    table = repertoire.table_of_cell(cell, choice.FIELDS)
    best = choice.best_chains(table, 0)
    if chain not in best["chain"]:
        raise InputError(f"cell {cell!r} has no restored {chain} chain")
    return best


def _title(ax: Axes, cell: str | int, own: pl.DataFrame) -> None:
    genes = " ".join(own.select("germline_fill_v_call", "germline_fill_j_call").row(0))
    ax.set_title(literal(f"{cell}: {genes}", 100), loc="left", size=10, pad=14)


def chain(
    adata: "AnnData | MuData",
    cell: str | int,
    *,
    chain: str = "heavy",
    germlines: str | PathLike[str] | None = None,
    ax: Axes | None = None,
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> Axes:
    """Draw one chain above its germline, with the evidence and probability of each filled residue.

    Parameters
    ----------
    adata
        Chains that :func:`ablang_airr.pp.restore` has been through.
    cell
        The cell's name, or its place from 0.
    chain
        Its best `"heavy"` or `"light"` chain.
    germlines
        The FASTA file that restoration was given, if any.
    ax
        Where to draw. A whole domain needs about 13 inches.
    airr_mod, airr_key
        Where the chains are.
    """
    repertoire = Repertoire(adata, airr_mod, airr_key)
    own, reference = _best_of(repertoire, cell, chain).filter(chain=chain), repertoire.reference(germlines)
    single.draw_chain(own, reference, ax := given_or_new(ax, 13, 2.4))
    _title(ax, cell, own)
    return ax


def logo(
    adata: "AnnData | MuData",
    cell: str | int,
    *,
    chain: str = "heavy",
    region: str | None = None,
    model: ModelLike = "compact",
    ax: Axes | None = None,
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> Axes:
    """Draw what the model expects at each position of one chain, with that position masked.

    The chain's own residues stand below; those that are not the model's favourite are marked. The arguments not listed
    here are those of :func:`ablang_airr.pl.chain`.

    Parameters
    ----------
    region
        One of AIRR's regions, from `"fwr1"` and `"cdr1"` to `"fwr4"`. By default, the whole domain.
    model
        A name, a folder or a loaded model.
    """
    if region not in (None, *REGION_STARTS):
        raise InputError(f"region must be one of {', '.join(REGION_STARTS)}, not {region!r}")
    best = _best_of(Repertoire(adata, airr_mod, airr_key), cell, chain)
    aligned = residues.likelihoods(best, 1, chain, load_model(model), stepwise=True)
    shown = np.flatnonzero((aligned.residues[0] != "-") & np.isin(aligned.regions, region or list(REGION_STARTS)))
    if not len(shown):
        raise InputError(f"the {chain} chain of cell {cell!r} has no residue in {region}")
    ax = given_or_new(ax, min(13, 2 + 0.3 * len(shown)), 2.8)
    single.draw_logo(
        aligned.values[0, shown], aligned.residues[0, shown].tolist(), [aligned.positions[i] for i in shown], ax
    )
    _title(ax, cell, best.filter(chain=chain))
    return ax
