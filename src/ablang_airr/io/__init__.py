"""Read and write repertoires."""

from ablang_airr.io._api import concat, read_airr, write_airr

__all__ = ["concat", "read_airr", "write_airr"]
