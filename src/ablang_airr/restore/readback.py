"""Read a restored table's fields back: the filled residues one by one, and the mutations among the observed ones."""

from itertools import chain

import numpy as np
import polars as pl

from ablang_airr.domain.domains import Domains, Outcome
from ablang_airr.domain.find import search
from ablang_airr.domain.numbering import imgt_positions, region_of
from ablang_airr.domain.reference import Reference
from ablang_airr.domain.sources import CERTAIN
from ablang_airr.domain.template import NO_SLOT, V_SLOTS, WIDTH
from ablang_airr.errors import InputError
from ablang_airr.letters import UNKNOWN, between, from_codes, to_codes
from ablang_airr.restore.options import EVIDENCE
from ablang_airr.terms import SEQUENCED

FIELDS = (
    *("sequence_id", "sequence_aa_restored", "restore_status", "restore_positions", "restore_evidence"),
    *(
        "restore_probabilities",
        "restore_confidence",
        "germline_fill_aa",
        "germline_fill_v_call",
        "germline_fill_j_call",
    ),
)
_ROWS_AT_ONCE = 50_000


def checked(table: pl.DataFrame) -> pl.DataFrame:
    """Return the fields as text, with each chain's `row`; refuse a table that has not been restored."""
    if not set(FIELDS[1:]) <= set(table.columns):
        raise InputError("the chains have not been restored; run pp.restore first")
    texts = (pl.col(name).cast(pl.String) if name in table else pl.lit(None, pl.String).alias(name) for name in FIELDS)
    return table.select(texts).with_row_index("row")


def number_restored(table: pl.DataFrame, reference: Reference) -> Domains:
    """Lay restored domains on the alleles that restoration chose."""
    calls = table.with_columns(v_call="germline_fill_v_call", j_call="germline_fill_j_call")
    return search(reference, calls, pl.col("sequence_aa_restored"), pl.lit(CERTAIN))


def filled_places(table: pl.DataFrame) -> pl.DataFrame:
    """Repeat each row per filled residue, with the row's `index`, and `position`, `probability` and `evidence`."""
    return (
        table.with_row_index("index")
        .filter(pl.col("restore_evidence").str.len_bytes() > 0)
        .with_columns(
            position=pl.col("restore_positions").str.json_decode(pl.List(pl.Int64)),
            probability=pl.col("restore_probabilities").str.json_decode(pl.List(pl.Float64)),
            evidence=pl.col("restore_evidence").str.split(""),
        )
        .explode("position", "probability", "evidence")
    )


def positions_of(table: pl.DataFrame, reference: Reference) -> list[tuple[str, ...]]:
    """Return the IMGT position of each residue of each restored domain; none where it holds too few to tell."""
    blocks = (
        imgt_positions(number_restored(block, reference), reference) for block in table.iter_slices(_ROWS_AT_ONCE)
    )
    found = zip(chain.from_iterable(blocks), table["sequence_aa_restored"].str.len_bytes(), strict=True)
    return [positions if len(positions) == length else () for positions, length in found]


def positions_of_one(table: pl.DataFrame, reference: Reference) -> tuple[str, ...]:
    """Return the IMGT positions of a table's only domain."""
    if not (positions := positions_of(table, reference)[0]):
        raise InputError("too little of this chain is known to give it IMGT positions")
    return positions


def _with_fills_hidden(residues: np.ndarray, table: pl.DataFrame) -> np.ndarray:
    filled = filled_places(table)
    residues[filled["index"].to_numpy(), filled["position"].to_numpy() - 1] = UNKNOWN
    return residues


def observed(table: pl.DataFrame) -> pl.Series:
    """Return the restored domains with `X` for each filled residue."""
    residues = to_codes(table["sequence_aa_restored"].to_list(), WIDTH)
    return pl.Series(from_codes(_with_fills_hidden(residues, table)), dtype=pl.String)


def observed_cdr3(table: pl.DataFrame, reference: Reference) -> list[str]:
    """Return each restored domain's CDR3, with `X` for each filled residue."""
    found: list[str] = []
    for block in table.iter_slices(_ROWS_AT_ONCE):
        domains = number_restored(block, reference)
        spans = zip(observed(block), domains.cys + 1, domains.cys + 1 + domains.cdr3_length, strict=True)
        found += [text[start:stop] for text, start, stop in spans]
    return found


def reverted(table: pl.DataFrame, reference: Reference) -> pl.Series:
    """Return the restored domains with each observed mutation outside CDR3 undone."""
    domains, restored = number_restored(table, reference), to_codes(table["sequence_aa_restored"].to_list(), WIDTH)
    germline, in_cdr3 = (
        domains.germline(reference),
        between(domains.cys + 1, domains.cys + 1 + domains.cdr3_length, WIDTH),
    )
    undone = (_with_fills_hidden(restored.copy(), table) < UNKNOWN) & (germline < UNKNOWN) & ~in_cdr3
    undone &= (domains.residues == restored).all(1, keepdims=True)
    return pl.Series(from_codes(np.where(undone, germline, restored)), dtype=pl.String)


def filled_residues(table: pl.DataFrame, reference: Reference) -> pl.DataFrame:
    """Return one row per filled residue of a `checked` table."""
    table = table.filter(pl.col("restore_evidence").str.len_bytes() > 0)
    numbers = positions_of(table, reference)
    filled = filled_places(table)
    pairs = zip(filled["index"], filled["position"], strict=True)
    imgt = pl.Series(
        [numbers[index][place - 1] if place <= len(numbers[index]) else None for index, place in pairs], dtype=pl.String
    )
    regions = {position: region_of(position) for position in imgt.drop_nulls().unique()}
    return filled.with_columns(imgt_position=imgt).select(
        "row",
        "sequence_id",
        pl.col("germline_fill_v_call").str.head(3).alias("locus"),
        "position",
        "imgt_position",
        pl.col("imgt_position").replace_strict(regions, default=None, return_dtype=pl.String).alias("region"),
        pl.col("sequence_aa_restored").str.slice(pl.col("position") - 1, 1).alias("residue"),
        "probability",
        pl.col("evidence").replace_strict({kind[0]: kind for kind in EVIDENCE}, return_dtype=pl.String),
        pl.col("germline_fill_aa").str.slice(pl.col("position") - 1, 1).alias("germline_residue"),
    )


def count_mutations(table: pl.DataFrame, reference: Reference) -> pl.DataFrame:
    """Compare the observed residues of a `checked` table with their germline V, over IMGT 1-104."""
    domains = number_restored(table, reference)
    _with_fills_hidden(domains.residues, table)
    comparison = domains.v_comparison(domains.germline(reference))
    on_v = between(0, domains.cys + 1, domains.slots.shape[1])
    n_inserted = (on_v & (domains.slots == NO_SLOT)).sum(1)
    n_deleted = V_SLOTS - reference.v.first_slot[domains.v_alleles[:, 0]] - (domains.slots < V_SLOTS).sum(1)
    counts = pl.DataFrame(
        {
            "substitutions": comparison.mutated,
            "compared": comparison.compared,
            "inserted": n_inserted,
            "deleted": n_deleted,
        }
    )
    sequenced = table["restore_status"].is_in(SEQUENCED) & pl.Series(domains.outcome == Outcome.found)
    return counts.select(
        pl.when(pl.lit(sequenced)).then(pl.col(name).cast(pl.Int64)).alias(name) for name in counts.columns
    )
