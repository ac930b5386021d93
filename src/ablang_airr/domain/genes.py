"""Germline genes as table rows: from IMGT nucleotides to IMGT-gapped protein."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from ablang_airr.domain.template import FR4_LENGTH, HEAD_SLOTS, LOCI, N_IG_LOCI, TAIL_SLOTS, V_SLOTS
from ablang_airr.domain.translate import translate_from_start
from ablang_airr.errors import InputError
from ablang_airr.fasta import read_fasta

SCHEMA = dict.fromkeys(("species", "locus", "segment", "allele", "protein", "nucleotides"), pl.String)
"""`protein` is a V's 104 IMGT columns (gaps as dots) and then its tail, or a J's head and FR4.
`nucleotides` encodes that protein without its dots, or is empty."""

_GENE_NAME = re.compile(r"(IG[HKL])([VJ])[^\s|]*")
_FR4_START = re.compile(r"[WF]G.G|[WF]...[TV].{4}[STLKR]")
# The numbering tool wants a whole domain, so a V gene borrows a typical end.
_TYPICAL_END = {"IGH": "ARGGYYFDYWGQGTLVTVSS", "IGK": "QQYNSYPLTFGGGTKVEIK", "IGL": "QSYDSSLSVVFGGGTKLTVL"}


@cache
def _annotator(locus: str) -> Any:
    import immunum  # Only new germlines need it.

    return immunum.Annotator([locus], "imgt", 0.3)


def _protein(nucleotides: str) -> str:
    return translate_from_start(pl.Series([nucleotides])).item()


def gap_v(protein: str, locus: str) -> str | None:
    """Lay a whole, functional V gene on the IMGT columns; None for any other."""
    cysteines = [place for place in range(85, len(protein)) if protein[place] == "C"]
    cys = next((place for place in cysteines if protein[place - 2] == "Y"), min(cysteines, default=-1))
    numbering = _annotator(locus).number(protein[: cys + 1] + _TYPICAL_END[locus]).numbering or {}
    gapped = "".join(numbering.get(str(column), ".") for column in range(1, V_SLOTS + 1))
    lossless = gapped.replace(".", "") == protein[: cys + 1] and not set(gapped) & set("X*")
    if not (lossless and gapped[-1] == "C" and ".." not in gapped[:22]):
        return None
    return gapped + re.split("[X*]", protein[cys + 1 :])[0][:TAIL_SLOTS]


def gene_row(species: str, allele: str, nucleotides: str) -> dict[str, str] | None:
    """Describe an IG V or J allele, gapped or not; None for other genes, pseudogenes and partial ones."""
    name = _GENE_NAME.match(allele)
    if not name:
        return None
    locus, segment = name.groups()
    bases = re.sub("[^A-Z]", "", nucleotides.upper()).replace("U", "T")
    row = {"species": species, "locus": locus, "segment": segment, "allele": allele}
    if segment == "V":
        gapped = gap_v(_protein(bases), locus)
        if not gapped:
            return None
        return row | {"protein": gapped, "nucleotides": bases[: 3 * len(gapped.replace(".", ""))]}
    for frame in range(3):
        protein = _protein(bases[frame:])
        if fr4 := _FR4_START.search(protein):
            head = len(re.split("[X*]", protein[: fr4.start()])[-1][-HEAD_SLOTS:])
            start, stop = fr4.start() - head, fr4.start() + int(FR4_LENGTH[LOCI.index(locus)])
            if stop <= len(protein) and not set(protein[start:stop]) & set("X*"):
                return row | {"protein": protein[start:stop], "nucleotides": bases[frame:][3 * start : 3 * stop]}
    return None


def read_genes(path: Path) -> pl.DataFrame:
    """Read IG V and J alleles from a nucleotide FASTA file, with IMGT's headers or bare allele names."""
    rows = []
    for header, nucleotides in pl.concat(read_fasta(path)).iter_rows():
        if name := _GENE_NAME.search(header):
            fields = header.split("|")
            rows.append(gene_row(fields[2].split("_")[0] if len(fields) > 2 else "own", name.group(), nucleotides))
    genes = pl.DataFrame([row for row in rows if row], schema=SCHEMA)
    if not (genes["segment"] == "V").any():
        raise InputError(f"{path}: holds no whole {', '.join(LOCI[:N_IG_LOCI])} V gene; give IMGT's nucleotide FASTA")
    return genes
