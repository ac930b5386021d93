"""`restore` and `embed`: from input files to one output file."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ablang_airr.commands.terminal import progress_bars, say
from ablang_airr.embedding import check_chains
from ablang_airr.errors import InputError
from ablang_airr.model.engine import Model
from ablang_airr.pipeline import Restoration
from ablang_airr.record import model_label
from ablang_airr.restore.options import Options
from ablang_airr.spool import spool
from ablang_airr.summary import describe_embedding, describe_restoration
from ablang_airr.tables import read, standard, write
from ablang_airr.tables.frames import as_text, stack

if TYPE_CHECKING:
    from ablang_airr.cells.repertoire import Repertoire

OBJECT_SUFFIXES = (".h5ad", ".h5mu", ".zarr")


def is_object(path: Path) -> bool:
    """Whether a path names an AnnData or a MuData."""
    return path.suffix.lower() in OBJECT_SUFFIXES


def check_paths(inputs: Sequence[Path], output: Path, suffixes: tuple[str, ...]) -> None:
    """Refuse, before any work, paths that could only fail or do harm."""
    if not output.name.lower().endswith(suffixes):
        raise InputError(f"{output}: the output's name must end in {', '.join(suffixes)}")
    for path in inputs:
        if not (path.suffix.lower() == ".zarr" and path.is_dir()):
            read.require_file(path)
        if output.exists() and output.samefile(path) or output.resolve() in path.resolve().parents:
            raise InputError(f"{output}: would overwrite the input {path}; choose another output")
    is_store = output.suffix.lower() == ".zarr" and any((output / name).exists() for name in (".zgroup", "zarr.json"))
    if output.is_dir() and not is_store:
        raise InputError(f"{output}: is a folder; name a file")
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{output}: cannot write in {folder}")


def blocks_of(inputs: Sequence[Path], donor: str | None = None) -> Iterator[pl.DataFrame]:
    """Yield the chains of all inputs, with their own columns."""
    for path, label in zip(inputs, read.file_labels(inputs), strict=True):
        if is_object(path):
            from ablang_airr.cells.convert import to_table  # Tables need no anndata.

            blocks = iter([to_table(repertoire_of([path]), [donor] if donor else [])])
        else:
            blocks = read.read_blocks(path)
        for block in blocks:
            # Beside a text file, a typed column must be spelled as text too.
            block = as_text(block) if len({path.suffix.lower() for path in inputs}) > 1 else block
            yield read.with_source(block, label, True) if len(inputs) > 1 else block


def repertoire_of(inputs: Sequence[Path], donor: str | None = None) -> "Repertoire":
    """Read all inputs into one object."""
    from ablang_airr.cells import files, merge
    from ablang_airr.cells.repertoire import Repertoire
    from ablang_airr.io import read_airr

    if not any(map(is_object, inputs)):
        return Repertoire(read_airr(inputs, donor=donor))
    samples = {}
    for path, label in zip(inputs, read.file_labels(inputs), strict=True):
        data = files.read_object(path) if is_object(path) else read_airr(path, donor=donor)
        try:
            samples[label] = Repertoire(data)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        if len(inputs) > 1 and len(getattr(data, "mod", ())) > 1:
            raise InputError(f"{path}: joining it with other inputs would lose its other modalities; give it alone")
    return samples.popitem()[1] if len(samples) == 1 else Repertoire(merge.concat(samples))


def _strict(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Standardise blocks, giving all the columns that any of them turns out to need."""
    with spool() as standardised:
        layouts = []
        for block in blocks:
            block = standard.complete_for_scirpy(standard.standardise(block))
            standardised.append(block)
            layouts.append(block.clear())
        layout = stack(layouts)
        yield from (pl.concat([layout, block], how="diagonal_relaxed") for block in standardised)


def _written(inputs: Sequence[Path], output: Path) -> str:
    narrowed = inputs[0].suffix.lower() == ".h5mu" and output.suffix.lower() == ".h5ad"
    return f"Wrote {output}" + " (the receptors' modality only; an .h5mu output keeps all)" * narrowed


def restore_files(inputs: Sequence[Path], output: Path, model: Model, options: Options, strict_airr: bool) -> None:
    """Restore tables or objects into a table or an object. From table to table, rows stream."""
    with progress_bars() as progress:
        if is_object(output):
            from ablang_airr.cells.files import write_object
            from ablang_airr.cells.jobs import restore_repertoire

            progress("Reading", None)
            repertoire = repertoire_of(inputs, options.donor)
            restored = restore_repertoire(repertoire, model, options, progress)
            restored.store(repertoire)
            write_object(repertoire, output)
            record = restored.record
        else:
            restoration, blocks = Restoration(model, options, progress), blocks_of(inputs, options.donor)
            pairs = restoration.run(_strict(blocks) if strict_airr else blocks)
            write.write_table(
                (block.with_columns(added) for block, added in pairs), output, record := restoration.record
            )
    say([*describe_restoration(record), _written(inputs, output)])


def embed_files(inputs: Sequence[Path], output: Path, model: Model, options: Options, chains: str) -> None:
    """Restore, then embed. Chains that are restored already stay so, unless a restoration option is given."""
    from ablang_airr.cells.files import write_object
    from ablang_airr.cells.jobs import embed_repertoire, restore_repertoire

    check_chains(chains)
    with progress_bars() as progress:
        progress("Reading", None)
        repertoire, restored = repertoire_of(inputs, options.donor), None
        if options != Options():
            restored = restore_repertoire(repertoire, model, options, progress)
            restored.store(repertoire)
        embedded = embed_repertoire(repertoire, model, chains, progress)
        embedded.store(repertoire, "X_ablang")
        write_object(repertoire, output)
    kept = ["The input's own restoration was kept.", f"Model: {model_label(embedded.record['model'])}"]
    restored = restored or embedded.restored
    say(
        [
            *(describe_restoration(restored.record) if restored else kept),
            *describe_embedding(embedded.record),
            _written(inputs, output),
        ]
    )
