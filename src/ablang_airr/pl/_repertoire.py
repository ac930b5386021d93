from os import PathLike
from typing import TYPE_CHECKING

import polars as pl
from matplotlib.axes import Axes

from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.errors import InputError
from ablang_airr.pl._axes import given_or_new
from ablang_airr.plots import repertoire as drawing
from ablang_airr.restore import readback
from ablang_airr.tables.chains import sample_labels

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData


def _chains(repertoire: Repertoire, chain: str, groupby: str | None = None) -> pl.DataFrame:
    table = repertoire.table_to_plot(groupby)
    chains = drawing.sequenced(readback.checked(table).with_columns(group=sample_labels(table, groupby)), chain)
    if not len(chains):
        raise InputError(f"there is no sequenced chain to draw for chain={chain!r}")
    return chains


def missing(
    adata: "AnnData | MuData",
    *,
    groupby: str | None = None,
    chain: str = "heavy",
    germlines: str | PathLike[str] | None = None,
    ax: Axes | None = None,
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> Axes:
    """Draw where residues had to be filled along the IMGT positions, with a line per sample.

    Parameters
    ----------
    adata
        Chains that :func:`ablang_airr.pp.restore` has been through.
    groupby
        An `obs` column or chain field. By default the sample, else the donor and input file. The seven largest
        groups get a line each, from at most 5,000 random chains, and the rest share one.
    chain
        `"heavy"`, `"light"` or `"both"`.
    germlines
        The FASTA file that restoration was given, if any.
    ax
        Where to draw.
    airr_mod, airr_key
        Where the chains are.
    """
    repertoire = Repertoire(adata, airr_mod, airr_key)
    chains, reference = _chains(repertoire, chain, groupby), repertoire.reference(germlines)
    drawing.draw_missing(chains, reference, ax := given_or_new(ax, 9, 3))
    return ax


def agreement(
    adata: "AnnData | MuData",
    *,
    chain: str = "both",
    germlines: str | PathLike[str] | None = None,
    ax: Axes | None = None,
    airr_mod: str = "airr",
    airr_key: str = "airr",
) -> Axes:
    """Draw, by IMGT position, how often a predicted residue is the one that the germline alone would give.

    Residues that came from the read, a partly read codon or a relative are left out. The arguments are those of
    :func:`ablang_airr.pl.missing`.
    """
    repertoire = Repertoire(adata, airr_mod, airr_key)
    chains, reference = _chains(repertoire, chain), repertoire.reference(germlines)
    drawing.draw_agreement(chains, reference, ax := given_or_new(ax, 9, 3))
    return ax
