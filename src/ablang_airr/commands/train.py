"""`train`: from a user's files to a model folder."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow.parquet

from ablang_airr.commands.corpus_files import is_corpus
from ablang_airr.commands.terminal import say
from ablang_airr.errors import InputError
from ablang_airr.model.checkpoint import PAIRED
from ablang_airr.model.loading import load_model
from ablang_airr.terms import CHAINS
from ablang_airr.training.loop import Record, train
from ablang_airr.training.recipes import preset

# A trained network is ruined by the rate that suits a new one.
_FINE_TUNING_RATE = 0.1


def _corpus_files(inputs: Sequence[Path], scratch: Path) -> Iterator[Path]:
    for index, path in enumerate(inputs):
        if is_corpus(path):
            yield path
        else:  # Imported here so that corpus files train on a host without Polars.
            from ablang_airr.inputs import for_table
            from ablang_airr.tables.corpus import corpus_rows
            from ablang_airr.tables.write import write_table

            converted = scratch / f"{index}.parquet"
            write_table((corpus_rows(block, path.name) for block in for_table([path])[0].blocks()), converted, None)
            yield converted


def _chains_in(files: list[Path]) -> list[str]:
    batches = (batch for path in files for batch in pyarrow.parquet.ParquetFile(path).iter_batches(columns=["chain"]))
    present = {chain for batch in batches for chain in batch["chain"].unique().to_pylist()}
    if not present & set(CHAINS):
        raise InputError("the training files hold no antibody chain")
    return [chain for chain in CHAINS if chain in present]


def train_files(
    inputs: Sequence[Path],
    output: Path,
    *,
    chain: str,
    preset_name: str,
    start_from: str | None,
    overrides: dict[str, Any],
    **settings: Any,
) -> None:
    """Train a network for each wanted chain. `overrides` that are not None replace the recipe's values."""
    if chain not in (*CHAINS, "both"):
        raise InputError(f"chain must be heavy, light or both, not {chain!r}")
    changes = {name: value for name, value in overrides.items() if value is not None}
    if "epochs" in changes:
        changes.setdefault("steps", None)
    base = load_model(start_from, device="cpu") if start_from else None
    with tempfile.TemporaryDirectory() as scratch:
        files = list(_corpus_files(inputs, Path(scratch)))
        for name in _chains_in(files) if chain == "both" else [chain]:
            recipe = preset(preset_name, name)
            if base:
                base.shape(name)
                recipe = replace(recipe, steps=None, epochs=3, learning_rate=recipe.learning_rate * _FINE_TUNING_RATE)
            recipe = replace(recipe, **changes)
            if "micro_batch" not in changes:
                most = min(recipe.micro_batch, max(1, recipe.batch_size // int(os.environ.get("WORLD_SIZE", "1"))))
                recipe = replace(recipe, micro_batch=max(n for n in range(1, most + 1) if recipe.batch_size % n == 0))

            def report(record: Record, name: str = name) -> None:
                losses = f"loss {record['loss']:.4f}, validation loss {record['validation_loss']:.4f}"
                say([f"{name} step {record['step']} of {record['of']}: {losses}"])

            train(
                files,
                output,
                name,
                recipe,
                start_from=base.weights[PAIRED if base.is_paired else name] if base else None,
                report=report,
                **settings,
            )
    say([f"Wrote {output}"])
