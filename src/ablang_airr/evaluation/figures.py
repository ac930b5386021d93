"""The evaluation's pictures."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ablang_airr.evaluation.representation import cell_classes

_BIN = 5


def _categories(axes: Axes, points: np.ndarray, labels: pl.Series, most: int = 9) -> None:
    common = labels.drop_nulls().value_counts(name="n").sort("n", labels.name, descending=True).to_series()[:most]
    axes.scatter(points[:, 0], points[:, 1], s=3, color="lightgrey")
    for label in common:
        x, y = points[(labels == label).fill_null(False).to_numpy()].T
        axes.scatter(x, y, s=3, label=label)
    if len(common):
        axes.legend(markerscale=3, fontsize=7, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def draw_umaps(vectors: Mapping[str, np.ndarray], chains: pl.DataFrame, path: Path) -> None:
    """Draw a row of UMAPs per method, coloured by V gene, mutation count and, if known, cell type."""
    from umap import UMAP  # Compiles on import.

    classes = cell_classes(chains)
    labelled = classes.null_count() < len(classes)
    figure = Figure((4.6 * (2 + labelled), 3.6 * len(vectors)), layout="constrained")
    for row, (method, matrix) in zip(
        figure.subplots(len(vectors), 2 + labelled, squeeze=False), vectors.items(), strict=True
    ):
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # About its own use of scikit-learn.
            points = UMAP(min_dist=0.6, random_state=0, n_jobs=1).fit_transform(matrix)
        _categories(row[0], points, chains["v_call"])
        figure.colorbar(row[1].scatter(*points.T, s=3, c=chains["mutations"].to_numpy(), vmax=20), ax=row[1])
        if labelled:
            _categories(row[2], points, classes)
        for axes, title in zip(row, ("V gene", "mutations", "cell type"), strict=False):
            axes.set(title=f"{method}: {title}", xticks=[], yticks=[])
    figure.savefig(path, dpi=90)


def draw_errors(results: pl.DataFrame, path: Path) -> None:
    """Draw, for each species and chain, errors by number of missing residues and by region."""
    groups = results.filter(pl.col("table").is_in(["missing", "regions"])).partition_by("species", "chain")
    colours = {
        method: f"C{index}" for index, method in enumerate(pl.concat(groups)["method"].unique(maintain_order=True))
    }
    figure = Figure((4.2 * len(groups) + 2.4, 6.4), layout="constrained")
    for (upper, lower), group in zip(figure.subplots(2, len(groups), squeeze=False).T, groups, strict=True):
        for (method,), rows in group.filter(table="missing").group_by("method", maintain_order=True):
            count = pl.col("setting").cast(pl.Int64)
            pooled = (pl.col("value") * count).sum() / count.sum()
            binned = rows.group_by((count - 1) // _BIN, maintain_order=True).agg(x=count.mean(), y=pooled)
            upper.plot(
                binned["x"], binned["y"], "x--" if "unknown" in method else "o-", color=colours[method], label=method
            )
        for (method,), rows in group.filter(table="regions").group_by("method", maintain_order=True):
            lower.plot(rows["setting"].to_list(), rows["value"], "o", color=colours[method], alpha=0.8)
        upper.set(title=f"{group['species'][0]} {group['chain'][0]}", xlabel=f"first residues missing (bins of {_BIN})")
        lower.set(xlabel="region of an ambiguous residue")
        for axes in (upper, lower):
            axes.set_yscale("symlog", linthresh=2)
            axes.set(ylim=(0, 130), ylabel="% wrong")
            axes.set_yticks([0, 1, 2, 5, 10, 20, 50, 100], labels="0 1 2 5 10 20 50 100".split())
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=90)
