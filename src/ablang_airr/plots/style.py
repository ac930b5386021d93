"""What the plots share."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from matplotlib.axes import Axes

from ablang_airr.domain.numbering import region_of

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#999999"
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "fontsize": 8}
"""Where a legend goes."""


def literal(text: str, longest: int = 40) -> str:
    """Make a user's text safe for matplotlib, which reads `$` as mathematics, and short enough for a legend."""
    return (text if len(text) <= longest else f"…{text[1 - longest :]}").replace("$", r"\$")


def mark_regions(ax: Axes, positions: Sequence[str], first: int = 0) -> None:
    """Shade and name the CDRs, where the positions are drawn one apart from x = `first`."""
    start = first - 0.5
    ax.set_xlim(start, start + len(positions))
    for region, run in groupby(map(region_of, positions)):
        stop = start + len(list(run))
        if region.startswith("cdr"):
            ax.axvspan(start, stop, color="#EEEEEE", zorder=-1, linewidth=0)
            ax.text(
                (start + stop) / 2,
                1.01,
                region.upper(),
                ha="center",
                va="bottom",
                size=8,
                transform=ax.get_xaxis_transform(),
            )
        start = stop
    ax.set_xlabel("IMGT position")
    ax.spines[["top", "right"]].set_visible(False)
