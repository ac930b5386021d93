"""Simulate a small single-cell repertoire from the bundled human germlines. No row comes from a real donor.

python examples/simulate.py examples
"""

import argparse
from pathlib import Path

import anndata
import mudata
import numpy as np
import polars as pl
import scipy.sparse

import ablang_airr as ab
from ablang_airr.domain.reference import bundled_genes
from ablang_airr.domain.translate import translate_from_start
from ablang_airr.tables.write import write_table

# Made-up neighbours of the domain: a signal peptide, and the first codons of each constant region.
LEADER = "ATGGGCTGGAGCCTGATCCTGCTGTTCCTGGTGGCCGTGGCCACCGGCGTGCACAGC"
CONSTANT = {
    "IGH": "GCCAGCACCAAGGGCCCCAGCGTGTTCCCCCTGGCC",
    "IGK": "AGGACCGTGGCCGCCCCCAGCGTGTTCATCTTCCCC",
    "IGL": "GGCCAGCCCAAGGCCGCCCCCAGCGTGACCCTGTTC",
}
STOPS = ("TAA", "TAG", "TGA")
GENES_PER_LOCUS = {"IGH": 10, "IGK": 5, "IGL": 4}


def translate(bases: str) -> str:
    """Translate from the first base."""
    return translate_from_start(pl.Series([bases])).item()


def common_genes(locus: str, segment: str, count: int) -> list[dict]:
    """Return the commonest allele of the commonest human genes."""
    genes = bundled_genes().filter(pl.col("nucleotides") != "", species="human", locus=locus, segment=segment)
    by_use = genes.sort("usage", "allele", descending=True)
    return by_use.unique(pl.col("allele").str.split("*").list.first(), maintain_order=True).head(count).to_dicts()


def random_codons(count: int, rng: np.random.Generator) -> str:
    """Draw codons that are not stops."""
    codons = ("".join(rng.choice(list("ACGT"), 3)) for _ in range(count))
    return "".join("TAC" if codon in STOPS else codon for codon in codons)


def mutate(bases: str, rate: float, spared: tuple[int, ...], rng: np.random.Generator) -> str:
    """Change bases at random, but make no stop and leave the `spared` codons alone."""
    codons = [bases[first : first + 3] for first in range(0, len(bases), 3)]
    for place in rng.choice(len(bases), rng.binomial(len(bases), rate), replace=False):
        index, offset = divmod(place, 3)
        changed = codons[index][:offset] + rng.choice(list("ACGT")) + codons[index][offset + 1 :]
        if changed not in STOPS and index not in spared:
            codons[index] = changed
    return "".join(codons)


def rearrange(locus: str, v: dict, j: dict, rng: np.random.Generator) -> dict:
    """Join a V and a J. `anchors` are the codons of the junction's two ends."""
    bases = v["nucleotides"] + random_codons(rng.integers(3, 11) if locus == "IGH" else 0, rng) + j["nucleotides"]
    anchors = (len(v["protein"][:104].replace(".", "")) - 1, len(bases) // 3 - (11 if locus == "IGH" else 10))
    return {"locus": locus, "v_call": v["allele"], "j_call": j["allele"], "bases": bases, "anchors": anchors}


def sequence(chain: dict, bases: str, damage: bool, rng: np.random.Generator) -> dict:
    """Make a row. A damaged read lacks its start, or has Ns, or both."""
    junction = bases[3 * chain["anchors"][0] : 3 * chain["anchors"][1] + 3]
    read = np.array(list(LEADER + bases + CONSTANT[chain["locus"]]))
    if damage and rng.random() < 0.25:
        read[len(LEADER) + rng.integers(0, 3 * chain["anchors"][0], 2)] = "N"
    start = len(LEADER) + rng.integers(3, 75) if damage and rng.random() < 0.5 else 0
    return {name: chain[name] for name in ("locus", "v_call", "j_call")} | {
        "sequence": "".join(read[start:]),
        "junction": junction,
        "junction_aa": translate(junction),
        "simulated_truth_aa": translate(bases),
    }


def simulate(n_cells: int = 400, seed: int = 0, *, damage: bool = True) -> pl.DataFrame:
    """Return a valid AIRR table, as text, of naive cells and mutated clones from two donors."""
    rng = np.random.default_rng(seed)
    genes = {
        locus: (common_genes(locus, "V", count), common_genes(locus, "J", 3))
        for locus, count in GENES_PER_LOCUS.items()
    }
    rows: list[dict] = []
    for clone in range(n_cells):
        naive = rng.random() < 0.75
        loci = ("IGH", "IGK" if rng.random() < 0.6 else "IGL")
        chains = [rearrange(locus, *(rng.choice(options) for options in genes[locus]), rng) for locus in loci]
        founders = [mutate(chain["bases"], 0 if naive else 0.05, chain["anchors"], rng) for chain in chains]
        for _ in range(1 if naive else rng.integers(2, 8)):
            cell = f"simulated_{len(rows) // 2:04d}"
            labels = {"cell_id": cell, "clone_id": str(clone), "subject_id": f"simulated_{'AB'[clone % 2]}"}
            for chain, founder in zip(chains, founders, strict=True):
                bases = mutate(founder, 0 if naive else 0.012, chain["anchors"], rng)
                row = {"sequence_id": f"{cell}_{chain['locus']}", **labels, **sequence(chain, bases, damage, rng)}
                rows.append(row | {"cell_type": "naive" if naive else "memory", "umi_count": str(rng.integers(2, 50))})
        if len(rows) >= 2 * n_cells:
            break
    unused = ("d_call", "sequence_alignment", "germline_alignment", "v_cigar", "d_cigar", "j_cigar")
    flags = {"productive": pl.lit("T"), "rev_comp": pl.lit("F")}
    return pl.DataFrame(rows[: 2 * n_cells]).with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in unused), **flags
    )


def with_expression(table: pl.DataFrame, n_genes: int = 120) -> mudata.MuData:
    """Add counts in which a few genes mark memory cells, and a few a state that the receptor says nothing of.

    As in real data, each modality lacks some of the other's cells.
    """
    rng, cells = np.random.default_rng(0), table.unique("cell_id", maintain_order=True)
    active = rng.random(len(cells)) < 0.3
    rates = np.tile(rng.gamma(2, 1, n_genes), (len(cells), 1))
    rates[(cells["cell_type"] == "memory").to_numpy(), :12] *= 2.5
    rates[active, 12:30] *= 4
    gex = anndata.AnnData(scipy.sparse.csr_matrix(rng.poisson(rates).astype(np.float32)))
    gex.obs_names, gex.var_names = cells["cell_id"].to_list(), [f"simulated_gene_{gene}" for gene in range(n_genes)]
    receptors = ab.io.read_airr(table.filter(rng.random(len(table)) < 0.95))
    return mudata.MuData({"gex": gex[rng.random(len(cells)) < 0.95].copy(), "airr": receptors})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder, repertoire = parser.parse_args().folder, simulate()
    write_table([repertoire], folder / "simulated_repertoire.tsv.gz", None)
    with_expression(repertoire).write_h5mu(folder / "simulated_cells.h5mu", compression="gzip")
    for (donor,), bulk in repertoire.filter(locus="IGH").drop("cell_id").group_by("subject_id"):
        write_table([bulk], folder / "workflow" / f"{donor}.tsv.gz", None)
