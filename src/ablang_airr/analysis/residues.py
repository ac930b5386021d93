"""Arrays with a row per residue, laid out on the IMGT positions of a whole data set."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ablang_airr.analysis import passes
from ablang_airr.domain.numbering import in_order, region_of
from ablang_airr.domain.reference import load_reference
from ablang_airr.letters import ALPHABET
from ablang_airr.progress import Progress, silent
from ablang_airr.restore import readback

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model

_LAST_POSITION = {"heavy": 128, "light": 127}


@dataclass(frozen=True)
class Aligned:
    """One kind of chain of every cell, on common IMGT positions."""

    values: np.ndarray
    """float32, as (cell, position, feature). Zero where the chain has no residue, or the cell no chain."""
    residues: np.ndarray
    """One letter per cell and position; `-` where `values` is zero for want of a residue."""
    positions: list[str]
    """All of IMGT 1-128 (light: 1-127), and each insertion that any cell has, such as `"111.1"`."""

    @property
    def regions(self) -> list[str]:
        """AIRR's name for each position's region, such as `"cdr3"`."""
        return [region_of(position) for position in self.positions]


def res_codings(best: pl.DataFrame, n_cells: int, chain: str, model: "Model", progress: Progress = silent) -> Aligned:
    """Lay out the res-codings of one kind of the cells' `best_chains`."""
    return _align(best, n_cells, chain, model, model.res_codings, model.shape(chain).hidden_size, progress)


def likelihoods(
    best: pl.DataFrame, n_cells: int, chain: str, model: "Model", *, stepwise: bool, progress: Progress = silent
) -> Aligned:
    """Lay out their likelihoods."""
    return _align(best, n_cells, chain, model, partial(model.likelihoods, stepwise=stepwise), len(ALPHABET), progress)


def _align(
    best: pl.DataFrame,
    n_cells: int,
    chain: str,
    model: "Model",
    work: Callable[..., list[np.ndarray]],
    width: int,
    progress: Progress,
) -> Aligned:
    """Lay out what `work` gives for one kind of chain. A paired model also sees the other kind."""
    chains = (best if model.is_paired else best.filter(chain=chain)).with_columns(text="sequence_aa_restored")
    chains = chains.filter((pl.col("chain") == chain).any().over("cell")).sort(pl.col("chain") != chain)
    own = chains.filter(chain=chain)
    numbers = readback.positions_of(own, load_reference())
    positions = in_order({*map(str, range(1, _LAST_POSITION[chain] + 1))}.union(*set(numbers)))
    column_of = {position: column for column, position in enumerate(positions)}
    values, residues = np.zeros((n_cells, len(positions), width), np.float32), np.full((n_cells, len(positions)), "-")
    cells, texts = own["cell"].to_list(), own["text"].to_list()
    for row, array in passes.by_residue(chains, model, partial(work, advance=progress("Reading residues", len(own)))):
        if row < len(own):
            seen = np.flatnonzero(~np.isnan(array[: len(numbers[row]), 0]))
            columns = np.array([column_of[position] for position in numbers[row]], np.intp)[seen]
            values[cells[row], columns], residues[cells[row], columns] = array[seen], np.array(list(texts[row]))[seen]
    return Aligned(values, residues, positions)
