"""The substitutions that the model prefers to a chain's own residues."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ablang_airr.analysis import passes
from ablang_airr.domain.numbering import region_of
from ablang_airr.domain.reference import Reference
from ablang_airr.letters import ALPHABET, UNKNOWN, from_codes, to_codes
from ablang_airr.restore import readback

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model


def preferred_substitutions(chains: pl.DataFrame, model: "Model", reference: Reference) -> pl.DataFrame:
    """For one cell's `best_chains`, return each observed residue's likelier alternatives, best first."""
    chains = chains.with_columns(text=readback.observed(chains))
    positions = [readback.positions_of_one(chain, reference) for chain in chains.iter_slices(1)]
    germlines = from_codes(readback.number_restored(chains, reference).germline(reference))
    tables, letters = [], pl.Series(list(ALPHABET))
    for row, likelihoods in passes.by_residue(chains, model, partial(model.likelihoods, stepwise=True)):
        own = to_codes([chains["text"][row]])[0]
        logs = np.log(likelihoods.clip(np.finfo(np.float32).tiny), dtype=np.float64)
        odds = logs - logs[np.arange(len(own)), own.clip(max=UNKNOWN - 1), None]
        places, residues = np.nonzero((odds > 0) & (own < UNKNOWN)[:, None])
        columns = {
            "position": places + 1,
            "imgt_position": pl.Series(positions[row]).gather(places),
            "region": pl.Series(map(region_of, positions[row])).gather(places),
            "residue": letters.gather(own[places]),
            "substitution": letters.gather(residues),
            "log_odds": odds[places, residues],
            "probability": likelihoods[places, residues],
            "germline_residue": pl.Series(list(germlines[row])).gather(places),
        }
        tables.append(pl.DataFrame(columns).select(pl.lit(chains["chain"][row]).alias("chain"), pl.all()))
    return pl.concat(tables).sort("log_odds", descending=True, maintain_order=True)
