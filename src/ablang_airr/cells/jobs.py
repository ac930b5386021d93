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


def _restore_the_rest(repertoire: Repertoire, model: "Model", progress: Progress) -> Restored | None:
    """Restore the chains that have not been. The others may have had options of their own, and stay as they are."""
    status = repertoire.table(["restore_status"])
    done = status.to_series().is_not_null() if status.width else None
    if done is not None and done.all():
        return None
    restored = restore_repertoire(repertoire, model, Options(), progress)
    if done is None:
        return restored
    earlier = repertoire.table(restored.fields.columns)
    kept = (column.cast(restored.fields.schema[column.name], strict=False) for column in earlier)
    return Restored(
        restored.fields.with_columns(old.zip_with(done, restored.fields[old.name]) for old in kept), restored.record
    )


def embed_repertoire(repertoire: Repertoire, model: "Model", chains: str, progress: Progress = silent) -> Embedded:
    """Embed every cell, restoring first whatever has not been."""
    embedding.check_chains(chains)
    restored, table = _restore_the_rest(repertoire, model, progress), repertoire.table({*USED, *embedding.FIELDS})
    table = table.with_columns(restored.fields) if restored else table
    result = embedding.embed_cells(table, repertoire.cell_of_chain, repertoire.adata.n_obs, model, chains, progress)

    restoration = restored.record if restored else repertoire.record(RESTORE_KEY) or {}
    record = new_record(model, restoration.get("germline_release", RELEASE), {"chains": chains})
    record["cells"] = dict(result.obs["ablang_chains"].value_counts().sort("ablang_chains").iter_rows())
    columns = result.obs.with_columns(ablang_model=pl.lit(model_label(record["model"])))
    obs = {column.name: categorical(column) if column.dtype == pl.String else column.to_numpy() for column in columns}
    return Embedded(result.vectors, obs, record, restored)
