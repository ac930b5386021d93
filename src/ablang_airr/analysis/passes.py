"""Put cells' chains through a model: each kind apart, or a cell's two together if the model is paired."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ablang_airr.terms import CHAINS

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model

# FR4 and the end of CDR3: what is kept after the cut in a domain that is too long for the model.
_KEPT_END = 20
_RESIDUE_ITEMS_AT_ONCE = 1024

ByResidue = Callable[[list[Any], str], list[np.ndarray]]
"""A method of the model: from items and their kind to one array each."""


def _fitted(texts: pl.Series, limit: int) -> pl.Series:
    shortened = texts.str.head(limit - _KEPT_END) + texts.str.tail(_KEPT_END)
    return shortened.zip_with(texts.str.len_bytes() > limit, texts)


def model_inputs(chains: pl.DataFrame, model: "Model", at_once: int) -> Iterator[tuple[str, pl.DataFrame, list[Any]]]:
    """From rows of `cell`, `chain` and `text`, yield the kind of item, the items' `cell` and chain rows, and the items.

    A text that is longer than the model takes loses the middle of its CDR3.
    """
    sides = {}
    for kind in CHAINS:
        side = chains.with_row_index(f"{kind}_row").filter(chain=kind)
        texts = _fitted(side["text"], model.shape(kind).max_residues) if len(side) else side["text"]
        sides[kind] = side.select("cell", f"{kind}_row", texts.alias(kind))
    if model.is_paired:
        sides = {"paired": sides["heavy"].join(sides["light"], on="cell", how="full", coalesce=True)}
    for kind, items in sides.items():
        names = [name for name in CHAINS if name in items.columns]
        # In this order equal items meet in one part, and the result does not depend on the cells' order.
        for part in items.sort(pl.sum_horizontal(pl.col(names).str.len_bytes()), *names).iter_slices(at_once):
            yield kind, part, part.select(names).rows() if kind == "paired" else part[kind].to_list()


def count_items(chains: pl.DataFrame, model: "Model") -> int:
    """Return how many items `model_inputs` will yield."""
    return chains["cell"].n_unique() if model.is_paired else len(chains)


def by_residue(chains: pl.DataFrame, model: "Model", work: ByResidue) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each row of `chains` with an array that has a row per residue; NaN where the model could not see it."""
    lengths = chains["text"].str.len_bytes().to_list()
    for kind, part, items in model_inputs(chains, model, _RESIDUE_ITEMS_AT_ONCE):
        for item, array in zip(part.iter_rows(named=True), work(items, kind), strict=True):
            for side in (side for side in CHAINS if item.get(side)):
                row, (own, array) = item[f"{side}_row"], np.split(array, [len(item[side])])
                if n_cut := lengths[row] - len(own):
                    own = np.insert(own, [-_KEPT_END] * n_cut, np.nan, axis=0)
                yield row, own
