"""`evaluate`: from files of whole chains to a folder of tables and figures."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ablang_airr.atomic import atomic_path
from ablang_airr.bars import progress_bars
from ablang_airr.cells.convert import to_table
from ablang_airr.commands.corpus_files import is_corpus
from ablang_airr.commands.terminal import say
from ablang_airr.errors import InputError
from ablang_airr.evaluation.esm import Esm
from ablang_airr.evaluation.methods import LanguageModel
from ablang_airr.evaluation.report import PARTS, as_markdown, evaluate
from ablang_airr.inputs import repertoire_of
from ablang_airr.model.engine import Model
from ablang_airr.model.loading import load_model
from ablang_airr.paths import is_object
from ablang_airr.tables.corpus import corpus_rows
from ablang_airr.tables.read import read_blocks, with_source


def _corpus(path: Path, cell_type: str) -> pl.DataFrame:
    if is_corpus(path):
        table = pl.read_parquet(path, glob=False)
        return table.with_columns(cell_type=cell_type) if cell_type in table.columns else table
    if is_object(path):
        table = to_table(repertoire_of([path]), [cell_type])
    else:
        table = with_source(pl.concat(read_blocks(path)), path.name, False)
    if cell_type not in (*table.columns, "cell_type"):
        raise InputError(f"{path}: no column is named {cell_type!r}")
    return corpus_rows(table.with_columns(cell_type=cell_type) if cell_type in table.columns else table, path.name)


def evaluate_files(
    inputs: Sequence[Path],
    output: Path,
    model: Model,
    beside: Sequence[str],
    esm: str | None,
    cell_type: str,
    part: str,
    size: int,
) -> None:
    """Evaluate a model beside others, and print the tables."""
    if part not in PARTS:
        raise InputError(f"part must be one of {', '.join(PARTS)}, not {part!r}")
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise InputError(f"{output}: already exists; name a new folder")
    loaded = [load_model(name, device=str(model.device), precision=model.precision) for name in beside]
    if len({each.name for each in (model, *loaded)}) <= len(loaded):
        raise InputError("two of the models have the same name; rename a folder")
    others: dict[str, LanguageModel] = {each.name: each for each in loaded}
    if esm:
        others[Path(esm).name] = Esm(esm, model.device, model.precision)
    corpus = pl.concat((_corpus(path, cell_type) for path in inputs), how="diagonal_relaxed")
    with atomic_path(output) as draft, progress_bars() as progress:
        draft.mkdir()
        results = evaluate(corpus, model, others, part, size, draft, progress)
    print(as_markdown(results), end="")
    say([f"Wrote {output}"])
