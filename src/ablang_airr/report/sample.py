"""What the report keeps of the restored rows as they stream past."""

from collections import Counter

import numpy as np
import polars as pl

from ablang_airr.restore import readback
from ablang_airr.tables.chains import sample_labels

MOST_ROWS = 20_000


class Sample:
    """Exact counts of each sample's statuses, and a seeded random choice of rows to draw."""

    def __init__(self) -> None:
        self.statuses: Counter[tuple[str, str]] = Counter()
        self.rows = pl.DataFrame()
        self._rng = np.random.default_rng(0)

    def add(self, table: pl.DataFrame) -> None:
        rows = readback.checked(table).with_columns(group=sample_labels(table), lot=self._rng.random(len(table)))
        counts = rows.group_by("group", "restore_status").len()
        self.statuses.update({(group, status): count for group, status, count in counts.iter_rows()})
        self.rows = pl.concat([self.rows, rows], how="diagonal").bottom_k(MOST_ROWS, by="lot")
