"""The rule that turns all evidence into one probability per residue; `docs/restoration.md` states it in words."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
_FLOOR = 1e-7


@dataclass(frozen=True)
class Evidence:
    """One row of 20 per gap from each source; NaN where a source is silent, or zeros from the lineage."""

    model: np.ndarray
    germline: np.ndarray
    codon: np.ndarray
    lineage: np.ndarray
    mutation_load: np.ndarray
    unmutated: np.ndarray
    """Whether the gap's chain is human and shows no mutation at all."""


@dataclass(frozen=True)
class Weights:
    """Fitted by `scripts/fit_rule.py`."""

    model: float
    germline: float
    model_alone: float
    germline_alone: float
    load: float
    """How much a chain's distance from any known germline flattens the prediction."""
    lineage_gain: float
    lineage_shift: float
    dependence: float
    """Errors in one chain come together, so its confidence exceeds the product of its probabilities."""
    dependence_if_unmutated: float
    """A corpus of distinct sequences hides how many reads are pure germline, so the model doubts those too much."""


@cache
def fitted_weights() -> Weights:
    """The bundled weights."""
    return Weights(**json.loads(WEIGHTS_FILE.read_bytes()))


def speaks(source: np.ndarray) -> np.ndarray:
    """Flag the gaps on which a source has something to say."""
    return source.sum(1) > 0


def _normalised(odds: np.ndarray) -> np.ndarray:
    return odds / odds.sum(1, keepdims=True)


def combine(evidence: Evidence, weights: Weights) -> np.ndarray:
    """Return P(residue) for each gap."""
    has_model, has_germline = speaks(evidence.model), speaks(evidence.germline)
    nats = np.zeros(evidence.model.shape, np.float32)
    for source, weight in (
        (evidence.model, np.where(has_germline, weights.model, weights.model_alone)),
        (evidence.germline, np.where(has_model, weights.germline, weights.germline_alone)),
    ):
        weight = weight * np.exp(-weights.load * evidence.mutation_load)
        nats += weight.astype(np.float32)[:, None] * np.log(np.nan_to_num(source, nan=1).clip(_FLOOR))
    probabilities = _normalised(np.exp(nats - nats.max(1, keepdims=True)))

    helped = speaks(evidence.lineage)
    inherited = evidence.lineage[helped]
    own = 1 - inherited.sum(1, keepdims=True)
    odds = np.exp(weights.lineage_shift) * (inherited / own) ** weights.lineage_gain
    probabilities[helped] = _normalised(probabilities[helped] + odds)
    return _normalised(probabilities * np.nan_to_num(evidence.codon, nan=1))


def deciding_letters(evidence: Evidence, chosen: np.ndarray) -> np.ndarray:
    """Name, as a byte, the most direct source that speaks for each chosen residue; 0 where none speaks."""
    inherited = evidence.lineage[np.arange(len(chosen)), chosen]
    has_model, has_germline = speaks(evidence.model), speaks(evidence.germline)
    overruled = has_germline & (evidence.model.argmax(1) != chosen) & (evidence.germline.argmax(1) == chosen)
    foreseen = has_model & (evidence.model.argmax(1) == chosen) | has_germline & (evidence.germline.argmax(1) == chosen)
    by_lineage = (inherited > 0.25) | (inherited > 0) & ~foreseen
    conditions = [speaks(evidence.codon), by_lineage, has_model & ~overruled, has_germline]
    return np.select(conditions, list(b"clmg"), 0).astype(np.uint8)


def whole_domain(
    evidence: Evidence, rows: np.ndarray, probabilities: np.ndarray, count: int, weights: Weights
) -> np.ndarray:
    """Return the probability that all of a domain's gaps are filled rightly. It never exceeds that of the weakest."""
    nats = np.log(probabilities)
    power = np.where(
        evidence.unmutated & speaks(evidence.germline), weights.dependence_if_unmutated, weights.dependence
    )
    by_doubt = np.lexsort((nats, rows))
    power[by_doubt[np.diff(rows[by_doubt], prepend=-1) > 0]] = 1
    return np.exp(np.bincount(rows, power * nats, count))
