"""V domains, column by column: what the search finds and what restoration fills."""

from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np
import polars as pl

from ablang_airr.domain.alleles import N_ALLELES
from ablang_airr.domain.reference import Reference
from ablang_airr.domain.template import HEAD, NO_SLOT, V_SLOTS, WIDTH
from ablang_airr.domain.translate import UNREAD_CODON
from ablang_airr.letters import BLANK, UNKNOWN

FEWEST_KNOWN = 30
NO_LOCUS = -1


class Outcome(IntEnum):
    """How the search for a domain ended. All but the first are values of `restore_status`."""

    found = 0
    from_calls = 1
    no_sequence = 2
    not_antibody = 3
    stop_codon = 4
    frameshift = 5
    too_short = 6


@dataclass(frozen=True)
class Comparison:
    """How many residues of each chain were compared with its germline, and how many differ."""

    compared: np.ndarray
    mutated: np.ndarray

    @property
    def identity(self) -> np.ndarray:
        return 1 - self.mutated / self.compared.clip(1)


@dataclass
class Domains:
    """One row per chain. Matrices run from IMGT 1 to the end of FR4, and are padded to `WIDTH`."""

    outcome: np.ndarray
    locus: np.ndarray
    residues: np.ndarray
    """`UNKNOWN` where missing or ambiguous."""
    clipped: np.ndarray
    """Residues that the read holds, but the file's own alignment or translation lacks."""
    codons: np.ndarray
    slots: np.ndarray
    file_germline: np.ndarray
    """The residue in the file's `germline_alignment`, or `UNKNOWN`."""
    cys: np.ndarray
    cdr3_length: np.ndarray
    length_probability: np.ndarray
    """The probability that the missing ends have the lengths given here."""
    v_alleles: np.ndarray
    v_weights: np.ndarray
    j_alleles: np.ndarray
    j_weights: np.ndarray

    @classmethod
    def blank(cls, count: int, outcome: Outcome) -> "Domains":
        """Make rows without a domain."""
        matrix, alleles = (count, WIDTH), (count, N_ALLELES)
        return cls(
            outcome=np.full(count, outcome, np.uint8),
            locus=np.full(count, NO_LOCUS, np.int8),
            residues=np.full(matrix, BLANK, np.uint8),
            clipped=np.zeros(matrix, bool),
            codons=np.full(matrix, UNREAD_CODON, np.uint16),
            slots=np.full(matrix, NO_SLOT, np.uint8),
            file_germline=np.full(matrix, UNKNOWN, np.uint8),
            cys=np.zeros(count, np.int16),
            cdr3_length=np.zeros(count, np.int16),
            length_probability=np.ones(count, np.float32),
            v_alleles=np.zeros(alleles, np.int16),
            v_weights=np.zeros(alleles, np.float32),
            j_alleles=np.zeros(alleles, np.int16),
            j_weights=np.zeros(alleles, np.float32),
        )

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> "Domains":
        """Undo `to_frame`."""
        return cls(**{column.name: column.to_numpy(writable=True) for column in frame})

    def to_frame(self) -> pl.DataFrame:
        """Return a frame, to be stored."""
        return pl.DataFrame([pl.Series(field.name, getattr(self, field.name)) for field in fields(self)])

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, rows: np.ndarray | slice) -> "Domains":
        return Domains(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: np.ndarray | slice, other: "Domains") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    @property
    def lengths(self) -> np.ndarray:
        return (self.residues != BLANK).sum(1)

    @property
    def observed(self) -> np.ndarray:
        """The residues that the file itself states; `UNKNOWN` for the rest."""
        return np.where(self.clipped, np.uint8(UNKNOWN), self.residues)

    def germline(self, reference: Reference) -> np.ndarray:
        """Return the best alleles' residue at each place, or the file's own; `UNKNOWN` where no gene covers it."""
        template = reference.v.residues[self.v_alleles[:, 0]]
        template[:, HEAD:] = reference.j.residues[self.j_alleles[:, 0], HEAD:]
        bundled = np.take_along_axis(template, self.slots, 1).clip(max=UNKNOWN)
        stated = np.where(self.file_germline < UNKNOWN, self.file_germline, bundled)
        return np.where(self.residues == BLANK, np.uint8(BLANK), stated)

    def v_comparison(self, germline: np.ndarray) -> "Comparison":
        """Compare the observed residues that lie on V, up to Cys104, with it."""
        compared = (self.slots < V_SLOTS) & (self.residues < UNKNOWN) & ~self.clipped & (germline < UNKNOWN)
        return Comparison(compared.sum(1), (compared & (self.residues != germline)).sum(1))
