"""Restored shards as a folder of Parquet files."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from ablang_airr.atomic import atomic_path
from ablang_airr.inputs import for_table
from ablang_airr.paths import PART_NAME
from ablang_airr.progress import Progress
from ablang_airr.record import RESTORE_KEY, Record
from ablang_airr.restore.options import Options
from ablang_airr.shards.folder import load_frame, work_folder
from ablang_airr.shards.restore import restore_shards
from ablang_airr.shards.split import Form, split
from ablang_airr.shards.workers import Workers
from ablang_airr.tables.sidecar import record_path, write_json


def restore(
    inputs: Sequence[Path],
    output: Path,
    options: Options,
    strict_airr: bool,
    shard_rows: int,
    workers: Workers,
    progress: Progress,
    watch: Callable[[pl.DataFrame], None] | None,
) -> Record:
    """Write the folder, reusing the parts that it has already, and return the run's summary."""
    named = {PART_NAME.fullmatch(path.name): path.absolute() for path in output.glob("*")}
    earlier = {match[1]: path for match, path in named.items() if match}
    form: Form = "standard" if strict_airr else "as_given"
    with work_folder(output, workers) as folder:
        shards = split(for_table(inputs), folder, options.donor, shard_rows, form, workers, progress)
        parts = restore_shards(shards, folder, options, workers, progress, earlier=earlier)
        if watch:
            for path in parts.paths:
                watch(load_frame(path))
        with atomic_path(output) as draft:
            draft.mkdir()
            for index, (path, key) in enumerate(zip(parts.paths, parts.keys, strict=True)):
                _link_or_copy(path, draft / f"part-{index:06d}-{key}.parquet")
        write_json(parts.record, record_path(output))
        folder.clean()
    return {RESTORE_KEY: parts.record, "shards": {"total": len(parts.paths), "skipped": parts.n_skipped}}


def _link_or_copy(source: Path, target: Path) -> None:
    """The source stays, so that the earlier output is whole until the new one replaces it."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)
