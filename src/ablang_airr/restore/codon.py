"""Evidence from a partly read codon: an N, an IUPAC code, or a read that starts or ends within it."""

import numpy as np

from ablang_airr.domain.reference import NO_TRIPLET, Reference
from ablang_airr.domain.template import HEAD
from ablang_airr.domain.translate import POSSIBLE_TRIPLETS, RESIDUE_OF_TRIPLET, TRIPLETS
from ablang_airr.letters import UNKNOWN
from ablang_airr.restore.gaps import Gaps

_ENCODES = (RESIDUE_OF_TRIPLET[:, None] == np.arange(UNKNOWN)).astype(np.float32)
# The odds of one particular base change, and of a CG pair, which vertebrate genes avoid.
_CHANGE, _CG = 0.03, 0.4


def _triplet_given_residue() -> np.ndarray:
    """P(triplet | its residue) for each germline triplet; the last row is for none."""
    changes = (TRIPLETS[:, None] != TRIPLETS).sum(2)
    has_cg = ((TRIPLETS[:, :-1] == 1) & (TRIPLETS[:, 1:] == 2)).any(1)
    odds = np.vstack([_CHANGE**changes, np.where(has_cg, _CG, 1)])
    return (odds / (odds @ _ENCODES @ _ENCODES.T).clip(1e-12)).astype(np.float32)


_TRIPLET_GIVEN_RESIDUE = _triplet_given_residue()


def codon_likelihoods(gaps: Gaps, reference: Reference) -> np.ndarray:
    """Return P(the bases read | residue) for each gap; NaN where no base was read."""
    domains = gaps.domains
    possible = POSSIBLE_TRIPLETS[gaps.at(domains.codons)]
    partial = np.flatnonzero(~possible.all(1))
    rows, slots = gaps.rows[partial], gaps.at(domains.slots)[partial]
    v, j = domains.v_alleles[rows, 0], domains.j_alleles[rows, 0]
    triplets = np.where(slots < HEAD, reference.v.triplets[v, slots], reference.j.triplets[j, slots])
    # The true allele may spell its residue otherwise, so the germline's triplet is never taken for certain.
    spelling = 0.95 * _TRIPLET_GIVEN_RESIDUE[triplets] + 0.05 * _TRIPLET_GIVEN_RESIDUE[NO_TRIPLET]
    likelihoods = np.full((len(gaps), UNKNOWN), np.nan, np.float32)
    likelihoods[partial] = (spelling * possible[partial]) @ _ENCODES
    return likelihoods
