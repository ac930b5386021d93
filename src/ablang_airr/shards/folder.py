"""The folder in which tasks leave their work. Each file appears whole, and is named for all that it was made from."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ablang_airr.atomic import atomic_path
from ablang_airr.errors import InputError
from ablang_airr.shards.workers import Workers

_SCRATCH, _FINISHED = "scratch", "finished"


def digest(*parts: object) -> str:
    """Name some frames and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        if not isinstance(part, pl.DataFrame):
            hasher.update(json.dumps(part, sort_keys=True).encode())
        elif part.width:
            # A category's own hash differs between processes.
            hasher.update(
                str(part.schema).encode() + part.cast({pl.Categorical: pl.String}).hash_rows().to_numpy().tobytes()
            )
    return hasher.hexdigest()[:32]


def save_frame(frame: pl.DataFrame, path: Path, note: object = None) -> None:
    """Write a frame, with a JSON note in its metadata."""
    with atomic_path(path) as draft:
        frame.write_parquet(draft, compression_level=1, metadata={"ablang_airr": json.dumps(note)})


def load_frame(path: Path, columns: Collection[str] | None = None) -> pl.DataFrame:
    """Read a frame, or those of `columns` that it has."""
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    return scan.select(pl.all() if columns is None else pl.selectors.by_name(*columns, require_all=False)).collect()


def load_note(path: Path) -> dict[str, int]:
    """Read the note that `save_frame` wrote."""
    return json.loads(pl.read_parquet_metadata(path)["ablang_airr"])


def is_whole(path: Path) -> bool:
    """Whether `save_frame` wrote this file, and nothing has cut or rewritten it since."""
    try:
        load_note(path)
    except (OSError, KeyError, pl.exceptions.PolarsError):
        return False
    return True


def save_array(array: np.ndarray, path: Path) -> None:
    """Write an array that can be mapped into memory."""
    with atomic_path(path) as draft:
        np.save(draft, array)


@dataclass(frozen=True)
class Folder:
    """What is in `finished` can spare a later run its work, even after this one succeeded."""

    root: Path

    @property
    def scratch(self) -> Path:
        return self.root / _SCRATCH

    @property
    def finished(self) -> Path:
        return self.root / _FINISHED

    def clean(self, keep: Collection[Path] = ()) -> None:
        """Remove all but these finished files; and the folder itself, if that empties it."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        for path in set(self.finished.iterdir()) - set(keep):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        with suppress(OSError):
            self.finished.rmdir()
            self.root.rmdir()


@contextmanager
def work_folder(output: Path, workers: Workers) -> Iterator[Folder]:
    """Yield `OUT.shards` for a cluster, which outlives a failure; else a temporary folder."""
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary) if workers.client is None else output.absolute().with_name(f"{output.name}.shards")
        if root.exists() and not (root.is_dir() and {path.name for path in root.iterdir()} <= {_SCRATCH, _FINISHED}):
            raise InputError(f"{root}: is needed for the work in progress; move it, or choose another output")
        folder = Folder(root)
        folder.finished.mkdir(parents=True, exist_ok=True)
        workers.check_folder(folder.finished)
        yield folder
