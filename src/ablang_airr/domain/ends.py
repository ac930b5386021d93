"""Where the antibody begins and ends in a read, and where its FR4 lies.

A mutated end and an adapter both match the germline badly. Each end is kept if its log-odds fall short of the best
stretch's by no more than an allowance, which is larger beside a leader or a constant region.
"""

from dataclasses import dataclass

import numpy as np

from ablang_airr.domain.reference import NAT, Reference
from ablang_airr.domain.template import FR4, HEAD, LONGEST_CDR3
from ablang_airr.letters import ALPHABET, BLANK, STOP, UNKNOWN, after_last_true, between, first_true, windows

_LEADER, _CONSTANT = 15, 10
_NEIGHBOUR_NATS, _EDGE_NATS, _CHANCE_NATS, _STATED_LENGTH_NATS = 12, 7, 3, np.float32(8)


def _leader_profile() -> np.ndarray:
    """Log-odds of a signal peptide's end: a hydrophobic core, then small residues at -3 and -1 (von Heijne's rule)."""
    profile = np.zeros((_LEADER, BLANK + 1))
    for places, favoured, reward, penalty in (
        (slice(0, 9), "LVIFAWMC", 0.8, -0.8),
        (-3, "VATCSI", 1.0, -1.5),
        (-1, "ACGS", 1.3, -2.0),
    ):
        profile[places, :UNKNOWN] = [reward if letter in favoured else penalty for letter in ALPHABET]
    profile[:, STOP] = -6
    return profile


_LEADER_PROFILE = _leader_profile()


def _edge_allowance(outside: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A read that ends just where the domain does was trimmed to it."""
    return np.where((outside >= UNKNOWN) & (outside != STOP) & (inside < UNKNOWN), NAT * _EDGE_NATS, 0)


def start_allowance(window: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the extra allowance earned by a leader, or by the read's own start, just before each domain."""
    around = windows(window, start - _LEADER, _LEADER + 1, BLANK)
    nats = _LEADER_PROFILE[np.arange(_LEADER), around[:, :-1]].sum(1)
    return NAT * (2 * nats).clip(0, _NEIGHBOUR_NATS) + _edge_allowance(around[:, -2], around[:, -1])


def end_allowance(window: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Return the same for an open frame, as of a constant region, or the read's own end, just after each domain."""
    around = windows(window, stop - 1, _CONSTANT + 1, BLANK)
    runs_on = (around[:, 1:] <= UNKNOWN).all(1)
    return np.where(runs_on, NAT * _NEIGHBOUR_NATS, _edge_allowance(around[:, 1], around[:, 0]))


def overhang(scores: np.ndarray, allowance: np.ndarray) -> np.ndarray:
    """Count the places at the start of each row that are not antibody: none, or all up to the best-scoring stretch."""
    before = np.pad(scores.cumsum(1), [(0, 0), (1, 0)])
    gain = before - np.minimum.accumulate(before, 1)
    lowest = np.where(between(0, gain.argmax(1) + 1, before.shape[1]), before, np.iinfo(np.int16).max)
    # With no allowance at all, a lone match beside foreign residues may be chance.
    doubt = np.where(allowance > 0, 0, _CHANCE_NATS * NAT)
    clear = after_last_true(lowest <= (lowest.min(1) + doubt)[:, None]) - 1
    return np.where(-lowest.min(1) > allowance, np.where(doubt, clear, lowest.argmin(1)), 0)


@dataclass
class Junctions:
    """The likeliest CDR3 of each read, given the residues after its Cys104."""

    cdr3_length: np.ndarray
    probability: np.ndarray
    j_score: np.ndarray


def find_fr4(reference: Reference, after_cys: np.ndarray, locus: np.ndarray, stated_length: np.ndarray) -> Junctions:
    """Try each CDR3 length. Where the read ends too soon, the stated length or else the usual ones decide."""
    head = FR4 - HEAD
    profile = reference.j_profile
    residues = np.pad(after_cys, [(0, 0), (head, 0)], constant_values=BLANK)
    scores = np.zeros((len(residues), LONGEST_CDR3 + 1), np.int16)
    by_locus = residues + (locus * profile.shape[2]).astype(np.uint8)[:, None]
    for slot in range(head // 2, profile.shape[1]):
        scores += profile[:, slot].take(by_locus[:, slot : slot + LONGEST_CDR3 + 1])
    nats = scores / np.float32(NAT) + np.log(reference.statistics.cdr3_lengths)[locus]
    nats += _STATED_LENGTH_NATS * (np.arange(LONGEST_CDR3 + 1) == stated_length[:, None])
    length = nats.argmax(1)
    probability = 1 / np.exp(nats - nats.max(1, keepdims=True)).sum(1)
    return Junctions(length, probability, scores[np.arange(len(length)), length])


def known_span(residues: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each row's read residues start and stop."""
    read = (residues < UNKNOWN) | (residues == STOP)
    return first_true(read), after_last_true(read)
