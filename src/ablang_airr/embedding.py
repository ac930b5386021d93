"""One vector per cell, from its best heavy and light chain."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ablang_airr.errors import InputError
from ablang_airr.progress import Progress, silent
from ablang_airr.tables import values
from ablang_airr.tables.chains import used_columns
from ablang_airr.tables.dialects import COUNT_COLUMNS

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model

BLOCKS = {"both": ("heavy", "light"), "heavy": ("heavy",), "light": ("light",)}
FIELDS = ("sequence_aa_restored", "restore_status", "restore_evidence", "germline_fill_v_call")
_STATUS_ORDER = ("complete", "restored", "from_calls")
_CHAINS_AT_ONCE = 50_000
# FR4 and the end of CDR3: what is kept after the cut in a domain that is too long for the model.
_KEPT_END = 20


@dataclass(frozen=True)
class Embedding:
    """The vectors, and a row of `obs` columns for each."""

    vectors: np.ndarray
    obs: pl.DataFrame


def check_chains(chains: str) -> tuple[str, ...]:
    """Return the blocks that a `chains` option asks for."""
    if chains not in BLOCKS:
        raise InputError(f"chains must be one of {', '.join(BLOCKS)}, not {chains!r}")
    return BLOCKS[chains]


def rank_chains(table: pl.DataFrame, cell: np.ndarray) -> pl.DataFrame:
    """Order restored chains as scirpy does; but those that it would leave out come last instead."""
    used = used_columns(table).with_columns(table.select(values.text(pl.col(name)) for name in FIELDS), cell=cell)
    ranks = [
        pl.col("sequence_aa_restored").is_not_null(),
        values.boolean(pl.col("productive")).fill_null(True),
        pl.col("junction_aa").is_not_null(),
        *(values.number(pl.col(name)).fill_null(0) for name in COUNT_COLUMNS),
        *(pl.col(name).fill_null("") for name in ("junction", "junction_aa")),
    ]
    heavy = pl.col("germline_fill_v_call").str.starts_with("IGH")
    chain = pl.when(heavy).then(pl.lit("heavy")).when(~heavy).then(pl.lit("light"))
    kept: list[str | pl.Expr] = [*FIELDS, "sequence_id", "cell", pl.int_range(pl.len()).alias("row")]
    ranked = used.select(*kept, *(rank.alias(f"rank_{index}") for index, rank in enumerate(ranks)), chain=chain)
    return ranked.sort(pl.selectors.starts_with("rank_"), descending=True, maintain_order=True)


def best_chains(ranked: pl.DataFrame, blocks: tuple[str, ...] = BLOCKS["both"]) -> pl.DataFrame:
    """Keep each cell's first chain of each kind."""
    return ranked.filter(pl.col("chain").is_in(blocks)).unique(["cell", "chain"], keep="first")


def fit_to_model(domains: pl.Series, model: "Model", chain: str) -> pl.Series:
    """Cut the middle out of the CDR3 of any domain that is longer than the model takes."""
    limit = model.shape(chain).max_residues
    shortened = domains.str.head(limit - _KEPT_END) + domains.str.tail(_KEPT_END)
    return shortened.zip_with(domains.str.len_bytes() > limit, domains)


def _obs(ranked: pl.DataFrame, best: pl.DataFrame, n_cells: int) -> pl.DataFrame:
    chain = pl.col("chain")
    chosen = best.group_by("cell").agg(
        ablang_chains=pl.when(pl.len() == 2).then(pl.lit("paired")).otherwise(chain.first()),
        ablang_status=pl.col("restore_status").cast(pl.Enum(_STATUS_ORDER)).max().cast(pl.String),
        ablang_n_filled=pl.col("restore_evidence").str.len_bytes().sum().cast(pl.Int64),
        **{f"ablang_{name}_id": pl.col("sequence_id").filter(chain == name).first() for name in BLOCKS["both"]},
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


def embed_cells(
    table: pl.DataFrame, cell: np.ndarray, n_cells: int, model: "Model", chains: str, progress: Progress = silent
) -> Embedding:
    """Embed a restored table whose rows belong to the given cells. A missing chain's block is zero."""
    blocks = check_chains(chains)
    ranked = rank_chains(table, cell)
    best = best_chains(ranked, blocks)
    # A block that stays zero needs no network of its own.
    sized_by = [
        name if name in model.weights or name in best["chain"] else next(iter(model.weights)) for name in blocks
    ]
    edges = np.cumsum([0, *(model.shape(name).hidden_size for name in sized_by)])
    vectors = np.zeros((n_cells, edges[-1]), np.float32)
    advance = progress("Embedding", len(best))
    for name, first, last in zip(blocks, edges, edges[1:], strict=False):
        # In this order equal chains meet in one part, and the result does not depend on the cells' order.
        domain = pl.col("sequence_aa_restored")
        for part in best.filter(chain=name).sort(domain.str.len_bytes(), domain).iter_slices(_CHAINS_AT_ONCE):
            domains = fit_to_model(part["sequence_aa_restored"], model, name)
            vectors[part["cell"].to_numpy(), first:last] = model.seq_codings(domains.to_list(), name, advance=advance)
    return Embedding(vectors, _obs(ranked, best, n_cells))
