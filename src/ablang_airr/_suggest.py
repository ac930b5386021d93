"""Suggestions for one antibody, given as plain strings."""

from collections.abc import Sequence

import pandas as pd
import polars as pl

from ablang_airr.analysis import choice
from ablang_airr.analysis.substitutions import preferred_substitutions
from ablang_airr.errors import InputError
from ablang_airr.model.loading import ModelLike, load_model
from ablang_airr.pipeline import Restoration
from ablang_airr.restore.options import Options
from ablang_airr.tables.frames import from_strings


def suggest_mutations(
    sequence: str | Sequence[str], *, model: ModelLike = "compact", device: str = "auto", precision: str = "auto"
) -> pd.DataFrame:
    """Return the substitutions that the model prefers to a chain's own residues, best first.

    Each residue is masked in turn. These say what is usual in natural antibodies, not what binds better: many undo a
    somatic mutation, which may be the one that binds.

    Parameters
    ----------
    sequence
        One chain, protein or nucleotide, or a `(heavy, light)` pair, which a paired model reads together. Its V domain
        is found first. Missing and unknown residues get no suggestion; :func:`ablang_airr.restore_table` fills those.
    model, device, precision
        See :func:`ablang_airr.load_model`.

    Returns
    -------
    The columns `chain`, `position` (from 1, in the restored domain), `imgt_position`, `region`, `residue`,
    `substitution`, `log_odds` (ln of its probability over the residue's), `probability` and `germline_residue`.
    """
    texts = [sequence] if isinstance(sequence, str) else [text for text in sequence if text]
    if not 1 <= len(texts) <= 2 or not all(isinstance(text, str) for text in texts):
        raise InputError("give one chain as a string, or a (heavy, light) pair")
    restoration, table = (
        Restoration(load_model(model, device=device, precision=precision), Options()),
        from_strings(pl.Series(texts)),
    )
    table = table.with_columns(restoration.added_columns(table))
    for index, status in enumerate(table["restore_status"]):
        if table["sequence_aa_restored"][index] is None:
            raise InputError(f"sequence {index} has no usable V domain: {status}")
    chains = choice.best_chains(table, 0)
    if len(chains) < len(texts):
        raise InputError(f"both are {chains['chain'][0]} chains; give one, or a (heavy, light) pair")
    return preferred_substitutions(chains, restoration.model, restoration.reference).to_pandas()
