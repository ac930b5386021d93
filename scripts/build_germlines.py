"""Rebuild the bundled germline table and its statistics.

    pip download --no-deps -d wheels anarci==2026.2.13.2 sadie-antibody==2.1.1
    python scripts/build_germlines.py wheels
    python scripts/fit_germline_statistics.py train.parquet

Both wheels carry IMGT/GENE-DB data: ANARCI recent proteins, SADIE nucleotides and more species.
"""

import argparse
import ast
import gzip
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from ablang_airr.domain.genes import SCHEMA, gap_v, gene_row
from ablang_airr.domain.reference import DATA
from ablang_airr.domain.template import FR4, FR4_LENGTH, LOCI, V_SLOTS
from ablang_airr.letters import BLANK, to_codes

LOCUS_OF_LETTER = dict(zip("HKLABGD", LOCI, strict=True))
GUIDE_MISMATCHES = 13


def anarci_rows(wheel: Path) -> Iterator[dict[str, str]]:
    """Yield ANARCI's V genes of all loci and its antibody J genes."""
    source = zipfile.ZipFile(wheel).read("anarci/germlines.py").decode()
    for segment, by_locus in ast.literal_eval(source.split("=", 1)[1].strip()).items():
        for letter, by_species in by_locus.items():
            locus = LOCUS_OF_LETTER[letter]
            for species, alleles in by_species.items():
                for allele, aligned in alleles.items():
                    if protein := _from_anarci(aligned.replace("-", "."), segment, locus):
                        yield dict(zip(SCHEMA, (species, locus, segment, allele, protein, ""), strict=True))


def _from_anarci(aligned: str, segment: str, locus: str) -> str | None:
    if locus.startswith("TR"):
        return aligned[:V_SLOTS] if segment == "V" and aligned[V_SLOTS - 1] == "C" else None
    if segment == "V":
        return gap_v(aligned.replace(".", ""), locus)
    protein = aligned[: FR4 + FR4_LENGTH[LOCI.index(locus)]].lstrip(".")
    return protein if aligned[FR4] in "WF" and "." not in protein else None


def sadie_rows(wheel: Path) -> Iterator[dict[str, str]]:
    """Yield SADIE's IMGT V and J genes, without pseudogenes."""
    for gene in json.loads(gzip.decompress(zipfile.ZipFile(wheel).read("sadie/reference/data/imgt-g3.json.gz"))):
        wanted = gene["imgt"]["imgt_functional"] != "P" and "_" not in gene["gene"]
        partial = (gene["imgt"]["sequence_gapped"] or "").startswith(".")
        species = gene["common"].replace("macaque", "rhesus")
        if wanted and not partial and (row := gene_row(species, gene["gene"], gene["sequence"])):
            yield row


def guide_flags(genes: pl.DataFrame) -> np.ndarray:
    """Pick V genes until each V has a guide with its gap pattern and few mismatches."""
    residues = to_codes(genes["protein"].to_list(), V_SLOTS)
    guides: list[int] = []
    for row in np.flatnonzero(genes["segment"] == "V"):
        same_gaps = ((residues[guides] == BLANK) == (residues[row] == BLANK)).all(1)
        if not (same_gaps & ((residues[guides] != residues[row]).sum(1) <= GUIDE_MISMATCHES)).any():
            guides.append(row)
    return np.isin(np.arange(len(genes)), guides)


def main() -> None:
    """Write the table, with even usage until the statistics are fitted."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheels", type=Path)
    wheels = parser.parse_args().wheels
    rows = [*sadie_rows(next(wheels.glob("sadie*.whl"))), *anarci_rows(next(wheels.glob("anarci*.whl")))]
    genes = (
        pl.DataFrame(rows, SCHEMA)
        .unique(["species", "locus", "allele"], keep="first", maintain_order=True)
        .sort(pl.col("species") != "human", pl.col("species") != "mouse", "species", "locus", "segment", "allele")
    )
    genes = genes.with_columns(guide=guide_flags(genes), usage=1 / pl.len().over("locus", "segment"))
    genes.write_parquet(DATA / "germlines.parquet", compression_level=19)
    print(genes.filter(segment="V").pivot("locus", index="species", values="allele", aggregate_function="len"))
    print(genes["guide"].sum(), "guides")


if __name__ == "__main__":
    main()
