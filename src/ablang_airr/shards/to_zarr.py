"""Embed shards of cells, and lay them end to end in one AnnData store."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from ablang_airr.analysis import choice
from ablang_airr.analysis.embedding import Method, embed_cells, embedding_record
from ablang_airr.cells import convert
from ablang_airr.cells.growing import growing_store
from ablang_airr.domain.reference import RELEASE, load_reference, reference_of
from ablang_airr.inputs import for_cells
from ablang_airr.model.engine import Model
from ablang_airr.pipeline import keeps_restoration
from ablang_airr.progress import Progress
from ablang_airr.record import EMBEDDING_KEY, RESTORE_KEY, UNS_KEY, Record
from ablang_airr.restore.options import Options
from ablang_airr.shards.folder import digest, is_whole, load_frame, save_array, save_frame, work_folder
from ablang_airr.shards.regroup import Cells, group_cells
from ablang_airr.shards.restore import restore_shards
from ablang_airr.shards.split import split
from ablang_airr.shards.workers import Workers
from ablang_airr.tables.frames import obs_columns
from ablang_airr.tables.sidecar import read_record
from ablang_airr.version import __version__


def _embed(
    cells: Cells,
    specimen: pl.DataFrame,
    model: Callable[[], Model],
    method: Method,
    germlines: str | PathLike[str] | None,
    folder: Path,
) -> tuple[Path, bool, dict[str, str]]:
    """Return where the cells' `obs` is, with their vectors beside it; whether it was there already; and the model."""
    table, reference = cells.chains(specimen, choice.FIELDS), load_reference(germlines)
    cell, described = np.repeat(np.arange(len(cells.counts)), cells.counts), model().describe()
    key = digest(table.with_columns(cell=cell), described, vars(method), reference.release, __version__)
    if not (skipped := is_whole(path := folder / f"{key}.parquet") and path.with_suffix(".npy").exists()):
        embedding = embed_cells(table, cell, len(cells.counts), model(), method, reference)
        save_array(embedding.vectors, path.with_suffix(".npy"))
        save_frame(embedding.obs, path)
    return path, skipped, described


def embed(
    inputs: Sequence[Path],
    output: Path,
    options: Options,
    method: Method,
    shard_rows: int,
    workers: Workers,
    progress: Progress,
    watch: Callable[[pl.DataFrame], None] | None,
) -> Record:
    """Write the store, and return the run's summary. Only the cells' labels are ever all in memory."""
    with work_folder(output, workers) as folder:
        shards = split(for_cells(inputs), folder, options.donor, shard_rows, "cells", workers, progress)
        paths, summary = [shard.path for shard in shards.shards], Record()
        labels = (convert.cell_labels(shard.load(shards.specimen), options.donor) for shard in shards.shards)
        gathered = convert.gather(pl.concat(labels))
        was_restored = "restore_status" in shards.specimen.columns
        restoration = read_record(inputs[0]) if was_restored and len(inputs) == 1 else None
        keep = keeps_restoration(options, restoration)
        if not (keep and was_restored and all(shard.is_restored for shard in shards.shards)):
            parts = restore_shards(shards, folder, options, workers, progress, keep_restored=keep)
            paths, restoration = parts.paths, summary.setdefault(RESTORE_KEY, parts.record)
        if method.relative:
            reference_of(restoration, options.germlines)

        groups = group_cells(gathered, paths, [shard.n_rows for shard in shards.shards], folder, workers, progress)
        settings = (shards.specimen, workers.model, method, options.from_anywhere().germlines, folder.finished)
        tasks = [(cells, *settings) for cells, _ in groups]
        results, skipped, models = zip(*workers.map("Embedding shards", _embed, tasks, progress), strict=True)

        obs, release = pl.concat(map(load_frame, results)), (restoration or {}).get("germline_release", RELEASE)
        summary[EMBEDDING_KEY] = embedding_record(models[0], release, method, obs)
        skeleton = convert.without_chains(gathered.obs.assign(**obs_columns(obs)))
        skeleton.uns[UNS_KEY] = ({RESTORE_KEY: restoration} if restoration else {}) | summary
        advance = progress("Writing shards", len(groups))
        with growing_store(skeleton, output) as store:
            for (cells, rows), result in zip(groups, results, strict=True):
                table = cells.chains(shards.specimen)
                store.append_chains(
                    "airr", convert.chain_fields(table, None if gathered.in_order else rows), cells.counts
                )
                store.append_vectors(EMBEDDING_KEY, np.load(result.with_suffix(".npy")))
                if watch:
                    watch(table)
                advance(1)
        folder.clean([*paths, *results, *(path.with_suffix(".npy") for path in results)])
    return summary | ({"shards": {"total": len(results), "skipped": sum(skipped)}} if workers.client else {})
