"""What each producer calls AIRR's columns. Names are compared in lower case."""

import re
from collections.abc import Iterable

from ablang_airr.domain.sources import FIELDS
from ablang_airr.domain.template import REGION_STARTS

DONOR_COLUMNS = ("subject_id", "subject", "donor", "patient", "donor_id", "patient_id", "subject.subject_id")
SAMPLE_COLUMNS = ("repertoire_id", "sample_id", "sample", "batch")
SOURCE = "ablang_source"
"""The column in which we record the input that a row came from."""
GROUPING_COLUMNS = (*DONOR_COLUMNS, *SAMPLE_COLUMNS, SOURCE)
COUNT_COLUMNS = ("umi_count", "duplicate_count", "consensus_count")
PAIR_SUFFIXES = ("_heavy", "_light")
USED = (
    *FIELDS,
    *("sequence_id", "cell_id", "cell_id_unique", "clone_id", SOURCE, "locus", "productive"),
    *("v_call", "d_call", "j_call", "c_call", "sequence_aa_original", "sequence_aa_restored", "restore_donor"),
    *DONOR_COLUMNS,
    *SAMPLE_COLUMNS,
    *COUNT_COLUMNS,
)
"""The columns that restoration and embedding look at."""

_GENES = "vdjc"
_BD_REGIONS = {region: region.replace("fwr", "fr") for region in REGION_STARTS}
# A dialect applies when a table has any of its markers. A rename never displaces a column that has AIRR's name.
_DIALECTS: list[tuple[set[str], dict[str, str]]] = [
    (  # Cell Ranger's contig CSV
        {"cdr3_nt"},
        {"barcode": "cell_id", "contig_id": "sequence_id", "chain": "locus", "raw_clonotype_id": "clone_id"}
        | {"reads": "consensus_count", "umis": "umi_count"}
        | {f"{gene}_gene": f"{gene}_call" for gene in _GENES}
        | {region: f"{region}_aa" for region in REGION_STARTS}
        | {f"{region}_nt": region for region in REGION_STARTS}
        | {"cdr3": "junction_aa", "cdr3_nt": "junction"},
    ),
    (  # Change-O before AIRR, and BraCeR
        {"sequence_imgt", "sequence_input", "sequence_vdj"},
        {"sequence_input": "sequence", "sequence_imgt": "sequence_alignment", "sequence_vdj": "sequence_alignment"}
        | {"germline_imgt": "germline_alignment", "germline_imgt_d_mask": "germline_alignment"}
        | {"functional": "productive", "in_frame": "vj_in_frame", "stop": "stop_codon", "clone": "clone_id"}
        | {"cell": "cell_id", "dupcount": "duplicate_count", "conscount": "consensus_count", "umicount": "umi_count"},
    ),
    (  # BD Rhapsody
        {"cell_index"},
        {"cell_index": "cell_id", "contig_id": "sequence_id", "chain_type": "locus"}
        | {"read_count": "consensus_count", "molecule_count": "umi_count"}
        | {"full_contig_nucleotide_trimmed": "sequence", "vdj_nucleotide_trimmed": "sequence_alignment"}
        | {"vdj_translation_trimmed": "sequence_alignment_aa"}
        | {f"{gene}_gene{end}": f"{gene}_call" for gene in _GENES for end in ("_dominant", "")}
        | {f"{theirs}_nucleotide{end}": ours for ours, theirs in _BD_REGIONS.items() for end in ("_dominant", "")}
        | {
            f"{theirs}_translation{end}": f"{ours}_aa"
            for ours, theirs in _BD_REGIONS.items()
            for end in ("_dominant", "")
        },
    ),
    ({"cell_barcode"}, {"cell_barcode": "cell_id"}),
    ({"redundancy"}, {"redundancy": "duplicate_count"}),  # OAS
]
_KNOWN = {*USED, *(name for _, renames in _DIALECTS for name in renames)}


def plain(name: str) -> str:
    """A column's name without letter case or stray spaces."""
    return re.sub(r"[\s\-]+", "_", name.strip().lower())


def is_known(name: str) -> bool:
    """Whether a header cell names a column that some producer writes."""
    return re.sub(f"({'|'.join(PAIR_SUFFIXES)})$", "", plain(name)) in _KNOWN


def airr_names(columns: Iterable[str], standard: Iterable[str] = USED) -> dict[str, str]:
    """Map the columns that stand for one of AIRR's, or for one in `standard`, to that name."""
    columns = list(columns)
    by_plain = {plain(name): name for name in sorted(columns, key=lambda name: name == plain(name))}
    renames = {
        theirs: ours
        for markers, dialect in _DIALECTS
        if markers & by_plain.keys()
        for theirs, ours in dialect.items()
        if theirs in by_plain
    }
    # In a table that has AIRR's own `junction`, `cdr3` has AIRR's meaning too.
    if "junction" in by_plain or "junction_aa" in by_plain:
        renames = {theirs: ours for theirs, ours in renames.items() if theirs not in REGION_STARTS}
    source_of = {name: by_plain[name] for name in standard if name in by_plain and name not in renames}
    for theirs, ours in renames.items():
        if ours not in source_of and (ours not in by_plain or ours in renames):
            source_of[ours] = by_plain[theirs]
    return {source: ours for ours, source in source_of.items()}
