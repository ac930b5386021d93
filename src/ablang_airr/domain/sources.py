"""Which of a record's fields hold its sequence, made ready for the search."""

import polars as pl

from ablang_airr.domain.template import REGION_STARTS
from ablang_airr.domain.translate import BROKEN

FIELDS = (
    *("sequence", "sequence_aa", "sequence_alignment", "sequence_alignment_aa", "germline_alignment"),
    *("junction", "junction_aa", *REGION_STARTS, *(f"{region}_aa" for region in REGION_STARTS)),
)

# Allowances in nats (see `ends`). What a file states to be antibody is believed unless it is plainly not. A raw read
# may hold a primer; and what an aligner clipped from a read needs positive evidence.
CERTAIN, STATED, RAW_READ, CLIPPED = 1000, 14, 7, 0


def is_nucleotide(text: pl.Expr) -> pl.Expr:
    """No antibody protein is made mostly of these letters."""
    return text.str.len_bytes() > 5 * text.str.count_matches(r"[^ACGTUN?.\-]")


def _letters(name: str) -> pl.Expr:
    text = pl.col(name).str.to_uppercase().str.replace_all(r"[\s\d]", "").str.replace_all(r"[^A-Z*._\-]", "X")
    return pl.when(text.str.contains("[A-Z]")).then(text).alias(name)


def _without_gaps(name: str, keep_frame: pl.Expr) -> pl.Expr:
    """Drop gaps; but where they hold an alignment's frame, keep the broken codon as an unknown one."""
    text = pl.col(name).str.strip_chars(".-")
    framed = text.str.replace_all(r"[.\-]{3}", "").str.replace_all(r"[.\-]", BROKEN)
    bare = text.str.replace_all(r"[.\-]", "")
    return pl.when(keep_frame & is_nucleotide(text)).then(framed).otherwise(bare).alias(name)


def _joined_regions(suffix: str) -> pl.Expr:
    names = [f"{region}{suffix}" for region in REGION_STARTS]
    junction = pl.col(f"junction{suffix}")
    whole = pl.concat_str(names, ignore_nulls=True)
    # Cell Ranger's FR3 and FR4 stop at the junction, not at CDR3.
    around_junction = pl.concat_str(*names[:5], junction, names[6], ignore_nulls=True)
    present = pl.concat_str(
        pl.when(pl.col(name).is_null()).then(pl.lit("0")).otherwise(pl.lit("1")) for name in names[:5]
    )
    use_junction = junction.is_not_null() & (~whole.str.contains(junction, literal=True))
    use_junction &= pl.col(names[5]).is_null() | pl.col(names[6]).is_not_null()
    has_cdr3 = pl.col(names[5]).is_not_null() | junction.is_not_null() | pl.col(names[6]).is_null()
    unbroken = present.str.contains("^0*1+$") & has_cdr3
    return pl.when(unbroken & use_junction).then(around_junction).when(unbroken).then(whole)


def choose_sources(chains: pl.DataFrame) -> pl.DataFrame:
    """Return the raw `read`, what the file `stated` to be the chain, its `germline` and its `junction`."""
    keep_frame = pl.col("productive").fill_null(True)
    fields = [name for name in FIELDS if chains[name].null_count() < len(chains)]
    if chains["sequence_alignment"].null_count() == 0:
        fields = [name for name in fields if name.removesuffix("_aa") not in REGION_STARTS]
    texts = chains.lazy().with_columns(
        _letters(name) if name in fields else pl.lit(None, pl.String).alias(name) for name in FIELDS
    )
    texts = texts.with_columns(_without_gaps(name, keep_frame) for name in fields)
    junction = pl.coalesce("junction", "junction_aa")

    def beyond_junction(text: pl.Expr) -> pl.Expr:
        """Some producers fill every sequence field with the junction alone."""
        inside = pl.col("junction").eq(text) | pl.col("junction_aa").eq(text)
        return pl.when(~(inside & pl.col("v_call").is_not_null()).fill_null(False)).then(text)

    read = beyond_junction(pl.col("sequence"))
    # Cell Ranger's alignment is the whole contig, which states nothing.
    alignment = pl.when(pl.col("sequence_alignment").ne_missing(pl.col("sequence"))).then("sequence_alignment")
    joined = pl.coalesce(_joined_regions(""), _joined_regions("_aa"))
    regions = pl.when((joined.str.len_bytes() > read.str.len_bytes()).fill_null(True)).then(joined)
    stated = (pl.col("sequence_aa"), alignment, pl.col("sequence_alignment_aa"))
    size = junction.str.len_bytes().cast(pl.Int64)
    return texts.select(
        "locus",
        "productive",
        "v_call",
        "j_call",
        read=read,
        stated=pl.coalesce(*map(beyond_junction, stated), regions),
        germline="germline_alignment",
        junction=junction,
        cdr3_length=pl.when(is_nucleotide(junction)).then(pl.when(size % 3 == 0).then(size // 3)).otherwise(size) - 2,
    ).collect()
