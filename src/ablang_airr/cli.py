"""The `ablang-airr` command: options only. The work is in `_files` and `commands`."""

import os
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ablang_airr.errors import InputError
from ablang_airr.restore.options import EVIDENCE, SHARD_ROWS, Options
from ablang_airr.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Inputs = Annotated[list[Path], typer.Argument(metavar="IN...", help="Tables, OAS units, FASTA, Parquet, h5ad or h5mu.")]
ModelName = Annotated[str, typer.Option("--model", help="compact, ablang, ablang2, or a folder.")]
Precision = Annotated[str, typer.Option(help="auto, float32, bfloat16 or int8.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Processor threads.  [default: all cores]")]
Evidence = Annotated[str, typer.Option(help="The kinds of evidence to use, with commas.")]
Donor = Annotated[str | None, typer.Option(help="The column that names the donor.  [default: subject_id and the like]")]
Germlines = Annotated[Path | None, typer.Option(help="Nucleotide FASTA of V and J alleles, in place of the bundled.")]
TrimStart = Annotated[int, typer.Option(help="Treat this many residues at each read's start as missing (primers).")]
MinConfidence = Annotated[float, typer.Option(help="Leave residues with a lower probability as X.")]
Replace = Annotated[bool, typer.Option("--replace", help="Also write the restored domain to sequence_aa.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")]
ShardRows = Annotated[int, typer.Option(min=1, help="The most rows in a shard.")]
Report = Annotated[Path | None, typer.Option(help="Also write a quality report to this .html file.")]
Summary = Annotated[Path | None, typer.Option(help="Also write the summary to this .json file.")]
_ALL_EVIDENCE = ",".join(EVIDENCE)


def _limit_threads(threads: int | None) -> None:
    """Must run before torch, NumPy and Polars are imported."""
    if threads:
        os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), str(threads))


def _run_files(
    job: Callable[..., dict[str, Any]],
    inputs: list[Path],
    output: Path,
    options: Options,
    model: str,
    device: str,
    precision: str,
    **more: Any,
) -> None:
    from ablang_airr.commands.terminal import say
    from ablang_airr.summary import describe_run

    say(describe_run(job(inputs, output, model=model, device=device, precision=precision, **vars(options), **more)))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Restore and embed antibody chains with the AbLang language model."""


@app.command()
def restore(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help=".tsv, .tsv.gz, .parquet, .h5ad or .h5mu.")],
    model: ModelName = "compact",
    evidence: Evidence = _ALL_EVIDENCE,
    donor: Donor = None,
    germlines: Germlines = None,
    trim_start: TrimStart = 0,
    min_confidence: MinConfidence = 0.0,
    replace: Replace = False,
    strict_airr: Annotated[bool, typer.Option("--strict-airr", help="Rename and respell to make valid AIRR.")] = False,
    precision: Precision = "auto",
    device: Device = "auto",
    threads: Threads = None,
    report: Report = None,
    summary: Summary = None,
    scheduler: Scheduler = None,
    shard_rows: ShardRows = SHARD_ROWS,
) -> None:
    """Restore missing and ambiguous residues."""
    options = Options(evidence, donor, germlines, trim_start, min_confidence, replace)
    _limit_threads(threads)
    from ablang_airr._files import restore_files

    run = {"client": scheduler, "shard_rows": shard_rows, "report": report, "summary": summary}
    _run_files(restore_files, inputs, output, options, model, device, precision, strict_airr=strict_airr, **run)


@app.command()
def embed(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help=".h5ad, .h5mu or .zarr.")],
    model: ModelName = "compact",
    chains: Annotated[str, typer.Option(help="both, heavy or light.")] = "both",
    pooling: Annotated[str, typer.Option(help="mean, sum, cdr3, cdrs or framework.")] = "mean",
    relative: Annotated[bool, typer.Option("--relative", help="Subtract each chain's unmutated form.")] = False,
    evidence: Evidence = _ALL_EVIDENCE,
    donor: Donor = None,
    germlines: Germlines = None,
    trim_start: TrimStart = 0,
    min_confidence: MinConfidence = 0.0,
    replace: Replace = False,
    precision: Precision = "auto",
    device: Device = "auto",
    threads: Threads = None,
    report: Report = None,
    summary: Summary = None,
    scheduler: Scheduler = None,
    shard_rows: ShardRows = SHARD_ROWS,
) -> None:
    """Restore, then write one vector per cell to obsm["X_ablang"]."""
    options = Options(evidence, donor, germlines, trim_start, min_confidence, replace)
    _limit_threads(threads)
    from ablang_airr._files import embed_files

    run = {"client": scheduler, "shard_rows": shard_rows, "report": report, "summary": summary}
    method = {"chains": chains, "pooling": pooling, "relative": relative}
    _run_files(embed_files, inputs, output, options, model, device, precision, **method, **run)


@app.command()
def train(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model folder. A run saved there is resumed.")],
    chain: Annotated[str, typer.Option(help="heavy, light, or both (whichever the files hold).")] = "both",
    preset: Annotated[str, typer.Option(help="compact or paper.")] = "compact",
    start_from: Annotated[str | None, typer.Option("--from", help="A model to fine-tune: a name or a folder.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Updates in all.")] = None,
    epochs: Annotated[float | None, typer.Option(min=0.001, help="Passes over the data, in place of --steps.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Chains per update.")] = None,
    micro_batch: Annotated[int | None, typer.Option(min=1, help="Chains in memory at once, per process.")] = None,
    learning_rate: Annotated[float | None, typer.Option(min=0, help="The peak rate.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    validation_donor: Annotated[list[str] | None, typer.Option(help="Hold out this donor; may be repeated.")] = None,
    save_every: Annotated[int, typer.Option(min=1, help="Steps between validating and saving.")] = 250,
    compiled: Annotated[bool, typer.Option("--compile", help="Use torch.compile; needs a C++ compiler.")] = False,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Train a model from scratch, or fine-tune one."""
    _limit_threads(threads)
    from ablang_airr.commands.train import train_files

    sizes = {"steps": steps, "epochs": epochs, "batch_size": batch_size, "micro_batch": micro_batch}
    train_files(
        inputs,
        output,
        chain=chain,
        preset_name=preset,
        start_from=start_from,
        overrides=sizes | {"learning_rate": learning_rate, "seed": seed},
        validation_donors=validation_donor or (),
        device=device,
        compiled=compiled,
        save_every=save_every,
    )


@app.command()
def evaluate(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder, for tables and figures.")],
    model: ModelName = "compact",
    beside: Annotated[list[str] | None, typer.Option(help="Another model to compare with; may be repeated.")] = None,
    esm: Annotated[str | None, typer.Option(help="An ESM model, such as facebook/esm1b_t33_650M_UR50S.")] = None,
    cell_type: Annotated[
        str, typer.Option(help="The column of cell types; ablang_source for a file each.")
    ] = "cell_type",
    part: Annotated[str, typer.Option(help="claims (the paper's three), restoration (by evidence) or all.")] = "all",
    size: Annotated[int, typer.Option(min=30, help="Chains per measurement; some take up to four times this.")] = 1000,
    precision: Precision = "auto",
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Test the AbLang paper's claims, and restoration, on a file of whole chains."""
    _limit_threads(threads)
    from ablang_airr.commands.evaluate import evaluate_files
    from ablang_airr.model.loading import load_model

    loaded = load_model(model, device=device, precision=precision)
    evaluate_files(inputs, output, loaded, beside or (), esm, cell_type, part, size)


@app.command()
def models(
    fetch: Annotated[bool, typer.Option("--fetch", help="Get the published weights now.")] = False,
    source: Annotated[str | None, typer.Option(help="A mirror's URL, or a folder with the archives.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Compare with the values that the authors printed.")] = False,
    export: Annotated[Path | None, typer.Option(help="Write the model here, as the ablang package loads it.")] = None,
    model: Annotated[str | None, typer.Option(help="To fetch or check (ablang), or export (compact).")] = None,
) -> None:
    """List, fetch, check or export models."""
    from ablang_airr.commands import models as actions
    from ablang_airr.model import published

    if fetch or source:
        published.fetch(model if model in published.MODELS else "ablang", source)
    if check:
        actions.check(model or "ablang")
    if export:
        actions.export(model or "compact", export)
    if not (check or export):
        actions.list_models()


def main() -> None:
    """Run a command. A user's mistake ends in one line and exit status 1."""
    # Unwind on a scheduler's SIGTERM too, so that drafts are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if not sys.warnoptions:
        warnings.filterwarnings("ignore", module=r"(anndata|mudata|zarr)\b")
    try:
        app(prog_name="ablang-airr")
    except (InputError, OSError) as error:
        print("Error:", " ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(1)
