"""Time ablang_airr beside the `ablang` package, in one run, on distinct real heavy chains.

    python benchmarks/speed.py CHAINS.parquet MODEL_FOLDER

CHAINS has `sequence_aa` and `chain`. MODEL_FOLDER has a `heavy` checkpoint in the published layout. Each job runs in a
process of its own, so that its peak memory is its own. Needs Linux or macOS, and the `test` extra.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet

UPSTREAM_CHAINS, OUR_CHAINS, COMMAND_CHAINS, CUT = 100, 400, 20_000, 12
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def time_job(job: str, folder: Path, chains: list[str]) -> float:
    """Return a job's seconds, after loading the model and warming it up."""
    if job == "ablang":
        import ablang

        upstream = ablang.pretrained("heavy", model_folder=str(folder / "heavy"), ncpu=os.cpu_count())
        upstream.freeze()

        def work(sequences: list[str]) -> object:
            return upstream(sequences, mode="seqcoding")
    else:
        import ablang_airr as ab

        model = ab.load_model(folder, device="cpu", precision="float32" if job == "float32" else "auto")

        def work(sequences: list[str]) -> object:
            if job == "restore":
                return ab.restore_table([sequence[CUT:] for sequence in sequences], model=model)
            return model.seq_codings(sequences)

    work(chains[:4])
    started = time.perf_counter()
    work(chains)
    return time.perf_counter() - started


def run(command: list[object]) -> tuple[str, float, float]:
    """Return a Python process's output, wall seconds and peak gigabytes."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return output, time.perf_counter() - started, usage.ru_maxrss * BYTES_PER_RSS_UNIT / 1e9


def compare(corpus: Path, folder: Path, scratch: Path) -> None:
    """Print a Markdown table."""
    table = pyarrow.parquet.read_table(corpus, columns=["sequence_aa"], filters=[("chain", "=", "heavy")])
    chains = sorted(set(table["sequence_aa"].to_pylist()))
    random.Random(0).shuffle(chains)
    jobs = {
        "`ablang` seq-codings": ("ablang", chains[:UPSTREAM_CHAINS]),
        "seq-codings, float32": ("float32", chains[:OUR_CHAINS]),
        "seq-codings, default precision": ("default", chains[:OUR_CHAINS]),
        "the same, each chain five times": ("default", chains[:OUR_CHAINS] * 5),
        f"restoring, first {CUT} residues missing": ("restore", chains[:OUR_CHAINS]),
    }
    rows = []
    for label, (job, sequences) in jobs.items():
        (scratch / "chains.json").write_text(json.dumps(sequences))
        output, _, peak = run([__file__, scratch / "chains.json", folder, "--job", job])
        rows.append((label, len(sequences), float(output), peak))
    (scratch / "chains.tsv").write_text("\n".join(["sequence_aa", *chains[:COMMAND_CHAINS]]))
    _, seconds, peak = run(["-m", "ablang_airr", "embed", scratch / "chains.tsv", "-o", scratch / "out.h5ad"])
    rows.append(("the whole `embed` command, `compact`", len(chains[:COMMAND_CHAINS]), seconds, peak))

    print("| Work | Chains | Per second | Times `ablang` | Peak GB |\n|---|---|---|---|---|")
    for label, count, seconds, peak in rows:
        ratio = count / seconds / (rows[0][1] / rows[0][2])
        print(f"| {label} | {count:,} | {count / seconds:.1f} | {ratio:.1f} | {peak:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("chains", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        print(time_job(arguments.job, arguments.folder, json.loads(arguments.chains.read_text())))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(arguments.chains, arguments.folder, Path(scratch))
