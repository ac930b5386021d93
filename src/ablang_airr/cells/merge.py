"""Several repertoires as one."""

from collections.abc import Mapping
from typing import Any

import anndata
import numpy as np
import pandas as pd
import polars as pl

from ablang_airr.cells import ragged
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.errors import InputError
from ablang_airr.tables.dialects import SOURCE
from ablang_airr.tables.frames import categorical, from_pandas, stack
from ablang_airr.tables.read import with_source
from ablang_airr.tables.standard import standardise


def _without_chains(adata: anndata.AnnData, name: str, obsm_keys: set[str]) -> anndata.AnnData:
    """Return a shallow copy that knows its sample's name."""
    earlier = pl.DataFrame(height=adata.n_obs).with_columns(from_pandas(adata.obs.filter([SOURCE])))
    obs = adata.obs.assign(**{SOURCE: categorical(with_source(earlier, name, True)[SOURCE])})
    uns = {key: value for key, value in adata.uns.items() if key != "chain_indices"}
    slots = {slot: getattr(adata, slot) for slot in ("layers", "obsp", "varm")}
    # Since anndata 0.13, X is also the layer named None.
    matrices = {slot: {key: arrays[key] for key in arrays if key is not None} for slot, arrays in slots.items()}
    # A backed file without genes has no X to ask for.
    x = None if not adata.n_vars else adata.X[:] if adata.isbacked else adata.X
    obsm = {key: adata.obsm[key] for key in obsm_keys}
    return anndata.AnnData(x, obs, adata.var, uns, obsm=obsm, raw=adata.raw, **matrices)


def concat(samples: Mapping[str, Repertoire], **kwargs: Any) -> anndata.AnnData:
    """Join samples under one set of chain fields, keeping their cells apart."""
    if not samples:
        raise InputError("no sample was given")
    key = next(iter(samples.values())).airr_key
    # An outer join would pad an embedding that some samples lack with NaN, which scanpy refuses.
    common = set.intersection(*(set(sample.adata.obsm) for sample in samples.values())) - {key, "chain_indices"}
    parts = [_without_chains(sample.adata, name, common) for name, sample in samples.items()]
    shared_barcodes = pd.Index(np.concatenate([part.obs_names for part in parts])).has_duplicates
    defaults = {
        "join": "outer",
        "uns_merge": "same",
        "keys": list(samples),
        "index_unique": "_" if shared_barcodes else None,
    }
    joined = anndata.concat(parts, **(defaults | kwargs))
    counts = np.concatenate([ragged.chain_counts(sample.airr) for sample in samples.values()])
    joined.obsm[key] = ragged.from_table(stack(standardise(sample.table()) for sample in samples.values()), counts)
    return joined
