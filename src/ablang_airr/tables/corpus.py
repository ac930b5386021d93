"""Any table of chains as rows of a corpus, to train or evaluate on."""

import numpy as np
import polars as pl

from ablang_airr.domain.domains import Outcome
from ablang_airr.domain.find import find_domains
from ablang_airr.domain.reference import load_reference
from ablang_airr.domain.sources import choose_sources
from ablang_airr.letters import UNKNOWN, from_codes
from ablang_airr.tables.chains import chain_table
from ablang_airr.tables.dialects import plain


def corpus_rows(table: pl.DataFrame, source: str) -> pl.DataFrame:
    """Return the V domains as read, with `X` for all that is missing, and their labels. Broken chains are left out."""
    reference, chains = load_reference(), chain_table(table)
    domains = find_domains(reference, choose_sources(chains))
    alleles = reference.v.table[domains.v_alleles[:, 0]]
    cell_type = next((table[name] for name in table.columns if plain(name) == "cell_type"), None)
    rows = chains.select(
        sequence_aa=pl.Series(from_codes(domains.residues), dtype=pl.String),
        chain=pl.Series(np.where(domains.locus == 0, "heavy", "light"), dtype=pl.String),
        species=alleles["species"],
        source=pl.lit(source),
        donor=pl.col("donor").str.replace("^[^=]+=", ""),
        v_call=alleles["allele"].str.replace(r"\*.*", ""),
        v_identity_aa=domains.v_comparison(domains.germline(reference)).identity.astype(np.float32),
        cell_type=pl.lit(cell_type).cast(pl.String),
    )
    rows = rows.with_columns(
        cdr3_aa=pl.col("sequence_aa").str.slice(pl.Series(domains.cys + 1), pl.Series(domains.cdr3_length))
    )
    # Where a gap's length is a guess, every later residue might sit at the wrong position.
    usable = (domains.outcome == Outcome.found) & (domains.length_probability > 0.5)
    return rows.filter(usable & ((domains.residues < UNKNOWN).sum(1) > domains.lengths / 2))
