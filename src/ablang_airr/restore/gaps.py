"""The residues to be filled."""

from dataclasses import dataclass

import numpy as np

from ablang_airr.domain.domains import Comparison, Domains
from ablang_airr.letters import UNKNOWN


@dataclass(frozen=True)
class Gaps:
    """The unknown residues of some domains, in order. Each kind of evidence gives one row of 20 per gap."""

    domains: Domains
    germline: np.ndarray
    comparison: Comparison
    rows: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, domains: Domains, germline: np.ndarray) -> "Gaps":
        """List the gaps."""
        return cls(domains, germline, domains.v_comparison(germline), *np.nonzero(domains.residues == UNKNOWN))

    def __len__(self) -> int:
        return len(self.rows)

    def at(self, matrix: np.ndarray) -> np.ndarray:
        """Return a matrix's value at each gap."""
        return matrix[self.rows, self.places]
