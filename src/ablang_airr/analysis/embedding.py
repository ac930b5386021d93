"""One vector per cell, from its best heavy and light chain."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ablang_airr.analysis import choice, passes
from ablang_airr.domain.numbering import region_of
from ablang_airr.domain.reference import Reference
from ablang_airr.domain.template import REGION_STARTS
from ablang_airr.errors import InputError
from ablang_airr.progress import Advance, Progress, silent
from ablang_airr.record import Record, model_label, new_record
from ablang_airr.restore import readback

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model

POOLED_REGIONS = {
    "mean": tuple(REGION_STARTS),
    "sum": tuple(REGION_STARTS),
    "cdr3": ("cdr3",),
    "cdrs": ("cdr1", "cdr2", "cdr3"),
    "framework": ("fwr1", "fwr2", "fwr3", "fwr4"),
}
_ITEMS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Method:
    """The options of :func:`ablang_airr.tl.embed`, checked."""

    chains: str = "both"
    pooling: str = "mean"
    relative: bool = False

    def __post_init__(self) -> None:
        choice.check_chains(self.chains)
        if self.pooling not in POOLED_REGIONS:
            raise InputError(f"pooling must be one of {', '.join(POOLED_REGIONS)}, not {self.pooling!r}")

    def label(self, *, joint: bool) -> str:
        """Name the method for `obs`. It is `joint` if a paired model gave one vector for both chains."""
        return f"{self.chains} {self.pooling}" + " relative" * self.relative + " joint" * joint


def has_blocks(label: str) -> bool:
    """Whether a method's vectors have a heavy and a light half."""
    return label.startswith("both") and not label.endswith("joint")


@dataclass(frozen=True)
class Embedding:
    """The vectors, and a row of `obs` columns for each."""

    vectors: np.ndarray
    obs: pl.DataFrame


def embedding_record(model: dict[str, str], release: str, method: Method, obs: pl.DataFrame) -> Record:
    """Say how an embedding was made, and which chains its cells had."""
    record = new_record(model, release, vars(method))
    return record | {"cells": dict(obs["ablang_chains"].value_counts().sort("ablang_chains").iter_rows())}


def _columns(model: "Model", kinds: tuple[str, ...]) -> dict[str, slice]:
    """Return where each kind of item lies in a cell's vector."""
    if model.is_paired:
        return dict.fromkeys((*kinds, "paired"), slice(0, model.shape("heavy").hidden_size))
    # A block that stays zero needs no network of its own.
    widths = [model.shape(kind if kind in model.chains else model.chains[0]).hidden_size for kind in kinds]
    return {kind: slice(end - width, end) for kind, width, end in zip(kinds, widths, np.cumsum(widths), strict=True)}


@lru_cache(maxsize=4096)
def _pooled_places(positions: tuple[str, ...], pooling: str) -> np.ndarray:
    """A chain that cannot be numbered has no regions."""
    return np.array([region_of(position) in POOLED_REGIONS[pooling] for position in positions] or False)


def _vectors(
    chains: pl.DataFrame, n_cells: int, model: "Model", method: Method, reference: Reference, advance: Advance
) -> np.ndarray:
    columns = _columns(model, choice.BLOCKS[method.chains])
    vectors = np.zeros((n_cells, max(block.stop for block in columns.values())), np.float32)
    if method.pooling == "mean":
        for kind, part, items in passes.model_inputs(chains, model, _ITEMS_AT_ONCE):
            vectors[part["cell"].to_numpy(), columns[kind]] = model.seq_codings(items, kind, advance=advance)
        return vectors
    positions = readback.positions_of(chains, reference) if method.pooling != "sum" else None
    cells, kinds, counts = chains["cell"].to_list(), chains["chain"].to_list(), np.zeros((n_cells, 2), np.float32)
    for row, codings in passes.by_residue(chains, model, partial(model.res_codings, advance=advance)):
        pooled = ~np.isnan(codings[:, 0]) & (_pooled_places(positions[row], method.pooling) if positions else True)
        block = columns[kinds[row]]
        vectors[cells[row], block] += pooled.astype(np.float32) @ np.nan_to_num(codings, copy=False)
        counts[cells[row], int(block.start > 0)] += pooled.sum()
    if method.pooling != "sum":
        for start, stop in {(block.start, block.stop) for block in columns.values()}:
            vectors[:, start:stop] /= counts[:, int(start > 0), None].clip(1)
    return vectors


def embed_cells(
    table: pl.DataFrame,
    cell: np.ndarray,
    n_cells: int,
    model: "Model",
    method: Method,
    reference: Reference,
    progress: Progress = silent,
) -> Embedding:
    """Embed a restored table whose rows belong to the given cells. A missing chain's block is zero."""
    ranked = choice.rank_chains(table, cell)
    best = choice.first_chains(ranked, choice.BLOCKS[method.chains]).with_columns(text="sequence_aa_restored")
    advance = progress("Embedding", passes.count_items(best, model) * (1 + method.relative))
    if method.relative:
        # In one call, an unmutated chain and its germline share a pass, and so cancel exactly.
        reverted = best.with_columns(pl.col("cell") + n_cells, text=readback.reverted(best, reference))
        both = _vectors(pl.concat([best, reverted]), 2 * n_cells, model, method, reference, advance)
        vectors = both[:n_cells] - both[n_cells:]
    else:
        vectors = _vectors(best, n_cells, model, method, reference, advance)
    labels = {"ablang_model": model_label(model.describe()), "ablang_method": method.label(joint=model.is_paired)}
    obs = choice.describe_cells(ranked, best, n_cells)
    return Embedding(vectors, obs.with_columns(pl.lit(label).alias(name) for name, label in labels.items()))
