"""Time ablang_airr beside `ablang`, `ablang2`, immunum and scirpy, in one run, on distinct real chains.

    python benchmarks/speed.py CORPUS --full FOLDER [--trained FOLDER] [--airr FILE] [--device cuda]

CORPUS holds `train.parquet` and `valid.parquet` (`sequence_aa`, `chain`) and `valid_reads.parquet` (`sequence_nt`).
Each FOLDER has a `heavy` checkpoint in the published layout. Needs Linux or macOS and the `test` extra; `ablang`'s
aligned restoration also needs `anarci` and HMMER.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jobs
import numpy as np
import polars as pl
from inputs import annotated_table, distinct_chains, reads_table

Row = tuple[str, int, jobs.Timing]
GPU_FACTOR, GFLOP_PER_CHAIN = 100, 21


def table(title: str, rows: Iterator[Row]) -> None:
    """Print rates, and their ratios to the first row's."""
    print(f"\n| {title} | Items | Seconds | Per second | Times the first | Peak GB |\n|---|---|---|---|---|---|")
    first = None
    for label, count, timing in rows:
        rate = count / timing.seconds
        first = first or rate
        figures = (f"{value:,.2f}" for value in (timing.seconds, rate, rate / first, timing.gigabytes))
        print(f"| {label} | {count:,} |", " | ".join(figures), "|", flush=True)


class Benchmark:
    """Each public method prints one table."""

    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch
        self.factor = 1 if arguments.device == "cpu" else GPU_FACTOR
        self.train, self.reads = arguments.corpus / "train.parquet", arguments.corpus / "valid_reads.parquet"

    def _row(self, label: str, job: Callable, items: list, **settings: object) -> Row:
        return (
            label,
            len(items),
            jobs.time_job(job, items, min(4 * self.factor, len(items) // 8), self.scratch, **settings),
        )

    def _file_row(self, label: str, job: Callable, rows: pl.DataFrame, **settings: object) -> Row:
        paths = [self._file(rows.head(1000), "few"), self._file(rows, "all")]
        return label, len(rows), jobs.time_job(job, paths, 1, self.scratch, **settings)

    def _file(self, rows: pl.DataFrame, name: str) -> Path:
        rows.write_csv(path := self.scratch / f"{name}.tsv", separator="\t")
        return path

    def _command(self, command: str, rows: pl.DataFrame, output: str) -> jobs.Timing:
        options = ("-o", self.scratch / output, "--device", self.arguments.device)
        return jobs.run("-m", "ablang_airr", command, self._file(rows, "all"), *options)

    def embedding(self) -> None:
        def rows() -> Iterator[Row]:
            row = partial(self._row, folder=self.arguments.full, device=self.arguments.device)
            chains = distinct_chains(self.train, 400 * self.factor, "heavy")
            yield row("`ablang`", jobs.ablang_package, chains[: len(chains) // 4], mode="seqcoding")
            yield row("float32", jobs.seq_codings, chains[: len(chains) // 2], precision="float32")
            yield (default := row("default precision", jobs.seq_codings, chains))
            yield row("int8", jobs.seq_codings, chains, precision="int8")
            yield row("default precision, each chain five times", jobs.seq_codings, chains[: len(chains) // 2] * 5)
            many = pl.DataFrame({"sequence_aa": distinct_chains(self.train, 20_000, "heavy")})
            yield "the whole `embed` command, `compact`", len(many), self._command("embed", many, "out.h5ad")
            print(f"\nDefault precision: {default[1] / default[2].seconds * GFLOP_PER_CHAIN / 1000:.2f} TFLOP/s.")

        table("Seq-codings", rows())

    def precision(self) -> None:
        """Compare lower precisions with float32, and float32 with `ablang`."""
        from sklearn.neighbors import kneighbors_graph

        import ablang_airr as ab

        chains, device = distinct_chains(self.arguments.corpus / "valid.parquet", 1000, "heavy"), self.arguments.device
        print("\n| Weights | Precision | Least cosine | Mean cosine | Of 15 neighbours kept |\n|---|---|---|---|---|")
        for name in filter(None, (self.arguments.trained, "compact")):
            exact = ab.load_model(name, device=device, precision="float32").seq_codings(chains).astype(float)
            for precision in ("auto", "int8"):
                quick = (
                    (model := ab.load_model(name, device=device, precision=precision)).seq_codings(chains).astype(float)
                )
                cosines = (exact * quick).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(quick, axis=1)
                kept = kneighbors_graph(exact, 15).multiply(kneighbors_graph(quick, 15)).sum() / (15 * len(chains))
                print(f"| {model.name} | {model.precision} | {cosines.min():.6f} | {cosines.mean():.6f} | {kept:.1%} |")
        theirs = jobs.ablang_package(self.arguments.full, device, mode="seqcoding")(chains[:10])
        ours = jobs.seq_codings(self.arguments.full, device, "float32")(chains[:10])
        print(f"\nfloat32 differs from `ablang` by at most {np.abs(ours - theirs).max():.1e}.")

    def restoration(self) -> None:
        row = partial(self._row, folder=self.arguments.full, device=self.arguments.device)
        chains = distinct_chains(self.train, 600 * self.factor, "heavy")
        cuts = np.random.default_rng(0).integers(1, 16, len(chains))
        chains = [chain[cut:] for chain, cut in zip(chains, cuts, strict=True)]
        theirs = row(
            "`ablang`, `align=True`", jobs.ablang_package, chains[: len(chains) // 40], mode="restore", align=True
        )
        table("Restoring 1-15 missing residues", iter([theirs, row("`restore_table`", jobs.restore, chains)]))

    def paired(self) -> None:
        """Use AbLang2's published sizes with random weights."""
        import torch
        from ablang2.models.ablang2.ablang import AbLang

        sizes = {"vocab_size": 26, "hidden_embed_size": 480, "n_attn_heads": 20, "n_encoder_blocks": 12}
        sizes |= {"mask_tkn": 23, "layer_norm_eps": 1e-12, "a_fn": "swiglu"}
        (folder := self.scratch / "ABLANG-paired").mkdir()
        torch.manual_seed(0)
        torch.save(AbLang(**sizes, padding_tkn=21).state_dict(), folder / "model.pt")
        (folder / "hparams.json").write_text(json.dumps(sizes | {"pad_tkn": 21}))
        sides = (distinct_chains(self.train, 200 * self.factor, chain) for chain in ("heavy", "light"))
        pairs, device = list(map(list, zip(*sides, strict=True))), self.arguments.device
        row = partial(self._row, folder=folder, device=device)
        rows = [row("`ablang2`", jobs.ablang2_package, pairs[: len(pairs) // 4])]
        rows.append(row("float32", jobs.seq_codings, pairs[: len(pairs) // 4], chain="paired", precision="float32"))
        table("Paired seq-codings", iter([*rows, row("default precision", jobs.seq_codings, pairs, chain="paired")]))
        ours = jobs.seq_codings(folder, device, "float32", "paired")(pairs[:8])
        difference = np.abs(ours - jobs.ablang2_package(str(folder), device)(pairs[:8])).max()
        print(f"\nfloat32 differs from `ablang2` by at most {difference:.1e}.")

    def numbering(self) -> None:
        import ablang_airr as ab

        # A few of the corpus's chains lack a residue, and would need the model.
        drawn = ab.restore_table(distinct_chains(self.train, 101_000), evidence=["germline"])
        chains = drawn["sequence"][drawn["restore_status"] == "complete"].tolist()[:100_000]
        rows = pl.DataFrame({"sequence_aa": chains})
        timed = [
            self._row("our domain search alone", jobs.own_search, chains),
            self._row("immunum's numbering alone, one thread", jobs.immunum_numbering, chains),
            self._file_row("`restore_files`", jobs.restore_file, rows, output=self.scratch / "out.tsv"),
            ("the whole `restore` command", len(rows), self._command("restore", rows, "out.tsv")),
        ]
        table("Whole chains", iter(timed))

    def reading(self) -> None:
        for path in self.arguments.airr:
            rows = annotated_table(path, 100_000)
            timed = (
                self._file_row(f"`{p}.io.read_airr`", jobs.read_airr, rows, package=p)
                for p in ("scirpy", "ablang_airr")
            )
            table(f"Reading {rows.width} columns", timed)

    def start(self) -> None:
        timings = {
            "`--help`": jobs.run("-m", "ablang_airr", "--help"),
            "`import ablang_airr`": jobs.run("-c", "import ablang_airr"),
            "`restore`, 100 rows": self._command("restore", reads_table(self.reads, 100, 0.5), "out.tsv"),
        }
        print(
            "\n| Whole process | Seconds |\n|---|---|",
            *(f"| {k} | {t.seconds:.2f} |" for k, t in timings.items()),
            sep="\n",
        )

    def million(self) -> None:
        rows = reads_table(self.reads, 1_000_000, 0.05)
        table("One donor, a twentieth cut", iter([("`restore`", len(rows), self._command("restore", rows, "out.tsv"))]))


if __name__ == "__main__":
    tables = [name for name in vars(Benchmark) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--full", type=Path, required=True, help="a checkpoint of AbLang's size")
    parser.add_argument("--trained", type=Path, help="a checkpoint with trained weights, for the loss of precision")
    parser.add_argument("--airr", type=Path, nargs="*", default=[], help="single-cell AIRR files, to be repeated")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.only:
            getattr(Benchmark(arguments, Path(scratch)), name)()
