"""Plots. Each draws on `ax`, or on a new figure, and returns the axes."""

from ablang_airr.pl._repertoire import agreement, missing
from ablang_airr.pl._single import chain, logo

__all__ = ["agreement", "chain", "logo", "missing"]
