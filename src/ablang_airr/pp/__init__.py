"""Preprocessing."""

from ablang_airr.pp._restore import restore

__all__ = ["restore"]
