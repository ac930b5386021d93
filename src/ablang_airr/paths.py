"""Refuse, before any work, paths that could only fail or do harm."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ablang_airr.errors import InputError
from ablang_airr.tables.read import require_file

OBJECT_SUFFIXES = (".h5ad", ".h5mu", ".zarr")
PART_NAME = re.compile(r"part-\d+-([0-9a-f]+)\.parquet")
"""A shard of a Parquet folder: its place, and a digest of all that it was made from."""


def is_object(path: Path) -> bool:
    """Whether a path names an AnnData or a MuData."""
    return path.suffix.lower() in OBJECT_SUFFIXES


def _is_replaceable(folder: Path, sharded: bool) -> bool:
    if folder.suffix.lower() == ".zarr":
        return any((folder / name).exists() for name in (".zgroup", "zarr.json"))
    is_parquet = sharded and folder.suffix.lower() == ".parquet"
    return is_parquet and all(PART_NAME.fullmatch(path.name) for path in folder.iterdir())


def check_inputs(inputs: Sequence[Path]) -> None:
    """Refuse inputs that are not there."""
    if not inputs:
        raise InputError("no input was given")
    for path in inputs:
        if not (path.suffix.lower() == ".zarr" and path.is_dir()):
            require_file(path)


def check_output(output: Path, suffixes: tuple[str, ...], spared: Iterable[Path], *, sharded: bool = False) -> None:
    """Refuse an output that cannot be written, or that would destroy a spared path or a folder of the user's."""
    if not output.name.lower().endswith(suffixes):
        raise InputError(f"{output}: the output's name must end in {', '.join(suffixes)}")
    for path in spared:
        same = output.resolve() == path.resolve() or output.exists() and path.exists() and output.samefile(path)
        if same or output.resolve() in path.resolve().parents or path.resolve() in output.resolve().parents:
            raise InputError(f"{output}: would overwrite {path}; choose another output")
    if output.is_dir() and not _is_replaceable(output, sharded):
        raise InputError(f"{output}: is a folder; name a file")
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{output}: cannot write in {folder}")
