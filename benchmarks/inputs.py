"""Tables of any size, made from real chains."""

from pathlib import Path

import numpy as np
import polars as pl

from ablang_airr.letters import from_bytes, to_bytes


def distinct_chains(corpus: Path, count: int, chain: str | None = None) -> list[str]:
    """Draw whole proteins without repeats."""
    table = pl.read_parquet(corpus, columns=["sequence_aa", "chain"])
    chains = (table.filter(chain=chain) if chain else table)["sequence_aa"].unique().sort()
    return chains.filter(chains.str.len_bytes() <= 150).sample(count, shuffle=True, seed=0).to_list()


def reads_table(reads: Path, count: int, cut_share: float) -> pl.DataFrame:
    """Return unannotated reads in cells of a heavy and a light chain, from one donor.

    Each real read is reused with two random base changes, so nearly all rows differ and large tables have large clones.
    """
    rng, real = np.random.default_rng(0), pl.read_parquet(reads).sample(fraction=1, shuffle=True, seed=0)
    sides = [np.resize(real.filter(chain=chain)["sequence_nt"].to_numpy(), count // 2) for chain in ("heavy", "light")]
    bases = to_bytes(np.column_stack(sides).ravel().tolist())
    bases[np.arange(count)[:, None], rng.integers(30, 270, (count, 2))] = ord("C")  # C never makes a stop codon.
    cut = rng.integers(3, 60, count) * (rng.random(count) < cut_share)
    return pl.DataFrame({"sequence": from_bytes(bases), "cut": cut}).select(
        sequence_id=pl.int_range(pl.len()).cast(pl.String),
        cell_id=(pl.int_range(pl.len()) // 2).cast(pl.String),
        sequence=pl.col("sequence").str.slice("cut"),
    )


def annotated_table(airr: Path, count: int) -> pl.DataFrame:
    """Repeat a single-cell AIRR file under new ids."""
    table = pl.read_csv(airr, separator="\t", infer_schema=False)
    rows, copy = np.arange(count) % len(table), (pl.int_range(pl.len()) // len(table)).cast(pl.String)
    return table[rows].with_columns(pl.col("sequence_id", "cell_id") + "_" + copy)
