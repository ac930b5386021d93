"""Evidence from the language model: one pass per chain, with all its gaps masked."""

from typing import TYPE_CHECKING

import numpy as np

from ablang_airr.domain.domains import Outcome
from ablang_airr.letters import UNKNOWN, from_codes
from ablang_airr.restore.gaps import Gaps

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model


def model_probabilities(gaps: Gaps, model: "Model", undecided: np.ndarray) -> np.ndarray:
    """Return P(residue) for each gap of the chains with an undecided one; NaN where the model cannot be used."""
    domains = gaps.domains
    probabilities = np.full((len(gaps), UNKNOWN), np.nan, np.float32)
    wanted = np.bincount(gaps.rows, undecided, len(domains)).astype(bool) & (domains.outcome == Outcome.found)
    lengths = domains.lengths
    for chain in model.weights:
        chosen = wanted & ((domains.locus == 0) == (chain == "heavy")) & (lengths <= model.shape(chain).max_residues)
        if chosen.any():
            by_residue = np.concatenate(model.likelihoods(from_codes(domains.residues[chosen]), chain))
            starts = np.cumsum(lengths * chosen) - lengths
            here = chosen[gaps.rows]
            probabilities[here] = by_residue[starts[gaps.rows[here]] + gaps.places[here]]
    return probabilities
