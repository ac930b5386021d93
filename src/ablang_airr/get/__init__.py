"""Extract results without changing anything."""

from ablang_airr.get._restoration import restoration

__all__ = ["restoration"]
