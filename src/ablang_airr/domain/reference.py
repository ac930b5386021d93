"""The germline genes as arrays, with the odds of each residue at each slot."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ablang_airr.domain.genes import read_genes
from ablang_airr.domain.template import FR4, FR4_LENGTH, FR4_SLOTS, HEAD, LOCI, N_IG_LOCI, NO_SLOT, V_SLOTS
from ablang_airr.errors import InputError
from ablang_airr.letters import BLANK, STOP, UNKNOWN, to_bytes, to_codes

DATA = Path(__file__).parent / "data"
RELEASE = "IMGT/GENE-DB as shipped in ANARCI 2026.2.13.2 and SADIE 2.1.1"
NAT = 8
"""Scores are log-odds against unrelated protein, in eighths of a nat."""
NO_TRIPLET = 64
_WORST_NATS, _FOREIGN_SHARE = -5, 0.2


@dataclass(frozen=True)
class Statistics:
    """What mutation and recombination do to the germline, counted by `scripts/fit_germline_statistics.py`."""

    substitution: np.ndarray
    """P(residue | IG locus, IMGT column - 1, germline residue)."""
    in_column: np.ndarray
    """P(residue | IG locus, IMGT column - 1), flattened."""
    background: np.ndarray
    cdr3_lengths: np.ndarray
    """P(length | IG locus)."""


class Genes:
    """One segment's alleles laid on the template's slots. Slots that an allele lacks are `BLANK`."""

    def __init__(self, table: pl.DataFrame, statistics: Statistics) -> None:
        self.table = table
        self.locus = table["locus"].replace_strict(LOCI, range(len(LOCI))).to_numpy()
        self.log_prior = np.log(table["usage"].to_numpy())
        self.species = table["species"].to_numpy()
        self.is_v = table["segment"][0] == "V"
        gapped = to_codes(table.select(self._on_imgt_columns()).to_series().to_list(), NO_SLOT + 1)
        columns = np.tile(np.arange(NO_SLOT + 1, dtype=np.uint8), (len(table), 1))
        columns[:, :V_SLOTS] = np.argsort(gapped[:, :V_SLOTS] != BLANK, axis=1, kind="stable")
        self.columns = columns
        """Each slot's IMGT column, less one."""
        self.residues = np.take_along_axis(gapped, columns, 1)
        self.first_slot = (self.residues != BLANK).argmax(1)
        self._statistics = statistics

    def _on_imgt_columns(self) -> pl.Expr:
        if self.is_v:
            return pl.col("protein")
        end = FR4 + pl.col("locus").replace_strict(LOCI[:N_IG_LOCI], FR4_LENGTH, return_dtype=pl.Int64)
        return pl.col("protein").str.pad_start(end, ".")

    @cached_property
    def scores(self) -> np.ndarray:
        """Log-odds as (allele, slot, residue code), lenient enough for a gene or species that the table lacks."""
        return self.log_odds(_FOREIGN_SHARE)

    def log_odds(self, foreign_share: float) -> np.ndarray:
        """Return log-odds for a read in which this share of the residues may come from any other gene."""
        statistics = self._statistics
        expected = (1 - foreign_share) * statistics.substitution + foreign_share * statistics.in_column[:, :, None]
        odds = np.log(expected / statistics.background)
        table = np.zeros((*odds.shape[:2], BLANK + 1, BLANK + 1), np.int8)
        table[..., :UNKNOWN, :UNKNOWN] = np.round(NAT * odds.clip(_WORST_NATS, 15))
        table[..., :UNKNOWN, STOP] = NAT * _WORST_NATS
        like_locus = np.where(self.locus < N_IG_LOCI, self.locus, LOCI.index("IGL"))
        return table[like_locus[:, None], self.columns, self.residues]

    @cached_property
    def triplets(self) -> np.ndarray:
        """The germline's own triplet at each slot, or `NO_TRIPLET`."""
        letters = to_bytes(self.table["nucleotides"].to_list(), 3 * NO_SLOT).reshape(len(self.table), -1, 3)
        digits = np.searchsorted(np.frombuffer(b"ACGT", np.uint8), letters)
        triplets = np.where(letters.all(2), digits @ [16, 4, 1], NO_TRIPLET)
        places = np.arange(NO_SLOT + 1) - self.first_slot[:, None]
        return np.where(
            self.residues == BLANK, NO_TRIPLET, np.take_along_axis(triplets, places.clip(0, NO_SLOT - 1), 1)
        )


class Reference:
    """The V and J alleles to choose among, and the guides: a few V genes that stand for the rest in a first search."""

    def __init__(self, genes: pl.DataFrame, guides: pl.DataFrame, statistics: Statistics, release: str) -> None:
        antibody = genes.filter(pl.col("locus").is_in(LOCI[:N_IG_LOCI]))
        ordered = antibody.sort("locus", pl.col("usage").neg(), maintain_order=True)
        self.v = Genes(ordered.filter(segment="V"), statistics)
        self.j = Genes(ordered.filter(segment="J"), statistics)
        self.guides = Genes(guides, statistics)
        self.statistics, self.release = statistics, release

    @cached_property
    def v_scores_by_locus(self) -> list[np.ndarray]:
        """For each IG locus, log-odds as (slot, residue code, allele), to score a read against all at once."""
        scores = self.v.log_odds(0)
        return [
            np.ascontiguousarray(scores[self.v.locus == locus, :V_SLOTS].transpose(1, 2, 0), np.int16)
            for locus in range(N_IG_LOCI)
        ]

    @cached_property
    def j_profile(self) -> np.ndarray:
        """Log-odds of any J gene as (locus, slot from the J head on, residue code)."""
        profile = np.zeros((N_IG_LOCI, FR4 - HEAD + FR4_SLOTS, BLANK + 1), np.int16)
        for locus in range(N_IG_LOCI):
            here = self.j.locus == locus
            odds = np.exp(self.j.scores[here, HEAD:NO_SLOT] / NAT)
            profile[locus] = np.round(NAT * np.log(np.average(odds, 0, np.exp(self.j.log_prior[here] / 2))))
        return profile


def bundled_genes() -> pl.DataFrame:
    """The bundled alleles, with `usage` (a prior) and `guide`."""
    return pl.read_parquet(DATA / "germlines.parquet")


def is_same_release(restoration: Mapping[str, Any] | None, reference: Reference) -> bool:
    """Whether a record names these genes, perhaps under another file name."""
    releases = ((restoration or {}).get("germline_release", ""), reference.release)
    return len({release.rpartition("(SHA-256 ")[2].partition(")")[0] for release in releases}) == 1


def reference_of(restoration: Mapping[str, Any] | None, germlines: str | PathLike[str] | None) -> Reference:
    """Return the germlines to read a restoration back with; they must be the user's own if it used those."""
    reference, used = load_reference(germlines), (restoration or {}).get("params", {}).get("germlines")
    if used and not is_same_release(restoration, reference):
        raise InputError(f"these chains were restored with the germlines in {used}; pass that file as germlines=")
    return reference


def load_reference(germlines: str | PathLike[str] | None = None) -> Reference:
    """Return the bundled germlines; a FASTA file's genes replace them, for each locus and segment that it has."""
    if germlines is None:
        return _load(None, RELEASE)
    path = Path(germlines).expanduser()
    return _load(path, f"{path.name} (SHA-256 {hashlib.sha256(path.read_bytes()).hexdigest()[:12]}), else {RELEASE}")


@lru_cache(maxsize=4)
def _load(path: Path | None, release: str) -> Reference:
    genes = bundled_genes()
    guides = genes.filter("guide")
    if path:
        own = read_genes(path).with_columns(usage=1 / pl.len().over("locus", "segment"))
        genes = pl.concat([own, genes.join(own, on=["locus", "segment"], how="anti")], how="diagonal_relaxed")
    with np.load(DATA / "statistics.npz") as arrays:
        statistics = Statistics(**{name: array.astype(np.float32) for name, array in arrays.items()})
    return Reference(genes, guides, statistics, release)
