"""Pictures of many restored chains. They take `readback.checked` tables."""

from collections import Counter

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ablang_airr.analysis.choice import chain_kind, check_chains
from ablang_airr.domain.reference import Reference
from ablang_airr.plots.style import BESIDE, COLOURS, GREY, literal, mark_regions
from ablang_airr.restore import readback
from ablang_airr.terms import SEQUENCED

_POSITIONS = [str(position) for position in range(1, 129)]
_CHAINS_PER_GROUP = 5000


def sequenced(table: pl.DataFrame, chain: str) -> pl.DataFrame:
    """Keep the chains of a kind that were read. Those made from gene calls lack nearly everything by definition."""
    return table.filter(pl.col("restore_status").is_in(SEQUENCED), chain_kind().is_in(check_chains(chain)))


def _by_position(positions: Counter[str]) -> np.ndarray:
    return np.array([positions[position] for position in _POSITIONS], float)


def draw_missing(chains: pl.DataFrame, reference: Reference, ax: Axes) -> None:
    """Draw, for each `group`, the share of the chains with a position in which it was filled."""
    sizes = chains["group"].value_counts().sort("count", "group", descending=[True, False])
    largest = sizes["group"].head(len(COLOURS)).sort()
    groups = [(name, chains.filter(group=name), colour) for name, colour in zip(largest, COLOURS, strict=False)]
    if len(rest := chains.filter(~pl.col("group").is_in(largest.implode()))):
        groups.append((f"{len(sizes) - len(largest):,} others", rest, GREY))
    lines, labels = [], []
    for name, group, colour in groups:
        drawn = group.sample(min(len(group), _CHAINS_PER_GROUP), seed=0)
        present = _by_position(Counter(p for positions in readback.positions_of(drawn, reference) for p in positions))
        filled = _by_position(Counter(readback.filled_residues(drawn, reference)["imgt_position"]))
        # A position that few chains have would give a wild share.
        common = np.flatnonzero(present >= len(drawn) / 4)
        lines += ax.plot(common + 1, filled[common] / present[common], color=colour, linewidth=1.3, clip_on=False)
        labels.append(f"{literal(name)} (n = {len(group):,})")
    mark_regions(ax, _POSITIONS, 1)
    ax.set(ylabel="Chains with it filled", ylim=(0, max(ax.get_ylim()[1], 0.02)))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    for text, label in zip(ax.legend(lines, ["-"] * len(lines), **BESIDE).get_texts(), labels, strict=True):
        text.set_text(label)  # Given directly, a label that starts with an underscore would be dropped.


def draw_agreement(chains: pl.DataFrame, reference: Reference, ax: Axes) -> None:
    """Draw, by position, how many of the residues that were predicted, not read or inherited, are the germline's."""
    filled = readback.filled_residues(chains, reference).filter(pl.col("evidence").is_in(["model", "germline"]))
    filled = filled.select(
        position=pl.col("imgt_position").str.extract(r"^\d+", 0),
        same=pl.col("residue") == pl.col("germline_residue").replace("X", None),
    )
    kinds = {"differs from it": (False, COLOURS[1]), "the germline's": (True, COLOURS[0]), "no germline": (None, GREY)}
    below = np.zeros(len(_POSITIONS))
    for label, (same, colour) in kinds.items():
        counts = _by_position(Counter(filled.filter(pl.col("same").eq_missing(same))["position"]))
        share = f" ({counts.sum() / len(filled):.1%})" if len(filled) else ""
        ax.bar(
            np.arange(1, len(counts) + 1), counts, 1, below, color=colour, label=f"{label}: {counts.sum():,.0f}{share}"
        )
        below += counts
    mark_regions(ax, _POSITIONS, 1)
    # Disagreements are too rare to see on a linear scale.
    ax.set_yscale("symlog", linthresh=1, linscale=0.3)
    ax.set(ylabel="Predicted residues (log scale)", ylim=(0, max(below.max() * 1.3, 1)))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.legend(handles=[ax.containers[index] for index in (1, 0, 2)], **BESIDE)


def draw_confidence(chains: pl.DataFrame, ax: Axes) -> None:
    """Draw a histogram of `restore_confidence` over the chains that lacked something."""
    confidence = chains.filter(restore_status="restored")["restore_confidence"].cast(pl.Float64, strict=False)
    ax.hist(confidence.drop_nulls().to_numpy(), bins=40, range=(0, 1), color=COLOURS[0])
    ax.set(xlabel="Probability that the whole domain is right", ylabel="Restored chains", xlim=(0, 1), ylim=(0, None))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)
