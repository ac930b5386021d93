"""An AnnData in Zarr whose `obsm` is written piece by piece, in anndata's own encodings."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anndata
import awkward as ak
import numpy as np
import polars as pl
import zarr

from ablang_airr.atomic import atomic_path
from ablang_airr.cells import ragged

_CELLS_PER_CHUNK, _ITEMS_PER_CHUNK = 4096, 1 << 20


class GrowingStore:
    """Each piece holds the next cells."""

    def __init__(self, obsm: zarr.Group) -> None:
        self._obsm = obsm

    def append_vectors(self, key: str, vectors: np.ndarray) -> None:
        if key in self._obsm:
            zarr.open_array(self._obsm.store_path / key, mode="r+").append(vectors)
        else:
            chunks = (_CELLS_PER_CHUNK, vectors.shape[1])
            anndata.io.write_elem(self._obsm, key, vectors, dataset_kwargs={"chunks": chunks})

    def append_chains(self, key: str, chains: pl.DataFrame, counts: np.ndarray) -> None:
        """Every piece must have the same columns and types."""
        airr = ragged.with_fixed_form(chains, counts)
        if key not in self._obsm:
            return anndata.io.write_elem(self._obsm, key, airr, dataset_kwargs={"chunks": (_ITEMS_PER_CHUNK,)})
        group = self._obsm.require_group(key)
        form, length, buffers = ak.to_buffers(airr)
        if form.to_json() != group.attrs["form"]:
            raise RuntimeError(f"the shards' chains differ in type: {form.type}")
        for name, values in buffers.items():
            stored = zarr.open_array(group.store_path / name, mode="r+")
            if len(values := values[1:] + stored[-1] if name.endswith("-offsets") else values):
                stored.append(values)
        group.attrs["length"] += length  # type: ignore[operator]


@contextmanager
def growing_store(skeleton: anndata.AnnData, path: Path) -> Iterator[GrowingStore]:
    """Write an object that has all but its `obsm`. It appears at `path` once the block has added that."""
    with atomic_path(path) as draft:
        skeleton.write_zarr(draft)
        root = zarr.open_group(draft, mode="r+", use_consolidated=False)
        yield GrowingStore(root.require_group("obsm"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")  # anndata writes it, and reads it.
            zarr.consolidate_metadata(root.store)
