"""Pictures of one chain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ablang_airr.domain.reference import Reference
from ablang_airr.letters import ALPHABET, from_codes
from ablang_airr.plots.style import BESIDE, COLOURS, GREY, mark_regions
from ablang_airr.restore import readback
from ablang_airr.restore.options import EVIDENCE

_EVIDENCE_COLOURS = dict(zip(EVIDENCE, (COLOURS[2], COLOURS[4], COLOURS[3], COLOURS[0], COLOURS[1]), strict=True))
_LETTER: dict[str, Any] = {"ha": "center", "va": "center", "family": "monospace", "size": 8}
_RESTORED_Y, _GERMLINE_Y = -0.14, -0.34
_SMALLEST_BITS = 0.02


def _tick(ax: Axes, positions: Sequence[str]) -> None:
    every = 1 if len(positions) <= 30 else 5
    places = [place for place, position in enumerate(positions) if every == 1 or float(position) % every == 0]
    # Across a gap in the numbering, two labels would overlap.
    places = [place for place, before in zip(places, [-every, *places], strict=False) if place - before > every // 2]
    ax.set_xticks(places, [positions[place] for place in places], size=8, rotation=90 * (every == 1))
    mark_regions(ax, positions)


def draw_chain(chain: pl.DataFrame, reference: Reference, ax: Axes) -> None:
    """Draw one row of a `readback.checked` table above its germline, with a bar for each filled residue."""
    restored, positions = chain["sequence_aa_restored"].item(), readback.positions_of_one(chain, reference)
    germline = list(from_codes(readback.number_restored(chain, reference).germline(reference))[0])
    filled = readback.filled_residues(chain, reference)
    colours = {}
    for fill in filled.iter_rows(named=True):
        place = fill["position"] - 1
        colours[place], germline[place] = _EVIDENCE_COLOURS[fill["evidence"]], fill["germline_residue"]
        ax.bar(place, fill["probability"], color=colours[place])
    for place, (letter, expected) in enumerate(zip(restored, germline, strict=False)):
        weight = "bold" if place in colours else "normal"
        ax.text(place, _RESTORED_Y, letter, color=colours.get(place, "black"), weight=weight, **_LETTER)
        if expected != "X":
            ax.text(
                place,
                _GERMLINE_Y,
                "·" if expected == letter else expected,
                color=GREY if expected == letter else "black",
                **_LETTER,
            )
    _tick(ax, positions)
    ax.set_ylim(_GERMLINE_Y - 0.14, 1.02)
    names = ["germline", "restored", "0", "0.5", "probability 1"]
    ax.set_yticks([_GERMLINE_Y, _RESTORED_Y, 0, 0.5, 1], names, size=8)
    used = [Patch(color=colour, label=kind) for kind, colour in _EVIDENCE_COLOURS.items() if kind in filled["evidence"]]
    if used:
        ax.legend(handles=used, title="Evidence", **BESIDE)


def draw_logo(likelihoods: np.ndarray, residues: Sequence[str], positions: Sequence[str], ax: Axes) -> None:
    """Draw a stack of letters per position, as high as the prediction is informative, above the chain's own."""
    import logomaker  # Slow to import.

    information = np.log2(len(ALPHABET)) + (likelihoods * np.log2(likelihoods.clip(1e-12))).sum(1, keepdims=True)
    heights = likelihoods * information
    # Letters too small to see would still take most of the drawing time.
    heights = pd.DataFrame(np.where(heights < _SMALLEST_BITS, 0, heights).astype(float), columns=list(ALPHABET))
    logomaker.Logo(heights, ax=ax, color_scheme="chemistry")
    for place, letter in enumerate(residues):
        is_favourite = ALPHABET[likelihoods[place].argmax()] == letter
        ax.text(
            place,
            -0.25,
            letter,
            color="black" if is_favourite else COLOURS[1],
            weight="normal" if is_favourite else "bold",
            **_LETTER,
        )
    _tick(ax, positions)
    ax.set(ylabel="Bits", ylim=(-0.5, 4.4))
    ax.set_yticks([-0.25, 1, 2, 3, 4], ["chain", "1", "2", "3", "4"], size=8)
