"""Values as people and programs spell them."""

import polars as pl

from ablang_airr.domain.template import LOCI

_NULLS = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "none", "null", "NULL"]
_BOOLEANS = dict.fromkeys(["t", "true", "y", "yes", "1", "1.0", "productive"], True)
_BOOLEANS |= dict.fromkeys(["f", "false", "n", "no", "0", "0.0", "unproductive", "non-productive"], False)
_LOCUS_WORDS = {
    word: locus
    for locus, words in zip(
        LOCI,
        ("H VH HEAVY BCR_HEAVY", "K VK KAPPA BCR_KAPPA", "L VL LAMBDA BCR_LAMBDA")
        + ("A VA TCR_ALPHA", "B VB TCR_BETA", "G VG TCR_GAMMA", "D VD TCR_DELTA"),
        strict=True,
    )
    for word in (locus, *words.split())
}


def text(column: pl.Expr) -> pl.Expr:
    """Trimmed text, or null for any spelling of a missing value."""
    trimmed = column.cast(pl.String).str.strip_chars()
    return pl.when(~trimmed.is_in(_NULLS)).then(trimmed)


def boolean(column: pl.Expr) -> pl.Expr:
    """True, false or null."""
    return text(column).str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)


def number(column: pl.Expr) -> pl.Expr:
    """A float, or null."""
    return text(column).cast(pl.Float64, strict=False)


def integer(column: pl.Expr) -> pl.Expr:
    """A whole number, even if written `1.0`, or null."""
    return pl.when(number(column) % 1 == 0).then(number(column)).cast(pl.Int64, strict=False)


def named_locus(column: pl.Expr) -> pl.Expr:
    """AIRR's name for a locus, or null."""
    return text(column).str.to_uppercase().replace_strict(_LOCUS_WORDS, default=None, return_dtype=pl.String)


def called_locus(*calls: pl.Expr) -> pl.Expr:
    """The locus of the first gene call that shows one."""
    return pl.coalesce(call.str.to_uppercase().str.extract(f"({'|'.join(LOCI)})") for call in calls)
