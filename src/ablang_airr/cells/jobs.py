"""Restore and embed a repertoire. Results are stored only once they are whole, so a failure changes nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import polars as pl

from ablang_airr import embedding
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.domain.reference import RELEASE
from ablang_airr.pipeline import Restoration
from ablang_airr.progress import Progress, silent
from ablang_airr.record import RESTORE_KEY, Record, model_label, new_record
from ablang_airr.restore.options import Options
from ablang_airr.tables.dialects import USED
from ablang_airr.tables.frames import categorical

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model


@dataclass(frozen=True)
class Restored:
    """The fields to add to a repertoire's chains."""

    fields: pl.DataFrame
    record: Record

    def store(self, repertoire: Repertoire) -> None:
        repertoire.set_fields(self.fields)
        repertoire.set_record(RESTORE_KEY, self.record)


@dataclass(frozen=True)
class Embedded:
    """A repertoire's embedding, and the restoration that had to come first, if any."""

    vectors: np.ndarray
    obs: dict[str, pd.Categorical | np.ndarray]
    record: Record
    restored: Restored | None

    def store(self, repertoire: Repertoire, key: str) -> None:
        if self.restored:
            self.restored.store(repertoire)
        repertoire.adata.obsm[key] = self.vectors
        prefix = key.removeprefix("X_")
        repertoire.set_obs({name.replace("ablang", prefix, 1): column for name, column in self.obs.items()})
        repertoire.set_record(key, self.record)


def restore_repertoire(
    repertoire: Repertoire, model: "Model", options: Options, progress: Progress = silent
) -> Restored:
    """Restore every chain."""
    restoration = Restoration(model, options, progress)
    return Restored(restoration.added_columns(repertoire.table_to_restore(options.donor)), restoration.record)


def is_restored(table: pl.DataFrame) -> bool:
    """Whether every chain has been through restoration."""
    return set(embedding.FIELDS) <= set(table.columns) and not table["restore_status"].has_nulls()


def embed_repertoire(repertoire: Repertoire, model: "Model", chains: str, progress: Progress = silent) -> Embedded:
    """Embed every cell, restoring first if some chain has not been."""
    embedding.check_chains(chains)
    table = repertoire.table({*USED, *embedding.FIELDS})
    restored = None if is_restored(table) else restore_repertoire(repertoire, model, Options(), progress)
    table = table.with_columns(restored.fields) if restored else table
    result = embedding.embed_cells(table, repertoire.cell_of_chain, repertoire.adata.n_obs, model, chains, progress)

    restoration = restored.record if restored else repertoire.record(RESTORE_KEY) or {}
    record = new_record(model, restoration.get("germline_release", RELEASE), {"chains": chains})
    record["cells"] = dict(result.obs["ablang_chains"].value_counts().sort("ablang_chains").iter_rows())
    columns = result.obs.with_columns(ablang_model=pl.lit(model_label(record["model"])))
    obs = {column.name: categorical(column) if column.dtype == pl.String else column.to_numpy() for column in columns}
    return Embedded(result.vectors, obs, record, restored)
