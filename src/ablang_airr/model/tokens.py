"""AbLang's vocabulary, and batches of tokens without padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch

from ablang_airr.errors import InputError
from ablang_airr.letters import ALPHABET

VOCABULARY = {token: index for index, token in enumerate(f"<{ALPHABET}->*")}
START, PAD, END, MASK = (VOCABULARY[token] for token in "<->*")
RESIDUES = slice(1, 21)

_NOT_A_RESIDUE = 255
_TOKEN_OF_BYTE = np.full(256, _NOT_A_RESIDUE, np.uint8)
for _letter in ALPHABET + "*X":
    _TOKEN_OF_BYTE[[ord(_letter), ord(_letter.lower())]] = VOCABULARY.get(_letter, MASK)


def encode(sequences: Sequence[str]) -> np.ndarray:
    """Return the residue tokens of all sequences, end to end. `*` and `X` become the mask."""
    tokens = _TOKEN_OF_BYTE[np.frombuffer("".join(sequences).encode("ascii", "replace"), np.uint8)]
    if (tokens == _NOT_A_RESIDUE).any():
        offset = int((tokens == _NOT_A_RESIDUE).argmax())
        index = int(np.searchsorted(np.cumsum([len(s) for s in sequences]), offset, side="right"))
        raise InputError(
            f"sequence {sequences[index]!r} holds {''.join(sequences)[offset]!r}: "
            "use the 20 amino-acid letters, and X or * for an unknown residue"
        )
    return tokens


@dataclass(frozen=True)
class Batch:
    """Chains laid end to end, so that no work goes on padding. Sorting them by length makes attention cheapest."""

    tokens: torch.Tensor
    positions: torch.Tensor
    residue_rows: torch.Tensor
    """The rows that hold residues, not `<` or `>`."""
    runs: list[tuple[int, int]]
    """How many chains in a row have how many tokens."""

    @classmethod
    def pack(cls, residues: np.ndarray, lengths: np.ndarray, device: torch.device) -> "Batch":
        """Bracket each chain of `residues` with `<` and `>`."""
        sizes = lengths.astype(np.int64) + 2
        ends = np.cumsum(sizes)
        positions = np.arange(1, ends[-1] + 1) - np.repeat(ends - sizes, sizes)
        tokens = np.full(ends[-1], MASK, np.int64)
        tokens[ends - sizes], tokens[ends - 1] = START, END
        residue_rows = np.flatnonzero(tokens == MASK)
        tokens[residue_rows] = residues
        runs = [(len(list(run)), size) for size, run in groupby(sizes.tolist())]
        on_device = [torch.from_numpy(array).to(device) for array in (tokens, positions, residue_rows)]
        return cls(on_device[0], on_device[1], on_device[2], runs)

    def by_run(self, rows: torch.Tensor) -> list[torch.Tensor]:
        """Cut one row per token into a (chains, tokens, ...) view per run."""
        parts = rows.split([count * size for count, size in self.runs])
        return [part.unflatten(0, run) for part, run in zip(parts, self.runs, strict=True)]

    def mean_over_residues(self, rows: torch.Tensor) -> torch.Tensor:
        """Pool res-codings into one seq-coding per chain."""
        return torch.cat([run[:, 1:-1].mean(1) for run in self.by_run(rows)])
