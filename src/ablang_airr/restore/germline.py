"""Evidence from the germline: the likely alleles' residues, and what mutation makes of them."""

import numpy as np

from ablang_airr.domain.domains import FEWEST_KNOWN
from ablang_airr.domain.reference import Reference
from ablang_airr.domain.template import HEAD
from ablang_airr.letters import UNKNOWN
from ablang_airr.restore.gaps import Gaps

# The corpus's mean share of mutated residues, and how many residues of a chain it takes to outweigh that.
_USUAL_LOAD, _PRIOR_RESIDUES = 0.06, 12


def mutation_load(gaps: Gaps) -> np.ndarray:
    """Estimate each gap's chain's share of mutated V residues."""
    compared, mutated = gaps.comparison.compared, gaps.comparison.mutated
    return ((mutated + _USUAL_LOAD * _PRIOR_RESIDUES) / (compared + _PRIOR_RESIDUES))[gaps.rows]


def looks_unmutated(gaps: Gaps, reference: Reference) -> np.ndarray:
    """Flag the gaps of human chains that show a fair part of their V, and no mutation in it.

    What follows from that was fitted on human reads, and makes mouse chains overconfident.
    """
    compared, mutated = gaps.comparison.compared, gaps.comparison.mutated
    human = reference.v.species[gaps.domains.v_alleles[:, 0]] == "human"
    return (human & (compared >= FEWEST_KNOWN) & (mutated == 0))[gaps.rows]


def germline_probabilities(gaps: Gaps, reference: Reference) -> np.ndarray:
    """Return P(residue) for each gap; NaN where no gene covers it."""
    domains, rows = gaps.domains, gaps.rows
    slots, stated = gaps.at(domains.slots)[:, None], gaps.at(domains.file_germline)[:, None]
    on_v, v, j = slots < HEAD, domains.v_alleles[rows], domains.j_alleles[rows]
    residues = np.where(on_v, reference.v.residues[v, slots], reference.j.residues[j, slots])
    residues = np.where(stated < UNKNOWN, stated, residues)
    columns = np.where(on_v, reference.v.columns[v, slots], slots)
    weights = np.where(on_v, domains.v_weights[rows], domains.j_weights[rows]) * (residues < UNKNOWN)
    load = (mutation_load(gaps) / _USUAL_LOAD).astype(np.float32)[:, None]

    mixture, each = np.zeros((len(gaps), UNKNOWN), np.float32), np.arange(len(gaps))
    for residue, column, weight in zip(residues.clip(max=UNKNOWN - 1).T, columns.T, weights.T, strict=True):
        mutated = reference.statistics.substitution[domains.locus[rows], column, residue] * load
        mutated[each, residue] /= load[:, 0]
        mixture += mutated * (weight / mutated.sum(1))[:, None]
    with np.errstate(invalid="ignore"):
        return mixture / mixture.sum(1, keepdims=True)
