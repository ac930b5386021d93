"""Rebuild a chain from gene calls and a junction alone."""

from functools import lru_cache

import numpy as np
import polars as pl

from ablang_airr.domain.alleles import call_support
from ablang_airr.domain.reference import Genes, Reference
from ablang_airr.domain.template import CYS, FR4, NO_SLOT
from ablang_airr.letters import BLANK, from_codes


@lru_cache(maxsize=4096)
def _called_alleles(genes: Genes, call: str | None) -> dict[str, int]:
    """Return the best allele that the call names, in each species that has one."""
    support = call_support(genes, call)
    named = np.flatnonzero(support)
    ranked = named[np.lexsort((genes.log_prior[named], support[named]))]
    return {genes.species[allele]: int(allele) for allele in ranked}


def _part(genes: Genes, allele: int, slots: slice) -> str:
    residues = genes.residues[allele, slots]
    return from_codes(residues[None, residues != BLANK])[0]


def flanks(reference: Reference, calls: pl.DataFrame) -> pl.DataFrame:
    """For rows of `donor`, `v_call` and `j_call`, return the germline `before` and `after` the junction, or nulls.

    Species share gene names, so a donor's species is the one under which its calls are likeliest.
    """
    keys = ["donor", "v_call", "j_call"]
    options = []
    for v_call, j_call in calls.select(keys[1:]).unique().iter_rows():
        j_alleles = _called_alleles(reference.j, j_call)
        for species, v in _called_alleles(reference.v, v_call).items():
            j = j_alleles.get(species, max(j_alleles.values(), key=reference.j.log_prior.item, default=None))
            if j is not None and reference.j.locus[j] == reference.v.locus[v]:
                before, after = _part(reference.v, v, slice(CYS)), _part(reference.j, j, slice(FR4 + 1, NO_SLOT))
                # One point for knowing each name; usage only breaks ties.
                fit = 1 + (species in j_alleles) + reference.v.log_prior[v] / 100
                options.append((v_call, j_call, species, fit, before, after))
    schema = dict.fromkeys(["v_call", "j_call", "species", "fit", "before", "after"], pl.String) | {"fit": pl.Float64}
    best = (
        calls.select(keys)
        .unique()
        .join(pl.DataFrame(options, schema, orient="row"), on=keys[1:])
        .sort(pl.col("fit").sum().over("donor", "species").round(6), "species")
        .unique(keys, keep="last")
    )
    return calls.select(keys).join(best, on=keys, how="left", maintain_order="left").select("before", "after")
