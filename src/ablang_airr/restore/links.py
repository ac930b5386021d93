"""All that a row learns from other rows. Nothing here crosses donors, so donors can be linked apart."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ablang_airr.domain.calls import flanks
from ablang_airr.domain.reference import Reference
from ablang_airr.restore.clones import MOST_RELATIVES, Members, find_relatives
from ablang_airr.terms import NOBODY


@dataclass(frozen=True)
class Links:
    """One entry per row. `relatives` and `partners` point into `observed`."""

    labels: pl.DataFrame
    """`donor`; and for a row with gene calls alone, those, its `junction`, and the germline `before` and `after`."""
    relatives: np.ndarray
    partners: np.ndarray
    """The other chain of the row's cell."""
    observed: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Links":
        return Links(self.labels[rows], self.relatives[rows], self.partners[rows], self.observed)


def _partners(labels: pl.DataFrame) -> np.ndarray:
    """Pair each chain with its cell's only chain of the other kind. Among several, the true partner is unknown."""
    chains = labels.with_row_index("row").filter("sequenced").drop_nulls("cell")
    chains = chains.select("row", "donor", "cell", heavy=pl.col("locus") == 0)
    keys = ["donor", "cell", "heavy"]
    alone = chains.filter(pl.len().over(keys) == 1).with_columns(~pl.col("heavy"))
    pairs = chains.join(alone, on=keys, nulls_equal=True)
    partners = np.full(len(labels), NOBODY, np.int32)
    partners[pairs["row"].to_numpy()] = pairs["row_right"].to_numpy()
    return partners


def link(members: Members, reference: Reference, *, lineage: bool, paired: bool) -> Links:
    """Link rows whose donors are settled."""
    labels = members.labels.select("donor", "v_call", "j_call", "junction")
    calls = labels.with_row_index("row").drop_nulls("junction").with_columns(pl.col("donor").fill_null(""))
    nothing = pl.repeat(None, len(labels), dtype=pl.String, eager=True)
    around = (nothing.clone().scatter(calls["row"], side).alias(side.name) for side in flanks(reference, calls))
    nobody = np.broadcast_to(np.int32(NOBODY), (len(labels), MOST_RELATIVES))
    return Links(
        labels.with_columns(around),
        find_relatives(members) if lineage else nobody,
        _partners(members.labels) if paired else nobody[:, 0],
        members.observed,
    )
