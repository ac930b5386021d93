"""AbLang's vocabulary, and batches of tokens without padding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch

from ablang_airr.errors import InputError
from ablang_airr.letters import ALPHABET

VOCABULARY = {token: index for index, token in enumerate(f"<{ALPHABET}->*")}
PAIRED_VOCABULARY = {token: index for index, token in enumerate([*VOCABULARY, "X", "|"])}
START, PAD, END, MASK, BAR = (PAIRED_VOCABULARY[token] for token in "<->*|")
RESIDUES = slice(1, 21)

_NOT_A_RESIDUE = re.compile(f"[^{ALPHABET}X*]", re.IGNORECASE | re.ASCII)
_TOKEN_OF_BYTE = np.full(256, MASK, np.uint8)
for _letter in f"{ALPHABET}<>|":
    _TOKEN_OF_BYTE[[ord(_letter), ord(_letter.lower())]] = PAIRED_VOCABULARY[_letter]


def checked_letters(sequence: str) -> str:
    """Return a user's sequence if it holds only residues. `encode` would take any other letter for the mask."""
    if stray := _NOT_A_RESIDUE.search(sequence):
        raise InputError(
            f"sequence {sequence!r} holds {stray[0]!r}: use the 20 amino-acid letters, and X or * for the unknown"
        )
    return sequence


def encode(texts: Sequence[str]) -> np.ndarray:
    """Return the tokens of all texts, end to end. What is neither a residue nor a bracket becomes the mask."""
    return _TOKEN_OF_BYTE[np.frombuffer("".join(texts).encode("ascii", "replace"), np.uint8)]


def is_residue(tokens: np.ndarray) -> np.ndarray:
    """Flag the tokens that stand for a residue, known or not."""
    return (tokens != START) & (tokens != END) & (tokens != BAR)


@dataclass(frozen=True)
class Batch:
    """Chains laid end to end, so that no work goes on padding. Sorting them by length makes attention cheapest."""

    tokens: torch.Tensor
    positions: torch.Tensor
    residue_rows: torch.Tensor
    """The rows that hold residues, not `<`, `>` or `|`."""
    runs: list[tuple[int, int]]
    """How many chains in a row have how many tokens."""

    @classmethod
    def of(cls, tokens: np.ndarray, sizes: np.ndarray, device: torch.device) -> "Batch":
        """Take chains that have their brackets already."""
        positions = np.arange(1, len(tokens) + 1) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        runs = [(len(list(run)), size) for size, run in groupby(sizes.tolist())]
        arrays = (tokens.astype(np.int64), positions, np.flatnonzero(is_residue(tokens)))
        on_device = [torch.from_numpy(array).to(device) for array in arrays]
        return cls(on_device[0], on_device[1], on_device[2], runs)

    @classmethod
    def pack(cls, residues: np.ndarray, lengths: np.ndarray, device: torch.device) -> "Batch":
        """Bracket each chain of `residues` with `<` and `>`."""
        sizes = lengths.astype(np.int64) + 2
        ends = np.cumsum(sizes)
        tokens = np.full(ends[-1], MASK, np.uint8)
        tokens[ends - sizes], tokens[ends - 1] = START, END
        tokens[tokens == MASK] = residues
        return cls.of(tokens, sizes, device)

    def by_run(self, rows: torch.Tensor) -> list[torch.Tensor]:
        """Cut one row per token into a (chains, tokens, ...) view per run."""
        parts = rows.split([count * size for count, size in self.runs])
        return [part.unflatten(0, run) for part, run in zip(parts, self.runs, strict=True)]

    def mean_over_residues(self, rows: torch.Tensor) -> torch.Tensor:
        """Pool the res-codings of single chains into one seq-coding each."""
        return torch.cat([run[:, 1:-1].mean(1) for run in self.by_run(rows)])
