"""Translation that remembers partly read codons."""

from itertools import product

import numpy as np
import polars as pl

from ablang_airr.domain.template import WIDTH
from ablang_airr.letters import BLANK, CODE_OF_BYTE, STOP, UNKNOWN, from_bytes, from_codes, to_bytes

_STANDARD_CODE = "KNKNTTTTRSRSIIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSS*CWCLFLF"
TRIPLETS = np.array(list(product(range(4), repeat=3)))
"""The 64 triplets, with A, C, G and T as 0 to 3."""
RESIDUE_OF_TRIPLET = CODE_OF_BYTE[list(_STANDARD_CODE.encode())]

# A base is the set of nucleotides that it may be, one bit each. BROKEN stands where an aligner saw a base go missing.
BROKEN = "?"
_IUPAC = f"{BROKEN}ACMGRSVTWYHKDBN"
_ANY, _OUTSIDE, _N_BASES = 15, 16, 17
_BASE_OF_BYTE = np.full(256, _ANY, np.uint8)
_BASE_OF_BYTE[[*_IUPAC.encode(), 0]] = np.arange(_N_BASES)
_BASE_OF_BYTE[ord("U")] = _IUPAC.index("T")
_COMPLEMENT = np.array([int(f"{base:04b}"[::-1], 2) for base in range(16)] + [_OUTSIDE], np.uint8)

# A codon is three such bases, as one number.
_CODON_BASES = np.array(list(product(range(_N_BASES), repeat=3)))
UNREAD_CODON = len(_CODON_BASES) - 1


def _possible_triplets() -> np.ndarray:
    bases = np.where((_CODON_BASES == _OUTSIDE) | (_CODON_BASES == 0).any(1, keepdims=True), _ANY, _CODON_BASES)
    return (bases[:, None, :].astype(np.uint8) >> TRIPLETS.astype(np.uint8) & 1).min(2).astype(bool)


POSSIBLE_TRIPLETS = _possible_triplets()
"""Which of the 64 triplets each codon may be."""
_RESIDUE_OF_CODON = np.select(
    [
        np.arange(len(_CODON_BASES)) == UNREAD_CODON,
        ~POSSIBLE_TRIPLETS[:, RESIDUE_OF_TRIPLET != STOP].any(1),
        POSSIBLE_TRIPLETS.sum(1) == 1,
    ],
    [BLANK, STOP, RESIDUE_OF_TRIPLET[POSSIBLE_TRIPLETS.argmax(1)].astype(int)],
    UNKNOWN,
).astype(np.uint8)


def six_frames(reads: list[str]) -> np.ndarray:
    """Return codons as (read, frame, place): three forward frames, then three of the reverse complement.

    Reads are padded, so that a partial codon at either end is kept.
    """
    given = _BASE_OF_BYTE[to_bytes(reads)]
    places = given.shape[1] // 3 + 2
    bases = np.full((len(reads), 2, 3 * places + 2), _OUTSIDE, np.uint16)
    bases[:, 0, 3 : 3 + given.shape[1]] = given
    bases[:, 1, 3 : 3 + given.shape[1]] = _COMPLEMENT[given[:, ::-1]]
    codons = (bases[..., :-2] * _N_BASES + bases[..., 1:-1]) * _N_BASES + bases[..., 2:]
    return codons.reshape(len(reads), 2, places, 3).transpose(0, 1, 3, 2).reshape(len(reads), 6, places)


def translate(codons: np.ndarray) -> np.ndarray:
    """Return residue codes. A codon with any doubt in it is unknown, even where only one residue fits."""
    return _RESIDUE_OF_CODON.take(codons)


def spell(codons: np.ndarray) -> list[str]:
    """Return each row of codons as IUPAC letters. Only the end of a row may be unread."""
    letters = np.frombuffer(f"N{_IUPAC[1:]}\0".encode(), np.uint8)
    return from_bytes(letters[_CODON_BASES[codons]].reshape(len(codons), -1))


def translate_from_start(reads: pl.Series) -> pl.Series:
    """Translate the whole codons of upper-case reads in their first frame, up to a domain's length."""
    width = min(WIDTH, reads.str.len_bytes().drop_nulls().to_numpy().max(initial=0) // 3 + 1)
    bases = _BASE_OF_BYTE[to_bytes(reads.to_list(), 3 * width)].reshape(len(reads), width, 3).astype(np.uint16)
    codons = (bases[..., 0] * _N_BASES + bases[..., 1]) * _N_BASES + bases[..., 2]
    return pl.Series(from_codes(translate(np.where(bases[..., 2] == _OUTSIDE, UNREAD_CODON, codons))), dtype=pl.String)
