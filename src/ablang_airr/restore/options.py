"""What a user may choose about a restoration."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from ablang_airr.errors import InputError

EVIDENCE = ("read", "codon", "lineage", "model", "germline")
"""Their first letters are those of `restore_evidence`."""
SHARD_ROWS = 32_768


@dataclass(frozen=True)
class Options:
    """The options of :func:`ablang_airr.pp.restore`, checked."""

    evidence: Iterable[str] = EVIDENCE
    donor: str | None = None
    germlines: str | PathLike[str] | None = None
    trim_start: int = 0
    min_confidence: float = 0.0
    replace: bool = False

    def __post_init__(self) -> None:
        given = self.evidence.split(",") if isinstance(self.evidence, str) else self.evidence
        kinds = {kind.strip().lower() for kind in given}
        if not kinds or not kinds <= set(EVIDENCE):
            raise InputError(f"evidence must be one or more of {', '.join(EVIDENCE)}, not {sorted(kinds)}")
        object.__setattr__(self, "evidence", tuple(kind for kind in EVIDENCE if kind in kinds))
        if not 0 <= self.trim_start <= 60 or self.trim_start % 1:
            raise InputError(f"trim_start counts residues, from 0 to 60; {self.trim_start} is not such a number")
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"min_confidence is a probability, from 0 to 1; {self.min_confidence} is not")

    def from_anywhere(self) -> "Options":
        """Return the same options for a process with another working folder."""
        return replace(self, germlines=self.germlines and Path(self.germlines).expanduser().absolute())
