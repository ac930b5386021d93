"""One measured figure."""

from typing import NamedTuple


class Result(NamedTuple):
    """A row of `results.tsv`, less its species and chain."""

    table: str
    method: str
    setting: str
    value: float
    n_chains: int
