"""Time every feature through each interface, on small and large tables.

    python benchmarks/scale.py READS.parquet [--rows 100 10000 1000000]

READS has real chains' `sequence_nt` and `chain`; see `inputs.reads_table`. One row in twenty loses its start. A feature
is left out at the sizes where the model's cost forbids it.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import distributed
import jobs
import matplotlib.pyplot as plt
import numpy as np
from inputs import reads_table

import ablang_airr as ab

ANY = 10**9
Step = tuple[str, int, Callable[[], object]]
"""A label, the most rows that it is run on, and the work."""


def steps(reads: Path, count: int, folder: Path, client: distributed.Client) -> Iterator[Step]:
    """Yield the work, in an order in which each step has what it needs."""
    (table := reads_table(reads, count, 0.05)).write_csv(path := folder / "in.tsv", separator="\t")
    model, read, shard_rows = ab.load_model(), [], min(max(count // 8, 50), 32_768)

    def command(name: str, output: str, *more: object) -> Callable[[], object]:
        return lambda: jobs.run("-m", "ablang_airr", name, path, "-o", folder / f"{count}_{output}", *more)

    def on_cells(function: Callable, **options: object) -> Callable[[], object]:
        return lambda: function(read[0], **options)

    def drawn(function: Callable, **options: object) -> Callable[[], object]:
        return lambda: (function(read[0], **options).figure.canvas.draw(), plt.close("all"))

    spread = ("--scheduler", client.scheduler.address, "--shard-rows", shard_rows)
    yield "`restore` command", 100_000, command("restore", "out.tsv")
    yield "with `--report`", 100_000, command("restore", "out.tsv", "--report", folder / "report.html")
    yield "with `--scheduler`, two workers", ANY, command("restore", "out.parquet", *spread)
    yield "the same again", ANY, command("restore", "out.parquet", *spread)
    yield "`embed` command, to h5ad", 10_000, command("embed", "out.h5ad")
    yield "to Zarr", 100_000, command("embed", "out.zarr")
    yield "to Zarr, two workers", 100_000, command("embed", "spread.zarr", *spread)
    yield "`restore_table`", 100_000, lambda: ab.restore_table(table)
    yield "`io.read_airr`", ANY, lambda: read.append(ab.io.read_airr(path))
    yield "`pp.restore`", ANY, on_cells(ab.pp.restore)
    yield "`io.write_airr`", ANY, on_cells(ab.io.write_airr, filename=folder / "written.tsv")
    yield "`get.restoration`", ANY, on_cells(ab.get.restoration)
    yield "`tl.mutations`", ANY, on_cells(ab.tl.mutations)
    yield "`pl.missing`", ANY, drawn(ab.pl.missing)
    yield "`pl.agreement`", ANY, drawn(ab.pl.agreement)
    yield "`pl.chain`", ANY, drawn(ab.pl.chain, cell=0)
    yield "`pl.logo`", ANY, drawn(ab.pl.logo, cell=0)
    yield "`tl.embed`", 10_000, on_cells(ab.tl.embed)
    yield "`tl.query`, among its own cells", 10_000, on_cells(ab.tl.query)
    yield '`tl.embed(pooling="cdr3")`', 10_000, on_cells(ab.tl.embed, pooling="cdr3")
    yield "`tl.embed(relative=True)`", 10_000, on_cells(ab.tl.embed, relative=True)
    yield "`get.res_codings`", 10_000, on_cells(ab.get.res_codings)
    for method, most in (("one_pass", 10_000), ("fast_pll", 1000), ("pll", 100)):
        yield f'`tl.score(method="{method}")`', most, on_cells(ab.tl.score, method=method)
    if count <= 10_000:
        chains = [chain["sequence_aa_restored"] for cell in read[0].obsm["airr"].to_list() for chain in cell]
        yield "`model.seq_codings`", count, lambda: model.seq_codings([chain for chain in chains if chain])
        yield "`suggest_mutations`, one chain", 100, lambda: ab.suggest_mutations(chains[0])


def large_query(reads: str) -> jobs.Work:
    """Search 100,000 cells against as many. Their vectors are 2,000 real ones plus noise, to save time."""
    ab.tl.embed(few := ab.io.read_airr(reads_table(Path(reads), 4000, 0)))
    ab.pp.restore(cells := ab.io.read_airr(reads_table(Path(reads), 200_000, 0)), evidence=["germline"])
    rows, rng = np.arange(cells.n_obs) % few.n_obs, np.random.default_rng(0)
    cells.obs = few.obs.iloc[rows].set_axis(cells.obs_names)
    for sample in (samples := [cells, cells.copy()]):
        sample.obsm["X_ablang"] = (
            few.obsm["X_ablang"][rows] + rng.random((len(rows), few.obsm["X_ablang"].shape[1]), np.float32) / 10
        )
    return lambda _: ab.tl.query(*samples)


def measure(work: Iterator[Step], count: int) -> dict[str, str]:
    """Return the seconds that each step takes, and a command's peak memory."""
    figures = {}
    for label, most, step in work:
        if count <= most:
            started = time.perf_counter()
            result = step()
            figures[label] = f"{time.perf_counter() - started:.2f}"
            figures[label] += f" ({result.gigabytes:.1f} GB)" if isinstance(result, jobs.Timing) else ""
            print(f"{count:,} rows, {label}: {figures[label]}", file=sys.stderr)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reads", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1000, 10_000, 100_000, 1_000_000])
    parser.add_argument("--query", action="store_true", help="instead, time one large tl.query")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="anndata")
    if arguments.query:
        search, started = large_query(arguments.reads), time.perf_counter()
        search([])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * jobs.BYTES_PER_RSS_UNIT / 1e9
        print(
            f"100,000 cells against 100,000: {time.perf_counter() - started:.0f} s; the process peaked at {peak:.1f} GB"
        )
        raise SystemExit
    environment, _ = dict(os.environ), ab.load_model()  # torch counts its threads on import.
    workers = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with tempfile.TemporaryDirectory() as scratch, distributed.Client(**workers, set_as_default=False) as client:
        os.environ.clear()  # Starting workers limits the threads of every later process too.
        os.environ.update(environment)
        # The first, small round pays for the imports.
        columns = [measure(steps(arguments.reads, n, Path(scratch), client), n) for n in (2, *arguments.rows)]
    print("| Seconds |", " | ".join(f"{n:,} rows" for n in arguments.rows), "|\n|---|" + "---|" * len(arguments.rows))
    for label in columns[0]:
        print(f"| {label} |", " | ".join(column.get(label, "") for column in columns[1:]), "|")
