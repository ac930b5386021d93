"""Embed shards of cells, and lay them end to end in one AnnData store."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ablang_airr.analysis import choice
from ablang_airr.analysis.embedding import Method, embed_cells, embedding_record
from ablang_airr.cells import convert
from ablang_airr.cells.growing import growing_store
from ablang_airr.domain.reference import RELEASE, load_reference, require_same_germlines
from ablang_airr.inputs import for_cells
from ablang_airr.model.engine import Model
from ablang_airr.progress import Progress
from ablang_airr.record import EMBEDDING_KEY, RESTORE_KEY, UNS_KEY, Record
from ablang_airr.restore.options import Options
from ablang_airr.shards.folder import digest, load_frame, save_array, save_frame, work_folder
from ablang_airr.shards.restore import restore_shards
from ablang_airr.shards.split import conform, split
from ablang_airr.shards.workers import Workers
from ablang_airr.tables.frames import obs_columns
from ablang_airr.tables.write import read_record
from ablang_airr.version import __version__


@dataclass(frozen=True)
class _Cells:
    """The cells whose first row lies in one shard. Their other rows may lie in later ones."""

    pieces: list[tuple[Path, np.ndarray]]
    order: np.ndarray
    counts: np.ndarray

    def chains(self, specimen: pl.DataFrame, columns: frozenset[str] | None = None) -> pl.DataFrame:
        specimen = specimen.select(name for name in specimen.columns if columns is None or name in columns)
        return pl.concat(conform(load_frame(path, columns)[rows], specimen) for path, rows in self.pieces)[self.order]


def _by_shard(cells: convert.Gathered, paths: list[Path], sizes: list[int]) -> Iterator[tuple[_Cells, np.ndarray]]:
    """Yield each shard's cells, with their rows' places in the whole input."""
    starts, offsets = np.cumsum([0, *sizes]), np.concatenate([[0], np.cumsum(cells.counts)])
    edges = np.searchsorted(cells.order[offsets[:-1]], starts)
    for index, (first, last) in enumerate(zip(edges, edges[1:], strict=False)):
        rows = cells.order[offsets[first] : offsets[last]]
        ascending = np.sort(rows)
        holder = np.searchsorted(starts, ascending, "right") - 1
        holders = np.unique(holder) if len(rows) else [index]
        pieces = [(paths[each], (ascending[holder == each] - starts[each]).astype(np.uint32)) for each in holders]
        yield _Cells(pieces, np.searchsorted(ascending, rows).astype(np.uint32), cells.counts[first:last]), rows


def _embed(
    cells: _Cells,
    specimen: pl.DataFrame,
    model: Callable[[], Model],
    method: Method,
    germlines: Path | None,
    folder: Path,
) -> tuple[Path, bool, dict[str, str]]:
    """Return where the cells' `obs` is, with their vectors beside it; whether it was there already; and the model."""
    table, reference = cells.chains(specimen, choice.FIELDS), load_reference(germlines if method.relative else None)
    cell, described = np.repeat(np.arange(len(cells.counts)), cells.counts), model().describe()
    key = digest(table.with_columns(cell=cell), described, vars(method), reference.release, __version__)
    if not (skipped := (path := folder / f"{key}.parquet").exists() and path.with_suffix(".npy").exists()):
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
        labels = (convert.cell_labels(conform(load_frame(path), shards.specimen), options.donor) for path in paths)
        gathered = convert.gather(pl.concat(labels))
        if (keep := options == Options()) and all(shard.is_restored for shard in shards.shards):
            restoration = read_record(inputs[0]) if len(inputs) == 1 else None
        else:
            parts = restore_shards(shards, folder, options, workers, progress, keep_restored=keep)
            paths, restoration = parts.paths, summary.setdefault(RESTORE_KEY, parts.record)
        if method.relative:
            require_same_germlines(restoration, options.germlines)

        groups = list(_by_shard(gathered, paths, [shard.n_rows for shard in shards.shards]))
        germlines = Path(options.germlines).expanduser().absolute() if options.germlines else None
        tasks = [(cells, shards.specimen, workers.model, method, germlines, folder.finished) for cells, _ in groups]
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
