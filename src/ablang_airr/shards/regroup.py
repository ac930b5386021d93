"""From shards of rows to shards of cells. A cell goes with the shard of its first row."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.feather

from ablang_airr.atomic import atomic_path
from ablang_airr.cells.convert import Gathered
from ablang_airr.progress import Progress
from ablang_airr.shards.folder import Folder, load_frame
from ablang_airr.shards.split import conform
from ablang_airr.shards.workers import Workers

_MOST_FULL_READS = 3


def _rows_of(path: Path, rows: np.ndarray, columns: frozenset[str] | None) -> pl.DataFrame:
    if path.suffix == ".parquet":
        return load_frame(path, columns)[rows]
    mapped = pyarrow.feather.read_table(path, memory_map=True)
    return pl.DataFrame(
        mapped.select([name for name in mapped.column_names if not columns or name in columns]).take(rows)
    )


def _write_mappable(source: Path, target: Path) -> None:
    with atomic_path(target) as draft:
        table = load_frame(source).rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        pyarrow.feather.write_feather(table, draft, "uncompressed", chunksize=max(len(table), 1))


@dataclass(frozen=True)
class Cells:
    """Where some cells' rows lie."""

    pieces: list[tuple[Path, np.ndarray]]
    order: np.ndarray
    counts: np.ndarray

    def chains(self, specimen: pl.DataFrame, columns: frozenset[str] | None = None) -> pl.DataFrame:
        """Read the rows, cell by cell."""
        specimen = specimen.select(name for name in specimen.columns if columns is None or name in columns)
        pieces = pl.concat((_rows_of(path, rows, columns) for path, rows in self.pieces), how="diagonal_relaxed")
        return conform(pieces, specimen)[self.order]


def group_cells(
    cells: Gathered, paths: list[Path], sizes: list[int], folder: Folder, workers: Workers, progress: Progress
) -> list[tuple[Cells, np.ndarray]]:
    """Return each shard's cells, with their rows' places in the whole input."""
    starts, offsets = np.cumsum([0, *sizes]), np.concatenate([[0], np.cumsum(cells.counts)])
    edges, plans = np.searchsorted(cells.order[offsets[:-1]], starts), []
    for index, (first, last) in enumerate(zip(edges, edges[1:], strict=False)):
        rows = cells.order[offsets[first] : offsets[last]]
        ascending = np.sort(rows)
        cuts = np.searchsorted(ascending, starts)
        holders = np.flatnonzero(np.diff(cuts)).tolist() or [index]
        pieces = {each: (ascending[cuts[each] : cuts[each + 1]] - starts[each]).astype(np.uint32) for each in holders}
        plans.append((pieces, np.searchsorted(ascending, rows).astype(np.uint32), cells.counts[first:last], rows))

    # In a file sorted by anything but cell, every shard wants a few rows of every other.
    readers = Counter(index for pieces, *_ in plans for index in pieces)
    mapped = {index: folder.scratch / f"mapped-{index}.arrow" for index, n in readers.items() if n > _MOST_FULL_READS}
    workers.map("Gathering cells", _write_mappable, [(paths[index], path) for index, path in mapped.items()], progress)
    return [
        (Cells([(mapped.get(index, paths[index]), own) for index, own in pieces.items()], order, counts), rows)
        for pieces, order, counts, rows in plans
    ]
