"""How natural each cell's chains look to the model."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ablang_airr.analysis import passes
from ablang_airr.errors import InputError
from ablang_airr.model.stepwise import log_probabilities
from ablang_airr.progress import Progress
from ablang_airr.restore import readback

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model

MASKED_PASSES = {"pll": None, "fast_pll": 8, "one_pass": 0}


def check_method(method: str) -> None:
    """Refuse an unknown way of scoring."""
    if method not in MASKED_PASSES:
        raise InputError(f"method must be one of {', '.join(MASKED_PASSES)}, not {method!r}")


def score_cells(
    best: pl.DataFrame, n_cells: int, kinds: tuple[str, ...], model: "Model", method: str, progress: Progress
) -> dict[str, np.ndarray]:
    """Return the mean log-probability of the observed residues of each kind of chain, and of `paired` cells' two."""
    chains = best.filter(pl.col("restore_status") != "from_calls")
    chains = chains.with_columns(text=readback.observed(chains))
    advance = progress("Scoring", passes.count_items(chains, model))
    work = partial(model.predictions, masked_passes=MASKED_PASSES[method], advance=advance)
    totals, counts = np.full((2, len(kinds), n_cells), np.nan)
    places = chains.select(pl.col("chain").replace_strict(kinds, range(len(kinds))), "cell").rows()
    texts = chains["text"].to_list()
    for row, likelihoods in passes.by_residue(chains, model, work):
        logs = log_probabilities(texts[row], likelihoods)
        totals[places[row]], counts[places[row]] = np.nansum(logs), np.isfinite(logs).sum()
    scores = dict(zip(kinds, totals / counts, strict=True))
    return scores | {"paired": totals.sum(0) / counts.sum(0)} if len(kinds) > 1 else scores
