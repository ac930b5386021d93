"""From files and frames to tables of chains, with the input's own columns and values."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from ablang_airr.errors import InputError
from ablang_airr.fasta import read_fasta
from ablang_airr.tables import oas
from ablang_airr.tables.delimited import read_delimited
from ablang_airr.tables.dialects import DONOR_COLUMNS, SOURCE, airr_names

_FASTA = re.compile(r"\.(fasta|fa|faa|fna|fas)(\.gz)?$", re.IGNORECASE)
_ROWS_AT_ONCE = 20_000


def require_file(path: Path) -> None:
    """Refuse a path that is neither a file nor a folder of Parquet shards."""
    if not (path.is_file() or path.is_dir() and path.suffix.lower() == ".parquet"):
        raise InputError(f"{path}: {'is a folder; name the files in it' if path.is_dir() else 'no such file'}")


def require_chains(columns: Sequence[str], origin: object) -> None:
    """Refuse a table that has no column from which a chain could be made."""
    names = set(airr_names(columns).values())
    sequences = {"sequence", "sequence_aa", "sequence_alignment", "sequence_alignment_aa", "fwr3", "fwr3_aa"}
    if not (names & sequences or {"v_call", "j_call"} <= names and names & {"junction", "junction_aa"}):
        raise InputError(
            f"{origin}: holds no antibody sequence; it needs `sequence`, `sequence_aa`, `sequence_alignment`, "
            "the regions, or gene calls with a junction"
        )


def _blocks(path: Path) -> Iterator[pl.DataFrame]:
    if _FASTA.search(path.name):
        yield from read_fasta(path, _ROWS_AT_ONCE)
    elif path.suffix.lower() == ".parquet":
        try:
            files = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
            if not files:
                raise InputError(f"{path}: the folder holds no Parquet file")
            for scan in (pl.scan_parquet(file, glob=False) for file in files):
                for first in range(0, max(scan.select(pl.len()).collect().item(), 1), _ROWS_AT_ONCE):
                    yield scan.slice(first, _ROWS_AT_ONCE).collect()
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{path}: not a whole Parquet file; copy it again, or correct its name") from error
    else:
        for header, block in read_delimited(path):
            subject = oas.subject_of(header.preamble, header.separator)
            named = set(DONOR_COLUMNS) & set(airr_names(block.columns).values())
            yield block.with_columns(subject_id=pl.lit(subject)) if subject and not named else block


def read_blocks(path: Path) -> Iterator[pl.DataFrame]:
    """Yield a file's chains in blocks, at least one."""
    require_file(path)
    rows_before = 0
    for block in _blocks(path):
        chains = oas.unpair(block, rows_before)
        require_chains(chains.columns, path)
        rows_before += len(block)
        yield chains


def file_labels(paths: Sequence[Path]) -> list[str]:
    """Name each input by the shortest path that tells it from the others."""
    resolved = [path.absolute() for path in paths]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("an input is given twice; name each file once")
    if len({path.name for path in paths}) == len(paths):
        return [path.name for path in paths]
    return [path.relative_to(os.path.commonpath(resolved)).as_posix() for path in resolved]


def lone_label(path: Path) -> str:
    """Name an input that is read alone. Cell Ranger names all samples' files alike, so the folder leaves a mark."""
    return f"{path.name}@{hashlib.sha256(os.fsencode(path.resolve().parent)).hexdigest()[:6]}"


def source_labels(paths: Sequence[Path], among_several: bool) -> list[str]:
    """Name the inputs of an AnnData."""
    return file_labels(paths) if among_several else [lone_label(path) for path in paths]


def with_source(table: pl.DataFrame, label: str, among_several: bool) -> pl.DataFrame:
    """Record the input that rows came from. Among several, an earlier merge's labels are kept under the new one."""
    label_column = pl.repeat(label, len(table), dtype=pl.String)
    if SOURCE not in table.columns:
        return table.with_columns(label_column.alias(SOURCE))
    earlier = pl.col(SOURCE).cast(pl.String)
    return table.with_columns(
        pl.coalesce(f"{label}/" + earlier if among_several else earlier, label_column).alias(SOURCE)
    )
