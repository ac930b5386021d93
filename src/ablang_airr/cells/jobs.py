"""Restore and embed a repertoire. Results are stored only once they are whole, so a failure changes nothing."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

import polars as pl

from ablang_airr.analysis import choice
from ablang_airr.analysis.embedding import Embedding, Method, embed_cells, embedding_record
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.domain.reference import load_reference
from ablang_airr.pipeline import Restoration, all_restored, keep_earlier
from ablang_airr.progress import Progress, silent
from ablang_airr.record import RESTORE_KEY, Record
from ablang_airr.restore.options import Options
from ablang_airr.tables.frames import obs_columns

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

    embedding: Embedding
    record: Record
    restored: Restored | None

    def store(self, repertoire: Repertoire, key: str) -> None:
        if self.restored:
            self.restored.store(repertoire)
        repertoire.adata.obsm[key] = self.embedding.vectors
        prefix = key.removeprefix("X_")
        repertoire.set_obs(obs_columns(self.embedding.obs.rename(lambda name: name.replace("ablang", prefix, 1))))
        repertoire.set_record(key, self.record)


def restore_repertoire(
    repertoire: Repertoire, model: "Model", options: Options, progress: Progress = silent
) -> Restored:
    """Restore every chain."""
    restoration = Restoration(model, options, progress)
    return Restored(restoration.added_columns(repertoire.table_to_restore(options.donor)), restoration.record)


def restored_table(
    repertoire: Repertoire, model: "Model", progress: Progress, germlines: str | PathLike[str] | None = None
) -> tuple[pl.DataFrame, Restored | None]:
    """Return what `rank_chains` reads, and the restoration of the chains that had none. Nothing is stored."""
    table = repertoire.table(choice.FIELDS)
    if all_restored(table):
        return table, None
    if "restore_status" in table.columns:
        repertoire.reference(germlines)  # Refuses to mix two sets of genes in one restoration.
    restored = restore_repertoire(repertoire, model, Options(germlines=germlines), progress)
    fields = keep_earlier(repertoire.table(restored.fields.columns), restored.fields)
    return table.with_columns(fields), Restored(fields, restored.record)


def embed_repertoire(
    repertoire: Repertoire,
    model: "Model",
    method: Method,
    germlines: str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> Embedded:
    """Embed every cell, restoring first whatever has not been."""
    reference = repertoire.reference(germlines) if method.relative else load_reference(germlines)
    table, restored = restored_table(repertoire, model, progress, germlines)
    cells = repertoire.cell_of_chain, repertoire.adata.n_obs
    embedding = embed_cells(table, *cells, model, method, reference, progress)
    release = restored.record["germline_release"] if restored else repertoire.germline_release()
    record = embedding_record(model.describe(), release, method, embedding.obs)
    return Embedded(embedding, record, restored)
