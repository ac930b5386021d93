"""Chains written for the tests, and short ways to run them."""

import json
from pathlib import Path

import polars as pl
import pytest
from simulate import CONSTANT, LEADER, translate

import ablang_airr as ab
from ablang_airr.domain.reference import bundled_genes

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(
    not (SHARED / "repertoires").is_dir(), reason="the real files in ../shared are absent"
)

FIELDS = [
    *("sequence_aa_restored", "restore_status", "restore_positions", "restore_evidence", "restore_probabilities"),
    *(
        "restore_confidence",
        "germline_fill_aa",
        "germline_fill_v_call",
        "germline_fill_j_call",
        "germline_fill_identity",
    ),
]


def gene(allele, species="human"):
    return bundled_genes().filter(species=species, allele=allele).row(0, named=True)


HEAVY_NT = gene("IGHV3-23*01")["nucleotides"] + "GATCGGGGATCTAGCTGGCCC" + gene("IGHJ4*02")["nucleotides"]
KAPPA_NT = gene("IGKV1-39*01")["nucleotides"] + gene("IGKJ1*01")["nucleotides"]
HEAVY, KAPPA = translate(HEAVY_NT), translate(KAPPA_NT)
HEAVY_READ, KAPPA_READ = LEADER + HEAVY_NT + CONSTANT["IGH"], LEADER + KAPPA_NT + CONSTANT["IGK"]
CYS = HEAVY.index("YYC") + 2
JUNCTION_NT = HEAVY_NT[3 * CYS : -30]
BETA = gene("TRBV20-1*01")["protein"].replace(".", "") + "SARDLGETQYFGPGTRLLVL"


def change(text, place, new):
    return text[:place] + new + text[place + len(new) :]


def reverse_complement(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def imgt_gapped(bases, allele="IGHV3-23*01"):
    codons = iter(bases[first : first + 3] for first in range(0, len(bases), 3))
    return "".join("..." if letter == "." else next(codons) for letter in gene(allele)["protein"][:104]) + "".join(
        codons
    )


def restore(table, **options):
    return ab.restore_table(pl.DataFrame(table), precision="float32", **options)


def restore_one(options=None, **fields):
    row = restore({name: [value] for name, value in fields.items()}, **(options or {})).row(0, named=True)
    lists = {name: json.loads(row[name] or "null") for name in ("restore_positions", "restore_probabilities")}
    return row | lists


def read_text(path):
    return pl.read_csv(path, separator="\t", infer_schema=False)


def assert_same_restoration(first, second):
    """Batching moves float32 probabilities in the last digit written, and nothing else."""
    exact = [name for name in FIELDS if name not in ("restore_probabilities", "restore_confidence")]
    assert first.select(exact).equals(second.select(exact))
    confidences = [table["restore_confidence"].cast(pl.Float64).fill_null(-1).to_list() for table in (first, second)]
    assert confidences[0] == pytest.approx(confidences[1], abs=3e-4)
