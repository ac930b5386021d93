"""Count allele usage, substitutions and CDR3 lengths in a corpus, for the bundled germline table.

The search needs these numbers and they need the search, so it starts from flat ones and goes round twice.
"""

import argparse
from dataclasses import asdict

import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter1d

from ablang_airr.domain.domains import Domains, Outcome
from ablang_airr.domain.find import search
from ablang_airr.domain.reference import DATA, RELEASE, Genes, Reference, Statistics, bundled_genes
from ablang_airr.domain.sources import STATED
from ablang_airr.domain.template import HEAD, LONGEST_CDR3, N_IG_LOCI, NO_SLOT
from ablang_airr.letters import UNKNOWN
from ablang_airr.training.recipes import COMPACT_VALIDATION_DONORS

CHAINS_PER_DONOR = 8000
SPECIES_PRIOR = {"human": 0.6, "mouse": 0.2, "rat": 0.05, "rhesus": 0.04}
OTHER_SPECIES_PRIOR = 0.015
TABLE = (N_IG_LOCI, NO_SLOT + 1, UNKNOWN, UNKNOWN)


def flat_statistics() -> Statistics:
    """One residue in ten mutated, to any other."""
    substitution = np.broadcast_to(0.9 * np.eye(UNKNOWN) + 0.1 / UNKNOWN, TABLE)
    lengths = np.full((N_IG_LOCI, LONGEST_CDR3 + 1), 1 / (LONGEST_CDR3 + 1))
    return Statistics(substitution, substitution.mean(2), np.full(UNKNOWN, 1 / UNKNOWN), lengths)


def count_statistics(reference: Reference, domains: Domains) -> Statistics:
    """Count, and smooth each column and germline residue towards the column's rate and the residue's usual changes."""
    germline = domains.germline(reference)
    rows, places = np.nonzero((germline < UNKNOWN) & (domains.residues < UNKNOWN))
    slots = domains.slots[rows, places]
    columns = np.where(slots < HEAD, reference.v.columns[domains.v_alleles[rows, 0], slots], slots)
    cells = (domains.locus[rows], columns, germline[rows, places], domains.residues[rows, places])
    counts = np.bincount(np.ravel_multi_index(cells, TABLE), minlength=np.prod(TABLE)).reshape(TABLE)

    changed = counts * (1 - np.eye(UNKNOWN))
    rate = ((changed.sum((2, 3)) + 5) / (counts.sum((2, 3)) + 50))[..., None, None]
    # The square root keeps one common gene or unlisted allele from shaping the general pattern.
    usual = np.sqrt(changed).sum((0, 1)) + 1 - np.eye(UNKNOWN)
    expected = (1 - rate) * np.eye(UNKNOWN) + rate * usual / usual.sum(1, keepdims=True)
    substitution = (counts + 300 * expected) / (counts.sum(3, keepdims=True) + 300)
    # Other species differ from these genes where the genes differ from each other.
    in_column = np.sqrt(counts.sum(2, keepdims=True)) + 3
    in_column /= in_column.sum(3, keepdims=True)
    substitution = 0.995 * substitution + 0.005 * in_column

    lengths = np.zeros((N_IG_LOCI, LONGEST_CDR3 + 1))
    np.add.at(lengths, (domains.locus, domains.cdr3_length), 1)
    lengths = 0.98 * lengths + 0.02 * gaussian_filter1d(lengths, 4) + 2
    background = np.bincount(domains.residues.ravel())[:UNKNOWN]
    background = (background / background.sum() + 1 / UNKNOWN) / 2
    return Statistics(substitution, in_column[:, :, 0], background, lengths / lengths.sum(1, keepdims=True))


def usage(genes: Genes, alleles: np.ndarray, weights: np.ndarray, species: np.ndarray) -> pl.DataFrame:
    """Share each species' prior among its alleles: mostly by use in that species, partly evenly."""
    own = genes.species[alleles] == species[:, None]
    used = pl.lit(np.bincount(alleles.ravel(), (weights * own).ravel(), len(genes.locus)) + 1e-9)
    prior = pl.col("species").replace_strict(SPECIES_PRIOR, default=OTHER_SPECIES_PRIOR)
    group = ["species", "locus"]
    share = 0.95 * pl.col("used") / pl.col("used").sum().over(group) + 0.05 / pl.len().over(group)
    return genes.table.with_columns(used=used).select(*group, "allele", usage=prior * share)


def main() -> None:
    """Rewrite the bundled statistics, and the table's `usage`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="Parquet with sequence_aa, chain, species, source, donor and cdr3_aa")
    chains = (
        pl.read_parquet(parser.parse_args().corpus)
        .with_columns(donor=pl.concat_str("source", "donor", separator="/", ignore_nulls=True))
        .filter(~pl.col("donor").is_in(COMPACT_VALIDATION_DONORS))
        .sample(fraction=1, shuffle=True, seed=0)
        .unique(["donor", "v_call", "cdr3_aa"], keep="first", maintain_order=True)
        .filter(pl.int_range(pl.len()).over("donor", "chain") < CHAINS_PER_DONOR)
        .with_columns(pl.lit(None, pl.String).alias(name) for name in ("v_call", "j_call"))
    )
    genes, statistics = bundled_genes().with_columns(usage=1 / pl.len().over("locus", "segment")), flat_statistics()
    for _ in range(2):
        reference = Reference(genes, genes.filter("guide"), statistics, RELEASE)
        domains = search(reference, chains, pl.col("sequence_aa"), pl.lit(STATED))
        found = domains.outcome == Outcome.found
        print(f"{found.sum()} of {len(found)} chains have a domain")
        domains, species = domains[found], chains["species"].to_numpy()[found]
        statistics = count_statistics(reference, domains)
        v = usage(reference.v, domains.v_alleles, domains.v_weights, species)
        j = usage(reference.j, domains.j_alleles, domains.j_weights, species)
        genes = genes.update(pl.concat([v, j]), on=["species", "locus", "allele"])
    genes.write_parquet(DATA / "germlines.parquet", compression_level=19)
    np.savez_compressed(
        DATA / "statistics.npz", **{name: a.astype(np.float32) for name, a in asdict(statistics).items()}
    )


if __name__ == "__main__":
    main()
