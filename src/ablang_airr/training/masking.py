"""Damage chains for the network to repair."""

import numpy as np

from ablang_airr.model.tokens import MASK, RESIDUES
from ablang_airr.training.recipes import Masking

# Most reads lack under 30 residues, but amplicons may start in FR2.
_USUAL_START_SPAN, _LONGEST_START_SPAN, _LONG_START_SHARE = 30, 60, 0.25
_LONGEST_SHORT_SPAN = 12


def damage(
    residues: np.ndarray, lengths: np.ndarray, masking: Masking, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the damaged tokens, and which of them are to be predicted."""
    count = len(lengths)
    chain = np.repeat(np.arange(count), lengths)
    place = np.arange(len(residues)) - (np.cumsum(lengths) - lengths)[chain]

    def span(share: float, longest: int | np.ndarray) -> np.ndarray:
        return (rng.integers(1, longest + 1, count) * (rng.random(count) < share))[chain]

    rate = rng.uniform(masking.lowest_rate, masking.highest_rate, count)
    selected = rng.random(len(residues)) < rate[chain]
    longest_start = np.where(rng.random(count) < _LONG_START_SHARE, _LONGEST_START_SPAN, _USUAL_START_SPAN)
    inner = place - rng.integers(0, lengths)[chain]
    lost = (
        (place < span(masking.start_span, longest_start))
        | (place >= lengths[chain] - span(masking.end_span, _LONGEST_SHORT_SPAN))
        | ((inner >= 0) & (inner < span(masking.inner_span, _LONGEST_SHORT_SPAN)))
    )

    fate = rng.random(len(residues))
    random_residues = rng.integers(RESIDUES.start, RESIDUES.stop, len(residues))
    damaged = np.where(selected & (fate < masking.replaced), random_residues, residues)
    known = residues != MASK
    damaged[lost | ~known | (selected & (fate >= masking.replaced + masking.kept))] = MASK
    return damaged, (selected | lost) & known
