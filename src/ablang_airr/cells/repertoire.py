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
from ablang_airr.domain.reference import Reference, load_reference
from ablang_airr.errors import InputError
from ablang_airr.record import RESTORE_KEY, UNS_KEY, Record
from ablang_airr.tables.chains import donor_origins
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

    def with_obs(self, table: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
        """Add the `obs` columns of those names to each chain; a chain's own value comes first."""
        wanted, frames = {plain(name) for name in names}, [self.adata.obs]
        if self.mdata is not None and self.mdata.obs_names.is_unique:
            frames.append(self.mdata.obs.reindex(self.adata.obs_names))
        if self.mdata is not None:
            others = [modality.obs for modality in self.mdata.mod.values() if modality is not self.adata]
            frames += [obs.reindex(self.adata.obs_names) for obs in others if obs.index.is_unique]
        for frame in frames:
            for name in frame.columns:
                if plain(str(name)) in wanted:
                    column = from_pandas(frame[[name]]).to_series().cast(pl.String).gather(self.cell_of_chain)
                    own = next((other for other in table.columns if plain(other) == plain(name)), None)
                    table = table.with_columns(table[own].cast(pl.String).fill_null(column) if own else column)
        return table

    def table_to_restore(self, donor: str | None) -> pl.DataFrame:
        """Return what the pipeline reads of each chain."""
        earlier = [name for column in self.table(["restore_donor"]) for name in donor_origins(column)]
        named = [donor] if donor else earlier
        table = self.table({*USED, *named})
        return self.with_obs(table, [*GROUPING_COLUMNS, *named]).with_columns(cell_id=self.cell_of_chain)

    def set_fields(self, columns: pl.DataFrame) -> None:
        """Add or replace chain fields."""
        self.adata.obsm[self.airr_key] = ragged.with_columns(self.airr, columns)

    def set_obs(self, columns: Mapping[str, Any]) -> None:
        """Write columns to `obs`, and mirror them in the MuData as scirpy does."""
        for name, column in columns.items():
            self.adata.obs[name] = column
            if self.mdata is not None:
                places = self.mdata.obsmap[self.airr_mod].ravel().astype(np.int64) - 1
                mirrored = pd.api.extensions.take(self.adata.obs[name].values, places, allow_fill=True)
                self.mdata.obs[f"{self.airr_mod}:{name}"] = mirrored

    def record(self, key: str) -> Record | None:
        """Return the record of the restoration or of an embedding."""
        return self.adata.uns.get(UNS_KEY, {}).get(key)

    def reference(self, germlines: str | PathLike[str] | None) -> Reference:
        """Return the germlines to read a restoration back with; they must be the user's own if it used those."""
        used = (self.record(RESTORE_KEY) or {}).get("params", {}).get("germlines")
        if used and germlines is None:
            raise InputError(f"these chains were restored with the germlines in {used}; pass that file as germlines=")
        return load_reference(germlines)

    def set_record(self, key: str, record: Record) -> None:
        """Store a record, without touching a dictionary that a parent object may share."""
        self.adata.uns[UNS_KEY] = {**self.adata.uns.get(UNS_KEY, {}), key: record}
