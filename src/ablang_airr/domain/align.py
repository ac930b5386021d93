"""Local alignment of many reads to one V gene each, with gap costs by IMGT region.

A read is seen through a window in which slot `s` lies at column `LEFT + s`, give or take the band.
"""

from dataclasses import dataclass

import numpy as np

from ablang_airr.domain.reference import NAT, Genes
from ablang_airr.domain.template import CYS, V_SLOTS
from ablang_airr.letters import BLANK

LEFT, BAND = 40, 16
_LANES = 2 * BAND + 1
SKIPPED = -1

# By IMGT column. Indels gather in the CDRs; in FR1 a cheap gap would join adapter or leader to the domain.
_GAP_OPEN = np.full(V_SLOTS, 11 * NAT)
_GAP_OPEN[:22], _GAP_OPEN[26:39], _GAP_OPEN[55:66], _GAP_OPEN[98:] = 14 * NAT, 8 * NAT, 8 * NAT, 30 * NAT
_GAP_EXTEND = NAT // 2
# A cell is a score times _UNIT plus the lane that it came from, so that `maximum` also records the way back.
_UNIT, _FRESH = 64, 63
_NEVER = -(2**28)


@dataclass
class Paths:
    """Where each slot lies in its window. Outside the aligned stretch, the path runs on without gaps."""

    columns: np.ndarray
    """(read, slot): the window's column, or `SKIPPED` for a deletion."""
    score: np.ndarray
    gap_cost: np.ndarray


def straight_columns(cys: np.ndarray) -> np.ndarray:
    """Return gapless paths that put Cys104 at the given columns."""
    return (cys[:, None] + np.arange(-CYS, 1)).astype(np.int16)


def on_slots(window: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the residue that lies on each slot."""
    return np.where(columns == SKIPPED, BLANK, np.take_along_axis(window, columns, 1))


def slot_scores(genes: Genes, gene: np.ndarray, residues: np.ndarray, first_slot: int = 0) -> np.ndarray:
    """Score residues that lie on consecutive slots against each read's gene."""
    _, slots, codes = genes.scores.shape
    places = (gene[:, None] * slots + np.arange(first_slot, first_slot + residues.shape[1])) * codes
    return genes.scores.take(places + residues).astype(np.int16)


def align(window: np.ndarray, genes: Genes, gene: np.ndarray) -> Paths:
    """Align each window to its gene."""
    count = len(window)
    _, slots, codes = genes.scores.shape
    residues = np.ascontiguousarray(window[:, LEFT - BAND : LEFT + V_SLOTS + BAND].T)
    opening = (_GAP_OPEN[genes.columns[gene, :V_SLOTS]].T * _UNIT).astype(np.int32)
    lanes = np.arange(_LANES, dtype=np.int32)[:, None]
    extend, first_slot = _GAP_EXTEND * _UNIT, genes.first_slot[gene]

    came_from = np.empty((V_SLOTS, _LANES, count), np.uint8)
    matched = np.full((_LANES, count), _NEVER, np.int32)
    deleted, inserted = matched.copy(), matched.copy()
    best, best_slot = np.zeros(count, np.int32), np.zeros(count, np.intp)
    for slot in range(V_SLOTS):
        gapped = matched - opening[slot]
        inserted[1:] = gapped[:-1]
        for reach in (1, 2, 4, 8):
            np.maximum(inserted[reach:], inserted[:-reach] - reach * extend, out=inserted[reach:])
        entry = np.maximum(np.maximum(matched, deleted), inserted).clip(min=_FRESH)
        deleted[:-1] = np.maximum(gapped[1:], deleted[1:] - extend)
        came_from[slot] = entry & _FRESH
        scores = genes.scores.take((gene * slots + slot) * codes + residues[slot : slot + _LANES])
        matched = (entry & ~_FRESH) + scores.astype(np.int32) * _UNIT + lanes
        matched[:, slot < first_slot] = _NEVER
        top = matched.max(0)
        better = top > best | _FRESH
        best[better], best_slot[better] = top[better], slot

    columns = _trace_back(came_from, best_slot, np.where(best > 0, best & _FRESH, BAND))
    steps = np.diff(np.where(columns == SKIPPED, np.maximum.accumulate(columns, 1), columns))
    skipped = columns == SKIPPED
    opened = (steps > 1) | (skipped[:, 1:] & ~skipped[:, :-1])
    gap_cost = (opened * opening.T[:, 1:] // _UNIT).sum(1) + (np.abs(steps - 1).sum(1) - opened.sum(1)) * _GAP_EXTEND
    return Paths(columns, best // _UNIT, gap_cost)


def _trace_back(came_from: np.ndarray, last_slot: np.ndarray, lane: np.ndarray) -> np.ndarray:
    reads = np.arange(len(lane))
    columns = np.empty((V_SLOTS, len(lane)), np.int16)
    aligned, skipping = np.ones(len(lane), bool), np.zeros(len(lane), np.int32)
    for slot in range(CYS, -1, -1):
        columns[slot] = np.where(skipping > 0, SKIPPED, LEFT - BAND + slot + lane)
        source = came_from[slot, lane, reads]
        moving = aligned & (slot <= last_slot) & (skipping == 0)
        aligned &= ~(moving & (source == _FRESH))
        moving &= aligned
        skipping = np.where(moving, source - lane, skipping - 1).clip(0)
        lane = np.where(moving, source, lane)
    return np.ascontiguousarray(columns.T)
