"""Measure what the embeddings cluster by, what `tl.query` finds, and how the scores agree, on real repertoires.

    python benchmarks/analysis.py FOLDER [--figure docs/figures/naive_memory.png]

FOLDER holds the public files named below and in `docs/analysis.md`.
"""

import argparse
import warnings
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
import scirpy as ir
from sklearn.metrics import adjusted_mutual_info_score, balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import ablang_airr as ab

MODEL = ab.load_model()
METHODS = [
    *({"chains": chains} for chains in ("both", "heavy", "light")),
    *({"pooling": pooling} for pooling in ("sum", "framework", "cdrs", "cdr3")),
    {"chains": "heavy", "pooling": "cdr3"},
    {"relative": True},
    {"chains": "heavy", "relative": True},
]


def name(method: dict) -> str:
    """Spell options as a user would."""
    return ", ".join(f"`{key}={value!r}`" for key, value in method.items()).replace("'", '"')


def first_heavy(adata: anndata.AnnData, field: str) -> pd.Series:
    """Return a field of each cell's heavy chain."""
    return ir.get.airr(adata, field, "VDJ_1")


def clonal_neighbours(path: Path) -> None:
    """Count the cells with a clonal relative, by the file's own `clone_id`, whose nearest neighbour is one."""
    adata = ab.io.read_airr(path)
    ab.pp.restore(adata, model=MODEL)
    ir.pp.index_chains(adata, filter=[])
    donor = adata.obs["subject"].astype(str) if "subject" in adata.obs else ""
    adata.obs["clone"] = donor + first_heavy(adata, "clone_id")
    has_relative = adata.obs["clone"].notna() & adata.obs["clone"].duplicated(keep=False)
    for pooling in ("mean", "cdr3"):
        ab.tl.embed(adata, model=MODEL, pooling=pooling)
        for identity in (0.75, None):
            found = ab.tl.query(adata, include_ref_cols="clone", cdr3_identity=identity, inplace=False)
            right = (found["clone"].astype(object) == adata.obs["clone"])[has_relative]
            typical = found["distance"][has_relative][right].median(), found["distance"][~has_relative].median()
            print(
                f"{path.name}, pooling {pooling}, cdr3_identity {identity}: {right.mean():.1%} of {len(right):,}; "
                f"median distance {typical[0]:.2f} to a relative, {typical[1]:.2f} for cells without one"
            )


def separation(vectors: np.ndarray, classes: pd.Series) -> float:
    """Return the balanced accuracy of 15 nearest neighbours, in five folds."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return balanced_accuracy_score(classes, cross_val_predict(KNeighborsClassifier(15), vectors, classes, cv=folds))


def clusters(path: Path, figure: Path | None) -> None:
    """Print, for each embedding of the paired cells, how far Leiden follows each label."""
    adata = anndata.read_h5ad(path)
    ab.tl.embed(adata, model=MODEL)
    ab.tl.mutations(adata)
    adata = adata[adata.obs["ablang_chains"] == "paired"].copy()
    mutations = adata.obs["ablang_heavy_substitutions"] + adata.obs["ablang_light_substitutions"]
    labels = {
        "Heavy V": first_heavy(adata, "v_call").astype(str).str.split("*").str[0],
        "Light V": ir.get.airr(adata, "v_call", "VJ_1").astype(str).str.split("*").str[0],
        "Heavy J": first_heavy(adata, "j_call").astype(str).str.split("*").str[0],
        "Mutations": np.digitize(mutations, [1, 5, 15]),
        "Cell type": adata.obs["cell_type"],
    }
    kind = adata.obs["cell_type"].str.lower().str.extract("(naive|memory)", expand=False)
    known = kind.notna().to_numpy()
    print(
        f"{adata.n_obs} paired cells; {kind.value_counts().to_dict()} of {dict(adata.obs['cell_type'].value_counts())}"
    )
    by_count = separation(mutations.to_numpy()[known, None], kind[known])
    print(f"naive against memory by the count of mutations alone: {by_count:.3f}")
    print("| Options |", " | ".join(labels), "| Naive against memory |\n|---|" + "---|" * (len(labels) + 1))
    results = []
    for method in METHODS:
        ab.tl.embed(adata, model=MODEL, **method)
        sc.pp.neighbors(adata, use_rep="X_ablang")
        sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
        scores = [adjusted_mutual_info_score(values, adata.obs["leiden"]) for values in labels.values()]
        accuracy = separation(adata.obsm["X_ablang"][known], kind[known])
        print(f"| {name(method)} |", " | ".join(f"{score:.2f}" for score in (*scores, accuracy)), "|")
        results.append((accuracy, name(method).replace("`", ""), adata.copy()))
    if figure:
        axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")[1]
        for (_, title, shown), row in zip((results[0], max(results, key=lambda result: result[0])), axes, strict=True):
            sc.tl.umap(shown)
            shown.obs["mutations"], shown.obs["kind"] = mutations, kind.astype("category")
            sc.pl.umap(shown, color="kind", title=title, size=25, ax=row[0], show=False)
            sc.pl.umap(shown, color="mutations", vmax=30, size=25, ax=row[1], show=False)
        plt.savefig(figure, dpi=100)


def scores(path: Path) -> None:
    """Compare the quick scores with the exact one, on 100 heavy chains."""
    adata = anndata.read_h5ad(path)[:100].copy()
    for method in ("pll", "fast_pll", "one_pass"):
        ab.tl.score(adata, model=MODEL, method=method, chains="heavy")
    table = adata.obs.filter(like="ablang_heavy_").dropna()
    print(table.corr("spearman").iloc[0].round(3).to_dict(), "means", table.mean().round(3).to_dict())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--figure", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", anndata.ExperimentalFeatureWarning)
    clonal_neighbours(arguments.folder / "changeo_bulk_dengue_d13.tsv.gz")
    clonal_neighbours(arguments.folder / "immcantation_flu_sc.tsv.gz")
    clusters(arguments.folder / "cyclo2_celltypes.h5ad", arguments.figure)
    scores(arguments.folder / "cyclo2_celltypes.h5ad")
