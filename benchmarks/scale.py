"""Time each interface on small and large tables.

    python benchmarks/scale.py READS.parquet

READS has real chains' `sequence_nt`. Rows are drawn from it with two random base changes each, so that nearly all
differ, and one in twenty loses its start.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import ablang_airr as ab
from ablang_airr.letters import from_bytes, to_bytes

MOST_EMBEDDED = 10_000


def make_table(reads: pl.Series, count: int) -> pl.DataFrame:
    """Return rows in cells of two."""
    rng = np.random.default_rng(0)
    bases = to_bytes(reads.gather(np.resize(np.arange(len(reads)), count)).to_list())
    bases[np.arange(count)[:, None], rng.integers(30, 270, (count, 2))] = ord("C")  # C never makes a stop codon.
    rows = pl.DataFrame({"sequence": from_bytes(bases), "cut": rng.integers(3, 60, count) * (rng.random(count) < 0.05)})
    return rows.select(
        sequence_id=pl.int_range(pl.len()).cast(pl.String),
        cell_id=(pl.int_range(pl.len()) // 2).cast(pl.String),
        sequence=pl.col("sequence").str.slice("cut"),
    )


def seconds(work: Callable[[], object]) -> str:
    """Time one call."""
    started = time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.2f}"


def measure(table: pl.DataFrame, folder: Path) -> dict[str, str]:
    """Return the seconds that each step takes."""
    table.write_csv(path := folder / "in.tsv", separator="\t")
    command = [sys.executable, "-m", "ablang_airr", "restore", str(path), "-o", str(folder / "out.tsv")]
    read = []
    times = {"`restore` command": seconds(lambda: subprocess.run(command, check=True, capture_output=True))}
    times["`restore_table`"] = seconds(lambda: ab.restore_table(table))
    times["`io.read_airr`"] = seconds(lambda: read.append(ab.io.read_airr(path)))
    for name in ("pp.restore", "get.restoration", "tl.mutations", "tl.embed"):
        module, function = name.split(".")
        wanted = name != "tl.embed" or len(table) <= MOST_EMBEDDED
        times[f"`{name}`"] = seconds(lambda m=module, f=function: getattr(getattr(ab, m), f)(read[0])) if wanted else ""
    return times | {"`io.write_airr`": seconds(lambda: ab.io.write_airr(read[0], folder / "written.tsv"))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reads", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 100_000])
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="anndata")
    reads = pl.read_parquet(arguments.reads)["sequence_nt"]
    with tempfile.TemporaryDirectory() as scratch:
        measure(make_table(reads, 20), Path(scratch))  # Imports are paid for once.
        columns = [measure(make_table(reads, count), Path(scratch)) for count in arguments.rows]
    print("| Seconds |", " | ".join(f"{count:,} rows" for count in arguments.rows), "|\n|---|" + "---|" * len(columns))
    for step in columns[0]:
        print(f"| {step} |", " | ".join(column[step] for column in columns), "|")
