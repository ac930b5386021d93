"""Weigh every V and J allele against a read."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from ablang_airr.domain.align import Paths, on_slots, straight_columns
from ablang_airr.domain.reference import NAT, Genes, Reference
from ablang_airr.domain.template import CYS, HEAD, N_IG_LOCI, NO_SLOT, V_SLOTS

N_ALLELES = 8
# A file's call was made from nucleotides, so it can tell apart what the protein cannot.
_CALLED_GENE_NATS, _CALLED_ALLELE_NATS = 3.0, 5.0
_MARKED_START_NATS = 6.0
_OTHER_SPECIES_NATS = -4.0
_CALL = re.compile(r"IG[HKL][VJ][^\s,;|()*]*(?:\*\w+)?", re.IGNORECASE)


@dataclass
class Choice:
    """The likeliest V alleles of each read, best first. They all have the same length."""

    alleles: np.ndarray
    weights: np.ndarray
    length_probability: np.ndarray
    gapped: np.ndarray
    """Whether the best allele needs a gap."""


@lru_cache(maxsize=8)
def _names(genes: Genes) -> tuple[np.ndarray, np.ndarray]:
    alleles = genes.table["allele"].str.to_uppercase()
    return alleles.to_numpy().astype(str), alleles.str.replace(r"\*.*", "").to_numpy().astype(str)


@lru_cache(maxsize=4096)
def call_support(genes: Genes, call: str | None) -> np.ndarray:
    """Return the nats by which a gene call, perhaps a list of them, favours each allele."""
    alleles, names = _names(genes)
    support = np.zeros(len(alleles), np.float32)
    for called in _CALL.findall((call or "").upper()):
        same_gene = names == called.split("*")[0]
        support = np.maximum(support, same_gene * _CALLED_GENE_NATS)
        support[alleles == called] = _CALLED_ALLELE_NATS
    return support


def _support(genes: Genes, calls: pl.Series, alleles: np.ndarray) -> np.ndarray:
    distinct = calls.unique(maintain_order=True)
    by_call = np.stack([call_support(genes, call)[alleles] for call in distinct]) + genes.log_prior[alleles]
    return by_call.astype(np.float32)[calls.replace_strict(distinct, np.arange(len(distinct))).to_numpy()]


def _score_all(table: np.ndarray, residues: np.ndarray) -> np.ndarray:
    scores = np.zeros((len(residues), table.shape[2]), np.int16)
    for first in range(0, len(residues), 128):  # The sums stay in cache.
        block = scores[first : first + 128]
        for slot, column in enumerate(residues[first : first + 128].T):
            block += table[slot].take(column, 0)
    return scores


def choose_v(
    reference: Reference,
    window: np.ndarray,
    paths: Paths,
    locus: np.ndarray,
    calls: pl.Series,
    marked_start: np.ndarray,
) -> Choice:
    """Weigh the V alleles of each read's locus, without gaps and with those of its path.

    `marked_start` is the column of a leading X, by which the record says where the domain starts, or else -1.
    """
    count = len(window)
    choice = Choice(
        np.zeros((count, N_ALLELES), np.int16),
        np.zeros((count, N_ALLELES), np.float32),
        np.zeros(count, np.float32),
        np.zeros(count, bool),
    )
    straight = straight_columns(paths.columns[:, CYS])
    for here in range(N_IG_LOCI):
        rows, alleles = np.flatnonzero(locus == here), np.flatnonzero(reference.v.locus == here)
        if not len(rows):
            continue
        table, first_slot = reference.v_scores_by_locus[here], reference.v.first_slot[alleles]
        scores = gapless = _score_all(table, on_slots(window[rows], straight[rows]))
        if len(bent := np.flatnonzero(paths.gap_cost[rows])):
            with_gaps = _score_all(table, on_slots(window[rows[bent]], paths.columns[rows[bent]]))
            scores = gapless.copy()
            scores[bent] = np.maximum(gapless[bent], with_gaps - paths.gap_cost[rows[bent], None])
        nats = scores * np.float32(1 / NAT) + _support(reference.v, calls[rows], alleles)
        marked = np.flatnonzero(marked_start[rows] >= 0)
        nats[marked] += _MARKED_START_NATS * (straight[rows[marked]][:, first_slot] == marked_start[rows[marked], None])

        weights = np.exp((nats - nats.max(1, keepdims=True)).clip(-40))
        by_length = weights @ np.eye(V_SLOTS, dtype=np.float32)[first_slot][:, : first_slot.max() + 1]
        weights *= first_slot == by_length.argmax(1)[:, None]
        choice.length_probability[rows] = by_length.max(1) / by_length.sum(1)
        reads = np.arange(len(rows))
        for rank in range(N_ALLELES):
            best = weights.argmax(1)
            choice.alleles[rows, rank], choice.weights[rows, rank] = alleles[best], weights[reads, best]
            weights[reads, best] = 0
            if rank == 0:
                choice.gapped[rows] = scores[reads, best] > gapless[reads, best]
    choice.weights /= choice.weights.sum(1, keepdims=True)
    return choice


def choose_j(
    reference: Reference, residues: np.ndarray, v: np.ndarray, calls: pl.Series
) -> tuple[np.ndarray, np.ndarray]:
    """Return the likeliest J alleles and their weights, for residues that lie on the J slots of reads with those V."""
    j = reference.j
    table = np.ascontiguousarray(j.scores[:, HEAD:NO_SLOT].transpose(1, 2, 0), np.int16)
    nats = _score_all(table, residues) * np.float32(1 / NAT) + _support(j, calls, np.arange(len(j.locus)))
    species = np.unique(np.concatenate([j.species, reference.v.species]), return_inverse=True)[1]
    nats += np.float32(_OTHER_SPECIES_NATS) * (species[: len(j.locus)] != species[len(j.locus) :][v, None])
    nats[j.locus != reference.v.locus[v, None]] = -np.inf
    best = np.argsort(-nats, axis=1, kind="stable")[:, :N_ALLELES]
    weights = np.exp(np.take_along_axis(nats, best, 1) - nats.max(1, keepdims=True))
    return best.astype(np.int16), weights / weights.sum(1, keepdims=True)
