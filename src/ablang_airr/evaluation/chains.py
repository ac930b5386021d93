"""Whole chains with their labels and true numbering, and the damage done to them."""

import numpy as np
import polars as pl

from ablang_airr.domain.domains import Domains, Outcome
from ablang_airr.domain.find import search
from ablang_airr.domain.numbering import imgt_positions
from ablang_airr.domain.reference import load_reference
from ablang_airr.domain.sources import CERTAIN
from ablang_airr.letters import UNKNOWN

LONGEST = 157
_OPTIONAL = ("species", "source", "donor", "v_call", "cell_type", "cdr3_aa", "sequence_nt")


def domains_of(chains: pl.DataFrame) -> Domains:
    """Align whole chains, without looking at their labels."""
    return search(load_reference(), chains.select("sequence_aa"), pl.col("sequence_aa"), pl.lit(CERTAIN))


def whole_chains(corpus: pl.DataFrame) -> pl.DataFrame:
    """Keep a corpus's whole chains, and add `imgt` (each residue's position) and `mutations`."""
    reference, domains = load_reference(), domains_of(corpus)
    whole = (domains.outcome == Outcome.found) & ~(domains.residues == UNKNOWN).any(1)
    whole &= (domains.lengths == corpus["sequence_aa"].str.len_bytes().to_numpy()) & (domains.lengths <= LONGEST)
    chains, domains = corpus.filter(whole), domains[whole]
    comparison = domains.v_comparison(domains.germline(reference))
    chains = chains.with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in _OPTIONAL if name not in chains.columns),
        imgt=pl.Series(
            [list(map(float, row)) for row in imgt_positions(domains, reference)], dtype=pl.List(pl.Float32)
        ),
        mutations=comparison.mutated,
    )
    identity = pl.col("v_identity_aa") if "v_identity_aa" in chains.columns else comparison.identity
    species = reference.v.table["species"].gather(domains.v_alleles[:, 0])
    return chains.with_columns(v_identity_aa=identity, species=pl.col("species").fill_null(pl.lit(species)))


def some(chains: pl.DataFrame, count: int, seed: int = 0) -> pl.DataFrame:
    """Take up to `count` chains at random."""
    return chains[np.random.default_rng(seed).permutation(len(chains))[:count]]


def cut_through(chains: pl.DataFrame, last_position: np.ndarray | int) -> pl.DataFrame:
    """Remove IMGT 1 to `last_position`: add `n_missing`, and `damaged`, which is what is left."""
    limits = np.broadcast_to(last_position, len(chains))
    counts = [
        np.searchsorted(np.floor(row), limit, "right")
        for row, limit in zip(chains["imgt"].to_list(), limits, strict=True)
    ]
    return cut_residues(chains, np.array(counts, np.int64))


def cut_residues(chains: pl.DataFrame, count: np.ndarray) -> pl.DataFrame:
    """Remove each chain's first residues; see `cut_through`."""
    return chains.with_columns(n_missing=count).with_columns(damaged=pl.col("sequence_aa").str.slice("n_missing"))


def _scatter(texts: pl.Series, places: list[np.ndarray], letter: str) -> pl.Series:
    damaged = []
    for text, chosen in zip(texts, places, strict=True):
        letters = np.array(list(text))
        letters[chosen] = letter
        damaged.append("".join(letters))
    return pl.Series(damaged, dtype=pl.String)


def hide_residues(chains: pl.DataFrame, places: list[np.ndarray]) -> pl.DataFrame:
    """Put `X` at those places of each chain."""
    damaged = _scatter(chains["sequence_aa"], places, "X")
    return chains.with_columns(damaged=damaged, n_missing=damaged.str.count_matches("X"))


def hide_bases(chains: pl.DataFrame, count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Set random bases of `sequence_nt` to N, as `damaged_nt`; `damaged` has `X` for each codon that was hit."""
    bases = [rng.choice(3 * length, count, replace=False) for length in chains["sequence_aa"].str.len_bytes()]
    hidden = hide_residues(chains, [places // 3 for places in bases])
    return hidden.with_columns(damaged_nt=_scatter(chains["sequence_nt"], bases, "N"))


def with_gap_marked(damaged: pl.DataFrame) -> pl.Series:
    """Return `damaged` with an `X` for each missing residue, as a method that is told the gap's length gets it."""
    return damaged.select(pl.col("damaged").str.pad_start(pl.col("sequence_aa").str.len_chars(), "X")).to_series()
