"""From input files to one output: the work of the `restore` and `embed` commands."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from ablang_airr import inputs as reading
from ablang_airr.analysis.embedding import Method
from ablang_airr.bars import progress_bars
from ablang_airr.errors import InputError
from ablang_airr.model.loading import ModelLike, load_model
from ablang_airr.paths import OBJECT_SUFFIXES, check_inputs, check_output, is_object
from ablang_airr.pipeline import Restoration, keeps_restoration
from ablang_airr.progress import Progress
from ablang_airr.record import EMBEDDING_KEY, RESTORE_KEY, Record
from ablang_airr.report.sample import Sample
from ablang_airr.restore.options import SHARD_ROWS, Options
from ablang_airr.shards import to_parquet
from ablang_airr.shards.workers import Workers, dask_workers, this_process
from ablang_airr.tables import sidecar, write

if TYPE_CHECKING:
    from distributed import Client

    from ablang_airr.cells.repertoire import Repertoire

Location: TypeAlias = str | PathLike[str]
Watch = Callable[[pl.DataFrame], None]


@dataclass
class _Run:
    """What both jobs start from. `summary` is theirs to fill, and `watch` must see every restored row."""

    inputs: list[Path]
    output: Path
    workers: Workers
    progress: Progress
    watch: Watch | None
    summary: Record


@contextmanager
def _run(
    inputs: Location | Sequence[Location],
    output: Location,
    suffixes: tuple[str, ...],
    model: tuple[ModelLike, str, str],
    options: Options,
    client: "Client | str | None",
    report: Location | None,
    summary: Location | None,
) -> Iterator[_Run]:
    paths = [Path(path).expanduser() for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    target = Path(output).expanduser()
    check_inputs(paths)
    check_output(target, suffixes, paths, sharded=client is not None)
    page, listing = (Path(path).expanduser() if path else None for path in (report, summary))
    for path, allowed in ((page, (".html", ".htm")), (listing, (".json",))):
        if path:
            check_output(path, allowed, [*paths, *map(sidecar.record_path, (*paths, target)), target])

    sample, (name, device, precision) = Sample(), model
    with (
        this_process(load_model(name, device=device, precision=precision))
        if client is None
        else dask_workers(client, name, device, precision) as workers,
        progress_bars() as progress,
    ):
        run = _Run(paths, target, workers, progress, sample.add if page else None, {})
        run.summary |= {"inputs": list(map(str, paths)), "output": str(target)}
        yield run
    if page:
        from ablang_airr.report.page import write_report  # matplotlib is slow to import.

        write_report(page, run.summary, sample, options.germlines)
    if listing:
        sidecar.write_json(run.summary, listing)


def _write_object(run: _Run, repertoire: "Repertoire") -> None:
    from ablang_airr.cells.files import write_object

    write_object(repertoire, run.output)
    if run.watch:
        run.watch(repertoire.table_to_plot())


def _restore_object(run: _Run, repertoire: "Repertoire", options: Options) -> None:
    from ablang_airr.cells.jobs import restore_repertoire

    restored = restore_repertoire(repertoire, run.workers.model(), options, run.progress)
    restored.store(repertoire)
    run.summary[RESTORE_KEY] = restored.record


def _stream_to_table(run: _Run, options: Options, strict_airr: bool) -> None:
    restoration = Restoration(run.workers.model(), options, run.progress)
    read = reading.Input.standard_blocks if strict_airr else reading.Input.blocks

    def restored() -> Iterable[pl.DataFrame]:
        blocks = (block for source in reading.for_table(run.inputs) for block in read(source, options.donor))
        for block, added in restoration.run(blocks):
            yield (block := block.with_columns(added))
            if run.watch:
                run.watch(block)

    write.write_table(restored(), run.output, restoration.record)
    run.summary[RESTORE_KEY] = restoration.record


def restore_files(
    inputs: Location | Sequence[Location],
    output: Location,
    *,
    model: ModelLike = "compact",
    device: str = "auto",
    precision: str = "auto",
    strict_airr: bool = False,
    client: "Client | str | None" = None,
    shard_rows: int = SHARD_ROWS,
    report: Location | None = None,
    summary: Location | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Restore files into one, as `ablang-airr restore` does. From table to table, rows stream.

    Parameters
    ----------
    inputs
        Tables, OAS units, FASTA, Parquet, h5ad or h5mu.
    output
        Ends in `.tsv`, `.tsv.gz`, `.parquet`, `.h5ad`, `.h5mu` or `.zarr`. With a client, a `.parquet` folder.
    model, device, precision
        See :func:`ablang_airr.load_model`.
    strict_airr
        Rename and respell the input's columns, to make valid AIRR.
    client
        A Dask client or scheduler address, whose workers see the same files. A rerun skips finished shards.
    shard_rows
        With a client, the most rows in a shard.
    report
        Where to write a quality report, as one HTML file.
    summary
        Where to write the returned summary, as JSON.
    options
        Those of :func:`ablang_airr.pp.restore`, from `evidence` to `replace`.

    Returns
    -------
    The summary: `inputs`, `output`, the restoration's record under `restore`, and with a client the count of `shards`.
    """
    chosen = Options(**options)
    suffixes = (*write.TABLE_SUFFIXES, *OBJECT_SUFFIXES) if client is None else (".parquet",)
    with _run(inputs, output, suffixes, (model, device, precision), chosen, client, report, summary) as run:
        if client is not None:
            run.summary |= to_parquet.restore(
                run.inputs, run.output, chosen, strict_airr, shard_rows, run.workers, run.progress, run.watch
            )
        elif is_object(run.output):
            _restore_object(run, repertoire := reading.repertoire_of(run.inputs, chosen.donor), chosen)
            _write_object(run, repertoire)
        else:
            _stream_to_table(run, chosen, strict_airr)
    return run.summary


def embed_files(
    inputs: Location | Sequence[Location],
    output: Location,
    *,
    model: ModelLike = "compact",
    device: str = "auto",
    precision: str = "auto",
    chains: str = "both",
    pooling: str = "mean",
    relative: bool = False,
    client: "Client | str | None" = None,
    shard_rows: int = SHARD_ROWS,
    report: Location | None = None,
    summary: Location | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Restore and embed files, as `ablang-airr embed` does. From tables to Zarr, rows stream.

    Chains that are restored already stay so, unless a restoration option is given. The arguments not listed here are
    those of :func:`ablang_airr.restore_files`.

    Parameters
    ----------
    output
        Ends in `.h5ad`, `.h5mu` or `.zarr`. With a client, in `.zarr`.
    chains, pooling, relative
        See :func:`ablang_airr.tl.embed`.

    Returns
    -------
    The summary, with the embedding's record under `X_ablang`. It lacks `restore` if nothing had to be restored.
    """
    from ablang_airr.cells.jobs import embed_repertoire
    from ablang_airr.shards import to_zarr

    chosen, method = Options(**options), Method(chains, pooling, relative)
    suffixes = OBJECT_SUFFIXES if client is None else (".zarr",)
    with _run(inputs, output, suffixes, (model, device, precision), chosen, client, report, summary) as run:
        objects = [path for path in run.inputs if is_object(path)]
        if objects and client is not None:
            raise InputError(f"{objects[0]}: only tables are spread over workers; write it as one with io.write_airr")
        if not objects and run.output.suffix.lower() == ".zarr":
            run.summary |= to_zarr.embed(
                run.inputs, run.output, chosen, method, shard_rows, run.workers, run.progress, run.watch
            )
        else:
            repertoire = reading.repertoire_of(run.inputs, chosen.donor)
            if not keeps_restoration(chosen, repertoire.record(RESTORE_KEY)):
                _restore_object(run, repertoire, chosen)
            embedded = embed_repertoire(repertoire, run.workers.model(), method, chosen.germlines, run.progress)
            embedded.store(repertoire, EMBEDDING_KEY)
            run.summary |= {RESTORE_KEY: embedded.restored.record} if embedded.restored else {}
            run.summary[EMBEDDING_KEY] = embedded.record
            _write_object(run, repertoire)
    return run.summary
