"""A first search by shared words of four residues: which frame, which guide gene, and about where."""

from functools import lru_cache

import numpy as np

from ablang_airr.domain.reference import Reference
from ablang_airr.domain.template import FR4, N_IG_LOCI, V_SLOTS
from ablang_airr.letters import BLANK, UNKNOWN

_WORD, _BASE = 4, BLANK + 1


def words(residues: np.ndarray) -> np.ndarray:
    """Number the word that starts at each place along the last axis."""
    padded = np.pad(residues, [(0, 0)] * (residues.ndim - 1) + [(0, _WORD - 1)], constant_values=BLANK).astype(np.int32)
    pairs = padded[..., :-1] * _BASE + padded[..., 1:]
    return pairs[..., :-2] * _BASE**2 + pairs[..., 2:]


def _whole_words(residues: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, place and number of each word made of known residues."""
    rows, places = np.nonzero(words(residues >= UNKNOWN) == 0)
    return rows, places, words(residues)[rows, places]


class WordIndex:
    """The words of the guide genes."""

    def __init__(self, reference: Reference) -> None:
        guides, j = reference.guides, reference.j
        guide, slot, v_word = _whole_words(guides.residues[:, :V_SLOTS])
        j_gene, _, j_word = _whole_words(j.residues[:, FR4:])
        distinct, counts = np.unique(np.concatenate([v_word, j_word]), return_counts=True)
        self._row = np.zeros(_BASE**_WORD, np.int32)
        self._row[distinct] = np.arange(1, len(distinct) + 1)
        self._weight = np.zeros(_BASE**_WORD, np.uint8)
        self._weight[distinct] = np.round(2 * np.log2(1 + counts / 2))
        self._slot = np.zeros((len(distinct) + 1, len(guides.locus)), np.uint8)
        self._slot[self._row[v_word], guide] = slot + 1
        self._votes = self._slot.clip(max=1)
        # J's words settle the locus of a read that holds little of its V.
        for locus in range(N_IG_LOCI):
            self._votes[np.ix_(self._row[j_word[j.locus[j_gene] == locus]], guides.locus == locus)] = 1

    def best_frame(self, frame_words: np.ndarray) -> np.ndarray:
        """Choose among each read's frames the one richest in germline words."""
        return self._weight.take(frame_words).sum(2, dtype=np.int32).argmax(1)

    def best_guide(self, read_words: np.ndarray) -> np.ndarray:
        """Choose the guide that shares the most words with each read."""
        rows = np.sort(self._row.take(read_words), axis=1)
        rows = rows[:, rows.any(0)]
        best = np.empty(len(rows), np.intp)
        for first in range(0, len(rows), 256):  # The tally stays in cache.
            block = rows[first : first + 256]
            votes = np.zeros((len(block), self._votes.shape[1]), np.uint8)
            for column in block.T:
                votes += self._votes.take(column, 0)
            best[first : first + 256] = votes.argmax(1)
        return best

    def shared_slots(self, read_words: np.ndarray, guide: np.ndarray) -> np.ndarray:
        """Return the slot at which the read's guide has each word, or -1."""
        guide = guide.reshape(-1, *[1] * (read_words.ndim - 1))
        return self._slot[self._row.take(read_words), guide].astype(np.int16) - 1

    def origin(self, read_words: np.ndarray, guide: np.ndarray) -> np.ndarray:
        """Return the place in each read, perhaps before its start, where its guide's slot 0 would lie."""
        slots = self.shared_slots(read_words, guide)
        far = np.iinfo(np.int32).max
        shifts = np.sort(np.where(slots >= 0, np.arange(slots.shape[1], dtype=np.int32) - slots, far), axis=1)
        return shifts[np.arange(len(shifts)), ((slots >= 0).sum(1) - 1).clip(0) // 2].astype(np.int64)


@lru_cache(maxsize=4)
def word_index(reference: Reference) -> WordIndex:
    """Build a reference's index once."""
    return WordIndex(reference)
