"""One way to reach the chains of an AnnData or a MuData."""

from collections.abc import Collection, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData

from ablang_airr.cells import ragged
from ablang_airr.domain.reference import RELEASE, Reference, reference_of
from ablang_airr.errors import InputError
from ablang_airr.record import RESTORE_KEY, UNS_KEY, Record
from ablang_airr.restore import readback
from ablang_airr.tables import values
from ablang_airr.tables.dialects import GROUPING_COLUMNS, USED, plain
from ablang_airr.tables.frames import from_pandas

if TYPE_CHECKING:
    from mudata import MuData


def _modality(data: "MuData", airr_mod: str, airr_key: str) -> str:
    holders = [name for name, modality in data.mod.items() if airr_key in modality.obsm]
    if airr_mod in holders:
        return airr_mod
    if airr_mod == "airr" and len(holders) == 1:
        return holders[0]
    choice = f"choose one of {holders} with airr_mod" if holders else "read the receptors with scirpy or io.read_airr"
    raise InputError(f"no modality {airr_mod!r} has chains in obsm[{airr_key!r}]; {choice}")


class Repertoire:
    """An AnnData with chains, and the MuData around it if there is one."""

    def __init__(self, data: "AnnData | MuData", airr_mod: str = "airr", airr_key: str = "airr") -> None:
        self.mdata: MuData | None = None
        self.airr_key = airr_key
        if hasattr(data, "mod"):
            self.mdata, self.airr_mod = data, _modality(data, airr_mod, airr_key)
            data = data.mod[self.airr_mod]
        if not isinstance(data, AnnData):
            raise TypeError(f"expected an AnnData or a MuData, not {type(data).__name__}; restore_table takes tables")
        if not isinstance(data.obsm.get(airr_key), ak.Array):
            raise InputError(f"no chains in obsm[{airr_key!r}]; read the receptors with scirpy or io.read_airr first")
        self.adata = data

    @property
    def airr(self) -> ak.Array:
        return self.adata.obsm[self.airr_key]

    @property
    def cell_of_chain(self) -> np.ndarray:
        return np.repeat(np.arange(self.adata.n_obs), ragged.chain_counts(self.airr))

    def table(self, fields: Collection[str] | None = None) -> pl.DataFrame:
        """Return one row per chain, with those of `fields` that exist (default: all)."""
        return ragged.to_table(self.airr, fields)

    def table_of_cell(self, cell: str | int, fields: Collection[str]) -> pl.DataFrame:
        """Return the chains of the cell with this name or place."""
        names = self.adata.obs_names
        places = np.flatnonzero(names == cell if isinstance(cell, str) else np.arange(len(names)) == cell)
        if len(places) != 1:
            raise InputError(f"{len(places) or 'no'} cells are {cell!r}; give one of obs_names, or its place from 0")
        return ragged.to_table(self.airr[places], fields)

    def _obs_frames(self) -> list[pd.DataFrame]:
        """Return the receptors' own `obs`, then those of the MuData and its other modalities for the same cells."""
        if self.mdata is None:
            return [self.adata.obs]
        others = [self.mdata.obs, *(each.obs for each in self.mdata.mod.values() if each is not self.adata)]
        return [self.adata.obs, *(obs.reindex(self.adata.obs_names) for obs in others if obs.index.is_unique)]

    def label(self, name: str) -> pd.Series:
        """Return a column of any `obs` that has it; else each cell's first value of that chain field."""
        for frame in self._obs_frames():
            if name in frame.columns:
                return frame[name]
        if name not in self.airr.fields:
            raise InputError(f"no obs column or chain field is named {name!r}")
        field = self.table([name]).to_series().to_pandas().set_axis(self.cell_of_chain)
        return field.groupby(level=0).first().reindex(range(self.adata.n_obs)).set_axis(self.adata.obs_names)

    def with_obs(self, table: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
        """Add the `obs` columns of those names to each chain.

        Where a chain has such a field too, the receptors' own `obs` overrules it: that is where users correct labels.
        """
        wanted, frames = {plain(name) for name in names}, self._obs_frames()
        for frame in frames:
            for label in from_pandas(frame[[name for name in frame.columns if plain(str(name)) in wanted]]):
                label = label.cast(pl.String).gather(self.cell_of_chain)
                own = next((name for name in table.columns if plain(name) == plain(label.name)), None)
                if own is None:
                    table = table.with_columns(label)
                else:
                    stated = table.select(values.text(pl.col(own))).to_series()
                    overruled = (
                        stated.ne_missing(label) if frame is frames[0] else stated.is_null()
                    ) & label.is_not_null()
                    table = table.with_columns(label.zip_with(overruled, table[own].cast(pl.String)).alias(own))
        return table

    def _fields_like(self, name: str | None) -> list[str]:
        return [name, *(field for field in self.airr.fields if plain(field) == plain(name))] if name else []

    def table_to_restore(self, donor: str | None) -> pl.DataFrame:
        """Return what the pipeline reads of each chain."""
        named = [donor] if donor else []
        table = self.with_obs(self.table({*USED, *self._fields_like(donor)}), [*GROUPING_COLUMNS, *named])
        return table.with_columns(cell_id=self.cell_of_chain)

    def table_to_plot(self, groupby: str | None = None) -> pl.DataFrame:
        """Return the restoration's fields, and the labels that chains can be grouped by."""
        labels = [*GROUPING_COLUMNS, *([groupby] if groupby else [])]
        return self.with_obs(self.table({*readback.FIELDS, *labels, *self._fields_like(groupby)}), labels)

    def set_fields(self, columns: pl.DataFrame) -> None:
        """Add or replace chain fields."""
        self.adata.obsm[self.airr_key] = ragged.with_columns(self.airr, columns)

    def set_obs(self, columns: Mapping[str, Any]) -> None:
        """Write columns to `obs`, and mirror them in the MuData as scirpy does."""
        for name, column in columns.items():
            self.adata.obs[name] = column
            if self.mdata is not None:
                if self.adata.obs_names.is_unique:
                    places = self.adata.obs_names.get_indexer(self.mdata.obs_names)
                else:
                    places = self.mdata.obsmap[self.airr_mod].ravel().astype(np.int64) - 1
                mirrored = pd.api.extensions.take(self.adata.obs[name].values, places, allow_fill=True)
                self.mdata.obs[f"{self.airr_mod}:{name}"] = mirrored

    def record(self, key: str) -> Record | None:
        """Return the record of the restoration or of an embedding."""
        return self.adata.uns.get(UNS_KEY, {}).get(key)

    def reference(self, germlines: str | PathLike[str] | None) -> Reference:
        """Return the germlines to read the stored restoration back with."""
        return reference_of(self.record(RESTORE_KEY), germlines)

    def germline_release(self) -> str:
        """Name the germlines of the stored restoration."""
        return (self.record(RESTORE_KEY) or {}).get("germline_release", RELEASE)

    def drop_results(self, key: str) -> None:
        """Remove the columns and arrays that a record says it `wrote`, so that none outlives a new result."""
        if self.adata.is_view:  # Writing to it makes it an object of its own, which deleting would not.
            self.adata.obs = self.adata.obs.copy()
        for name in (self.record(key) or {}).get("wrote", ()):
            holders = [(self.adata.obs, name), (self.adata.obsm, name)]
            holders += [] if self.mdata is None else [(self.mdata.obs, f"{self.airr_mod}:{name}")]
            for holder, own in holders:
                if own in holder:
                    del holder[own]

    def set_record(self, key: str, record: Record) -> None:
        """Store a record, without touching a dictionary that a parent object may share."""
        self.adata.uns[UNS_KEY] = {**self.adata.uns.get(UNS_KEY, {}), key: record}
