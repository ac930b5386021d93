"""What is particular to the Observed Antibody Space: a line of JSON above the header, and two chains in a row."""

import csv
import json

import numpy as np
import polars as pl

from ablang_airr.tables import values
from ablang_airr.tables.dialects import PAIR_SUFFIXES, airr_names, plain

_UNSTATED = ("", "no", "none")


def subject_of(preamble: list[str], separator: str) -> str | None:
    """Return the subject that a unit's first line names. Studies reuse names, so the study is added."""
    for line in preamble:
        if line.lstrip('"').startswith("{") and "Subject" in line:
            try:
                unit = json.loads(next(csv.reader([line], delimiter=separator))[0] if line[0] == '"' else line)
            except ValueError:
                continue
            subject = str(unit.get("Subject"))
            if subject.lower() not in _UNSTATED:
                return f"{subject} ({unit['Author']})" if "Author" in unit else subject
    return None


def unpair(table: pl.DataFrame, first_row: int = 0) -> pl.DataFrame:
    """Split rows with `_heavy` and `_light` columns in two, tied by `cell_id`. Other tables come back as they are."""
    sides = [
        {name: name.strip()[: -len(suffix)] for name in table.columns if plain(name).endswith(suffix)}
        for suffix in PAIR_SUFFIXES
    ]
    common = [name for name in table.columns if not any(name in side for side in sides)]
    if not all(_has_sequence(list(side.values())) for side in sides) or _has_sequence(common):
        return table
    if "cell_id" not in airr_names([*common, *sides[0].values()]).values():
        ids = [name for side in sides for name, short in side.items() if plain(short) == "sequence_id"]
        barcodes = [values.text(pl.col(name)).str.extract(r"^(.+)_contig_\d+$") for name in ids]
        row = "row_" + (pl.int_range(pl.len()) + first_row + 1).cast(pl.String)
        table, common = table.with_columns(cell_id=pl.coalesce(*barcodes, row)), [*common, "cell_id"]
    halves = [
        table.select(*side, *common).rename({name: short for name, short in side.items() if short not in common})
        for side in sides
    ]
    return pl.concat(halves, how="diagonal_relaxed")[np.arange(2 * len(table)).reshape(2, -1).T.ravel()]


def _has_sequence(columns: list[str]) -> bool:
    return any(name.startswith("sequence") and name != "sequence_id" for name in airr_names(columns).values())
