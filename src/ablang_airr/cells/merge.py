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
from ablang_airr.tables.frames import categorical, from_pandas, stack
from ablang_airr.tables.read import with_source
from ablang_airr.tables.standard import standardise


def concat(samples: Mapping[str, Repertoire], **kwargs: Any) -> anndata.AnnData:
    """Join samples under one set of chain fields, keeping their cells apart."""
    if not samples:
        raise InputError("no sample was given")
    key = next(iter(samples.values())).airr_key
    parts = {}
    for name, sample in samples.items():
        adata = sample.adata.to_memory() if sample.adata.isbacked else sample.adata
        earlier = from_pandas(adata.obs.filter(["source_file"])) if "source_file" in adata.obs else pl.DataFrame(height=adata.n_obs)
        obs = adata.obs.assign(source_file=categorical(with_source(earlier, name, True)["source_file"]))
        obsm = {other: adata.obsm[other] for other in adata.obsm if other not in (key, "chain_indices")}
        parts[name] = anndata.AnnData(adata.X, obs, adata.var, dict(adata.uns), obsm=obsm, layers=dict(adata.layers), raw=adata.raw, obsp=dict(adata.obsp), varm=dict(adata.varm))
    shared_barcodes = pd.Index(np.concatenate([part.obs_names for part in parts.values()])).has_duplicates
    # An outer join would pad an embedding that some samples lack with NaN, which scanpy refuses.
    common = set.intersection(*(set(part.obsm) for part in parts.values()))
    for part in parts.values():
        part.obsm = {other: part.obsm[other] for other in common}
    defaults = {"join": "outer", "uns_merge": "same", "index_unique": "_" if shared_barcodes else None}
    keys = kwargs.pop("keys", list(parts))
    joined = anndata.concat(list(parts.values()), keys=keys, **(defaults | kwargs))
    joined.uns.pop("chain_indices", None)
    counts = np.concatenate([ragged.chain_counts(sample.airr) for sample in samples.values()])
    joined.obsm[key] = ragged.from_table(stack(standardise(sample.table()) for sample in samples.values()), counts)
    return joined
