"""Residues as small integers, and columns of strings as padded matrices of them."""

import numpy as np

ALPHABET = "MRHKDESTNQCGPAVIFYWL"
"""AbLang's order."""
UNKNOWN, STOP, BLANK = 20, 21, 22
"""The codes after the 20 residues. `BLANK` pads a matrix."""
LETTERS = f"{ALPHABET}X*."

CODE_OF_BYTE = np.full(256, UNKNOWN, np.uint8)
CODE_OF_BYTE[list(LETTERS.encode())] = np.arange(len(LETTERS))
CODE_OF_BYTE[0] = BLANK
_BYTE_OF_CODE = np.frombuffer(f"{ALPHABET}X*\0".encode(), np.uint8)


def to_bytes(texts: list[str], width: int | None = None) -> np.ndarray:
    """Return one row of bytes per ASCII text, padded with zeros."""
    array = np.array(texts, f"S{width or ''}")
    return array.view(np.uint8).reshape(len(texts), array.itemsize)


def from_bytes(matrix: np.ndarray) -> list[str]:
    """Undo `to_bytes`."""
    return np.ascontiguousarray(matrix).view(f"S{matrix.shape[1]}")[:, 0].astype("T").tolist()


def to_codes(proteins: list[str], width: int | None = None) -> np.ndarray:
    """Return one row of residue codes per upper-case protein, padded with `BLANK`."""
    return CODE_OF_BYTE[to_bytes(proteins, width)]


def from_codes(matrix: np.ndarray) -> list[str]:
    """Undo `to_codes`."""
    return from_bytes(_BYTE_OF_CODE[matrix])


def windows(matrix: np.ndarray, starts: np.ndarray, width: int, fill: int) -> np.ndarray:
    """Cut `width` columns from each row, from that row's start; `fill` stands for what lies outside."""
    padded = np.full((len(matrix), matrix.shape[1] + 2 * width), fill, matrix.dtype)
    padded[:, width:-width] = matrix
    views = np.lib.stride_tricks.sliding_window_view(padded, width, axis=1)
    return views[np.arange(len(matrix)), np.clip(starts + width, 0, views.shape[1] - 1)]


def first_true(flags: np.ndarray) -> np.ndarray:
    """Return the first flagged column of each row, or the width where none is."""
    return np.where(flags.any(1), flags.argmax(1), flags.shape[1])


def after_last_true(flags: np.ndarray) -> np.ndarray:
    """Return the column after the last flagged one of each row, or 0 where none is."""
    return flags.shape[1] - first_true(flags[:, ::-1])


def between(starts: np.ndarray | int, stops: np.ndarray | int, width: int) -> np.ndarray:
    """Flag each row's columns from its start up to, but without, its stop."""
    columns = np.arange(width, dtype=np.int16)
    return (columns >= np.asarray(starts, np.int16)[..., None]) & (columns < np.asarray(stops, np.int16)[..., None])
