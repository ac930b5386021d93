"""Evidence from clonal relatives: a chain inherits a relative's residue as often as it shares its other mutations."""

import numpy as np

from ablang_airr.letters import UNKNOWN
from ablang_airr.restore.gaps import Gaps

# Pseudo-counts of a relative's mutations that the chain shares and does not share.
_SHARED, _PRIVATE = 1.0, 1.6
# A relative's weight falls by e for this many more differences.
_SCALE = 4.0


def inherited_probabilities(gaps: Gaps, relatives: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return, for each gap, the probability that the chain has each residue by common descent.

    `relatives` has a row per domain, and points into `observed`. What a gap's row lacks of 1 is left to other evidence.
    """
    inherited = np.zeros((len(gaps), UNKNOWN), np.float32)
    chain, rank = np.nonzero(relatives >= 0)
    own, other, germline = gaps.domains.observed[chain], observed[relatives[chain, rank]], gaps.germline[chain]
    both = (own < UNKNOWN) & (other < UNKNOWN)
    different = both & (own != other)
    mutated = both & (other != germline) & (germline < UNKNOWN)
    shared = (mutated & ~different).sum(1)
    # Where no gene covers CDR3, either chain may be the one that changed.
    private = (mutated & different).sum(1) + (different & (germline == UNKNOWN)).sum(1) / 2

    share, alike, weight = np.zeros((3, *relatives.shape))
    share[chain, rank] = (shared + _SHARED) / (shared + private + _SHARED + _PRIVATE)
    alike[chain, rank] = (1 - (different.sum(1) + 1) / both.sum(1)) ** 2
    weight[chain, rank] = np.exp(-2 * private / _SCALE + shared / _SCALE)

    helped = np.flatnonzero(relatives[gaps.rows, 0] >= 0)
    rows, places = gaps.rows[helped], gaps.places[helped]
    residues = observed[relatives[rows], places[:, None]]
    weights = weight[rows] * (residues < UNKNOWN)
    weights /= weights.sum(1, keepdims=True).clip(1e-30)
    # A junction's residues all come from the clone's founder.
    weights *= np.where(gaps.germline[rows, places, None] < UNKNOWN, share[rows], alike[rows])
    np.add.at(inherited, (helped[:, None], residues.clip(max=UNKNOWN - 1)), weights)
    return inherited
