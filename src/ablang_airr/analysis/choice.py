"""Each cell's best heavy and light chain."""

import numpy as np
import polars as pl

from ablang_airr.errors import InputError
from ablang_airr.restore import readback
from ablang_airr.tables import values
from ablang_airr.tables.chains import used_columns
from ablang_airr.tables.dialects import COUNT_COLUMNS
from ablang_airr.terms import CHAINS, WITH_DOMAIN

BLOCKS = {"both": CHAINS, "heavy": ("heavy",), "light": ("light",)}
_RANKED_BY = ("sequence_id", "productive", "junction", "junction_aa", *COUNT_COLUMNS)
FIELDS = frozenset({*_RANKED_BY, *readback.FIELDS})
"""What `rank_chains` reads."""


def check_chains(chains: str) -> tuple[str, ...]:
    """Return the kinds of chain that a `chains` option asks for."""
    if chains not in BLOCKS:
        raise InputError(f"chains must be one of {', '.join(BLOCKS)}, not {chains!r}")
    return BLOCKS[chains]


def check_chain(chain: str) -> None:
    """Refuse what is not one kind of chain."""
    if chain not in CHAINS:
        raise InputError(f"chain must be 'heavy' or 'light', not {chain!r}")


def chain_kind() -> pl.Expr:
    """Over restored rows: `heavy`, `light`, or null for a skipped one."""
    heavy = pl.col("germline_fill_v_call").str.starts_with("IGH")
    return pl.when(heavy).then(pl.lit("heavy")).when(~heavy).then(pl.lit("light"))


def rank_chains(table: pl.DataFrame, cell: np.ndarray | int) -> pl.DataFrame:
    """Order restored chains as scirpy does; but those that it would leave out come last instead.

    Returns the restoration's fields, `row`, `cell` and the kind of `chain`.
    """
    fields = readback.checked(table).select("row", *(values.text(pl.col(name)) for name in readback.FIELDS[1:]))
    used = used_columns(table, _RANKED_BY).with_columns(
        fields, cell=np.broadcast_to(np.asarray(cell, np.int64), len(table)).copy()
    )
    ranks = [
        pl.col("sequence_aa_restored").is_not_null(),
        values.boolean(pl.col("productive")).fill_null(True),
        pl.col("junction_aa").is_not_null(),
        *(values.number(pl.col(name)).fill_null(0) for name in COUNT_COLUMNS),
        *(pl.col(name).fill_null("") for name in ("junction", "junction_aa")),
    ]
    order = used.select(pl.arg_sort_by(ranks, descending=True, maintain_order=True)).to_series()
    return used.select(*readback.FIELDS, "cell", "row", chain=chain_kind())[order]


def first_chains(ranked: pl.DataFrame, blocks: tuple[str, ...]) -> pl.DataFrame:
    """Keep each cell's first chain of each kind."""
    return ranked.filter(pl.col("chain").is_in(blocks)).unique(["cell", "chain"], keep="first", maintain_order=True)


def best_chains(table: pl.DataFrame, cell: np.ndarray | int, blocks: tuple[str, ...] = CHAINS) -> pl.DataFrame:
    """Return each cell's best restored chain of each kind."""
    return first_chains(rank_chains(table, cell), blocks)


def describe_cells(ranked: pl.DataFrame, best: pl.DataFrame, n_cells: int) -> pl.DataFrame:
    """Return the `obs` columns that say which chains were chosen, or why none was."""
    chain = pl.col("chain")
    chosen = best.group_by("cell").agg(
        ablang_chains=pl.when(pl.len() == 2).then(pl.lit("paired")).otherwise(chain.first()),
        ablang_status=pl.col("restore_status").cast(pl.Enum(WITH_DOMAIN)).max().cast(pl.String),
        ablang_n_filled=pl.col("restore_evidence").str.len_bytes().sum().cast(pl.Int64),
        **{f"ablang_{name}_id": pl.col("sequence_id").filter(chain == name).first() for name in CHAINS},
    )
    reasons = ranked.filter(chain.is_null()).group_by("cell").agg(reason=pl.col("restore_status").first())
    cells = pl.DataFrame({"cell": np.arange(n_cells)})
    cells = cells.join(chosen, on="cell", how="left", maintain_order="left")
    cells = cells.join(reasons, on="cell", how="left", maintain_order="left")
    return cells.with_columns(
        pl.col("ablang_chains").fill_null("none"),
        pl.coalesce("ablang_status", "reason", pl.lit("no_sequence")),
        pl.col("ablang_n_filled").fill_null(0),
    ).drop("cell", "reason")
