"""Predict each residue from a pass in which it is masked, and score chains by such predictions."""

from collections.abc import Sequence

import numpy as np

from ablang_airr.letters import ALPHABET, from_bytes
from ablang_airr.model.runner import Runner
from ablang_airr.model.tokens import MASK, RESIDUES, encode, is_residue
from ablang_airr.progress import Advance

_TEXTS_AT_ONCE = 64


def _masked_copies(text: str, passes: int | None) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the copies, which of all their masks are each residue's own, and those residues' places."""
    letters = np.frombuffer(text.encode(), np.uint8)
    columns = np.flatnonzero(is_residue(encode([text])))
    count = min(passes or len(columns), len(columns))
    own = np.arange(len(columns)) % count == np.arange(count)[:, None]
    copies = np.tile(letters, (count, 1))
    copies[:, columns] = np.where(own, ord("*"), letters[columns])
    return from_bytes(copies), own[copies[:, columns] == ord("*")], np.nonzero(own)[1]


def stepwise_likelihoods(
    runner: Runner, texts: Sequence[str], passes: int | None, advance: Advance | None
) -> list[np.ndarray]:
    """Return 20 probabilities per residue. With `passes`, residues that far apart are masked together."""
    distinct, found = sorted(set(texts), key=lambda text: (len(text), text)), {}
    for first in range(0, len(distinct), _TEXTS_AT_ONCE):
        plans = {text: _masked_copies(text, passes) for text in distinct[first : first + _TEXTS_AT_ONCE]}
        predictions = iter(runner.masked_likelihoods([copy for copies, _, _ in plans.values() for copy in copies]))
        for text, (copies, own, places) in plans.items():
            found[text] = np.empty((len(places), len(ALPHABET)), np.float32)
            found[text][places] = np.concatenate([next(predictions) for _ in copies])[own]
        if advance:
            advance(len(plans))
    if advance:
        advance(len(texts) - len(distinct))
    return [found[text].copy() for text in texts]


def log_probabilities(sequence: str, likelihoods: np.ndarray) -> np.ndarray:
    """Return the log-probability of each of a sequence's known residues."""
    tokens = encode([sequence])
    known = np.flatnonzero(tokens != MASK)
    return np.log(likelihoods[known, tokens[known] - RESIDUES.start].clip(np.finfo(np.float32).tiny), dtype=np.float64)
