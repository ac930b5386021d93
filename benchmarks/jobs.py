"""The timed jobs of `speed.py`. Each runs in a process of its own, so that its peak memory is its own.

A job prepares, and returns the work to be timed. That is first called on a few items, to warm it up,
and then on all of them in three rounds, of which the median counts.
"""

import gc
import json
import os
import statistics
import subprocess
import sys
import timeit
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 3
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
# A process's peak memory starts from its parent's, so the parent must be small.
LAUNCHER = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
Work = Callable[[list], object]


def ablang_package(folder: str, device: str, **call: object) -> Work:
    """Run the `ablang` package as its README does."""
    import ablang

    upstream = ablang.pretrained("heavy", model_folder=f"{folder}/heavy", ncpu=os.cpu_count(), device=device)
    upstream.freeze()
    return lambda chains: upstream(chains, **call)


def ablang2_package(folder: str, device: str) -> Work:
    """Embed with the `ablang2` package."""
    import ablang2

    upstream = ablang2.pretrained(folder, ncpu=os.cpu_count(), device=device)
    return lambda pairs: upstream(pairs, mode="seqcoding")


def seq_codings(folder: str, device: str, precision: str = "auto", chain: str = "heavy") -> Work:
    """Embed with ours."""
    import ablang_airr as ab

    model = ab.load_model(folder, device=device, precision=precision)
    return lambda chains: model.seq_codings(chains, chain)


def restore(folder: str, device: str) -> Work:
    """Restore plain strings."""
    import ablang_airr as ab

    model = ab.load_model(folder, device=device)
    return lambda chains: ab.restore_table(chains, model=model)


def restore_file(output: str) -> Work:
    """Restore from file to file."""
    import ablang_airr as ab

    return lambda paths: ab.restore_files(paths[-1], output, device="cpu")


def own_search() -> Work:
    """Find and number domains, and do nothing else."""
    import polars as pl

    from ablang_airr.domain import find, reference, sources
    from ablang_airr.pipeline import in_blocks

    genes, text, allowance = reference.load_reference(), pl.col("text"), pl.lit(sources.STATED)
    return lambda chains: [
        len(find.search(genes, b, text, allowance)) for b in in_blocks(pl.DataFrame({"text": chains}))
    ]


def immunum_numbering() -> Work:
    """Number with the fastest open library that we know."""
    import immunum

    annotator = immunum.Annotator(["H", "K", "L"], "imgt")
    return lambda chains: [bool(annotator.number(chain)) for chain in chains]


def read_airr(package: str) -> Work:
    """Read a table into AnnData."""
    read = __import__(package).io.read_airr
    return lambda paths: read(paths[-1])


@dataclass(frozen=True)
class Timing:
    """What a process took."""

    seconds: float
    gigabytes: float
    output: str


def run(*command: object) -> Timing:
    """Time a whole Python process."""
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    *output, seconds, peak = done.stdout.split()
    return Timing(float(seconds), int(peak) * BYTES_PER_RSS_UNIT / 1e9, " ".join(output))


def time_job(job: Callable[..., Work], items: list, n_warming: int, scratch: Path, **settings: object) -> Timing:
    """Time a job's work on all the items."""
    (scratch / "job.json").write_text(json.dumps([job.__name__, items, n_warming, settings], default=str))
    whole = run(__file__, scratch / "job.json")
    return Timing(float(whole.output.split()[-1]), whole.gigabytes, "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, items, n_warming, settings = json.loads(Path(sys.argv[1]).read_text())
    work = globals()[name](**settings)
    work(items[:n_warming])
    print(
        statistics.median(
            timeit.repeat(lambda: work(items), "gc.enable()", number=1, repeat=ROUNDS, globals={"gc": gc})
        )
    )
