"""Read a restored table's fields back: the filled residues one by one, and the mutations among the observed ones."""

import polars as pl

from ablang_airr.domain.domains import Domains, Outcome
from ablang_airr.domain.find import search
from ablang_airr.domain.numbering import imgt_positions
from ablang_airr.domain.reference import Reference
from ablang_airr.domain.sources import CERTAIN
from ablang_airr.domain.template import NO_SLOT, REGION_STARTS, V_SLOTS
from ablang_airr.errors import InputError
from ablang_airr.letters import UNKNOWN, between
from ablang_airr.restore.options import EVIDENCE

FIELDS = (
    *("sequence_id", "sequence_aa_restored", "restore_status", "restore_positions", "restore_evidence"),
    *("restore_probabilities", "germline_fill_aa", "germline_fill_v_call", "germline_fill_j_call"),
)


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


def region_of(position: pl.Expr) -> pl.Expr:
    """AIRR's name for the region of an IMGT position."""
    starts = pl.Series(REGION_STARTS.values(), dtype=pl.Float64)
    return pl.lit(pl.Series(list(REGION_STARTS))).gather(
        pl.lit(starts).search_sorted(position.cast(pl.Float64), "right").clip(1) - 1
    )


def filled_residues(table: pl.DataFrame, reference: Reference) -> pl.DataFrame:
    """Return one row per filled residue of a `checked` table."""
    table = table.filter(pl.col("restore_evidence").str.len_bytes() > 0)
    numbers = imgt_positions(number_restored(table, reference), reference)
    filled = filled_places(table)
    pairs = zip(filled["index"], filled["position"], strict=True)
    imgt = pl.Series(
        [numbers[index][place - 1] if place <= len(numbers[index]) else None for index, place in pairs], dtype=pl.String
    )
    return filled.with_columns(imgt_position=imgt).select(
        "row",
        "sequence_id",
        pl.col("germline_fill_v_call").str.head(3).alias("locus"),
        "position",
        "imgt_position",
        region_of(pl.col("imgt_position")).alias("region"),
        pl.col("sequence_aa_restored").str.slice(pl.col("position") - 1, 1).alias("residue"),
        "probability",
        pl.col("evidence").replace_strict({kind[0]: kind for kind in EVIDENCE}, return_dtype=pl.String),
        pl.col("germline_fill_aa").str.slice(pl.col("position") - 1, 1).alias("germline_residue"),
    )


def count_mutations(table: pl.DataFrame, reference: Reference) -> pl.DataFrame:
    """Compare the observed residues of a `checked` table with their germline V, over IMGT 1-104."""
    domains, filled = number_restored(table, reference), filled_places(table)
    domains.residues[filled["index"].to_numpy(), filled["position"].to_numpy() - 1] = UNKNOWN
    compared, mutated = domains.v_comparison(domains.germline(reference))
    on_v = between(0, domains.cys + 1, domains.slots.shape[1])
    n_inserted = (on_v & (domains.slots == NO_SLOT)).sum(1)
    n_deleted = V_SLOTS - reference.v.first_slot[domains.v_alleles[:, 0]] - (domains.slots < V_SLOTS).sum(1)
    counts = pl.DataFrame(
        {"substitutions": mutated.sum(1), "compared": compared.sum(1), "inserted": n_inserted, "deleted": n_deleted}
    )
    sequenced = table["restore_status"].is_in(["complete", "restored"]) & pl.Series(domains.outcome == Outcome.found)
    return counts.select(
        pl.when(pl.lit(sequenced)).then(pl.col(name).cast(pl.Int64)).alias(name) for name in counts.columns
    )
