"""Evidence from the language model: one pass per chain, with all its gaps masked."""

from typing import TYPE_CHECKING

import numpy as np

from ablang_airr.domain.domains import Outcome
from ablang_airr.letters import UNKNOWN, from_codes
from ablang_airr.restore.gaps import Gaps
from ablang_airr.restore.links import Links
from ablang_airr.terms import NOBODY

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model


def _beside_partners(texts: list[str], links: Links, model: "Model", chain: str) -> list[np.ndarray]:
    """Let a paired model see the cell's other chain, as it was observed."""
    known = (links.partners != NOBODY).tolist()
    partners = [text * has for text, has in zip(from_codes(links.observed[links.partners]), known, strict=True)]
    pairs = list(zip(texts, partners, strict=True) if chain == "heavy" else zip(partners, texts, strict=True))
    arrays = zip(model.gap_likelihoods(pairs, "paired"), pairs, strict=True)
    return [np.split(array, [heavy.count("X")])[chain == "light"] for array, (heavy, _) in arrays]


def model_probabilities(gaps: Gaps, model: "Model", undecided: np.ndarray, links: Links) -> np.ndarray:
    """Return P(residue) for each gap of the chains with an undecided one; NaN where the model cannot be used."""
    domains = gaps.domains
    probabilities = np.full((len(gaps), UNKNOWN), np.nan, np.float32)
    wanted = np.bincount(gaps.rows, undecided, len(domains)).astype(bool) & (domains.outcome == Outcome.found)
    lengths = domains.lengths
    for chain in model.chains:
        chosen = wanted & ((domains.locus == 0) == (chain == "heavy")) & (lengths <= model.shape(chain).max_residues)
        if len(rows := np.flatnonzero(chosen)):
            texts = from_codes(domains.residues[rows])
            probabilities[chosen[gaps.rows]] = np.concatenate(
                _beside_partners(texts, links[rows], model, chain)
                if model.is_paired
                else model.gap_likelihoods(texts, chain)
            )
    return probabilities
