"""Input files of any kind, as blocks of chains or as one object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ablang_airr.errors import InputError
from ablang_airr.paths import is_object
from ablang_airr.spool import spool
from ablang_airr.tables import read, standard
from ablang_airr.tables.frames import as_text

if TYPE_CHECKING:
    from ablang_airr.cells.repertoire import Repertoire


@dataclass(frozen=True)
class Input:
    """One file, and what its rows need in order to stand beside those of the others."""

    path: Path
    label: str | None
    among_several: bool
    as_text: bool

    def blocks(self, donor: str | None = None) -> Iterator[pl.DataFrame]:
        """Yield the chains, with their own columns."""
        if is_object(self.path):
            from ablang_airr.cells.convert import to_table  # Tables need no anndata.

            blocks = iter([to_table(repertoire_of([self.path]), [donor] if donor else [])])
        else:
            blocks = read.read_blocks(self.path)
        for block in blocks:
            block = as_text(block) if self.as_text else block
            yield read.with_source(block, self.label, self.among_several) if self.label else block

    def standard_blocks(self, donor: str | None = None) -> Iterator[pl.DataFrame]:
        """Yield the chains under AIRR's names and types, as if the file were read whole."""
        with spool() as blocks:
            misfits: set[str] = set()
            for block in self.blocks(donor):
                blocks.append(block)
                misfits |= standard.misfit_columns(block)
            yield from (standard.for_scirpy(block, misfits) for block in blocks)


def for_table(paths: Sequence[Path]) -> list[Input]:
    """List the inputs of a table. Beside a text file, a typed column must be spelled as text too."""
    several, mixed = len(paths) > 1, len({path.suffix.lower() for path in paths}) > 1
    labelled = zip(paths, read.file_labels(paths), strict=True)
    return [Input(path, label if several else None, several, mixed) for path, label in labelled]


def for_cells(paths: Sequence[Path]) -> list[Input]:
    """List the inputs of an AnnData, whose cells always name their source."""
    labelled = zip(paths, read.source_labels(paths, len(paths) > 1), strict=True)
    return [Input(path, label, len(paths) > 1, False) for path, label in labelled]


def repertoire_of(paths: Sequence[Path], donor: str | None = None) -> "Repertoire":
    """Read all inputs into one object."""
    from ablang_airr.cells import files, merge
    from ablang_airr.cells.reading import read_cells
    from ablang_airr.cells.repertoire import Repertoire

    if not any(map(is_object, paths)):
        return Repertoire(read_cells(paths, donor))
    samples = {}
    for path, label in zip(paths, read.file_labels(paths), strict=True):
        data = files.read_object(path) if is_object(path) else read_cells([path], donor)
        try:
            samples[label] = Repertoire(data)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        if len(paths) > 1 and len(getattr(data, "mod", ())) > 1:
            raise InputError(f"{path}: joining it with other inputs would lose its other modalities; give it alone")
    return samples.popitem()[1] if len(samples) == 1 else Repertoire(merge.concat(samples))
