"""Extract results without changing anything."""

from ablang_airr.analysis.residues import Aligned
from ablang_airr.get._residues import likelihoods, res_codings
from ablang_airr.get._restoration import restoration

__all__ = ["Aligned", "likelihoods", "res_codings", "restoration"]
