"""Read stored embeddings back, and refuse to compare those that were made differently."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ablang_airr.analysis import choice
from ablang_airr.analysis.embedding import Method, has_blocks
from ablang_airr.analysis.neighbours import Cells
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.domain.reference import load_reference
from ablang_airr.errors import InputError
from ablang_airr.restore import readback


def _heavy_cdr3(repertoire: Repertoire, kinds: np.ndarray) -> np.ndarray:
    heavy = choice.best_chains(repertoire.table(choice.FIELDS), repertoire.cell_of_chain, ("heavy",))
    cdr3 = np.full(len(kinds), "", np.dtypes.StringDType())
    cdr3[heavy["cell"].to_numpy()] = readback.observed_cdr3(heavy, load_reference())
    cdr3[kinds == "light"] = ""
    return cdr3


def _stored(repertoire: Repertoire, key: str, whose: str) -> tuple[Cells, set[str], set[str]]:
    """Return the cells, and the models and methods that `obs` names; `uns` does not survive `anndata.concat`."""
    obs, prefix, record = repertoire.adata.obs, key.removeprefix("X_"), repertoire.record(key)
    models, kinds, methods = (obs.get(f"{prefix}_{name}") for name in ("model", "chains", "method"))
    if key not in repertoire.adata.obsm or models is None or kinds is None or methods is None and record is None:
        raise InputError(f"{whose} has no embedding {key!r} with its obs columns; run tl.embed on it first")
    vectors = np.asarray(repertoire.adata.obsm[key])
    if models.isna().any() or methods is not None and methods.isna().any() or not np.isfinite(vectors).all():
        raise InputError(f"some cells of {whose} were not embedded; run tl.embed on it again")
    # Version 0.1 wrote no method, and had only the default pooling.
    named = set(methods) if methods is not None else {Method((record or {})["params"]["chains"]).label(joint=False)}
    return Cells(vectors, kinds.to_numpy(str), np.full(len(obs), "")), set(models), named


def comparable(repertoires: Mapping[str, Repertoire], key: str, *, with_cdr3: bool) -> tuple[list[Cells], bool]:
    """Return each named repertoire's cells, and whether their vectors have a heavy and a light half."""
    stored = [_stored(repertoire, key, whose) for whose, repertoire in repertoires.items()]
    models, methods = set().union(*(each[1] for each in stored)), set().union(*(each[2] for each in stored))
    # A model is its weights: neither a folder's name nor the precision makes it another.
    if len({label.split(" ")[-2] for label in models}) > 1:
        raise InputError(f"the embeddings come from different models ({'; '.join(sorted(models))}); embed all with one")
    if len(methods) > 1:
        raise InputError(f"the embeddings were made differently ({'; '.join(sorted(methods))}); embed all in one way")
    cells = [
        replace(own, cdr3=_heavy_cdr3(repertoire, own.kinds)) if with_cdr3 else own
        for (own, _, _), repertoire in zip(stored, repertoires.values(), strict=True)
    ]
    return cells, all(map(has_blocks, methods))
