"""Write a table of chains, whole or not at all, with its record beside it."""

import gzip
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from ablang_airr.atomic import atomic_path
from ablang_airr.errors import InputError
from ablang_airr.tables.frames import as_text
from ablang_airr.tables.sidecar import record_path, write_json

TABLE_SUFFIXES = (".tsv", ".tsv.gz", ".parquet")


def write_table(blocks: Iterable[pl.DataFrame], path: Path, record: Mapping[str, Any] | None) -> None:
    """Write blocks that share their columns. `record` is read once they are spent, so they may still add to it."""
    name = path.name.lower()
    if not name.endswith(TABLE_SUFFIXES):
        raise InputError(f"{path}: a table's name must end in {', '.join(TABLE_SUFFIXES)}")
    with ExitStack() as stack:
        record_draft = stack.enter_context(atomic_path(record_path(path))) if record is not None else None
        draft = stack.enter_context(atomic_path(path))
        if name.endswith(".parquet"):
            _write_parquet(blocks, draft)
        else:
            with (
                gzip.GzipFile(draft, "wb", compresslevel=3, mtime=0)
                if name.endswith(".gz")
                else draft.open("wb") as file
            ):
                for index, block in enumerate(blocks):
                    cast(IO[bytes], file).write(
                        as_text(block).write_csv(separator="\t", include_header=not index).encode()
                    )
        if record_draft:
            write_json(record, record_draft)


def _write_parquet(blocks: Iterable[pl.DataFrame], path: Path) -> None:
    import pyarrow.parquet  # Only this format needs it.

    with ExitStack() as stack:
        writer = None
        for table in (block.to_arrow() for block in blocks):
            writer = writer or stack.enter_context(
                pyarrow.parquet.ParquetWriter(path, table.schema, compression="zstd")
            )
            writer.write_table(table)
