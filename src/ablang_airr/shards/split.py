"""Cut the inputs into shards of rows, and learn whose rows each one holds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import polars as pl

from ablang_airr.errors import InputError
from ablang_airr.inputs import Input
from ablang_airr.pipeline import all_restored
from ablang_airr.progress import Progress
from ablang_airr.shards.folder import Folder, digest, load_frame, save_frame
from ablang_airr.shards.workers import Workers
from ablang_airr.tables import standard
from ablang_airr.tables.chains import chain_table
from ablang_airr.tables.dialects import SOURCE, plain
from ablang_airr.tables.donors import donor_column, settle_donors
from ablang_airr.tables.frames import stack

Form = Literal["as_given", "standard", "cells"]


@dataclass(frozen=True)
class Shard:
    """Consecutive rows of one input."""

    path: Path
    key: str
    n_rows: int
    is_restored: bool

    def load(self, specimen: pl.DataFrame) -> pl.DataFrame:
        """Read the rows, with just the specimen's columns and types."""
        return conform(load_frame(self.path), specimen)[specimen.columns]


@dataclass(frozen=True)
class Split:
    """All shards, in the input's order."""

    shards: list[Shard]
    donors: pl.DataFrame
    """For each `shard`, source and stated `donor`: the `settled` donor, and the number of `rows`."""
    specimen: pl.DataFrame
    """All shards' columns; see `conform`."""


def conform(table: pl.DataFrame, specimen: pl.DataFrame) -> pl.DataFrame:
    """Give a shard the columns and types that it would have if all were joined."""
    return stack([specimen, table])[len(specimen) :]


def _specimen(table: pl.DataFrame) -> pl.DataFrame:
    """`stack` heeds only the columns that hold a value, so keep one of each."""
    return table.select(pl.all().drop_nulls().first())


def _evenly(blocks: Iterable[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    """Cut by rows alone, so that an edited value changes one shard and moves no boundary."""
    waiting = None
    for block in blocks:
        waiting = block if waiting is None else pl.concat([waiting, block], how="diagonal_relaxed")
        while len(waiting) > size:
            yield waiting[:size]
            waiting = waiting[size:]
    assert waiting is not None
    yield waiting


def _cut(source: Input, stem: Path, donor: str | None, size: int, form: Form) -> tuple[list[Path], set[str]]:
    paths: list[Path] = []
    misfits: set[str] = set()
    for block in _evenly(source.blocks(donor), size):
        paths.append(stem.with_name(f"{stem.name}-{len(paths)}.parquet"))
        save_frame(block, paths[-1])
        misfits |= standard.misfit_columns(block) if form != "as_given" else set()
    return paths, misfits


def _prepare(path: Path, misfits: set[str], donor: str | None, form: Form) -> tuple[Shard, pl.DataFrame, pl.DataFrame]:
    table = load_frame(path)
    if form != "as_given":
        table, path = standard.for_scirpy(table, misfits), path.with_stem(f"{path.stem}-standard")
    specimen = _specimen(table) if form == "cells" else table.clear()
    if form == "cells" and donor and plain(donor) not in map(plain, table.columns):
        table = table.with_columns(pl.lit(None, pl.String).alias(donor))  # Another input may have the column.
    if form != "as_given":
        save_frame(table, path)
    donors = chain_table(table, donor).group_by(SOURCE, "donor").len("rows")
    is_restored = not len(table) or all_restored(table)
    return Shard(path, digest(table), len(table), is_restored), donors, specimen


def split(
    sources: Sequence[Input],
    folder: Folder,
    donor: str | None,
    size: int,
    form: Form,
    workers: Workers,
    progress: Progress,
) -> Split:
    """Read every input, each on one worker, and then prepare its shards on any."""
    if size < 1:
        raise InputError(f"a shard must hold at least one row, not {size}")
    cuts = [
        (replace(source, path=source.path.absolute()), folder.scratch / f"input-{index}", donor, size, form)
        for index, source in enumerate(sources)
    ]
    files = workers.map("Reading files", _cut, cuts, progress)
    raw = [(path, misfits, donor, form) for paths, misfits in files for path in paths]
    shards, counts, specimens = zip(*workers.map("Preparing shards", _prepare, raw, progress), strict=True)
    donors = pl.concat(count.with_columns(shard=index) for index, count in enumerate(counts))
    specimen = stack(specimens)
    if donor:
        donor_column(specimen, donor)
    return Split(
        list(shards),
        donors.with_columns(settled=settle_donors(donors)),
        _specimen(specimen) if len(specimen) else specimen,
    )
